"""A mixed-integer linear program as arrays: its scaling, its feasibility check and its export."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.core as pyo

from budgetdoe.inputs import Array

SPREAD = 2.0**20  # the most by which a row's largest coefficient may exceed its scale
LIFT = 2.0**7  # rows of integers are this much larger, so that a solver's presolve does not take cheap runs for noise


@dataclass(frozen=True, eq=False, kw_only=True)
class MatrixForm:
    """Minimise costs · x + offset over least ≤ x ≤ most and lower ≤ Ax ≤ upper, with A[rows, columns] = entries."""

    sign: int  # -1 if the user's objective is the negative of this one, maximised
    costs: Array
    offset: float
    least: Array
    most: Array
    integer: Array
    names: list[str]
    rows: Array
    columns: Array
    entries: Array
    lower: Array
    upper: Array

    def objective(self, x: Array) -> float:
        return float(self.costs @ x + self.offset)

    def rounded(self, x: Array) -> Array:
        return np.where(self.integer, np.round(x), np.clip(x, self.least, self.most))

    def admits(self, x: Array) -> bool:
        return bool(((self.least <= x) & (x <= self.most)).all()) and not self._broken(x)[0].any()

    def tightened(self, x: Array, margin: float) -> MatrixForm:
        """This program with each inequality that `x` breaks moved inwards, by `margin` of the size of its terms."""
        side, size = self._broken(x)
        step = np.minimum(margin * size, self.upper - self.lower)
        return replace(self, lower=self.lower + step * (side < 0), upper=self.upper - step * (side > 0))

    def normalised(self) -> tuple[MatrixForm, Array, float]:
        """The same program in numbers near one, with the units of its variables and of its objective."""
        units = self._units()
        costs = np.abs(self.costs * units)
        worth = float(_divisor(costs[costs > 0].min(initial=math.inf), costs.max(initial=0)))
        form = replace(self, costs=self.costs * units / worth, offset=self.offset / worth)
        form = replace(form, least=self.least / units, most=self.most / units)
        form = replace(form, entries=self.entries * units[self.columns])
        return form._with_scaled_rows(), units, worth

    def to_pyomo(self, names: list[str]) -> Any:
        model = pyo.ConcreteModel()
        model.x = pyo.Var(names)
        x = list(model.x.values())
        for variable, least, most, integer in zip(x, self.least, self.most, self.integer, strict=True):
            variable.bounds, variable.domain = (least, most), pyo.Integers if integer else pyo.Reals

        def total(columns: Array, weights: Array) -> Any:
            terms = [weight * x[column] for column, weight in zip(columns.tolist(), weights.tolist(), strict=True)]
            return sum(terms or [0 * x[0]])

        used = np.flatnonzero(self.costs)
        cost = total(used, self.sign * self.costs[used]) + self.sign * self.offset
        model.objective = pyo.Objective(expr=cost, sense=self.sign)
        model.row = pyo.Constraint(self.names)
        starts = self.starts()
        for row, name in enumerate(self.names):
            if math.isfinite(self.lower[row]) or math.isfinite(self.upper[row]):
                part = slice(starts[row], starts[row + 1])
                model.row[name] = self.lower[row], total(self.columns[part], self.entries[part]), self.upper[row]
        return model

    def write(self, path: Path, names: list[str]) -> None:
        from pyomo.repn.plugins import load

        load()
        self._with_scaled_rows().to_pyomo(names).write(str(path), io_options={"symbolic_solver_labels": True})

    def starts(self) -> Array:
        return np.searchsorted(self.rows, np.arange(len(self.names) + 1))

    def _largest(self, values: Array) -> Array:
        """The largest magnitude in each row, of one value for each entry."""
        largest = np.zeros(len(self.names))
        np.maximum.at(largest, self.rows, np.abs(values))
        return largest

    def _limit(self) -> Array:
        """The smaller non-zero side of each row in magnitude, or infinity."""
        sides = np.abs([self.lower, self.upper])
        return np.where(sides > 0, sides, math.inf).min(axis=0)

    def _with_scaled_rows(self) -> MatrixForm:
        largest, limit = self._largest(self.entries), self._limit()
        largest = np.where(largest > 0, largest, limit)
        smallest = np.full(len(self.names), math.inf)
        np.minimum.at(smallest, self.rows, np.where(self.entries == 0, math.inf, np.abs(self.entries)))
        mixed = self._largest(1.0 * ~self.integer[self.columns]) > 0
        # A row of integers keeps its least coefficient in sight, as that of n in n ≤ 1e15·z.
        scale = np.where(mixed, _divisor(limit, largest), _divisor(np.minimum(limit, 2**30 * smallest), largest) / LIFT)
        entries = self.entries / scale[self.rows]
        return replace(self, entries=entries, lower=self.lower / scale, upper=self.upper / scale)

    def _units(self) -> Array:
        """One for each variable, except a continuous one whose rows put it far from one, such as a sum of FLOPs."""
        limit = self._limit()
        exponents, known = np.zeros(len(self.costs)), self.integer.copy()
        while not known.all():
            size = self._largest(self.entries * (known * 2**exponents)[self.columns])
            size = np.where(size > 0, size, np.where(np.isfinite(limit), limit, 0))[self.rows]
            telling = ~known[self.columns] & (size > 0) & (self.entries != 0)
            if not telling.any():
                break
            counts = np.bincount(self.columns[telling], minlength=len(known))
            suggested = np.log2(size[telling] / np.abs(self.entries[telling]))
            totals = np.bincount(self.columns[telling], suggested, len(known))
            exponents += np.round(totals / np.maximum(counts, 1))
            known |= counts > 0
        return 2 ** np.where(2 ** np.abs(exponents) > SPREAD, exponents, 0)

    def _broken(self, x: Array) -> tuple[Array, Array]:
        """For each row, the side that `x` breaks (−1, 0 or 1) and the size of its terms."""
        terms = self.entries * x[self.columns]
        total, size = (np.bincount(self.rows, part, len(self.names)) for part in (terms, np.abs(terms)))
        # Whole numbers may miss by rounding error alone; a continuous variable is no more exact than the solver.
        loose = self._largest(self.entries * (self._units() * ~self.integer)[self.columns])
        slack = np.where(loose > 0, 1e-7 * (size + loose), 1e-13 * size)
        side = (total > self.upper + slack).astype(int) - (total < self.lower - slack)
        return side, np.maximum(size, np.where(size > 0, 0, self._largest(self.entries)))


def _divisor(reference: Array, largest: Array) -> Array:
    """The power of two (so that dividing is exact) nearest `reference` that leaves `largest` between 1 and SPREAD."""
    divisor = np.clip(reference, 2 * largest / SPREAD, largest)
    return 2 ** np.floor(np.log2(np.where((divisor > 0) & (divisor < math.inf), divisor, 1)))
