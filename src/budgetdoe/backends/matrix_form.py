"""The solver's copy of a model: plain arrays, whichever library the model was written in."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from budgetdoe.inputs import Array

LIMIT_PASSES = 8  # over the rows, when working out what they imply for each variable
ROUNDING = 1e-13  # of the size of a row's terms


class Cones(NamedTuple):
    """Cones of one kind and size. Each holds `size` consecutive entries of matrix @ x + offset."""

    kind: Literal["second order", "exponential", "power", "semidefinite"]
    size: int
    matrix: Any
    offset: Array
    exponents: Sequence[float] = ()  # of power cones


class Curve(NamedTuple):
    """lower <= function(x[columns]) <= upper. The function takes numbers, or Pyomo expressions."""

    name: str
    columns: Array
    function: Callable[[list[Any]], Any]
    lower: float
    upper: float
    is_scaled: bool = False  # already, by whoever wrote it
    is_objective: bool = False  # then the function is a nonlinear objective less the last column, which is its height


@dataclass(frozen=True, eq=False, kw_only=True)
class MatrixForm:
    """Minimise costs · x + offset over least <= x <= most and lower <= matrix @ x <= upper.

    A cvxpy model's nonlinear constraints are `cones`, and a Pyomo model's are `curves`.
    """

    costs: Array
    offset: float = 0.0
    least: Array
    most: Array
    integer: Array
    units: Array  # the usual size of each continuous variable, or NaN where only its rows can tell
    matrix: Any  # sparse, by rows
    lower: Array
    upper: Array
    names: tuple[str, ...]  # of the rows
    cones: tuple[Cones, ...] = ()
    curves: tuple[Curve, ...] = ()

    def __post_init__(self) -> None:
        self.matrix.sum_duplicates()  # SciPy would otherwise sort it later, in place, while copies share its indices

    @property
    def width(self) -> int:
        return len(self.costs)

    def objective(self, x: Array) -> float:
        return float(self.costs @ x[: self.width] + self.offset)

    def raise_heights(self, x: Array) -> None:
        """Set the variable that stands for a nonlinear objective to that objective's value."""
        for curve in (curve for curve in self.curves if curve.is_objective):
            x[curve.columns[-1]] = curve.function([*x[curve.columns[:-1]].tolist(), 0.0])

    def rounded(self, x: Array) -> Array:
        return np.where(self.integer, np.round(x), np.clip(x, self.least, self.most)) + 0  # never -0

    def relaxed(self) -> MatrixForm:
        """With no variable an integer."""
        return replace(self, integer=np.zeros(self.width, dtype=bool), units=np.where(self.integer, 1, self.units))

    def changed_at(self, columns: ArrayLike, **values: ArrayLike) -> MatrixForm:
        """With new costs, least, most, integer or units for some of the variables."""
        changes: dict[str, Any] = {name: getattr(self, name).copy() for name in values}
        for name, value in values.items():
            changes[name][columns] = value
        return replace(self, **changes)

    def fixed(self, columns: ArrayLike, values: ArrayLike) -> MatrixForm:
        return self.changed_at(columns, least=values, most=values)

    def with_columns(
        self, count: int, least: float = -math.inf, most: float = math.inf, *, integer: bool = False
    ) -> tuple[MatrixForm, Array]:
        """With new variables of a size near one, and their columns."""
        added = {"costs": 0.0, "least": least, "most": most, "integer": integer, "units": 1.0}
        changes: dict[str, Any] = {name: np.append(getattr(self, name), [new] * count) for name, new in added.items()}
        changes["integer"] = changes["integer"].astype(bool)
        form = replace(self, matrix=widened(self.matrix, self.width + count), **changes)
        return form, np.arange(self.width, form.width)

    def with_rows(
        self, matrix: Any, lower: ArrayLike = -math.inf, upper: ArrayLike = math.inf, names: Sequence[str] = ()
    ) -> MatrixForm:
        """`matrix` may leave out the last columns."""
        count = matrix.shape[0]
        return replace(
            self,
            matrix=sparse.vstack([self.matrix, widened(matrix, self.width)], format="csr"),
            lower=np.append(self.lower, np.broadcast_to(lower, count)),
            upper=np.append(self.upper, np.broadcast_to(upper, count)),
            names=self.names + (tuple(names) or ("",) * count),
        )

    def only_rows(self, kept: Array) -> MatrixForm:
        index = np.flatnonzero(kept)
        names = tuple(self.names[row] for row in index)
        return replace(self, matrix=self.matrix[index], lower=self.lower[index], upper=self.upper[index], names=names)

    def with_implied_limits(self) -> MatrixForm:
        """Each variable can at most use what a row has left when all the others use the least that they can."""
        least, most = self.least.copy(), self.most.copy()
        # Each finite side of a row, as: signed · x <= limit.
        signed = sparse.vstack([self.matrix[self.upper < math.inf], -self.matrix[self.lower > -math.inf]]).tocoo()
        limits = np.append(self.upper[self.upper < math.inf], -self.lower[self.lower > -math.inf])
        signed.eliminate_zeros()
        rows, columns, rising = signed.row, signed.col, signed.data > 0
        for _ in range(LIMIT_PASSES):
            before = np.append(least, most)
            lowest = signed.data * np.where(rising, least[columns], most[columns])
            unlimited = np.isinf(lowest)
            lowest[unlimited] = 0
            total, size, open_ends = (np.bincount(rows, part, len(limits)) for part in (lowest, abs(lowest), unlimited))
            room = (limits - total + ROUNDING * (size + np.abs(limits)))[rows] + lowest
            reach = np.where(open_ends[rows] > unlimited, math.inf, room) / signed.data
            np.minimum.at(most, columns[rising], reach[rising])
            np.maximum.at(least, columns[~rising], reach[~rising])
            least = np.where(self.integer, np.ceil(least) + 0, least)
            most = np.where(self.integer, np.floor(most), most)
            if np.allclose(before, np.append(least, most), rtol=1e-6, atol=0):
                break
        return replace(self, least=least, most=most)


def widened(matrix: Any, width: int) -> Any:
    """A sparse matrix by rows, with empty columns added on the right."""
    matrix = sparse.csr_array(matrix)
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], width))


def placed(matrix: Any, columns: Array, width: int) -> Any:
    """A sparse matrix of `width` columns, of which `columns` hold those of `matrix`."""
    entries = sparse.coo_array(matrix)
    return sparse.csr_array((entries.data, (entries.row, columns[entries.col])), shape=(entries.shape[0], width))


def reach(matrix: Any, least: Array, most: Array) -> tuple[Array, Array]:
    """The least and the most that each row can be."""
    rising, falling = matrix.maximum(0), matrix.minimum(0)
    return rising @ least + falling @ most, rising @ most + falling @ least
