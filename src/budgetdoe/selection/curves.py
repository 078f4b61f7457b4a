"""Learning curves, and what they score at any step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.columns.curves import as_curves
from budgetdoe.columns.roles import CURVES
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size, finite
from budgetdoe.selection.speed import sum_over_losses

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
        """From any table that `as_curves` takes. Of a step logged twice, the last counts."""
        table, _ = as_curves(table)
        codes, runs = pd.factorize(table["run"])
        steps = finite(table["step"], "step")
        losses = table.reindex(columns=CURVES).to_numpy(float).T
        train, validation, lengths, diverged = [], [], [], []
        edges = np.cumsum(np.bincount(codes))[:-1]
        for logged, values in zip(np.split(steps, edges), np.split(losses, edges, axis=1), strict=True):
            train.append(_series(logged, values[0]))
            validation.append(_series(logged, values[1]))
            lengths.append(max([0.0, *train[-1].steps[-1:], *validation[-1].steps[-1:]]))
            diverged.append(any(np.isinf(each[~np.isnan(each)][-1:]).any() for each in values))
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


def _series(steps: Array, losses: Array) -> Series:
    steps, losses = steps[np.isfinite(losses)], losses[np.isfinite(losses)]
    last = np.diff(steps, append=np.inf) > 0
    return Series(steps[last], losses[last])
