"""Good designs in whole runs: tabu walks, started from rounded relaxations or from the best design, disturbed."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.search.incumbent import Incumbent
from budgetdoe.search.newton import Relaxation, appeal
from budgetdoe.search.polytope import Polytope, top
from budgetdoe.search.tabu import Walk

UNIVERSE = 20_000  # the most candidates that one walk considers
KICK = 0.5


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
    def __init__(self, incumbent: Incumbent, relaxation: Relaxation) -> None:
        self.incumbent, self.relaxation = incumbent, relaxation
        self.random = np.random.default_rng(incumbent.settings.seed)
        self.repeats = 0  # walks from fresh starts that have ended at the incumbent's value

    def walks(self) -> Iterator[float]:
        """Yields reckoned seconds, for ever."""
        incumbent, polytope = self.incumbent, self.incumbent.program.polytope
        walk, prices = None, None
        while True:
            best, before = incumbent.counts if self.random.random() < KICK else None, incumbent.loss
            start = rounded(polytope, self.relaxation.counts, self.random) if best is None else best
            if (
                walk is None
                or (len(start) > UNIVERSE and prices is not self.relaxation.prices)
                or start.sum() > start[walk.universe].sum()
            ):
                walk, prices = Walk(incumbent, self._universe(start), self.random), self.relaxation.prices
            reached = yield from walk.run(start[walk.universe], self.relaxation.prices.duals, disturb=best is not None)
            if incumbent.loss < before - 1e-9:
                self.repeats = 0
            elif best is None and reached <= before + 1e-9 < math.inf:
                self.repeats += 1

    def _universe(self, start: Array) -> Array:
        polytope, relaxation = self.incumbent.program.polytope, self.relaxation
        wish = appeal(polytope, relaxation.tangent.scores, relaxation.prices.duals)
        wish[polytope.most == 0] = -np.inf
        chosen = top(wish, UNIVERSE)
        return np.union1d(chosen[polytope.most[chosen] > 0], (start + relaxation.counts).nonzero()[0])
