"""The reference lists the public names, and the manual's links lead somewhere."""

import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import budgetdoe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PACKAGES = ["bd", *(f"bd.{stub.parent.name}" for stub in sorted(ROOT.glob("src/budgetdoe/*/__init__.pyi")))]


def package(name):
    return budgetdoe if name == "bd" else getattr(budgetdoe, name.removeprefix("bd."))


def public_names(module):
    """A package's own names, and the functions of the plain modules that it exports."""
    for name in module.__all__:
        member = getattr(module, name)
        if not inspect.ismodule(member):
            yield name
        elif not hasattr(member, "__path__"):
            for inner, function in inspect.getmembers(member, inspect.isfunction):
                if function.__module__ == member.__name__ and not inner.startswith("_"):
                    yield f"{name}.{inner}"


def entries(heading):
    """The names in the first column on this page of the reference, each with its arguments."""
    section = (ROOT / f"docs/reference/{heading}.md").read_text("utf-8")
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return dict(re.findall(r"`([\w.]+)(?:\((.*?)\))?`", " ".join(cells)))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PACKAGES)
def test_reference_lists_exactly_the_public_names(name):
    assert set(entries(name)) == set(public_names(package(name)))


@pytest.mark.parametrize("name", PACKAGES)
def test_reference_names_real_arguments(name):
    for entry, arguments in entries(name).items():
        if listed := set(re.findall(r"(?:^|, )([A-Za-z_]\w*)", arguments)):
            assert listed <= set(inspect.signature(attrgetter(entry)(package(name))).parameters), entry


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken
