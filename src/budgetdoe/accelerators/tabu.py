"""One tabu walk: move a run at a time, uphill if need be, without undoing a recent move.

A blank candidate makes adding and dropping a run exchanges too. Constraints are priced, not enforced, so the walk
can overspend for a few moves and come back, which is how one dear run is traded for several cheap ones. Under
indicators a whole batch of runs may move at once, since moving part of one saves nothing.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from budgetdoe.accelerators.newton import appeal
from budgetdoe.accelerators.penalties import Penalties
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import top
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array

POOL = 400  # candidates that a run may move to until the pool is next drawn
LEAVING = 80  # candidates that a run may move from
SHORTLIST = 24  # moves scored exactly, where the table of changes is only a guide
PRICED = 1_000_000  # rows times candidates, past which the pool is drawn without regard to the constraints
BARRED = 1e3  # added to the loss of a tabu move, which is then made only when there is no other


class Move(NamedTuple):
    merit: float
    source: int
    target: int
    amount: int


class Walk:
    """The candidates in `universe`, followed by the blank."""

    def __init__(self, incumbent: Incumbent, universe: Array, random: np.random.Generator) -> None:
        self.incumbent, self.universe, self.random = incumbent, universe, random
        compiled, self.index = incumbent.compiled, np.append(universe, -1)
        self.criterion = compiled.criterion.take(self.index).padded(1e-5 if compiled.criterion.partial else 1e-7)
        self.penalties, self.polytope = Penalties(compiled), compiled.polytope.take(self.index)
        self.polytope.least[-1], self.polytope.most[-1] = (1, 1) if self.penalties.fixed_count else (-np.inf, np.inf)
        self.has_indicators = bool(len(compiled.problem.constraint_set.indicators))
        singles, self.exact = list(self.criterion.singles()), self.criterion.exact
        self.move_cost = self.penalties.move_cost + sum(
            t.rows.shape[1] * (2.5e-9 + 3e-11 * len(t.base)) for t in singles
        )
        self.overhead = self.penalties.overhead + len(singles) * (5e-5 + 2e-10 * self.criterion.width**3)
        self.overhead += 0 if self.exact else sum(single.after_cost * SHORTLIST for single in singles)

    def run(self, start: Array, barred_at_first: Array, duals: Array) -> Generator[float, None, float]:
        """Yields reckoned seconds, and returns the least feasible loss. `shunned` candidates begin barred."""
        self.counts, self.move, self.improved = np.append(start, 1), 0, 0
        self.best = math.inf
        self.unoffered: Array | None = None
        if self.incumbent.counts is None:
            self.incumbent.offer_sparse(self.universe, start)
        self.barred = np.zeros((2, len(self.index)))  # the move until which a candidate may not gain, or lose, a run
        self.barred[0, :-1] = 25 * barred_at_first
        self.tenure = min(self.random.uniform(10, 55), len(self.index) / 3)  # the longest bar on a return, in moves
        self.penalties.reset(self.universe, start)
        moves = min(max(20, 3 * len(self.index) // (2 * POOL)), 40)
        # Long walks pay on large designs. Under indicators, restarts matter more.
        spread = min(int(np.count_nonzero(start)), LEAVING)
        patience = 30 if self.has_indicators else max(60, min(len(start) / 10, 200), 0.4 * spread**2)
        while self.move - self.improved < patience:
            pool, frozen, work = self._pool(duals)
            yield work
            work = self._moves(pool, frozen, moves)
            if self.unoffered is not None and self.best < self.incumbent.loss - 1e-9:
                self.incumbent.offer_sparse(self.universe, self.unoffered[:-1])
            self.unoffered = None
            yield work
        return self.best

    def _pool(self, duals: Array) -> tuple[Array, Array, float]:
        """The candidates with the best exchange now, and those whose runs stay put because there are too many."""
        counts, polytope, size = self.counts, self.polytope, len(self.counts)
        leaving, frozen, work = (counts > polytope.least).nonzero()[0], np.arange(0), 1e-5
        if len(leaving) > LEAVING:
            wish = appeal(polytope, self.criterion.tangent(counts).scores, duals)
            order = leaving[(wish[leaving] + 0.02 * self.random.standard_normal(len(leaving))).argsort()]
            leaving, frozen = order[:LEAVING], order[LEAVING:]
            frozen, work = frozen[frozen < size - 1], self.overhead + 5e-11 * size * self.criterion.row_cost
        if size <= POOL * 3 // 2 or not len(leaving):
            return np.arange(size), frozen, work
        changes, penalty = self.criterion.exchanges(counts, leaving)[1], None
        if len(self.penalties.rows) * size <= PRICED:
            self.penalties.focus(self.index)
            penalty = self.penalties.after(counts, leaving, adapt=False)[1]
        wish = -(changes if penalty is None else changes + penalty).min(axis=0)
        wish[counts > 0] = -np.inf
        work += 2 * self.overhead + len(leaving) * size * self.move_cost
        return np.union1d(top(wish, POOL), counts.nonzero()[0]), frozen, work

    def _moves(self, pool: Array, frozen: Array, moves: int) -> float:
        counts, barred = self.counts[pool], self.barred[:, pool]
        least, most = self.polytope.least[pool], self.polytope.most[pool]
        least[pool.searchsorted(frozen)] = np.inf
        self.penalties.focus(self.index[pool])
        criteria = {1: self.criterion.take(pool)}
        if self.has_indicators and len(batches := self.penalties.batches(counts[:-1])):
            batch = int(self.random.choice(batches))
            criteria[batch] = criteria[1].changed(lambda single: single.replaced(rows=single.rows * math.sqrt(batch)))
        for chance_in, chance_out in self.random.random((moves, 2)).tolist():
            self.move += 1
            move = min(self._best(scaled, amount, counts, least, most, barred) for amount, scaled in criteria.items())
            if move.merit == math.inf:
                continue
            counts[move.source] -= move.amount
            counts[move.target] += move.amount
            support = np.count_nonzero(counts > least)
            barred[0, move.source] = self.move + 2 + chance_in * self.tenure
            barred[1, move.target] = self.move + 1 + chance_out * (0.1 * support + 1)
            counts[-1], barred[:, -1] = 1, 0
            self.counts[pool] = counts
        self.barred[:, pool] = barred
        return moves * len(criteria) * (self.overhead + np.count_nonzero(counts > least) * len(pool) * self.move_cost)

    def _best(
        self, criterion: CompiledCriterion, amount: int, counts: Array, least: Array, most: Array, barred: Array
    ) -> Move:
        """The best move of `amount` runs. `objective` counts that many runs as one."""
        leaving, size = (counts - amount >= least).nonzero()[0], len(counts)
        if not len(leaving):
            return Move(math.inf, 0, 0, amount)
        units = counts if amount == 1 else counts / amount
        loss, changes = criterion.exchanges(units, leaving)
        feasible, penalty = self.penalties.after(counts, leaving, adapt=amount == 1, amount=amount)
        if feasible and loss < self.best - 1e-10:
            self.best, self.improved, self.unoffered = loss, self.move, self.counts.copy()
        changes[:, (counts + amount > most).nonzero()[0]] = np.inf
        changes[np.arange(len(leaving)), leaving] = np.inf

        def merits(changes: Array) -> Array:
            merit = changes if penalty is None else changes + penalty
            merit[barred[1, leaving] > self.move] += BARRED
            merit[:, (barred[0] > self.move).nonzero()[0]] += BARRED
            return merit.ravel()

        if not self.exact:
            guide = merits(changes)
            short = top(-guide, SHORTLIST)
            short, changes = short[guide[short] < np.inf], np.full(changes.shape, np.inf)
            if len(short):
                changes.flat[short] = criterion.after(units, leaving[short // size], short % size) - loss
        # The best feasible move is made, barred or not, if it leads to a better design than any on this walk.
        allowed = (changes if penalty is None else np.where(penalty > 0, np.inf, changes)).ravel()
        choice = int(allowed.argmin())
        if loss + float(allowed[choice]) < self.best - (1e-9 if changes.itemsize == 8 else 3e-6):
            return Move(float(allowed[choice]) - BARRED, leaving[choice // size], choice % size, amount)
        choice = int((merit := merits(changes)).argmin())
        return Move(float(merit[choice]), leaving[choice // size], choice % size, amount)
