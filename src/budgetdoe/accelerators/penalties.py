"""How far each exchange would break the constraints, at prices that rise while a constraint stays broken."""

from __future__ import annotations

from typing import Any

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ROUNDING
from budgetdoe.problem.matrices import block_of, row_minima, row_sizes

FLOOR_MARGIN = 1e-9  # by which an efficiency floor may seem broken through rounding


class Penalties:
    """One price for each row, then one for each efficiency floor."""

    def __init__(self, compiled: CompiledProblem) -> None:
        constraint_set = self.constraint_set = compiled.problem.constraint_set
        self.floors = [floor.guarded(tuning.WALK_PAD) for floor in compiled.floors.values()]
        exact = constraint_set.lower == constraint_set.upper
        # An exact run count is kept by the moves themselves, unless indicators must be emptied and refilled.
        counting = exact & _counts_runs(constraint_set.matrix)
        counting &= not constraint_set.indicator_count
        self.fixed_count = bool(counting.any())
        self.run_count = float(constraint_set.upper[counting][0]) if self.fixed_count else None
        self.rows = np.flatnonzero(~counting)
        self.all_rows = constraint_set.matrix[self.rows]
        self.all_weights = constraint_set.indicator_matrix[self.rows]
        self.touches = 1.0 * (self.all_rows != 0)
        self.touched = self.touches.sum() / constraint_set.size  # rows in which a typical run has a coefficient
        self.indicator_sizes = row_sizes(self.all_weights)
        self.firm = np.flatnonzero(exact[self.rows] & (self.indicator_sizes == 0) & self._exact_rows_are_disjoint())
        self.live = np.arange(0)
        self.indicators = np.zeros((0, 0))

    @property
    def only_counts(self) -> bool:
        """Whether nothing is priced but the number of runs."""
        counting = _counts_runs(self.all_rows) & (self.indicator_sizes == 0)
        return bool(counting.all()) and not self.floors

    def _exact_rows_are_disjoint(self) -> bool:
        """Whether they count the runs in sets that do not overlap, such as blocks."""
        exact = np.flatnonzero(self.constraint_set.lower[self.rows] == self.constraint_set.upper[self.rows])
        sets = self.touches[exact]
        return not abs(self.all_rows[exact] - sets).sum() and sets.sum(axis=0).max(initial=0) <= 1

    def seconds(self, leaving: int, candidates: int) -> float:
        """Reckoned for `after`."""
        rows = work.penalty_table(len(self.live), self.touched, leaving, candidates, len(self.indicators))
        return rows + sum(work.move_table(floor, leaving, candidates) for floor in self.floors)

    def reset(self, universe: Array, counts: Array) -> None:
        """Start each price at what a typical run is worth."""
        support = counts.nonzero()[0]
        sizes = abs(self.all_rows[:, universe[support]])
        typical = sizes @ counts[support] / ((sizes > 0) @ counts[support]).clip(1)
        is_budget = (typical > 0) & (row_minima(self.all_weights) >= 0)
        typical = np.where(is_budget, typical, np.maximum(typical, self.indicator_sizes))
        if len(unused := np.flatnonzero(typical == 0)):
            typical[unused] = row_sizes(self.all_rows[unused][:, universe]).clip(1e-100)
        self.usual = np.append(1 / max(counts.sum(), 1) / typical, np.ones(len(self.floors)))
        self.lowest = self.usual * tuning.PRICE_RANGE[0]
        self.usual[self.firm] = self.lowest[self.firm] = tuning.FIRM_PRICE * self.usual[self.firm]
        self.prices = self.usual

    def kinship(self, leaving: Array) -> Array:
        """For each candidate, how much it shares small rows with those `leaving`, and so could take their place."""
        shared = self.touches[:, leaving].sum(axis=1)
        return (shared / self.touches.sum(axis=1).clip(1)) @ self.touches

    def focus(self, index: Array, held: Array | None = None) -> None:
        """Look only at these candidates, which end with the blank. `held` has the runs elsewhere, which stay put."""
        if not len(self.rows) and not self.floors:
            return
        constraint_set = self.constraint_set
        held = np.zeros(constraint_set.size) if held is None else held
        chosen = np.bincount(index[:-1], minlength=constraint_set.size)
        already = constraint_set.indicators @ held > 0
        movable = (constraint_set.indicators @ chosen > 0) & ~already
        spent = self.all_rows @ held + self.all_weights @ already
        slack = ROUNDING / 2 * (abs(self.all_rows) @ held)
        lower = constraint_set.lower[self.rows] - spent - slack
        upper = constraint_set.upper[self.rows] - spent + slack
        felt = self.touches @ chosen + abs(self.all_weights) @ movable > 0
        self.live = np.flatnonzero(felt | (lower > 0) | (upper < 0))
        self.lower = lower[self.live]
        self.upper = upper[self.live]
        self.matrix = block_of(self.all_rows, self.live, index) * (index >= 0)
        self.indicators = 1.0 * block_of(constraint_set.indicators, np.flatnonzero(movable), index) * (index >= 0)
        self.indicator_matrix = block_of(self.all_weights, self.live, np.flatnonzero(movable))
        self.opening = self.indicator_matrix @ self.indicators
        has_costs = (self.matrix > 0).any(axis=1) & (self.indicator_matrix > 0).any(axis=1)
        self.budgets = np.flatnonzero(has_costs & (self.upper > 0) & (self.upper < np.inf))
        self.parts = [floor.holding(held).take(index) for floor in self.floors]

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
            penalty += price * (changes + (loss - FLOOR_MARGIN)).clip(0)
            broken = np.append(broken, loss > FLOOR_MARGIN)
        if adapt:
            self.prices = self.prices * np.where(broken, tuning.PRICE_STEP, 1 / tuning.PRICE_STEP)
            self.prices = self.prices.clip(self.lowest, self.usual * tuning.PRICE_RANGE[1])
        return not broken.any(), penalty

    def set_up(self, counts: Array, leaving: Array, amount: int = 1) -> Array | None:
        """What each move would lose by spending a budget on a set-up and not on runs, or gain by saving one.

        Penalties alone let a walk open whatever it can afford. The loss falls as the logarithm of what runs get.
        """
        if not len(self.indicators) or not len(self.budgets):
            return None
        spent = self.matrix[self.budgets] @ counts
        worth = 1 / np.maximum(spent, self.upper[self.budgets] / 2) @ self.indicator_matrix[self.budgets]
        members = self.indicators @ counts
        last = self.indicators[members == amount]
        saved = (last[:, leaving].T * worth[members == amount]) @ (1 - last)
        return (worth * (members == 0)) @ self.indicators - saved

    def _rows_after(self, counts: Array, leaving: Array, amount: int, prices: Array) -> tuple[Array, Array]:
        totals = self.matrix @ counts
        entering = amount * self.matrix
        freed = entering[:, leaving]
        felt = freed != 0
        if len(self.indicators):
            members = self.indicators @ counts
            # These close when their runs leave, unless those move within them.
            last = self.indicators[members == amount]
            closing = self.indicator_matrix[:, None, members == amount] * last[:, leaving].T
            totals += self.indicator_matrix @ (members > 0)
            entering += self.opening - self.indicator_matrix[:, members > 0] @ self.indicators[members > 0]
            freed += closing.sum(axis=2)
            felt |= closing.any(axis=2)
        slack = ROUNDING / 2 * (np.abs(self.matrix) @ counts)
        lower = self.lower - slack
        upper = self.upper + slack
        # One line for each pair of a row and a leaving run that the row feels. The other pairs share the row's line
        # for a run that comes from nowhere, which keeps large sets of small rows cheap.
        rows, sources = felt.nonzero()
        paired = (totals[rows] - freed[rows, sources])[:, None] + entering[rows]
        alone = totals[:, None] + entering
        if len(self.indicators):
            paired += closing[rows, sources] @ last
        paired -= paired.clip(lower[rows, None], upper[rows, None])
        alone -= alone.clip(lower[:, None], upper[:, None])
        weights = np.zeros((len(leaving), len(rows)))
        weights[sources, np.arange(len(rows))] = prices[rows]
        penalty = weights @ np.abs(paired, out=paired) + (~felt.T * prices) @ np.abs(alone, out=alone)
        return (totals < lower) | (totals > upper), penalty


def _counts_runs(matrix: Any) -> Array:
    """Which rows have a 1 for every candidate."""
    return (row_minima(matrix) == 1) & (row_sizes(matrix) == 1)
