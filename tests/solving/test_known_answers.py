"""Small designs whose answers are published or known in closed form. Noise variance is 1 unless stated."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import legendre

import budgetdoe as bd

X5 = pd.DataFrame({"x": [-1, -0.5, 0, 0.5, 1]})
LINE, QUADRATIC = "1 + x", "1 + x + I(x**2)"
SQUARE = bd.grid(a=[-1, 0, 1], b=[-1, 0, 1])
WHOLE = pytest.mark.parametrize("method", ["auto", "pyomo"])
RELAXED = pytest.mark.parametrize("method", ["auto", "cvxpy"])
PAST = {"x": [-1, -1, 1, 1]}


@WHOLE
@pytest.mark.parametrize(
    ("formula", "criterion", "constraints", "counts", "value"),
    [
        (LINE, "D", [bd.RunCount(10)], (5, 0, 0, 0, 5), np.log(100)),
        (QUADRATIC, "D", [bd.RunCount(9)], (3, 0, 3, 0, 3), np.log(108)),
        (LINE, "D", [bd.RunCount(4), bd.MaxRepeats(1)], (1, 1, 0, 1, 1), np.log(10)),
        (QUADRATIC, "A", [bd.RunCount(8)], (2, 0, 4, 0, 2), 1),
        (QUADRATIC, bd.COptimal({"I(x**2)": 1}), [bd.RunCount(8)], (2, 0, 4, 0, 2), 0.5),
        (QUADRATIC, bd.DOptimal(["I(x**2)"]), [bd.RunCount(8)], (2, 0, 4, 0, 2), np.log(2)),
        (LINE, bd.IOptimal({"x": 2}), [bd.RunCount(8)], (2, 0, 0, 0, 6), 0.5),
        (LINE, "D", [bd.RunCount(6), bd.Required({"x": 0}, 2)], (2, 0, 2, 0, 2), np.log(24)),
        (LINE, "D", [bd.RunCount(6), bd.Quota("x == 0", at_least=2)], (2, 0, 2, 0, 2), np.log(24)),
        (QUADRATIC, "E", [bd.RunCount(5)], (1, 0, 3, 0, 1), 1),
    ],
)
def test_five_levels(formula, criterion, constraints, counts, value, method):
    design = bd.solve(bd.Problem(X5, formula, criterion=criterion, constraints=constraints), method=method)
    assert tuple(design.counts) == counts
    assert design.value == pytest.approx(value)
    assert design.status == "optimal"


@pytest.mark.parametrize(("method", "integer"), [("auto", True), ("pyomo", True), ("auto", False), ("cvxpy", False)])
def test_completed_runs_count_and_cost_nothing(method, integer):
    problem = bd.Problem(X5, QUADRATIC, criterion="D", constraints=[bd.RunCount(2)], completed=PAST)
    design = bd.solve(problem, method=method, integer=integer)
    np.testing.assert_allclose(design.counts, [0, 0, 2, 0, 0], atol=1e-4)
    assert np.exp(design.value) == pytest.approx(32)


def test_completed_runs_that_need_one_more():
    problem = bd.Problem(X5, QUADRATIC, constraints=[bd.RunCount(0)], completed=PAST)
    for attempt in (lambda: bd.solve(problem), lambda: bd.evaluate(problem, np.zeros(5))):
        with pytest.raises(bd.NotEstimable, match=r"rank 2 of 3.*one more run is needed"):
            attempt()


@RELAXED
def test_a_optimal_weights_on_a_cube(method):
    cube = bd.grid(**dict.fromkeys("abc", np.linspace(-1, 1, 11)))
    problem = bd.Problem(cube, "quadratic(a, b, c)", criterion="A", constraints=[bd.RunCount(1)])
    assert bd.solve(problem, integer=False, method=method).value == pytest.approx(29.925476, rel=1e-6)


def test_variance_averaged_over_the_whole_square():
    nodes, weights = legendre.leggauss(3)
    criterion = bd.IOptimal(bd.grid(a=nodes, b=nodes), np.outer(weights, weights).ravel())
    problem = bd.Problem(SQUARE, "a + b + I(a**2) + I(b**2)", criterion=criterion, constraints=[bd.RunCount(8)])
    design = bd.solve(problem)
    assert design.value == pytest.approx(0.463889, abs=1e-6)
    assert design.counts[4] == 2


@WHOLE
def test_g_optimal_corners(method):
    design = bd.solve(bd.Problem(SQUARE, "a*b", criterion="G", constraints=[bd.RunCount(12)]), method=method)
    assert list(design.counts) == [3, 0, 3, 0, 0, 0, 3, 0, 3]
    assert design.value == pytest.approx(1 / 3)


def test_categorical_factors():
    table = bd.grid(tool=["a", "b", "c"], shift=["day", "night"])
    design = bd.solve(bd.Problem(table, "tool + shift", criterion="D", constraints=[bd.RunCount(6)]))
    assert list(design.counts) == [1] * 6


@pytest.mark.parametrize("levels", [(-1, 1), (-2, 2), (2, 4)])
@pytest.mark.parametrize("unit", [1, 1e18])
def test_units_of_levels_and_costs(levels, unit):
    budget = bd.Budget(np.array([1, 3]) * unit, 12 * unit)
    assert list(bd.solve(bd.Problem({"x": levels}, LINE, criterion="D", constraints=[budget])).counts) == [6, 2]


def test_unequal_noise():
    table = {"x": [-1, 1], "sd": [1, 2]}
    design = bd.solve(bd.Problem(table, LINE, criterion=bd.AOptimal("x"), constraints=[bd.RunCount(9)], noise_sd="sd"))
    assert (list(design.counts), design.value) == ([3, 6], pytest.approx(0.25))


def test_doubling_the_noise_quadruples_the_covariance():
    quiet, loud = (bd.evaluate(bd.Problem(X5, QUADRATIC, noise_sd=sd), np.ones(5)).covariance for sd in (1, 2))
    np.testing.assert_allclose(loud, 4 * quiet, atol=1e-12)
    rows = np.vander(X5.x, 3, increasing=True)
    np.testing.assert_allclose(quiet, np.linalg.inv(rows.T @ rows), atol=1e-12)


def test_a_huge_determinant_does_not_overflow():
    design = bd.evaluate(bd.Problem(np.eye(400), criterion="D"), np.full(400, 1215))
    assert design.value == pytest.approx(400 * np.log(1215))


@pytest.mark.parametrize(
    ("table", "formula", "words"),
    [
        ({"x": [-1, 0, 1], "k": [2, 2, 2]}, "x + k", r"rank 2 of 3.*k equals 2 Intercept"),
        (bd.simplex(["a", "b", "c"], 3), "a + b + c", r"rank 3 of 4.*c equals Intercept - a - b"),
        ({"x": [-1, 1]}, QUADRATIC, r"rank 2 of 3.*I\(x\*\*2\) equals Intercept"),
    ],
)
def test_dependent_terms_are_named(table, formula, words):
    with pytest.raises(bd.NotEstimable, match=words):
        bd.solve(bd.Problem(table, formula, constraints=[bd.RunCount(8)]))


@pytest.mark.parametrize("prior", [[[1, 0.5], [0, 1]], [[1, 2], [2, 1]]])
def test_a_prior_must_be_a_covariance(prior):
    with pytest.raises(bd.InputError, match="prior"):
        bd.Problem(X5, LINE, prior=prior)


def test_one_seed_gives_one_design_in_two_processes():
    code = (
        "import numpy as np, budgetdoe as bd; rows = np.random.default_rng(1).normal(size=(300, 12));"
        "print(bd.solve(bd.Problem(rows, constraints=[bd.RunCount(17)]), seed=5, effort=0.05).counts.tolist())"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first == second


def test_a_longer_search_is_never_worse():
    table = bd.grid(**dict.fromkeys("abcde", (-1, 0, 1)))
    problem = bd.Problem(table, "quadratic(a, b, c, d, e)", criterion="A", constraints=[bd.RunCount(24)])
    designs = [bd.solve(problem, effort=effort) for effort in (0.005, 0.02, 0.1, 0.2)]
    assert all(later.value <= earlier.value for earlier, later in itertools.pairwise(designs))
    assert designs[-1].value < designs[0].value


@RELAXED
@pytest.mark.parametrize("degree", [3, 4])
def test_polynomial_weights_sit_on_legendre_points(degree, method):
    points = np.r_[-1, legendre.legroots(legendre.legder([0] * degree + [1])), 1]
    levels = np.r_[points, np.linspace(-0.95, 0.95, 20)]
    problem = bd.Problem(np.vander(levels, degree + 1), criterion="D", constraints=[bd.RunCount(1)])
    weights = bd.solve(problem, integer=False, method=method, gap=1e-8).counts
    np.testing.assert_allclose(weights[: degree + 1], 1 / (degree + 1), atol=1e-4)


@RELAXED
@pytest.mark.parametrize(
    ("criterion", "weights"), [("D", [0.145791, 0.080161, 0.096193]), ("A", [0.093952, 0.097755, 0.233170])]
)
def test_quadratic_weights_at_corner_edge_and_centre(criterion, weights, method):
    problem = bd.Problem(SQUARE, "quadratic(a, b)", criterion=criterion, constraints=[bd.RunCount(1)])
    design = bd.solve(problem, integer=False, method=method, gap=1e-8)
    np.testing.assert_allclose(design.counts[[0, 1, 4]], weights, atol=5e-6)


@pytest.mark.parametrize(
    ("runs", "determinant", "effort"), [(7, 576, 0.05), (11, 327680, 0.2), (13, 14929920, 0.3), (15, 418037760, 1)]
)
def test_largest_determinants_of_sign_matrices(runs, determinant, effort):
    """OEIS A003433."""
    rows = np.array([(1, *signs) for signs in itertools.product([-1, 1], repeat=runs - 1)])
    design = bd.solve(bd.Problem(rows, criterion="D", constraints=[bd.RunCount(runs)]), effort=effort)
    assert np.exp(design.value / 2) == pytest.approx(determinant)


@RELAXED
def test_a_singular_design_serves_an_estimable_target(method):
    problem = bd.Problem(X5, QUADRATIC, criterion=bd.IOptimal({"x": 0.5}), constraints=[bd.RunCount(4)])
    design = bd.solve(problem, integer=False, method=method)
    assert design.value == pytest.approx(0.25)
    whole = bd.solve(problem)
    assert list(whole.counts) == [0, 0, 0, 4, 0]
    assert np.isinf(whole.covariance.diagonal()).all()
    assert whole.posterior.predict([1, 0.5, 0.25]).sd == pytest.approx(0.5)
