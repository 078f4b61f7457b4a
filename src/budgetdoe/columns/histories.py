"""What a log's rows say happened to each run: it was resumed, it diverged, or it ended at some loss."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from budgetdoe.columns.names import how_to_name, is_named
from budgetdoe.columns.reading import Reading, counted
from budgetdoe.columns.roles import CURVES
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, abridged

FILLERS = (0, -1)  # what scripts log where they have no loss
UNIX_TIME = 1e9  # a smaller time is how long a job has run, which starts again when it is resumed


def tidy(log: pd.DataFrame, reading: Reading) -> tuple[pd.DataFrame, Reading]:
    """The rows that stand, by run and step. The last loss of a run that diverged is infinite; NaN is not logged."""
    names = [name for name in CURVES if name in log]
    losses = log[names].to_numpy(float, copy=True)
    steps = log["step"].to_numpy()
    codes, runs = pd.factorize(log["run"])
    clock = _clock(log)
    order = np.argsort(codes, kind="stable") if clock is None else np.lexsort((steps, clock, codes))
    is_bare = np.isnan(losses).all(axis=1)
    has_purpose = _has_purpose(log, is_bare)
    may_be_nan = is_bare & ~has_purpose
    standing, resumed = [], []
    for run, written in zip(runs, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True):
        rows = written[_not_abandoned(steps[written], losses[written], may_be_nan[written], is_timed=clock is not None)]
        rows = rows[np.argsort(steps[rows], kind="stable")]
        for values in losses.T:
            _check_one_run(run, steps[written], values[written], steps[rows][np.isfinite(values[rows])])
            values[rows] = _without_filler(values[rows])
        if len(rows) < len(written):
            resumed.append(str(run))
        asked = rows[~has_purpose[rows]]
        if may_be_nan[asked[-1:]].any() and _ends_in_nan(~np.isin(steps[asked], steps[rows[~is_bare[rows]]])):
            losses[asked[-1], 0] = np.inf
        standing.append(rows)
    losses[np.isneginf(losses)] = np.nan
    log = log.assign(**dict(zip(names, losses.T, strict=True))).iloc[np.concatenate(standing)]
    if resumed:
        note = f"Dropped the steps abandoned by {counted(len(resumed), 'resumed run')} ({abridged(resumed, 3)})."
        reading = replace(reading, notes=(*reading.notes, note))
    return log.reset_index(drop=True), reading


def _clock(log: pd.DataFrame) -> Array | None:
    """When each row was written, if the log says."""
    for name in log.columns:
        if is_named(name, "timestamp|wall ?time") and log[name].dtype.kind in "iuf" and (log[name] > UNIX_TIME).all():
            return log[name].to_numpy()
    return None


def _not_abandoned(steps: Array, losses: Array, may_be_nan: Array, *, is_timed: bool) -> Array:
    """The places of a run's rows, in the order written, less those that it went back on when it was resumed."""
    places = np.arange(len(steps))
    changes = np.sign(np.diff(steps))
    if not (changes < 0).any():
        return places
    if changes.sum() < 0 and not is_timed:  # newest first
        places, steps, losses, may_be_nan = (each[::-1] for each in (places, steps, losses, may_be_nan))
    goes_back = np.flatnonzero(np.diff(steps) < 0) + 1
    kept = np.ones(len(steps), dtype=bool)
    for values in losses.T:
        logged = np.flatnonzero(~np.isnan(values))
        changes = np.diff(steps[logged])
        # Rows that were only shuffled or sorted as text repeat no step, or go back about as often as forward.
        if is_timed or ((changes > 0).sum() > 2 * (changes < 0).sum() and pd.Index(steps[logged]).has_duplicates):
            for before in logged[:-1][changes < 0]:
                resumption = goes_back[goes_back.searchsorted(before, side="right")]
                earlier = np.flatnonzero(steps[:resumption] < steps[resumption])
                kept[earlier[-1] + 1 if len(earlier) else logged[0] : resumption] = False
    for resumption in goes_back if 3 * len(goes_back) < len(steps) and may_be_nan.any() else ():
        start = np.flatnonzero(~may_be_nan[:resumption]).max(initial=-1) + 1  # all that was abandoned may be blank
        kept[start:resumption] &= not np.isin(steps[start:resumption], steps[resumption:]).any()
    return places[kept]


