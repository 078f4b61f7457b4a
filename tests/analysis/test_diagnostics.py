import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import budgetdoe as bd
from budgetdoe.analysis.profiles import prediction_variance, sensitivity

X5 = bd.grid(x=[-1, -0.5, 0, 0.5, 1])
ARMS = pd.DataFrame({"treated": [0, 1]})


def diagnosed(table, response, counts, effects=1.0, **options):
    design = bd.evaluate(bd.Problem(table, response, **options), np.broadcast_to(counts, len(table)))
    return bd.diagnose(design, effects=effects, criteria=()).terms


@given(st.integers(0, 10**6))
def test_errors_correlations_and_power_match_scipy(seed):
    random = np.random.default_rng(seed)
    rows, past, counts = random.normal(size=(6, 3)), random.normal(size=(2, 3)), random.integers(1, 4, 6)
    effects, alpha = random.uniform(-3, 3, 3), random.uniform(0.01, 0.2)
    design = bd.evaluate(bd.Problem(rows, completed=past, noise_sd=2), counts)
    found = bd.diagnose(design, effects=effects, alpha=alpha, criteria=())
    covariance = 4 * np.linalg.inv(rows.T * counts @ rows + past.T @ past)
    errors, freedom = np.sqrt(covariance.diagonal()), counts.sum() + 2 - 3
    critical = stats.t.isf(alpha / 2, freedom)
    power = stats.nct.sf(critical, freedom, effects / errors) + stats.nct.sf(critical, freedom, -effects / errors)
    np.testing.assert_allclose(found.terms, np.column_stack([errors, [freedom] * 3, effects, power]), rtol=1e-6)
    np.testing.assert_allclose(found.correlation, covariance / np.outer(errors, errors))


def test_power_is_the_rate_of_rejection_in_simulated_trials():
    treated, control = np.random.default_rng(0).normal(size=(2, 4, 40_000))
    rate = (stats.ttest_ind(treated + 2, control).pvalue < 0.05).mean()
    terms = diagnosed(ARMS, "1 + treated", 4, {"treated": 2})
    assert terms.power["treated"] == pytest.approx(rate, abs=0.008)
    assert np.isnan(terms.power["Intercept"])


@pytest.mark.parametrize("count", [2, 10, 10**4, 10**9])
def test_power_runs_from_alpha_to_one(count):
    power = [diagnosed(ARMS, "1 + treated", count, effect).power["treated"] for effect in [0, 0.1, 10, 50, 1e3, 1e12]]
    assert power[0] == pytest.approx(0.05)
    assert power[-1] == pytest.approx(1)
    assert (np.diff(power) >= 0).all()


def test_a_saturated_design_has_no_test():
    terms = diagnosed(ARMS, "1 + treated", 1)
    assert (terms.df == 0).all()
    assert terms.power.isna().all()


def test_trials_have_known_variance():
    terms = diagnosed(ARMS, bd.GLM("1 + treated", "logistic", [0, np.log(3)]), 50, np.log(3))
    error = np.sqrt(1 / 25 + 1 / 25 + 1 / 37.5 + 1 / 12.5)  # of a log odds ratio
    power = stats.norm.sf(stats.norm.isf(0.025) - np.array([1, -1]) * np.log(3) / error).sum()
    np.testing.assert_allclose(terms.loc["treated"], [error, np.inf, np.log(3), power])


@pytest.mark.parametrize("covariance", [None, [[1, 0.8], [0.8, 4]]])
def test_each_output_has_its_own_error(covariance):
    response = bd.MultiResponse(["u ~ 1 + x", "v ~ 1 + x"], covariance)
    np.testing.assert_allclose(diagnosed(X5, response, 2).df, 8)


def test_a_count_beside_a_measurement():
    assert diagnosed(X5, ["1 + x", bd.GLM("1 + x", "poisson", [0, 0])], 2).df.tolist() == [8, 8, np.inf, np.inf]


@pytest.mark.parametrize("sd", [None, 0.7])
def test_complete_blocks_have_the_textbook_error(sd):
    terms = diagnosed(bd.grid(day=[1, 2, 3, 4], feed=list("abc")), bd.Blocks("1 + feed", "day", sd=sd), 1)
    np.testing.assert_allclose(terms.df[1:], (4 - 1) * (3 - 1))


