"""Select a model by the weight it gets when y is regressed on all the models' sampled predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size, number, per_row, positive, unknown
from budgetdoe.posterior import Posterior, Prior
from budgetdoe.selection.estimators import samples
from budgetdoe.selection.linear import linear_model, narrowed, observations
from budgetdoe.selection.sequential import BLOCK, Predictions, prequential

SAMPLINGS = ("concurrent", "posterior", "prior")


@dataclass(frozen=True, eq=False)
class Combination:
    """Weights for a sum of several models' predictions, from `combine` or `combine_online`.

    Attributes:
        weights: One for each model.

    Examples:
        >>> good, poor = [[1, 2, 3]] * 20, [[1, -1, 1]] * 20  # samples of each model's predictions
        >>> bd.selection.combine_online([good, poor], [1, 2, 3]).best
        0
    """

    weights: Array

    @property
    def best(self) -> int | None:
        """The position of the largest weight, or None if none is positive."""
        return int(self.weights.argmax()) if self.weights.max() > 0 else None


def predictions(
    X: ArrayLike, y: ArrayLike, *, prior_sd: ArrayLike | None = None, noise_sd: ArrayLike, sampling: str = "concurrent"
) -> Predictions:
    """A linear model's prediction of each point given the earlier points, all the points, or none.

    Args:
        X: A row of regressors for each observation.
        y: The observations.
        prior_sd: As for `log_evidence`.
        noise_sd: The known noise.
        sampling: "concurrent" for the earlier points, "posterior" for all, or "prior" for none.

    Returns:
        `Predictions`.

    Examples:
        >>> bd.selection.predictions([[1], [1], [1]], [4, 5, 6], prior_sd=1, noise_sd=1).mean.round(3).tolist()
        [0.0, 2.0, 3.0]
    """
    if sampling not in SAMPLINGS:
        raise unknown("sampling", sampling, SAMPLINGS)
    if sampling == "concurrent":
        return prequential(X, y, prior_sd=prior_sd, noise_sd=noise_sd)
    rows, values, sd = linear_model(X, y, prior_sd)
    features = np.multiply(*narrowed(rows, sd))
    if sampling == "prior":
        return Predictions(np.zeros(len(values)), (features**2).sum(axis=1))
    mean, spread = Posterior(features, values, prior=Prior(sd=1.0), noise_sd=noise_sd).predict(features)
    return Predictions(mean, spread**2)


def combine(models: Sequence[Predictions], y: ArrayLike) -> Combination:
    """The weights of least expected squared error: (MᵀM + diag Σᵢvᵢ)⁻¹Mᵀy, with the models' means in M.

    Args:
        models: The `predictions` of each.
        y: The observations.

    Returns:
        A `Combination`.

    Examples:
        >>> X, y = [[x] for x in range(1, 9)], [2 * x for x in range(1, 9)]
        >>> models = [bd.selection.predictions(rows, y, noise_sd=0.1) for rows in ([[1]] * 8, X)]
        >>> bd.selection.combine(models, y).best
        1
    """
    if not len(models) or not all(isinstance(model, Predictions) for model in models):
        raise InputError("combine takes a list of Predictions(mean, variance). For samples, use combine_online.")
    check_size(len(models), len(models), "the models' variances", "Combine fewer models")
    values = observations(y)
    means = np.column_stack([per_row(model.mean, len(values), "a model's mean") for model in models])
    spreads = [positive(per_row(model.variance, len(values), "variance"), "variance", or_zero=True) for model in models]
    rows = np.vstack([means, np.diag(np.sqrt(np.sum(spreads, axis=1)))])
    return Combination(np.linalg.lstsq(rows, np.append(values, np.zeros(len(models))))[0])


def combine_online(models: Sequence[ArrayLike], y: ArrayLike, *, learning_rate: float = 0.2) -> Combination:
    """Train the weights by stochastic gradient descent on each model's samples, a matrix of samples by points.

    Each sample is one pass over the points in order. `learning_rate` is relative to the mean squared length of the
    predictions. The steps are implicit, so none can diverge, and the weights are averaged over the second half.

    Args:
        models: The samples of each.
        y: The observations.
        learning_rate: The relative size of a step.

    Returns:
        A `Combination`.

    Examples:
        >>> good, poor = [[1, 2, 3]] * 50, [[1, -1, 1]] * 50  # samples of each model's predictions
        >>> abs(bd.selection.combine_online([good, poor], [1, 2, 3]).weights).round(1).tolist()
        [1.0, 0.0]
    """
    from scipy.linalg.blas import dgemm, dtrsv

    matrices = [samples(model, "a model's samples") for model in models]
    if len({matrix.shape for matrix in matrices}) != 1:
        raise InputError("give each model's predictions as a matrix of samples by points, all of one shape.")
    targets = np.tile(observations(y, matrices[0].shape[1]), len(matrices[0]))
    rows = np.column_stack([matrix.ravel() for matrix in matrices])
    inertia = (np.vdot(rows, rows) / len(rows) or 1.0) / number(learning_rate, "learning_rate", above=0)
    # Step i adds sᵢxᵢ to the weights, where inertia × sᵢ is the error left after it. For a block of rows X that is
    # one triangular system: (inertia × I + the lower triangle of XXᵀ) s = y − Xw.
    sizes, weights, identity = np.empty(len(rows)), np.zeros(len(matrices)), np.eye(BLOCK, order="F")
    for start in range(0, len(rows), BLOCK):
        block = rows[part := slice(start, start + BLOCK)]
        system = dgemm(1, block.T, block.T, inertia, identity[: len(block), : len(block)], trans_a=1)
        sizes[part] = dtrsv(system, targets[part] - block @ weights, lower=1)
        weights += sizes[part] @ block
    later = np.arange(len(rows), 0, -1) / (len(rows) - len(rows) // 2)  # the share of the second half after each step
    return Combination((sizes * later.clip(max=1)) @ rows)
