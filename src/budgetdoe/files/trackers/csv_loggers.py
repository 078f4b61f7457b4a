"""The CSV loggers of Lightning and Keras, which write one file for each run."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from budgetdoe.columns.roles import Roles
from budgetdoe.files.tables import as_table
from budgetdoe.files.trackers.source import Source, log_table, read_yaml


def read_lightning(cells: pd.DataFrame, path: Path, run: str) -> Source | None:
    """metrics.csv has a row for each call to the logger, blank but for its metrics. hparams.yaml lies beside it."""
    if path.name != "metrics.csv" or "step" not in cells or Roles(cells, {}, str(path)).could_be("run"):
        return None
    log = log_table(cells, path)
    if (beside := path.with_name("hparams.yaml")).is_file():
        settings = {f"hparams.{name}": value for name, value in read_yaml(beside).items() if value.strip()}
        log = log.merge(as_table(pd.DataFrame([settings]), beside), how="cross") if settings else log
    return Source(log.assign(run=run), "Lightning")


def read_keras(cells: pd.DataFrame, path: Path, run: str) -> Source | None:
    """The epoch, counted from 0, and then the metrics, with NA for those of an epoch that was not validated."""
    if cells.columns[0] != "epoch" or "loss" not in cells or Roles(cells, {}, str(path)).could_be("run"):
        return None
    return Source(log_table(cells, path).assign(run=run), "Keras")
