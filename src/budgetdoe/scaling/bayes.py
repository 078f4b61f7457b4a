"""The default fit: log loss = law + misfit + heavy-tailed noise, averaged over how large each of them may be.

Near its mode the law is linear in its parameters (the Laplace approximation). Then, for each size of misfit and noise
and each width of the prior, the posterior and the evidence have closed forms, and the evidence weighs them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.scaling import misfit
from budgetdoe.scaling.descent import descend
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.misfit import Basis, Sites
from budgetdoe.scaling.tables import Columns

TAILS = 4.0  # degrees of freedom of the Student noise, and of the priors on the log sizes of misfit and noise
MISFIT_SPREAD, NOISE_SPREAD = 0.5, 0.8
WIDTHS = {1.0: 0.9, 3.0: 0.09, 9.0: 0.01}  # the chance that a sweep is unlike language models, and needs a wider prior
DIVERGED = 0.12  # a run diverged if it lies this far above the law in log loss, and far outside the others' scatter
LOG_DIVERGED_DENSITY = math.log(0.01)  # of one such run's log loss, so that evidences cover the same runs
MAX_FEATURES = 150


class Moments(NamedTuple):
    """A mixture of Gaussians for each of some quantities: `means` and `sds` are (components, quantities)."""

    centre: Array
    weights: Array
    means: Array
    sds: Array


def _sizes() -> tuple[Array, Array]:
    """Rows of (misfit, noise, prior width), and the log prior probability of each."""
    axes, log_priors = [], []
    for usual, spread in ((misfit.USUAL.misfit, MISFIT_SPREAD), (misfit.USUAL.noise, NOISE_SPREAD)):
        offsets = np.linspace(-3.6, 3.6, 17)
        density = (1 + (offsets / spread) ** 2 / TAILS) ** (-(TAILS + 1) / 2)
        axes.append(usual * np.exp(offsets))
        log_priors.append(np.log(density / density.sum()))
    grid = np.meshgrid(*axes, list(WIDTHS), indexing="ij")
    log_prior = sum(np.meshgrid(*log_priors, np.log(list(WIDTHS.values())), indexing="ij"))
    return np.stack(grid, axis=-1).reshape(-1, 3), np.ravel(log_prior)


@dataclass(frozen=True, eq=False)
class Linearised:
    """All that the runs say, for a law linearised at `mode`. With z standard normal, parameters are mean + root·z.

    The rows [∂law/∂z, log loss − law + ∂law/∂z · mode], each divided by its run's share of noise, are held as their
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
    """The posterior: one Gaussian for each row of `sizes`, mixed by `weights`."""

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

    def log_loss(self, at: tuple[Columns, Sites], minus: tuple[Columns, Sites] | None = None) -> Moments:
        """Of new runs' log loss; or, with `minus`, of the noise-free difference between two sets of runs."""
        linear, (centre, covariance), (size, noise, _) = self.linear, self._components, self.sizes.T[..., None]
        (value, slopes), features = self.law.function(self.estimate, at[0]), self.basis.features(at[1])
        whole = misfit.covariance(at[1], at[1])
        if minus is not None:
            other, other_slopes = self.law.function(self.estimate, minus[0])
            value, slopes, features = value - other, slopes - other_slopes, features - self.basis.features(minus[1])
            whole = whole + misfit.covariance(minus[1], minus[1]) - 2 * misfit.covariance(at[1], minus[1])
        slopes = slopes @ linear.root
        gain = size**2 * linear.strength / (noise**2 + (size * linear.strength) ** 2)
        absorbed = np.tensordot(gain, features.T[:, :, None] * linear.inside[:, None, :], 1)
        net = slopes - absorbed[..., :-1]
        means = value - slopes @ linear.mode + absorbed[..., -1] + (net @ centre[..., None])[..., 0]
        variance = size**2 * np.maximum(whole - (gain * linear.strength) @ features.T**2, 0)
        variance += ((net @ covariance) * net).sum(axis=-1)
        if minus is None:
            variance += (noise * misfit.noise_shape(at[1])) ** 2 * (TAILS + 1) / (TAILS - 1)
        return Moments(self.weights @ means, self.weights, means, np.sqrt(variance))


def _mode(
    law: Law, columns: Columns, observed: Array, prior: tuple[Array, Array], start: Array, whiten: object, width: float
) -> Array:
    """The z that minimises ‖whiten(law − observed)‖² + ‖z / width‖²."""
    mean, root = prior
    ridge = np.eye(len(start)) / width**2

    def local(points: Array, _: Array) -> tuple[Array, Array, Array, Array]:
        value, slopes = law.function(mean + root @ points[0], columns)
        rows = whiten(np.column_stack([slopes @ root, value - observed]))
        gram, pull = rows.T @ rows, ridge @ points[0]
        parts = (gram[-1, -1] + pull @ points[0]) / 2, gram[-1, :-1] + pull, gram[:-1, :-1] + ridge, ridge.copy()
        return tuple(np.array([part]) for part in parts)

    return descend(local, start[None], tolerance=1e-4)[0][0]


