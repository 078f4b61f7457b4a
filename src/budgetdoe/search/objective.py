"""What the search minimises: a loss, the logarithm of the size of the targets' covariance.

Every criterion's size has a reciprocal that is concave and homogeneous in the information matrix. So efficiency is
exp(loss* - loss), and a tangent at any design bounds all the others: loss(n) >= loss - log(offset + scores · n).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from budgetdoe.inputs import Array

if TYPE_CHECKING:
    from budgetdoe.search.terms import Term

Duals = Mapping["Term", tuple[Array, Any]]  # from a conic solver: the multiplier of the information, and a hint


class Tangent(NamedTuple):
    """The plane at one design, where offset + padding + scores · counts is 1. `scores` is minus the gradient."""

    loss: float
    offset: float
    scores: Array
    hessian: Callable[[Array], Array]  # among the given candidates
    padding: float = 0.0  # what the pad adds; bounds leave it out

    def bound(self, ceiling: float) -> float:
        """The least loss of any design whose scores · counts is at most `ceiling`."""
        level = self.offset + ceiling
        return self.loss - math.log(level) if level > 0 else math.inf


class Objective(ABC):
    power: float  # parts combine as a power mean of sizes: 0 adds logarithms, 1 adds sizes, inf takes the largest
    smooth: bool

    @abstractmethod
    def terms(self) -> Iterator[Term]: ...

    @abstractmethod
    def changed(self, change: Callable[[Term], Term]) -> Objective: ...

    @abstractmethod
    def rescore(self, counts: Array) -> float:
        """The loss by QR on the user's own regressors, never padded. Infinite if a target is not estimable."""

    @abstractmethod
    def tangent(self, counts: Array, duals: Duals | None = None) -> Tangent:
        """Raises LinAlgError where the information is singular. With `duals` the plane comes from them."""

    @abstractmethod
    def exchanges(self, counts: Array, leaving: Array) -> tuple[float, Array]:
        """The loss, and its change when one run moves from each of `leaving` (rows) to each candidate (columns).

        Unless `exact`, the changes are only a guide to which moves deserve `after`.
        """

    @abstractmethod
    def after(self, counts: Array, sources: Array, targets: Array) -> Array:
        """The loss after one run moves from each source to the target beside it."""

    def smoothed(self) -> Objective:
        """A smooth loss that is never above this one, so that its bounds hold here too."""
        return self

    def take(self, index: Array) -> Objective:
        """The same loss over these candidates. The index -1 is a blank, which measures nothing."""
        return self.changed(lambda term: term.take(index))

    def padded(self, pad: float) -> Objective:
        """With `pad` times the identity added to the whitened information, so that the search can cross singular
        designs. That only lowers the loss, so bounds stay valid, and no reported value includes it."""
        return self.changed(lambda term: term.replaced(pad=pad))

    def shifted(self, shift: float) -> Objective:
        return self.changed(lambda term: term.replaced(shift=term.shift + shift))

    def typical_loss(self) -> float:
        """That of the reference design, which sets the scale of a solver's numbers."""
        blank = self.take(np.array([-1])).changed(lambda term: term.replaced(base=np.eye(len(term.base)), pad=0.0))
        return blank.tangent(np.zeros(1)).loss

    @property
    def partial(self) -> bool:
        """Whether a singular design can be the best."""
        return any(term.targets.shape[1] < len(term.base) and not term.anchored for term in self.terms())

    @property
    def exact(self) -> bool:
        """Whether `exchanges` gives the true changes."""
        return all(term.closed_form and term.rows.shape[1] == 1 for term in self.terms())

    @property
    def width(self) -> int:
        return max(len(term.base) for term in self.terms())

    @property
    def overhead(self) -> float:
        """Reckoned seconds for a Newton step, apart from scoring and the QP."""
        return sum(term.step_cost for term in self.terms())

    @property
    def row_cost(self) -> int:
        """Multiplications to score one candidate."""
        return sum(term.rows.shape[1] * len(term.base) ** 2 for term in self.terms())


class Mixture(Objective):
    """A weighted power mean of several sizes."""

    def __init__(self, parts: Sequence[Objective], weights: Array, power: float) -> None:
        self.parts, self.weights, self.power = parts, weights, power
        self.smooth = power < math.inf and all(part.smooth for part in parts)

    def terms(self) -> Iterator[Term]:
        for part in self.parts:
            yield from part.terms()

    def changed(self, change: Callable[[Term], Term]) -> Objective:
        return Mixture([part.changed(change) for part in self.parts], self.weights, self.power)

    def smoothed(self) -> Objective:
        return Mixture([part.smoothed() for part in self.parts], self.weights / self.weights.sum(), min(self.power, 1))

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
        elif duals is None:
            shares = np.eye(len(losses))[losses.argmax()]
        else:  # the least of the reciprocal sizes is below any average of them
            mass = np.array([sum(term.mass(counts, duals) for term in part.terms()) for part in self.parts])
            shares = mass / mass.sum() * np.exp(loss - losses)
            loss, shares = loss - math.log(shares.sum()), shares / shares.sum()
        scores = shares @ [plane.scores for plane in planes]

        def hessian(index: Array) -> Array:
            spread = np.array([plane.scores[index] for plane in planes]) - scores[index]
            within = sum(share * plane.hessian(index) for share, plane in zip(shares, planes, strict=True))
            return within + self.power * (spread.T * shares) @ spread

        offset, padding = shares @ [(plane.offset, plane.padding) for plane in planes]
        return Tangent(loss, offset, scores, hessian, padding)

    def _mean(self, losses: Array) -> Array:
        if self.power == 0:
            return np.tensordot(self.weights, losses, 1)
        if self.power == math.inf:
            return losses.max(axis=0)
        largest = losses.max(axis=0).clip(max=1e300)
        return largest + np.log(np.tensordot(self.weights, np.exp(losses - largest), 1))
