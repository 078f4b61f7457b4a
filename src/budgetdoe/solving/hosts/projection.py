"""What a host asks of one design, as an ordinary problem that the accelerators can solve.

A row that also holds other variables still limits the counts, through those variables' bounds. So every answer of the
host gives a feasible design of the projected problem, whose bound therefore holds for the host. The projection is
exact once the other variables are fixed.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from budgetdoe.accelerators import tuning
from budgetdoe.backends.matrix_form import MatrixForm, placed, reach
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.inputs import Array
from budgetdoe.problem.constraints import Constraint, LinearConstraint
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.linear import Bounds, Row
from budgetdoe.solving.hosts.host import Host, Part
from budgetdoe.solving.hosts.lifting import variant
from budgetdoe.solving.hosts.links import rows_with_indicators
from budgetdoe.solving.preparing import prepare

CHAIN = 3  # equations are followed this far, as from a bill to an amount spent to the counts
NOISE = 1e-9  # a coefficient of a sum of rows that is this small beside its terms has cancelled
SUM_SLACK = 1e-7  # of the size of such a sum, by which its limit is loosened to make up for that


class Demands(NamedTuple):
    """lower <= matrix @ counts <= upper and least <= counts <= most, with a variance of at most `cap`."""

    matrix: Any
    lower: Array
    upper: Array
    names: tuple[str, ...]
    least: Array
    most: Array
    cap: float
    with_indicators: tuple[Row, ...] = ()

    def problem(self, part: Part) -> Problem:
        """The part's problem with these constraints too, each under its name."""
        limits = enumerate(zip(self.names, self.lower, self.upper, strict=True))
        rows = [LinearConstraint(self.matrix[[row]], lower, upper, name=name) for row, (name, lower, upper) in limits]
        added: list[Constraint] = [*rows, *self._others(part)]
        own = part.compiled.problem
        return replace(own, constraints=[*own.constraints, *added]) if added else own

    def compiled(self, part: Part) -> CompiledProblem:
        """Raises `Infeasible` or `NotEstimable` if they plainly leave no design."""
        rows = [LinearConstraint(self.matrix, self.lower, self.upper)] if len(self.names) else []
        problem = variant(part.compiled.problem, [*rows, *self._others(part)])
        return prepare(problem, integer=part.integer, like=part.compiled)

    def _others(self, part: Part) -> list[Constraint]:
        own = part.compiled.polytope
        others: list[Row | Bounds] = list(self.with_indicators)
        if (self.least > own.least).any() or (self.most < own.most).any():
            others.append(Bounds(self.least, self.most, "bounds on counts"))
        return [lambda runs: others] if others else []


