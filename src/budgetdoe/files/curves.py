"""Learning curves from trackers' logs, or from a table laid out by hand."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from budgetdoe.columns.curves import check_roles, curves_of
from budgetdoe.columns.logs import name_log
from budgetdoe.columns.names import LOSS, is_named, words
from budgetdoe.columns.roles import CURVES, UNNAMED, VALUE, Choices, Roles
from budgetdoe.columns.values import has_numbers
from budgetdoe.files.sources import Paths, as_paths, described, plain_table, read_sources
from budgetdoe.files.trackers.source import Source, log_table, one_metric_a_row, run_and_metric

_INDEX = "column 1|unnamed 0|index"  # as pandas writes a table's own


def read_curves(path: Paths, columns: Choices | None = None) -> pd.DataFrame:
    r"""A long table of `run`, `step`, and `train_loss`, `val_loss` or both, for `selection.rank_runs`.

    Args:
        path: A log, a folder of them, or a list of either.
        columns: The log's own column or metric for any of run, step, train_loss, val_loss and metric.

    Returns:
        The table. `Reading.carried_by(table)` says how it was read.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("log.csv").write_text("step,adam,sgd\n1,3.0,3.5\n2,2.0,3.1\n")
        >>> bd.files.read_curves("log.csv")
            run  step  train_loss
        0  adam   1.0         3.0
        1  adam   2.0         2.0
        2   sgd   1.0         3.5
        3   sgd   2.0         3.1
    """
    check_roles(given := columns or {})
    paths = as_paths(path)
    sources = read_sources(paths, given, partial(_by_hand, given=given))
    curves, reading = curves_of([name_log(each.table, each.given, each.reading) for each in sources])
    return replace(reading, source=described(paths)).attach(curves)


def _by_hand(cells: pd.DataFrame, path: Path, run: str, given: Choices) -> Source:
    """A column names the run; or the file is one run; or each run has its own columns, or its own row."""
    roles = Roles(cells, {role: name for role, name in given.items() if role not in CURVES}, str(path))
    if not (steps := roles.could_be("step")):
        return _by_step(cells, path, roles)
    is_said = bool(given.keys() & CURVES or roles.could_be("metric"))
    if roles.could_be("run"):
        if not is_said and not any(map(roles.could_be, CURVES)):
            raise roles.missing("train_loss")
        return Source(plain_table(cells, path, given), "a long log")
    series = {name: run_and_metric(name) for name in cells.columns if name not in steps and not is_named(name, _INDEX)}
    if is_said or any(metric and words(own) in ("", VALUE) for own, metric in series.values()):
        return Source(plain_table(cells, path, given).assign(run=run), "a log of one run")
    table = log_table(cells, path, losses=series)
    curves = _curves(
        {name: (own, metric) for name, (own, metric) in series.items() if metric and has_numbers(table[name])}
    )
    if not curves or (step := roles.find("step")) is None:
        raise roles.missing("train_loss")
    ignored = tuple(name for name in cells.columns if name not in (*curves, step.column))
    log = one_metric_a_row(table, step.column, curves)
    return Source(log, "a wide log", roles={"step": step.column}, ignored=ignored)


def _curves(series: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """Those of a wide log's columns that are curves, each with its run and metric."""
    labelled = {name: pair for name, pair in series.items() if pair[1] != UNNAMED}
    runs = {run for run, _ in labelled.values()}
    bare = series.keys() - labelled.keys()
    if len(labelled) < 2 and not any(name in runs or _extends(runs, name) for name in bare):
        return {name: (name, UNNAMED) for name in series}  # one name such as focal_loss proves nothing
    # Beside a_val_loss, the column val_hits_a is no run "hits_a", and the column a is that run's training loss.
    stated = {run for name, (run, _) in labelled.items() if re.search(LOSS, words(name))}
    kept = {name: pair for name, pair in labelled.items() if pair[0] in stated or not _extends(stated, pair[0])}
    return {name: kept.get(name, (name, "loss")) for name in series if name in kept or name in runs}


def _extends(runs: set[str], name: str) -> bool:
    """Whether `name` is one of the `runs` with some other metric before or after it."""
    return any(f"{words(name)} ".startswith(f"{words(run)} ") or words(name).endswith(f" {words(run)}") for run in runs)


def _by_step(cells: pd.DataFrame, path: Path, roles: Roles) -> Source:
    """A row for each run, and columns such as 1, 2, 3 or epoch_1, epoch_2, epoch_3."""
    numbered = {name: re.fullmatch(rf"(epoch|step|iter|{LOSS})? ?(?P<step>\d+)", words(name)) for name in cells}
    steps = {name: float(match["step"]) for name, match in numbered.items() if match}
    if len(steps) < 2 or (run := roles.find("run")) is None:
        raise roles.missing("step")
    table = log_table(cells, path, [run.column], losses=steps).rename(columns={run.column: "run"})
    long = table.melt("run", list(steps), "step", VALUE).dropna()
    metric = "perplexity" if all(is_named(name, r"(ppl|perplexity).*") for name in steps) else UNNAMED
    ignored = tuple(name for name in cells.columns if name not in (*steps, run.column))
    return Source(long.assign(step=long["step"].map(steps), metric=metric), "a row for each run", ignored=ignored)
