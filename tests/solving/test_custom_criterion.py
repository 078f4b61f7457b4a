"""Criteria defined outside the package."""

import itertools
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize

import budgetdoe as bd

X, COST, LIMIT = np.linspace(-1, 1, 6), np.array([1, 1, 2, 2, 3, 4]), 20
ROWS = np.vander(X, 3, increasing=True)
CONSTRAINTS = [bd.Budget("cost", LIMIT), bd.MaxRepeats(3), lambda runs: runs.total("x") >= -1.5]
DESIGNS = np.array(list(itertools.product(range(4), repeat=6)))
DESIGNS = DESIGNS[(DESIGNS @ COST <= LIMIT) & (DESIGNS @ X >= -1.5) & ((DESIGNS > 0).sum(axis=1) >= 3)]


@dataclass
class Kiefer(bd.CustomCriterion):
    power: int

    def size(self, covariance):
        return np.trace(np.linalg.matrix_power(covariance, self.power)) ** (1 / self.power)

    def gradient(self, covariance):
        return np.linalg.matrix_power(covariance / self.size(covariance), self.power - 1)


class Frobenius(Kiefer):
    def expression(self, covariance):
        return cp.norm(covariance, "fro")


class Trace(Kiefer):
    def expression(self, covariance):
        return cp.trace(covariance)


class Slopes(Kiefer):
    def targets(self, problem):
        return np.eye(3)[1:]


class VarianceProduct(bd.CustomCriterion):
    """R-optimality, which is not convex in the covariance but has a concave reciprocal."""

    def size(self, covariance):
        return np.exp(np.log(covariance.diagonal()).mean())

    def gradient(self, covariance):
        return np.diag(self.size(covariance) / covariance.diagonal() / len(covariance))


def problem(criterion, *constraints, **options):
    constraints = [*CONSTRAINTS, *constraints]
    return bd.Problem({"x": X, "cost": COST}, "1 + x + x**2", criterion=criterion, constraints=constraints, **options)


def size(criterion, counts):
    start = int(isinstance(criterion, Slopes))
    return criterion.size(np.linalg.inv(ROWS.T * counts @ ROWS)[start:, start:])


CRITERIA = pytest.mark.parametrize(
    "criterion", [Kiefer(3), Slopes(2), VarianceProduct()], ids=lambda c: type(c).__name__
)


@CRITERIA
@pytest.mark.parametrize("method", ["auto", "pyomo"])
def test_whole_runs_match_enumeration(criterion, method):
    design = bd.solve(problem(criterion), method=method)
    assert design.value == pytest.approx(min(size(criterion, counts) for counts in DESIGNS), rel=1e-4)
    assert design.status == "optimal"


@CRITERIA
def test_relaxed_designs_match_scipy(criterion):
    limits = {"type": "ineq", "fun": lambda counts: [LIMIT - COST @ counts, X @ counts + 1.5]}
    found = minimize(lambda n: size(criterion, n), np.ones(6), bounds=[(1e-9, 3)] * 6, constraints=limits, tol=1e-12)
    design = bd.solve(problem(criterion), integer=False)
    assert design.value == pytest.approx(found.fun, rel=1e-5)
    assert design.status == "optimal"


def test_the_cvxpy_model_needs_an_expression_and_then_agrees():
    design = bd.solve(problem(Frobenius(2)), integer=False, method="cvxpy")
    assert design.value == pytest.approx(bd.solve(problem(Kiefer(2)), integer=False).value, rel=1e-5)
    assert design.efficiency_bound > 0.999
    with pytest.raises(bd.InputError, match="Define `expression`"):
        bd.solve(problem(Kiefer(2)), integer=False, method="cvxpy")


def test_it_composes_with_indicators_and_the_reverse_question():
    sizes = np.array([size(Kiefer(3), counts) for counts in DESIGNS])
    design = bd.solve(problem(Kiefer(3), bd.MaxLevels("x", 3)))
    assert design.value == pytest.approx(sizes[(DESIGNS > 0).sum(axis=1) == 3].min(), rel=1e-4)
    assert bd.cheapest(problem(Kiefer(3)), 1.5).cost == (DESIGNS @ COST)[sizes <= 1.5].min()


@pytest.mark.parametrize("integer", [True, False])
@pytest.mark.parametrize(
    "declare",
    [
        lambda criterion: problem(criterion, prior=bd.Prior(sd=1.0)),
        lambda criterion: problem(bd.Weighted([criterion, "D"])),
        lambda criterion: problem("D", bd.MinEfficiency(criterion, 0.93)),
    ],
    ids=["prior", "weighted", "floor"],
)
def test_the_trace_written_by_hand_is_a_optimality(declare, integer):
    ours, theirs = (bd.solve(declare(criterion), integer=integer) for criterion in (Trace(1), "A"))
    assert ours.value == pytest.approx(theirs.value, rel=1e-4)
    assert ours.efficiency_bound > 0.999


def test_a_missing_expression_does_not_advise_the_method_in_use():
    with pytest.raises(bd.InputError, match="Define `expression`") as refusal:
        bd.solve(problem("D", bd.MinEfficiency(Kiefer(1), 0.93)), integer=False)
    assert "auto" not in str(refusal.value)


@pytest.mark.parametrize(
    ("size", "gradient", "message"),
    [
        (lambda c: np.trace(c @ c), lambda c: 2 * c, "double"),
        (np.trace, lambda c: 2 * np.eye(3), "not the derivative"),
        (lambda c: 1 / np.trace(np.linalg.inv(c) @ np.linalg.inv(c)) ** 0.5, None, "no valid bound"),
    ],
)
def test_a_criterion_that_would_give_false_bounds_is_refused(size, gradient, message):
    gradient = gradient or (lambda c: size(c) ** 3 * np.linalg.matrix_power(c, -3))
    methods = {"size": staticmethod(size), "gradient": staticmethod(gradient)}
    with pytest.raises(bd.InputError, match=message):
        problem(type("Wrong", (bd.CustomCriterion,), methods)())
