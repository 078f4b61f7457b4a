"""The published fit: least summed Huber loss of log loss, from many starts, with a bootstrap over the runs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.scaling.descent import descend
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.mixture import Moments
from budgetdoe.scaling.tables import Columns

DELTA = 1e-3
STARTS = 16
BLOCK = 16_000  # residuals handled at once, which keeps them in the cache


def _minimise(law: Law, columns: Columns, observed: Array, starts: Array, counts: Array) -> tuple[Array, Array]:
    """Each row of `starts` (as z) descends on the runs repeated as in its row of `counts`."""
    mean, root = law.prior(columns, observed)
    ridge = 1e-12 * np.eye(root.shape[1])  # damps the step along directions the runs leave free; not part of the cost

    def block(points: Array, rows: Array) -> tuple[Array, Array, Array, Array]:
        value, slopes = law.function(mean + points @ root.T, columns)
        residual, repeats, across = value - observed, counts[rows], slopes.swapaxes(1, 2)
        clipped = np.clip(residual, -DELTA, DELTA)
        pull = repeats * clipped
        # Newton's Hessian sees only the runs within δ. Damping it toward reweighted least squares keeps steps safe.
        curvature, weight = repeats * (clipped == residual), repeats * DELTA / np.maximum(abs(residual), DELTA)
        hessian, metric = (root.T @ ((across * each[:, None]) @ slopes) @ root for each in (curvature, weight))
        gradient = (pull[:, None] @ slopes)[:, 0] @ root
        return (pull * (residual - clipped / 2)).sum(axis=1), gradient, hessian + ridge, metric + ridge

    def local(points: Array, rows: Array) -> tuple[Array, ...]:
        step = max(1, BLOCK // len(observed))
        blocks = [block(points[at : at + step], rows[at : at + step]) for at in range(0, len(rows), step)]
        return tuple(np.concatenate(parts) for parts in zip(*blocks, strict=True))

    return descend(local, starts, tolerance=1e-15 * len(observed))


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The best fit to these runs. Resamples are fitted when an interval is first asked for."""

    law: Law
    columns: Columns
    observed: Array
    mode: Array
    resamples: int
    seed: int

    @cached_property
    def estimate(self) -> Array:
        mean, root = self.law.prior(self.columns, self.observed)
        return mean + root @ self.mode

    @cached_property
    def resampled(self) -> Array:
        runs = len(self.observed)
        counts = np.random.default_rng(self.seed).multinomial(runs, np.full(runs, 1 / runs), self.resamples)
        starts = np.tile(self.mode, (self.resamples, 1))
        mean, root = self.law.prior(self.columns, self.observed)
        return mean + _minimise(self.law, self.columns, self.observed, starts, counts.astype(float))[0] @ root.T

    def _moments(self, values: Array) -> Moments:
        return Moments(values[0], np.full(self.resamples, 1 / self.resamples), values[1:], np.zeros_like(values[1:]))

    def combinations(self, rows: Array) -> Moments:
        return self._moments(np.vstack([self.estimate, self.resampled]) @ rows.T)

    def expected(self, at: Columns) -> Array:
        return self.law.function(self.estimate, at)[0]

    def forecast(self, at: Columns, minus: Columns | None = None) -> Moments:
        every = np.vstack([self.estimate, self.resampled])
        return self._moments(self.law.function(every, at)[0] - (self.law.function(every, minus)[0] if minus else 0))

    def draws(self, at: Columns, count: int, seed: int, *, smooth: bool) -> Array:
        """The law at resamples taken in a random order. It has no misfit or noise, so every draw is smooth."""
        order = np.random.default_rng(seed).permutation(max(count, self.resamples))[:count] % self.resamples
        return self.law.function(self.resampled[order], at)[0]


def minimise(law: Law, columns: Columns, observed: Array, resamples: int, seed: int) -> tuple[Bootstrap, float]:
    """The best fit from starts drawn from the law's prior, and its summed Huber loss."""
    mean, root = law.prior(columns, observed)
    starts = np.random.default_rng(0).standard_normal((STARTS, root.shape[1]))
    starts[0] = 0
    if law.scales:  # put each start at the losses' level, which the prior leaves wide open
        unit = np.linalg.lstsq(root, law.row(dict.fromkeys(law.scales, 1.0)))[0]
        starts += np.median(observed - law.function(mean + starts @ root.T, columns)[0], axis=1)[:, None] * unit
    else:
        starts /= 8
    points, costs = _minimise(law, columns, observed, starts, np.ones((STARTS, len(observed))))
    if not np.isfinite(costs).any():
        raise InputError(f"{law.formula} is not a positive number at every run near this guess. Change the guess.")
    best = np.nanargmin(costs)
    return Bootstrap(law, columns, observed, points[best], resamples, seed), float(costs[best])
