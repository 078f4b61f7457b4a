"""Every gallery file, and every example in the README, the manual and the docstrings, runs and gives what it shows.

On a page, Python blocks share a namespace, a `toml title="NAME"` block is saved as NAME, and `budgetdoe` lines are run.
A `text` block straight after a block is what that printed, with `...` for anything left out. Its numbers must agree to
the digits shown or, after `<!-- roughly -->`, to 10%, for a search whose ties another machine may break differently.

A page's examples must draw the figures that it shows. With BUDGETDOE_REDRAW=1 those replace the ones in docs/figures.
"""

import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GALLERY = sorted(path for path in (ROOT / "models").rglob("*") if path.suffix in {".py", ".toml"})
BLOCK = re.compile(
    r'^```(?P<language>python|sh|toml)(?: title="(?P<name>.*?)")?\n(?P<code>.*?)^```\n'
    r"(?:\s*(?P<roughly><!-- roughly -->)?\s*```text\n(?P<shown>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    from budgetdoe.cli import main

    assert main(list(arguments)) == 0


def agrees(shown, printed, tolerance=0.0):
    """Whether `printed` has the words of `shown`, however they are spaced, and its numbers."""
    pieces = re.findall(rf"\.\.\.|{NUMBER}|\S", shown)
    numbers = [float(piece) for piece in pieces if re.fullmatch(NUMBER, piece)]
    patterns = [
        ".*?" if piece == "..." else rf"(?<![\d.])(?>({NUMBER}))" if re.fullmatch(NUMBER, piece) else re.escape(piece)
        for piece in pieces
    ]
    match = re.fullmatch(r"\s*".join(patterns), printed.strip(), re.DOTALL)
    return bool(match) and list(map(float, match.groups())) == pytest.approx(numbers, rel=tolerance)


def holding(paths, text):
    return [path for path in paths if text in path.read_text("utf-8")]


def test_outputs_are_compared_word_by_word_and_number_by_number():
    assert agrees("runs: 12\n...\ncost 1.50", "runs:   12\nmore words\ncost 1.5\n")
    assert not agrees("runs: 12", "runs: 13")
    assert agrees("runs: 12", "runs: 13", 0.1)
    assert not agrees("runs: 12", "cost: 12", 0.1)
    assert not agrees("runs: 12", "runs: 12, and more")


@pytest.mark.parametrize("path", GALLERY, ids=lambda path: str(path.relative_to(ROOT / "models")))
def test_gallery_file_prints_its_result(path, capsys, monkeypatch):
    if path.suffix == ".toml":
        command("solve", str(path))
    else:
        monkeypatch.setattr(sys, "argv", [str(path)])
        runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("page", holding(PAGES, "```"), ids=lambda page: page.name)
def test_page_examples_print_and_draw_what_the_page_shows(page, capsys):
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    wrong = []
    for block in BLOCK.finditer(text):
        if block["language"] == "python":
            exec(compile(block["code"], str(page), "exec"), namespace)
        elif block["name"]:
            Path(block["name"]).write_text(block["code"], "utf-8")
        else:
            for line in re.findall(r"(?:^|\.venv/bin/)budgetdoe (.*)", block["code"].replace("\\\n", " "), re.M):
                command(*shlex.split(line, comments=True))
        printed = capsys.readouterr().out
        if block["shown"] and not agrees(block["shown"], printed, 0.1 if block["roughly"] else 0):
            wrong.append(f"{page.name} shows\n{block['shown']}but its example printed\n{printed}")
    for name in re.findall(r"figures/([\w-]+\.png)", text):
        assert Path(name).exists(), f"no example on {page.name} draws {name}"
        if os.environ.get("BUDGETDOE_REDRAW"):
            shutil.copy(name, ROOT / "docs/figures")
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)
