"""The posterior of the default fit: a mixture of Gaussians, in closed form once the law is linearised.

Log loss = law + misfit + noise. Each component has one of the law's priors, a size of misfit and a size of noise.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, number
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.misfit import Basis, Sites
from budgetdoe.scaling.tables import Columns

TAILS = 4.0  # degrees of freedom of the Student noise
NOISE_WIDENING = 1.296  # the standard deviation of the Gaussian that has that noise's 90% range
BISECTIONS = 12
NEGLIGIBLE = 1e-9  # a variance, in a process of size 1


def tails(level: float) -> Array:
    """The two quantiles that bound a central interval."""
    if not 0 < number(level, "level") < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level:g}.")
    return np.array([1 - level, 1 + level]) / 2


class Moments(NamedTuple):
    """A mixture of Gaussians for each of some quantities: `means` and `sds` are (components, quantities)."""

    centre: Array
    weights: Array
    means: Array
    sds: Array

    def below(self, values: Array) -> Array:
        """The chance that each quantity lies below its entry of `values`, whose last axis runs over the quantities."""
        from scipy.special import ndtr

        return self.weights @ ndtr((values[..., None, :] - self.means) / np.maximum(self.sds, 1e-100))

    def quantiles(self, chances: Array) -> Array:
        """A row for each of these chances, by bisection."""
        from scipy.special import ndtri

        if not self.sds.any():
            return np.quantile(self.means, chances, axis=0)
        own = self.means + ndtri(chances)[:, None, None] * self.sds  # the mixture's quantile lies among its components'
        low, high = own.min(axis=1), own.max(axis=1)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            is_low = self.below(middle) < chances[:, None]
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        return (low + high) / 2

    def interval(self, level: float) -> Array:
        """Rows of centre, lower and upper."""
        return np.vstack([self.centre, self.quantiles(tails(level))])


class Components(NamedTuple):
    """Under component c the parameters are modes[prior[c]] + shift[c] + root[c]·z, with z standard normal."""

    weight: Array
    prior: Array
    misfit: Array
    noise: Array
    shift: Array
    root: Array

    @property
    def sizes(self) -> Array:
        """The typical sizes of the misfit and the noise."""
        return np.exp(np.log([self.misfit, self.noise]) @ self.weight)


class Process(NamedTuple):
    """A Gaussian process whose features the runs see independently of one another, each with its `strength`."""

    basis: Basis
    strength: Array

    def seen(self, ratios: Array) -> Array:
        """The share of each feature's variance that the runs remove, for each size of the process over the noise."""
        return 1 - 1 / (1 + np.outer(ratios, self.strength) ** 2)

    def unseen(self, ratios: Array, at: Sites, minus: Sites | None) -> Array:
        """The variance left at these sites, or in their differences from others, for a process of size 1."""
        covariance, features = self.basis.covariance, self.basis.features(at)
        whole = covariance(at, at)
        if minus is not None:
            whole = whole + covariance(minus, minus) - 2 * covariance(at, minus)
            features = features - self.basis.features(minus)
        return np.maximum(whole - self.seen(ratios) @ features.T**2, 0)

    def draws(self, ratios: Array, at: Sites, rng: np.random.Generator) -> Array:
        """What is left of a process of size 1, drawn jointly at these sites, once for each of `ratios`."""
        features = self.basis.features(at)
        squares, axes = np.linalg.eigh(self.basis.covariance(at.column, at) - features @ features.T)
        squares, axes = squares[squares > NEGLIGIBLE], axes[:, squares > NEGLIGIBLE]
        beyond = rng.standard_normal((len(ratios), len(squares))) * np.sqrt(squares)
        within = rng.standard_normal((len(ratios), len(self.strength))) * np.sqrt(1 - self.seen(ratios))
        return within @ features.T + beyond @ axes.T


