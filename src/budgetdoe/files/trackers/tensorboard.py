"""TensorBoard's downloads: one scalar of one run, as CSV or JSON. Only the file's name says which."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import pandas as pd

from budgetdoe.columns.names import spelling
from budgetdoe.columns.roles import VALUE, Roles
from budgetdoe.files.trackers.source import Source, log_table, run_and_metric

HEADER = ["Wall time", "Step", "Value"]
_TAGGED = re.compile(r"(?P<folder>.*/)?run[-_](?P<run>.*)-tag-(?P<tag>.*)")


def read_json(records: list[Any], path: Path, run: str) -> Source | None:
    """A list of [wall time, step, value]."""
    if not records or not all(isinstance(each, list) and len(each) == len(HEADER) for each in records):
        return None
    return read_csv(pd.DataFrame(records, range(1, len(records) + 1), HEADER), path, run)


def read_csv(cells: pd.DataFrame, path: Path, run: str) -> Source | None:
    """A name such as run-adam-tag-loss or adam_val_loss gives the metric. A bare one is taken for a training loss."""
    header = [name for wanted in HEADER if (name := spelling(cells.columns, wanted))]
    roles = Roles(cells, {}, str(path))
    if len(header) < len(HEADER) or roles.could_be("run") or roles.could_be("metric"):
        return None
    if match := _TAGGED.fullmatch(run):
        run, metric = f"{match['folder'] or ''}{match['run']}", match["tag"]
    else:
        name, found = run_and_metric(run)
        metric = found or run
        run = name or path.absolute().parent.name
    log = log_table(cells[header].set_axis(["wall time", "step", VALUE], axis=1), path)
    return Source(log.assign(run=run, metric=metric), "TensorBoard")
