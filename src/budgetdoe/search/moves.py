"""What moving one run does to a determinant or a trace, for every pair of candidates at once.

`gone` and `come` hold Rf for each candidate f that a run may leave or enter, with RᵀR = M⁻¹, so that G = fᵀM⁻¹g is a
product of two columns. Each table has a row for each of `gone` and a column for each of `come`.
"""

from __future__ import annotations

import numpy as np

from budgetdoe.inputs import Array


def _factors(gone: Array, come: Array) -> tuple[Array, Array]:
    """1 - G_out, kept above its rounding error, and 1 + G_in."""
    left = np.maximum(1 - np.einsum("ij,ij->j", gone, gone), 1e-15 if gone.itemsize == 8 else 1e-7)
    return left[:, None], 1 + np.einsum("ij,ij->j", come, come)


def _determinant_ratios(gone: Array, come: Array) -> Array:
    """det M after each move over det M now: (1 - G_out)(1 + G_in) + G²."""
    (left, added), ratio = _factors(gone, come), gone.T @ come
    ratio *= ratio
    ratio += left * added
    return ratio


def determinant_changes(count: int, gone: Array, come: Array) -> Array:
    """The change in the mean log eigenvalue of the covariance of the last `count` coordinates."""
    ratio = _determinant_ratios(gone, come)
    if count < len(come):  # divide by the change in the determinant of the nuisance block
        ratio /= _determinant_ratios(gone[:-count], come[:-count])
    np.log(ratio, out=ratio)
    ratio *= -1 / count
    return ratio


def trace_changes(root: Array, gone: Array, come: Array) -> Array:
    """The change in the logarithm of a trace whose targets, times R and scaled to unit norm, are `root`.

    By Woodbury, with H the products of the columns projected on `root`, the trace changes by the share
    ((1 + G_in) H_out - (1 - G_out) H_in - 2 G H) over the ratio of determinants.
    """
    across = root.T.astype(come.dtype)
    (left, added), cross, lost, won = _factors(gone, come), gone.T @ come, across @ gone, across @ come
    change = -2 * lost.T @ won
    change *= cross
    change += np.einsum("ij,ij->j", lost, lost)[:, None] * added
    change -= left * np.einsum("ij,ij->j", won, won)
    cross *= cross
    cross += left * added
    change /= cross
    change += 1
    change[change <= 0] = 1e12  # rounding, on the way to a singular design
    return np.log(change, out=change)
