"""G: the prediction variance at the worst point."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from budgetdoe.criteria.base import (
    Criterion,
    Model,
)
from budgetdoe.criteria.single import CompiledCriterion, Frame, SingleCriterion, matrix_root
from budgetdoe.criteria.trace import Trace
from budgetdoe.inputs import Array
from budgetdoe.posterior import Span

SHARPNESS = 4  # the guide to moves weights each point by this power of its variance
SAMPLE = 1500  # moves are judged on this many of the farthest points, and as many of the rest


@dataclass(frozen=True, eq=False)
class GOptimal(Criterion):
    """The largest prediction variance over `points`, by default the candidates."""

    points: Any = None
    meaning = "largest prediction variance"
    smooth = False

    def targets(self, problem: Model) -> Array:
        gradient = problem.gradient(self.points)
        return gradient.reshape(len(gradient), -1, gradient.shape[-1])

    def single(self, frame: Frame, targets: Array) -> SingleCriterion:
        points = targets @ Span(targets, frame.scale).whitening
        longest = np.linalg.norm(points, axis=1).max()
        return LargestVariance(frame, longest * points.T @ targets, points / longest)


class LargestVariance(SingleCriterion):
    """G. Each row of `points` combines the targets into one prediction."""

    smooth = False

    def __init__(self, frame: Frame, wanted: Array, points: Array) -> None:
        super().__init__(frame, wanted)
        self.points = points
        self.sample = points  # those that moves are judged on: the farthest out, and a spread of the rest
        if len(points) > 2 * SAMPLE:
            farthest = np.linalg.norm(points, axis=1).argsort()[-SAMPLE:]
            self.sample = points[np.union1d(farthest, np.linspace(0, len(points) - 1, SAMPLE).astype(int))]

    def smoothed(self) -> CompiledCriterion:
        """The mean variance."""
        mean = _mean_root(self.points, np.ones(len(self.points)))
        return Trace(self.frame, mean.T @ self.wanted).replaced(shift=self.shift)

    @property
    def after_cost(self) -> float:
        return super().after_cost + 5e-6 + 1e-9 * self.sample.size

    def worst(self, counts: Array, count: int) -> Array:
        """The positions of the points that a design predicts worst."""
        return _variances(self.points, self.inverse_root(counts) @ self.targets).argsort()[-count:]

    def size(self, root: Array) -> float:
        return math.log(_variances(self.points, root).max())

    def sizes(self, covariances: Array) -> Array:
        return np.log([np.abs(np.einsum("ij,ij->i", self.sample @ c, self.sample)).max() for c in covariances])

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        worst = root @ self.points[_variances(self.points, root).argmax()]
        return math.log(worst @ worst), inverse_root.T @ worst[:, None] / np.linalg.norm(worst)

    def guide(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        variances = _variances(self.sample, root)
        root = root @ _mean_root(self.sample, (variances / variances.max()) ** SHARPNESS)
        return math.log(variances.max()), root / np.linalg.norm(root)

    def polar(self, root: Array, hint: Any) -> float:
        """The largest variance is at least any weighted mean of variances. `hint` gives points and their weights."""
        return np.linalg.svd(root @ _mean_root(hint[0], hint[1].clip(0)), compute_uv=False).sum() ** 2


def _variances(points: Array, root: Array) -> Array:
    projected = root @ points.T
    return np.einsum("ij,ij->j", projected, projected)


def _mean_root(points: Array, weights: Array) -> Array:
    return matrix_root((points.T * (weights / weights.sum())) @ points)
