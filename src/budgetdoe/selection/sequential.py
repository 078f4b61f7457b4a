"""The evidence as a sum of one-step-ahead predictions, and the lower bound that training speed estimates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.inputs import Array, check_size, whole
from budgetdoe.selection.linear import linear_model, log_normal, narrowed, noise_levels

BLOCK = 64  # rows predicted at once: fewer waste calls, and more waste arithmetic
MILD = 1e5  # a block is halved until its summed variance is below this many noise variances: then Cholesky is accurate


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's prediction at each point, without noise.

    Attributes:
        mean: That of each prediction.
        variance: That of each prediction.

    Examples:
        >>> predicted = bd.selection.predictions([[1], [1], [1]], [4, 5, 6], prior_sd=1, noise_sd=1)
        >>> predicted.variance.round(3).tolist(), predicted.sample(10).shape
        ([1.0, 0.5, 0.333], (10, 3))
    """

    mean: Array
    variance: Array

    def sample(self, count: int, *, seed: int = 0) -> Array:
        """Draw the predictions independently.

        Args:
            count: The number of samples.
            seed: It fixes the draws.

        Returns:
            A matrix with a row for each sample and a column for each point.
        """
        shape = whole(count, "count", at_least=1), len(self.mean)
        check_size(*shape, "the draws", "Ask for fewer")
        return self.mean + np.sqrt(self.variance) * np.random.default_rng(whole(seed, "seed")).standard_normal(shape)


@dataclass(frozen=True, eq=False)
class Prequential(Predictions):
    """Each point as predicted from the points before it. These are `Predictions`, so they can be sampled.

    Attributes:
        mean: That of each prediction.
        variance: That of each prediction, without noise.
        residual: Each observation less its prediction.
        noise_sd: The known noise.

    Examples:
        >>> sequence = bd.selection.prequential([[1], [1]], [1, 1], prior_sd=1, noise_sd=1)
        >>> sequence.terms.round(2).tolist(), round(sequence.log_evidence, 2)
        ([-1.52, -1.21], -2.72)
        >>> sequence.lower_terms.round(2).tolist(), round(sequence.lower_bound, 2)
        ([-1.92, -1.29], -3.21)
    """

    residual: Array
    noise_sd: Array

    @property
    def terms(self) -> Array:
        """log P(yᵢ | earlier points)."""
        return log_normal(self.residual**2, self.noise_sd**2 + self.variance)

    @property
    def lower_terms(self) -> Array:
        """E log P(yᵢ | w), with w from the posterior given the earlier points."""
        return log_normal(self.residual**2 + self.variance, self.noise_sd**2)

    @property
    def log_evidence(self) -> float:
        """The sum of the `terms`."""
        return float(self.terms.sum())

    @property
    def lower_bound(self) -> float:
        """L, short of the log evidence by the summed KL divergence from each posterior to the next."""
        return float(self.lower_terms.sum())


def prequential(X: ArrayLike, y: ArrayLike, *, prior_sd: ArrayLike | None = None, noise_sd: ArrayLike) -> Prequential:
    """Predict every row from the rows above it, in time and memory linear in their number.

    Args:
        X: A row of regressors for each observation.
        y: The observations.
        prior_sd: As for `log_evidence`.
        noise_sd: The known noise.

    Returns:
        A `Prequential`.

    Examples:
        >>> bd.selection.prequential([[1], [1], [1]], [4, 5, 6], prior_sd=1, noise_sd=1).residual.round(3).tolist()
        [4.0, 3.0, 3.0]
    """
    rows, values, sd = linear_model(X, y, prior_sd)
    noise = noise_levels(noise_sd, len(values))
    residual, variance = innovations(rows, values[:, None], sd, noise)
    return Prequential(values - residual[:, 0], variance, residual[:, 0], noise)


def innovations(rows: Array, targets: Array, prior_sd: Array, noise_sd: Array) -> tuple[Array, Array]:
    """The one-step-ahead residuals of each column of `targets`, and the variance of each row's prediction.

    In units of the prior and the noise, the posterior so far is a triangle R with mean R⁻¹z. A block Z then has
    mean Wz and covariance I + WWᵀ = TᵀT, with W = ZR⁻¹, and the triangle T conditions each row on those above it.
    """
    from scipy.linalg import blas, lapack, qr_insert

    rows, prior_sd = narrowed(rows, prior_sd)
    size = len(prior_sd)
    unit = np.eye(size, order="F")
    root, rotated = unit.copy("F"), np.zeros((size, targets.shape[1]))
    residual, pivots = targets / noise_sd[:, None], np.empty(len(rows))
    start, length, identity = 0, BLOCK, np.eye(BLOCK, order="F")
    while start < len(rows):
        part = slice(start, start + length)
        block, observed = np.asfortranarray(rows[part] * prior_sd / noise_sd[part, None]), residual[part]
        whitened = blas.dtrsm(1, root, block, side=1)
        covariance = blas.dsyrk(1, whitened, 1, identity[: len(block), : len(block)])
        mild = covariance.trace() < MILD
        if not mild and len(block) > 1:
            length = len(block) // 2
            continue
        factor = lapack.dpotrf(covariance, overwrite_a=True, clean=False)[0]
        error = observed - whitened @ rotated
        if mild:  # with CᵀC = I + WᵀW, the new triangle is CR
            growth = lapack.dpotrf(blas.dsyrk(1, whitened, 1, unit, trans=1), overwrite_a=True)[0]
            root = blas.dtrmm(1, growth, root, overwrite_b=True)
            rotated = growth @ rotated + blas.dtrsm(1, growth, whitened.T @ error, trans_a=1)
        else:  # one row that dwarfs R, which only Givens rotations can add without rounding R away
            both = qr_insert(unit, np.hstack([root, rotated]), np.append(block, observed), size)[1]
            root, rotated = np.asfortranarray(both[:size, :size]), both[:size, size:]
        residual[part], pivots[part] = blas.dtrsm(1, factor, error, trans_a=1), factor.diagonal()
        start, length = start + len(block), min(2 * length, BLOCK)
    return residual * (pivots * noise_sd)[:, None], (pivots**2 - 1).clip(0) * noise_sd**2
