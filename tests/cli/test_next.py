"""All the results here are simulated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe.cli import main

PROBLEM = """version = 2
candidates.region.dose = {from = 0, to = 100}
response = {type = "Nonlinear", mean = "top * dose / (half + dose)", parameters = {top = 5, half = 2}}
criterion = "D"
constraints = [{type = "RunCount", n = 6}]
solve.effort = 0.05
"""


def fill(name, seed):
    sheet = pd.read_csv(name)
    assert sheet["y"].isna().all()
    sheet["y"] = 10 * sheet.dose / (20 + sheet.dose) + np.random.default_rng(seed).normal(0, 0.05, len(sheet))
    sheet.to_csv(name, index=False)
    return sheet


@pytest.fixture(autouse=True)
def first(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text(PROBLEM)
    assert main(["solve", "p.toml", "--sheet", "first.csv", "--round-to", "0.5"]) == 0
    capsys.readouterr()
    return fill("first.csv", 0)


def test_two_rounds_move_to_the_true_half_dose(first, capsys):
    assert set(first.dose) == {2, 100}
    assert main(["next", "p.toml", "first.csv", "--sheet", "second.csv", "--round-to", "dose=1"]) == 0
    assert "standard_error" in capsys.readouterr().out
    second = fill("second.csv", 1)
    assert 10 <= second.dose.min() <= 20
    assert main(["next", "p.toml", "first.csv", "second.csv", "--estimates-only", "--json"]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["estimates"]["terms"])
    expected = bd.estimate(bd.files.read_problem("p.toml").problem, [first, second]).terms
    np.testing.assert_allclose(found[list(expected)], expected)


def test_a_sheet_saved_with_decimal_commas_and_another_heading_reads_the_same(first, capsys):
    first.rename(columns={"y": "Signal", "dose": "Dose"}).to_csv("saved.csv", sep=";", decimal=",", index=False)
    assert main(["next", "p.toml", "first.csv", "--estimates-only"]) == 0
    expected = capsys.readouterr().out
    assert main(["next", "p.toml", "saved.csv", "--estimates-only"]) == 2
    assert "--column" in capsys.readouterr().err
    assert main(["next", "p.toml", "saved.csv", "--estimates-only", "--column", "y=Signal"]) == 0
    assert capsys.readouterr().out == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["next", "p.toml", "first.csv", "--sheet", "first.csv"], "input"),
        (["solve", "p.toml", "--sheet", "first.csv"], "--overwrite"),
        (["next", "p.toml", "first.csv", "./first.csv"], "twice"),
        (["next", "p.toml", "first.csv", "--round-to", "1"], "--sheet"),
    ],
)
def test_refusals_leave_the_results_alone(arguments, message, capsys):
    before = Path("first.csv").read_bytes()
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert Path("first.csv").read_bytes() == before
