"""Learning curves from trackers' logs, or from a table laid out by hand."""

from __future__ import annotations

import re
from collections import Counter
from functools import partial
from pathlib import Path

import pandas as pd

from budgetdoe.columns.curves import check_roles, curves_of
from budgetdoe.columns.logs import name_log
from budgetdoe.columns.names import LOSS, is_named, words
from budgetdoe.columns.roles import CURVES, UNNAMED, Choices, Roles
from budgetdoe.columns.values import has_numbers
from budgetdoe.files.sources import Paths, plain_table, read_sources
from budgetdoe.files.trackers.source import Source, log_table, one_metric_a_row, run_and_metric

_INDEX = "column 1|unnamed 0|index"  # as pandas writes a table's own


def read_curves(path: Paths, columns: Choices | None = None) -> pd.DataFrame:
    """A long table of `run`, `step`, and `train_loss`, `val_loss` or both, for `selection.rank_runs`.

    `path` is a log, a folder of them, or a list of either. `columns` gives the log's own column or metric for any of
    run, step, train_loss, val_loss and metric. How it was read is in the table's `attrs["reading"]`.
    """
    check_roles(given := columns or {})
    sources = read_sources(path, given, partial(_by_hand, given=given))
    curves, reading = curves_of([name_log(each.table, each.given, each.reading) for each in sources])
    return reading.attach(curves)


def _by_hand(cells: pd.DataFrame, path: Path, run: str, given: Choices) -> Source:
    """A column names the run; or the file is one run; or each run has its own columns, or its own row."""
    roles = Roles(cells, {role: name for role, name in given.items() if role not in CURVES}, str(path))
    if not (steps := roles.could_be("step")):
        return _by_step(cells, path, roles)
    if roles.could_be("run"):
        if not (given.keys() & CURVES or any(map(roles.could_be, (*CURVES, "metric")))):
            raise roles.missing("train_loss")
        return Source(plain_table(cells, path, roles_in(cells, given)), "a long log")
    names = [name for name in cells.columns if name not in steps and not is_named(name, _INDEX)]
    series = {name: run_and_metric(name) for name in names}
    has_bare_loss = any(not own and metric for own, metric in series.values())
    if has_bare_loss or roles.could_be("metric") or given.keys() & CURVES:
        return Source(plain_table(cells, path, roles_in(cells, given)).assign(run=run), "a log of one run")
    table = log_table(cells, path, losses=names)
    curves = _runs_columns({name: (own, metric) for name, (own, metric) in series.items() if metric})
    if not (curves := {name: pair for name, pair in curves.items() if has_numbers(table[name])}):
        raise roles.missing("train_loss")
    step = Roles(table, given, str(path)).find("step")
    assert step is not None
    ignored = tuple(name for name in cells.columns if name not in (*curves, step.column))
    return Source(
        one_metric_a_row(table, step.column, curves), "a wide log", roles={"step": step.column}, ignored=ignored
    )


def roles_in(cells: pd.DataFrame, given: Choices) -> Choices:
    """The user's choices that name columns; the others may name metrics."""
    return {role: name for role, name in given.items() if role not in CURVES or name in cells}


def _runs_columns(series: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """Those of a wide log's columns that are curves, each with its run and metric."""
    labelled = {name: pair for name, pair in series.items() if pair[1] != UNNAMED}
    runs = Counter(run for run, _ in labelled.values())
    if (
        len(labelled) == 1
        and not runs.keys() & series.keys()
        and not any(map(partial(_extends, runs), series.keys() - labelled))
    ):
        return {name: (name, UNNAMED) for name in series}  # one name such as focal_loss proves nothing
    losses = {name: pair for name, pair in labelled.items() if re.search(LOSS, words(name))}
    stated = {run for run, _ in losses.values()}
    parts = {name: pair for name, pair in labelled.items() if pair[0] in stated or not _extends(stated, pair[0])}
    plain = {name: (name, "loss" if labelled else UNNAMED) for name in series if name in runs or not labelled}
    return {name: found for name in series if (found := (plain | parts | losses).get(name))}


def _extends(runs: Counter[str] | set[str], name: str) -> bool:
    """Whether `name` is one of the `runs` with some other metric before or after it."""
    return any(is_named(name, rf"{re.escape(words(run))} .+|.+ {re.escape(words(run))}") for run in runs)


def _by_step(cells: pd.DataFrame, path: Path, roles: Roles) -> Source:
    """A row for each run, and columns such as 1, 2, 3 or epoch_1, epoch_2, epoch_3."""
    numbered = {name: re.fullmatch(rf"(epoch|step|iter|{LOSS})? ?(?P<step>\d+)", words(name)) for name in cells}
    steps = {name: float(match["step"]) for name, match in numbered.items() if match}
    if len(steps) < 2 or (run := roles.find("run")) is None:
        raise roles.missing("step")
    table = log_table(cells, path, [run.column], losses=steps).rename(columns={run.column: "run"})
    long = table.melt("run", list(steps), "step", UNNAMED).dropna()
    metric = "perplexity" if all(is_named(name, r"(ppl|perplexity).*") for name in steps) else UNNAMED
    ignored = tuple(name for name in cells.columns if name not in (*steps, run.column))
    return Source(long.assign(step=long["step"].map(steps), metric=metric), "a row for each run", ignored=ignored)
