"""What the search minimises: a loss, the logarithm of the size of the targets' covariance.

Every criterion's size has a reciprocal that is concave and homogeneous in the information matrix. So efficiency is
exp(loss* - loss), and a tangent at any design bounds all the others: loss(n) >= loss - log(offset + scores · n).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from budgetdoe.inputs import Array

Leaf = TypeVar("Leaf", bound=Any)
Duals = Mapping[Any, tuple[Array, Any]]  # for each single criterion: the multiplier of its information, and a hint
# What is known of a criterion's shape, from the most to the least. The bounds that count rank have only the last two.
CONCAVE_RECIPROCAL, CONVEX_LOSS, CONVEX_SIZE = range(3)
LARGEST_EXPONENT = 300  # whose exponential leaves room to divide it by a small number


class Tangent(NamedTuple):
    """The plane at one design, where offset + padding + scores · counts is 1. `scores` is minus the gradient."""

    loss: float
    offset: float
    scores: Array
    hessian: Callable[[Array], Array]  # among the given candidates
    padding: float = 0.0  # what the pad adds; bounds leave it out
    softening: float = 0.0  # what softening takes off the loss; bounds put it back
    convexity: int = CONCAVE_RECIPROCAL
    factor: Array | None = None  # Y, if each score is just ‖Yᵀf‖² over a candidate's whitened rows f

    def bound(self, ceiling: float) -> float:
        """The least loss of any design whose scores · counts is at most `ceiling`."""
        level = self.offset + ceiling
        if self.convexity == CONVEX_LOSS:
            return self.loss + self.softening + 1 - level
        if self.convexity == CONVEX_SIZE:
            return self.loss + self.softening + math.log(2 - level) if level < 2 else -math.inf
        return self.loss + self.softening - math.log(level) if level > 0 else math.inf

    def ceiling(self, bound: float) -> float:
        """The inverse of `bound`: a design with a loss below it has scores · counts above this."""
        rise = min(max(bound - self.loss - self.softening, -LARGEST_EXPONENT), LARGEST_EXPONENT)
        if self.convexity == CONVEX_LOSS:
            return 1 - rise - self.offset
        return (2 - math.exp(rise) if self.convexity == CONVEX_SIZE else math.exp(-rise)) - self.offset


class CriterionTree(ABC, Generic[Leaf]):
    """A single criterion, or a combination whose leaves are single ones. `CompiledCriterion` is this for those."""

    power: float  # parts combine as a power mean of sizes: 0 adds logarithms, 1 adds sizes, inf takes the largest
    smooth: bool

    @abstractmethod
    def singles(self) -> Iterator[Leaf]: ...

    @abstractmethod
    def changed(self, change: Callable[[Leaf], Leaf]) -> CriterionTree[Leaf]: ...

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

    def smoothed(self) -> CriterionTree[Leaf]:
        """A smooth loss that is never above this one, so that its bounds hold here too."""
        return self

    def softened(self, softness: float) -> CriterionTree[Leaf]:
        """Like `smoothed`, but only the corners of a maximum are rounded: its optimum is within `softness` of ours."""
        return self

    def rank_aware(self, least: Array, most: Array, *, by_omission: bool = False) -> CriterionTree[Leaf]:
        """A loss for bounding, which equals this one at whole counts within these limits and is higher between them.

        Each run raises the rank of the information by at most its outputs, however it is shared out in a relaxation.
        `by_omission` counts the runs that are left out instead. Only `tangent` and `take` may be used on the result.
        """
        return self.changed(lambda single: single.with_rank(least, most, by_omission))

    def holding(self, counts: Array) -> CriterionTree[Leaf]:
        """With these runs made already."""
        return self.changed(lambda single: single.replaced(base=single.replaced(pad=0.0).information(counts)))

    def guarded(self, pad: float) -> CriterionTree[Leaf]:
        """`padded`, except where a prior keeps every design regular. There even a small pad may outweigh the prior."""
        return self.changed(lambda single: single.replaced(pad=0.0 if single.anchored else pad))

    def take(self, index: Array) -> CriterionTree[Leaf]:
        """The same loss over these candidates. The index -1 is a blank, which measures nothing."""
        return self.changed(lambda single: single.take(index))

    def padded(self, pad: float) -> CriterionTree[Leaf]:
        """With `pad` times the identity added to the whitened information, so that the search can cross singular
        designs. That only lowers the loss, so bounds stay valid, and no reported value includes it."""
        return self.changed(lambda single: single.replaced(pad=pad))

    def shifted(self, shift: float) -> CriterionTree[Leaf]:
        return self.changed(lambda single: single.replaced(shift=single.shift + shift))

    def typical_loss(self) -> float:
        """That of the reference design, which sets the scale of a solver's numbers."""
        blank = self.take(np.array([-1])).changed(
            lambda single: single.replaced(base=np.eye(len(single.base)), pad=0.0)
        )
        return blank.tangent(np.zeros(1)).loss

    @property
    def partial(self) -> bool:
        """Whether a singular design can be the best."""
        return any(single.targets.shape[1] < len(single.base) and not single.anchored for single in self.singles())

    @property
    def exact(self) -> bool:
        """Whether `exchanges` gives the true changes."""
        return all(single.closed_form and single.rows.shape[1] == 1 for single in self.singles())

    @property
    def width(self) -> int:
        return max(len(single.base) for single in self.singles())

    @property
    def row_cost(self) -> int:
        """Multiplications to score one candidate."""
        return sum(single.rows.shape[1] * single.rows.shape[2] ** 2 for single in self.singles())