@dataclass(frozen=True, eq=False)
class Mixture:
    """The law is linearised at one of `modes` for each prior.

    For each prior, `projections` holds the law's gradient and then the residual, along each feature of the `misfit`.
    The `drift` is zero among the runs, so it widens forecasts and does not move them.
    """

    law: Law
    misfit: Process
    drift: Process
    modes: Array
    projections: Array
    components: Components

    @cached_property
    def likeliest(self) -> int:
        """The prior that the runs favour."""
        return int(np.bincount(self.components.prior, self.components.weight).argmax())

    @property
    def estimate(self) -> Array:
        return self.modes[self.likeliest]

    def combinations(self, rows: Array) -> Moments:
        """Of linear combinations of the parameters."""
        parts = self.components
        means = (self.modes[parts.prior] + parts.shift) @ rows.T
        return Moments(rows @ self.estimate, parts.weight, means, np.linalg.norm(rows @ parts.root, axis=-1))

    def expected(self, at: Columns) -> Array:
        """The mean log loss at these settings, for no architecture or trunk in particular."""
        shares, shifts, effects = self._means
        values, slopes = self.law.function(self.modes, at)
        features = self.misfit.basis.features(self.law.misfit.sites(at).smooth)
        return shares @ values + np.einsum("knp,kp->n", slopes, shifts) + features @ effects

    def forecast(self, at: Columns, minus: Columns | None = None) -> Moments:
        """Of the log loss of new runs `at` these settings, less that of new runs at `minus`."""
        parts, sites, others = self.components, self.law.misfit.sites(at), None
        means, by_law = self._surface(at, sites)
        variance = self._noise(at) ** 2
        if minus is not None:
            others = self.law.misfit.sites(minus)
            means, by_law = map(np.subtract, (means, by_law), self._surface(minus, others))
            variance += self._noise(minus) ** 2
        variance += (by_law**2).sum(axis=-1)
        for process, size, ratio in self._processes:
            variance += size[:, None] ** 2 * process.unseen(ratio, sites, others)
        return Moments(parts.weight @ means, parts.weight, means, np.sqrt(variance))

    def draws(self, at: Columns, count: int, seed: int, *, smooth: bool) -> Array:
        """Joint draws of log loss, one a row. `smooth` leaves out the noise, and any architecture's or trunk's luck."""
        rng, sites = np.random.default_rng(seed), self.law.misfit.sites(at)
        sites = sites.smooth if smooth else sites
        means, by_law = self._surface(at, sites)
        chosen = rng.choice(len(means), count, p=self.components.weight)
        drawn = means[chosen]
        for component in np.unique(chosen):
            rows = chosen == component
            drawn[rows] += rng.standard_normal((rows.sum(), by_law.shape[-1])) @ by_law[component].T
        for process, size, ratio in self._processes:
            drawn += size[chosen, None] * process.draws(ratio[chosen], sites, rng)
        return drawn if smooth else drawn + self._noise(at)[chosen] * rng.standard_normal(drawn.shape)

    def _noise(self, at: Columns) -> Array:
        """Each component's standard deviation for the noise of new runs."""
        size = np.hypot(NOISE_WIDENING * self.components.noise, self.law.misfit.jitter)
        return np.outer(size, self.law.noise(self.estimate, at))

    def _surface(self, at: Columns, sites: Sites) -> tuple[Array, Array]:
        """Each component's mean of law + misfit, and how that moves with its z."""
        parts = self.components
        values, slopes = self.law.function(self.modes, at)
        absorbed = self.misfit.basis.features(sites) @ self._absorption
        net = slopes[parts.prior] - absorbed[..., :-1]
        return values[parts.prior] + absorbed[..., -1] + (net @ parts.shift[..., None])[..., 0], net @ parts.root

    @cached_property
    def _means(self) -> tuple[Array, Array, Array]:
        """Each prior's weight and weighted shift, and the mean effect of each feature of the misfit."""
        parts = self.components
        membership = parts.weight * (parts.prior == np.arange(len(self.modes))[:, None])
        effects = self._absorption[..., -1] - (self._absorption[..., :-1] @ parts.shift[..., None])[..., 0]
        return membership.sum(axis=1), membership @ parts.shift, parts.weight @ effects

    @cached_property
    def _absorption(self) -> Array:
        """The misfit takes up part of the residuals, and so part of any change in the law."""
        gain = self.misfit.seen(self.components.misfit / self.components.noise) / self.misfit.strength
        return gain[..., None] * self.projections[self.components.prior]

    @cached_property
    def _processes(self) -> list[tuple[Process, Array, Array]]:
        """The misfit and the drift, each with its size and its size over the noise in every component."""
        parts, usual = self.components, self.law.misfit
        drift = np.full(len(parts.weight), usual.drift)
        return [(self.misfit, parts.misfit, parts.misfit / parts.noise), (self.drift, drift, drift / usual.noise)]
