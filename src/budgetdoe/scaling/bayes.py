"""Find the default fit: set diverged runs aside, then alternate between the law's mode and the runs' weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.scaling.averaging import (
    NEGLIGIBLE,
    TAILS,
    Averaged,
    Branch,
    Linearised,
    log_size_density,
    size_grid,
    typical,
)
from budgetdoe.scaling.descent import descend
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.misfit import MISFIT, NOISE, Basis, Sites
from budgetdoe.scaling.tables import Columns

DIVERGED = 0.12  # a run diverged if it lies this far above the law in log loss, and far outside the others' scatter
LOG_DIVERGED_DENSITY = math.log(0.01)  # of one such run's log loss, so that all evidences cover the same runs
MAX_FEATURES = 150
ROUNDS = 6
WIDTHS = {1.0: 0.7, 3.0: 0.17, 9.0: 0.03}  # factors on the law's prior, and their chances
FLOORLESS = 0.1  # the chance of the floorless trend
UNUSUAL_MISFIT = 0.2  # as a share of the usual: misfit explains an odd trend, unless the runs keep close to their law


class _Data(NamedTuple):
    """Log losses `observed` at `columns`, and a law whose parameters are mean + root·z."""

    law: Law
    columns: Columns
    observed: Array
    mean: Array
    root: Array

    def rows(self, z: Array) -> Array:
        """For each run, the law's gradient in z and then the residual."""
        value, slopes = self.law.function(self.mean + self.root @ z, self.columns)
        return np.column_stack([slopes @ self.root, self.observed - value])

    def mode(self, start: Array, whiten: Callable[[Array], Array]) -> Array:
        """The z that minimises ‖whiten(residuals)‖² + ‖z‖²."""
        ridge = np.eye(len(start))

        def local(points: Array, _: Array) -> tuple[Array, ...]:
            rows, pull = whiten(self.rows(points[0])), ridge @ points[0]
            gram = rows.T @ rows
            parts = (gram[-1, -1] + pull @ points[0]) / 2, pull - gram[-1, :-1], gram[:-1, :-1] + ridge, ridge
            return tuple(np.array([part]) for part in parts)

        return descend(local, start[None], tolerance=1e-4)[0][0]


class _Scatter(NamedTuple):
    """The features over each run's relative `noise`, as directions · diag(strength) · rotationᵀ."""

    noise: Array
    directions: Array
    strength: Array
    rotation: Array

    @classmethod
    def of(cls, features: Array, noise: Array) -> _Scatter:
        scaled = features / noise[:, None]
        squares, rotation = np.linalg.eigh(scaled.T @ scaled)
        strength = np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))
        return cls(noise, scaled @ (rotation / strength), strength, rotation)

    def whiten(self, size: float, noise: float, rows: Array) -> Array:
        rows = rows / self.noise[:, None]
        removed = 1 - noise / np.hypot(noise, size * self.strength)
        return (rows - self.directions @ (removed[:, None] * (self.directions.T @ rows))) / noise

    def linearise(self, data: _Data, mode: Array) -> tuple[Linearised, Array]:
        """The law linearised at `mode`, and the rows from which that was made."""
        rows = data.rows(mode) / self.noise[:, None]
        rows[:, -1] += rows[:, :-1] @ mode
        inside = self.directions.T @ rows
        outside = rows - self.directions @ inside
        return Linearised(data.mean, data.root, mode, self.strength, inside, outside.T @ outside), rows

    def squared_noise(self, rows: Array, linear: Linearised, sizes: Array) -> Array:
        """The posterior mean of each run's squared noise, in units of its present variance."""
        size, noise = sizes
        (centre,), (precision,), _ = linear.given(sizes[None])
        taken = 1 - noise**2 / (noise**2 + (size * self.strength) ** 2)
        net = rows - self.directions @ (taken[:, None] * linear.inside)
        slopes, residual = net[:, :-1], net[:, -1] - net[:, :-1] @ centre
        of_law = (slopes @ np.linalg.inv(precision) * slopes).sum(axis=1)
        return (residual**2 + of_law) / noise**2 + self.directions**2 @ taken


def _screen(data: _Data, sites: Sites) -> tuple[Array, Array]:
    """A first fit of the law alone, which gives way to runs below it sooner than to runs above.

    Gives its parameters and a first trust in each run: none if it diverged, and little if it lies well above the law.
    """
    mode, shape = np.zeros(data.root.shape[1]), np.sqrt(1 + sites.immaturity.sum(axis=1))
    for remaining in reversed(range(ROUNDS + 1)):
        residual = data.rows(mode)[:, -1]
        # An estimate of the standard deviation that holds even if most runs diverged.
        scatter = max(2.6 * float(np.quantile(abs(residual / shape), 0.3)), MISFIT) * shape
        if remaining:
            sd = np.hypot(scatter, residual / np.where(residual > 0, 1.5, 4))
            mode = data.mode(mode, partial(np.multiply, 1 / sd[:, None]))
    trust = np.where(residual > 3 * scatter, (NOISE / np.maximum(residual, scatter)) ** 2, 1)
    return data.mean + data.root @ mode, trust * (residual < np.maximum(DIVERGED, 6 * scatter))


