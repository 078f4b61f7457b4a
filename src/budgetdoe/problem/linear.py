"""The language of constraints: linear rows over the run counts, as plain data that every route can compile."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, as_names, check_order, check_size, column, group_numbers, number, per_row

if TYPE_CHECKING:
    import pandas as pd

Values = ArrayLike  # a number, one number for each candidate, or a column's name


@dataclass(frozen=True, eq=False)
class Subset:
    """Some candidates, by their places in rising order. Unlike masks, thousands of these take little room."""

    places: Array


Where = ArrayLike | Mapping[str, Any] | Subset | None


@dataclass(frozen=True, eq=False)
class Entries:
    """A vector of `size` numbers that is zero except at `places`. It adds and scales like any other."""

    places: Array
    values: Array
    size: int

    __array_ufunc__ = None  # so that NumPy vectors defer to the reflected operators

    def __add__(self, other: Coefficients) -> Coefficients:
        if isinstance(other, Entries):
            places, inverse = np.unique(np.append(self.places, other.places), return_inverse=True)
            return Entries(places, np.bincount(inverse, np.append(self.values, other.values)), self.size)
        if is_zero(other):
            return self
        return np.bincount(self.places, self.values, self.size) + other

    def __mul__(self, factor: float) -> Entries:
        return Entries(self.places, self.values * factor, self.size)

    __radd__ = __add__


Coefficients = Array | Entries | float  # one for each candidate, or one for all


def is_zero(coefficients: Coefficients) -> bool:
    return isinstance(coefficients, float) and coefficients == 0


@dataclass(frozen=True, eq=False)
class Total:
    """coefficients · counts + Σ weight × [any run in the subset] + constant. Comparing one gives a `Row`."""

    coefficients: Coefficients = 0.0
    indicators: tuple[tuple[Subset, float], ...] = ()
    constant: float = 0.0

    __array_ufunc__ = None  # so that NumPy scalars defer to the reflected operators

    def __add__(self, other: Total | float) -> Total:
        if not isinstance(other, Total):
            return replace(self, constant=self.constant + number(other, "a constraint's limit or constant"))
        coefficients = self.coefficients + other.coefficients
        return Total(coefficients, self.indicators + other.indicators, self.constant + other.constant)

    def __mul__(self, factor: float) -> Total:
        if isinstance(factor, Total):
            raise InputError("a product of two totals is not linear. Multiply a total by numbers only.")
        factor = number(factor, "a constraint's multiplier")
        indicators = tuple((subset, weight * factor) for subset, weight in self.indicators)
        return Total(self.coefficients * factor, indicators, self.constant * factor)

    def __truediv__(self, divisor: float) -> Total:
        if isinstance(divisor, Total) or divisor == 0:
            raise InputError("a total can be divided by a non-zero number only. Write a / b <= c as a <= c * b.")
        return self * (1 / divisor)

    def __neg__(self) -> Total:
        return self * -1

    def __sub__(self, other: Total | float) -> Total:
        return self + -other

    def __rsub__(self, other: float) -> Total:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __le__(self, other: Total | float) -> Row:
        return (self - other).between(None, 0)

    def __ge__(self, other: Total | float) -> Row:
        return (self - other).between(0, None)

    def __eq__(self, other: Total | float) -> Row:  # type: ignore[override]
        return (self - other).between(0, 0)

    def __lt__(self, other: object) -> Row:
        raise InputError("a constraint cannot be strict. Use <=, >= or ==.")

    __gt__ = __lt__

    def between(self, lower: float | None, upper: float | None) -> Row:
        """lower <= self <= upper, where None is no limit."""
        low = -math.inf if lower is None or lower == -math.inf else number(lower, "the lower limit")
        high = math.inf if upper is None or upper == math.inf else number(upper, "the upper limit")
        return Row(self.coefficients, self.indicators, low - self.constant, high - self.constant)


@dataclass(frozen=True, eq=False)
class Row:
    """One linear limit on the runs. Make it by comparing totals from `Runs`, with `<=`, `>=` or `==`.

    It stands for lower <= coefficients · counts + Σ weight × [any run in the subset] <= upper.

    Attributes:
        coefficients: One for each candidate.
        indicators: Each subset of the candidates, with its weight.
        lower: The lower limit, which may be infinite.
        upper: The upper limit, likewise.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> def few(runs):
        ...     return (runs.total() <= 6).named("oven space")
        >>> list(bd.solve(bd.Problem({"x": [-1, 1]}, "x", constraints=[few])).usage)
        ['oven space']
    """

    coefficients: Coefficients
    indicators: tuple[tuple[Subset, float], ...]
    lower: float
    upper: float
    name: str | None = None

    def named(self, name: str) -> Row:
        """Label the row.

        Args:
            name: Its label in messages and in `Design.usage`.

        Returns:
            A copy with that name.
        """
        return replace(self, name=name)

    def __bool__(self) -> bool:
        raise InputError("a row is not true or false. Write `a <= total <= b` as `total.between(a, b)`.")


@dataclass(frozen=True, eq=False)
class Bounds:
    """Limits on each candidate's own count: a row apiece, held as two vectors."""

    lower: Array
    upper: Array
    name: str | None = None


