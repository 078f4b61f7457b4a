"""Each criterion in cvxpy. M is the information, K holds the targets, and C = KᵀM⁻¹K is their covariance.

Fractions of runs use semidefinite cones. Whole runs use second-order cones, which mixed-integer solvers take.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import cvxpy as cp
import numpy as np

from budgetdoe.criteria.combined import CombinedCriterion
from budgetdoe.criteria.custom import Custom
from budgetdoe.criteria.determinant import Determinant
from budgetdoe.criteria.eigenvalue import Eigenvalue
from budgetdoe.criteria.largest_variance import LargestVariance
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion
from budgetdoe.criteria.trace import Trace
from budgetdoe.formulations.estimator import CONE_SCALE, MAX_POINT_CONES, Estimator, NoForm, determinants
from budgetdoe.inputs import Array


class Definitions:
    """The variables and constraints that put sizes of covariances in terms of `counts`."""

    def __init__(self, counts: Any, *, whole: bool = False) -> None:
        self.counts = counts
        self.whole = whole
        self.constraints: list[Any] = []
        self.balances: dict[SingleCriterion, Any] = {}  # the equation for each M, whose dual value gives a bound
        self.peaks: dict[SingleCriterion, Any] = {}  # for G, the limit on each point's variance
        self._values: list[tuple[Any, Callable[[Array], Any]]] = []

    def variable(self, shape: Any, name: str, value: Callable[[Array], Any], **attributes: bool) -> Any:
        """A new variable, which is `value` at a design."""
        self._values.append((cp.Variable(shape, name=name, **attributes), value))
        return self._values[-1][0]

    def load(self, counts: Array) -> None:
        for variable, value in self._values:
            variable.project_and_assign(value(counts))

    def define_size(self, criterion: CompiledCriterion, shift: float) -> Any:
        """A convex expression for the size times exp(shift). Raises `NoForm` if there is none."""
        if criterion.power == 0 and self.whole:  # determinants, over one draw or several
            pivots = cp.hstack([define_pivots(self, estimator) for estimator in determinants(criterion)])
            precision = cp.geo_mean(CONE_SCALE**0.5 * pivots, max_denom=max(pivots.size, 1024))
            return math.exp(criterion.typical_loss() + shift) * cp.quad_over_lin(CONE_SCALE**0.25, precision)
        loss = self.define_loss(criterion, shift)
        return cp.exp(loss) if criterion.power == 0 else loss

    def define_loss(self, criterion: CompiledCriterion, shift: float) -> Any:
        """The same, or for determinants its logarithm, which solvers find easier."""
        if isinstance(criterion, SingleCriterion):
            return (second_order if self.whole else semidefinite)(criterion, self, Estimator(criterion, shift))
        assert isinstance(criterion, CombinedCriterion)
        define = self.define_loss if criterion.power == 0 else self.define_size
        parts = cp.hstack([define(part, shift) for part in criterion.parts])
        return cp.max(parts) if criterion.power == math.inf else criterion.weights @ parts


def define_information(model: Definitions, single: SingleCriterion) -> Any:
    """M = M₀ + Σ countsᵢ fᵢfᵢᵀ, as the stacked outer products times the counts."""
    rows = single.white(np.arange(model.counts.size))
    left, right = np.triu_indices(len(single.base))
    outer = np.einsum("iok,iok->ki", rows[:, :, left], rows[:, :, right])
    information = model.variable(single.base.shape, "information", single.information, symmetric=True)
    model.balances[single] = information[left, right] == single.base[left, right] + outer @ model.counts
    model.constraints.append(model.balances[single])
    return information


def define_covariance(model: Definitions, estimator: Estimator) -> Any:
    """C ⪰ KᵀM⁻¹K, which by Schur's complement is [[M, K], [Kᵀ, C]] ⪰ 0."""
    targets, information = estimator.targets, define_information(model, estimator.single)
    covariance = model.variable((targets.shape[1],) * 2, "covariance", estimator.covariance, symmetric=True)
    model.constraints.append(cp.bmat([[information, targets], [targets.T, covariance]]) >> 0)
    return covariance


@singledispatch
def semidefinite(single: SingleCriterion, model: Definitions, estimator: Estimator) -> Any:
    raise NoForm


@semidefinite.register
def _trace(single: Trace, model: Definitions, estimator: Estimator) -> Any:
    """A, I, L and c: tr C."""
    return cp.trace(define_covariance(model, estimator))


@semidefinite.register
def _log_determinant(single: Determinant, model: Definitions, estimator: Estimator) -> Any:
    """D: −log det M, for each target. Ds: the same of the information S that is left for the targets, M ⪰ KSKᵀ."""
    information = define_information(model, single)
    if single.count < estimator.parameters:

        def inverse(counts: Array) -> Array:
            return np.linalg.inv(estimator.covariance(counts)) * math.exp(estimator.shift)

        left = model.variable((single.count,) * 2, "target_information", inverse, symmetric=True)
        model.constraints.append(information >> single.targets @ left @ single.targets.T)
        information = left
    return -cp.log_det(information) / single.count + single.constant + estimator.shift


