"""What moving one run does to a determinant or a trace, for every pair of candidates at once.

`white` holds Rf for each candidate f, with RᵀR = M⁻¹, so that G = fᵀM⁻¹g is a product of two columns. Each table
has a row for each of `leaving` and a column for each candidate.
"""

from __future__ import annotations

import numpy as np

from budgetdoe.inputs import Array


def determinant_ratios(white: Array, leaving: Array) -> tuple[Array, Array, Array]:
    """det M after each move over det M now, (1 - G_out)(1 + G_in) + G², with G and its diagonal."""
    leverage = np.einsum("ij,ij->j", white, white)
    cross = white[:, leaving].T @ white
    ratio = np.multiply.outer(np.maximum(1 - leverage[leaving], np.finfo(white.dtype).eps), 1 + leverage)
    ratio += cross * cross
    return ratio, cross, leverage


def trace_changes(white: Array, root: Array, leaving: Array) -> Array:
    """The change in the logarithm of a trace whose targets, times R and scaled to unit norm, are `root`."""
    projected = root.T.astype(white.dtype) @ white
    ratio, cross, leverage = determinant_ratios(white, leaving)
    scores = np.einsum("ij,ij->j", projected, projected)
    # Woodbury, with H the products of `projected`: ((1 + G_in) H_out - (1 - G_out) H_in - 2 G H) / ratio.
    change = -2 * projected[:, leaving].T @ projected
    change *= cross
    change += np.array([scores[leaving], leverage[leaving] - 1]).T @ np.array([1 + leverage, scores])
    change /= ratio
    change += 1
    change[change <= 0] = 1e12  # rounding, on the way to a singular design
    return np.log(change, out=change)
