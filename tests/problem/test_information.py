import pickle

import listing
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import budgetdoe as bd


def matrices(seed, count=6, size=3, rank=2):
    roots = np.random.default_rng(seed).normal(size=(count, rank, size))
    return roots.swapaxes(1, 2) @ roots


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from("AD"), st.integers(1, 3))
def test_whole_runs_match_enumeration(seed, criterion, rank):
    given = matrices(seed, rank=rank)
    design = bd.solve(bd.Problem(bd.Information(given), criterion=criterion, constraints=[bd.RunCount(4)]), gap=1e-9)
    assert design.value == pytest.approx(listing.best(lambda chosen: given[chosen].sum(axis=0), 6, 4, criterion))


def test_the_plain_models_agree_with_the_search():
    problem = bd.Problem(bd.Information(matrices(1)), criterion="D", constraints=[bd.RunCount(4)])
    assert bd.solve(problem, method="pyomo").value == pytest.approx(bd.solve(problem).value, rel=1e-4)
    assert bd.solve(problem, method="cvxpy").value == pytest.approx(bd.solve(problem, integer=False).value, rel=1e-5)


def test_draws_priors_and_completed_runs_add_up():
    draws, past, counts = np.array([matrices(1), matrices(2)]), matrices(3, count=2, rank=1), np.arange(6)
    problem = bd.Problem(bd.Information(draws), criterion="D", completed=bd.Information(past), prior=bd.Prior(sd=2))
    totals = np.tensordot(counts, draws, (0, 1)) + past.sum(axis=0) + np.eye(3) / 4
    design = bd.evaluate(problem, counts)
    assert design.value == pytest.approx(np.linalg.slogdet(totals)[1].mean())
    assert np.isinf(bd.diagnose(design, criteria=()).terms.df).all()
    assert pickle.loads(pickle.dumps(design)).value == design.value


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-9, 1, 1e12]])
def test_outer_products_are_regressors_in_any_units(units):
    rows = np.random.default_rng(0).normal(size=(7, 3)) * units
    problem = bd.Problem(bd.Information(rows[:, :, None] * rows[:, None]), criterion="D")
    assert problem.rows.shape == (1, 7, 1, 3)
    assert bd.evaluate(problem, np.ones(7)).value == pytest.approx(np.linalg.slogdet(rows.T @ rows)[1])
    with pytest.raises(bd.NotEstimable):
        bd.evaluate(problem, [5, 5, 0, 0, 0, 0, 0])


def test_matrices_printed_to_six_digits_keep_their_rank():
    printed = np.char.mod("%.6g", matrices(0, size=4)).astype(float)
    rows = bd.Problem(bd.Information(printed)).rows[0]
    np.testing.assert_allclose(rows.swapaxes(1, 2) @ rows, printed, atol=1e-4)


def test_a_table_describes_the_candidates_and_names_completed_ones():
    table, given = pd.DataFrame({"assay": list("abcdef"), "cost": range(1, 7)}), matrices(4)
    response = bd.Information(given, names=["p", "q", "r"])
    problem = bd.Problem(table, response, criterion=bd.AOptimal("q"), completed=table.iloc[[4, 4]])
    expected = np.linalg.inv(given[0] + 2 * given[4])[1, 1]
    assert bd.evaluate(problem, [1, 0, 0, 0, 0, 0]).value == pytest.approx(expected)
    with pytest.raises(bd.InputError, match="run 0 is no candidate"):
        bd.Problem(table, response, completed={"assay": "z", "cost": 1})


def test_a_function_serves_for_a_region():
    def cubic(table):
        rows = np.vander(table["x"], 4)
        return rows[:, :, None] * rows[:, None]

    problem = bd.Problem(bd.Region(x=(-1, 1)), bd.Information(cubic), criterion="D", constraints=[bd.RunCount(4)])
    np.testing.assert_allclose(bd.solve(problem, effort=0.1).runs["x"], [-1, -(0.2**0.5), 0.2**0.5, 1], atol=1e-4)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: bd.Information([np.eye(2), [[1, 0.5], [0, 1]]]), "matrix 1 .* not symmetric"),
        (lambda: bd.Information([[np.eye(2)], [[[1e-20, 2e-10], [2e-10, 1]]]]), "0 of draw 1 .* semidefinite"),
        (lambda: bd.Information([-np.eye(2)]), "matrix 0 .* semidefinite"),
        (lambda: bd.Information(np.ones((4, 2, 3))), r"shape \(4, 2, 3\)"),
        (lambda: bd.Information(np.eye(3)), r"shape \(3, 3\)"),
        (lambda: bd.Information([np.eye(2), np.eye(3)]), "Information's matrices"),
        (lambda: bd.Information([[[np.nan]]]), "Information's matrices is nan"),
        (lambda: bd.Information([np.eye(2)], names=["a", "a"]), "names"),
        (lambda: bd.Problem({"x": [1, 2]}, bd.Information([np.eye(2)])), "1 matrices"),
        (lambda: bd.Problem({"x": [1, 2]}, bd.Information(lambda table: [np.eye(2)])), "1 matrices for 2 runs"),
        (lambda: bd.Problem(bd.Information(lambda table: [np.eye(2)])), "needs runs"),
        (lambda: bd.Problem(bd.Information([np.eye(2)]), completed=bd.Information([np.eye(3)])), "3 parameters"),
        (lambda: bd.Problem(bd.Information([[[1]], [[2]]]), noise_covariance=np.eye(2)), "one measurement"),
        (lambda: bd.Problem({"day": [1]}, bd.Blocks(bd.Information([[[1]]]), "day")), "cannot wrap information"),
    ],
)
def test_bad_input_is_named(declare, message):
    with pytest.raises(bd.InputError, match=message):
        declare()
