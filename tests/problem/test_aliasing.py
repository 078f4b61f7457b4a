import listing
import numpy as np
import pytest

import budgetdoe as bd

CUBE = bd.grid(a=[-1, 1], b=[-1, 1], c=[-1, 1])
MAIN = np.column_stack([np.ones(8), CUBE])
PAIRS = np.column_stack([CUBE.a * CUBE.b, CUBE.a * CUBE.c, CUBE.b * CUBE.c])
NATURAL = CUBE.assign(a=170 + 30 * CUBE.a, b=0.2 + 0.1 * CUBE.b)


def aliases(design, **options):
    return bd.diagnose(design, criteria=(), **options).aliases


@pytest.mark.parametrize("criterion", ["D", "A"])
@pytest.mark.parametrize("runs", [4, 5, 6])
def test_potential_terms_match_enumeration(runs, criterion):
    def information(chosen):
        return MAIN[chosen].T @ np.linalg.solve(np.eye(runs) + 4 * PAIRS[chosen] @ PAIRS[chosen].T, MAIN[chosen])

    response = bd.Potential("a + b + c", "(a + b + c)**2", sd=2)
    design = bd.solve(bd.Problem(CUBE, response, criterion=criterion, constraints=[bd.RunCount(runs)]), gap=1e-9)
    assert design.value == pytest.approx(listing.best(information, 8, runs, criterion))


@pytest.mark.parametrize("table", [CUBE, NATURAL])
@pytest.mark.parametrize("method", ["auto", "pyomo"])
def test_unaliased_main_effects_match_enumeration_in_any_units(table, method):
    def is_clear(chosen):
        return not (MAIN[chosen, 1:].T @ np.column_stack([MAIN[chosen, 0], PAIRS[chosen]])).any()

    limits = [bd.RunCount(6), bd.Unaliased("a + b + c", by="(a + b + c)**2")]
    design = bd.solve(bd.Problem(table, "a + b + c", criterion="D", constraints=limits), method=method)
    expected = listing.best(lambda chosen: MAIN[chosen].T @ MAIN[chosen], 8, 6, allowed=is_clear)
    assert np.linalg.slogdet(MAIN.T * design.counts @ MAIN)[1] == pytest.approx(expected)
    assert not aliases(design).loc[["a", "b", "c"]].any(axis=None)


@pytest.mark.parametrize("table", [CUBE, NATURAL])
@pytest.mark.parametrize("response", ["a + b + c", bd.Potential("a + b + c", "(a + b + c)**2")])
def test_the_alias_matrix_is_the_textbook_one_in_any_units(table, response):
    counts = np.array([1, 0, 2, 1, 0, 1, 3, 0])
    found = aliases(bd.evaluate(bd.Problem(table, response, completed=table.iloc[[1]]), counts))
    weighted = MAIN.T * (counts + np.eye(8)[1])
    assert list(found) == ["a:b", "a:c", "b:c"]
    np.testing.assert_allclose(found, np.linalg.solve(weighted @ MAIN, weighted @ PAIRS), atol=1e-9)


def test_potential_terms_cost_no_degrees_of_freedom_and_are_no_blocks():
    table = CUBE.assign(c=CUBE.c.map({-1: "rye", 1: "wheat"}))
    design = bd.evaluate(bd.Problem(table, bd.Potential("a + b + c", "(a + b + c)**2")), [1, 1, 1, 0, 1, 2, 1, 0])
    np.testing.assert_allclose(bd.diagnose(design, criteria=()).terms.df, 7 - 4)
    assert len(bd.run_sheet(design)) == 7


def test_a_fraction_given_as_its_own_candidates_shows_its_aliases():
    half = CUBE[CUBE.a * CUBE.b == CUBE.c]
    design = bd.evaluate(bd.Problem(half, "a + b + c"), np.ones(4))
    np.testing.assert_allclose(aliases(design), np.eye(4)[:, [3, 2, 1]])
    np.testing.assert_allclose(aliases(design, aliases="a:b:c"), [[1], [0], [0], [0]])
    assert "a:b" in str(bd.diagnose(design))


def test_aliases_follow_the_weights_of_trials_and_the_effects_of_blocks():
    table, counts = CUBE.assign(day=[1, 1, 1, 2, 1, 2, 2, 2]), np.array([1, 2, 1, 1, 3, 1, 1, 1])
    response = bd.Blocks(bd.GLM("a + b + c", "poisson", [0, 1, 0, 0]), "day")
    rows = np.column_stack([MAIN, 3 - 2 * table.day])
    weighted = rows.T * counts * np.exp(CUBE.a.to_numpy())
    expected = np.linalg.solve(weighted @ rows, weighted @ PAIRS)[:4]
    np.testing.assert_allclose(aliases(bd.evaluate(bd.Problem(table, response), counts)), expected, atol=1e-9)


@pytest.mark.parametrize("runs", [3, 4, 5])
def test_d_for_combinations_matches_enumeration(runs):
    targets = np.array([[0, 1, -1, 0], [1, 0, 2, 1]])

    def information(chosen):
        return np.linalg.inv(targets @ np.linalg.solve(MAIN[chosen].T @ MAIN[chosen] + np.eye(4) / 9, targets.T))

    criterion = bd.DAOptimal([{"a": 1, "b": -1}, {"Intercept": 1, "b": 2, "c": 1}])
    problem = bd.Problem(CUBE, "a + b + c", criterion=criterion, prior=bd.Prior(sd=3), constraints=[bd.RunCount(runs)])
    assert bd.solve(problem, gap=1e-9).value == pytest.approx(listing.best(information, 8, runs))
    assert bd.solve(problem, method="cvxpy").value == pytest.approx(bd.solve(problem, integer=False).value, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": bd.DAOptimal([{"a": 1}, {"b": 1}, {"a": 1, "b": -1}])}, "3 targets have rank 2"),
        ({"criterion": bd.DAOptimal([[1, 0]])}, "all 3 parameters"),
        ({"response": bd.Potential("a*b", "b:a + I(a**2)")}, "already has every term"),
        ({"constraints": [bd.Unaliased("a + b", by="a")]}, "already has every term"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Problem(CUBE, **{"response": "a + b"} | options)
