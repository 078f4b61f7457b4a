"""From the rows that a user asks about to the runs that they stand for, with whatever they leave open at its best."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.scaling import tables
from budgetdoe.scaling.allocation import Allocation, Limits
from budgetdoe.scaling.choosing import Choice, Posterior
from budgetdoe.scaling.edges import Edge, edges
from budgetdoe.scaling.free import FreeColumns, Ranges
from budgetdoe.scaling.tables import Compute
from budgetdoe.scaling.tuning import Bowl

FARTHEST_DOWN, FARTHEST_UP = 1e6, 1e12  # of a forecast, as factors on the compute of the runs


@dataclass(frozen=True, eq=False)
class Questions:
    """For the `posterior` that these `runs` gave, beside others that `diverged`."""

    posterior: Posterior
    runs: pd.DataFrame
    diverged: pd.DataFrame

    @cached_property
    def compute(self) -> Compute:
        return Compute.of(self.runs)

    def table(self, rows: Any) -> pd.DataFrame:
        """The rows as a table, once for each recipe unless they name one. Numbers are amounts of the law's own."""
        law = self.posterior.law
        table = tables.as_points(rows, law.amount or "flops", self.compute, "the table to forecast")
        if "flops" in table:
            self.check_units(tables.numbers(table, "flops"))
        return self.each_recipe(table)

    def each_recipe(self, table: pd.DataFrame) -> pd.DataFrame:
        recipes = self.posterior.law.recipes
        if recipes is None or recipes.column in table:
            return table
        return table.merge(pd.DataFrame({recipes.column: self._labels}), how="cross")

    def complete(self, rows: Any) -> pd.DataFrame:
        """The rows as runs: at the best size if they give only compute, and with tuned columns at their best."""
        law, table = self.posterior.law, self.table(rows)
        if "flops" in table and "params" not in table and law.has_sizes:
            return self._at_best_size(table)
        if not (open_ := [name for name in law.tuned if name not in table]):
            return table
        best = pd.concat(pd.DataFrame(self.choice(given).best) for given in self.given(table))
        return table.assign(**{name: best[name].to_numpy() for name in open_})

    def given(self, table: pd.DataFrame) -> list[dict[str, float]]:
        """What each row says of the law's columns, as numbers."""
        law = self.posterior.law
        known = tables.read(
            table, [name for name in (*law.columns, *law.tuned) if name in table and name != "unique_tokens"]
        )
        if "unique_tokens" in table:
            known["unique_tokens"] = tables.numbers(table, "unique_tokens")
        if law.recipes:
            known[law.recipes.column] = law.recipes.codes(table[law.recipes.column])
        return [{name: values[row] for name, values in known.items()} for row in range(len(table))]

    def allocation(self, given: Mapping[str, float], limits: Limits, ranges: Ranges | None = None) -> Allocation:
        others = {name: value for name, value in given.items() if name not in tables.SETTINGS}
        return Allocation(self.posterior, self.compute, others, self.free(others, ranges), limits)

    def choice(self, given: Mapping[str, float], ranges: Ranges | None = None) -> Choice:
        """Among the values of the columns that one row leaves open."""
        law, free = self.posterior.law, self.free(given, ranges)
        if not len(free):
            raise InputError(
                "every column of the law is given, so none can be chosen. Leave one out, or fit with tune."
            )
        sizes = tables.read(pd.DataFrame([given]), [name for name in law.columns if name in tables.SYMBOLS.values()])
        fixed = {**given, **{name: values[0] for name, values in sizes.items()}}

        def settings(points: Array) -> dict[str, Array]:
            return free.stable(
                {name: np.full(len(points), value) for name, value in fixed.items()} | free.values(points)
            )

        return Choice(self.posterior, len(free), settings, free)

    def free(self, given: Mapping[str, float], ranges: Ranges | None) -> FreeColumns:
        free = FreeColumns.of(self.posterior.law, self.columns, given, ranges)
        recipes = self.posterior.law.recipes
        known = self._edges.get(int(given[recipes.column]) if recipes else 0, {})
        return replace(free, edges={name: edge for name, edge in known.items() if name in free.ranges and edge.binds})

    def should_train(self, table: pd.DataFrame) -> Array:
        """Which of these runs lie nearer to the values that trained than to those that diverged."""
        law = self.posterior.law
        runs = law.settings(table)
        trains = np.ones(len(table), bool)
        for code, known in self._edges.items():
            for name, edge in known.items():
                trains &= (law.recipe_codes(runs) != code) | (runs[name] <= edge.safe(runs) * np.exp(edge.step / 2))
        return trains

    @cached_property
    def _edges(self) -> dict[int, dict[str, Edge]]:
        """Those of each recipe that has diverged runs."""
        law = self.posterior.law
        failed = self.diverged
        if law.recipes is not None:  # a recipe whose runs all diverged is not in the law
            failed = failed[np.isin(tables.labels(failed[law.recipes.column]), law.recipes.labels)]
        if not isinstance(law.bowl, Bowl) or not len(failed):
            return {}
        runs = law.settings(pd.concat([self.runs, failed]))
        diverged = np.repeat([False, True], [len(self.runs), len(failed)])
        codes = law.recipe_codes(runs)
        return {
            code: edges(law.bowl, self.posterior.estimate, tables.take(runs, codes == code), diverged[codes == code])
            for code in np.unique(codes[diverged])
        }

    @cached_property
    def columns(self) -> dict[str, Array]:
        return self.posterior.law.read(self.runs)

    def check_units(self, asked: Array) -> None:
        """Refuse compute so far from the runs' that it must be in another unit, or be a size."""
        if "flops" not in self.runs or self.posterior.law.guess is not None:
            return
        known = tables.numbers(self.runs, "flops")
        least, most = np.nanmin(known), np.nanmax(known)
        if (far := (asked > 0) & ((asked < least / FARTHEST_DOWN) | (asked > most * FARTHEST_UP))).any():
            raise InputError(
                f"a run of {asked[far][0]:.3g} FLOPs is too far from the fitted runs, at {least:.3g} to {most:.3g}. "
                "Give params, tokens and flops in full in both, and a size together with its tokens."
            )

    @cached_property
    def _labels(self) -> pd.Series:
        """The recipes as the user wrote them, in the law's order."""
        recipes = self.posterior.law.recipes
        assert recipes is not None
        first = np.unique(self.columns[recipes.column], return_index=True)[1]
        return self.runs[recipes.column].iloc[first]

    def _at_best_size(self, table: pd.DataFrame) -> pd.DataFrame:
        flops, given = tables.read(table, ["flops"])["flops"], self.given(table)
        kinds = pd.factorize(pd.Series([str(row | {"flops": 0}) for row in given]))[0]
        found = []
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            found.append(pd.DataFrame(self.allocation(given[rows[0]], Limits()).frontier(flops[rows]), rows))
        best = pd.concat(found).sort_index().drop(columns="flops")
        return table.assign(**{str(name): values.to_numpy() for name, values in best.items()})
