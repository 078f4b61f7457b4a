"""How far each exchange would break the constraints, at prices that rise while a constraint stays broken."""

from __future__ import annotations

import numpy as np

from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ROUNDING

ADAPT = 1.3  # the factor by which a price rises or falls at each move


class Penalties:
    """One price for each row, then one for each efficiency floor."""

    def __init__(self, compiled: CompiledProblem) -> None:
        constraint_set = self.constraint_set = compiled.problem.constraint_set
        self.floors = [floor.padded(1e-7) for floor in compiled.floors.values()]
        exact, has_indicators = constraint_set.lower == constraint_set.upper, bool(len(constraint_set.indicators))
        # An exact run count is kept by the moves themselves, unless groups must be emptied and refilled.
        counting = exact & (constraint_set.matrix == 1).all(axis=1) & (not has_indicators)
        self.fixed_count, self.rows = bool(counting.any()), np.flatnonzero(~counting)
        self.indicator_sizes = np.array(
            [np.abs(constraint_set.indicator_matrix[row]).max(initial=0) for row in self.rows]
        )
        # Exact sizes for disjoint sets, such as blocks, can be kept by moves within each set. They get a firm price.
        sets = constraint_set.matrix[exact & ~counting]
        disjoint = np.isin(sets, (0, 1)).all() and sets.sum(axis=0).max(initial=0) <= 1
        self.firm = np.flatnonzero(exact[self.rows] & (self.indicator_sizes == 0) & disjoint)
        # Reckoned seconds for each entry of a table of moves, and for each table.
        depth = (
            np.count_nonzero(constraint_set.matrix[self.rows, :1000]) / min(constraint_set.size, 1000) + has_indicators
        )
        self.move_cost = 6e-9 * depth + 2e-8 * len(self.floors)
        tables = bool(len(self.rows)) + len(self.floors) + has_indicators
        self.overhead = 3.5e-5 * tables + 5e-9 * min(len(self.rows), 600) * min(constraint_set.size, 600)

    def reset(self, universe: Array, counts: Array) -> None:
        """Start each price at what a typical run is worth."""
        support = counts.nonzero()[0]
        sizes = np.abs(self.constraint_set.matrix[np.ix_(self.rows, universe[support])])
        typical = np.maximum(
            sizes @ counts[support] / np.maximum((sizes > 0) @ counts[support], 1), self.indicator_sizes
        )
        for place in np.flatnonzero(typical == 0):
            typical[place] = np.abs(self.constraint_set.matrix[self.rows[place], universe]).max(initial=1e-100)
        self.usual = np.append(1 / max(counts.sum(), 1) / typical, np.ones(len(self.floors)))
        self.lowest = self.usual / 30
        self.usual[self.firm] = self.lowest[self.firm] = 100 * self.usual[self.firm]
        self.prices = self.usual

    def focus(self, index: Array) -> None:
        """Look only at these candidates, which hold all the runs and end with the blank, and at the rows they touch."""
        if not len(self.rows) and not self.floors:
            return
        matrix, indicators = (
            self.constraint_set.matrix[np.ix_(self.rows, index)],
            self.constraint_set.indicators[:, index],
        )
        matrix[:, index < 0], indicators[:, index < 0] = 0, False
        met = indicators.any(axis=1)
        indicator_matrix = self.constraint_set.indicator_matrix[np.ix_(self.rows, met)]
        lower, upper = self.constraint_set.lower[self.rows], self.constraint_set.upper[self.rows]
        self.live = live = np.flatnonzero(matrix.any(axis=1) | indicator_matrix.any(axis=1) | (lower > 0) | (upper < 0))
        self.matrix, self.indicator_matrix, self.indicators = (
            matrix[live],
            indicator_matrix[live],
            1.0 * indicators[met],
        )
        self.lower, self.upper, self.opening = lower[live], upper[live], self.indicator_matrix @ self.indicators
        self.parts = [floor.take(index) for floor in self.floors]

    def batches(self, counts: Array) -> Array:
        """Numbers of runs worth moving together: those at one candidate now, and any minimum batch."""
        sizes = np.append(counts, -self.indicator_matrix[np.isin(self.matrix, (0, 1)).all(axis=1)]).round()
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
        if len(self.indicators):
            members = self.indicators @ counts
            last = self.indicators[
                members == amount
            ]  # these close when their runs leave, unless those move within them
            closing = self.indicator_matrix[:, None, members == amount] * last[:, leaving].T
            totals += self.indicator_matrix @ (members > 0)
            entering += self.opening - self.indicator_matrix[:, members > 0] @ self.indicators[members > 0]
            freed += closing.sum(axis=2)
            felt |= closing.any(axis=2)
        slack = ROUNDING / 2 * (np.abs(self.matrix) @ counts)
        lower, upper = self.lower - slack, self.upper + slack
        # One line for each pair of a row and a leaving run that the row feels. The other pairs share the row's line
        # for a run that comes from nowhere, which keeps large sets of small rows cheap.
        rows, sources = felt.nonzero()
        paired, alone = (totals[rows] - freed[rows, sources])[:, None] + entering[rows], totals[:, None] + entering
        if len(self.indicators):
            paired += closing[rows, sources] @ last
        paired -= paired.clip(lower[rows, None], upper[rows, None])
        alone -= alone.clip(lower[:, None], upper[:, None])
        weights = np.zeros((len(leaving), len(rows)))
        weights[sources, np.arange(len(rows))] = prices[rows]
        penalty = weights @ np.abs(paired, out=paired) + (~felt.T * prices) @ np.abs(alone, out=alone)
        return (totals < lower) | (totals > upper), penalty
