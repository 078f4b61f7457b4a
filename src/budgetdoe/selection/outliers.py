"""Runs that a linear model comes nowhere near, such as those that diverged."""

from __future__ import annotations

import math

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.posterior import Span

TRUSTED = 0.75  # at least this share of the runs is taken to be sound
FALSE_ALARM = 1e-4  # for Gaussian noise, the chance that any one of the runs exceeds the Student bound
FEWEST_SDS = 8.0  # real noise has heavier tails, so nothing nearer than this is ever an outlier


def outliers(regressors: Array, y: Array) -> Array:
    """A mask, by forward search: fit the runs that agree best, and admit the others while they are within reach.

    Outliers cannot hide one another, as none is in the fit. A smooth misfit is admitted run by run.
    """
    from scipy.special import stdtrit

    size = math.ceil(TRUSTED * len(y))
    distance = np.abs(y - np.median(y))
    for _ in range(3):
        kept = distance <= np.partition(distance, size - 1)[size - 1]
        distance = _distances(regressors, y, kept)[0]
    while not kept.all():
        distance, freedom = _distances(regressors, y, kept)
        if freedom < 1 or not np.ptp(y[kept]):  # these runs say nothing about the noise
            return np.zeros(len(y), dtype=bool)
        noise = max(np.linalg.norm(distance[kept]) / math.sqrt(freedom), 1e-9 * np.abs(y[kept]).max())
        admitted = ~kept & (distance <= noise * max(FEWEST_SDS, -stdtrit(freedom, FALSE_ALARM / 2 / len(y))))
        if not admitted.any():
            break
        kept |= admitted
    return ~kept


def _distances(regressors: Array, y: Array, kept: Array) -> tuple[Array, int]:
    """The residuals from a fit to the `kept` runs, less for others as they are harder to predict; and its freedom."""
    span = Span(regressors[kept])
    basis = regressors @ span.whitening
    residual = y - basis @ np.linalg.lstsq(basis[kept], y[kept])[0]
    spread = np.where(span.determines(regressors), np.sqrt(1 + (basis**2).sum(axis=1)), np.inf)
    return np.abs(residual) / np.where(kept, 1, spread), int(kept.sum()) - span.rank
