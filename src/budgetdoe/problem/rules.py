"""A problem's constraints compiled to arrays in the user's units, and the check that every answer must pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.constraints import Constraint, MinEfficiency, Rule
from budgetdoe.problem.linear import Bounds, Row, Runs, check_rows

ROUNDING = 2e-13  # the relative slack that lets 0.1 + 0.2 <= 0.3 pass
RELAXED_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Rules:
    """lower <= matrix @ counts + switches @ used <= upper, where `used` says which groups hold a run."""

    names: tuple[str, ...]
    matrix: Array  # rows by candidates
    switches: Array  # rows by groups
    groups: Array  # groups by candidates, boolean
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
        used = self.groups[:, support].any(axis=1)
        terms = np.hstack([self.matrix[:, support] * counts[support], self.switches[:, used]])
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

    def only(self, names: Collection[str]) -> Rules:
        """These constraints alone."""
        kept = np.array([name in names for name in self.names], dtype=bool)
        return replace(
            self,
            names=tuple(name for name in self.names if name in names),
            matrix=self.matrix[kept],
            switches=self.switches[kept],
            lower=self.lower[kept],
            upper=self.upper[kept],
            bounds={name: bounds for name, bounds in self.bounds.items() if name in names},
        )


def compile_rules(constraints: Sequence[Constraint], runs: Runs) -> Rules:
    rules: dict[str, Rule] = {}
    seen: Counter[str] = Counter()
    for constraint in constraints:
        for name, rule in _named_rules(constraint, runs):
            seen[name] += 1
            rules[name if seen[name] == 1 else f"{name} ({seen[name]})"] = rule
            check_rows(len(rules), runs.size)
    rows = {name: rule for name, rule in rules.items() if isinstance(rule, Row)}
    groups = {mask.tobytes(): mask for row in rows.values() for mask, _ in row.indicators}
    check_rows(len(groups), runs.size)
    place = {key: index for index, key in enumerate(groups)}
    matrix, switches = np.empty((len(rows), runs.size)), np.zeros((len(rows), len(groups)))
    for index, row in enumerate(rows.values()):
        matrix[index] = row.coefficients
        for mask, weight in row.indicators:
            switches[index, place[mask.tobytes()]] += weight
    return Rules(
        tuple(rows),
        matrix,
        switches,
        np.array(list(groups.values()), dtype=bool).reshape(len(groups), runs.size),
        np.array([row.lower for row in rows.values()], dtype=float),
        np.array([row.upper for row in rows.values()], dtype=float),
        {name: _own(rule) for name, rule in rules.items() if isinstance(rule, Bounds)},
        {name: rule for name, rule in rules.items() if isinstance(rule, MinEfficiency)},
    )


def _own(bounds: Bounds) -> Bounds:
    """A copy that later changes to the user's vectors cannot reach. One number for all stays one number."""

    def copied(side: Array) -> Array:
        return side.copy() if side.strides[0] else np.broadcast_to(side[0], len(side))

    return Bounds(copied(bounds.lower), copied(bounds.upper))


def _named_rules(constraint: Constraint, runs: Runs) -> Iterator[tuple[str, Rule]]:
    label = getattr(constraint, "name", None) or getattr(constraint, "__name__", type(constraint).__name__)
    label = "constraint" if label == "<lambda>" else str(label)
    if not callable(constraint):
        raise InputError(f"a {label} is not a constraint. Use a built-in such as RunCount(10), or a function of runs.")
    try:
        result = constraint(runs)
        for rule in result if isinstance(result, Iterable) else [result]:
            if not isinstance(rule, Row | Bounds | MinEfficiency):
                raise InputError(f"it gave a {type(rule).__name__}. Return or yield rows such as `runs.total() <= 10`.")
            yield getattr(rule, "name", None) or label, rule
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    except KeyError as error:  # from `runs.table[...]` in a user's constraint
        columns = ", ".join(map(str, runs.table.columns))
        raise InputError(f"{label}: unknown column or key {error}. The columns are: {columns}.") from error
