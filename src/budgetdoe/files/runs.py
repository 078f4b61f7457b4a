"""Training runs from anyone's export, under the names params, tokens, flops and loss."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from budgetdoe.columns.logs import is_log
from budgetdoe.columns.names import words
from budgetdoe.columns.reading import Reading, counted
from budgetdoe.columns.roles import SIZES, VALUE, Choices, Roles, present
from budgetdoe.columns.runs import beyond_logs, check_runs, name_runs, runs_of_logs
from budgetdoe.files.sources import Paths, as_paths, described, plain_table, read_sources
from budgetdoe.files.trackers.source import Source, is_one_run


def read_runs(
    path: Paths,
    columns: Choices | None = None,
    *,
    required: Collection[str] = ("flops", "loss"),
    keep: Collection[str] = (),
    any_units: bool = False,
    by: str | None = None,
) -> pd.DataFrame:
    """Read training runs from tables or logs.

    Args:
        path: A table or a log, a folder of them, or a list of either.
        columns: The file's own column for any role, as in {"loss": "eval/loss"}.
        required: The roles that must be there.
        keep: Columns to take as they are.
        any_units: Whether the runs need not be those of language models.
        by: The column of recipes, if it is not `recipe`. It stays text, so that 1.1 and 1.10 differ.

    Returns:
        A table with `params`, `tokens`, `flops` and `loss` as floats, and the file's other columns as they are.
        `Reading.carried_by(table)` says how it was read.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> runs[["params", "tokens", "loss"]].head(2)
               params       tokens    loss
        0  35000000.0  175000000.0  4.2487
        1  35000000.0  350000000.0  3.9690
    """
    given = columns or {}
    labels = [by or "recipe"]
    paths = as_paths(path)
    is_alone = len(paths) == 1 and not paths[0].is_dir()

    def plain(cells: pd.DataFrame, file: Path, run: str) -> Source:
        table = plain_table(cells, file, given, labels)
        roles = Roles(table, present(given, table.columns), str(file), keep)
        if "loss" in required and not roles.could_be("loss") and VALUE not in map(words, table.columns):
            raise roles.missing("loss")
        if not (is_alone or any(roles.could_be(role) for role in (*SIZES, "loss", "step"))):
            raise roles.missing("params")
        if not is_alone and roles.steps() and is_one_run(table):
            return Source(table.assign(run=run), "a log of one run")
        return Source(table, "a table", is_log=is_log(roles))

    sources = read_sources(paths, given, plain, keep, labels)
    tables = [(each.table, each.given, each.reading) for each in sources if not each.is_log]
    if logs := [(each.table, each.given, each.reading) for each in sources if each.is_log]:
        table, reading = runs_of_logs(logs, given, keep)
        tables.append((table, beyond_logs(given), reading))
    named = [name_runs(*each, required=required, keep=keep, any_units=any_units) for each in tables]
    runs, reading = _put_together(named)
    reading = replace(reading, source=described(paths))
    return check_runs(runs, reading, keep=keep, any_units=any_units).attach(runs)


def _put_together(named: list[tuple[pd.DataFrame, Reading]]) -> tuple[pd.DataFrame, Reading]:
    """The runs of several tables. One whose sizes and loss an earlier table has too is a copy, and counts once."""
    runs = pd.concat([table for table, _ in named], keys=range(len(named)))
    reading = Reading.joined([reading for _, reading in named])
    if len(named) > 1 and "loss" in runs:
        tables = pd.Series(runs.index.get_level_values(0), runs.index)
        results = [values.map("{:.12g}".format) for _, values in runs.filter([*SIZES, "loss"]).items()]
        is_copy = (tables > tables.groupby(results).transform("min")) & np.isfinite(runs["loss"])
        if is_copy.any():
            note = f"Left out {counted(is_copy.sum(), 'run')} that an earlier file has too."
            reading = replace(reading, notes=(*reading.notes, note))
            runs = runs[~is_copy]
    return runs.reset_index(drop=True), reading