@semidefinite.register
def _eigenvalue(single: Eigenvalue, model: Definitions, estimator: Estimator) -> Any:
    """E: 1/t, with M ⪰ tKKᵀ."""
    least = model.variable((), "least_information", lambda counts: 1 / estimator.size(counts))
    model.constraints.append(define_information(model, single) >> least * (estimator.targets @ estimator.targets.T))
    return cp.inv_pos(least)


@semidefinite.register
def _largest_variance(single: LargestVariance, model: Definitions, estimator: Estimator) -> Any:
    """G: v, with xᵀCx <= v at every point x."""
    covariance = define_covariance(model, estimator)
    largest = model.variable((), "largest_variance", estimator.size)
    model.peaks[single] = cp.sum(cp.multiply(single.points @ covariance, single.points), axis=1) <= largest
    model.constraints.append(model.peaks[single])
    return largest


@semidefinite.register
def _custom(single: Custom, model: Definitions, estimator: Estimator) -> Any:
    if (size := single.declared.expression(define_covariance(model, estimator))) is None:
        raise NoForm
    return size


def define_cones(model: Definitions, estimator: Estimator, weights: Any, limits: Any) -> None:
    """‖yᵢ‖² <= tᵢnᵢ for each row yᵢ of `weights`, which is ‖(2yᵢ, tᵢ − nᵢ)‖ <= tᵢ + nᵢ."""
    runs = model.counts[np.repeat(np.arange(estimator.candidates), estimator.outputs)]
    runs = cp.hstack([runs, np.ones(estimator.known)]) if estimator.known else runs
    runs = runs[np.repeat(np.arange(runs.size), limits.size // runs.size)]  # a row may have several cones
    sides = cp.hstack([2 * weights, (limits - runs)[:, None]])
    model.constraints.append(cp.SOC(CONE_SCALE**0.5 * (limits + runs), CONE_SCALE**0.5 * sides, axis=1))


def define_weights(model: Definitions, estimator: Estimator) -> Any:
    """Y, with FᵀY = K."""
    weights = model.variable((len(estimator.rows), estimator.targets.shape[1]), "weights", estimator.weights)
    model.constraints.append(estimator.rows.T @ weights == estimator.targets)
    return weights


def define_pivots(model: Definitions, estimator: Estimator) -> Any:
    """D and Ds (Sagnol and Harman): 1/det C is the largest Π Jⱼⱼ, with FᵀZ = KJ, J triangular and Σᵢ zᵢⱼ²/nᵢ <= Jⱼⱼ."""
    shape = len(estimator.rows), estimator.targets.shape[1]
    weights = model.variable(shape, "weights", estimator.pivot_weights)
    limits = model.variable(shape, "contributions", estimator.pivot_contributions, nonneg=True)
    triangle = model.variable((shape[1],) * 2, "triangle", estimator.triangle)
    pivots = triangle[np.diag_indices(shape[1])]
    model.constraints.append(estimator.rows.T @ weights == estimator.targets @ cp.multiply(np.tri(shape[1]), triangle))
    model.constraints.append(cp.sum(limits, axis=0) <= pivots)
    define_cones(model, estimator, cp.vec(weights, order="C")[:, None], cp.vec(limits, order="C"))
    return pivots


@singledispatch
def second_order(single: SingleCriterion, model: Definitions, estimator: Estimator) -> Any:
    """Without such a form the semidefinite one still states the problem, though no open solver takes it."""
    return semidefinite(single, model, estimator)


@second_order.register
def _whole_trace(single: Trace, model: Definitions, estimator: Estimator) -> Any:
    """A, I, L and c: Σ tᵢ, with ‖yᵢ‖² <= tᵢnᵢ."""
    limits = model.variable(len(estimator.rows), "contributions", estimator.summed_contributions, nonneg=True)
    define_cones(model, estimator, define_weights(model, estimator), limits)
    return cp.sum(limits)


@second_order.register
def _whole_largest_variance(single: LargestVariance, model: Definitions, estimator: Estimator) -> Any:
    """G: the largest Σᵢ tᵢₓ over the points x, with (yᵢ·x)² <= tᵢₓnᵢ."""
    shape, points = (len(estimator.rows), len(single.points)), single.points.T
    if math.prod(shape) > MAX_POINT_CONES:
        return semidefinite(single, model, estimator)
    limits = model.variable(shape, "contributions", lambda n: estimator.contributions(n, points), nonneg=True)
    at_points = define_weights(model, estimator) @ points
    define_cones(model, estimator, cp.vec(at_points, order="C")[:, None], cp.vec(limits, order="C"))
    return cp.max(cp.sum(limits, axis=0))
