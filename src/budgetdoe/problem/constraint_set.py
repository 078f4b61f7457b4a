"""A problem's constraints compiled to arrays in the user's units, and the check that every answer must pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.constraints import Constraint, MinEfficiency, Requirement
from budgetdoe.problem.linear import Bounds, Row, Runs, check_rows

ROUNDING = 2e-13  # the relative slack that lets 0.1 + 0.2 <= 0.3 pass
RELAXED_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class ConstraintSet:
    """lower <= matrix @ counts + indicator_matrix @ used <= upper, where `used` has a 0 or 1 for each indicator."""

    names: tuple[str, ...]
    matrix: Array  # rows by candidates
    indicator_matrix: Array  # rows by indicators
    indicators: Array  # indicators by candidates: whether a run there sets the indicator to 1
    lower: Array
    upper: Array
    bounds: dict[str, Bounds]
    efficiencies: dict[str, MinEfficiency]

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def box(self) -> Bounds:
        """The stated limits on each count."""
        lower, upper = np.broadcast_to(0.0, self.size), np.broadcast_to(np.inf, self.size)
        for bounds in self.bounds.values():
            lower = np.maximum(lower, bounds.lower) if bounds.lower.any() else lower
            upper = bounds.upper if upper.min() == np.inf else np.minimum(upper, bounds.upper)
        return Bounds(lower, upper)

    def totals(self, counts: Array) -> tuple[Array, Array]:
        """Each row's value, and the sum of its terms' sizes, which sets the scale of its rounding error."""
        support = np.flatnonzero(counts > 0)
        used = self.indicators[:, support].any(axis=1)
        terms = np.hstack([self.matrix[:, support] * counts[support], self.indicator_matrix[:, used]])
        return terms.sum(axis=1), np.abs(terms).sum(axis=1)

    def broken(self, counts: Array, tolerance: float = ROUNDING) -> list[str]:
        """The names of the linear constraints that `counts` breaks."""
        totals, scale = self.totals(counts)
        outside = np.maximum(self.lower - totals, totals - self.upper) > tolerance * scale
        return [self.names[row] for row in np.flatnonzero(outside)] + [
            name
            for name, bounds in self.bounds.items()
            if (counts * (1 + tolerance) < bounds.lower).any() or (counts * (1 - tolerance) > bounds.upper).any()
        ]

    def only(self, names: Collection[str]) -> ConstraintSet:
        """These constraints alone."""
        kept = np.array([name in names for name in self.names], dtype=bool)
        return replace(
            self,
            names=tuple(name for name in self.names if name in names),
            matrix=self.matrix[kept],
            indicator_matrix=self.indicator_matrix[kept],
            lower=self.lower[kept],
            upper=self.upper[kept],
            bounds={name: bounds for name, bounds in self.bounds.items() if name in names},
        )


def compile_constraints(constraints: Sequence[Constraint], runs: Runs) -> ConstraintSet:
    named: dict[str, Requirement] = {}
    seen: Counter[str] = Counter()
    for constraint in constraints:
        for name, given in _named_rows(constraint, runs):
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = given
            check_rows(len(named), runs.size)
    rows = {name: given for name, given in named.items() if isinstance(given, Row)}
    indicators = {mask.tobytes(): mask for row in rows.values() for mask, _ in row.indicators}
    check_rows(len(indicators), runs.size)
    place = {key: index for index, key in enumerate(indicators)}
    matrix, indicator_matrix = np.empty((len(rows), runs.size)), np.zeros((len(rows), len(indicators)))
    for index, row in enumerate(rows.values()):
        matrix[index] = row.coefficients
        for mask, weight in row.indicators:
            indicator_matrix[index, place[mask.tobytes()]] += weight
    return ConstraintSet(
        tuple(rows),
        matrix,
        indicator_matrix,
        np.array(list(indicators.values()), dtype=bool).reshape(len(indicators), runs.size),
        np.array([row.lower for row in rows.values()], dtype=float),
        np.array([row.upper for row in rows.values()], dtype=float),
        {name: _own(given) for name, given in named.items() if isinstance(given, Bounds)},
        {name: given for name, given in named.items() if isinstance(given, MinEfficiency)},
    )


def _own(bounds: Bounds) -> Bounds:
    """A copy that later changes to the user's vectors cannot reach. One number for all stays one number."""

    def copied(side: Array) -> Array:
        return side.copy() if side.strides[0] else np.broadcast_to(side[0], len(side))

    return Bounds(copied(bounds.lower), copied(bounds.upper))


def _named_rows(constraint: Constraint, runs: Runs) -> Iterator[tuple[str, Requirement]]:
    label = getattr(constraint, "name", None) or getattr(constraint, "__name__", type(constraint).__name__)
    label = "constraint" if label == "<lambda>" else str(label)
    if not callable(constraint):
        raise InputError(f"a {label} is not a constraint. Use a built-in such as RunCount(10), or a function of runs.")
    try:
        result = constraint(runs)
        for given in result if isinstance(result, Iterable) else [result]:
            if not isinstance(given, Row | Bounds | MinEfficiency):
                raise InputError(
                    f"it gave a {type(given).__name__}. Return or yield rows such as `runs.total() <= 10`."
                )
            yield getattr(given, "name", None) or label, given
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    except KeyError as error:  # from `runs.table[...]` in a user's constraint
        columns = ", ".join(map(str, runs.table.columns))
        raise InputError(f"{label}: unknown column or key {error}. The columns are: {columns}.") from error
