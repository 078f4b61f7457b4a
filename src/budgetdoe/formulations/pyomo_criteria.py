"""Each criterion in Pyomo, as second-order cones. F holds the regressors, K the targets, and n the counts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, singledispatch
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.core.expr import LinearExpression

from budgetdoe.backends.pyomo_writing import weighted_sum
from budgetdoe.criteria.combined import CombinedCriterion
from budgetdoe.criteria.largest_variance import LargestVariance
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion
from budgetdoe.criteria.trace import Trace
from budgetdoe.formulations.estimator import CONE_SCALE, MAX_POINT_CONES, Estimator, NoForm, determinants
from budgetdoe.inputs import Array


class Definitions:
    """The variables and constraints that put sizes of covariances in terms of `counts`, written on `block`."""

    def __init__(self, block: Any, counts: Sequence[Any]) -> None:
        self.block = block
        self.counts = counts
        self._values: list[tuple[Any, Callable[[Array], Any]]] = []
        block.rows = pyo.ConstraintList()
        block.cones = pyo.ConstraintList()

    def variables(self, shape: Any, name: str, value: Callable[[Array], Any], least: float | None = 0) -> Array:
        """An array of new variables, which is `value` at a design."""
        variables = pyo.Var(range(np.prod(shape)), bounds=(least, None))
        self.block.add_component(f"{name}_{len(self._values)}", variables)
        self._values.append((variables, value))
        return np.fromiter(variables.values(), object).reshape(shape)

    def load(self, counts: Array) -> None:
        for variables, value in self._values:
            for variable, number in zip(variables.values(), np.ravel(value(counts)).tolist(), strict=True):
                variable.set_value(number, skip_validation=True)

    def define_cone(self, sides: Sequence[Any], first: Any, second: Any) -> None:
        """‖sides‖² <= first × second, for factors that are not negative."""
        self.block.cones.add(sum(CONE_SCALE * side**2 for side in sides) <= CONE_SCALE * first * second)

    def define_size(self, criterion: CompiledCriterion, shift: float) -> Any:
        """A linear expression that is at least the size times exp(shift). Raises `NoForm` if there is none."""
        if criterion.power == 0:  # determinants, over one draw or several
            pivots = [pivot for estimator in determinants(criterion) for pivot in define_pivots(self, estimator)]
            reciprocal = self.define_reciprocal(self.define_geometric_mean(pivots))
            return math.exp(criterion.typical_loss() + shift) * reciprocal
        if isinstance(criterion, SingleCriterion):
            return second_order(criterion, self, Estimator(criterion, shift))
        assert isinstance(criterion, CombinedCriterion)
        parts = [self.define_size(part, shift) for part in criterion.parts]
        if criterion.power == math.inf:
            return self.define_largest(parts)
        return sum(weight * part for weight, part in zip(criterion.weights.tolist(), parts, strict=True))

    def define_largest(self, parts: Sequence[Any]) -> Any:
        (largest,) = self.variables(1, "largest", partial(_of_values, np.max, parts))
        for part in parts:
            self.block.rows.add(part <= largest)
        return largest

    def define_reciprocal(self, variable: Any) -> Any:
        (reciprocal,) = self.variables(1, "reciprocal", partial(_of_values, np.reciprocal, [variable]))
        self.define_cone([1], reciprocal, variable)
        return reciprocal

    def define_geometric_mean(self, values: list[Any]) -> Any:
        """g <= (Π values)^(1/k), by square roots of pairs. Copies of g make the number up to a power of two."""
        (mean,) = self.variables(1, "mean", partial(_of_values, _geometric_mean, values))
        level = values + [mean] * (2 ** math.ceil(math.log2(len(values))) - len(values))
        while len(level) > 1:
            roots = self.variables(len(level) // 2, "roots", partial(_of_values, _roots_of_pairs, level))
            for root, first, second in zip(roots, level[::2], level[1::2], strict=True):
                self.define_cone([root], first, second)
            level = list(roots)
        self.block.rows.add(mean <= level[0])
        return mean

    def runs(self, estimator: Estimator) -> list[Any]:
        """The count for each of the estimator's rows."""
        return [count for count in self.counts for _ in range(estimator.outputs)] + [1] * estimator.known