class Projection:
    """The host's rows, with each variable that an equation defines replaced by its definition.

    One more column, `spent`, stands above the objective's costs on everything but the variances.
    """

    def __init__(self, host: Host, least: Array, most: Array) -> None:
        self.host = host
        form, (self.spent,) = replace(host.form, least=least, most=most, cones=(), curves=()).with_columns(1)
        spending = np.append(host.spending, -1)
        whole = form.changed_at(self.spent, costs=1).costs - np.append(host.spending, 0)
        self._ceiling_row = len(form.lower)
        form = form.with_rows(whole[None]).with_rows(spending[None], upper=0)

        self.foreign = form.least < form.most  # the free variables that belong to no design
        self.foreign[self.spent] = False
        for part in host.parts:
            self.foreign[[*part.counts, *part.used, part.variance]] = False
        self._definitions: list[tuple[Any, Array]] = []  # each takes x to matrix @ x + constants
        for _ in range(CHAIN):
            form = self._without_defined(form)
        self.form = form
        self.costs = form.matrix[[self._ceiling_row + 1]].toarray()[0, :-1]  # the spending, once those are replaced
        self._sums: list[tuple[Any, float]] = []

    @property
    def switches(self) -> Array:
        """The columns of the host's own integer variables."""
        return np.flatnonzero(self.foreign & self.form.integer)

    def is_exact(self, part: Part) -> bool:
        """Whether the projection loses nothing: no other variable ties a row of the counts to another row."""
        rows = abs(self.form.matrix).sign()
        shared = self.foreign & (rows.sum(axis=0) > 1)
        shared[part.used] = True
        tied = (rows[:, part.counts].sum(axis=1) > 0) & (rows @ shared > 0)
        return not (tied.any() or rows[:, part.used].nnz or self.host.form.cones or self.host.form.curves)

    def spending(self, x: Array, fixed: Array) -> float | None:
        """What `x` spends. None if that cannot change while the columns `fixed` stay as they are."""
        if not np.delete(self.costs, fixed).any():
            return None
        return self.costs @ x[: len(self.costs)] - self.form.upper[self._ceiling_row + 1]

    def raise_least(self, column: int, least: float) -> None:
        self.form = self.form.changed_at(column, least=max(least, self.form.least[column]))

    def add_sum(self, duals: Array) -> None:
        """Add up the host's rows and its spending, by the duals of a linear program whose first rows they are.

        The other variables cancel in that sum, so it says about the counts what no row says alone (Benders).
        """
        rows = self.host.form
        duals = np.where(rows.matrix[:, self.host.variances].count_nonzero(axis=1), 0, duals[: len(rows.lower)])
        summed = self.host.spending - duals @ rows.matrix
        summed[np.abs(summed) <= NOISE * (np.abs(self.host.spending) + np.abs(duals) @ abs(rows.matrix))] = 0
        sides = duals * np.where(duals > 0, rows.lower, np.where(duals < 0, rows.upper, 0))
        row, limit = sparse.csr_array(np.append(summed, -1.0 * self.host.spending.any())[None]), -sides.sum()
        for matrix, constants in self._definitions:
            row, limit = row @ matrix, limit - (row @ constants)[0]
        if np.count_nonzero(duals) + self.host.spending.any() > 1:
            self._sums = [*self._sums, (row, limit + SUM_SLACK * np.abs(sides).sum())][-tuning.SUMS_KEPT :]

    def demands(
        self, part: Part, ceiling: float, fixed: Array | None = None, x: Array | None = None, spent: float | None = None
    ) -> Demands | None:
        """On a design, if the objective is at most `ceiling`, the columns `fixed` are as in `x` and `spent` is the most
        that is spent. None if the rows cannot then hold."""
        upper = self.form.upper.copy()
        upper[self._ceiling_row] = ceiling - self.form.offset
        form = replace(self.form, upper=upper)
        for row, limit in self._sums:
            form = form.with_rows(row, upper=limit)
        if fixed is not None and x is not None:
            form = form.changed_at(fixed, least=x[fixed], most=x[fixed], integer=False)
        if spent is not None:
            form = form.changed_at(self.spent, most=spent + 1e-12 * abs(spent))
        form = form.with_implied_limits()
        if (form.least > form.most).any():
            return None
        with_indicators, form = rows_with_indicators(form, part)
        found = project(form, part)._replace(with_indicators=tuple(with_indicators))
        # A row on one count is among the limits already, and one that cannot be broken says nothing.
        low, high = reach(found.matrix, found.least, found.most)
        kept = (np.diff(found.matrix.indptr) > 1) & ((low < found.lower) | (high > found.upper))
        return only(found, kept)

    def _without_defined(self, form: MatrixForm) -> MatrixForm:
        """Replace each foreign variable that is alone in an equation. That row then holds the variable's bounds."""
        entries = form.matrix.tocoo()
        own = self.foreign[entries.col] & (entries.data != 0) & (form.lower == form.upper)[entries.row]
        own &= np.bincount(entries.row[own], minlength=len(form.lower))[entries.row] == 1
        columns, first = np.unique(entries.col[own], return_index=True)
        if not len(columns):
            return form
        rows, pivots = entries.row[own][first], entries.data[own][first]
        self.foreign[columns] = False
        solved = placed(sparse.diags_array(1 / pivots), columns, form.width).T  # from those rows to their columns
        kept = sparse.diags_array(1.0 * ~np.isin(np.arange(form.width), columns))
        matrix = sparse.csr_array(kept - solved @ form.matrix[rows] @ kept)
        constants = solved @ form.upper[rows]
        self._definitions.append((matrix, constants))

        # In an equation's place stand the bounds of its variable, in the sense in which the counts enter.
        lower, upper = form.lower.copy(), form.upper.copy()
        lower[rows], upper[rows] = form.least[columns], form.most[columns]
        others = sparse.diags_array(1.0 * ~np.isin(np.arange(len(lower)), rows)) @ form.matrix
        written = others + sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=form.matrix.shape)
        shift = written @ constants
        return replace(form, matrix=sparse.csr_array(written @ matrix), lower=lower - shift, upper=upper - shift)


def project(form: MatrixForm, part: Part) -> Demands:
    """Each row that holds the part's counts, with the other variables at whichever bounds leave it the most room."""
    form = form.only_rows(form.matrix[:, part.counts].count_nonzero(axis=1) > 0)
    others = form.fixed(part.counts, 0)
    low, high = reach(form.matrix, others.least, others.most)
    matrix = sparse.csr_array(form.matrix[:, part.counts])
    least, most = form.least[part.counts].clip(0), form.most[part.counts]
    found = Demands(matrix, form.lower - high, form.upper - low, form.names, least, most, form.most[part.variance])
    return only(found, (found.lower > -math.inf) | (found.upper < math.inf))


def rows_on_counts_alone(form: MatrixForm, part: Part) -> Demands:
    """The host's rows that hold nothing but the part's counts, and have names of their own."""
    uses = Counter(form.names)
    alone = form.matrix[:, part.counts].count_nonzero(axis=1) == form.matrix.count_nonzero(axis=1)
    found = project(form.only_rows(alone & np.array([uses[name] == 1 for name in form.names], dtype=bool)), part)
    return found._replace(least=part.compiled.polytope.least, most=part.compiled.polytope.most)


def only(demands: Demands, kept: Array) -> Demands:
    rows = np.flatnonzero(kept)
    names = tuple(demands.names[row] for row in rows)
    return demands._replace(
        matrix=demands.matrix[rows], lower=demands.lower[rows], upper=demands.upper[rows], names=names
    )
