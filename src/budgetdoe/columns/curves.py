"""Learning curves from a long log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from budgetdoe.columns.histories import tidy
from budgetdoe.columns.logs import LOG_ROLES, join_parts, name_log
from budgetdoe.columns.names import how_to_name
from budgetdoe.columns.reading import Reading, counted
from budgetdoe.columns.roles import CURVES, NAMES, Choices, MissingColumn
from budgetdoe.errors import InputError
from budgetdoe.inputs import abridged, unknown


def as_curves(table: pd.DataFrame, columns: Choices | None = None) -> tuple[pd.DataFrame, Reading]:
    """Find and check the learning curves in a table.

    Args:
        table: It has a row for each run and step, or for each run, step and metric.
        columns: Its own name for any of run, step, train_loss, val_loss and metric.

    Returns:
        A table of `run`, `step`, and `train_loss`, `val_loss` or both, and the `Reading` of how they were found. The
        last loss of a run that diverged is infinite.

    Examples:
        >>> import pandas as pd
        >>> log = pd.DataFrame({"Name": "adam", "epoch": [1, 2], "eval/loss": [3.0, 2.5], "accuracy": [0.4, 0.6]})
        >>> curves, reading = bd.columns.as_curves(log)
        >>> curves
            run  step  val_loss
        0  adam   1.0       3.0
        1  adam   2.0       2.5
        >>> reading.ignored
        ('accuracy',)
    """
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise InputError("curves must be a table with columns run, step, and train_loss or val_loss or both.")
    check_roles(columns or {})
    return curves_of([name_log(table.reset_index(drop=True), columns or {}, Reading("the curves"))])


def check_roles(given: Choices) -> None:
    for role in given.keys() - LOG_ROLES:
        raise unknown("name for a column", role, LOG_ROLES)


def join_logs(logs: Sequence[tuple[pd.DataFrame, Reading]]) -> tuple[pd.DataFrame, Reading]:
    """One tidy log from several that `name_log` gave."""
    reading = Reading.joined([reading for _, reading in logs])
    if not any(name in reading.roles for name in CURVES):
        raise MissingColumn(
            f"{reading.source} has no train_loss or val_loss among: {abridged(reading.ignored, 30) or 'nothing'}. "
            f"Only losses make curves. Name one with {how_to_name('train_loss', 'NAME')}."
        )
    return tidy(*join_parts(pd.concat([log for log, _ in logs], ignore_index=True), reading))


def curves_of(logs: Sequence[tuple[pd.DataFrame, Reading]]) -> tuple[pd.DataFrame, Reading]:
    """The curves in the logs that `name_log` gave."""
    log, reading = join_logs(logs)
    curves = log.filter(["run", "step", *CURVES])
    curves = curves[curves.filter(CURVES).notna().any(axis=1)].reset_index(drop=True)
    if not np.isfinite(curves.filter(CURVES)).any(axis=None):
        raise InputError(f"{reading.source} holds no finite loss. Check the loss columns.")
    if "train_loss" in curves:
        _refuse_scores(curves, reading)
    return curves, replace(reading, found=counted(curves["run"].nunique(), "run"))


def _refuse_scores(curves: pd.DataFrame, reading: Reading) -> None:
    """A training loss falls. One that is named as such may rise in some runs, but not in all."""
    logged = curves[np.isfinite(curves["train_loss"])]
    losses = logged["train_loss"].groupby(logged["run"], sort=False)
    low, high, first, last, count = (losses.agg(name) for name in ("min", "max", "first", "last", "size"))
    rises = (count >= 3) & (low >= 0) & (first - low <= 0.1 * (high - low)) & (last - low > 0.7 * (high - low))
    is_share = rises & (high <= 1)
    if reading.roles["train_loss"] in NAMES["train_loss"].weak and is_share.any():
        run = is_share.idxmax()
    elif len(rises) > 1 and (rises & (high <= 100)).all():
        run = rises.idxmax()
    else:
        return
    raise InputError(
        f"{reading.source}: the curve of run {run!r} rises from {first[run]:.3g} to {last[run]:.3g}, as an accuracy "
        "does. Only losses are ranked. Leave it out, or give one minus it, or name it as a val_loss if it is one."
    )
