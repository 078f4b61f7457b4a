"""One tabu walk: move a run at a time, uphill if need be, without undoing a recent move.

A blank candidate makes adding and dropping a run exchanges too. Constraints are priced, not enforced, so the walk
can overspend for a few moves and come back, which is how one dear run is traded for several cheap ones. Under
indicators a whole batch of runs may move at once, since moving part of one saves nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.penalties import Penalties
from budgetdoe.accelerators.steps import appeal
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import top
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array

BARRED = 1e3  # added to the loss of a tabu move, which is then made only when there is no other
GAIN = 1e-9  # the least fall in the loss that is not rounding
SINGLE_PRECISION_GAIN = 3e-6


class Move(NamedTuple):
    merit: float
    source: int
    target: int
    amount: int


class Walk:
    """Walks under `criterion`, on the candidates in `universe` followed by the blank.

    After `run`, `best` is the least feasible loss on the walk, and `best_counts` has it.
    """

    def __init__(
        self, incumbent: Incumbent, criterion: CompiledCriterion, universe: Array, random: np.random.Generator
    ) -> None:
        self.incumbent = incumbent
        self.universe = universe
        self.random = random
        self.index = np.append(universe, -1)
        self.criterion = criterion.take(self.index).guarded(
            tuning.SINGULAR_WALK_PAD if criterion.partial else tuning.WALK_PAD
        )
        self.exact = criterion.exact
        self.penalties = Penalties(incumbent.compiled)
        self.polytope = incumbent.compiled.polytope.take(self.index)
        self.polytope.least[-1] = 1 if self.penalties.fixed_count else -np.inf
        self.polytope.most[-1] = 1 if self.penalties.fixed_count else np.inf
        self.has_indicators = bool(incumbent.compiled.problem.constraint_set.indicator_count)
        self.best = math.inf
        self.best_counts: Array | None = None
        self.offered = math.inf  # the least loss that the incumbent has been offered

    def run(self, start: Array, barred_at_first: Array, duals: Array) -> Iterator[float]:
        """Yields reckoned seconds. No run may move to the candidates `barred_at_first` for a while."""
        self.counts = np.append(start, 1)
        self.move = 0
        self.improved = 0  # the move that led to `best`
        self.best = math.inf
        self.best_counts = None
        if self.incumbent.counts is None:
            self.incumbent.offer_sparse(self.universe, start)
        self.barred = np.zeros((2, len(self.index)))  # the move until which a candidate may not gain, or lose, a run
        self.barred[0, :-1] = tuning.FIRST_BAR * barred_at_first
        self.tenure = min(self.random.uniform(*tuning.TENURE), len(self.index) / 3)
        self.penalties.reset(self.universe, start)
        moves = int(np.clip(3 * len(self.index) // (2 * tuning.POOL), *tuning.POOL_MOVES))
        spread = min(int(np.count_nonzero(start)), tuning.LEAVING)
        patience = max(np.clip(len(start) / 10, *tuning.PATIENCE), tuning.SPREAD_PATIENCE * spread**2)
        while self.move - self.improved < (tuning.INDICATOR_PATIENCE if self.has_indicators else patience):
            pool, frozen, seconds = self._pool(duals)
            yield seconds
            yield from self._moves(pool, frozen, moves)
            yield self.offer()

    def offer(self) -> float:
        """Offer the walk's best design if it may beat the incumbent. Returns the reckoned seconds."""
        if self.best_counts is None or self.best > self.incumbent.loss - GAIN or self.best == self.offered:
            return 0.0
        self.offered = self.best
        self.incumbent.offer_sparse(self.universe, self.best_counts[:-1])
        return work.rescoring(self.criterion, self.incumbent.compiled.problem.candidate_count)

    def _pool(self, duals: Array) -> tuple[Array, Array, float]:
        """The candidates with the best exchange now, and those whose runs stay put because there are too many."""
        counts = self.counts
        size = len(counts)
        leaving = (counts > self.polytope.least).nonzero()[0]
        frozen = np.arange(0)
        seconds = work.CALLS / 10
        if len(leaving) > tuning.LEAVING:
            wish = appeal(self.polytope, self.criterion.tangent(counts).scores, duals)[leaving]
            order = leaving[(wish + tuning.LEAVING_NOISE * self.random.standard_normal(len(leaving))).argsort()]
            leaving, frozen = np.split(order, [tuning.LEAVING])
            frozen = frozen[frozen < size - 1]
            seconds += work.CALLS + work.tangent(self.criterion, size, len(order))
        if size <= tuning.POOL * 3 // 2 or not len(leaving):
            return np.arange(size), frozen, seconds
        changes = self.criterion.exchanges(counts, leaving)[1]
        seconds += work.CALLS + work.move_table(self.criterion, len(leaving), size)
        can_price = len(self.penalties.rows) * size <= tuning.PRICED
        if can_price:
            self.penalties.focus(self.index)
            if (penalty := self.penalties.after(counts, leaving, adapt=False)[1]) is not None:
                changes = changes + penalty
            if (set_up := self.penalties.set_up(counts, leaving)) is not None:
                changes = changes + set_up
            seconds += self.penalties.seconds(len(leaving), size)
        wish = -changes.min(axis=0)
        wish[leaving] = wish[counts >= self.polytope.most] = -np.inf
        if can_price:
            targets = top(wish, tuning.POOL)
        else:
            kinship = self.penalties.kinship(self.index[leaving])[self.index]
            targets = np.append(top(wish, tuning.POOL // 4), np.lexsort([wish, kinship])[-tuning.POOL // 2 :])
        return np.union1d(targets, np.append(leaving, size - 1)), frozen, seconds

    def _moves(self, pool: Array, frozen: Array, moves: int) -> Iterator[float]:
        counts = self.counts[pool]
        barred = self.barred[:, pool]
        least = self.polytope.least[pool]
        most = self.polytope.most[pool]
        if len(frozen):
            least[np.isin(pool, frozen)] = np.inf
        criteria = self._focused(pool)
        leaving = int(np.count_nonzero(counts > least))
        each = work.move_table(self.criterion, leaving, len(pool)) + self.penalties.seconds(leaving, len(pool))
        each += 0 if self.exact else work.exact_moves(self.criterion, tuning.SHORTLIST)
        seconds = work.CALLS + self.penalties.seconds(leaving, len(pool))
        for chance_in, chance_out in self.random.random((moves, 2)).tolist():
            if (seconds := seconds + each * len(criteria)) > tuning.LONGEST_SILENCE:
                yield seconds
                seconds = 0.0
            self.move += 1
            move = min(self._best(scaled, amount, counts, least, most, barred) for amount, scaled in criteria.items())
            if move.merit == math.inf:
                continue
            counts[move.source] -= move.amount
            counts[move.target] += move.amount
            barred[0, move.source] = self.move + 2 + chance_in * self.tenure
            barred[1, move.target] = (
                self.move + 1 + chance_out * (tuning.STAY_SHARE * np.count_nonzero(counts > least) + 1)
            )
            counts[-1] = 1
            barred[:, -1] = 0
            self.counts[pool] = counts
        self.barred[:, pool] = barred
        yield seconds

    def _focused(self, pool: Array) -> dict[int, CompiledCriterion]:
        """The criterion on the pool, for each number of runs that may move at once. It counts that many as one."""
        elsewhere = self.counts.copy()
        elsewhere[pool] = 0
        if elsewhere.any():
            criterion = self.criterion.holding(elsewhere).take(pool)
            held = np.bincount(self.universe, elsewhere[:-1], self.incumbent.compiled.problem.candidate_count)
        else:
            criterion = self.criterion.take(pool)
            held = None
        self.penalties.focus(self.index[pool], held)
        if not (self.has_indicators and len(batches := self.penalties.batches(self.counts[pool[:-1]]))):
            return {1: criterion}
        batch = int(self.random.choice(batches))
        return {
            1: criterion,
            batch: criterion.changed(lambda single: single.replaced(rows=single.rows * math.sqrt(batch))),
        }

    def _best(
        self, criterion: CompiledCriterion, amount: int, counts: Array, least: Array, most: Array, barred: Array
    ) -> Move:
        """The best move of `amount` runs. `criterion` counts that many runs as one."""
        leaving = (counts - amount >= least).nonzero()[0]
        size = len(counts)
        if not len(leaving):
            return Move(math.inf, 0, 0, amount)
        units = counts if amount == 1 else counts / amount
        loss, changes = criterion.exchanges(units, leaving)
        feasible, penalty = self.penalties.after(counts, leaving, adapt=amount == 1, amount=amount)
        if feasible and loss < self.best - GAIN / 10:
            self.best = loss
            self.best_counts = self.counts.copy()
            self.improved = self.move
        changes[:, (counts + amount > most).nonzero()[0]] = np.inf
        changes[np.arange(len(leaving)), leaving] = np.inf

        set_up = self.penalties.set_up(counts, leaving, amount)

        def merits(changes: Array) -> Array:
            merit = changes if penalty is None else changes + penalty
            if set_up is not None:
                merit = merit + set_up
            merit[barred[1, leaving] > self.move] += BARRED
            merit[:, (barred[0] > self.move).nonzero()[0]] += BARRED
            return merit.ravel()

        if not self.exact:
            guide = merits(changes)
            short = top(-guide, tuning.SHORTLIST)
            short = short[guide[short] < np.inf]
            changes = np.full(changes.shape, np.inf)
            if len(short):
                changes.flat[short] = criterion.after(units, leaving[short // size], short % size) - loss
        # The best feasible move is made, barred or not, if it leads to a better design than any on this walk.
        allowed = (changes if penalty is None else np.where(penalty > 0, np.inf, changes)).ravel()
        choice = int(allowed.argmin())
        if loss + float(allowed[choice]) < self.best - (GAIN if changes.itemsize == 8 else SINGLE_PRECISION_GAIN):
            return Move(float(allowed[choice]) - BARRED, leaving[choice // size], choice % size, amount)
        choice = int((merit := merits(changes)).argmin())
        return Move(float(merit[choice]), leaving[choice // size], choice % size, amount)
