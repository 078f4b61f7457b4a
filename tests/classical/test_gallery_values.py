"""The gallery's results, against closed forms and the commonly quoted figures."""

import runpy
from pathlib import Path

import pytest

from budgetdoe.classical import two_level_limit


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("budgetdoe.plots.save", lambda figure, path: None)
    return lambda name: runpy.run_path(str(Path(__file__).parents[2] / "models" / "classical" / f"{name}.py"))


def test_three_constructions_reach_the_bound_and_random_rows_do_not(run):
    table = run("unit_norm_rows")["table"]
    random = table.rows == "random"
    assert table.formula[~random].tolist() == pytest.approx(table.bound[~random].tolist())
    assert (table.formula > 1.01 * table.bound)[random].all()
    assert table.simulated.tolist() == pytest.approx(table.formula.tolist(), rel=0.06)


def test_the_sdp_finds_the_closed_forms(run):
    solved, closed = zip(*run("information_sdp")["results"].values(), strict=True)
    assert solved == pytest.approx((1.6, 2.5, 4.9), rel=1e-6)
    assert closed == pytest.approx((1.6, 2.5, 4.9))


def test_dropping_the_square_gives_the_quoted_table_and_law(run):
    found = run("missing_square")
    assert found["table"]["quoted k"].tolist() == [1, 2, 3, 4, 4, 5, 5]
    assert found["table"]["best k"].tolist() == [1, 1, 2, 3, 4, 4, 4]
    quoted = found["laws"].loc["quoted"]
    assert quoted.tolist() == pytest.approx([0.477, 0.155, 0.228], abs=1e-3)
    assert round(two_level_limit().precision_per_budget / quoted["true precision/B"], 2) == 1.36


def test_falling_noise_widens_the_levels_and_keeps_the_shares(run):
    table = run("falling_noise")["table"]
    w = two_level_limit().runs_per_budget
    assert table.ratio.tolist() == pytest.approx(table.law.tolist(), rel=0.02)
    assert table["big share of budget"][table.gamma < 0.4].tolist() == pytest.approx([1 / (1 + w)] * 7, abs=0.003)
    assert (table["small cost"][table.gamma <= 0.5] == 1).all()
    assert table["big cost"][table.gamma >= 0.5].tolist() == pytest.approx([1e6] * 9)


def test_curvature_needs_three_levels_and_misfit_a_ladder(run):
    table = run("when_to_spread")["table"]
    levels = table.groupby("truth").levels.agg(list)
    assert (levels["curvature"][0], max(levels["curvature"])) == (2, 3)
    assert levels["smooth misfit"][0] == 2
    assert levels["smooth misfit"][-1] > 10
    assert table.iloc[-1]["ladder efficiency"] > 0.9 > 0.2 > table.iloc[-1]["two-level efficiency"]
