"""The CSV loggers of Lightning and Keras, which write one file for each run."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from budgetdoe.columns.roles import SIZES, Roles
from budgetdoe.files.trackers.source import Source, is_one_run, log_table, read_yaml


def read_lightning(cells: pd.DataFrame, path: Path, run: str) -> Source | None:
    """metrics.csv has a row for each call to the logger, blank but for its metrics. hparams.yaml lies beside it."""
    if path.name != "metrics.csv" or "step" not in cells or not is_one_run(cells):
        return None
    beside = path.with_name("hparams.yaml")
    settings = {f"hparams.{name}": value for name, value in read_yaml(beside).items()} if beside.is_file() else {}
    return Source(log_table(cells, path).assign(run=run), "Lightning", settings=settings)


def read_keras(cells: pd.DataFrame, path: Path, run: str) -> Source | None:
    """CSVLogger writes the epoch and then the metrics. A History that was saved has only the metrics, in order."""
    roles = Roles(cells, {}, str(path))
    if "loss" not in cells or any(map(roles.could_be, SIZES)) or not is_one_run(cells):
        return None
    if len(cells) == 1 and isinstance(losses := cells["loss"].iloc[0], list):  # as JSON, with a list for each metric
        # Under validation_freq some lists are shorter, and nothing says which epochs they belong to.
        lists = {
            name: each for name, each in cells.iloc[0].items() if isinstance(each, list) and len(each) == len(losses)
        }
        log = log_table(pd.DataFrame({"epoch": range(len(losses)), **lists}), path)
        return Source(log.assign(run=run), "Keras", ignored=tuple(name for name in cells if name not in lists))
    if "val_loss" in cells and not roles.could_be("step"):
        cells = cells.drop(columns="column_1", errors="ignore").assign(epoch=range(len(cells)))
    elif cells.columns[0] != "epoch":
        return None
    return Source(log_table(cells, path).assign(run=run), "Keras")
