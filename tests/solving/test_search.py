"""Problems that need a method of their own: maxima, many rows, many parameters and saturated designs."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from oracle import LINEAR, check_relaxed, check_whole, random_case

import budgetdoe as bd
from budgetdoe.accelerators import tuning
from budgetdoe.accelerators.constructions import conference, cube_of, hadamard
from budgetdoe.accelerators.flips import Flips
from budgetdoe.accelerators.starts import rounded
from budgetdoe.criteria.moves import largest_changes
from budgetdoe.problem import constraint_set, matrices
from budgetdoe.solving.preparing import prepare


def two_levels(factors, runs, criterion):
    levels = {f"x{index}": [-1, 1] for index in range(factors)}
    return bd.Problem(bd.Region(**levels), " + ".join(levels), criterion=criterion, constraints=[bd.RunCount(runs)])


@pytest.fixture
def no_cvxpy(monkeypatch):
    monkeypatch.setitem(sys.modules, "budgetdoe.solving.conic", None)


@pytest.mark.parametrize("order", range(4, 89, 4))
def test_hadamard_matrices_are_orthogonal(order):
    matrix = hadamard(order)
    assert (np.abs(matrix) == 1).all()
    assert (matrix.T @ matrix == order * np.eye(order)).all()


@pytest.mark.parametrize("order", [6, 10, 14, 26, 28, 50])
def test_conference_matrices_are_orthogonal(order):
    matrix = conference(order)
    assert (np.abs(matrix) == 1 - np.eye(order)).all()
    assert (matrix.T @ matrix == (order - 1) * np.eye(order)).all()


@pytest.mark.parametrize(("runs", "criterion"), [(12, "E"), (12, "G"), (20, "D"), (24, "A"), (28, "E")])
def test_saturated_two_level_designs_are_orthogonal(runs, criterion):
    design = bd.solve(two_levels(runs - 1, runs, criterion))
    assert design.covariance == pytest.approx(np.eye(runs) / runs, abs=1e-12)
    assert design.status == "optimal"


def corners(factors, low=-1.0):
    return np.where(np.arange(2**factors)[:, None] >> np.arange(factors) & 1, 1.0, low)


@pytest.mark.parametrize(("runs", "determinant"), [(15, 25515 * 2**14), (17, 327680 * 2**16)])
def test_saturated_two_level_designs_reach_the_largest_determinant(runs, determinant):
    """The maxima for matrices of ±1 are those of Orrick (2005) and of Moyssiadis and Kounias (1982)."""
    rows = np.column_stack([np.ones(2 ** (runs - 1)), corners(runs - 1)])
    design = bd.solve(bd.Problem(rows, criterion="D", constraints=[bd.RunCount(runs)]), effort=0.5)
    assert design.value == pytest.approx(2 * np.log(determinant))


@pytest.mark.parametrize("criterion", ["A", "D"])
def test_flips_find_the_best_weighing_design(criterion):
    """Eleven objects on a spring balance: an S-matrix is best, and has this information (Harwit and Sloane, 1979)."""
    rows = corners(11, low=0.0) * np.geomspace(1, 1 if criterion == "A" else 1e6, 11)
    best = 3 * (np.eye(11) + 1) * rows[-1] * rows[-1][:, None]
    compiled = prepare(bd.Problem(rows, criterion=criterion, constraints=[bd.RunCount(11)]), integer=True)
    cube = cube_of(rows, np.ones(len(rows)))
    flips = Flips(compiled.criterion, cube.coding(compiled.criterion), 11, np.random.default_rng(0))
    list(flips.run())
    loss = np.log(np.trace(np.linalg.inv(best))) if criterion == "A" else -np.linalg.slogdet(best)[1] / 11
    assert flips.best == pytest.approx(loss, abs=1e-4)
    assert compiled.criterion.rescore(cube.counts(flips.best_signs)) == pytest.approx(loss)


def test_e_finds_an_orthogonal_array_that_no_construction_gives():
    table = bd.grid(**dict.fromkeys("abcde", (-1, 1)))
    design = bd.solve(bd.Problem(table, "(a + b + c + d + e)**2", criterion="E", constraints=[bd.RunCount(16)]))
    assert (design.value, design.status) == (pytest.approx(1 / 16), "optimal")


def test_g_moves_points_off_the_grid():
    """The best known G-efficiency of six runs for a quadratic on the square is 75.03% (Walsh and Borkowski, 2022)."""
    points = bd.grid(a=np.linspace(-1, 1, 5), b=np.linspace(-1, 1, 5))
    region = bd.Region(a=(-1, 1), b=(-1, 1))
    problem = bd.Problem(region, "quadratic(a, b)", criterion=bd.GOptimal(points), constraints=[bd.RunCount(6)])
    assert 1 / bd.solve(problem, effort=0.6).value > 0.75


def test_relaxed_e_needs_no_conic_solver(no_cvxpy):
    """For a quadratic on [-1, 1] the weights are 1/5, 3/5 and 1/5, and the least eigenvalue is 1/5."""
    problem = bd.Problem({"x": np.linspace(-1, 1, 21)}, "x + x**2", criterion="E", constraints=[bd.RunCount(1)])
    design = bd.solve(problem, integer=False)
    assert (design.status, design.value) == ("optimal", pytest.approx(5, rel=2e-6))
    assert design.counts[::10] == pytest.approx([0.2, 0.6, 0.2], abs=1e-4)


def test_relaxed_g_meets_the_equivalence_theorem(no_cvxpy):
    rows = np.random.default_rng(0).normal(size=(600, 8))
    design = bd.solve(bd.Problem(rows, criterion="G", constraints=[bd.RunCount(1)]), integer=False)
    assert (design.status, design.value) == ("optimal", pytest.approx(8, rel=2e-6))


@pytest.mark.parametrize("criterion", ["A", "D", "E"])
def test_the_steps_for_many_parameters_reach_the_same_design(criterion, monkeypatch, no_cvxpy):
    random = np.random.default_rng(3)
    limits = [bd.RunCount(30), bd.Budget(random.uniform(1, 9, 300), 120), bd.MaxRepeats(2)]
    problem = bd.Problem(random.normal(size=(300, 6)), criterion=criterion, constraints=limits)
    usual = bd.solve(problem, integer=False)
    monkeypatch.setattr(tuning, "MANY_PARAMETERS", 0)
    large = bd.solve(problem, integer=False)
    assert (large.status, large.value) == ("optimal", pytest.approx(usual.value, rel=2e-6))
    assert bd.solve(problem, effort=0.05).counts.sum() == 30


def test_a_tiny_time_limit_gives_a_design_with_many_parameters(monkeypatch):
    monkeypatch.setattr(tuning, "TIMED_GRACE", 0)  # as if the first step had taken it all
    rows = np.random.default_rng(0).normal(size=(600, 120))
    assert bd.solve(bd.Problem(rows, constraints=[bd.RunCount(150)]), time_limit=1e-4).counts.sum() == 150


@pytest.mark.parametrize("seed", range(15))
def test_sparse_matrices_change_no_answer(seed, monkeypatch):
    monkeypatch.setattr(matrices, "is_sparse_enough", lambda shape, filled: shape[0] > seed % 2 and shape[1] > 0)
    monkeypatch.setattr(constraint_set, "DENSE_ROWS", 0)
    check_whole(random_case(seed), bd.solve)
    check_relaxed(random_case(seed, LINEAR))


def test_two_thousand_units_are_balanced_between_two_arms():
    covariates = np.random.default_rng(0).normal(size=(2000, 10))
    rows = np.c_[np.tile([-0.5, 0.5], 2000), np.ones(4000), np.repeat(covariates, 2, axis=0)]
    once = bd.LinearConstraint(scipy.sparse.kron(scipy.sparse.eye(2000), [[1, 1]]), 1, 1)
    problem = bd.Problem(rows, criterion=bd.COptimal(np.eye(12)[0]), constraints=[once])
    design = bd.solve(problem)
    assert (design.counts.reshape(-1, 2).sum(axis=1) == 1).all()
    assert (design.status, design.value) == ("optimal", pytest.approx(4 / 2000, rel=1e-4))


def test_a_batch_for_each_candidate_takes_little_memory():
    rows = np.random.default_rng(0).normal(size=(5000, 3))
    tracemalloc.start()
    problem = bd.Problem(rows, constraints=[bd.RunCount(20), bd.MinBatch(4)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    counts = bd.solve(problem, effort=0.1).counts
    assert peak < 10e6  # a byte for each row and candidate would be 25e6
    assert (counts.sum(), counts[counts > 0].min() >= 4) == (20, True)


def test_many_runs_under_stocks_and_a_budget_come_near_the_relaxed_design():
    table = bd.grid(grade=np.linspace(0, 1, 12), additive=[0, 10, 20])
    stocks = bd.LinearConstraint(np.kron(np.eye(12), np.ones(3)), 0, [2, 5, 40, 51, 33, 27, 38, 29, 12, 9, 3, 1])
    problem = bd.Problem(
        table, "quadratic(grade, additive)", criterion="D", constraints=[stocks, bd.Budget("additive", 1215)]
    )
    assert bd.solve(problem, gap=5e-4).status == "optimal"


def test_a_solve_leaves_the_callers_highs_free_to_use_more_threads():
    code = """if True:
        import highspy, numpy as np
        from budgetdoe.compiled.polytope import Polytope
        from budgetdoe.compiled.vertices import best_vertex

        one = np.ones(1)
        assert best_vertex(Polytope(np.ones((1, 2)), one, one, np.zeros(2), np.ones(2)), np.arange(2.0)).counts[1] == 1
        own = highspy.Highs()
        own.setOptionValue("output_flag", False)
        own.setOptionValue("threads", 4)
        own.addVar(0, 1)
        assert own.run() == highspy.HighsStatus.kOk
    """
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("points", [6, 40])
def test_the_worst_point_after_a_move_is_never_overstated_and_is_exact_among_few(points):
    random = np.random.default_rng(points)
    made = np.linalg.qr(random.normal(size=(8, 4)))[0]  # so that the information is the identity
    others = random.normal(size=(12, 4)) / 3
    at = random.normal(size=(points, 4))
    at /= np.linalg.norm(at, axis=1).max()
    moved = [np.eye(4) - np.outer(gone, gone) + np.outer(come, come) for gone in made for come in others]
    exact = np.log(np.einsum("ij,mjk,ik->mi", at, np.linalg.inv(moved), at).max(axis=1))
    changes = largest_changes(at, 10, made.T, others.T).ravel()
    assert (changes <= exact + 1e-9).all()
    assert np.isclose(changes, exact).mean() >= (1 if points == 6 else 0.9)


@pytest.mark.parametrize("total", [17.2, 20, 21.4, 26])
def test_rounding_meets_an_exact_run_count_that_the_relaxation_has_not(total):
    """A walk keeps the number of runs that it starts with, and a barrier's first steps miss that number."""
    random = np.random.default_rng(0)
    compiled = prepare(bd.Problem(random.normal(size=(50, 3)), constraints=[bd.RunCount(20)]), integer=True)
    for counts in total * random.dirichlet(np.ones(50), 20):
        assert rounded(compiled.polytope, counts, random, 20).sum() == 20
