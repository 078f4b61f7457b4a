import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from budgetdoe import InputError, Nonlinear, selection

RANDOM = np.random.default_rng(2)
TABLE = pd.DataFrame({"x": np.linspace(1, 3, 40), "junk": RANDOM.normal(size=40), "oven": ["a", "b"] * 20})
TABLE["y"] = TABLE["x"] ** 2 + 0.1 * RANDOM.normal(size=40)
MODELS = ["1", "x", "x + x**2", "x + x**2 + junk", "x + x**2 + oven", "0 + x"]


def test_the_true_formula_wins_by_both_measures_at_every_prior():
    result = selection.compare(TABLE, "y", MODELS, cost="x")
    assert (result.best, result.runs, result.cheap) == ("x + x**2", 40, 20)
    assert (result.by_prior("log_evidence").idxmax() == "x + x**2").all()
    assert result.table.set_index("model")["conditional_probability"]["x"] < 1e-6
    moved = result.sensitivity.query("model == 'x + x**2' and prior_scale >= 3")[["log_evidence", "conditional"]]
    assert np.ptp(moved["log_evidence"]) > 2 > 0.1 > np.ptp(moved["conditional"])


def test_the_evidence_is_that_of_the_stated_prior():
    x, y = TABLE["x"].to_numpy(), TABLE["y"].to_numpy()
    kernel = np.mean(y**2) + y.var() * np.outer(x - x.mean(), x - x.mean()) / x.var()
    row = selection.compare(TABLE, "y", MODELS[:2], cost="x").table.iloc[0]
    expected = [selection.kernel_log_evidence(kernel, y, given=rows) for rows in (0, 20)]
    assert_allclose(row[["log_evidence", "conditional"]].to_numpy(float), expected, rtol=1e-9)


def test_the_same_span_has_the_same_evidence_however_it_is_written():
    table = TABLE.assign(year=2000 + TABLE["x"], flops=1e21 * TABLE["x"], square=TABLE["x"] ** 2)
    spellings = ["x + x**2", "year + year**2", "flops + flops**2", "x + year + square", ["x", "square"]]
    result = selection.compare(table, "y", spellings).table
    assert np.ptp(result["log_evidence"]) < 1e-5 and (result["parameters"] == 3).all()
    assert np.ptp(selection.compare(table, "log(y)", ["oven", "0 + oven"]).table["log_evidence"]) < 1e-9


def test_a_verdict_that_rests_on_the_prior_says_so():
    table = pd.DataFrame({"x": [-1, 1] * 10, "y": np.tile([-1, -1, 1, 1], 5) + 0.4 * np.array([-1, 1] * 10)})
    assert "too close to call. The prior's width matters" in str(selection.compare(table, "y", ["1", "x"]))


def test_unfinished_runs_are_left_out():
    unfinished = pd.concat([TABLE, TABLE[:3].assign(y=np.nan)])
    assert str(selection.compare(unfinished, "y", MODELS)) == str(selection.compare(TABLE, "y", MODELS))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"models": ["x"]}, "two or more"),
        ({"models": ["x", "x"]}, "different names"),
        ({"models": ["x", "junq"]}, "junk"),
        ({"models": ["x", Nonlinear("a*x", {"a": 1})]}, "linear models"),
        ({"models": 5}, "two or more"),
        ({"table": 5}, "not a table"),
        ({"response": "yy"}, "Did you mean 'y'"),
        ({"response": "0 * y"}, "must vary"),
        ({"cost": "x", "cheap": 50}, "between 0 and 1"),
        ({"table": TABLE.assign(hours=1), "cost": "hours"}, "same cost"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        selection.compare(**{"table": TABLE, "response": "y", "models": MODELS, **change})


@pytest.mark.parametrize("bad", [{7: 50}, {39: 0}, {0: np.inf}, {3: 1e9, 20: 40, 37: 30, 38: 30, 39: 30}], ids=str)
def test_diverged_runs_are_named_and_left_out(bad):
    table = TABLE.copy()
    table.loc[list(bad), "y"] = list(bad.values())
    result = selection.compare(table, "y", MODELS[1:5], cost="x")
    assert result.left_out == {row + 1: value for row, value in bad.items()} and "Left out" in str(result)
    assert result.table.equals(selection.compare(TABLE.drop(list(bad)), "y", MODELS[1:5], cost="x").table)


def test_runs_are_kept_if_any_model_explains_them_or_the_misfit_is_smooth():
    rare = TABLE.assign(hot=TABLE.index >= 38, y=TABLE["y"] + 50 * (TABLE.index >= 38))
    assert not selection.compare(rare, "y", ["x", "x + hot"]).left_out
    assert not selection.compare(TABLE.assign(y=np.exp(3 * TABLE["x"])), "y", ["1", "x"]).left_out
    assert not selection.compare(TABLE.assign(y=1.0 * (TABLE.index % 9 == 0)), "y", ["1", "x"]).left_out
