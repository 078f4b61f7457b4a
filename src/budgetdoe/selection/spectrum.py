"""The evidence as a function of the noise level, to be integrated or maximised."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.selection.linear import log_normal

RESOLUTION = 1e-12  # residuals below this share of y are rounding, which must not decide between two exact fits


def log_noise_prior(t: Array) -> Array:
    """The log density of t = log(σ/scale), where σ is half-Cauchy of that scale."""
    return -np.log(np.pi * np.cosh(t))


class Hyperparameters(NamedTuple):
    """The prior and noise of the largest evidence, and that evidence."""

    prior_sd: float
    noise_sd: float
    log_evidence: float


@dataclass(frozen=True)
class Spectrum:
    """y in the eigenbasis of the prior covariance of its mean, where each noise level costs O(rank).

    Along the first directions the mean has prior `variances` and y has squared components `squares`. Along the
    rest of the `count` directions there is only noise, and y has the sum of squares `residual`.
    """

    variances: Array
    squares: Array
    residual: float
    count: int

    @classmethod
    def of_factor(cls, root: Array, rotated: Array, count: int) -> Spectrum:
        """From the triangle of [X, y], with the prior N(0, I): `root` is X's columns and `rotated` is y's."""
        from scipy.linalg import svd

        rank, lengths = min(root.shape), np.abs(root).max(axis=0)
        # Columns of very different sizes keep their small singular values only by QR iteration, longest first.
        driver = "gesvd" if lengths.max(initial=0) > 1e4 * lengths.min(initial=np.inf) else "gesdd"
        vectors, values, _ = svd(root[:rank, np.argsort(-lengths)], False, check_finite=False, lapack_driver=driver)
        return cls(values**2, (rotated[:rank] @ vectors) ** 2, float(rotated[rank:] @ rotated[rank:]), count)

    @cached_property
    def size(self) -> float:
        """The root mean square of y."""
        return float(np.sqrt((self.squares.sum() + self.residual) / self.count)) or 1.0

    def log_evidence(self, noise_variance: Array, prior_variance: Array | float = 1.0) -> Array:
        """At each noise variance, with the prior covariance multiplied by `prior_variance`."""
        total = np.multiply.outer(prior_variance, self.variances) + noise_variance[:, None]
        spare = self.count - len(self.variances)
        mean_square = np.maximum(self.residual / max(spare, 1), (RESOLUTION * self.size) ** 2)
        return log_normal(self.squares, total).sum(axis=1) + spare * log_normal(mean_square, noise_variance)

    def integrate(self, scale: float) -> float:
        """The log evidence with the noise sd drawn from a half-Cauchy distribution of this scale.

        The midpoint rule in t = log(σ/scale) converges geometrically once its step is below the width of a peak,
        1/√(2n). Cells that can hold mass are split until it is, so no peak is missed.
        """

        def integrand(nodes: Array) -> Array:
            return self.log_evidence((scale * np.exp(nodes)) ** 2) + log_noise_prior(nodes)

        step, nodes = 1.0, np.arange(-40.0, 25)
        while (parts := min(9, math.ceil(step * math.sqrt(5 * (self.count + 1))))) > 1:
            values = integrand(nodes)
            high = values > values.max() - 50 - self.count * step**2
            kept = nodes[np.convolve(high, [1, 1, 1], "same") > 0]  # below a peak the fall is steep within one cell
            step /= parts
            nodes = (kept[:, None] + step * (np.arange(parts) - (parts - 1) / 2)).ravel()
        return float(np.logaddexp.reduce(integrand(nodes)) + np.log(step))

    def maximise(self) -> Hyperparameters:
        """Search the ratio τ²/σ² on ever finer grids; at each ratio the best σ² has a closed form."""
        typical = self.variances.max(initial=0) or 1.0
        nodes = np.linspace(-40, 70, 441)
        for _ in range(8):
            ratio = np.exp(nodes) / typical
            squares = (self.squares / (1 + np.outer(ratio, self.variances))).sum(axis=1) + self.residual
            noise = np.maximum(squares / self.count, (RESOLUTION * self.size) ** 2)
            values = self.log_evidence(noise, ratio * noise)
            best = values.argmax()
            nodes = nodes[best] + (nodes[1] - nodes[0]) * np.linspace(-1, 1, 21)
        return Hyperparameters(float(np.sqrt(ratio * noise)[best]), float(np.sqrt(noise[best])), float(values[best]))
