"""Several criteria as one: over the draws of a guess, or as a compromise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from budgetdoe.criteria.compiled import Duals, Tangent
from budgetdoe.criteria.maximum import SoftMaximum
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion
from budgetdoe.inputs import Array


class CombinedCriterion(CompiledCriterion):
    """A weighted power mean of several sizes."""

    def __init__(self, parts: Sequence[CompiledCriterion], weights: Array, power: float, softness: float = 0.0) -> None:
        self.parts = parts
        self.weights = weights
        self.power = power
        self.softness = softness
        self.smooth = (power < math.inf or softness > 0) and all(part.smooth for part in parts)

    def singles(self) -> Iterator[SingleCriterion]:
        for part in self.parts:
            yield from part.singles()

    def changed(self, change: Callable[[SingleCriterion], SingleCriterion]) -> CompiledCriterion:
        return CombinedCriterion([part.changed(change) for part in self.parts], self.weights, self.power, self.softness)

    def smoothed(self) -> CompiledCriterion:
        return CombinedCriterion(
            [part.smoothed() for part in self.parts], self.weights / self.weights.sum(), min(self.power, 1)
        )

    def softened(self, softness: float) -> CompiledCriterion:
        return CombinedCriterion([part.softened(softness) for part in self.parts], self.weights, self.power, softness)

    def rescore(self, counts: Array) -> float:
        return float(self._mean(np.array([part.rescore(counts) for part in self.parts])))

    def exchanges(self, counts: Array, leaving: Array) -> tuple[float, Array]:
        now, changes = zip(*(part.exchanges(counts, leaving) for part in self.parts), strict=True)
        loss = float(self._mean(np.array(now)))
        return loss, self._mean(np.array(changes) + (np.array(now) - loss)[:, None, None])

    def after(self, counts: Array, sources: Array, targets: Array) -> Array:
        return self._mean(np.array([part.after(counts, sources, targets) for part in self.parts]))

    def tangent(self, counts: Array, duals: Duals | None = None) -> Tangent:
        planes = [part.tangent(counts, duals) for part in self.parts]
        losses = np.array([plane.loss for plane in planes])
        loss = float(self._mean(losses))
        if self.power < math.inf:
            shares = self.weights * np.exp(self.power * (losses - loss))
        elif self.softness:
            return self._soft_tangent(planes, losses - loss, loss)
        elif duals is None:
            shares = np.eye(len(losses))[losses.argmax()]
        else:  # the least of the reciprocal sizes is below any average of them
            mass = np.array([sum(single.mass(counts, duals) for single in part.singles()) for part in self.parts])
            shares = mass / mass.sum() * np.exp(loss - losses)
            loss -= math.log(shares.sum())
            shares /= shares.sum()
        scores = shares @ [plane.scores for plane in planes]

        def hessian(index: Array) -> Array:
            spread = np.array([plane.scores[index] for plane in planes]) - scores[index]
            within = sum(share * plane.hessian(index) for share, plane in zip(shares, planes, strict=True))
            return within + self.power * (spread.T * shares) @ spread

        return _mixed(planes, shares, loss, scores, hessian)

    def _soft_tangent(self, planes: list[Tangent], below: Array, largest: float) -> Tangent:
        """`below` gives each part's loss less the `largest`."""
        sizes = np.exp(below)
        soft = SoftMaximum(sizes, self.softness)
        shares = soft.rates * sizes
        each = np.array([plane.scores for plane in planes])

        def hessian(index: Array) -> Array:
            scores = each[:, index].T
            within = sum(share * plane.hessian(index) for share, plane in zip(shares, planes, strict=True))
            return within + (scores * shares) @ scores.T + soft.curvature(scores * shares)

        tangent = _mixed(planes, shares, largest + soft.loss, shares @ each, hessian)
        return tangent._replace(softening=tangent.softening + soft.softening)

    def _mean(self, losses: Array) -> Array:
        if self.power == 0:
            return np.tensordot(self.weights, losses, 1)
        if self.power == math.inf:
            return losses.max(axis=0)
        largest = losses.max(axis=0).clip(max=1e300)
        return largest + np.log(np.tensordot(self.weights, np.exp(losses - largest), 1))


def _mixed(
    planes: list[Tangent], shares: Array, loss: float, scores: Array, hessian: Callable[[Array], Array]
) -> Tangent:
    offset, padding = shares @ [(plane.offset, plane.padding) for plane in planes]
    softening = min(plane.softening for plane in planes)
    return Tangent(loss, offset, scores, hessian, padding, softening, max(plane.convexity for plane in planes))