class Runs:
    """The handle that a constraint of your own is given, from which it builds totals and rows.

    Wherever a method takes `where`, that is a condition such as "dose > 2", a mapping such as {"site": "north"}, or a
    mask. None means every candidate.

    Attributes:
        size: The number of candidates.

    Examples:
        >>> table = {"site": ["north", "north", "south"], "x": [-1, 1, 1], "cost": [1, 2, 3]}
        >>> def limits(runs):
        ...     yield runs.total("cost") <= 12
        ...     yield runs.each(at_most=3)
        ...     yield runs.total(where="x < 0") >= 3 * runs.any({"site": "south"})
        >>> bd.solve(bd.Problem(table, "x", constraints=[limits])).counts.tolist()
        [3, 3, 1]
        >>> def looks(runs):
        ...     print(len(runs.table), runs.values("cost"), runs.mask("x > 0"))
        ...     print(runs.levels("site")["site = north"], list(runs.subsets("site")))
        ...     return runs.total() <= 4
        >>> problem = bd.Problem(table, "x", constraints=[looks])
        3 [1. 2. 3.] [False  True  True]
        [ True  True False] ['site = north', 'site = south']
    """

    def __init__(self, size: int, table: Callable[[], pd.DataFrame], labelled: object = None) -> None:
        self.size = size
        self._table = table
        self._labelled = labelled  # the candidates as given, if their index means something

    @property
    def table(self) -> pd.DataFrame:
        """The candidates, as a DataFrame."""
        return self._table().copy(deep=False)

    def total(self, of: Values = 1, where: Where = None) -> Total:
        """The sum of some quantity over the runs made.

        Args:
            of: A number, one for each candidate, or a column's name. By default the runs are counted.
            where: The candidates to sum over.

        Returns:
            A total. Totals add, subtract and scale by numbers, and comparing one makes a `Row`.
        """
        values = self.values(of)
        if where is None:
            return Total(values)
        places = self._subset(where).places
        return Total(Entries(places, values[places], self.size))

    def any(self, where: Where = None) -> Total:
        """Whether any run is made among some candidates. It needs whole runs.

        Args:
            where: The candidates.

        Returns:
            A total that is 1 if so, and otherwise 0.
        """
        return Total(indicators=((self._subset(where), 1.0),))

    def each(self, at_least: Values = 0, at_most: Values | None = None, where: Where = None) -> Bounds:
        """Limit the count of every one of some candidates, without a row for each.

        Args:
            at_least: A number, one for each candidate, or a column's name.
            at_most: The same, or None for no limit.
            where: The candidates.

        Returns:
            Limits, which a constraint returns or yields as it would a row.
        """
        lower = self.values(at_least)
        upper = np.broadcast_to(np.inf, self.size) if at_most is None else self.values(at_most)
        if where is None:
            return Bounds(lower, upper)
        chosen = self.mask(where)
        return Bounds(np.where(chosen, lower, 0), np.where(chosen, upper, np.inf))

    def values(self, of: Values, name: str = "the vector") -> Array:
        """Spell out a quantity for every candidate.

        Args:
            of: A number, one for each candidate, or a column's name.
            name: What an error calls it.

        Returns:
            A vector with a number for each candidate.
        """
        if isinstance(of, str):
            return per_row(column(self._table(), of), self.size, f"column {of!r}")
        check_order(of, self._labelled, name)
        return per_row(of, self.size, name)

    def mask(self, where: Where) -> Array:
        """Say which candidates are meant.

        Args:
            where: A condition, a {column: value or values} mapping or a mask.

        Returns:
            A vector with true or false for each candidate.
        """
        if where is None:
            return np.ones(self.size, dtype=bool)
        if isinstance(where, Subset):
            return np.bincount(where.places, minlength=self.size) > 0
        if isinstance(where, Mapping):
            return np.logical_and.reduce([self.mask(None), *(self._matches(*pair) for pair in where.items())])
        if isinstance(where, str):
            from budgetdoe.problem.expressions import Expression

            where = Expression(where).evaluate(self._table())
        check_order(where, self._labelled, "`where`")
        mask = np.array(where)
        if mask.dtype != bool or mask.shape != (self.size,):
            raise InputError(
                f"`where` must give true or false for each of the {self.size} candidates, but it gives "
                f"{mask.dtype} values of shape {mask.shape}. Write a condition such as 'x > 0'."
            )
        return mask

    def levels(self, by: str | Sequence[str] | None, where: Where = None) -> dict[str, Array]:
        """Group the candidates by their values.

        Args:
            by: A column or columns. With None, each candidate is a level.
            where: The candidates to group.

        Returns:
            A mask for each distinct value, under a label such as "site = north".
        """
        subsets = self.subsets(by, where)
        remedy = "Use `runs.subsets`, whose values serve as `where` too"
        check_size(len(subsets), self.size, "a mask for each level", remedy)
        return {label: self.mask(subset) for label, subset in subsets.items()}

    def subsets(self, by: str | Sequence[str] | None, where: Where = None) -> dict[str, Subset]:
        """The same as `levels`, in little memory when there are thousands.

        Args:
            by: As for `levels`.
            where: As for `levels`.

        Returns:
            For each label, a subset that serves as a `where` but is not a mask.
        """
        chosen = self._subset(where).places
        names = [] if by is None else as_names(by)
        if not names:
            return {f"candidate {place}": Subset(chosen[at : at + 1]) for at, place in enumerate(chosen.tolist())}
        codes = group_numbers(self._table(), map(str, names))[chosen]
        order = codes.argsort(kind="stable")
        starts = np.unique(codes[order], return_index=True)[1]
        firsts = chosen[order[starts]]
        words = [[f"{name} = {value}" for value in self._table()[name].iloc[firsts].array] for name in names]
        members = np.split(chosen[order], starts[1:])
        return {", ".join(label): Subset(places) for *label, places in zip(*words, members, strict=False)}

    def _subset(self, where: Where) -> Subset:
        return where if isinstance(where, Subset) else Subset(np.flatnonzero(self.mask(where)))

    def _matches(self, name: str, wanted: Any) -> Array:
        values = column(self._table(), name)
        mask = np.zeros(self.size, dtype=bool)
        for value in wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]:
            if values.dtype.kind == "f" and isinstance(value, int | float):  # 0.3 as typed is 0.1 * 3 on a grid
                found = np.isclose(values, value, rtol=1e-9, atol=0 if value else 1e-15 * values.abs().max())
            else:
                found = (values == value).to_numpy(dtype=bool, na_value=False)
            if not found.any():
                seen = ", ".join(map(str, values.unique()[:10]))
                raise InputError(f"no candidate has {name} = {value!r}. Its values include: {seen}.")
            mask |= found
        return mask
