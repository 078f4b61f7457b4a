"""Learning curves, and what they score at any step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size, column, finite
from budgetdoe.selection.speed import sum_over_losses

LOSSES = ("train_loss", "val_loss")
SCORES = ("sum", "last", "discounted", "validation")
LAST_SHARE = 0.01  # of the longest run: the stretch that stands for an epoch where losses are logged more often


class Series(NamedTuple):
    """The finite losses of one run, in order of step."""

    steps: Array
    losses: Array

    def until(self, step: float) -> Series:
        count = self.steps.searchsorted(step, side="right")
        return Series(self.steps[:count], self.losses[:count])

    @property
    def latest(self) -> float:
        return float(self.losses[-1]) if len(self.losses) else np.nan


@dataclass(frozen=True, eq=False)
class Curves:
    """For each of `runs`: its losses, the last step with one, and whether they then turned to NaN or infinity."""

    runs: pd.Index
    train: list[Series]
    validation: list[Series]
    lengths: Array
    diverged: Array

    @classmethod
    def of(cls, table: pd.DataFrame) -> Curves:
        """From a table of `run`, `step` and one or both `LOSSES`. Of a step logged twice, the last counts."""
        if not isinstance(table, pd.DataFrame) or not any(name in table for name in LOSSES):
            raise InputError("curves must be a table with columns run, step, and train_loss or val_loss or both.")
        codes, runs = pd.factorize(column(table, "run"))
        if (codes < 0).any():
            raise InputError(f"row {codes.argmin()} has no run. Name its run, or remove it.")
        steps = finite(column(table, "step"), "step")
        order = np.lexsort((steps, codes))
        steps = steps[order]
        losses = np.array([as_losses(each)[order] for _, each in table.reindex(columns=LOSSES).items()])
        if not np.isfinite(losses).any():
            raise InputError("the curves hold no finite loss. Check the loss columns.")
        train, validation, lengths, diverged = [], [], [], []
        edges = np.cumsum(np.bincount(codes))[:-1]
        for run, logged, values in zip(runs, np.split(steps, edges), np.split(losses, edges, axis=1), strict=True):
            train.append(_series(run, logged, values[0]))
            validation.append(_series(run, logged, values[1]))
            lengths.append(max([0.0, *train[-1].steps[-1:], *validation[-1].steps[-1:]]))
            ending = values[:, logged == logged[-1]]
            blown = any(np.isinf(each[~np.isnan(each)][-1:]).any() for each in values)
            diverged.append(blown or not np.isfinite(ending).any())
        return cls(pd.Index(runs, name="run"), train, validation, np.array(lengths), np.array(diverged))

    def scores(self, step: float, among: Array, decay: float) -> pd.DataFrame:
        """Each score of the runs in the mask `among`, from nothing later than `step`. Lower is better.

        All runs are read at the same steps, so that gaps, late starts and sparse logs favour none of them.
        """
        table = np.full((len(self.runs), len(SCORES)), np.nan)
        if seen := _recent(self.validation, among, step):
            shared = min(series.steps[-1] for series in seen.values())
            table[list(seen), -1] = [np.interp(shared, *series) for series in seen.values()]
        if seen := _recent(self.train, among, step):
            grid, losses = _aligned(list(seen.values()))
            last = max(1, (grid > grid[-1] - LAST_SHARE * self.lengths.max()).sum())
            variants = sum_over_losses(losses, last=last) / last, sum_over_losses(losses, decay=decay)
            table[list(seen), :-1] = np.column_stack([sum_over_losses(losses), *variants])
        return pd.DataFrame(table, self.runs, SCORES)


def _aligned(runs: list[Series]) -> tuple[Array, Array]:
    """Even steps over all that was logged, and each run's loss at them.

    Before its first loss a run is charged the median of the runs that were logged, plus whatever it then trails
    them by. So it earns no lead from steps that nobody saw, and the others' sums stay as they are.
    """
    starts = np.array([series.steps[0] for series in runs])
    longest = max(runs, key=lambda series: len(series.steps)).steps
    start, end = starts.min(), max(series.steps[-1] for series in runs)
    unseen = round((longest[0] - start + end - longest[-1]) / np.diff(longest).mean()) if len(longest) > 1 else 0
    grid = np.linspace(start, end, len(longest) + min(unseen, 10 * len(longest)))
    check_size(len(runs), len(grid), "the runs' losses at common steps", "Keep fewer steps of the densest log")
    losses = np.array([np.interp(grid, *series) for series in runs])
    firsts = grid.searchsorted(starts - 1e-9 * (end - start))
    for first in np.unique(firsts[firsts > 0]):
        usual = np.median(losses[firsts < first, : first + 1], axis=0)
        late = losses[firsts == first, first, None]
        losses[firsts == first, :first] = np.maximum(late, usual[:-1] + (late - usual[-1]).clip(0))
    return grid, losses


def _recent(kind: list[Series], among: Array, step: float) -> dict[int, Series]:
    """The runs' losses until `step`. One last logged in the first half, as at initialisation, says too little."""
    seen = {int(run): kind[run].until(step) for run in np.flatnonzero(among)}
    return {run: series for run, series in seen.items() if (series.steps[-1:] >= step / 2).any()}


def as_losses(values: pd.Series) -> Array:
    try:
        return values.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{values.name} must hold only numbers and blanks ({error}). Correct the rest.") from None


def _series(run: object, steps: Array, losses: Array) -> Series:
    steps, losses = steps[np.isfinite(losses)], losses[np.isfinite(losses)]
    last = np.diff(steps, append=np.inf) > 0
    if (~last[:-1] & (np.diff(losses) != 0)).sum() >= max(2, last.sum()):  # more than a restart would repeat
        raise InputError(
            f"run {run!r} has several losses at each step. Give each seed or trial a run name of its own, "
            "or use a column of steps that tells its rows apart."
        )
    return Series(steps[last], losses[last])
