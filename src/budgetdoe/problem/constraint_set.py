"""A problem's constraints compiled to arrays in the user's units, and the check that every answer must pass."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import MAX_NUMBERS, Array
from budgetdoe.problem.constraints import Constraint, MinEfficiency, Requirement
from budgetdoe.problem.labels import label_of, numbered
from budgetdoe.problem.linear import Bounds, Coefficients, Entries, Row, Runs, is_zero
from budgetdoe.problem.matrices import DENSE_ROWS, Matrix, from_rows

ROUNDING = 2e-13  # the relative slack that lets 0.1 + 0.2 <= 0.3 pass
RELAXED_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class ConstraintSet:
    """lower <= matrix @ counts + indicator_matrix @ used <= upper, where `used` has a 0 or 1 for each indicator.

    Each of the three matrices may be sparse: see `problem.matrices`.
    """

    names: tuple[str, ...]
    matrix: Matrix  # rows by candidates
    indicator_matrix: Matrix  # rows by indicators
    indicators: Matrix  # indicators by candidates: whether a run there sets the indicator to 1
    lower: Array
    upper: Array
    bounds: dict[str, Bounds]
    efficiencies: dict[str, MinEfficiency]
    sources: dict[str, Constraint] = field(default_factory=dict)  # the constraint that each name comes from

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    @property
    def indicator_count(self) -> int:
        return self.indicators.shape[0]

    @cached_property
    def box(self) -> Bounds:
        """The stated limits on each count."""
        lower = np.broadcast_to(0.0, self.size)
        upper = np.broadcast_to(np.inf, self.size)
        for bounds in self.bounds.values():
            lower = np.maximum(lower, bounds.lower) if bounds.lower.any() else lower
            upper = bounds.upper if upper.min() == np.inf else np.minimum(upper, bounds.upper)
        return Bounds(lower, upper)

    def totals(self, counts: Array) -> tuple[Array, Array]:
        """Each row's value, and the sum of its terms' sizes, which sets the scale of its rounding error."""
        support = np.flatnonzero(counts > 0)
        terms = self.matrix[:, support] * counts[support]
        totals = terms.sum(axis=1)
        sizes = abs(terms).sum(axis=1)
        if not self.indicator_count:
            return totals, sizes
        used = 1.0 * (self.indicators @ counts > 0)
        return totals + self.indicator_matrix @ used, sizes + abs(self.indicator_matrix) @ used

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
        names = set(names)
        kept = np.flatnonzero([name in names for name in self.names])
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
    sources: dict[str, Constraint] = {}
    seen: Counter[str] = Counter()
    numbers = 0
    for constraint in constraints:
        for name, given in _named_rows(constraint, runs):
            if isinstance(given, Row) and len(named) >= DENSE_ROWS:
                given = replace(given, coefficients=_without_zeros(given.coefficients))
            seen[name] += 1
            key = numbered(name, seen[name])
            named[key] = given
            sources[key] = constraint
            if (numbers := numbers + _numbers(given, runs.size)) > MAX_NUMBERS:
                raise InputError(
                    f"the constraints' coefficients are past the limit of {MAX_NUMBERS:,}. "
                    "Use fewer candidates, or `runs.each` for limits on single counts."
                )
    rows = {name: given for name, given in named.items() if isinstance(given, Row)}
    subsets = {subset.places.tobytes(): subset for row in rows.values() for subset, _ in row.indicators}
    numbering = {key: number for number, key in enumerate(subsets)}
    return ConstraintSet(
        tuple(rows),
        from_rows([_entries(row.coefficients) for row in rows.values()], runs.size),
        from_rows([_indicator_entries(row, numbering) for row in rows.values()], len(subsets)),
        from_rows([(subset.places, True) for subset in subsets.values()], runs.size, bool),
        np.array([row.lower for row in rows.values()], dtype=float),
        np.array([row.upper for row in rows.values()], dtype=float),
        {name: _own(given) for name, given in named.items() if isinstance(given, Bounds)},
        {name: given for name, given in named.items() if isinstance(given, MinEfficiency)},
        sources,
    )


def _without_zeros(coefficients: Coefficients) -> Coefficients:
    if not isinstance(coefficients, np.ndarray) or 2 * np.count_nonzero(coefficients) > len(coefficients):
        return coefficients
    places = np.flatnonzero(coefficients)
    return Entries(places, coefficients[places], len(coefficients))


def _numbers(given: Requirement, candidates: int) -> int:
    """How many numbers it takes to hold a requirement."""
    if not isinstance(given, Row):
        return candidates
    places = _entries(given.coefficients)[0]
    members = sum(len(subset.places) for subset, _ in given.indicators)
    return members + (candidates if isinstance(places, slice) else len(places))


def _entries(coefficients: Coefficients) -> tuple[Array | slice, Array | float]:
    if isinstance(coefficients, Entries):
        return coefficients.places, coefficients.values
    return np.arange(0) if is_zero(coefficients) else slice(None), coefficients


def _indicator_entries(row: Row, numbering: dict[bytes, int]) -> tuple[Array, Array]:
    weights: dict[int, float] = defaultdict(float)
    for subset, weight in row.indicators:
        weights[numbering[subset.places.tobytes()]] += weight
    return np.array(list(weights), dtype=int), np.array(list(weights.values()))


def _own(bounds: Bounds) -> Bounds:
    """A copy that later changes to the user's vectors cannot reach. One number for all stays one number."""

    def copied(side: Array) -> Array:
        return side.copy() if side.strides[0] else np.broadcast_to(side[0], len(side))

    return Bounds(copied(bounds.lower), copied(bounds.upper))


def _named_rows(constraint: Constraint, runs: Runs) -> Iterator[tuple[str, Requirement]]:
    label = label_of(constraint)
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
