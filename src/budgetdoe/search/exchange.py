"""Good designs in whole runs: tabu search that moves one run at a time, restarted from rounded relaxations.

A blank candidate makes adding and dropping a run exchanges too. Constraints are priced, not enforced, so the walk
can overspend for a few moves and come back, which is how one dear run is traded for several cheap ones.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.search.incumbent import Incumbent
from budgetdoe.search.newton import Relaxation, appeal
from budgetdoe.search.penalties import Penalties
from budgetdoe.search.polytope import Polytope, top

UNIVERSE = 20_000  # the most candidates that one walk considers
POOL = 400  # those that it may move a run to, until the next refresh
REFRESH = 25  # moves
PATIENCE = 100  # moves without a better design before a restart
TENURE = 1.0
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
        self.incumbent, self.relaxation, self.program = incumbent, relaxation, incumbent.program
        self.random = np.random.default_rng(incumbent.settings.seed)
        self.objective = self.program.objective.padded(1e-5 if self.program.objective.partial else 1e-7)
        self.penalties = Penalties(self.program)
        self.repeats = 0  # walks from fresh starts that have ended at the incumbent's value
        terms = list(self.objective.terms())
        quick = all(term.closed_form and term.rows.shape[1] == 1 for term in terms)
        self.move_cost = sum(
            6e-9 + 6e-11 * len(term.base) if quick else 1e-6 + 3e-8 * len(term.base) ** 2 for term in terms
        )
        self.overhead = len(terms) * (7e-5 + 2e-10 * self.objective.width**3)
        self.pool_size = POOL if quick else POOL // 8

    def walks(self) -> Iterator[float]:
        """Yields reckoned seconds, for ever."""
        while True:
            fresh = self.incumbent.counts is None or self.random.random() > KICK
            start = (
                rounded(self.program.polytope, self.relaxation.counts, self.random) if fresh else self.incumbent.counts
            )
            assert start is not None
            before = self.incumbent.loss
            reached = yield from self._walk(start, kick=not fresh)
            if self.incumbent.loss < before - 1e-9:
                self.repeats = 0
            elif fresh and reached <= before + 1e-9 < math.inf:
                self.repeats += 1

    def _universe(self, start: Array) -> Array:
        polytope, relaxation = self.program.polytope, self.relaxation
        if len(start) <= UNIVERSE:
            return np.flatnonzero(polytope.most > 0)
        wish = appeal(polytope, relaxation.tangent.scores, relaxation.prices.duals)
        wish[polytope.most == 0] = -np.inf
        return np.union1d(top(wish, UNIVERSE), start.nonzero()[0])

    def _walk(self, start: Array, *, kick: bool) -> Iterator[float]:
        universe = self._universe(start)
        whole = len(universe) == len(start)
        objective = self.objective if whole else self.objective.take(universe)
        polytope = self.program.polytope if whole else self.program.polytope.take(universe)
        counts = start[universe]
        barred = np.zeros((2, len(universe) + 1))  # the move until which a candidate may not gain, or lose, a run
        if kick:
            self._kick(universe, polytope, counts, barred)
        self.penalties.reset(universe, counts)
        best, best_counts, move, improved = math.inf, None, 0, 0
        while move - improved < PATIENCE:
            pool = self._pool(objective, polytope, counts)
            index = np.append(pool, -1)
            part, here, until = objective.take(index), np.append(counts[pool], 1), barred[:, index]
            least, most = np.append(polytope.least[pool], 0), np.append(polytope.most[pool], 2)
            if self.penalties.fixed_count:
                least[-1] = most[-1] = 1
            self.penalties.focus(np.append(universe[pool], -1))
            tenures = self.random.random((REFRESH, 2))
            for tenure in tenures:
                move += 1
                leaving = (here > least).nonzero()[0]
                if not len(leaving):
                    break
                losses = part.exchanges(here, leaving)
                losses[:, here >= most] = losses[np.arange(len(leaving)), leaving] = np.inf
                penalty = self.penalties.after(here, leaving)
                # The best feasible move is made, barred or not, if it leads to a better design than any on this walk.
                feasible = losses if penalty is None else np.where(penalty > 0, np.inf, losses)
                choice = feasible.argmin()
                record = feasible.flat[choice] < best - 1e-9
                if record:
                    best, improved = feasible.flat[choice], move
                else:
                    if best_counts is not None and best < self.incumbent.loss - 1e-9:
                        self.incumbent.offer_sparse(universe, best_counts)
                    best_counts = None
                    merit = losses if penalty is None else losses + penalty
                    merit[until[1, leaving] > move] += 1e3
                    merit[:, until[0] > move] += 1e3
                    choice = merit.argmin()
                    if merit.flat[choice] == np.inf:
                        break
                source, target = leaving[choice // len(index)], choice % len(index)
                here[source] -= 1
                here[target] += 1
                until[0, source] = move + 2 + tenure[0] * TENURE * len(leaving)
                until[1, target] = move + 1 + tenure[1] * len(leaving) / 4
                here[-1], until[:, -1] = 1, 0
                counts[pool] = here[:-1]
                if record:
                    best_counts = counts.copy()
            barred[:, index] = until
            if move <= REFRESH:
                self.incumbent.offer_sparse(universe, counts if best_counts is None else best_counts)
            yield (
                REFRESH * (self.overhead + len(leaving) * len(index) * (self.move_cost + self.penalties.move_cost))
                + 3e-11 * len(universe) * objective.row_cost
            )
        return best

    def _pool(self, objective, polytope: Polytope, counts: Array) -> Array:
        if len(counts) <= self.pool_size * 3 // 2:
            return np.arange(len(counts))
        scores = objective.tangent(counts).scores
        price = np.abs(self.relaxation.prices.duals @ polytope.matrix) + 1e-200
        return np.union1d(top(scores / price, self.pool_size), counts.nonzero()[0])

    def _kick(self, universe: Array, polytope: Polytope, counts: Array, barred: Array) -> None:
        """Move some runs to candidates drawn at random: all those of a group in use, or a few from anywhere."""
        movable = counts > polytope.least
        groups = self.program.problem.rules.groups[:, universe]
        used = groups[groups[:, movable].any(axis=1)]
        if len(used) and self.random.random() < 0.7:
            closing = self.random.choice(used)
        else:
            closing = movable & (self.random.random(len(counts)) < self.random.uniform(0.1, 0.4))
        barred[0, :-1][closing] = REFRESH
        freed = (counts - polytope.least)[closing].sum()
        counts[closing] = polytope.least[closing]
        if self.penalties.fixed_count:
            for index in np.lexsort([self.random.random(len(counts)), closing]):
                share = min(math.ceil(freed / max(closing[movable].sum(), 1)), polytope.most[index] - counts[index])
                counts[index] += share
                if (freed := freed - share) <= 0:
                    break
