"""The exact evidence of y = Xw + noise with w ~ N(0, prior_sd²), and what follows from it."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size, finite, number, per_row, positive, whole
from budgetdoe.posterior import triangle
from budgetdoe.selection.linear import linear_model, magnitude, narrowed, noise_levels
from budgetdoe.selection.nested import with_unit_noise, with_unknown_noise
from budgetdoe.selection.spectrum import Hyperparameters, Spectrum


def log_evidence(
    X: ArrayLike,
    y: ArrayLike,
    *,
    prior_sd: ArrayLike | None = None,
    noise_sd: ArrayLike | None = None,
    given: ArrayLike = 0,
) -> float:
    """The log evidence of y = Xw + noise, where w has a Gaussian prior with mean 0. No intercept is added.

    Args:
        X: A row of regressors for each observation.
        y: The observations.
        prior_sd: One number, or one for each column, where 0 drops the column. By default it is rms(y)/rms(column).
        noise_sd: One number, or one for each row. By default it is integrated out under a half-Cauchy prior of scale
            rms(y).
        given: A number of leading rows, or a mask, to condition on.

    Returns:
        log P(y), less log P(those rows) if any are given.

    Examples:
        >>> round(bd.selection.log_evidence([[1, 0], [1, 1], [1, 2]], [0.1, 1.1, 1.9], prior_sd=1, noise_sd=0.1), 2)
        -2.1
    """
    return float(_log_evidences(X, y, prior_sd, noise_sd, given, nested=False)[0])


def nested_log_evidence(
    X: ArrayLike,
    y: ArrayLike,
    *,
    prior_sd: ArrayLike | None = None,
    noise_sd: ArrayLike | None = None,
    given: ArrayLike = 0,
) -> Array:
    """`log_evidence` of the first 1, 2, ... columns, from one factorisation of the data.

    Args:
        X: A row of regressors for each observation.
        y: The observations.
        prior_sd: As for `log_evidence`.
        noise_sd: As for `log_evidence`.
        given: As for `log_evidence`.

    Returns:
        A log evidence for each number of columns.

    Examples:
        >>> X = [[1, x, x**2] for x in range(6)]
        >>> bd.selection.nested_log_evidence(X, [1.0, 3.1, 4.9, 7.0, 9.1, 10.9]).round(1).tolist()  # a line is best
        [-19.3, -8.2, -11.3]
    """
    return _log_evidences(X, y, prior_sd, noise_sd, given, nested=True)


def maximise_evidence(X: ArrayLike, y: ArrayLike) -> Hyperparameters:
    """Type-II maximum likelihood: the one prior sd and the noise sd that give the largest evidence.

    Args:
        X: A row of regressors for each observation.
        y: The observations.

    Returns:
        `prior_sd`, `noise_sd` and their `log_evidence`.

    Examples:
        >>> best = bd.selection.maximise_evidence([[1], [1], [1], [1]], [1.9, 2.1, 1.9, 2.1])
        >>> round(best.prior_sd, 2), round(best.noise_sd, 2)
        (2.0, 0.12)
    """
    rows, values, sd = linear_model(X, y, 1.0)
    factor = triangle(np.column_stack([narrowed(rows, sd)[0], values]))
    return Spectrum.of_factor(factor[:, :-1], factor[:, -1], len(values)).maximise()


def model_probabilities(log_evidences: ArrayLike, prior: ArrayLike = 1.0) -> Array:
    """P(model | data) ∝ P(data | model) P(model). `prior` holds the models' weights, on any scale.

    Args:
        log_evidences: One for each model.
        prior: One weight for each, by default equal.

    Returns:
        The probabilities, which sum to 1.

    Examples:
        >>> bd.selection.model_probabilities([-10, -13]).round(3).tolist()
        [0.953, 0.047]
    """
    scores = finite(log_evidences, "log_evidences", ndim=1)
    weights = positive(per_row(prior, len(scores), "prior"), "prior", or_zero=True)
    if not weights.any():
        raise InputError("no model has prior weight. Give at least one model, with a positive weight.")
    with np.errstate(divide="ignore"):
        scores = scores + np.log(weights)
    odds = np.exp(scores - scores.max())
    return odds / odds.sum()


def bayes_factor(first: float, second: float) -> float:
    """How many times likelier the data are under the first of two models, from their log evidences.

    Args:
        first: One model's log evidence.
        second: The other's.

    Returns:
        The ratio of the evidences.

    Examples:
        >>> round(bd.selection.bayes_factor(-10, -13), 1)
        20.1
    """
    with np.errstate(over="ignore"):
        return float(np.exp(number(first, "the first log evidence") - number(second, "the second log evidence")))


def given_rows(given: ArrayLike, size: int) -> Array:
    """The rows to condition on, as a mask."""
    mask = np.asarray(given) if np.ndim(given) else np.arange(size) < whole(given, "given")
    if mask.dtype != bool or mask.shape != (size,):
        raise InputError(f"given must be a number of leading rows, or True or False for each of the {size} rows.")
    if mask.all():
        raise InputError(f"all {size} rows are given, so none is left to score. Condition on fewer.")
    return mask


def _log_evidences(
    X: ArrayLike, y: ArrayLike, prior_sd: ArrayLike | None, noise_sd: ArrayLike | None, given: ArrayLike, nested: bool
) -> Array:
    rows, values, sd = linear_model(X, y, prior_sd)
    if not nested:
        rows, sd = narrowed(rows, sd)
    check_size(len(sd), len(sd), "the factorisation", "Use fewer columns, or log_evidence for a few of the models")
    first = given_rows(given, len(values))
    sizes = np.arange(1 if nested else len(sd), len(sd) + 1)
    data = np.column_stack([rows, values])
    if noise_sd is not None:
        noise = noise_levels(noise_sd, len(values))
        data /= noise[:, None]

    def score(part: Array | slice) -> Array:
        count, factor = len(values[part]), triangle(data[part]) * np.append(sd, 1)
        if noise_sd is not None:
            return with_unit_noise(factor, count)[sizes] - np.log(noise[part]).sum()
        return with_unknown_noise(factor, count, float(magnitude(values)), sizes)

    return score(slice(None)) - (score(first) if first.any() else 0)
