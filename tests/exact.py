"""Linear algebra in exact rational arithmetic, as the truth for ill-conditioned cases."""

import math
from fractions import Fraction

import numpy as np

rational = np.vectorize(Fraction, otypes=[object])


def eliminate(matrix, right):
    """Gaussian elimination without pivoting, for a positive definite matrix: the triangle and the right-hand side."""
    rows = np.column_stack([matrix, right])
    for index in range(len(rows)):
        rows[index + 1 :] -= np.outer(rows[index + 1 :, index] / rows[index, index], rows[index])
    return rows[:, : len(rows)], rows[:, len(rows) :]


def solve(matrix, right):
    upper, result = eliminate(matrix, right)
    for index in reversed(range(len(upper))):
        result[index] = (result[index] - upper[index, index + 1 :] @ result[index + 1 :]) / upper[index, index]
    return result


def sequential(X, y, prior_sd, noise_sd):
    """The residual and the variance, noise included, of each point given those before it; and the log evidence."""
    features = rational(X) * Fraction(prior_sd)
    mean, covariance = rational(np.zeros(X.shape[1])), rational(np.eye(X.shape[1]))
    residuals, variances = [], []
    for row, value in zip(features, rational(y), strict=True):
        gain = covariance @ row
        residuals.append(value - row @ mean)
        variances.append(row @ gain + Fraction(noise_sd) ** 2)
        mean, covariance = (
            mean + gain * residuals[-1] / variances[-1],
            covariance - np.outer(gain, gain) / variances[-1],
        )
    terms = [-(math.log(2 * math.pi * v) + r * r / v) / 2 for r, v in zip(residuals, variances, strict=True)]
    return np.array(residuals, dtype=float), np.array(variances, dtype=float), math.fsum(terms)
