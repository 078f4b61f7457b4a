"""A, I, L and c: a sum of variances, which is the trace of the targets' covariance."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.criteria.base import (
    Criterion,
    Model,
    OnTerms,
    linear_targets,
    target_of,
)
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import Frame, SingleCriterion, shortest_targets
from budgetdoe.inputs import Array, check_order, per_row, positive


class SummedVariance(Criterion):
    def single(self, frame: Frame, targets: Array) -> SingleCriterion:
        return Trace(frame, shortest_targets(targets, frame.scale))


class AOptimal(OnTerms, SummedVariance):
    """The summed variance of the parameters."""

    meaning = "summed variance of the parameters"


@dataclass(frozen=True, eq=False)
class IOptimal(SummedVariance):
    """The mean prediction variance over `points`, by default the candidates."""

    points: Any = None
    weights: ArrayLike | None = None
    meaning = "mean prediction variance"

    def targets(self, problem: Model) -> Array:
        gradient = problem.gradient(self.points)
        check_order(self.weights, problem.candidates if self.points is None else self.points, "weights")
        weights = per_row(1 if self.weights is None else self.weights, gradient.shape[1], "weights")
        total = positive(weights, "weights", or_zero=True).sum() or 1
        return (gradient * np.sqrt(weights / total)[:, None, None]).reshape(len(gradient), -1, gradient.shape[-1])


@dataclass(frozen=True, eq=False)
class LOptimal(SummedVariance):
    """The summed variance of linear targets: a matrix with one a row, or a list of {term: coefficient}."""

    matrix: Any
    meaning = "summed variance of the targets"

    def targets(self, problem: Model) -> Array:
        return linear_targets(self.matrix, problem)


@dataclass(frozen=True, eq=False)
class COptimal(SummedVariance):
    """The variance of one linear target: a vector, or {term: coefficient}."""

    vector: ArrayLike | Mapping[str, float]
    meaning = "variance of the target"

    def targets(self, problem: Model) -> Array:
        return target_of(self.vector, problem)[None]


class Trace(SingleCriterion):
    """A, I, c and L."""

    closed_form = True

    def size(self, root: Array) -> float:
        return math.log(np.vdot(root, root))

    def sizes(self, covariances: Array) -> Array:
        return np.log(np.abs(np.einsum("...ii", covariances)))

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        loss, root = self.guide(inverse_root)
        return loss, inverse_root.T @ root

    def guide(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        trace = np.vdot(root, root)
        return math.log(trace), root / math.sqrt(trace)

    def polar(self, root: Array, hint: Any) -> float:
        return np.linalg.svd(root, compute_uv=False).sum() ** 2

    def pieces(self, counts: Array) -> list[Tangent]:
        """The variance of each target."""
        inverse_root = self.inverse_root(counts)
        roots = inverse_root @ self.targets
        return [self.plane(self.size(root), inverse_root.T @ root[:, None] / np.linalg.norm(root)) for root in roots.T]
