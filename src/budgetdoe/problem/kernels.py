"""Correlation that falls with the distance between runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, as_names, column, finite, group_numbers, number, per_row, positive, unknown

SHAPES: dict[str, Callable[[Array], Array]] = {
    "exponential": lambda distance: np.exp(-distance),
    "matern32": lambda distance: (1 + 3**0.5 * distance) * np.exp(-(3**0.5) * distance),
    "matern52": lambda distance: (1 + 5**0.5 * distance + 5 / 3 * distance**2) * np.exp(-(5**0.5) * distance),
    "gaussian": lambda distance: np.exp(-(distance**2) / 2),
}


@dataclass(frozen=True, eq=False)
class Kernel:
    """A correlation between runs' errors that falls with their distance. Give it as `noise_covariance`.

    Args:
        over: The column or columns in which the distance d is measured.
        length: The unit of distance: one number, or one for each column.
        shape: "exponential" is exp(-d), which is AR(1) in time. The others are "matern32", "matern52" and "gaussian",
            which is exp(-d²/2).
        nugget: The share of the variance that is each run's own. Smooth shapes on close candidates need some.
        within: Columns, such as a subject, that two runs must agree on to be correlated.

    Examples:
        >>> kernel = bd.Kernel("t", 2)  # exp(-|s - t| / 2) between times s and t
        >>> problem = bd.Problem(bd.grid(t=range(7)), "1", noise_covariance=kernel, constraints=[bd.RunCount(3)])
        >>> bd.solve(problem).runs[kernel.columns]
           t
        0  0
        3  3
        6  6
    """

    over: str | Sequence[str]
    length: ArrayLike
    shape: str = "exponential"
    _: KW_ONLY
    nugget: float = 0.0
    within: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.shape not in SHAPES:
            raise unknown("shape", self.shape, SHAPES)
        if number(self.nugget, "the nugget", at_least=0) > 1:
            raise InputError(f"the nugget is a share of the variance, from 0 to 1, not {self.nugget:g}.")
        positive(per_row(self.length, len(as_names(self.over)), "the kernel's length"), "the kernel's length")

    @property
    def columns(self) -> list[str]:
        """The columns of `over` and `within`. Runs that agree on these are at one site."""
        return [*as_names(self.over), *as_names(self.within)]

    def __call__(self, table: pd.DataFrame) -> Array:
        """The correlation between runs at the rows of `table`."""
        from scipy.spatial.distance import cdist

        points = coordinates(table, self.over) / np.asarray(self.length, dtype=float)
        correlation = (1 - self.nugget) * SHAPES[self.shape](cdist(points, points))
        groups = groups_within(table, self.within)
        correlation *= groups == groups[:, None]
        np.fill_diagonal(correlation, 1)
        return correlation


def coordinates(table: pd.DataFrame, over: str | Sequence[str]) -> Array:
    """The columns that a distance is measured over, as a matrix."""
    if not as_names(over):
        raise InputError("a distance needs a column to be measured over. Name one or several.")
    return np.column_stack([finite(column(table, name), f"column {name!r}") for name in as_names(over)])


def groups_within(table: pd.DataFrame, within: str | Sequence[str]) -> Array:
    """A number for each row, the same for those that agree on the columns `within`."""
    return group_numbers(table, as_names(within)) if len(within) else np.zeros(len(table), dtype=int)
