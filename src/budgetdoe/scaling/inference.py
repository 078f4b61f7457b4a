"""Find the posterior of the default fit, by turns: the law's mode, the sizes of misfit and noise, the runs' weights."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.scaling.descent import descend
from budgetdoe.scaling.laws import Law, Priors
from budgetdoe.scaling.misfit import Basis
from budgetdoe.scaling.mixture import TAILS, Components, Mixture, Process
from budgetdoe.scaling.tables import Columns

ROUNDS = 5
SIZE_SPREAD = 0.5
COMPONENTS = 128
MISFIT_FEATURES, DRIFT_FEATURES = 150, 50  # at most
# The grid of sizes, in e-folds from the usual: of the noise, and of the misfit over the noise.
NOISE_STEPS, RATIO_STEPS = np.linspace(-5, 5, 41), np.linspace(-5.4, 5.4, 19)


class Scatter(NamedTuple):
    """The misfit's features over each run's relative `noise`, as directions · diag(strength) · rotationᵀ."""

    noise: Array
    directions: Array
    strength: Array
    rotation: Array

    @classmethod
    def of(cls, features: Array, noise: Array) -> Scatter:
        scaled = features / noise[:, None]
        squares, rotation = np.linalg.eigh(scaled.T @ scaled)
        strength = np.sqrt(np.maximum(squares, 1e-14 * squares.max(initial=0)))
        return cls(noise, scaled @ (rotation / strength), strength, rotation)

    def process(self, basis: Basis) -> Process:
        return Process(basis._replace(mixing=basis.mixing @ self.rotation), self.strength)

    def split(self, rows: Array) -> tuple[Array, Array]:
        """Rows over the noise: their projections on the directions, and the Gram matrix of what is left."""
        rows = rows / self.noise[:, None]
        inside = self.directions.T @ rows
        outside = rows - self.directions @ inside
        return inside, outside.swapaxes(-1, -2) @ outside

    def gram(self, inside: Array, outside: Array, ratio: Array) -> Array:
        """rowsᵀ·covariance⁻¹·rows, for a noise of 1 and a misfit of `ratio`."""
        unexplained = 1 / (1 + (ratio[..., None] * self.strength) ** 2)
        return outside + (inside.swapaxes(-1, -2) * unexplained[..., None, :]) @ inside


class Observations(NamedTuple):
    """Log losses `observed` at `columns`, and a law whose parameters are means[k] + roots[k]·z under prior k."""

    law: Law
    priors: Priors
    columns: Columns
    observed: Array

    def parameters(self, z: Array, which: Array | slice = slice(None)) -> Array:
        return self.priors.means[which] + (self.priors.roots[which] @ z[..., None])[..., 0]

    def rows(self, z: Array, which: Array | slice = slice(None)) -> Array:
        """For each prior and run, the law's gradient in z and then the residual."""
        values, slopes = self.law.function(self.parameters(z, which), self.columns)
        return np.concatenate([slopes @ self.priors.roots[which], (self.observed - values)[..., None]], axis=-1)

    def gram(self, z: Array, which: Array, scatter: Scatter, ratio: Array) -> Array:
        """The Gram matrix of `rows`. It is turned to z after the sum over the runs, which saves a pass over them."""
        values, slopes = self.law.function(self.parameters(z, which), self.columns)
        rows = np.concatenate([slopes, (self.observed - values)[..., None]], axis=-1)
        roots = self.priors.roots[which]
        turn = np.zeros((len(roots), roots.shape[1] + 1, roots.shape[2] + 1))
        turn[:, :-1, :-1] = roots
        turn[:, -1, -1] = 1
        return turn.swapaxes(-1, -2) @ scatter.gram(*scatter.split(rows), ratio) @ turn

    def modes(self, starts: Array, scatter: Scatter, ratio: Array, noise: Array) -> Array:
        """The likeliest z under each prior, given its sizes of misfit and noise."""

        def local(z: Array, which: Array) -> tuple[Array, ...]:
            gram = self.gram(z, which, scatter, ratio[which]) / noise[which, None, None] ** 2
            identity = np.tile(np.eye(z.shape[1]), (len(z), 1, 1))
            cost = (gram[:, -1, -1] + (z**2).sum(axis=1)) / 2
            return cost, z - gram[:, -1, :-1], gram[:, :-1, :-1] + identity, identity

        return descend(local, starts, tolerance=1e-3, steps=60)[0]


class Grid(NamedTuple):
    """The linearised posterior at each prior, ratio of misfit to noise, and noise: the three leading axes.

    In the basis `axes`, z less its mode has independent entries, with these `means` and `variances`.
    """

    log_weights: Array
    axes: Array
    means: Array
    variances: Array


def _grid(gram: Array, z: Array, noises: Array) -> Grid:
    """One eigendecomposition for each prior and ratio serves every size of noise."""
    squares, axes = np.linalg.eigh(gram[..., :-1, :-1])
    precision = 1 / noises[:, None] ** 2
    variances = 1 / (1 + np.maximum(squares, 0)[..., None, :] * precision)
    pull = gram[..., -1:, :-1] @ axes * precision - z[:, None, None] @ axes
    misses = gram[..., -1, -1:] / noises**2 + (z**2).sum(axis=1)[:, None, None] - (pull**2 * variances).sum(axis=-1)
    return Grid((np.log(variances).sum(axis=-1) - misses) / 2, axes, pull * variances, variances)