def _student_terms(trust: Array) -> Array:
    """What each run adds to a Gaussian log density, to give the variational bound on the Student one."""
    half, prior = (TAILS + 1) / 2, TAILS / 2
    constant = math.lgamma(half) - math.lgamma(prior) + prior * math.log(prior) - half * math.log(half) + half
    return constant + prior * (np.log(trust) - trust)


def _priors(law: Law, columns: Columns, observed: Array, scale: float) -> tuple[list[_Data], Array]:
    """The runs under each prior, the usual one first, and the chances of those priors."""
    choices = [(law.trend, width, chance) for width, chance in WIDTHS.items()]
    if law.guess is None:
        choices.append((law.trend.floorless, 1.0, FLOORLESS))
    priors = []
    for trend, width, _ in choices:
        mean, root = replace(law, trend=trend).prior(columns, observed)
        root = np.ascontiguousarray(scale * width * root)  # as it is when loaded, so that both round alike
        priors.append(_Data(law, columns, observed, mean, root))
    chances = np.array([chance for *_, chance in choices])
    return priors, chances / chances.sum()


def average(
    law: Law, columns: Columns, sites: Sites, observed: Array, prior_scale: float
) -> tuple[Averaged, float, Array]:
    """The posterior, the log evidence of the log losses, and each run's weight (0 if it diverged)."""
    mean, root = law.prior(columns, observed)
    everything = _Data(law, columns, observed, mean, 3 * prior_scale * root)
    if not np.isfinite(everything.rows(np.zeros(root.shape[1]))).all():
        raise InputError(f"{law.formula} is not a positive number at every run with this guess. Change the guess.")
    start, trust = _screen(everything, sites)
    kept = trust > 0
    columns, sites = {name: values[kept] for name, values in columns.items()}, sites.take(kept)
    priors, chances = _priors(law, columns, observed[kept], prior_scale)
    modes = [np.linalg.lstsq(data.root, start - data.mean)[0] for data in priors]
    basis = Basis.covering(sites, MAX_FEATURES, 1e-5)
    features, (sizes, area) = basis.features(sites), size_grid()

    # Student noise is Gaussian noise whose precision varies by run. `trust` is the expectation of that precision.
    trust, usual = trust[kept], None
    for remaining in reversed(range(ROUNDS)):
        scatter = _Scatter.of(features, sites.noise / np.sqrt(trust))
        if usual is not None:
            each = zip(priors, modes, usual, strict=True)
            modes = [data.mode(mode, partial(scatter.whiten, *pair)) for data, mode, pair in each]
        linears, rows = zip(*map(scatter.linearise, priors, modes), strict=True)
        log_weights = np.array(
            [
                each.given(sizes)[2] + log_size_density(sizes, UNUSUAL_MISFIT if i else 1)
                for i, each in enumerate(linears)
            ]
        )
        log_weights += np.log(area * chances)[:, None] - len(trust) * np.log(sizes[:, 1])
        total = np.logaddexp.reduce(log_weights, axis=None)
        weights = np.exp(log_weights - total)
        usual = [typical(sizes, np.exp(row - row.max())) for row in log_weights]
        order = np.argsort(-weights.sum(axis=1))
        if remaining:
            best = order[0]
            trust = (TAILS + 1) / (TAILS + scatter.squared_noise(rows[best], linears[best], usual[best]) / trust)
        if remaining == 2:
            sizes, area = size_grid(sizes, weights.sum(axis=0))

    per_run = _student_terms(trust) - np.log(scatter.noise * math.sqrt(2 * math.pi))
    log_evidence = float(total + per_run.sum() + (~kept).sum() * LOG_DIVERGED_DENSITY)
    likely = weights > NEGLIGIBLE * weights.max()
    weights /= weights[likely].sum()
    branches = tuple(Branch(linears[i], sizes[likely[i]], weights[i, likely[i]]) for i in order if likely[i].any())
    run_weights = np.zeros(len(kept))
    run_weights[kept] = np.minimum(trust, 1)
    return Averaged(law, basis._replace(mixing=basis.mixing @ scatter.rotation), branches), log_evidence, run_weights
