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
        # An exact run count is kept by the moves themselves.
        counting = (rules.lower == rules.upper) & (rules.matrix == 1).all(axis=1) & ~rules.switches.any(axis=1)
        self.fixed_count = bool(counting.any())
        self.rows = np.flatnonzero(~counting)
        self.switches = rules.switches[self.rows]
        self.lower, self.upper = rules.lower[self.rows], rules.upper[self.rows]
        self.move_cost = 3e-9 * len(self.rows) + 2e-8 * len(self.floors)
        self.overhead = (
            3e-5 * bool(len(self.rows)) + 1e-5 * len(self.rows) + 4e-5 * (len(self.floors) + bool(len(rules.groups)))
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
        self.prices = self.usual.copy()

    def focus(self, index: Array) -> None:
        """Look only at these candidates, the last of which is the blank."""
        self.matrix = self.rules.matrix[:, index][self.rows] * (index >= 0)
        self.groups = 1.0 * self.rules.groups[:, index] * (index >= 0)
        self.parts = [floor.take(index) for floor in self.floors]

    def after(self, counts: Array, leaving: Array, *, adapt: bool) -> tuple[bool, Array | None]:
        """Whether `counts` are feasible, and the priced violation after each exchange (None if nothing can break)."""
        if not len(self.prices):
            return True, None
        totals, entering, freed = self.matrix @ counts, self.matrix, self.matrix[:, leaving]
        slack = ROUNDING / 2 * (np.abs(self.matrix) @ counts)
        if len(self.groups):
            members = self.groups @ counts
            last = self.groups[members == 1]  # groups that close when their one run leaves, unless it moves within them
            totals = totals + self.switches @ (members > 0)
            entering = entering + self.switches[:, members == 0] @ self.groups[members == 0]
            closing = self.switches[:, None, members == 1] * last[:, leaving].T
            freed = freed + closing.sum(axis=2)
        lower, upper = self.lower - slack, self.upper + slack
        penalty = np.zeros((len(leaving), len(counts)))
        for row, price in enumerate((self.prices if adapt else self.usual)[: len(totals)]):
            after = np.add.outer(totals[row] - freed[row], entering[row])
            if len(self.groups) and closing[row].any():
                after += closing[row] @ last
            after -= after.clip(lower[row], upper[row])
            penalty += price * np.abs(after, out=after)
        broken = list((totals < lower) | (totals > upper))
        for part, price in zip(self.parts, self.prices[len(totals) :], strict=True):
            loss, changes = part.exchanges(counts, leaving)
            penalty += price * (changes + (loss - 1e-9)).clip(0)
            broken.append(loss > 1e-9)
        if adapt:
            self.prices = (self.prices * np.where(broken, ADAPT, 1 / ADAPT)).clip(self.usual / 30, self.usual * 1e4)
        return not any(broken), penalty