def _screen(
    law: Law, columns: Columns, observed: Array, prior: tuple[Array, Array], shape: Array
) -> tuple[Array, Array]:
    """A first fit of the law alone that ignores runs far above it. Gives its z, and which runs did not diverge."""
    mean, root = prior
    mode = np.zeros(root.shape[1])
    for _ in range(6):
        residual = (observed - law.function(mean + root @ mode, columns)[0]) / shape
        scatter = max(1.5 * float(np.median(abs(residual))), 0.01)
        sd = scatter * shape * np.hypot(1, residual / scatter / np.where(residual > 0, 1.5, 4))
        mode = _mode(law, columns, observed, prior, mode, lambda rows, sd=sd: rows / sd[:, None], 2.0)
    residual = observed - law.function(mean + root @ mode, columns)[0]
    scatter = 1.5 * float(np.median(abs(residual / shape)))
    return mode, residual < np.maximum(DIVERGED, 6 * max(scatter, 0.01) * shape)


def average(
    law: Law, columns: Columns, sites: Sites, observed: Array, prior_scale: float
) -> tuple[Averaged, float, Array]:
    """The posterior, the log evidence of the log losses, and each run's weight (0 if it diverged)."""
    mean, root = law.prior(columns, observed)
    root = root * prior_scale
    if not all(np.isfinite(part).all() for part in law.function(mean, columns)):
        raise InputError(f"{law.formula} is not a positive number at every run with this guess. Change the guess.")
    mode, kept = _screen(law, columns, observed, (mean, root), sites.amplitude)
    columns, sites, observed = (
        {name: values[kept] for name, values in columns.items()},
        sites.take(kept),
        observed[kept],
    )

    basis = Basis.covering(sites, MAX_FEATURES, 1e-5 * sites.amplitude**2)
    features, shape = basis.features(sites), misfit.noise_shape(sites)
    sizes, log_prior = _sizes()
    trust, typical = np.ones(len(observed)), None
    for remaining in reversed(range(5)):
        share = (shape / np.sqrt(trust))[:, None]
        squares, rotation = np.linalg.eigh((features / share).T @ (features / share))
        strength = np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))
        directions = features / share @ rotation / strength
        if typical is not None:
            size, noise, width = typical
            removed = directions * (1 - noise / np.hypot(noise, size * strength))

            def whiten(rows: Array) -> Array:
                return (rows / share - removed @ (directions.T @ (rows / share))) / noise

            mode = _mode(law, columns, observed, (mean, root), mode, whiten, width)
        value, slopes = law.function(mean + root @ mode, columns)
        rows = np.column_stack([slopes @ root, observed - value + slopes @ root @ mode]) / share
        inside = directions.T @ rows
        outside = rows - directions @ inside
        linear = Linearised(mean, root, mode, strength, inside, outside.T @ outside)
        log_weights = log_prior + linear.given(sizes)[2] - len(rows) * np.log(sizes[:, 1])
        total = np.logaddexp.reduce(log_weights)
        weights = np.exp(log_weights - total)
        typical = np.exp(weights @ np.log(sizes))
        if remaining:
            # Student noise is Gaussian noise whose precision varies by run; this is that precision's expectation.
            size, noise, _ = typical
            (centre,), (precision,), _ = linear.given(typical[None])
            taken = (size * strength) ** 2 / (noise**2 + (size * strength) ** 2)
            net = rows - (directions * taken) @ inside
            doubt = (net[:, :-1] @ np.linalg.inv(precision) * net[:, :-1]).sum(
                axis=1
            ) + noise**2 * directions**2 @ taken
            squared = ((net[:, -1] - net[:, :-1] @ centre) ** 2 + doubt) / trust / noise**2
            trust = (TAILS + 1) / (TAILS + squared)

    half = (TAILS + 1) / 2
    student = (
        math.lgamma(half) - math.lgamma(TAILS / 2) + TAILS / 2 * math.log(TAILS / 2) - half * math.log(half) + half
    )
    per_run = student + TAILS / 2 * (np.log(trust) - trust) - np.log(share[:, 0]) - math.log(2 * math.pi) / 2
    log_evidence = total + per_run.sum() + (~kept).sum() * LOG_DIVERGED_DENSITY
    likely = weights > 3e-4 * weights.max()
    basis = basis._replace(mixing=basis.mixing @ rotation)
    run_weights = np.zeros(len(kept))
    run_weights[kept] = np.minimum(trust, 1)
    posterior = Averaged(law, linear, basis, sizes[likely], weights[likely] / weights[likely].sum())
    return posterior, float(log_evidence), run_weights
