import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import budgetdoe as bd
from budgetdoe.cli import main


def design_of(table, response, counts=1, **options):
    return bd.evaluate(bd.Problem(table, response, **options), np.broadcast_to(counts, len(table)))


def stretches(sheet, *columns):
    """The values of these columns, with repeats in a row given once."""
    part = sheet[list(columns)]
    return list(part[(part != part.shift()).any(axis=1)].itertuples(index=False, name=None))


@given(st.integers(0, 1000))
def test_each_run_appears_once_and_the_seed_fixes_the_order(seed):
    design = design_of(pd.DataFrame({"x": [0, 1, 2], "run": list("abc")}, index=[7, 7, 3]), "1 + x", [5, 0, 9])
    sheet = bd.run_sheet(design, seed=seed)
    assert sheet["sheet_run"].tolist() == list(range(1, 15))
    assert Counter(sheet["run"]) == {"a": 5, "c": 9}
    assert sheet.equals(bd.run_sheet(design, seed=seed))


def test_every_order_is_as_likely():
    design = design_of(bd.grid(x=[0, 1]), "1 + x", 2)
    orders = Counter(tuple(bd.run_sheet(design, seed=seed).x) for seed in range(300))
    assert len(orders) == 6
    assert stats.chisquare(list(orders.values())).pvalue > 0.01


@pytest.mark.parametrize(
    "response",
    [
        bd.Blocks("1 + x", "day"),
        bd.GLM(bd.Blocks("1 + x", "day", sd=1), "logistic", [0, 1]),
        ["1 + x", bd.Blocks("1 + x", "day")],
    ],
)
def test_blocks_stay_whole_and_in_order(response):
    design = design_of(bd.grid(x=[0, 1, 2], day=["Mon", "Tue", "Fri"]), response, 2)
    sheets = [bd.run_sheet(design, seed=seed) for seed in range(3)]
    assert all(stretches(sheet, "day") == [("Mon",), ("Tue",), ("Fri",)] for sheet in sheets)
    assert len({tuple(sheet.x) for sheet in sheets}) == 3


def test_whole_plots_stay_whole_within_blocks_and_are_shuffled():
    table = bd.grid(x=[0, 1], oven=[150, 200], plot=[1, 2, 3, 4]).assign(day=lambda table: (table["plot"] + 1) // 2)
    design = design_of(table, bd.SplitPlots(bd.Blocks("x + oven", "day"), "plot", hard="oven", sd=1))
    sheets = [bd.run_sheet(design, seed=seed) for seed in range(4)]
    for sheet in sheets:
        assert len(stretches(sheet, "oven", "plot")) == 8
        assert sheet["whole_plot"].tolist() == np.repeat(range(1, 9), 2).tolist()
        assert stretches(sheet, "day") == [(1,), (2,)]
    assert len({tuple(stretches(sheet, "oven", "plot")) for sheet in sheets}) == 4


def test_a_set_up_is_made_once():
    table, budget = bd.grid(x=[0, 1, 2], oven=[1, 2, 3]), bd.Budget(1, 100, setup=5, per="oven")
    assert len(stretches(bd.run_sheet(design_of(table, "x + oven", 2, constraints=[budget])), "oven")) == 3
    assert len(stretches(bd.run_sheet(design_of(table, "x + oven", 2), by="oven"), "oven")) == 3


def test_blocks_over_a_region_are_never_mixed():
    blocks = bd.Blocks("1 + x", "day")
    problem = bd.Problem(bd.Region(x=(0, 1), day=[1, 2]), blocks, criterion="D", constraints=[blocks.size(4)])
    assert len(stretches(bd.run_sheet(bd.solve(problem, effort=0.05), by="day"), "day")) == 2


@pytest.mark.parametrize(("count", "message"), [(1.5, "integer=True"), (10**12, "up to 1,000,000")])
def test_refusals(count, message):
    with pytest.raises(bd.InputError, match=message):
        bd.run_sheet(design_of(bd.grid(x=[0, 1]), "1 + x", count))


def test_the_command_writes_a_sheet_that_it_can_read_back(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    problem = str(Path(__file__).parents[2] / "models" / "baking_days.toml")
    assert main(["solve", problem, "--sheet", "sheet.csv", "--seed", "3", "--json"]) == 0
    value, sheet = json.loads(capsys.readouterr().out)["value"], pd.read_csv("sheet.csv")
    assert len(stretches(sheet, "day")) == sheet["day"].nunique()
    assert main(["evaluate", problem, "sheet.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["value"] == pytest.approx(value)
    assert main(["solve", problem, "--sheet", "other.csv", "--relaxed"]) == 2
    assert "--integer" in capsys.readouterr().err


def test_a_design_from_a_region_keeps_its_blocks_and_its_family():
    days = bd.Blocks(bd.GLM("x", "logistic", [0, 1]), "day", sd=0.5)
    design = bd.solve(bd.Problem(bd.Region(day=[1, 2], x=(-3, 3)), days, constraints=[days.size(4)]), effort=0.05)
    assert stretches(bd.run_sheet(design), "day") == [(1,), (2,)]
    plain = bd.Problem(bd.Region(x=(-3, 3)), days.response, constraints=[bd.RunCount(8)])
    assert np.isinf(bd.diagnose(bd.solve(plain, effort=0.05), criteria=()).terms.df).all()
