"""The tables that a sweep starts from, read once: the candidates, and the runs that are completed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from budgetdoe.columns import Reading, as_runs
from budgetdoe.errors import InputError
from budgetdoe.scaling import tables
from budgetdoe.scaling.fitting import fit_table
from budgetdoe.scaling.forecast import Fit
from budgetdoe.scaling.options import Options
from budgetdoe.scaling.tables import Compute
from budgetdoe.scaling.tuning import Unvaried

RESULTS = ("loss", "state")


@dataclass(frozen=True, eq=False)
class Start:
    """`options` are those of the fit that the plan is for. `made` has every completed run, whatever became of it."""

    options: Options
    listed: pd.DataFrame | None
    made: pd.DataFrame | None

    @classmethod
    def read(
        cls, asked: Options, target: Any, candidates: Any, completed: Any, columns: Mapping[str, str] | None, cost: Any
    ) -> Start:
        """Any table that calls for another law than the default decides. Without a table, the target may."""
        priced = [cost] if isinstance(cost, str) and cost not in tables.SETTINGS else []

        def read(rows: Any, name: str) -> tuple[pd.DataFrame, Options]:
            header = tables.as_table(rows, name).columns  # one `columns` serves both tables, so each may lack some
            given = {role: own for role, own in (columns or {}).items() if role not in RESULTS or own in header}
            table, reading = as_runs(rows, given, name=name, required=(), **asked.table_rules(*priced))
            return tables.as_table(table, name), asked.settled(table, reading, unused=priced)

        found = {} if candidates is None else {"candidates": read(candidates, "candidates")}
        if completed is not None and (not hasattr(completed, "__len__") or len(completed)):
            found["completed"] = read(completed, "completed")
            for name in {*asked.tune, asked.by} - {None, *found["completed"][0]}:
                raise InputError(f"the completed runs do not say which {name} each had. Add that column to them.")
        settled = [options for _, options in found.values()]
        if not found and isinstance(target, Mapping) and not set(target) & set(tables.SETTINGS):
            settled = [asked.settled(tables.as_table(target, "the target"), Reading("the target"))]
        usual = asked.settled(pd.DataFrame(columns=tables.SETTINGS), Reading("no table"))
        listed, made = (found[name][0] if name in found else None for name in ("candidates", "completed"))
        return cls(next((each for each in settled if each != usual), usual), listed, made)

    @cached_property
    def compute(self) -> Compute:
        return Compute.of(self.listed, self.made)

    def fitted(self, candidates: pd.DataFrame) -> Fit | None:
        """The fit to the completed runs, if they have losses for every recipe and vary every tuned column."""
        if self.made is None or "loss" not in self.made or not (done := tables.finished(self.made)).any():
            return None
        by, finished = self.options.by, self.made[done]
        if by in finished and not set(tables.labels(candidates[by])) <= set(tables.labels(finished[by])):
            return None
        try:
            return fit_table(self.made, self.options)
        except Unvaried:
            return None

    def counted(self, fitted: Fit | None) -> pd.DataFrame | None:
        """The completed runs that count: the finished ones that any fit trusts, and those still running."""
        if self.made is None:
            return None
        finished = tables.finished(self.made) if "loss" in self.made else False
        used = finished if fitted is None else (fitted.table["status"] == "used").to_numpy()
        counted = self.made[used | tables.running(self.made)]
        return counted if len(counted) else None
