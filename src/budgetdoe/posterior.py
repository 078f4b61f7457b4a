"""The posterior of a linear model y = Xw + noise, under a flat or Gaussian prior.

Everything is held as a square root of the information and updated by QR, so XᵀX is never formed and the
condition number is never squared.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError, NotEstimable
from budgetdoe.inputs import Array, check_size, finite, per_row, positive, whole

RANK_TOLERANCE = 1e-12  # singular values below this share of the largest, after scaling the columns, count as zero
SPAN_TOLERANCE = 1e-8  # a target is not estimable if more than this share of it lies outside the span of the rows
FAINT = 1e-6  # a prior's rows are judged at their own scale when they are below this share of the data
RESOLUTION = 1e-14  # and count down to this share, below which rounding leaves a variance fewer than two digits


@dataclass(frozen=True, eq=False, kw_only=True)
class Prior:
    """A Gaussian prior, given by one of `sd`, `covariance` and `precision`.

    Args:
        sd: Positive: one number, or one for each parameter. An infinite one leaves that parameter flat.
        covariance: Symmetric and positive definite.
        precision: Symmetric and positive semidefinite. Its null space is left flat.
        mean: By default the response's guess if it has one, and else 0.

    Examples:
        >>> prior = bd.Prior(sd=1, mean=[10])
        >>> bd.Posterior([[1]], [12], prior=prior).mean.round(3).tolist()
        [11.0]
    """

    sd: ArrayLike | None = None
    covariance: ArrayLike | None = None
    precision: ArrayLike | None = None
    mean: ArrayLike | None = None

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.sd, self.covariance, self.precision)) != 1:
            raise InputError("a prior takes exactly one of sd, covariance and precision.")
        if self.sd is not None:
            self._widths()

    def _widths(self) -> tuple[Array, Array]:
        """`sd` with 1 for infinity, and where it is infinite."""
        given = np.asarray(self.sd, dtype=object)
        flat = np.array([np.isscalar(sd) and sd == np.inf for sd in given.flat], bool).reshape(given.shape)
        return finite(np.where(flat, 1.0, given), "the prior's sd"), flat

    def root(self, size: int) -> Array:
        """Rows R with RᵀR the precision: the prior as so many observations of unit noise."""
        check_size(size, size, "the prior", "Use fewer parameters")
        if self.sd is not None:
            sd, flat = self._widths()
            sd = positive(per_row(sd, size, "the prior's sd"), "the prior's sd")
            return np.diag(1 / sd)[~np.broadcast_to(flat, size)]
        if self.precision is None:
            return precision_root(self.covariance, size, "the prior's covariance", "parameters")
        values, vectors, scale = checked_spectrum(self.precision, size, "the prior's precision", "parameters")
        return (vectors * np.sqrt(values))[:, values > 0].T * scale


def precision_root(covariance: object, size: int, name: str, things: str) -> Array:
    """Rows R with RᵀR the inverse of a user's covariance matrix of `size` `things`, which is checked first."""
    values, vectors, scale = checked_spectrum(covariance, size, name, things, need="positive definite")
    return (vectors / np.sqrt(values)).T / scale


def checked_spectrum(
    given: object, size: int, name: str, things: str, need: str = "positive semidefinite"
) -> tuple[Array, Array, Array]:
    """The eigenvalues and eigenvectors of a user's matrix over the roots of its diagonal, and those roots."""
    matrix = finite(given, name, ndim=2)
    if matrix.shape != (size, size):
        raise InputError(f"{name} has shape {matrix.shape}. Give a row and a column for all {size} {things}.")
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    matrix = matrix / np.outer(scale, scale)
    if not np.allclose(matrix, matrix.T, rtol=0, atol=1e-8):
        raise InputError(f"{name} is not symmetric. Check it, or average it with its transpose.")
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-14 * size
    if values[0] < -1e-10 or (need == "positive definite" and not kept.all()):
        raise InputError(f"{name} is not {need}. Check its variances and correlations.")
    return values * kept, vectors, scale


def triangle(rows: Array) -> Array:
    """The triangular R with RᵀR = rowsᵀrows, in blocks that fit the cache."""
    step = max(2048, 4 * rows.shape[1])
    result = np.asarray(np.linalg.qr(rows[:step], mode="r"))
    if len(rows) > step and result.size:
        from scipy.linalg.lapack import dtpqrt  # the QR of a triangle above a block, twice as fast as a general one

        for start in range(step, len(rows), step):
            result = dtpqrt(0, min(16, len(result)), result, rows[start : start + step])[0]
    return result


