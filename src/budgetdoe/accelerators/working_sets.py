"""Which candidates a relaxation works on, and which it need not score again.

A score is ‖Yᵀf‖² for a candidate f. When the factor Y changes to Z, no score grows by more than ‖Y⁻¹Z‖², so one
tangent over all the candidates caps every score of the next. A candidate whose cap is below its price adds nothing to
the bound, which is therefore the same whether or not it is scored.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeqp3

from budgetdoe.accelerators import tuning
from budgetdoe.accelerators.steps import TINY
from budgetdoe.compiled.polytope import Polytope, Prices, top
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array

CONDITION = 1e6  # of Y, up to which ‖Y⁻¹Z‖ is computed well within the margin below
GROWTH_MARGIN = 1 + 1e-6


class Scored(NamedTuple):
    """A tangent and prices that bound all designs. They cover these `candidates`, or all if that is None."""

    tangent: Tangent
    prices: Prices
    candidates: Array | None = None

    @property
    def bound(self) -> float:
        return self.tangent.bound(self.prices.ceiling)


def working_set(scored: Scored, polytope: Polytope, counts: Array, count: int) -> Array:
    """The candidates in use, and the `count` others with the most appeal."""
    tangent, prices, index = scored
    if len(counts) <= 2 * count:
        return np.arange(len(counts))
    most = polytope.most if index is None else polytope.most[index]
    support = ((counts if index is None else counts[index]) > 0).nonzero()[0]
    wish = tangent.scores + TINY
    np.divide(prices.reduced, wish, out=wish)  # in the order of their appeal, in fewer passes
    if not most.min():
        wish[most == 0] = -np.inf
    wish[support] = np.inf
    if not len(support):  # the scores of the reference design favour the outside, where few designs lie wholly
        sample = np.random.default_rng(0).integers(len(wish), size=int(tuning.SAMPLED * count))
        wish[sample[most[sample] > 0]] = np.inf
    chosen = np.sort(top(wish, count + len(support)))
    return chosen if index is None else index[chosen]


def spanning(criterion: CompiledCriterion, polytope: Polytope, scores: Array, working: Array, extra: int) -> Array:
    """Some of the `working` set that span the parameters, by pivoted QR, and the `extra` most promising."""
    room = polytope.most[working] - polytope.least[working]
    promise = scores[working] * room
    count = tuning.SPREAD_CANDIDATES * criterion.width
    tried = np.union1d(top(promise, count), np.arange(0, len(working), len(working) // count + 1))
    rows = next(criterion.singles()).white(working[tried]) * np.sqrt(room[tried])[:, None, None]
    columns = rows.reshape(len(rows), -1).T
    order = dgeqp3(columns, overwrite_a=1)[1] - 1
    return working[np.union1d(tried[order[: len(columns)]], top(promise, extra))]


class Screen:
    """A cap on each candidate's score, at the design whose tangent has the `factor`."""

    def __init__(self, tangent: Tangent) -> None:
        self.caps = tangent.scores
        self.factor = tangent.factor

    def scored(self, criterion: CompiledCriterion, polytope: Polytope, counts: Array, duals: Array) -> Scored | None:
        """The tangent at `counts`, on just the candidates that the caps cannot rule out. None if many remain."""
        if self.factor is None or polytope.main is None or duals[polytope.main] <= 0:
            return None
        support = (counts > 0).nonzero()[0]
        growth = _growth(self.factor, criterion.take(support).tangent(counts[support]).factor)
        if growth is None:
            return None
        lowest = duals.copy()
        lowest[polytope.main] *= tuning.LOWEST_PRICE
        kept = self.caps > polytope.charges(lowest / growth)
        kept[support] = True
        if np.count_nonzero(kept) > tuning.SCREENED_SHARE * len(kept):
            return None
        index = kept.nonzero()[0]
        part = criterion.changed(lambda single: single.replaced(rows=single.rows.take(index, axis=0)))
        tangent = part.tangent(counts[index])
        prices = polytope.take(index).price(tangent.scores, duals)
        rise = prices.duals - lowest
        if rise[polytope.main] < 0 or np.delete(rise, polytope.main).any():  # those left out may then be worth running
            return None
        self.caps = growth * self.caps
        self.caps[index] = tangent.scores
        self.factor = tangent.factor
        return Scored(tangent, prices, index)


def _growth(earlier: Array, later: Array | None) -> float | None:
    """The most by which any score has been multiplied, if the earlier factor is square and safely regular."""
    if later is None or earlier.shape[0] != earlier.shape[1]:
        return None
    left, values, _ = np.linalg.svd(earlier)
    if not values[0] < CONDITION * values[-1]:
        return None
    change = left.T @ later / values[:, None]
    return GROWTH_MARGIN * np.linalg.eigvalsh(change.T @ change)[-1]
