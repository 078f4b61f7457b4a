"""Gaussian processes, given as the kernel matrix of the observed points."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite
from budgetdoe.selection.evidence import given_rows
from budgetdoe.selection.linear import log_normal, magnitude, noise_levels, observations
from budgetdoe.selection.spectrum import Spectrum


def kernel_log_evidence(
    kernel: ArrayLike, y: ArrayLike, *, noise_sd: ArrayLike | None = None, given: ArrayLike = 0
) -> float:
    """`log_evidence` for y ~ N(0, kernel + noise). Here `noise_sd` may be zero.

    Args:
        kernel: The process's covariance between the observations.
        y: The observations.
        noise_sd: As for `log_evidence`.
        given: As for `log_evidence`.

    Returns:
        The log evidence.

    Examples:
        >>> round(bd.selection.kernel_log_evidence([[2, 1], [1, 2]], [1, 1], noise_sd=0), 3)
        -2.721
    """
    matrix = _covariance(kernel)
    values = observations(y, len(matrix))
    first = given_rows(given, len(values))

    def score(part: Array) -> float:
        block = matrix[np.ix_(part, part)]
        if noise_sd is not None:
            noise = noise_levels(noise_sd, len(values), or_zero=True)
            return _log_density(values[part], block + np.diag(noise[part] ** 2))
        variances, vectors = np.linalg.eigh(block)
        spectrum = Spectrum(variances.clip(0), (values[part] @ vectors) ** 2, 0.0, len(block))
        return spectrum.integrate(float(magnitude(values)))

    return score(np.ones_like(first)) - (score(first) if first.any() else 0)


def kernel_features(kernel: ArrayLike) -> Array:
    """X with XXᵀ = kernel. With `prior_sd=1` it is the same process, for every function that takes a linear model.

    Args:
        kernel: A covariance matrix.

    Returns:
        X.

    Examples:
        >>> X = bd.selection.kernel_features([[2, 1], [1, 2]])
        >>> (X @ X.T).round(6).tolist()
        [[2.0, 1.0], [1.0, 2.0]]
    """
    variances, vectors = np.linalg.eigh(_covariance(kernel))
    kept = variances > np.finfo(float).eps * variances[-1]
    return vectors[:, kept] * np.sqrt(variances[kept])


def _covariance(kernel: ArrayLike) -> Array:
    matrix = finite(kernel, "the kernel", ndim=2)
    rounding = 1e-8 * (np.abs(matrix).max(initial=0) or 1.0)
    if not matrix.size or matrix.shape != matrix.T.shape or np.abs(matrix - matrix.T).max() > rounding:
        raise InputError("the kernel is not a symmetric matrix. Give k(xᵢ, xⱼ) for every pair of observed points.")
    try:
        np.linalg.cholesky(matrix + rounding * len(matrix) * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        raise InputError(
            "the kernel is not positive semidefinite, so it is no covariance. Check its formula."
        ) from None
    return matrix


def _log_density(values: Array, covariance: Array) -> float:
    from scipy.linalg.lapack import dpotrf, dtrtrs

    root, failed = dpotrf(covariance)
    variances = root.diagonal() ** 2
    if failed or (variances < 1e-12 * covariance.diagonal()).any():  # then a pivot is mostly rounding
        raise InputError(
            "the kernel is singular to working precision at this noise level. Raise noise_sd, drop repeated points, "
            "or give the features themselves to log_evidence."
        )
    return float(log_normal(dtrtrs(root, values, trans=1)[0] ** 2 * variances, variances).sum())
