"""Reading a command's inputs, and saying how each was read."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from typing import TYPE_CHECKING

from budgetdoe import columns, files

if TYPE_CHECKING:
    import pandas as pd

    from budgetdoe.files.sources import Paths


def tell(arguments: argparse.Namespace, reading: columns.Reading | None) -> None:
    """Keep the record of how an input was read, which `output.report` gives with the answer."""
    if reading is not None:
        arguments.readings.append(reading)
        arguments.inputs += reading.files


def runs(
    arguments: argparse.Namespace,
    paths: Paths,
    *,
    required: Collection[str] = ("flops", "loss"),
    keep: Collection[str] = (),
    any_units: bool = False,
) -> pd.DataFrame:
    """The training runs in these files or folders, as `files.read_runs` gives them under `--column`."""
    by = getattr(arguments, "by", None)
    table = files.read_runs(paths, arguments.columns, required=required, keep=keep, any_units=any_units, by=by)
    tell(arguments, columns.Reading.carried_by(table))
    return table


def more_runs(
    arguments: argparse.Namespace,
    path: str,
    *,
    keep: Collection[str] = (),
    any_units: bool = False,
    by: str | None = None,
) -> pd.DataFrame:
    """Runs that need have no results. One `--column` serves all of a command's files, so this may lack some."""
    from budgetdoe.columns.roles import present

    given = present(arguments.columns, files.read_table(path).columns) if arguments.columns else {}
    by = by or getattr(arguments, "by", None)  # a saved fit has its own
    table = files.read_runs(path, given, required=(), keep=keep, any_units=any_units, by=by)
    tell(arguments, columns.Reading.carried_by(table))
    return table
