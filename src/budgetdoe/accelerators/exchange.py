"""Good designs in whole runs: tabu walks, started from rounded relaxations or from the best design, disturbed."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from budgetdoe.accelerators.newton import Relaxation, appeal
from budgetdoe.accelerators.tabu import POOL, Walk
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import Polytope, top
from budgetdoe.inputs import Array

FRESH = 0.15  # the share of walks that start from a new rounding
FIRST_UNIVERSE, UNIVERSE = 20_000, 140_000  # the most candidates that the first walk considers, and a later one


def rounded(polytope: Polytope, counts: Array, random: np.random.Generator) -> Array:
    """Round at random from the dearest candidate down, each making up for the rounding so far in the main row."""
    result = np.floor(counts + 1e-9)
    support = random.permutation(np.flatnonzero((counts > polytope.least) & (counts < polytope.most)))
    cost = np.ones(len(support)) if polytope.main is None else polytope.matrix[polytope.main, support]
    order = np.argsort(-cost, kind="stable")
    carry = 0.0
    for index, price, dither in zip(support[order], cost[order], random.random(len(order)), strict=True):
        wanted = counts[index] + (carry / price if price else 0)
        whole = math.floor(wanted + (1e-6 if index == support[order[-1]] else dither))
        result[index] = min(max(whole, polytope.least[index]), polytope.most[index])
        carry += (counts[index] - result[index]) * price
    return result


class Exchange:
    def __init__(self, incumbent: Incumbent, relaxation: Relaxation, seed: int) -> None:
        self.incumbent, self.relaxation, self.constraint_set = (
            incumbent,
            relaxation,
            incumbent.compiled.problem.constraint_set,
        )
        self.random = np.random.default_rng(seed)
        self.work = 0.0  # on starting walks, and not yet yielded
        self.finished = 0  # walks
        self.repeats = 0  # walks from fresh starts that have ended at the incumbent's value

    def walks(self) -> Iterator[float]:
        """Yields reckoned seconds, for ever."""
        incumbent, relaxation = self.incumbent, self.relaxation
        walk = Walk(incumbent, self._universe(FIRST_UNIVERSE), self.random)
        while True:
            fresh = self.random.random() < FRESH
            best, before = None if fresh else incumbent.counts, incumbent.loss
            if self.finished.bit_count() == 1 and self.constraint_set.size > POOL:  # after 1, 2, 4, ... walks
                walk = Walk(incumbent, self._universe(UNIVERSE), self.random)
            polytope = incumbent.compiled.polytope.take(walk.universe)
            if best is None or best[walk.universe].sum() < best.sum():
                start = rounded(polytope, relaxation.counts[walk.universe], self.random)
                barred_at_first = np.zeros(len(start), dtype=bool)
            else:
                start, barred_at_first = self._disturbed(walk, polytope, best[walk.universe])
            self._close_indicators(walk.universe, polytope, start)
            yield self.work
            self.work = 0.0
            reached = yield from walk.run(start, barred_at_first, relaxation.prices.duals)
            self.finished += 1
            if incumbent.loss < before - 1e-9:
                self.repeats = 0
            elif best is None and reached <= before + 1e-9 < math.inf:
                self.repeats += 1

    def _universe(self, size: int) -> Array:
        """The candidates that reduced costs do not rule out, or the most promising of them."""
        incumbent, relaxation = self.incumbent, self.relaxation
        chosen = np.flatnonzero(relaxation.narrowed(incumbent.cutoff)[1] > 0)
        if len(chosen) > size:
            wish = appeal(relaxation.polytope, relaxation.tangent.scores, relaxation.prices.duals)
            chosen = chosen[top(wish[chosen], size)]
        self.work += 1e-8 * self.constraint_set.size
        used = relaxation.counts if incumbent.counts is None else relaxation.counts + incumbent.counts
        return np.union1d(chosen, np.flatnonzero(used > 0))

    def _disturbed(self, walk: Walk, polytope: Polytope, counts: Array) -> tuple[Array, Array]:
        """Without the runs of one group in use, or of a few candidates. Also says which those are."""
        movable, indicators = counts > polytope.least, self.constraint_set.indicators[:, walk.universe]
        used = indicators[:, movable].any(axis=1)
        if used.any() and self.random.random() < 0.85:
            closing, unused = self.random.choice(indicators[used]), indicators[~used & indicators.any(axis=1)]
            way = self.random.random()
            if way < 0.6 and len(unused):
                return self._transplanted(walk, polytope, counts, closing, unused), closing
            if way < 0.8:  # try to manage with one group fewer
                return np.where(closing, polytope.least, counts), closing | unused.any(axis=0)
        else:
            closing = movable & (self.random.random(len(counts)) < self.random.uniform(0.1, 0.5))
        start = np.where(closing, polytope.least, counts)
        if walk.penalties.fixed_count:  # the runs must go somewhere
            freed, order = (counts - start).sum(), np.lexsort([self.random.random(len(counts)), closing])
            for limit in (math.ceil(freed / max(closing[movable].sum(), 1)), np.inf):
                room = np.minimum(polytope.most - start, limit)[order]
                added = np.diff(np.minimum(room.cumsum(), freed), prepend=0)
                start[order] += added
                freed -= added.sum()
        return start, closing

    def _transplanted(self, walk: Walk, polytope: Polytope, counts: Array, closing: Array, unused: Array) -> Array:
        """A group's runs at the same places within one of the unused groups that suit them best.

        On a grid that changes one factor for all of them, such as the model size or the whole plot's setting.
        """
        runs, price = (counts - polytope.least)[closing], self.relaxation.prices.duals @ polytope.matrix
        starts, merits = [], []
        for group in self.random.permutation(unused)[:30]:
            places = np.flatnonzero(group)[np.arange(len(runs)) * group.sum() // len(runs)]
            start = np.where(closing, polytope.least, counts) + np.bincount(places, runs, len(counts))
            starts.append(np.minimum(start, polytope.most))
            support = np.flatnonzero(starts[-1])
            merits.append(walk.criterion.take(support).tangent(starts[-1][support]).loss + price @ starts[-1])
        self.work += 1e-4 * len(starts)
        return starts[np.argsort(merits)[min(self.random.geometric(0.4), len(starts)) - 1]]

    def _close_indicators(self, universe: Array, polytope: Polytope, counts: Array) -> None:
        """Empty groups, the small ones first, while their indicators help to break a row."""
        constraint_set, support = self.constraint_set, counts.nonzero()[0]
        indicators = constraint_set.indicators[:, universe[support]]
        used = indicators.any(axis=1)
        indicators, indicator_matrix, matrix = (
            indicators[used],
            constraint_set.indicator_matrix[:, used],
            constraint_set.matrix[:, universe[support]],
        )
        for _ in range(len(indicators)):
            runs, spare = indicators @ counts[support], indicators @ (counts - polytope.least)[support]
            totals = matrix @ counts[support] + indicator_matrix @ (runs > 0)
            side = 1.0 * (totals > constraint_set.upper) - (totals < constraint_set.lower)
            blamed = (side[side != 0, None] * indicator_matrix[side != 0] > 0).any(axis=0) & (spare > 0)
            if not blamed.any():
                return
            closing = support[
                indicators[np.where(blamed, runs * self.random.uniform(0.3, 1, len(runs)), np.inf).argmin()]
            ]
            counts[closing] = polytope.least[closing]
