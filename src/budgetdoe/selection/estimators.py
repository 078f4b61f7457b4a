"""Lower bounds on the log evidence from samples of any model that was trained on the points in order.

Samples have a row for each draw or ensemble member and a column for each point, and column i must come from a model
that has seen only the points before i. Errors are by the jackknife over rows, so a row's columns may be dependent.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, whole
from budgetdoe.selection.linear import log_normal, noise_levels, observations


class Estimate(NamedTuple):
    """A number that was estimated from samples.

    Attributes:
        value: The estimate.
        error: Its Monte Carlo standard error, which is infinite if the samples cannot tell.

    Examples:
        >>> value, error = bd.selection.mean_log_likelihood([[-1.0], [-3.0]])
        >>> round(value, 3), round(error, 3)
        (-2.0, 1.0)
    """

    value: float
    error: float


class Estimates(NamedTuple):
    """The three estimators, on the same samples."""

    mean_log: Estimate
    log_mean: Estimate
    gaussian: Estimate


def mean_log_likelihood(log_likelihoods: ArrayLike) -> Estimate:
    """Σ mean log P(yᵢ | w): unbiased for the lower bound L.

    Args:
        log_likelihoods: Samples by points.

    Returns:
        An `Estimate`.

    Examples:
        >>> round(bd.selection.mean_log_likelihood([[-1.0, -2.0], [-3.0, -2.0]]).value, 2)
        -4.0
    """
    totals = samples(log_likelihoods, "log_likelihoods").sum(axis=1)
    return _jackknife(totals.mean(), (totals.sum() - totals) / max(len(totals) - 1, 1))


def log_mean_likelihood(log_likelihoods: ArrayLike) -> Estimate:
    """Σ log mean P(yᵢ | w): in expectation it rises from L to the log evidence as the samples grow in number.

    Args:
        log_likelihoods: Samples by points.

    Returns:
        An `Estimate`.

    Examples:
        >>> round(bd.selection.log_mean_likelihood([[-1.0, -2.0], [-3.0, -2.0]]).value, 2)
        -3.57
    """
    logs = samples(log_likelihoods, "log_likelihoods").copy()
    if len(logs) == 1:
        return mean_log_likelihood(logs)
    # Leaving a sample out is a subtraction, which fails where it dominates. So each point's largest is set apart.
    top = logs.argmax(axis=0), np.arange(logs.shape[1])
    largest, logs[top] = logs[top], -np.inf
    second = logs.max(axis=0)
    rest = second + np.log(np.exp(logs - second).sum(axis=0))
    total = np.logaddexp(largest, rest)
    left_out = np.log1p(-np.exp(logs - total))
    left_out[top] = rest - total
    return _jackknife((total - np.log(len(logs))).sum(), left_out.sum(axis=1))


def gaussian_log_likelihood(draws: ArrayLike, y: ArrayLike) -> Estimate:
    """Σ log N(yᵢ; mean, variance of the draws). They are draws of yᵢ itself, so they include any noise.

    Args:
        draws: At least 4 samples, by points.
        y: The observations.

    Returns:
        An `Estimate`.

    Examples:
        >>> draws = [[-1.0], [1.0], [-1.0], [1.0]]
        >>> round(bd.selection.gaussian_log_likelihood(draws, [0.5]).value, 2)
        -1.16
    """
    values = samples(draws, "draws")
    count, residual = len(values), observations(y, values.shape[1]) - values.mean(axis=0)
    if count < 4:
        raise InputError(f"with {count} samples this estimator has no finite mean. Give at least 4, and better 10.")
    centred = values - values.mean(axis=0)
    squares = (centred**2).sum(axis=0)
    if (same := np.ptp(values, axis=0) == 0).any():
        raise InputError(f"all the draws of point {same.argmax()} are equal, so it has no density. Add the noise.")
    with np.errstate(divide="ignore", invalid="ignore"):  # the others may all be equal: then the error is infinite
        variance = (squares - centred**2 * count / (count - 1)) / (count - 2)
        left_out = log_normal((residual + centred / (count - 1)) ** 2, variance).sum(axis=1)
    return _jackknife(log_normal(residual**2, squares / (count - 1)).sum(), left_out)


def estimate_evidence(predictions: ArrayLike, y: ArrayLike, *, noise_sd: ArrayLike, seed: int = 0) -> Estimates:
    """All three estimators, from samples of the noise-free prediction under Gaussian noise.

    Args:
        predictions: Samples by points. Column i must be drawn before the model sees point i.
        y: The observations.
        noise_sd: The known noise.
        seed: It fixes the noise that is added for the Gaussian estimator.

    Returns:
        `mean_log`, `log_mean` and `gaussian`, each an `Estimate`.

    Examples:
        >>> y = [0.9, 1.2, 0.8]
        >>> exact = bd.selection.prequential([[1]] * 3, y, prior_sd=1, noise_sd=1)
        >>> estimates = bd.selection.estimate_evidence(exact.sample(10_000), y, noise_sd=1)
        >>> round(estimates.log_mean.value, 1), round(exact.log_evidence, 1)
        (-3.8, -3.8)
    """
    means = samples(predictions, "predictions")
    values, noise = observations(y, means.shape[1]), noise_levels(noise_sd, means.shape[1])
    logs = log_normal((values - means) ** 2, noise**2)
    # A stream of its own: the predictions may well have been drawn with the same seed.
    draws = means + noise * np.random.default_rng(whole(seed, "seed")).spawn(1)[0].standard_normal(means.shape)
    return Estimates(mean_log_likelihood(logs), log_mean_likelihood(logs), gaussian_log_likelihood(draws, values))


def samples(values: ArrayLike, name: str) -> Array:
    """A matrix with a row for each sample and a column for each point."""
    matrix = finite(values, name, ndim=2)
    if not matrix.size:
        raise InputError(f"{name} is empty. Give a row for each sample and a column for each point.")
    return matrix


def _jackknife(value: float, left_out: Array) -> Estimate:
    known = len(left_out) > 1 and np.isfinite(left_out).all()
    return Estimate(float(value), float(np.sqrt(len(left_out) - 1) * left_out.std()) if known else np.inf)
