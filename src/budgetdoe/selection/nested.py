"""The evidence of the first 0, 1, 2, ... columns at once, from the triangle of [X, y] with the prior N(0, I)."""

from __future__ import annotations

import math

import numpy as np
from numpy.polynomial import chebyshev

from budgetdoe.inputs import Array
from budgetdoe.posterior import triangle
from budgetdoe.selection.spectrum import Spectrum, log_noise_prior

NEGLIGIBLE = 40  # e-folds below a peak, and of the interpolation error
WIDEST = 10.0  # range of log σ to interpolate over; a wider one means few rows or an all but exact fit


def with_unit_noise(factor: Array, count: int) -> Array:
    """The log evidences of `count` rows whose noise sd is 1."""
    log_determinant, squares = _ridge(factor, 1.0)
    return -0.5 * (count * np.log(2 * np.pi) + log_determinant + squares)


def with_unknown_noise(factor: Array, count: int, scale: float, sizes: Array) -> Array:
    """The log evidences of the first `sizes` columns, with the noise sd half-Cauchy of this `scale`.

    The two terms that `_ridge` gives every model are singular only at σ² < 0, which is π/2 from the real line in
    log σ. So a few dozen Chebyshev nodes fix them to rounding, and no model needs a factorisation of its own.
    """
    low, high = _noise_range(factor, count)
    if len(sizes) == 1 or high - low > WIDEST:
        return np.array([Spectrum.of_factor(factor[:, :k], factor[:, -1], count).integrate(scale) for k in sizes])
    middle, half = (low + high) / 2, (high - low) / 2
    nodes = chebyshev.chebpts1(2 + math.ceil(NEGLIGIBLE / math.asinh(math.pi / 2 / half)))
    terms = np.array([_ridge(factor, math.exp(middle + half * node)) for node in nodes])[..., sizes]
    grid, step = np.linspace(-1, 1, 2 + math.ceil(2 * half * math.sqrt(5 * (count + 1))), retstep=True)
    degree = len(nodes) - 1
    interpolate = chebyshev.chebvander(grid, degree) @ np.linalg.inv(chebyshev.chebvander(nodes, degree))
    log_sd = middle + half * grid[:, None]
    misfit = interpolate @ terms[:, 0] + np.exp(interpolate @ np.log(terms[:, 1]))
    values = log_noise_prior(log_sd - np.log(scale)) - count * log_sd - 0.5 * (count * np.log(2 * np.pi) + misfit)
    peaks = values.max(axis=0)
    return peaks + np.log(np.exp((values - peaks).clip(-2 * NEGLIGIBLE)).sum(axis=0) * half * step)


def _ridge(factor: Array, noise_sd: float) -> tuple[Array, Array]:
    """log det(I + XᵀX/σ²), and the least of ‖y − Xw‖²/σ² + ‖w‖², for each number of columns.

    In the triangle of [[X/σ, y/σ], [I, 0]], the first k pivots give the former, and the last column from row k on
    gives the latter.
    """
    size = factor.shape[1] - 1
    root = triangle(np.vstack([factor / noise_sd, np.eye(size, size + 1)]))
    return 2 * np.log(np.abs(np.append(1, root.diagonal()[:size]))).cumsum(), (root[::-1, -1] ** 2).cumsum()[::-1]


def _noise_range(factor: Array, count: int) -> tuple[float, float]:
    """The values of log σ outside which no model has mass.

    With p columns the integrand's slope is between RSS/σ² − n − 1 and ‖y‖²/σ² − (n − p − 1), so it falls at a known
    rate beyond the roots of those two.
    """
    spare, residual = count - factor.shape[1], abs(factor[-1, -1])
    if spare < 1 or not residual:
        return -math.inf, math.inf
    low = math.log(residual / math.sqrt(count + 1)) - math.sqrt(NEGLIGIBLE / (count + 1))
    high = math.log(np.linalg.norm(factor[:, -1]) / math.sqrt(spare)) + math.sqrt(NEGLIGIBLE / spare)
    return low, high + NEGLIGIBLE / spare
