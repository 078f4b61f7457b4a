"""A command replaces only its own untouched output."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.comments import Comment

from budgetdoe import files
from budgetdoe.cli import main

PROBLEM = """
version = 2
candidates.grid.x = [-1, 0, 1]
response = "1 + x"
criterion = "D"
completed = "pilot.csv"
constraints = [{type = "RunCount", n = 4}]
"""
RANK = ["rank", "log.csv"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("problem.toml").write_text(PROBLEM)
    Path("pilot.csv").write_text("x,passed\n0,1\n1,0\n")
    Path("log.csv").write_text("step,a,b\n1,3,4\n2,2,3\n3,1,2\n")


def assert_kept(capsys, name, *command):
    before = Path(name).read_bytes()
    assert main(list(command)) == 2
    assert "--overwrite" in capsys.readouterr().err and Path(name).read_bytes() == before
    assert main([*command, "--overwrite"]) == 0
    assert Path(name).read_bytes() != before


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.jsonl", "a.png", "a.svg", "a.pdf"])
def test_untouched_output_is_replaced(name):
    option = "--plot" if name[2:] in ("png", "svg", "pdf") else "--out"
    assert main([*RANK, option, name, "--at", "2", "--keep", "1"]) == 0
    before = Path(name).read_bytes()
    assert main([*RANK, option, name]) == 0
    assert Path(name).read_bytes() != before


@pytest.mark.parametrize("output", [["--out", "a.csv"], ["--plot", "a.svg"], ["--plot", "a.pdf"]])
def test_a_command_runs_twice_even_where_no_receipt_can_be_kept(monkeypatch, output):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("log.csv").absolute()))
    assert main([*RANK, *output]) == main([*RANK, *output]) == 0


def test_results_typed_on_a_run_sheet_are_kept(capsys):
    command = ["solve", "problem.toml", "--sheet", "sheet.csv"]
    assert main(command) == 0
    pd.read_csv("sheet.csv").assign(passed=[0, 1, 1, 0]).to_csv("sheet.csv", index=False)
    assert_kept(capsys, "sheet.csv", *command)


def test_a_note_above_a_table_is_kept(capsys):
    assert main([*RANK, "--out", "a.csv"]) == 0
    Path("a.csv").write_text("# ask about b\n" + Path("a.csv").read_text())
    assert_kept(capsys, "a.csv", *RANK, "--out", "a.csv")


@pytest.mark.parametrize("edit", [{"comment": Comment("ask about this", "")}, {"value": "=B2*2"}], ids=str)
def test_a_comment_or_an_unsaved_formula_in_a_workbook_is_kept(capsys, edit):
    assert main([*RANK, "--out", "a.xlsx"]) == 0
    book = openpyxl.load_workbook("a.xlsx")
    setattr(book.active["K2"], *next(iter(edit.items())))
    book.save("a.xlsx")
    assert_kept(capsys, "a.xlsx", *RANK, "--out", "a.xlsx")


def test_a_paper_is_not_replaced_by_a_figure(capsys):
    Path("paper.pdf").write_bytes(b"%PDF-1.7 years of work")
    Path("paper.pdf").chmod(0o444)
    assert main([*RANK, "--plot", "paper.pdf", "--overwrite"]) == 2
    assert "read-only" in capsys.readouterr().err
    Path("paper.pdf").chmod(0o644)
    assert_kept(capsys, "paper.pdf", *RANK, "--plot", "paper.pdf")


def test_results_that_were_saved_from_python_are_kept(capsys):
    files.write_table(pd.DataFrame({"run": ["a"], "accuracy": 0.9}), "a.csv")
    assert_kept(capsys, "a.csv", *RANK, "--out", "a.csv")


@pytest.mark.parametrize(
    "command",
    [[*RANK, "--out", "log.csv"], ["rank", ".", "--out", "log.csv"], ["solve", "problem.toml", "--out", "pilot.csv"]],
)
def test_inputs_are_never_replaced(capsys, command):
    before = Path(command[-1]).read_bytes()
    assert main([*command, "--overwrite"]) == 2
    assert "is an input" in capsys.readouterr().err and Path(command[-1]).read_bytes() == before


def test_output_may_be_written_twice_into_the_folder_that_is_read():
    assert main(["rank", ".", "--out", "ranks.csv"]) == main(["rank", ".", "--out", "ranks.csv", "--at", "2"]) == 0
