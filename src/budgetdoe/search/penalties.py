"""How far each exchange would break the constraints, at prices that rise while a constraint stays broken."""

from __future__ import annotations

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.problem.rules import ROUNDING
from budgetdoe.search.program import Program

ADAPT = 1.3


class Penalties:
    def __init__(self, program: Program) -> None:
        rules = self.rules = program.problem.rules
        self.floors = [floor.padded(1e-7) for floor in program.floors.values()]
        # An exact run count is kept by the moves themselves, unless groups must be emptied and refilled.
        counting = (rules.lower == rules.upper) & (rules.matrix == 1).all(axis=1) & (not len(rules.groups))
        self.fixed_count = bool(counting.any())
        self.rows = np.flatnonzero(~counting)
        self.switches = rules.switches[self.rows]
        self.lower, self.upper = rules.lower[self.rows], rules.upper[self.rows]
        # Exact sizes for disjoint sets, such as blocks, can be kept by moves within each set. They get a firm price.
        sets = rules.matrix[self.rows[self.lower == self.upper]]
        disjoint = np.isin(sets, (0, 1)).all() and sets.sum(axis=0).max(initial=0) <= 1
        self.firm = np.append(
            (self.lower == self.upper) & ~self.switches.any(axis=1) & disjoint, [False] * len(self.floors)
        ).astype(bool)
        depth = np.count_nonzero(rules.matrix[:, :1000][self.rows]) / min(rules.size, 1000) + bool(len(rules.groups))
        self.move_cost = 6e-9 * depth + 2e-8 * len(self.floors)
        self.overhead = (
            3e-5 * bool(len(self.rows))
            + 5e-9 * len(self.rows) * min(rules.size, 600)
            + 4e-5 * (len(self.floors) + bool(len(rules.groups)))
        )

    def reset(self, universe: Array, counts: Array) -> None:
        """Start each price at what a typical run is worth."""
        runs = max(counts.sum(), 1)
        sizes = np.abs(self.rules.matrix[self.rows][:, universe])
        typical = np.maximum(
            sizes @ counts / np.maximum((sizes > 0) @ counts, 1), np.abs(self.switches).max(axis=1, initial=0)
        )
        self.usual = np.append(
            1 / runs / np.where(typical > 0, typical, sizes.max(axis=1, initial=1e-100)), np.ones(len(self.floors))
        )
        self.usual[self.firm] *= 100
        self.prices, self.lowest = self.usual.copy(), np.where(self.firm, self.usual, self.usual / 30)

    def focus(self, index: Array) -> None:
        """Look only at these candidates, the last of which is the blank."""
        self.matrix = self.rules.matrix[:, index][self.rows] * (index >= 0)
        self.groups = 1.0 * self.rules.groups[:, index] * (index >= 0)
        self.parts = [floor.take(index) for floor in self.floors]

    def batches(self, counts: Array) -> Array:
        """Numbers of runs worth moving together: those at one candidate now, and any minimum batch."""
        sizes = np.append(counts, -self.switches[np.isin(self.matrix, (0, 1)).all(axis=1)]).round()
        return np.unique(sizes[sizes > 1])

    def after(self, counts: Array, leaving: Array, *, adapt: bool, amount: int = 1) -> tuple[bool, Array | None]:
        """Whether `counts` are feasible, and the priced violation after each exchange (None if nothing can break)."""
        if not len(self.prices):
            return True, None
        totals, entering, freed = self.matrix @ counts, amount * self.matrix, amount * self.matrix[:, leaving]
        slack = ROUNDING / 2 * (np.abs(self.matrix) @ counts)
        if len(self.groups):
            members = self.groups @ counts
            last = self.groups[
                members == amount
            ]  # groups that close when their last runs leave, unless those move within them
            totals = totals + self.switches @ (members > 0)
            entering = entering + self.switches[:, members == 0] @ self.groups[members == 0]
            closing = self.switches[:, None, members == amount] * last[:, leaving].T
            freed = freed + closing.sum(axis=2)
        lower, upper = self.lower - slack, self.upper + slack
        prices = (self.prices if adapt or amount > 1 else self.usual)[: len(totals)]
        # One term for each pair of a row and a leaving run that the row feels. All other pairs share the row's term
        # for a run that comes from nowhere, which keeps large sets of small rows cheap.
        felt = freed != 0
        if len(self.groups):
            felt |= closing.any(axis=2)
        rows, sources = felt.nonzero()
        after = (totals[rows] - freed[rows, sources])[:, None] + entering[rows]
        if len(self.groups):
            after += closing[rows, sources] @ last
        alone = totals[:, None] + entering
        after -= after.clip(lower[rows, None], upper[rows, None])
        alone -= alone.clip(lower[:, None], upper[:, None])
        weights = np.zeros((len(leaving), len(rows)))
        weights[sources, np.arange(len(rows))] = prices[rows]
        penalty = weights @ np.abs(after, out=after) + (~felt.T * prices) @ np.abs(alone, out=alone)
        broken = list((totals < lower) | (totals > upper))
        for part, price in zip(self.parts, self.prices[len(totals) :], strict=True):
            loss, changes = part.exchanges(counts, leaving)
            penalty += price * (changes + (loss - 1e-9)).clip(0)
            broken.append(loss > 1e-9)
        if adapt:
            self.prices = (self.prices * np.where(broken, ADAPT, 1 / ADAPT)).clip(self.lowest, self.usual * 1e4)
        return not any(broken), penalty
