"""Where walks start: a relaxed design rounded, or a good design disturbed. None needs to meet the constraints."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ROUNDING, ConstraintSet
from budgetdoe.problem.matrices import Matrix, compact, dense, row_of

WHOLE = 1e-9  # a count this near a whole number is one


def rounded(polytope: Polytope, counts: Array, random: np.random.Generator, run_count: float | None) -> Array:
    """Round at random from the dearest candidate down, each making up for the rounding so far in the main row.

    With a `run_count` they make up for it in that instead, which an unfinished relaxation may not have met.
    """
    keep_count = run_count is not None
    result = np.floor(counts + WHOLE)
    support = random.permutation(np.flatnonzero((counts > polytope.least) & (counts < polytope.most)))
    cost = np.ones(len(support)) if keep_count else polytope.cost[support]
    order = np.argsort(-cost, kind="stable")
    dithers = random.random(len(order))
    dithers[-1:] = 0.5 if keep_count else 1e-6  # the last may not overspend
    carry = 0.0 if run_count is None else run_count - counts.sum()
    for index, price, dither in zip(support[order].tolist(), cost[order].tolist(), dithers.tolist(), strict=True):
        wanted = counts[index] + (carry / price if price else 0)
        result[index] = min(max(math.floor(wanted + dither), polytope.least[index]), polytope.most[index])
        carry += (counts[index] - result[index]) * price
    return result


def trimmed(criterion: CompiledCriterion, polytope: Polytope, counts: Array) -> Array:
    """`counts` less the runs that matter least for the room that they make, until no budget is overspent."""
    index = np.append(np.flatnonzero(counts), -1)  # a run that moves to the blank is dropped
    part = criterion.take(index).guarded(tuning.WALK_PAD)
    costs = dense(polytope.matrix[polytope.packing][:, index[:-1]]) / polytope.upper[polytope.packing, None]
    kept = np.append(np.minimum(counts, polytope.most)[index[:-1]], 0)
    for _ in range(tuning.MOST_TRIMMED):
        freed = np.minimum(costs, (costs @ kept[:-1] - 1 - ROUNDING).clip(0)[:, None]).sum(axis=0)
        leaving = np.flatnonzero((freed > 0) & (kept[:-1] > polytope.least[index[:-1]]))
        if not len(leaving):
            break
        rises = part.after(kept, leaving, np.full(len(leaving), -1)) - part.tangent(kept).loss
        kept[leaving[(rises / freed[leaving]).argmin()]] -= 1
    return np.bincount(index[:-1], kept[:-1], len(counts))


def nearly_whole(polytope: Polytope, counts: Array, random: np.random.Generator) -> Array:
    """A random vertex of the designs between the floor and the ceiling of `counts`, which keeps every row.

    It has no more fractional counts than there are rows at a limit, and none where the rows are those of a network.
    """
    least = np.floor(counts + WHOLE)
    fractions = (counts - least).clip(0)
    wishes = fractions - random.random(len(counts))  # positive as often as rounding up is right
    support = np.flatnonzero(counts > WHOLE)
    cell = replace(polytope, least=least, most=np.ceil(counts - WHOLE), main=None).take(support)
    vertex = best_vertex(cell, wishes[support]) if len(support) else None
    return counts if vertex is None else np.bincount(support, vertex.counts, len(counts))


class Disturber:
    """Changes designs on the candidates of `polytope`, which are `universe` among all."""

    def __init__(
        self, constraint_set: ConstraintSet, polytope: Polytope, universe: Array, random: np.random.Generator
    ) -> None:
        self.constraint_set = constraint_set
        self.polytope = polytope
        self.random = random
        self.matrix = compact(constraint_set.matrix[:, universe])
        self.indicators: Matrix = compact(constraint_set.indicators[:, universe])
        self.seconds = 0.0  # reckoned, and not yet yielded

    def disturbed(self, counts: Array, criterion: CompiledCriterion, duals: Array) -> tuple[Array, Array]:
        """Without the runs of one indicator in use, or of a few candidates; and where runs should not go at first."""
        least = self.polytope.least
        used = self.indicators @ (counts - least) > 0
        if not used.any() or self.random.random() >= tuning.CLOSE_INDICATOR:
            closing = (counts > least) & (self.random.random(len(counts)) < self.random.uniform(*tuning.DISTURBED))
            return np.where(closing, least, counts), closing
        closing = row_of(self.indicators, self.random.choice(np.flatnonzero(used)))
        unused = ~used & (self.indicators.sum(axis=1) > 0)
        way = self.random.random()
        if way < tuning.TRANSPLANT and unused.any():
            return self._transplanted(counts, closing, np.flatnonzero(unused), criterion, duals), closing
        if way < tuning.TRANSPLANT + tuning.MANAGE_WITHOUT:
            return np.where(closing, least, counts), closing | (1.0 * unused @ self.indicators > 0)
        return np.where(closing, least, counts), closing

    def refilled(self, start: Array, counts: Array) -> Array:
        """`start` with as many runs as `counts`, the extra ones at random candidates."""
        emptied = start < counts
        freed = (counts - start).sum()
        order = np.lexsort([self.random.random(len(counts)), emptied])
        start = start.copy()
        for limit in (math.ceil(freed / max(emptied.sum(), 1)), np.inf):
            room = np.minimum(self.polytope.most - start, limit)[order]
            added = np.diff(np.minimum(room.cumsum(), freed), prepend=0)
            start[order] += added
            freed -= added.sum()
        return start

    def close_indicators(self, counts: Array) -> None:
        """Empty indicators, those with few runs first, while they help to break a row."""
        constraint_set = self.constraint_set
        weights = constraint_set.indicator_matrix
        for _ in range(constraint_set.indicator_count):
            runs = self.indicators @ counts
            spare = runs - self.indicators @ self.polytope.least
            totals = self.matrix @ counts + weights @ (runs > 0)
            blame = 1.0 * (totals > constraint_set.upper) @ (weights > 0)
            blame += 1.0 * (totals < constraint_set.lower) @ (weights < 0)
            blamed = np.flatnonzero((blame > 0) & (spare > 0))
            self.seconds += work.CALLS + 5 * work.ELEMENT * (self.indicators.size + self.matrix.size + weights.size)
            if not len(blamed):
                return
            sizes = runs[blamed] * self.random.uniform(*tuning.CLOSING_NOISE, len(blamed))
            closing = row_of(self.indicators, blamed[sizes.argmin()])
            counts[closing] = self.polytope.least[closing]

    def _transplanted(
        self, counts: Array, closing: Array, unused: Array, criterion: CompiledCriterion, duals: Array
    ) -> Array:
        """An indicator's runs at the same places within one of the unused indicators that suit them best.

        On a grid that changes one factor for all of them, such as the model size or the whole plot's setting.
        """
        polytope = self.polytope
        runs = (counts - polytope.least)[closing]
        price = polytope.charges(duals)
        starts = []
        merits = []
        for indicator in self.random.permutation(unused)[: tuning.TRANSPLANT_TRIES]:
            members = np.flatnonzero(row_of(self.indicators, indicator))
            places = members[np.arange(len(runs)) * len(members) // len(runs)]
            start = np.where(closing, polytope.least, counts) + np.bincount(places, runs, len(counts))
            starts.append(np.minimum(start, polytope.most))
            support = np.flatnonzero(starts[-1])
            merits.append(criterion.take(support).tangent(starts[-1][support]).loss + price @ starts[-1])
            self.seconds += work.CALLS + work.tangent(criterion, len(support), len(support))
        return starts[np.argsort(merits)[min(self.random.geometric(tuning.TRANSPLANT_GREED), len(starts)) - 1]]
