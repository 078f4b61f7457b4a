"""Every gallery file, and every example in the README and the docs, runs."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GALLERY = sorted(path for path in (ROOT / "models").rglob("*") if path.suffix in {".py", ".toml"})
FENCE = re.compile(r"^```(python|sh|toml)([^\n]*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if FENCE.search(page.read_text())]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    from budgetdoe.cli import main

    assert main(list(arguments)) == 0


@pytest.mark.parametrize("path", GALLERY, ids=lambda path: str(path.relative_to(ROOT / "models")))
def test_gallery_file_prints_its_result(path, capsys, monkeypatch):
    if path.suffix == ".toml":
        command("solve", str(path))
    else:
        monkeypatch.setattr(sys, "argv", [str(path)])
        runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples_run(page):
    """Python blocks share a namespace, `toml NAME` blocks are saved as NAME, and `budgetdoe` lines are run."""
    namespace = {"__name__": "__main__"}
    for language, title, body in FENCE.findall(page.read_text()):
        if language == "python":
            exec(compile(body, str(page), "exec"), namespace)
        elif language == "toml":
            if title.strip():
                Path(title.strip()).write_text(body)
        else:
            for arguments in re.findall(r"(?:^|\.venv/bin/)budgetdoe (.*)", body.replace("\\\n", " "), re.MULTILINE):
                command(*shlex.split(arguments, comments=True))
