"""The columns of a law that a question leaves open, and the ranges within which their best values are sought."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, unknown
from budgetdoe.scaling.edges import Edge
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.tables import Columns

Ranges = Mapping[str, tuple[float, float]]

TUNED_REACH = 30.0  # a tuned column's best value is sought up to this factor beyond the runs' values
SHARE_TOLERANCE = 0.02  # columns whose sum is this close to 1 in every run are the shares of a mixture


@dataclass(frozen=True, eq=False)
class FreeColumns:
    """Each is spread evenly over its range: on a log scale, if that is positive.

    The shares of a mixture sum to `total`. `edges` holds tuned columns below the values at which runs diverge.
    """

    ranges: Ranges
    total: float | None = None
    edges: Mapping[str, Edge] = field(default_factory=dict)

    @classmethod
    def of(cls, law: Law, runs: Columns, given: Mapping[str, float], ranges: Ranges | None) -> FreeColumns:
        """The law's columns that are neither `given` nor sizes, within `ranges` or else those of the runs."""
        names = [name for name in law.choices if name not in given]
        chosen = {name: (runs[name].min(), runs[name].max()) for name in names}
        for name in set(names) & set(law.tuned):
            chosen[name] = (chosen[name][0] / TUNED_REACH, chosen[name][1] * TUNED_REACH)
        for name, pair in (ranges or {}).items():
            if name not in names:
                raise unknown("free column", name, names)
            ends = finite(pair, f"the range of {name}", ndim=1)
            if len(ends) != 2 or ends[0] > ends[1]:
                raise InputError(f"the range of {name} must be a lower and an upper limit, in that order, not {pair}.")
            chosen[name] = (ends[0], ends[1])
        if len(law.choices) > 1 and np.allclose(sum(runs[name] for name in law.choices), 1, atol=SHARE_TOLERANCE):
            return cls(chosen, 1 - sum(given[name] for name in law.choices if name in given))
        return cls(chosen)

    def __len__(self) -> int:
        return len(self.ranges)

    def values(self, points: Array) -> dict[str, Array]:
        """The columns at these points of the unit box."""
        if self.total is not None and len(self):
            return dict(zip(self.ranges, self._mixtures(points).T, strict=True))
        return {
            name: low * (high / low) ** side if low > 0 else low + (high - low) * side
            for (name, (low, high)), side in zip(self.ranges.items(), points.T, strict=True)
        }

    def canonical(self, point: Array) -> Array:
        """Many points give one mixture. This is the one from which each share can move both ways."""
        if self.total is None or not len(self):
            return point
        low, high = np.array(list(self.ranges.values())).T
        return (self._mixtures(point[None])[0] - low) / np.where(high > low, high - low, 1)

    def stable(self, columns: Columns) -> dict[str, Array]:
        """These runs, with no free column past its edge."""
        return {**columns, **{name: np.minimum(columns[name], edge.safe(columns)) for name, edge in self.edges.items()}}

    def _mixtures(self, points: Array) -> Array:
        """Shares in their ranges that sum to the total: all move toward their lower or upper limits in proportion."""
        low, high = np.array(list(self.ranges.values())).T
        assert self.total is not None
        if not low.sum() - SHARE_TOLERANCE <= self.total <= high.sum() + SHARE_TOLERANCE:
            raise InputError("no shares within these ranges sum to 1. Widen the ranges, or hold less.")
        shares = low + (high - low) * points
        surplus = shares.sum(axis=1, keepdims=True) - self.total
        room = np.where(surplus > 0, shares - low, high - shares)
        return shares - surplus * room / np.maximum(room.sum(axis=1, keepdims=True), np.finfo(float).tiny)
