"""The posterior of the default fit, in closed form once the law is linearised at its mode (Laplace's approximation).

Log loss = law + misfit + noise. For each of a few priors on the law, and each size of the misfit and of the noise, the
posterior is Gaussian. The evidence weighs these against one another.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.scaling import misfit
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.misfit import Basis, Sites
from budgetdoe.scaling.tables import Columns

TAILS = 4.0  # degrees of freedom of the Student noise
REACH, POINTS = 4.5, 16  # of the grid of those sizes, in e-folds either side of the usual
NEGLIGIBLE = 3e-4  # a weight, beside the largest

At = tuple[Columns, Sites]


class Moments(NamedTuple):
    """A mixture of Gaussians for each of some quantities: `means` and `sds` are (components, quantities)."""

    centre: Array
    weights: Array
    means: Array
    sds: Array


def size_grid(sizes: Array | None = None, weights: Array | None = None) -> tuple[Array, float]:
    """Rows of (misfit, noise), and the area of each one's cell in square e-folds.

    Given an earlier grid and its posterior weights, the new one covers only where they lie, and so more finely.
    """
    usual = np.log([misfit.MISFIT, misfit.NOISE])
    low, high = usual - REACH, usual + REACH
    if sizes is not None and weights is not None:
        likely, step = np.log(sizes[weights > NEGLIGIBLE * weights.max()]), 2 * REACH / (POINTS - 1)
        low, high = np.maximum(low, likely.min(axis=0) - step), np.minimum(high, likely.max(axis=0) + step)
    axes, steps = np.linspace(low, high, POINTS, retstep=True)
    return np.exp(np.stack(np.meshgrid(*axes.T), axis=-1).reshape(-1, 2)), float(steps.prod())


def log_size_density(sizes: Array, share: float) -> Array:
    """The prior on the logs of misfit and noise: each is t₄, about the usual noise and `share` of the usual misfit."""
    offsets = np.log(sizes / [share * misfit.MISFIT, misfit.NOISE])
    return np.log(3 / 8 * (1 + offsets**2 / 4) ** -2.5).sum(axis=1)


def typical(sizes: Array, weights: Array) -> Array:
    return np.exp(np.average(np.log(sizes), axis=0, weights=weights))


class Linearised(NamedTuple):
    """All that the runs say, for a law linearised at `mode`. The parameters are mean + root·z, with z standard normal.

    The rows [∂law/∂z, log loss − law + ∂law/∂z · mode], each divided by its run's relative noise, are held as their
    components `inside` the span of the features, whose singular values are `strength`, and the Gram matrix `outside`.
    """

    mean: Array
    root: Array
    mode: Array
    strength: Array
    inside: Array
    outside: Array

    def given(self, sizes: Array) -> tuple[Array, Array, Array]:
        """For each row of sizes: z's mean and precision, and the log evidence less the noise's own normalisation."""
        size, noise = sizes.T
        variance = noise[:, None] ** 2 + (size[:, None] * self.strength) ** 2
        pairs = self.inside[:, :, None] * self.inside[:, None, :]
        gram = np.tensordot(1 / variance, pairs, 1) + self.outside / noise[:, None, None] ** 2
        precision = gram[:, :-1, :-1] + np.eye(len(self.mode))
        centre = np.linalg.solve(precision, gram[:, :-1, -1:])[..., 0]
        misses = gram[:, -1, -1] - (centre * gram[:, :-1, -1]).sum(axis=1)
        volume = np.linalg.slogdet(precision)[1]
        return centre, precision, -(misses + volume + np.log(variance / noise[:, None] ** 2).sum(axis=1)) / 2


@dataclass(frozen=True, eq=False)
class Branch:
    """The posterior under one prior: a Gaussian for each row of `sizes`. All branches' `weights` add up to 1."""

    linear: Linearised
    sizes: Array
    weights: Array

    @cached_property
    def _gaussians(self) -> tuple[Array, Array]:
        centre, precision, _ = self.linear.given(self.sizes)
        return centre, np.linalg.inv(precision)

    @property
    def estimate(self) -> Array:
        return self.linear.mean + self.linear.root @ self.linear.mode

    def combinations(self, rows: Array) -> tuple[Array, Array]:
        """Each Gaussian's mean and variance of these linear combinations of the parameters."""
        (centre, covariance), slopes = self._gaussians, rows @ self.linear.root
        return rows @ self.linear.mean + centre @ slopes.T, ((slopes @ covariance) * slopes).sum(axis=-1)

    def surface(self, value: Array, slopes: Array, features: Array, whole: Array) -> tuple[Array, Array]:
        """The same for law + misfit, from the law's value and slopes and the misfit's features and prior variance."""
        linear, (centre, covariance), (size, noise) = self.linear, self._gaussians, self.sizes.T[..., None]
        slopes = slopes @ linear.root
        # The misfit takes up part of the residuals, and so part of any change in the law.
        gain = size**2 * linear.strength / (noise**2 + (size * linear.strength) ** 2)
        absorbed = np.tensordot(gain, features.T[:, :, None] * linear.inside[:, None, :], 1)
        net = slopes - absorbed[..., :-1]
        means = value - slopes @ linear.mode + absorbed[..., -1] + (net @ centre[..., None])[..., 0]
        feared = np.maximum(size, misfit.LEAST_MISFIT)
        seen = 1 - noise**2 / (noise**2 + (feared * linear.strength) ** 2)
        return means, feared**2 * np.maximum(whole - seen @ features.T**2, 0) + ((net @ covariance) * net).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Averaged:
    """The mixture of the `branches`. The first is the likeliest, and its mode stands for the parameters."""

    law: Law
    basis: Basis
    branches: tuple[Branch, ...]

    @property
    def estimate(self) -> Array:
        return self.branches[0].estimate

    @cached_property
    def sizes(self) -> Array:
        return np.vstack([branch.sizes for branch in self.branches])

    @cached_property
    def weights(self) -> Array:
        return np.hstack([branch.weights for branch in self.branches])

    def combinations(self, rows: Array) -> Moments:
        """Of linear combinations of the parameters."""
        means, variances = np.hstack([branch.combinations(rows) for branch in self.branches])
        return Moments(rows @ self.estimate, self.weights, means, np.sqrt(variances))

    def log_loss(self, at: At, minus: At | None = None) -> Moments:
        """Of new runs' log loss; or, with `minus`, of the noise-free difference between two sets of runs."""
        estimates = np.array([branch.estimate for branch in self.branches])
        (values, slopes), features = self.law.function(estimates, at[0]), self.basis.features(at[1])
        whole = misfit.covariance(at[1], at[1])
        if minus is not None:
            others, other_slopes = self.law.function(estimates, minus[0])
            values, slopes, features = values - others, slopes - other_slopes, features - self.basis.features(minus[1])
            whole = whole + misfit.covariance(minus[1], minus[1]) - 2 * misfit.covariance(at[1], minus[1])
        each = zip(self.branches, values, slopes, strict=True)
        means, variances = np.hstack([branch.surface(value, slope, features, whole) for branch, value, slope in each])
        if minus is None:  # the noise, as the Gaussian that has the t's 90% range
            variances += (self.sizes[:, 1:] * at[1].noise) ** 2 * (TAILS + 1) / (TAILS - 1)
        return Moments(self.weights @ means, self.weights, means, np.sqrt(variances))
