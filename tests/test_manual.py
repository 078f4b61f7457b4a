"""The README's links lead somewhere, and the gallery's index is whole. The site's build checks the manual's links."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    return re.findall(r'(?:\]\(|src=")(?!\w+:)([^)\s"]+)', re.sub(r"`[^`]*`", "", prose(page)))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readmes_links_and_anchors_resolve():
    for link in links(ROOT / "README.md"):
        name, _, anchor = link.partition("#")
        assert (ROOT / name).exists(), link
        assert not anchor or anchor in anchors(ROOT / (name or "README.md")), link


def test_the_gallery_lists_every_model():
    folder = ROOT / "models"
    models = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.suffix in {".py", ".toml"}}
    assert models - set(links(folder / "README.md")) == set()


def test_the_navigation_and_the_readme_list_every_page():
    pages = {page.name for page in (ROOT / "docs").glob("*.md")}
    assert pages - set(re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text())) == set()
    assert pages - {link.removeprefix("docs/") for link in links(ROOT / "README.md")} == {"index.md"}


def test_every_figure_is_shown():
    text = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
    assert [path.name for path in (ROOT / "docs/figures").iterdir() if f"figures/{path.name}" not in text] == []