def test_a_split_plot_has_two_errors():
    table = bd.grid(oven=[-1, 1], plot=[1, 2, 3, 4], x=[-1, 1])
    terms = diagnosed(table, bd.SplitPlots("oven * x", "plot", hard="oven", sd=2), 2 * (table["plot"] < 4))
    assert terms.df.to_dict() == {"Intercept": 6 - 2, "oven": 6 - 2, "x": 24 - 6 - 2, "oven:x": 24 - 6 - 2}
    assert terms.standard_error["oven"] == pytest.approx(np.sqrt((4 + 1 / 4) / 6))


def test_what_is_not_estimable_is_marked():
    design = bd.evaluate(bd.Problem(X5, "1 + x + x**2", criterion=bd.COptimal({"x": 1})), [3, 0, 0, 0, 3])
    found = bd.diagnose(design)
    np.testing.assert_allclose(found.terms.standard_error, [np.inf, 6**-0.5, np.inf])
    np.testing.assert_allclose(found.terms.df, [np.nan, 4, np.nan])
    assert found.efficiencies.tolist() == [0, 0, 0]
    assert np.isinf(prediction_variance(design)).tolist() == [False, True, True, True, False]


def test_efficiencies_have_their_closed_forms():
    problem = bd.Problem(X5, "1 + x + x**2", criterion="A")
    even, centred = bd.evaluate(problem, [4, 0, 4, 0, 4]), bd.evaluate(problem, [3, 0, 6, 0, 3])
    determinant = (27 / 32) ** (1 / 3)
    assert bd.diagnose(even, criteria=["A", "D", "G"]).efficiencies.tolist() == pytest.approx([8 / 9, 1, 1], rel=1e-5)
    assert bd.diagnose(centred, criteria="D").efficiencies["D"] == pytest.approx(determinant, rel=1e-5)
    assert bd.relative_efficiency(even, centred) == pytest.approx(8 / 9)
    assert bd.relative_efficiency(centred, even.counts, "D") == pytest.approx(determinant)
    assert bd.relative_efficiency(even, 2 * even.counts, "E") == pytest.approx(0.5)
    assert bd.relative_efficiency(even, [6, 0, 0, 0, 6]) == np.inf


def test_a_reference_on_other_candidates_is_scored_under_the_same_model():
    design = bd.evaluate(bd.Problem(X5, "1 + x", criterion="G"), [2, 0, 0, 0, 2])
    narrow = bd.evaluate(bd.Problem({"x": [-0.5, 0.5]}, "1 + x", noise_sd=7), [2, 2])
    assert bd.relative_efficiency(design, narrow) == pytest.approx((1 / 4 + 1) / (1 / 4 + 1 / 4))


def test_the_equivalence_theorem_shows_in_the_profiles():
    table = bd.grid(x=np.linspace(-1, 1, 21)).assign(cost=lambda table: 2 + table.x)
    design = bd.solve(bd.Problem(table, "1 + x + x**2", constraints=[bd.Budget("cost", 30)]), integer=False)
    assert sensitivity(design).max() == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(sensitivity(design)[design.counts > 0], 1, atol=1e-5)
    even = bd.evaluate(bd.Problem(table, "1 + x + x**2", criterion="D"), np.isin(range(21), [0, 10, 20]) * 2)
    variance = (1 - 1.5 * table.x**2 * (1 - table.x**2)) / 2
    np.testing.assert_allclose(prediction_variance(even), variance)
    np.testing.assert_allclose(sensitivity(even), 2 * variance, rtol=1e-6)


@pytest.mark.parametrize("size", [3, 14])
def test_the_report_prints_and_names_stay_text(size):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, size))).rename(columns={0: "<b>$x$</b>"})
    found = bd.diagnose(bd.evaluate(bd.Problem(table), np.ones(20)))
    assert "<b>$x$</b>" in str(found)
    assert ("Strongest correlations" in str(found)) == (size == 14)
    assert "<b>" not in found._repr_html_()


def test_bad_input_is_named():
    design = bd.evaluate(bd.Problem(X5, "1 + x"), np.ones(5))
    with pytest.raises(bd.InputError, match="Write 5%"):
        bd.diagnose(design, alpha=5)
    with pytest.raises(bd.InputError, match="expected a Design"):
        bd.diagnose(design.problem)
    with pytest.raises(bd.InputError, match="5 rows"):
        bd.relative_efficiency(design, [1, 1])
