"""One tabu walk: move a run at a time, uphill if need be, without undoing a recent move.

A blank candidate makes adding and dropping a run exchanges too. Constraints are priced, not enforced, so the walk
can overspend for a few moves and come back, which is how one dear run is traded for several cheap ones.
"""

from __future__ import annotations

import math
from collections.abc import Generator

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.search.incumbent import Incumbent
from budgetdoe.search.newton import appeal
from budgetdoe.search.penalties import Penalties
from budgetdoe.search.polytope import top

POOL = 400  # candidates that a run may move to until the pool is next drawn
LEAVING = 80  # candidates that a run may move from
BARRED = 1e3  # added to the loss of a tabu move, which is then made only when there is no other
SHORTLIST = 24  # moves scored exactly, where the table of changes is only a guide
TIN = (0.2, 1.0)
TOUT = 0.15


def _barred(merit: Array, rows: Array, columns: Array) -> Array:
    merit[rows] += BARRED
    merit += columns * merit.dtype.type(BARRED)
    return merit


class Walk:
    """The candidates in `universe`, followed by the blank, which always holds one run."""

    def __init__(self, incumbent: Incumbent, universe: Array, random: np.random.Generator) -> None:
        self.incumbent, self.universe, self.random = incumbent, universe, random
        program, self.index = incumbent.program, np.append(universe, -1)
        pad = 1e-5 if program.objective.partial else 1e-7
        self.objective = program.objective.take(self.index).padded(pad)
        self.penalties, self.polytope = Penalties(program), program.polytope.take(self.index)
        self.polytope.least[-1], self.polytope.most[-1] = (1, 1) if self.penalties.fixed_count else (0, 2)
        terms, self.exact = list(self.objective.terms()), self.objective.exact
        self.move_cost = sum(term.rows.shape[1] * (2.5e-9 + 3e-11 * len(term.base)) for term in terms)
        self.overhead = len(terms) * (5e-5 + 2e-10 * self.objective.width**3) + self.penalties.overhead
        self.overhead += 0 if self.exact else sum(term.after_cost * SHORTLIST for term in terms)

    def run(self, start: Array, duals: Array, *, disturb: bool) -> Generator[float, None, float]:
        """Yields reckoned seconds, and returns the least loss of a feasible design on the way."""
        self.counts, self.move, self.improved = np.append(start, 1), 0, 0
        self.best, self.unoffered = math.inf, None
        self.barred = np.zeros((2, len(self.index)))  # the move until which a candidate may not gain, or lose, a run
        if disturb:
            self._disturb()
        self.tenure = self.random.uniform(*TIN)
        self.penalties.reset(self.universe, start)
        moves = min(max(20, 3 * len(self.index) // (2 * POOL)), 40)
        while self.move - self.improved < max(60, 0.4 * min(np.count_nonzero(self.counts), LEAVING) ** 2):
            pool, frozen, work = self._pool(duals)
            yield work
            yield self._moves(pool, frozen, moves)
            self._offer()
        return self.best

    def _pool(self, duals: Array) -> tuple[Array, Array, float]:
        """The candidates with the best exchange now, and those whose runs stay put because there are too many."""
        counts, polytope, size = self.counts, self.polytope, len(self.counts)
        leaving, frozen, work = (counts > polytope.least).nonzero()[0], np.arange(0), 1e-5
        if len(leaving) > LEAVING:
            wish = appeal(polytope, self.objective.tangent(counts).scores, duals)
            order = leaving[(wish[leaving] + 0.02 * self.random.standard_normal(len(leaving))).argsort()]
            leaving, frozen = order[:LEAVING], order[LEAVING:]
            frozen, work = frozen[frozen < size - 1], self.overhead + 5e-11 * size * self.objective.row_cost
        if size <= POOL * 3 // 2 or not len(leaving):
            return np.arange(size), frozen, work
        self.penalties.focus(self.index)
        changes = self.objective.exchanges(counts, leaving)[1]
        penalty = self.penalties.after(counts, leaving, adapt=False)[1]
        wish = -(changes if penalty is None else changes + penalty).min(axis=0)
        wish[counts > 0] = -np.inf
        work += 2 * self.overhead + len(leaving) * size * (self.move_cost + self.penalties.move_cost)
        return np.union1d(top(wish, POOL), counts.nonzero()[0]), frozen, work

    def _moves(self, pool: Array, frozen: Array, moves: int) -> float:
        objective, counts, barred = self.objective.take(pool), self.counts[pool], self.barred[:, pool]
        least, most = self.polytope.least[pool], self.polytope.most[pool]
        least[pool.searchsorted(frozen)] = np.inf
        self.penalties.focus(self.index[pool])
        for chance_in, chance_out in self.random.random((moves, 2)).tolist():
            self.move += 1
            leaving = (counts > least).nonzero()[0]
            if not len(leaving):
                self.unoffered, self.improved = self.counts.copy(), -(10**9)
                break
            loss, changes = objective.exchanges(counts, leaving)
            feasible, penalty = self.penalties.after(counts, leaving, adapt=True)
            if feasible and loss < self.best - 1e-10:
                self.best, self.improved, self.unoffered = loss, self.move, self.counts.copy()
            changes += np.where(counts < most, 0, np.inf).astype(changes.dtype)
            changes[np.arange(len(leaving)), leaving] = np.inf
            taboo = barred[1, leaving] > self.move, barred[0] > self.move
            if not self.exact:  # keep the best few moves that are not barred, and find their true changes
                merit = _barred(changes + (0 if penalty is None else penalty), *taboo).ravel()
                short = top(-merit, SHORTLIST)
                short = short[merit[short] < np.inf]
                changes = np.full(changes.shape, np.inf)
                if len(short):
                    changes.flat[short] = objective.after(counts, leaving[short // len(pool)], short % len(pool)) - loss
            # The best feasible move is made, barred or not, if it leads to a better design than any on this walk.
            allowed = changes if penalty is None else np.where(penalty > 0, np.inf, changes)
            choice = allowed.argmin()
            if not loss + float(allowed.flat[choice]) < self.best - 20 * np.finfo(changes.dtype).eps - 1e-9:
                merit = _barred(changes if penalty is None else changes + penalty, *taboo)
                choice = merit.argmin()
                if merit.flat[choice] == np.inf:
                    continue
            source, target = leaving[choice // len(pool)], choice % len(pool)
            counts[source] -= 1
            counts[target] += 1
            barred[0, source] = self.move + 2 + chance_in * self.tenure * len(leaving)
            barred[1, target] = self.move + 1 + chance_out * (TOUT * len(leaving) + 1)
            counts[-1], barred[:, -1] = 1, 0
            self.counts[pool] = counts
        self.barred[:, pool] = barred
        return moves * (self.overhead + len(leaving) * len(pool) * (self.move_cost + self.penalties.move_cost))

    def _offer(self) -> None:
        if self.unoffered is not None and (self.best < self.incumbent.loss - 1e-9 or self.best == math.inf):
            self.incumbent.offer_sparse(self.universe, self.unoffered[:-1])
        self.unoffered = None

    def _disturb(self) -> None:
        """Take out the runs of one group in use, or a few from anywhere, and keep them out for a while."""
        counts, least, most = self.counts[:-1], self.polytope.least[:-1], self.polytope.most[:-1]
        movable = counts > least
        groups = self.incumbent.program.problem.rules.groups[:, self.universe]
        used = groups[groups[:, movable].any(axis=1)]
        if len(used) and self.random.random() < 0.7:
            closing = self.random.choice(used)
        else:
            closing = movable & (self.random.random(len(counts)) < self.random.uniform(0.1, 0.4))
        self.barred[0, :-1][closing] = 25
        freed = (counts - least)[closing].sum()
        counts[closing] = least[closing]
        if self.penalties.fixed_count:  # they must go somewhere
            share = math.ceil(freed / max(closing[movable].sum(), 1))
            order = np.lexsort([self.random.random(len(counts)), closing])
            for limit in (share, np.inf):
                room = np.minimum(most - counts, limit)[order]
                added = np.diff(np.minimum(room.cumsum(), freed), prepend=0)
                counts[order] += added
                freed -= added.sum()
