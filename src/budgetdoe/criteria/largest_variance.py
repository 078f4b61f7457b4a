"""G: the prediction variance at the worst point."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from budgetdoe.criteria.base import Criterion, Model
from budgetdoe.criteria.compiled import Duals, Tangent
from budgetdoe.criteria.maximum import SoftMaximum
from budgetdoe.criteria.moves import largest_changes, trace_changes
from budgetdoe.criteria.rows import flat
from budgetdoe.criteria.single import CompiledCriterion, Frame, SingleCriterion, matrix_root, trace_curvature
from budgetdoe.criteria.trace import Trace
from budgetdoe.inputs import Array
from budgetdoe.posterior import Span

SHARPNESS = 4  # the guide to moves weights each point by this power of its variance
WORST_SHARE = 0.2  # of that guide goes to the worst point after each move
MOVE_POINTS = 10  # among which that point is sought
NEGLIGIBLE = 1e-3  # times the root of the softness: the share of the largest weight below which a point hardly curves
WATCHING_PAD = 1e-6  # so that a singular design has worst points too
SAMPLE = 1500  # moves are judged on this many of the farthest points, and as many of the rest


@dataclass(frozen=True, eq=False)
class GOptimal(Criterion):
    """The largest prediction variance over `points`, by default the candidates.

    Args:
        points: Where to predict, in the candidates' form.

    Examples:
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x + x**2", criterion=bd.GOptimal(), constraints=[bd.RunCount(12)])
        >>> design = bd.solve(problem)
        >>> design.counts.tolist(), round(design.value, 3)
        ([4, 4, 4], 0.25)
    """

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
        self.points = self.all_points = points
        self.watched = np.arange(0)
        self.sample = points  # those that moves are judged on: the farthest out, and a spread of the rest
        if len(points) > 2 * SAMPLE:
            farthest = np.linalg.norm(points, axis=1).argsort()[-SAMPLE:]
            self.sample = points[np.union1d(farthest, np.linspace(0, len(points) - 1, SAMPLE).astype(int))]

    def softened(self, softness: float) -> CompiledCriterion:
        return self.recast(SoftLargestVariance, softness=softness)

    def smoothed(self) -> CompiledCriterion:
        """The mean variance."""
        mean = _mean_root(self.points, np.ones(len(self.points)))
        return Trace(self.frame, mean.T @ self.wanted).replaced(shift=self.shift)

    @property
    def judged_at(self) -> int:
        return len(self.points)

    def watching(self, counts: Array, batch: int) -> SingleCriterion:
        if len(self.all_points) <= 3 * batch:
            return self
        root = self.replaced(pad=WATCHING_PAD).inverse_root(counts) @ self.targets
        watched = np.union1d(self.watched, _variances(self.all_points, root).argsort()[-batch:])
        return self.replaced(watched=watched, points=self.all_points[watched])

    def size(self, root: Array) -> float:
        return math.log(_variances(self.points, root).max())

    def sizes(self, covariances: Array) -> Array:
        return np.log(np.abs(np.einsum("cji,ij->ci", covariances @ self.sample.T, self.sample)).max(axis=1))

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        worst = root @ self.points[_variances(self.points, root).argmax()]
        return math.log(worst @ worst), inverse_root.T @ worst[:, None] / np.linalg.norm(worst)

    def mover(self, inverse_root: Array) -> tuple[float, Callable[[Array, Array], Array]]:
        """A mean of the high variances leads across the flats of their maximum, but misses a point left exposed."""
        root = inverse_root @ self.targets
        variances = _variances(self.sample, root)
        largest = variances.max()
        mean = root @ _mean_root(self.sample, (variances / largest) ** SHARPNESS)
        by_mean = partial(trace_changes, mean / np.linalg.norm(mean))
        by_worst = partial(largest_changes, self.sample @ root.T / math.sqrt(largest), MOVE_POINTS)

        def changes(gone: Array, come: Array) -> Array:
            return (1 - WORST_SHARE) * by_mean(gone, come) + WORST_SHARE * by_worst(gone, come)

        return math.log(largest), changes

    def polar(self, root: Array, hint: Any) -> float:
        """The largest variance is at least any weighted mean of variances. `hint` gives points and their weights."""
        return np.linalg.svd(root @ _mean_root(hint[0], hint[1].clip(0)), compute_uv=False).sum() ** 2


class SoftLargestVariance(LargestVariance):
    """G with a tangent that weights all the points, the worst ones most."""

    smooth = True
    softness: float

    def tangent(self, counts: Array, duals: Duals | None = None) -> Tangent:
        inverse_root = self.inverse_root(counts)
        root = inverse_root @ self.targets
        soft = SoftMaximum(_variances(self.points, root), self.softness)
        gain = inverse_root.T @ root  # M⁻¹K
        factor = gain @ matrix_root((self.points.T * soft.rates) @ self.points)

        def hessian(index: Array) -> Array:
            rows = flat(self.white(index))
            projected = rows @ factor
            felt = np.flatnonzero(soft.rates > NEGLIGIBLE * math.sqrt(self.softness) * soft.rates.max())
            slopes = (rows @ gain) @ (self.points[felt].T * np.sqrt(soft.rates[felt]))
            matrix = trace_curvature(inverse_root, rows, projected @ projected.T)
            matrix += soft.curvature(np.square(slopes, out=slopes), among=felt)
            return self.over_outputs(matrix)

        return self.plane(soft.loss, factor, hessian)._replace(softening=soft.softening)


def _variances(points: Array, root: Array) -> Array:
    projected = root @ points.T
    return np.einsum("ij,ij->j", projected, projected)


def _mean_root(points: Array, weights: Array) -> Array:
    return matrix_root((points.T * (weights / weights.sum())) @ points)
