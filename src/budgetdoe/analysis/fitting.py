"""Least squares with weights that follow the mean, which for trials and counts is maximum likelihood."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError, NotEstimable
from budgetdoe.inputs import Array
from budgetdoe.posterior import Span
from budgetdoe.problem.regressors import Linearise, Regressors

MAX_STEPS = 200
SETTLED = 1e-7  # standard errors, below which a step is the last
STALLED = 1e-3  # and below which one that rounding stops is near enough
DAMPINGS = (0, *10.0 ** np.arange(-6, 7))  # Levenberg and Marquardt's, tried in turn until the misfit falls
RESTARTS = 12  # from the guess times random powers of ten, as a poor guess can lead to a false minimum
SURE = 1e-5  # the standard deviation of a trial or a count whose outcome the fit takes as certain
EXACT = 1e-9  # results that a model fits exactly are given this share of their size as noise


class Linearised(NamedTuple):
    """The runs at one value of the parameters, in units of their declared noise and without correlation."""

    rows: Array
    residuals: Array
    noise_sd: Array


class Fit(NamedTuple):
    values: Array  # of the parameters, nuisance last
    span: Span
    scale: float  # of the noise, as a multiple of that declared
    df: float  # left to estimate the scale; infinite if it is known
    misfit: float


@dataclass(frozen=True, eq=False)
class Observations:
    """Runs with their results, and what is believed beforehand: `prior` times (parameters - `centre`) is noise.

    `effects` is such a prior on random nuisance effects. It keeps its ratio to the noise, and so counts as runs.
    """

    linearise: Linearise
    table: pd.DataFrame
    results: Array
    noise_sd: Array
    decorrelation: Array | None
    prior: Array
    effects: Array
    centre: Array
    is_linear: bool
    has_known_noise: bool

    def regressors(self, table: pd.DataFrame, values: Array) -> Regressors | None:
        """Of any runs at these values of the parameters, or None where the model is undefined."""
        try:
            found = self.linearise(table) if self.is_linear else self.linearise(table, values[None])
        except InputError:  # a user's function has left its domain
            return None
        return found if np.isfinite(found.gradient).all() else None

    def at(self, values: Array, noise_sd: Array | None = None) -> Linearised | None:
        """With `noise_sd` in place of the noise at these values, if given."""
        with np.errstate(all="ignore"):
            if (found := self.regressors(self.table, values)) is None:
                return None
            gradient = found.gradient[0, :, 0]
            mean = gradient @ values if found.mean is None else found.mean[0, :, 0]
            sd = self.noise_sd * found.noise_sd[0, :, 0] if noise_sd is None else noise_sd
            both = np.column_stack([gradient, self.results - mean]) / sd[:, None]
            both = both if self.decorrelation is None else self.decorrelation @ both
            both = np.vstack([both, np.column_stack([self.effects, -self.effects @ values])])
            return Linearised(both[:, :-1], both[:, -1], sd) if np.isfinite((both**2).sum()) else None

    def stacked(self, runs: Linearised, values: Array, scale: float) -> tuple[Array, Array]:
        """The rows and residuals of the prior and the runs together."""
        rows = np.vstack([self.prior, runs.rows / scale])
        return rows, np.append(self.prior @ (self.centre - values), runs.residuals / scale)

    def misfit(self, values: Array, noise_sd: Array, scale: float) -> float:
        """The sum of squares under fixed weights."""
        runs = self.at(values, noise_sd)
        return math.inf if runs is None else float((self.stacked(runs, values, scale)[1] ** 2).sum())


def best_fit(observations: Observations) -> Fit:
    """From the first of several starts that settles, or where minima can differ from the best of them."""
    is_convex = observations.is_linear or observations.has_known_noise
    fits = []
    for start in _starts(observations.centre):
        fit = None
        with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):  # a start may be absurd
            fit = _fit(observations, start)
        if fit:
            fits.append(fit)
            if is_convex and not len(fit.span.free):
                break
    if not fits:
        raise NotEstimable(
            "no finite parameters fit these results best: the outcomes are separated, as when all trials below some "
            "dose fail and all above it succeed, or the curve has no bend among the runs. Add runs, or give a prior."
        )
    least = min(fit.misfit for fit in fits)
    as_good = [fit for fit in fits if is_convex or fit.misfit <= least * (1 + 1e-6) + 1e-20]
    return max(as_good, key=lambda fit: fit.span.rank)  # and of those the first, which is the nearest to the guess


def _starts(centre: Array) -> Iterator[Array]:
    yield centre
    yield np.zeros(len(centre))
    yield from centre * 10 ** np.random.default_rng(0).uniform(-1.5, 1.5, (RESTARTS, len(centre)))


def _fit(observations: Observations, values: Array) -> Fit | None:
    """Gauss-Newton steps, each under the weights and the noise's scale at its start. None if they do not settle."""
    scale = 1.0
    for _ in range(MAX_STEPS):
        if (runs := observations.at(values)) is None:
            return None
        rows, residuals = observations.stacked(runs, values, scale)
        span = Span(rows)
        basis = rows @ span.whitening
        if not np.isfinite(basis).all():  # some slope has all but vanished
            return None
        step = np.linalg.lstsq(basis, residuals)[0]
        latest, df = _noise(observations, runs, basis, scale * (residuals - basis @ step))
        distance = np.linalg.norm(step)
        moved = _lower(observations, runs, values, scale, span) if distance > SETTLED else None
        if moved is None and abs(latest / scale - 1) < SETTLED:
            if distance > STALLED or _is_separated(observations, runs):
                return None
            misfit = scale**2 * float(residuals @ residuals)
            return Fit(values + span.whitening @ step, span, scale, df, misfit)
        values = values if moved is None else moved
        scale = latest
    return None


def _noise(observations: Observations, runs: Linearised, basis: Array, residuals: Array) -> tuple[float, float]:
    """The noise's scale and its degrees of freedom. It stays as declared if it is known, or no run is left over."""
    if observations.has_known_noise:
        return 1.0, math.inf
    if len(runs.rows) <= Span(runs.rows).rank:
        return 1.0, 0.0
    own = slice(len(observations.prior), None)
    df = round(len(runs.rows) - float((basis[own] ** 2).sum()), 6)
    floor = EXACT * (np.abs(observations.results / runs.noise_sd).max() or 1)
    return max(float(np.linalg.norm(residuals[own])) / math.sqrt(df), floor), df


def _lower(observations: Observations, runs: Linearised, values: Array, scale: float, span: Span) -> Array | None:
    """The least damped step that lowers the misfit, if any does."""
    rows, residuals = observations.stacked(runs, values, scale)
    left, singular, right = np.linalg.svd(rows / span.scale, full_matrices=False)
    singular = singular[: span.rank]
    for damping in DAMPINGS:
        weights = singular / (singular**2 + damping) * (residuals @ left[:, : span.rank])
        moved = values + weights @ right[: span.rank] / span.scale
        if observations.misfit(moved, runs.noise_sd, scale) < residuals @ residuals:
            return moved
    return None


def _is_separated(observations: Observations, runs: Linearised) -> bool:
    """Whether some parameter rests only on outcomes that the fit is sure of, and so is on its way to infinity."""
    if not observations.has_known_noise:
        return False
    doubtful = runs.noise_sd / observations.noise_sd > SURE
    rows = runs.rows[: len(doubtful)]
    every = np.vstack([observations.prior, observations.effects, rows / runs.noise_sd[:, None]])
    rest = np.vstack([observations.prior, observations.effects, rows[doubtful]])
    return not doubtful.all() and Span(rest).rank < Span(every).rank