class Span:
    """What rows R determine: the rank, a whitening T with TᵀRᵀRT = I, and the directions left free.

    `scale` is each column's usual size, by default as found in these rows. Any prior comes first among the rows, or
    among `leading` if they have been reduced to a triangle.
    """

    def __init__(self, rows: Array, scale: Array | None = None, leading: Array | None = None) -> None:
        root = triangle(rows)
        self.scale = np.abs(root).max(axis=0, initial=0) if scale is None else scale.copy()
        self.untouched = ~root.any(axis=0)
        unseen = self.scale == 0
        self.scale[unseen] = self.scale[~unseen].min(initial=1)  # or columns in small units would drown them out
        _, values, directions = np.linalg.svd(root / self.scale)
        self.largest = values.max(initial=0)
        self.rank = int((values > RANK_TOLERANCE * self.largest).sum())
        if self.rank < (resolved := int((values > RESOLUTION * self.largest).sum())):
            first = (rows if leading is None else leading)[: len(self.scale)] / self.scale
            faint = first[np.logical_and.accumulate(np.linalg.norm(first, axis=1) < FAINT * self.largest)]
            if faint.any():
                levelled = np.vstack([faint / np.abs(faint).max(), directions[: self.rank]])
                self.rank = min(resolved, int(np.linalg.matrix_rank(levelled, rtol=SPAN_TOLERANCE)))
        self.whitening = directions[: self.rank].T / values[: self.rank] / self.scale[:, None]
        self.free = directions[self.rank :]  # orthonormal once the columns are divided by `scale`

    def determines(self, targets: Array) -> Array:
        """Whether each row of `targets` is estimable."""
        if not len(self.free):
            return np.ones(len(targets), dtype=bool)
        scaled = targets / self.scale
        outside = np.linalg.norm(scaled @ self.free.T, axis=1)
        # Rounding in the rows moves a combination of them in proportion to its weights. Nearly dependent columns,
        # such as the powers of a year, leave a new row outside the span by more than that, but not by much.
        rounding = RANK_TOLERANCE * self.largest * np.linalg.norm(targets @ self.whitening, axis=1)
        inside = outside <= np.minimum(rounding, SPAN_TOLERANCE * np.linalg.norm(scaled, axis=1))
        return inside & ~targets[:, self.untouched].any(axis=1)  # in any units, however small the entry


class Prediction(NamedTuple):
    """Mean and standard deviation of the noise-free response."""

    mean: Array
    sd: Array


class SquaredError(NamedTuple):
    """Expected squared error of an estimate: its squared distance from the mean, plus the posterior variance."""

    bias: float
    variance: float

    @property
    def total(self) -> float:
        return self.bias + self.variance