def _log_student(offsets: Array) -> Array:
    """But for a constant, the log density of the t₄ prior on the e-folds by which a size differs from the usual."""
    return -2.5 * np.log1p((offsets / SIZE_SPREAD) ** 2 / 4)


def _student_terms(trust: Array) -> Array:
    """What each run adds to a Gaussian log density, to give the variational bound on the Student one."""
    half, prior = (TAILS + 1) / 2, TAILS / 2
    constant = math.lgamma(half) - math.lgamma(prior) + prior * math.log(prior) - half * math.log(half) + half
    return constant + prior * (np.log(trust) - trust)


def _squared_noise(scatter: Scatter, rows: Array, ratio: float, noise: float) -> Array:
    """The posterior mean of each run's squared noise, in units of its present variance."""
    inside, outside = scatter.split(rows)
    precision = scatter.gram(inside, outside, np.array(ratio))[:-1, :-1] / noise**2 + np.eye(rows.shape[1] - 1)
    taken = 1 - 1 / (1 + (ratio * scatter.strength) ** 2)
    net = rows / scatter.noise[:, None] - scatter.directions @ (taken[:, None] * inside)
    of_law = (net[:, :-1] @ np.linalg.inv(precision) * net[:, :-1]).sum(axis=1)
    return (net[:, -1] ** 2 + of_law) / noise**2 + scatter.directions**2 @ taken


def infer(data: Observations, start: Array, trust: Array) -> tuple[Mixture, float, Array]:
    """The posterior, the log evidence and each run's weight, from first guesses of the parameters and the weights.

    Student noise is Gaussian noise whose precision varies by run. `trust` is the expectation of that precision.
    """
    law, priors, columns, observed = data
    misfit = law.misfit
    sites = misfit.sites(columns)
    basis = Basis.covering(misfit.covariance, sites, MISFIT_FEATURES, 1e-4)
    features = basis.features(sites)
    noises, ratios = misfit.noise * np.exp(NOISE_STEPS), misfit.size / misfit.noise * np.exp(RATIO_STEPS)
    log_prior = _log_student(NOISE_STEPS + RATIO_STEPS[:, None] - np.log(priors.misfits)[:, None, None])
    log_prior += _log_student(NOISE_STEPS)
    log_prior -= np.logaddexp.reduce(log_prior, axis=(1, 2), keepdims=True)
    chances = priors.chances / priors.chances.sum()

    z = (np.linalg.pinv(priors.roots) @ (start - priors.means)[..., None])[..., 0]
    ratio, noise = np.full(len(z), misfit.size / misfit.noise), np.full(len(z), misfit.noise)
    estimate = start
    for remaining in reversed(range(ROUNDS)):
        scatter = Scatter.of(features, law.noise(estimate, columns) / np.sqrt(trust))
        z = data.modes(z, scatter, ratio, noise)
        inside, outside = scatter.split(rows := data.rows(z))
        grid = _grid(scatter.gram(inside[:, None], outside[:, None], ratios), z, noises)
        volume = np.log1p(np.outer(ratios, scatter.strength) ** 2).sum(axis=1)[:, None] / 2
        log_weights = grid.log_weights + log_prior - volume - len(observed) * np.log(noises)
        by_prior = np.logaddexp.reduce(log_weights, axis=(1, 2))
        within = np.exp(log_weights - by_prior[:, None, None])
        ratio, noise = np.exp(within.sum(axis=2) @ np.log(ratios)), np.exp(within.sum(axis=1) @ np.log(noises))
        shares = chances * np.exp(law.tempering * (by_prior - by_prior.max()))
        best = shares.argmax()
        estimate = data.parameters(z)[best]
        if remaining:
            trust = (TAILS + 1) / (TAILS + _squared_noise(scatter, rows[best], ratio[best], noise[best]) / trust)

    total = np.logaddexp.reduce(by_prior + np.log(chances))
    log_evidence = float(total + (_student_terms(trust) - np.log(scatter.noise * math.sqrt(2 * math.pi))).sum())
    components = _components(grid, within * (shares / shares.sum())[:, None, None], priors.roots, ratios, noises)
    modes = data.parameters(z)
    values, slopes = law.function(modes, columns)
    projections = scatter.split(np.concatenate([slopes, (observed - values)[..., None]], axis=-1))[0]
    law = replace(law, misfit=misfit.after_runs(components.sizes[0]))
    drift_basis = Basis.covering(law.misfit.drift_covariance, sites, DRIFT_FEATURES, 1e-6)
    drift = Scatter.of(drift_basis.features(sites), scatter.noise).process(drift_basis)
    mixture = Mixture(law, scatter.process(basis), drift, modes, projections, components)
    return mixture, log_evidence, np.minimum(trust, 1)


def _components(grid: Grid, weights: Array, roots: Array, ratios: Array, noises: Array) -> Components:
    """The cells of the grid that lie at evenly spaced quantiles of its weight."""
    quantiles = (np.arange(COMPONENTS) + 0.5) / COMPONENTS
    cells, counts = np.unique(np.searchsorted(weights.cumsum(), quantiles), return_counts=True)
    prior, ratio, noise = cell = np.unravel_index(cells, weights.shape)
    axes = roots[prior] @ grid.axes[prior, ratio]
    shift = (axes @ grid.means[cell][..., None])[..., 0]
    root = axes * np.sqrt(grid.variances[cell])[:, None]
    return Components(counts / COMPONENTS, prior, ratios[ratio] * noises[noise], noises[noise], shift, root)
