"""Designs for an uncertain guess, and compromises between criteria."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import qmc

import budgetdoe as bd

X, GUESSES = np.array([0.2, 0.5, 1, 2, 4, 8]), np.array([0.3, 1, 4])
COST, LIMIT = np.array([1, 1, 2, 2, 3, 4]), 18
TABLE, MODEL = {"x": X, "cost": COST}, bd.Nonlinear("a*x/(b+x)", {"a": 1, "b": GUESSES})
SLOPES = [np.column_stack([X / (b + X), -X / (b + X) ** 2]) for b in GUESSES]
POLYNOMIAL = np.vander(X / 4 - 1, 3, increasing=True)
CONSTRAINTS = [bd.Budget("cost", LIMIT), bd.MaxRepeats(3), lambda runs: runs.total(where="x > 3") <= 3]
DESIGNS = np.array(list(itertools.product(range(4), repeat=6)))
DESIGNS = DESIGNS[(DESIGNS @ COST <= LIMIT) & (DESIGNS[:, 4:].sum(axis=1) <= 3)]
ROUTES = [(True, "auto"), (True, "pyomo"), (False, "auto"), (False, "cvxpy")]


def size(letter, rows, counts):
    """The criterion as a size to make small, for each row of counts."""
    values = np.linalg.eigvalsh(np.einsum("...i,ij,ik->...jk", counts, rows, rows)).clip(1e-30)
    return (1 / values).sum(axis=-1) if letter == "A" else np.exp(-np.log(values).mean(axis=-1))


def convex_size(letter, rows, counts, *, logarithm=False):
    if letter == "A":  # in orthonormal columns, or the solver loses digits
        basis, triangle = np.linalg.qr(rows)
        targets, unit = np.linalg.inv(triangle).T, size("A", rows, np.ones(len(rows)))
        return unit * cp.matrix_frac(targets / unit**0.5, basis.T @ cp.diag(counts) @ basis)
    loss = -cp.log_det(rows.T @ cp.diag(counts) @ rows) / rows.shape[1]
    return loss if logarithm else cp.exp(loss)


def relaxed_minimum(objective, extra=lambda counts: []):
    counts = cp.Variable(len(X), nonneg=True)
    limits = [COST @ counts <= LIMIT, counts <= 3, counts[4] + counts[5] <= 3, *extra(counts)]
    return cp.Problem(cp.Minimize(objective(counts)), limits).solve(solver="CLARABEL")


def best(letter, rows):
    return relaxed_minimum(lambda counts: convex_size(letter, rows, counts))


def check(problem, integer, method, expected):
    design = bd.solve(problem, integer=integer, method=method)
    assert design.value == pytest.approx(expected, rel=1e-4)
    assert design.efficiency_bound > 0.9998
    assert design.counts @ COST <= LIMIT
    return design


@pytest.mark.parametrize(("integer", "method"), ROUTES)
@pytest.mark.parametrize("letter", "AD")
def test_the_average_over_draws(letter, integer, method):
    if integer:
        sizes = np.array([size(letter, rows, DESIGNS) for rows in SLOPES])
        least = (sizes if letter == "A" else np.log(sizes)).mean(axis=0).min()
    else:
        least = relaxed_minimum(lambda n: sum(convex_size(letter, rows, n, logarithm=True) for rows in SLOPES) / 3)
    problem = bd.Problem(TABLE, MODEL, criterion=letter, constraints=CONSTRAINTS)
    check(problem, integer, method, least if letter == "A" else -2 * least)


@pytest.mark.parametrize(("integer", "method"), ROUTES)
@pytest.mark.parametrize("letter", "AD")
def test_the_worst_case_over_draws(letter, integer, method):
    pairs = [(rows, best(letter, rows)) for rows in SLOPES]
    if integer:
        least = np.max([size(letter, rows, DESIGNS) / unit for rows, unit in pairs], axis=0).min()
    else:
        least = relaxed_minimum(
            lambda n: cp.maximum(*(convex_size(letter, rows * unit**0.5, n) for rows, unit in pairs))
        )
    check(bd.Problem(TABLE, MODEL, criterion=bd.WorstCase(letter), constraints=CONSTRAINTS), integer, method, 1 / least)


def polynomial(criterion, *constraints):
    return bd.Problem(TABLE, lambda table: POLYNOMIAL, criterion=criterion, constraints=[*CONSTRAINTS, *constraints])


@pytest.mark.parametrize(("integer", "method"), ROUTES)
def test_a_weighted_sum_of_criteria(integer, method):
    weights = {"A": 0.25 / best("A", POLYNOMIAL), "D": 0.75 / best("D", POLYNOMIAL)}
    if integer:
        least = sum(weight * size(letter, POLYNOMIAL, DESIGNS) for letter, weight in weights.items()).min()
    else:
        least = relaxed_minimum(lambda n: sum(w * convex_size(letter, POLYNOMIAL, n) for letter, w in weights.items()))
    check(polynomial(bd.Weighted(["A", "D"], [1, 3])), integer, method, 1 / least)


@pytest.mark.parametrize(("integer", "method"), ROUTES)
def test_best_for_one_target_while_d_efficient(integer, method):
    target, most = np.array([0, 0, 1.0]), best("D", POLYNOMIAL) / 0.94
    if integer:
        allowed = DESIGNS[size("D", POLYNOMIAL, DESIGNS) <= most]
        least = np.linalg.inv(np.einsum("di,ij,ik->djk", allowed, POLYNOMIAL, POLYNOMIAL))[:, 2, 2].min()
    else:
        least = relaxed_minimum(
            lambda n: cp.matrix_frac(target, POLYNOMIAL.T @ cp.diag(n) @ POLYNOMIAL),
            lambda n: [convex_size("D", POLYNOMIAL, n) <= most],
        )
    design = check(polynomial(bd.COptimal(target), bd.MinEfficiency("D", 0.94)), integer, method, least)
    assert size("D", POLYNOMIAL, design.counts) <= most * (1 + 1e-5)
    assert bd.solve(polynomial(bd.COptimal(target)), integer=integer).value < least * 0.999  # so the floor binds


def test_an_efficiency_that_whole_runs_cannot_reach_is_named():
    assert size("D", POLYNOMIAL, DESIGNS).min() > best("D", POLYNOMIAL) / 0.9999
    with pytest.raises(bd.Infeasible, match="MinEfficiency"):
        bd.solve(polynomial("A", bd.MinEfficiency("D", 0.9999)))


def shares(design, edges):
    return np.histogram(design.problem.table.x, edges, weights=design.counts)[0]


def test_the_maximin_design_published_with_icaod():
    """The log-linear example of `sensminimax` in the R package ICAOD, by Masoudi, Holling and Wong."""
    points, weights = [0, 4.2494, 17.0324, 150], [0.3204, 0.1207, 0.2293, 0.3296]
    model = bd.Nonlinear("a + b*log(x + c)", {"a": 2, "b": 2, "c": np.geomspace(1, 15, 9)})
    x = np.union1d(points, np.geomspace(1, 140, 60))
    problem = bd.Problem({"x": x}, model, criterion=bd.WorstCase("D"), constraints=[bd.RunCount(1)])
    design = bd.solve(problem, integer=False)
    published = bd.evaluate(problem, np.bincount(x.searchsorted(points), weights))
    assert published.value <= design.value <= published.value * 1.005
    np.testing.assert_allclose(shares(design, [0, 1, 100, 151]), [0.3204, 0.35, 0.3296], atol=0.01)


def test_the_bayesian_design_published_with_icaod():
    """The sigmoid Emax example of `sensbayes` in the same package, with a uniform prior."""
    points, weights = [0.7899, 95.66297, 118.42964, 147.55809, 500], [0.23426, 0.17071, 0.17684, 0.1827, 0.23549]
    draws = qmc.scale(qmc.Sobol(4, seed=0).random(64), [4, 11, 100, 5], [9, 17, 140, 10])
    model = bd.Nonlinear("a + (b - a) * x**h / (x**h + c**h)", dict(zip("abch", draws.T, strict=True)))
    x = np.union1d(points, np.arange(10, 500, 5))
    problem = bd.Problem({"x": x}, model, criterion="D", constraints=[bd.RunCount(1)])
    design = bd.solve(problem, integer=False)
    assert 0.998 < bd.relative_efficiency(design, np.bincount(x.searchsorted(points), weights)) < 1.002
    np.testing.assert_allclose(shares(design, [0, 50, 107, 133, 250, 501]), weights, atol=0.02)


@pytest.mark.parametrize(
    ("declared", "alternative"),
    [
        ({"criterion": bd.WorstCase("E")}, "A in place of E"),
        ({"criterion": bd.Weighted(["A", "G"])}, "D or I in place of G"),
        ({"criterion": bd.WorstCase(), "response": "1 + x"}, "drop WorstCase"),
        ({"constraints": [bd.MinEfficiency("D", 0.9), bd.MaxLevels("x", 2)]}, "plain criterion"),
        ({"constraints": [bd.MinEfficiency("D", 90)]}, "0.9"),
    ],
)
def test_unsupported_combinations_are_refused_at_declaration(declared, alternative):
    with pytest.raises(bd.InputError, match=alternative):
        bd.Problem(TABLE, **{"response": MODEL} | declared)


def test_a_worst_case_in_whole_runs_gets_the_bound_of_its_relaxation():
    """The barrier's first steps overspend, and so have a loss below the bound without being finished."""
    random = np.random.default_rng(0)
    guess = {"base": 0, "top": 1, "half": random.lognormal(1.5, 0.7, 20), "hill": random.uniform(1, 2, 20)}
    model = bd.Nonlinear("base + top / (1 + (half / dose) ** hill)", guess)
    table = bd.grid(dose=np.geomspace(0.1, 100, 60)).eval("cost = 1 + dose / 50")
    problem = bd.Problem(table, model, criterion=bd.WorstCase("D"), constraints=[bd.Budget("cost", 40)])
    whole = bd.solve(problem, effort=0.3)
    assert whole.efficiency_bound > 0.995 * whole.value / bd.solve(problem, integer=False).value