def _check_one_run(run: object, steps: Array, losses: Array, standing: Array) -> None:
    """Refuse a run with two losses for each of the steps that are left `standing`, which no restart explains."""
    logged = np.isfinite(losses)
    if not logged.any() or not np.ptp(losses[logged & (steps == steps[logged].min())]):
        return
    distinct = len(np.unique(np.column_stack([steps, losses])[logged], axis=0))
    if distinct >= 2 * max(len(np.unique(standing)), 1.5):
        raise InputError(
            f"run {run!r} has several losses at each step. Give each seed or trial a run name of its own, or name the "
            f"column that tells them apart with {how_to_name('run', 'NAME')}, or a finer step with --column step=NAME."
        )


def _without_filler(losses: Array) -> Array:
    """One run's losses, with -inf for what only fills a place, as some logs do for every step that has no loss.

    That is NaN (by now infinite) if losses keep following it, and closing `FILLERS` that the loss jumps to.
    """
    is_nan = np.isposinf(losses)
    recoveries = (is_nan[:-1] & np.isfinite(losses[1:])).sum()
    if recoveries >= max(2, np.isfinite(losses).sum() / 2):
        losses = np.where(is_nan, np.nan, losses)
    if len(fillers := np.flatnonzero(np.isin(losses, FILLERS))):
        real = np.flatnonzero(np.isfinite(losses) & ~np.isin(losses, FILLERS))
        if len(real) and losses[real[-1]] > 0.1 * np.median(np.abs(losses[real])):
            losses[fillers[fillers > real[-1]]] = -np.inf
    return losses


def _has_purpose(log: pd.DataFrame, is_bare: Array) -> Array:
    """Which of the rows without a loss are there to hold something else, such as a closing test score.

    Training goes on between evaluations, so where only those are logged, anything else is such a purpose.
    """
    if not is_bare.any():
        return is_bare
    filled = log.drop(columns=["run", "step", *CURVES], errors="ignore").notna().to_numpy()
    if "train_loss" in log:
        filled = filled[:, ~filled[~is_bare].any(axis=0)]
    return is_bare & filled.any(axis=1)


def _ends_in_nan(is_bare: Array) -> bool:
    """Whether a run closes with more rows without a loss than it ever had in between: pandas writes NaN as a blank."""
    logged = np.flatnonzero(~is_bare)
    stretches = np.diff(logged, prepend=-1, append=len(is_bare)) - 1
    return bool(stretches[-1] > stretches[:-1].max(initial=0))


def final_rows(log: pd.DataFrame, counters: Collection[str], latest: Collection[str]) -> pd.DataFrame:
    """One row for each run of a tidy log, as it stood at its last `loss`: the validation loss, if the log has one.

    The `counters`, such as tokens, grow with the step. Of the columns `latest` the very last value counts.
    """
    names = [name for name in CURVES if name in log and log[name].notna().any()] or list(log.filter(CURVES))
    runs = log["run"]
    ends = log["step"].where(log[names[-1]].notna()).groupby(runs, sort=False).transform("max")
    whole = log.groupby(runs, sort=False)
    rows = log[~(log["step"] > ends)].groupby("run", sort=False).last().fillna(whole.first())
    rows[list(latest)] = whole[list(latest)].last()
    for name in counters:
        steps, values = log["step"].to_numpy(), log[name].to_numpy()
        places = (whole.indices[run] for run in rows.index)
        rows[name] = [_counter_at(end, steps[own], values[own]) for end, own in zip(rows["step"], places, strict=True)]
    loss = rows[names[-1]].mask(np.isinf(whole[names].last()).any(axis=1), np.inf)
    rows = rows.drop(columns=list(CURVES), errors="ignore").copy()  # in few blocks, lest pandas warn if it is wide
    return rows.assign(loss=loss).reset_index()


def _counter_at(step: float, steps: Array, values: Array) -> float:
    """A counter need not be logged at the same steps as the loss."""
    steps, values = (each[~np.isnan(values)] for each in (steps, values))
    if not len(steps):
        return np.nan
    is_last = np.diff(steps, append=np.inf) > 0
    steps, values = (each[is_last] for each in (steps, values))
    if len(steps) < 2 or step <= steps[-1]:
        return float(np.interp(step, steps, values))
    return float(values[-1] + (step - steps[-1]) * (values[-1] - values[-2]) / (steps[-1] - steps[-2]))
