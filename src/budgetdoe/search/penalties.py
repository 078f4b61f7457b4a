"""How far each exchange would break the constraints, at prices that rise while a constraint stays broken."""

from __future__ import annotations

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.problem.rules import ROUNDING
from budgetdoe.search.program import Program

ADAPT = 1.3  # the factor by which a price rises or falls at each move


class Penalties:
    """One price for each row, then one for each efficiency floor."""

    def __init__(self, program: Program) -> None:
        rules = self.rules = program.problem.rules
        self.floors = [floor.padded(1e-7) for floor in program.floors.values()]
        exact, switched = rules.lower == rules.upper, bool(len(rules.groups))
        # An exact run count is kept by the moves themselves, unless groups must be emptied and refilled.
        counting = exact & (rules.matrix == 1).all(axis=1) & (not switched)
        self.fixed_count, self.rows = bool(counting.any()), np.flatnonzero(~counting)
        self.switch_sizes = np.array([np.abs(rules.switches[row]).max(initial=0) for row in self.rows])
        # Exact sizes for disjoint sets, such as blocks, can be kept by moves within each set. They get a firm price.
        sets = rules.matrix[exact & ~counting]
        disjoint = np.isin(sets, (0, 1)).all() and sets.sum(axis=0).max(initial=0) <= 1
        self.firm = np.flatnonzero(exact[self.rows] & (self.switch_sizes == 0) & disjoint)
        # Reckoned seconds for each entry of a table of moves, and for each table.
        depth = np.count_nonzero(rules.matrix[self.rows, :1000]) / min(rules.size, 1000) + switched
        self.move_cost = 6e-9 * depth + 2e-8 * len(self.floors)
        tables = bool(len(self.rows)) + len(self.floors) + switched
        self.overhead = 3.5e-5 * tables + 5e-9 * min(len(self.rows), 600) * min(rules.size, 600)

    def reset(self, universe: Array, counts: Array) -> None:
        """Start each price at what a typical run is worth."""
        support = counts.nonzero()[0]
        sizes = np.abs(self.rules.matrix[np.ix_(self.rows, universe[support])])
        typical = np.maximum(sizes @ counts[support] / np.maximum((sizes > 0) @ counts[support], 1), self.switch_sizes)
        for place in np.flatnonzero(typical == 0):
            typical[place] = np.abs(self.rules.matrix[self.rows[place], universe]).max(initial=1e-100)
        self.usual = np.append(1 / max(counts.sum(), 1) / typical, np.ones(len(self.floors)))
        self.lowest = self.usual / 30
        self.usual[self.firm] = self.lowest[self.firm] = 100 * self.usual[self.firm]
        self.prices = self.usual

    def focus(self, index: Array) -> None:
        """Look only at these candidates, which hold all the runs and end with the blank, and at the rows they touch."""
        if not len(self.rows) and not self.floors:
            return
        matrix, groups = self.rules.matrix[np.ix_(self.rows, index)], self.rules.groups[:, index]
        matrix[:, index < 0], groups[:, index < 0] = 0, False
        met = groups.any(axis=1)
        switches = self.rules.switches[np.ix_(self.rows, met)]
        lower, upper = self.rules.lower[self.rows], self.rules.upper[self.rows]
        self.live = live = np.flatnonzero(matrix.any(axis=1) | switches.any(axis=1) | (lower > 0) | (upper < 0))
        self.matrix, self.switches, self.groups = matrix[live], switches[live], 1.0 * groups[met]
        self.lower, self.upper, self.opening = lower[live], upper[live], self.switches @ self.groups
        self.parts = [floor.take(index) for floor in self.floors]

    def batches(self, counts: Array) -> Array:
        """Numbers of runs worth moving together: those at one candidate now, and any minimum batch."""
        sizes = np.append(counts, -self.switches[np.isin(self.matrix, (0, 1)).all(axis=1)]).round()
        return np.unique(sizes[sizes > 1])

    def after(self, counts: Array, leaving: Array, *, adapt: bool, amount: int = 1) -> tuple[bool, Array | None]:
        """Whether `counts` are feasible, and the priced violation after each exchange (None if nothing can break)."""
        if not len(self.prices):
            return True, None
        prices = self.prices if adapt or amount > 1 else self.usual
        broken = np.zeros(len(self.rows), dtype=bool)
        broken[self.live], penalty = self._rows_after(counts, leaving, amount, prices[self.live])
        for part, price in zip(self.parts, prices[len(self.rows) :], strict=True):
            loss, changes = part.exchanges(counts, leaving)
            penalty += price * (changes + (loss - 1e-9)).clip(0)
            broken = np.append(broken, loss > 1e-9)
        if adapt:
            self.prices = (self.prices * np.where(broken, ADAPT, 1 / ADAPT)).clip(self.lowest, self.usual * 1e4)
        return not broken.any(), penalty

    def _rows_after(self, counts: Array, leaving: Array, amount: int, prices: Array) -> tuple[Array, Array]:
        totals, entering, freed = self.matrix @ counts, amount * self.matrix, amount * self.matrix[:, leaving]
        felt = freed != 0
        if len(self.groups):
            members = self.groups @ counts
            last = self.groups[members == amount]  # these close when their runs leave, unless those move within them
            closing = self.switches[:, None, members == amount] * last[:, leaving].T
            totals += self.switches @ (members > 0)
            entering += self.opening - self.switches[:, members > 0] @ self.groups[members > 0]
            freed += closing.sum(axis=2)
            felt |= closing.any(axis=2)
        slack = ROUNDING / 2 * (np.abs(self.matrix) @ counts)
        lower, upper = self.lower - slack, self.upper + slack
        # One line for each pair of a row and a leaving run that the row feels. The other pairs share the row's line
        # for a run that comes from nowhere, which keeps large sets of small rows cheap.
        rows, sources = felt.nonzero()
        paired, alone = (totals[rows] - freed[rows, sources])[:, None] + entering[rows], totals[:, None] + entering
        if len(self.groups):
            paired += closing[rows, sources] @ last
        paired -= paired.clip(lower[rows, None], upper[rows, None])
        alone -= alone.clip(lower[:, None], upper[:, None])
        weights = np.zeros((len(leaving), len(rows)))
        weights[sources, np.arange(len(rows))] = prices[rows]
        penalty = weights @ np.abs(paired, out=paired) + (~felt.T * prices) @ np.abs(alone, out=alone)
        return (totals < lower) | (totals > upper), penalty
