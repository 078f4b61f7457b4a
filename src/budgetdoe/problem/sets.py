"""Candidates that are each a set: of alternatives to choose from, or of times to sample at.

A table holds a set in one row. Its members' values of a factor `price` are in the columns price_1, price_2, ...
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, as_names, column, whole
from budgetdoe.problem.regions import MAX_FACTORS, Region
from budgetdoe.problem.syntax import renamed

MAX_LISTED_SETS = 3000  # beyond which searching is quicker than listing


class Sets(Region):
    """Candidates that are sets of members in no order, such as the products in a question or a subject's samples.

    Members whose factors all have levels differ from each other.

    Args:
        size: The number of members.
        factors: Factors whose names are not plain words, as a mapping.
        shared: Factors that take one value for the whole set.
        where: Conditions. One that names a member's factor must hold for every member.
        derived: As for a `Region`.
        **named: The members' factors, as for a `Region`.

    Examples:
        >>> bd.Sets(2, t=[1, 4, 24], shared={"dose": [70]}).listed()
           t_1  t_2  dose
        0    1    4    70
        1    1   24    70
        2    4   24    70
    """

    def __init__(
        self,
        size: int,
        factors: Mapping[str, Any] | None = None,
        /,
        *,
        shared: Mapping[str, Any] | None = None,
        where: str | Sequence[str] = (),
        derived: Mapping[str, str | Callable[[pd.DataFrame], Any]] | None = None,
        **named: Any,
    ) -> None:
        if not isinstance(factors or {}, Mapping) or not isinstance(shared or {}, Mapping):
            raise InputError("give factors by name, as in Sets(8, t=(0, 24), shared={'dose': [10, 20]}).")
        own = dict(factors or {}) | named
        self.size = whole(size, "the size of a set", at_least=1)
        self.width = len(own)
        if not 0 < self.size * self.width <= MAX_FACTORS:
            raise InputError(
                f"the members of a set have 1 to {MAX_FACTORS} factors in all, as in Sets(2, x=[0, 1, 2])."
            )
        members = [{name: f"{name}_{number}" for name in own} for number in range(1, self.size + 1)]
        columns = {member[name]: values for member in members for name, values in own.items()}
        for name in (shared or {}).keys() & {*own, *columns}:
            raise InputError(f"{name!r} is both shared and a member's factor. Rename one of them.")
        cuts = dict.fromkeys(renamed(text, member) for text in as_names(where) for member in members)
        super().__init__(columns | dict(shared or {}), where=list(cuts), derived=derived)

    def _validate(self) -> None:
        if self._are_levels and (count := math.prod(self._level_counts[: self.width])) < self.size:
            raise InputError(
                f"a set of {self.size} needs as many different members, but there are {count}. Add levels."
            )
        super()._validate()

    @property
    def _level_counts(self) -> list[int]:
        return [int(top) + 1 for top in self.upper]

    @property
    def _are_levels(self) -> bool:
        return not self.continuous[: self.width].any()

    def _members(self, points: Array) -> Array:
        """As (points, members, factors)."""
        return points[:, : self.size * self.width].reshape(len(points), self.size, self.width)

    @property
    def is_listed(self) -> bool:
        counts = self._level_counts
        sets = math.comb(math.prod(counts[: self.width]), self.size) * math.prod(counts[self.size * self.width :])
        return not self.continuous.any() and sets <= MAX_LISTED_SETS

    def margins(self, points: Array) -> Array:
        """Those of the cuts, and whether the members differ."""
        if not self._are_levels:
            return super().margins(points)
        members = self._members(points)
        first, second = np.triu_indices(self.size, 1)
        differ = (members[:, first] != members[:, second]).any(axis=2).all(axis=1)
        return np.column_stack([super().margins(points), np.where(differ, 1.0, -1.0)])

    def twins(self, factor: int) -> list[int]:
        own = range(factor % self.width, self.size * self.width, self.width)
        return [place for place in own if place != factor] if factor in own else []

    def table(self, points: Array) -> pd.DataFrame:
        """With one factor and no cut to tell the members apart, as in a schedule, they are put in order."""
        if self.width == 1 and not (self.cuts or self.derived):
            points = np.hstack([np.sort(points[:, : self.size], axis=1), points[:, self.size :]])
        return super().table(points)

    @cached_property
    def start(self) -> Array:
        """If they are few, every set once. Its members are shuffled, so that no level favours the first place."""
        if not self.is_listed:
            return super().start
        counts = self._level_counts
        members = np.array(list(np.ndindex(*counts[: self.width])), dtype=float)
        chosen = np.array(list(itertools.combinations(range(len(members)), self.size)))
        if self.width > 1:
            chosen = np.random.default_rng(0).permuted(chosen, axis=1)
        rest = list(np.ndindex(*counts[self.size * self.width :]))
        points = np.array([[*members[places].flat, *shared] for places in chosen for shared in rest])
        return points[self.contains(points)]


class Members(NamedTuple):
    """The factors that the members of a table's sets have, and how many members a set can hold."""

    factors: tuple[str, ...]
    size: int

    @classmethod
    def of(cls, table: pd.DataFrame, example: str) -> Members:
        factors = tuple(name[:-2] for name in map(str, table.columns) if name.endswith("_1"))
        if not factors:
            raise InputError(f"the candidates have no numbered columns, such as {example}. Name them so, or use Sets.")
        beyond = (number for number in itertools.count(1) if not any(f"{name}_{number}" in table for name in factors))
        return cls(factors, next(beyond) - 1)

    def stacked(self, table: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
        """A row for each member, set by set; and which places of each set are filled, as the rest are left blank."""
        numbers = range(1, self.size + 1)
        order = np.arange(self.size * len(table)).reshape(self.size, -1).T.ravel()
        parts = {name: [column(table, f"{name}_{number}") for number in numbers] for name in self.factors}
        own = pd.DataFrame({name: pd.concat(values, ignore_index=True) for name, values in parts.items()}).iloc[order]
        filled = own.notna().any(axis=1).to_numpy()
        shared = table.drop(columns=[values.name for part in parts.values() for values in part])
        rows = shared.iloc[np.repeat(np.arange(len(table)), self.size)].reset_index(drop=True)
        return rows.assign(**own.reset_index(drop=True))[filled], filled.reshape(len(table), self.size)
