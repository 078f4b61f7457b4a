"""The posterior of the default fit, in closed form once the law is linearised at its mode (Laplace's approximation).

Log loss = law + misfit + noise. For each size of the misfit, size of the noise and width of the law's prior the
posterior is Gaussian, and the evidence weighs these against one another.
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
MISFIT_SPREAD, NOISE_SPREAD = 0.35, 1.0  # scales of the heavy-tailed priors on the log sizes of misfit and noise
REACH, POINTS = 4.5, 16  # of the grid of those sizes, in e-folds either side of the usual
NEGLIGIBLE = 3e-4  # a weight, beside the largest
WIDTHS = (1.0, 3.0, 9.0)  # of the law's prior, as a sweep may be unlike the published ones
# Two kinds of sweep: the log of its misfit over the usual, and its chance with each width.
KINDS = (
    (0.0, (0.45, 0.2, 0.05)),  # it strays from the law as published sweeps do
    (-3.5, (0.03, 0.21, 0.06)),  # it all but follows the law
)

At = tuple[Columns, Sites]


class Moments(NamedTuple):
    """A mixture of Gaussians for each of some quantities: `means` and `sds` are (components, quantities)."""

    centre: Array
    weights: Array
    means: Array
    sds: Array


def size_grid(sizes: Array | None = None, weights: Array | None = None) -> tuple[Array, Array]:
    """Rows of (misfit, noise, prior width), and the log prior probability of each one's cell.

    Given an earlier grid and its posterior weights, the new one covers only where they lie, and so more finely.
    """
    usual = np.array([misfit.MISFIT, misfit.NOISE])
    low, high = np.full(2, -REACH), np.full(2, REACH)
    if sizes is not None and weights is not None:
        likely, step = np.log(sizes[weights > NEGLIGIBLE * weights.max(), :2] / usual), 2 * REACH / (POINTS - 1)
        low, high = np.maximum(low, likely.min(axis=0) - step), np.minimum(high, likely.max(axis=0) + step)
    offsets, steps = np.linspace(low, high, POINTS, retstep=True)

    def cells(axis: int, centre: float, spread: float) -> Array:
        return steps[axis] / spread * 3 / 8 * (1 + ((offsets[:, axis] - centre) / spread) ** 2 / 4) ** -2.5  # t₄

    kinds = sum(np.outer(cells(0, centre, MISFIT_SPREAD), chances) for centre, chances in KINDS)
    grid = np.meshgrid(*(usual * np.exp(offsets)).T, WIDTHS, indexing="ij")
    return np.stack(grid, axis=-1).reshape(-1, 3), np.log(
        np.einsum("ik,j->ijk", kinds, cells(1, 0, NOISE_SPREAD))
    ).ravel()


def typical(sizes: Array, weights: Array) -> Array:
    return np.exp(np.average(np.log(sizes), axis=0, weights=weights))


class Linearised(NamedTuple):
    """All that the runs say, for a law linearised at `mode`. The parameters are mean + root·z, with z ~ N(0, width²).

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
        size, noise, width = sizes.T
        variance = noise[:, None] ** 2 + (size[:, None] * self.strength) ** 2
        pairs = self.inside[:, :, None] * self.inside[:, None, :]
        gram = np.tensordot(1 / variance, pairs, 1) + self.outside / noise[:, None, None] ** 2
        precision = gram[:, :-1, :-1] + np.eye(len(self.mode)) / width[:, None, None] ** 2
        centre = np.linalg.solve(precision, gram[:, :-1, -1:])[..., 0]
        misses = gram[:, -1, -1] - (centre * gram[:, :-1, -1]).sum(axis=1)
        volume = np.linalg.slogdet(precision)[1] + 2 * len(self.mode) * np.log(width)
        return centre, precision, -(misses + volume + np.log(variance / noise[:, None] ** 2).sum(axis=1)) / 2


@dataclass(frozen=True, eq=False)
class Averaged:
    """One Gaussian for each row of `sizes`, mixed by `weights`."""

    law: Law
    linear: Linearised
    basis: Basis
    sizes: Array
    weights: Array

    @cached_property
    def _components(self) -> tuple[Array, Array]:
        centre, precision, _ = self.linear.given(self.sizes)
        return centre, np.linalg.inv(precision)

    @property
    def estimate(self) -> Array:
        return self.linear.mean + self.linear.root @ self.linear.mode

    def combinations(self, rows: Array) -> Moments:
        """Of linear combinations of the parameters."""
        centre, covariance = self._components
        slopes = rows @ self.linear.root
        sds = np.sqrt(((slopes @ covariance) * slopes).sum(axis=-1))
        return Moments(rows @ self.estimate, self.weights, rows @ self.linear.mean + centre @ slopes.T, sds)

    def log_loss(self, at: At, minus: At | None = None) -> Moments:
        """Of new runs' log loss; or, with `minus`, of the noise-free difference between two sets of runs."""
        linear, (centre, covariance), (size, noise, _) = self.linear, self._components, self.sizes.T[..., None]
        (value, slopes), features = self.law.function(self.estimate, at[0]), self.basis.features(at[1])
        whole = misfit.covariance(at[1], at[1])
        if minus is not None:
            other, other_slopes = self.law.function(self.estimate, minus[0])
            value, slopes, features = value - other, slopes - other_slopes, features - self.basis.features(minus[1])
            whole = whole + misfit.covariance(minus[1], minus[1]) - 2 * misfit.covariance(at[1], minus[1])
        slopes = slopes @ linear.root
        # The misfit takes up part of the residuals, and so part of any change in the law.
        gain = size**2 * linear.strength / (noise**2 + (size * linear.strength) ** 2)
        absorbed = np.tensordot(gain, features.T[:, :, None] * linear.inside[:, None, :], 1)
        net = slopes - absorbed[..., :-1]
        means = value - slopes @ linear.mode + absorbed[..., -1] + (net @ centre[..., None])[..., 0]
        feared = np.maximum(size, misfit.LEAST_MISFIT)
        seen = 1 - noise**2 / (noise**2 + (feared * linear.strength) ** 2)
        variance = feared**2 * np.maximum(whole - seen @ features.T**2, 0)
        variance += ((net @ covariance) * net).sum(axis=-1)
        if minus is None:
            variance += (noise * at[1].noise) ** 2 * (TAILS + 1) / (TAILS - 1)  # the Gaussian with the t's 90% range
        return Moments(self.weights @ means, self.weights, means, np.sqrt(variance))
