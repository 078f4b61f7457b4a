"""What moving one run does to a trace, for every pair of candidates at once. It guides the moves of any criterion.

`gone` and `come` hold Rf for each candidate f that a run may leave or enter, with RᵀR = M⁻¹, so that G = fᵀM⁻¹g is a
product of two columns. Each table has a row for each of `gone` and a column for each of `come`.
"""

from __future__ import annotations

import numpy as np

from budgetdoe.inputs import Array


def leverages(gone: Array, come: Array) -> tuple[Array, Array]:
    """1 - G_out, kept above its rounding error, and 1 + G_in."""
    left = np.maximum(1 - np.einsum("ij,ij->j", gone, gone), 1e-15 if gone.itemsize == 8 else 1e-7)
    return left[:, None], 1 + np.einsum("ij,ij->j", come, come)


def trace_changes(root: Array, gone: Array, come: Array) -> Array:
    """The change in the logarithm of a trace whose targets, times R and scaled to unit norm, are `root`.

    By Woodbury, with H the products of the columns projected on `root`, the trace changes by the share
    ((1 + G_in) H_out - (1 - G_out) H_in - 2 G H) over the ratio of determinants.
    """
    across = root.T.astype(come.dtype)
    left, added = leverages(gone, come)
    cross = gone.T @ come
    lost = across @ gone
    won = across @ come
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
