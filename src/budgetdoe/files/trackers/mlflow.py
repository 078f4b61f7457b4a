"""MLflow: a run's folder under mlruns, and the CSV of a chart. Its tables of runs are plain tables."""

from __future__ import annotations

import io
from pathlib import Path

import pandas as pd

from budgetdoe.disk import read_text
from budgetdoe.errors import InputError
from budgetdoe.files.trackers.source import Source, log_table, read_yaml

STATUSES = {"1": "running", "2": "scheduled", "3": "finished", "4": "failed", "5": "killed"}
LINE = ["timestamp", "value", "step"]  # of a metric's file; a data set's name may follow


def is_run(folder: Path) -> bool:
    return (folder / "meta.yaml").is_file() and (folder / "metrics").is_dir()


def read_run(folder: Path) -> Source | None:
    """A file for each metric and each parameter, and the run's name and status in meta.yaml. None if it was deleted."""
    about = read_yaml(folder / "meta.yaml")
    metrics = [_metric(path).assign(key=key) for key, path in _files(folder / "metrics").items()]
    if about.get("lifecycle_stage") == "deleted" or "run_id" not in about or not sum(map(len, metrics)):
        return None
    settings = {f"params.{key}": read_text(path) for key, path in _files(folder / "params").items()}
    log = log_table(pd.concat(metrics, ignore_index=True), folder, labels=["key"])
    names = {"run": about.get("run_name") or about["run_id"], "run_id": about["run_id"]}
    log = log.assign(**names, status=STATUSES.get(about.get("status", "")))
    return Source(log, "MLflow folder", settings=settings)


def _files(folder: Path) -> dict[str, Path]:
    """By key, in which a slash makes a folder."""
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("[!.]*")) if path.is_file()}


def _metric(path: Path) -> pd.DataFrame:
    lines = [line.split()[: len(LINE)] for line in io.StringIO(read_text(path)) if line.strip()]
    if any(len(line) < len(LINE) for line in lines):
        raise InputError(f"{path} has a line without its timestamp, value and step. Correct or remove that line.")
    return pd.DataFrame(lines, columns=LINE)


def read_chart(cells: pd.DataFrame, path: Path, run: str) -> Source | None:
    """A row for each run, metric and step. Runs may share a name, but not an id."""
    if list(cells.columns[1:]) != ["Run ID", "metric", "step", "timestamp", "value"]:
        return None
    log = log_table(cells, path, labels=cells.columns[:3])
    return Source(log.rename(columns={cells.columns[0]: "run"}), "MLflow chart")
