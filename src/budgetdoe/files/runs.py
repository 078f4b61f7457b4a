"""Training runs from anyone's export, under the names params, tokens, flops and loss."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from budgetdoe.columns.logs import is_log
from budgetdoe.columns.names import words
from budgetdoe.columns.reading import Reading
from budgetdoe.columns.roles import SIZES, VALUE, Choices, Roles, present
from budgetdoe.columns.runs import beyond_logs, check_runs, name_runs, runs_of_logs
from budgetdoe.files.sources import Paths, as_paths, has_steps, plain_table, read_sources
from budgetdoe.files.trackers.source import Source, is_one_run


def read_runs(
    path: Paths,
    columns: Choices | None = None,
    *,
    required: Collection[str] = ("flops", "loss"),
    keep: Collection[str] = (),
    any_units: bool = False,
) -> pd.DataFrame:
    """A table of runs with float columns `params`, `tokens`, `flops` and `loss`, and the file's others as they are.

    `path` is a table or a log, a folder of them, or a list of either. The other arguments are those of `as_runs`, which
    finds the columns and checks their values. How the file was read is in the table's `attrs["reading"]`.
    """
    given = columns or {}
    paths = as_paths(path)
    is_alone = len(paths) == 1 and not paths[0].is_dir()

    def plain(cells: pd.DataFrame, file: Path, run: str) -> Source:
        table = plain_table(cells, file, given)
        roles = Roles(table, present(given, table.columns), str(file), keep)
        if "loss" in required and not roles.could_be("loss") and VALUE not in map(words, table.columns):
            raise roles.missing("loss")
        if not (is_alone or any(roles.could_be(role) for role in (*SIZES, "loss", "step"))):
            raise roles.missing("params")
        if not is_alone and has_steps(roles) and is_one_run(table):
            return Source(table.assign(run=run), "a log of one run")
        return Source(table, "a table", is_log=is_log(roles))

    sources = read_sources(paths, given, plain, keep)
    tables = [(each.table, each.given, each.reading) for each in sources if not each.is_log]
    if logs := [(each.table, each.given, each.reading) for each in sources if each.is_log]:
        table, reading = runs_of_logs(logs, given, keep)
        tables.append((table, beyond_logs(given), reading))
    named = [name_runs(*each, required=required, keep=keep, any_units=any_units) for each in tables]
    runs = pd.concat([table for table, _ in named], ignore_index=True)
    reading = Reading.joined([reading for _, reading in named])
    return check_runs(runs, reading, keep=keep, any_units=any_units).attach(runs)
