"""Default power is for coded effects, and a categorical factor has an F test."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import budgetdoe as bd

SQUARE = bd.grid(a=[-1, 0, 1], b=[-1, 0, 1])
FEEDS = bd.grid(feed=list("abcd"))


def diagnosed(table, response, counts=2, **options):
    design = bd.evaluate(bd.Problem(table, response), np.broadcast_to(counts, len(table)))
    return bd.diagnose(design, criteria=(), **options)


def f_power(shift, contrasts, df):
    return stats.ncf.sf(stats.f.isf(0.05, contrasts, df), contrasts, df, shift)


@settings(max_examples=12)
@given(
    st.sampled_from(
        ["quadratic(a, b)", "a*b + a**2", "I(a*b) + a + b + I((a - 3)**2)", "poly(a, 2, raw=True) + center(b)"]
    ),
    st.sampled_from([(170, 30), (2012, 9), (0, 1e-3), (-5e8, 1e9)]),
)
def test_default_power_is_the_same_in_any_units(formula, units):
    counts = [1, 2, 1, 3, 2, 1, 1, 2, 2]
    natural = SQUARE.assign(a=units[0] + units[1] * SQUARE.a, b=2 + SQUARE.b)
    found, coded = diagnosed(natural, formula, counts).terms, diagnosed(SQUARE, formula, counts).terms
    np.testing.assert_allclose(found[["coded_error", "df", "power"]], coded[["coded_error", "df", "power"]], rtol=1e-6)


def test_coded_factors_keep_their_power_and_given_effects_their_units():
    natural = SQUARE.assign(a=170 + 30 * SQUARE.a, b=2 + SQUARE.b)
    expected = diagnosed(SQUARE, "quadratic(a, b)", effects=1).terms
    np.testing.assert_allclose(diagnosed(natural, "quadratic(a, b)").terms.power, expected.power)
    assert diagnosed(natural, "a + b", effects=1 / 30).terms.power["a"] == pytest.approx(f_power(12, 1, 15))
    assert diagnosed(natural, "a + b", effects=0.5, coded=True).terms.power["a"] == pytest.approx(f_power(3, 1, 15))


def test_a_logarithm_is_coded_by_its_own_range():
    found = diagnosed(bd.grid(dose=[2, 20, 200]), "log(dose) + I(log(dose)**2)").terms
    np.testing.assert_allclose(found.coded_error, diagnosed(bd.grid(x=[-1, 0, 1]), "x + x**2").terms.standard_error)


def test_an_origin_that_the_model_needs_stays():
    assert diagnosed(bd.grid(x=[5, 10]), "0 + x").terms.coded_error["x"] == pytest.approx(2.5**-0.5)
    blend = diagnosed(bd.simplex(["a", "b", "c"], 2), "0 + (a + b + c)**2").terms
    np.testing.assert_allclose(blend.coded_error, blend.standard_error)


def test_each_response_and_a_linear_predictor_are_coded():
    def power(table, slope, centre):
        counts = bd.GLM("count ~ x", "poisson", [-slope * centre, slope])
        return diagnosed(table, ["size ~ x", counts], 3).terms.power

    np.testing.assert_allclose(power(bd.grid(x=[10, 30]), 0.05, 20), power(bd.grid(x=[-1, 1]), 0.5, 0))


@pytest.mark.parametrize("formula", ["feed", "0 + feed", "C(feed, contr.sum)", "C(feed, contr.helmert)"])
def test_four_levels_of_five_runs_have_the_textbook_power(formula):
    label = formula.removeprefix("0 + ")
    for effects in ({label: [1, -1, 0, 0]}, {label: {"c": 1, "a": -1}}):
        found = diagnosed(FEEDS, formula, 5, effects=effects).factors
        assert found.loc[label].tolist() == pytest.approx([3, 16, 0.6442], abs=5e-5)
    assert diagnosed(FEEDS, formula, 5).factors.power[label] == pytest.approx(0.6442, abs=5e-5)


def test_the_default_takes_the_two_levels_that_are_hardest_to_tell_apart():
    found = diagnosed(FEEDS, "feed", [6, 2, 5, 2])
    assert found.factors.power["feed"] == pytest.approx(f_power(4, 3, 11))
    assert "F test" in str(found)


def test_two_levels_are_a_factor_coded_minus_one_and_one():
    words = diagnosed(bd.grid(a=["low", "high"], b=[3, 7]), "a*b", [1, 2, 3, 2])
    numbers = diagnosed(bd.grid(a=[-1, 1], b=[-1, 1]), "a*b", [1, 2, 3, 2])
    np.testing.assert_allclose(words.terms.power, numbers.terms.power)
    np.testing.assert_allclose(words.factors.power, numbers.terms.power[["a", "a:b"]])


def test_a_balanced_two_way_table_has_its_analysis_of_variance():
    found = diagnosed(bd.grid(feed=list("abc"), breed=list("wxyz")), "feed*breed").factors
    expected = {"feed": (16, 2), "breed": (12, 3), "feed:breed": (8, 6)}
    rows = {term: [contrasts, 12, f_power(shift, contrasts, 12)] for term, (shift, contrasts) in expected.items()}
    pd.testing.assert_frame_equal(
        found, pd.DataFrame.from_dict(rows, "index", columns=found.columns), check_dtype=False
    )


def test_a_whole_plot_factor_is_tested_against_the_plots():
    table = bd.grid(oven=list("abc"), plot=[1, 2, 3], x=[-1, 1])
    found = diagnosed(table, bd.SplitPlots("oven + x", "plot", hard="oven", sd=1), 1).factors
    assert found.loc["oven"].tolist() == pytest.approx([2, 6, f_power(2 * 3 / 1.5, 2, 6)])


def test_a_level_without_runs_leaves_no_test():
    problem = bd.Problem(FEEDS, "feed", criterion=bd.COptimal({"feed[T.b]": 1}))
    assert bd.diagnose(bd.evaluate(problem, [2, 2, 2, 0]), criteria=()).factors.power.isna().all()


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ({"feed": [1, 2]}, "one for each of: a, b, c, d"),
        ({"feed": {"e": 1}}, "level of feed"),
        ({"food": [1]}, "from: feed"),
    ],
)
def test_bad_effects_are_named(effects, message):
    with pytest.raises(bd.InputError, match=message):
        diagnosed(FEEDS, "feed", effects=effects)


@pytest.mark.parametrize("response", ["quadratic(a, b)", bd.Blocks("a*b", "a", sd=1), ["a + b", "quadratic(a, b)"]])
def test_the_default_design_is_the_same_in_any_units(response):
    coded = bd.grid(a=np.linspace(-1, 1, 5), b=np.linspace(-1, 1, 5))
    limits = [bd.Budget(np.random.default_rng(0).uniform(1, 2, 25), 14)]  # uneven costs leave no ties
    tables = coded, coded.assign(a=170 + 30 * coded.a, b=2 + coded.b)
    first, second = (bd.solve(bd.Problem(table, response, constraints=limits), effort=0.1) for table in tables)
    assert first.counts.tolist() == second.counts.tolist()


def test_a_matrix_of_regressors_keeps_the_summed_variance_and_its_own_units():
    design = bd.evaluate(bd.Problem([[1, 10], [1, 20]]), [2, 2])
    assert design.value == pytest.approx(design.covariance.trace())
    assert bd.diagnose(design, criteria=()).terms.power["x1"] == pytest.approx(f_power(100, 1, 2))