def define_unbiased(model: Definitions, estimator: Estimator, weights: Array, targets: Array) -> None:
    """FᵀY = `targets`."""
    columns = weights.T.tolist()
    for regressor, row in zip(estimator.rows.T.tolist(), targets.tolist(), strict=True):
        for column, target in zip(columns, row, strict=True):
            model.block.rows.add(LinearExpression(linear_coefs=regressor, linear_vars=column) == target)


def define_weights(model: Definitions, estimator: Estimator) -> Array:
    """Y, with FᵀY = K."""
    weights = model.variables((len(estimator.rows), estimator.targets.shape[1]), "weights", estimator.weights, None)
    define_unbiased(model, estimator, weights, estimator.targets)
    return weights


def define_contributions(model: Definitions, estimator: Estimator, weights: Array, value: Any) -> list[Any]:
    """For each column j, Σᵢ tᵢⱼ with yᵢⱼ² <= tᵢⱼnᵢ: the variance of the estimate that has those weights."""
    limits = model.variables(weights.shape, "contributions", value)
    for row, own_limits, count in zip(weights.tolist(), limits.tolist(), model.runs(estimator), strict=True):
        for weight, limit in zip(row, own_limits, strict=True):
            model.define_cone([weight], limit, count)
    return [LinearExpression(column) for column in limits.T.tolist()]


def define_pivots(model: Definitions, estimator: Estimator) -> list[Any]:
    """D and Ds (Sagnol and Harman): 1/det C is the largest Π Jⱼⱼ, with FᵀZ = KJ, J triangular and Σᵢ zᵢⱼ²/nᵢ <= Jⱼⱼ."""
    count = estimator.targets.shape[1]
    weights = model.variables((len(estimator.rows), count), "weights", estimator.pivot_weights, None)
    triangle = model.variables((count, count), "triangle", estimator.triangle, None)
    combined = [[weighted_sum(row[j:], triangle[j:, j]) for j in range(count)] for row in estimator.targets]
    define_unbiased(model, estimator, weights, np.array(combined, dtype=object))
    variances = define_contributions(model, estimator, weights, estimator.pivot_contributions)
    for pivot, variance in zip(triangle.diagonal(), variances, strict=True):
        pivot.setlb(0)
        model.block.rows.add(variance <= pivot)
    return list(triangle.diagonal())


@singledispatch
def second_order(single: SingleCriterion, model: Definitions, estimator: Estimator) -> Any:
    raise NoForm


@second_order.register
def _trace(single: Trace, model: Definitions, estimator: Estimator) -> Any:
    """A, I, L and c: Σ tᵢ, with ‖yᵢ‖² <= tᵢnᵢ."""
    weights = define_weights(model, estimator)
    limits = model.variables(len(weights), "contributions", estimator.summed_contributions).tolist()
    for row, limit, count in zip(weights.tolist(), limits, model.runs(estimator), strict=True):
        model.define_cone(row, limit, count)
    return LinearExpression(limits)


@second_order.register
def _largest_variance(single: LargestVariance, model: Definitions, estimator: Estimator) -> Any:
    """G: the largest variance over the points x, each estimated with the weights Yx."""
    shape, points = (len(estimator.rows), len(single.points)), single.points.T
    if math.prod(shape) > MAX_POINT_CONES:
        raise NoForm
    weights = define_weights(model, estimator)
    at_points = model.variables(shape, "point_weights", partial(_weights_at, estimator, points), None)
    for row, own in zip(weights.tolist(), at_points.tolist(), strict=True):
        for point, weight in zip(single.points, own, strict=True):
            model.block.rows.add(weight == weighted_sum(point, row))
    contributions = partial(estimator.contributions, combinations=points)
    return model.define_largest(define_contributions(model, estimator, at_points, contributions))


# Values at a design. They are plain functions, so that a model can be copied and pickled.


def _of_values(function: Callable[[Array], Any], expressions: Sequence[Any], counts: Array) -> Any:
    return function(np.array([pyo.value(expression) for expression in expressions], dtype=float))


def _geometric_mean(values: Array) -> float:
    return math.exp(np.log(values).mean())


def _roots_of_pairs(values: Array) -> Array:
    return np.sqrt(values[::2] * values[1::2])


def _weights_at(estimator: Estimator, points: Array, counts: Array) -> Array:
    return estimator.weights(counts) @ points
