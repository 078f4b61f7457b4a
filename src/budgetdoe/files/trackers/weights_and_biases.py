"""Weights & Biases: a chart's CSV, and the project export of its API guide. Its table of runs is a plain table."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

import pandas as pd

from budgetdoe.columns.names import ANY_LOSS, is_named
from budgetdoe.errors import InputError
from budgetdoe.files.trackers.source import Source, log_table, one_metric_a_row, records_table

PROJECT = ("summary", "config")


def read_chart(cells: pd.DataFrame, path: Path, run: str) -> Source | None:
    """The chart's x axis, and then a column "<run> - <metric>" for each line."""
    axis, *others = [name for name in cells.columns if name != "column_1"] or [""]
    series = {name: (parts[0], parts[2]) for name in others if (parts := name.rpartition(" - "))[0]}
    has_loss = any(is_named(metric, ANY_LOSS) for _, metric in series.values())
    if " - " in axis or not series or not (has_loss or len(series) == len(others)):
        return None
    log = one_metric_a_row(log_table(cells, path), axis, series)
    ignored = tuple(name for name in others if name not in series)
    return Source(log, "Weights & Biases chart", roles={"step": axis}, ignored=ignored)


def read_project(cells: pd.DataFrame, path: Path, run: str) -> Source | None:
    """A row for each run, whose summary and config are Python dictionaries. The summary's value of a key counts."""
    if not all(name in cells and str(cells[name].iloc[0]).lstrip().startswith("{") for name in PROJECT):
        return None
    records = []
    for line, row in cells.iterrows():
        summary, config = (_dictionary(str(row[name]), f"{path}, line {line}") for name in PROJECT)
        records.append(config | summary | row.drop([*PROJECT, "column_1"], errors="ignore").to_dict())
    return Source(records_table(records, path), "Weights & Biases project", is_log=False)


def _dictionary(text: str, place: str) -> dict[str, Any]:
    try:
        return dict(_literal(ast.parse(text.strip() or "{}", mode="eval").body))
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{place}: {text!r:.40} is not a whole dictionary. Export the project again.") from None


def _literal(node: ast.expr) -> Any:
    """Nothing is run. What is more than a constant, as nan and a list are, stays the text that it was."""
    if isinstance(node, ast.Dict):
        return {str(key and _literal(key)): _literal(value) for key, value in zip(node.keys, node.values, strict=True)}
    return node.value if isinstance(node, ast.Constant) else ast.unparse(node)
