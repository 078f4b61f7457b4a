"""The built-in constraints. Each is a callable from `Runs` to rows, as a user's own would be."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import finite, number, per_row, positive, whole
from budgetdoe.problem.linear import Bounds, Entries, Row, Runs, Total, Values, Where
from budgetdoe.problem.matrices import each_row, sparse

if TYPE_CHECKING:
    from budgetdoe.criteria.base import Criterion


@dataclass(frozen=True, eq=False)
class Named:
    """`name` labels the constraint in messages and in `Design.usage`."""

    _: KW_ONLY
    name: str | None = None


@dataclass(frozen=True, eq=False)
class RunCount(Named):
    """Exactly `n` runs, or a number within limits.

    Args:
        n: The exact number.
        at_least: The fewest.
        at_most: The most.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> bd.solve(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(6)])).counts.tolist()
        [3, 0, 3]
    """

    n: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    def __call__(self, runs: Runs) -> Row:
        if (self.n is None) == (self.at_least is None and self.at_most is None):
            raise InputError("give either the exact number of runs, or at_least and at_most.")
        limits = (self.at_least, self.at_most) if self.n is None else (self.n, self.n)
        lower, upper = (limit if limit is None else number(limit, "the run count", at_least=0) for limit in limits)
        return runs.total().between(lower, upper).named(self.name or "runs")


@dataclass(frozen=True, eq=False)
class Budget(Named):
    """The runs cost at most a limit. A problem may have several budgets.

    Args:
        cost: Of one run: a number, one for each candidate, or a column's name.
        limit: The most that may be spent.
        setup: A cost paid once for each level of `per` that is used. It needs whole runs.
        per: A column or columns. By default each candidate is its own level.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> table = {"x": [0, 1], "hours": [1, 4]}
        >>> problem = bd.Problem(table, "x", constraints=[bd.Budget("hours", 24)])
        >>> bd.solve(problem).counts.tolist()
        [12, 3]
    """

    cost: Values
    limit: float
    setup: Values | None = None
    per: str | Sequence[str] | None = None

    def __call__(self, runs: Runs) -> Row:
        by_column = isinstance(self.cost, str)
        label = f"the cost column {self.cost!r}" if by_column else "the cost"
        spent = runs.total(positive(runs.values(self.cost, label), label, or_zero=True))
        if self.setup is not None:
            setup = positive(runs.values(self.setup, "the set-up cost"), "the set-up cost", or_zero=True)
            subsets = runs.subsets(self.per)
            for level, members in subsets.items():
                if np.ptp(setup[members.places]) > 0:
                    raise InputError(f"the set-up cost varies within {level}. Give one value for each level.")
            spent += Total(indicators=tuple((members, setup[members.places[0]]) for members in subsets.values()))
        elif self.per is not None:
            raise InputError("`per` says what a set-up cost is paid for. Give `setup` too.")
        limit = number(self.limit, "the budget's limit", at_least=0)
        return (spent <= limit).named(self.name or (str(self.cost) if by_column else "budget"))


@dataclass(frozen=True, eq=False)
class MaxRepeats(Named):
    """No candidate is run more than `k` times.

    Args:
        k: A number, one for each candidate, or a column's name.
        where: The candidates that it applies to, as for `Quota`. By default, all.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> limits = [bd.RunCount(6), bd.MaxRepeats(2)]
        >>> bd.solve(bd.Problem({"x": [-2, -1, 0, 1, 2]}, "x", constraints=limits)).counts.tolist()
        [2, 1, 0, 1, 2]
    """

    k: Values
    where: Where = None

    def __call__(self, runs: Runs) -> Bounds:
        return runs.each(at_most=positive(runs.values(self.k, "k"), "k", or_zero=True), where=self.where)


@dataclass(frozen=True, eq=False)
class Required(Named):
    """Each of these candidates is run.

    Args:
        where: The candidates, as for `Quota`.
        at_least: How often each is run.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> limits = [bd.RunCount(6), bd.Required("x == 0", at_least=2)]
        >>> bd.solve(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=limits)).counts.tolist()
        [2, 2, 2]
    """

    where: Where
    at_least: Values = 1

    def __call__(self, runs: Runs) -> Bounds:
        if not runs.mask(self.where).any():
            raise InputError("`where` matches no candidate. Add the required run to the candidates.")
        return runs.each(at_least=self.at_least, where=self.where)


@dataclass(frozen=True, eq=False)
class Quota(Named):
    """Limits on the runs among some of the candidates.

    Args:
        where: A condition such as "dose > 2", a mapping such as {"site": ["north", "east"]}, or a mask.
        at_least: The lower limit.
        at_most: The upper limit.
        of: A column, whose total over those runs is limited in place of their number.
        share: Whether the limits are fractions of the whole design's total.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> limits = [bd.RunCount(10), bd.Quota("heat > 200", at_most=0.3, share=True)]
        >>> bd.solve(bd.Problem({"heat": [150, 250]}, "heat", constraints=limits)).counts.tolist()
        [7, 3]
    """

    where: Where
    at_least: float | None = None
    at_most: float | None = None
    of: Values | None = None
    share: bool = False

    def __call__(self, runs: Runs) -> Iterator[Row]:
        if self.at_least is None and self.at_most is None:
            raise InputError("give at_least, at_most or both.")
        of = 1 if self.of is None else self.of
        part = runs.total(of, self.where)
        if not self.share:
            yield part.between(self.at_least, self.at_most)
            return
        for limit, compare in ((self.at_least, Total.__ge__), (self.at_most, Total.__le__)):
            if limit is not None:
                if number(limit, "a share", at_least=0) > 1:
                    raise InputError(f"a share lies between 0 and 1, not {limit:g}. Write 25% as 0.25.")
                yield compare(part, limit * runs.total(of))


@dataclass(frozen=True, eq=False)
class LinearConstraint(Named):
    """lower <= matrix @ counts <= upper. The matrix may be sparse, and a limit None or infinite.

    Args:
        matrix: A row for each limit, and a column for each candidate.
        lower: One number, or one for each row.
        upper: The same.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> as_many = bd.LinearConstraint([[1, -1, 0]], lower=0, upper=0)  # at x = -1 as at x = 0
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(7), as_many])
        >>> bd.solve(problem).counts.tolist()
        [2, 2, 3]
    """

    matrix: Any
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None

    def __call__(self, runs: Runs) -> Iterator[Row]:
        if self.lower is None and self.upper is None:
            raise InputError("give a lower limit, an upper limit or both.")
        if hasattr(self.matrix, "toarray"):
            matrix = sparse(self.matrix.reshape(-1, self.matrix.shape[-1]), copy=True)
            matrix.sum_duplicates()
            matrix.data = finite(matrix.data, "the matrix")
        else:
            matrix = np.atleast_2d(finite(self.matrix, "the matrix"))
        if matrix.shape[1:] != (runs.size,):
            raise InputError(f"the matrix has shape {matrix.shape}. Give a column for all {runs.size} candidates.")
        sides = [np.asarray(side, dtype=object) for side in (self.lower, self.upper)]
        for side in sides:
            per_row(np.zeros(side.shape if side.size > 1 else ()), matrix.shape[0], "a limit")
        lower, upper = (np.broadcast_to(side.ravel(), matrix.shape[0]) for side in sides)
        for (places, values), low, high in zip(each_row(matrix), lower, upper, strict=True):
            yield Total(values if isinstance(places, slice) else Entries(places, values, runs.size)).between(low, high)


@dataclass(frozen=True, eq=False)
class MaxLevels(Named):
    """At most `k` distinct values of the columns `by` are used, overall or within each level of `within`.

    Args:
        by: A column or columns.
        k: The most levels that may be used.
        within: A column or columns.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> table = bd.grid(oven=[180, 200, 240], x=[0, 1])
        >>> limits = [bd.RunCount(4), bd.MaxLevels("oven", 1)]
        >>> bd.solve(bd.Problem(table, "x", constraints=limits)).runs["oven"].nunique()
        1
    """

    by: str | Sequence[str] | None
    k: int
    within: str | Sequence[str] | None = None

    def __call__(self, runs: Runs) -> Iterator[Row]:
        for part in [None] if self.within is None else runs.subsets(self.within).values():
            used = Total(indicators=tuple((members, 1.0) for members in runs.subsets(self.by, part).values()))
            yield used <= whole(self.k, "k")


@dataclass(frozen=True, eq=False)
class MinBatch(Named):
    """A candidate, or a level of the columns `by`, gets no runs or at least `size`.

    Args:
        size: The fewest runs of a level that is used.
        by: A column or columns. By default each candidate is its own level.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> limits = [bd.RunCount(9), bd.MinBatch(3)]
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x + x**2", criterion="A", constraints=limits)
        >>> bd.solve(problem).counts.tolist()
        [3, 3, 3]
    """

    size: int
    by: str | Sequence[str] | None = None

    def __call__(self, runs: Runs) -> Iterator[Row]:
        size = whole(self.size, "size")
        for members in runs.subsets(self.by).values():
            ones = Entries(members.places, np.ones(len(members.places)), runs.size)
            yield Total(ones, ((members, -size),)).between(0, None)


class OneOf:
    """Runs are made in at most one of these groups of candidates.

    Args:
        *groups: Each is a condition, a mapping or a mask, as for `Quota`.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> limits = [bd.RunCount(4), bd.OneOf("x < 0", "x > 0")]
        >>> bd.solve(bd.Problem({"x": [-1, 0, 2]}, "x", constraints=limits)).counts.tolist()
        [0, 2, 2]
    """

    def __init__(self, *groups: Where, name: str | None = None) -> None:
        if len(groups) < 2:
            raise InputError("OneOf needs two or more groups of candidates to choose between.")
        self.groups = groups
        self.name = name

    def __call__(self, runs: Runs) -> Row:
        return sum((runs.any(group) for group in self.groups), Total()) <= 1


@dataclass(frozen=True, eq=False)
class MinEfficiency(Named):
    """The design is at least this efficient under a second criterion. It is the one constraint that is not linear.

    Efficiency is measured against the best relaxed design under the problem's linear constraints.

    Args:
        criterion: The second criterion.
        at_least: An efficiency between 0 and 1.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> limits = [bd.RunCount(12), bd.MinEfficiency("D", 0.99)]
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x + x**2", criterion="A", constraints=limits)
        >>> bd.solve(problem).counts.tolist()  # A alone would give [3, 6, 3]
        [4, 4, 4]
    """

    criterion: Criterion | str
    at_least: float

    def __call__(self, runs: Runs) -> MinEfficiency:
        if number(self.at_least, "the efficiency", above=0) > 1:
            raise InputError(f"an efficiency is at most 1, not {self.at_least:g}. Write 90% as 0.9.")
        return self


Requirement = Row | Bounds | MinEfficiency
Constraint = Callable[[Runs], Requirement | Iterable[Requirement]]