class Posterior:
    """The posterior after observing `y` at the rows of `X`. Without `y` only the variances mean anything.

    A singular posterior still predicts whatever is estimable, and raises `NotEstimable` for the rest.

    Args:
        X: A row of regressors for each observation.
        y: The observations.
        prior: A `Prior`, or None for a flat one.
        noise_sd: One number, or one for each row.

    Examples:
        >>> posterior = bd.Posterior([[1, 0], [1, 2]], [2.0, 1.0], noise_sd=0.1)
        >>> posterior.mean.round(3).tolist()
        [2.0, -0.5]
        >>> posterior.covariance.round(3).tolist()
        [[0.01, -0.005], [-0.005, 0.005]]
    """

    def __init__(
        self, X: ArrayLike, y: ArrayLike | None = None, *, prior: Prior | None = None, noise_sd: ArrayLike = 1.0
    ) -> None:
        if not isinstance(prior, Prior | None):
            raise InputError("prior must be a Prior or None. Write Prior(sd=...) or Prior(covariance=...).")
        rows = finite(X, "X", ndim=2)
        self.size = rows.shape[1]
        check_size(self.size, self.size, "the posterior", "Use fewer columns, and check that X has a row for each run")
        sd = positive(per_row(noise_sd, len(rows), "noise_sd"), "noise_sd")
        root = prior.root(self.size) if prior else rows[:0]
        centre = per_row(0.0 if prior is None or prior.mean is None else prior.mean, self.size, "the prior's mean")
        observed = rows @ centre if y is None else per_row(finite(y, "y", ndim=1), len(rows), "y")
        data = np.column_stack([rows, observed]) / sd[:, None]
        self._factor = triangle(np.vstack([data, np.column_stack([root, root @ centre])]))
        self._leading = root if prior else data[: self.size, :-1].copy()

    def update(self, X: ArrayLike, y: ArrayLike, *, noise_sd: ArrayLike = 1.0) -> Posterior:
        """The posterior after further observations.

        Args:
            X: A row of regressors for each observation.
            y: The observations.
            noise_sd: One number, or one for each row.

        Returns:
            A new `Posterior`.

        Examples:
            >>> bd.Posterior([[1]], [2.0]).update([[1]], [4.0]).mean.round(3).tolist()
            [3.0]
        """
        both = np.vstack([self._factor, Posterior(self._rows(X), y, noise_sd=noise_sd)._factor])
        updated = Posterior(both[:, :-1], both[:, -1])
        updated._leading = self._leading
        return updated

    @cached_property
    def span(self) -> Span:
        return Span(self._factor[:, :-1], leading=self._leading)

    @cached_property
    def _whitened_mean(self) -> Array:
        # The whitened columns are orthonormal only to rounding, which a plain product with y would magnify.
        return np.linalg.lstsq(self._factor[:, :-1] @ self.span.whitening, self._factor[:, -1])[0]

    @property
    def mean(self) -> Array:
        """The mean of w. It raises `NotEstimable` unless every parameter is determined."""
        return self.predict(np.eye(self.size)).mean

    @property
    def covariance(self) -> Array:
        """The covariance of w. It raises `NotEstimable` unless every parameter is determined."""
        root = self.covariance_root(np.eye(self.size))
        return root @ root.T

    def covariance_root(self, X: ArrayLike) -> Array:
        """The joint uncertainty of several predictions.

        Args:
            X: A row of regressors for each prediction.

        Returns:
            A matrix S for which SSᵀ is the covariance of Xw.

        Examples:
            >>> root = bd.Posterior([[1, 0], [1, 2]]).covariance_root([[1, 0], [1, 1]])
            >>> (root @ root.T).round(3).tolist()
            [[1.0, 0.5], [0.5, 0.5]]
        """
        rows = self._rows(X)
        if not self.span.determines(rows).all():
            raise NotEstimable(
                f"the data determine {self.span.rank} of {self.size} parameters, and not the quantity asked for. "
                "Add runs or a prior."
            )
        return rows @ self.span.whitening

    def predict(self, X: ArrayLike) -> Prediction:
        """Predict Xw, without noise.

        Args:
            X: A row of regressors for each prediction.

        Returns:
            The `mean` and `sd` of each.

        Examples:
            >>> mean, sd = bd.Posterior([[1, 0], [1, 2]], [2.0, 1.0], noise_sd=0.1).predict([[1, 4]])
            >>> print(mean.round(3), sd.round(3))
            [0.] [0.224]
        """
        root = self.covariance_root(X)
        return Prediction(root @ self._whitened_mean, np.linalg.norm(root, axis=1))

    def sample(self, count: int, *, seed: int = 0) -> Array:
        """Draw values of w.

        Args:
            count: How many.
            seed: It fixes the draws.

        Returns:
            A matrix with a row for each draw.

        Examples:
            >>> bd.Posterior([[1, 0], [1, 2]], [2.0, 1.0]).sample(100).shape
            (100, 2)
        """
        shape = whole(count, "count"), self.size
        check_size(*shape, "the draws", "Ask for fewer")
        noise = np.random.default_rng(whole(seed, "seed")).standard_normal(shape)
        return self.mean + noise @ self.span.whitening.T

    def expected_error(self, estimate: ArrayLike | None = None, X: ArrayLike | None = None) -> SquaredError:
        """E‖X(estimate − w)‖². By default X is the identity and the estimate is the posterior mean.

        Args:
            estimate: A value of w.
            X: The rows at which the error is measured.

        Returns:
            Its `bias`, which is the squared distance from the mean, its `variance`, and their `total`.

        Examples:
            >>> error = bd.Posterior([[1]] * 4, [1, 2, 2, 3]).expected_error(estimate=[3])
            >>> round(error.bias, 3), round(error.variance, 3), round(error.total, 3)
            (1.0, 0.25, 1.25)
        """
        rows = np.eye(self.size) if X is None else self._rows(X)
        mean, sd = self.predict(rows)
        guess = mean if estimate is None else rows @ per_row(estimate, self.size, "estimate")
        return SquaredError(float(((guess - mean) ** 2).sum()), float(sd @ sd))

    def _rows(self, X: ArrayLike) -> Array:
        rows = np.atleast_2d(finite(X, "X"))
        if rows.shape[1:] != (self.size,):
            raise InputError(f"X has shape {rows.shape}. Give one column for each of the {self.size} parameters.")
        return rows
