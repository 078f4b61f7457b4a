"""What moving one run does to a determinant or a trace, for many moves at once. The trace guides any other criterion.

`gone` and `come` hold Rf for each candidate f that a run may leave or enter, with RᵀR = M⁻¹, so that G = fᵀM⁻¹g is a
product of two columns. Each table has a row for each of `gone` and a column for each of `come`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array


class Products(NamedTuple):
    """A quadratic form at the run that each move drops, at the one that it adds, and between the two."""

    gone: Array
    come: Array
    cross: Array


def products(gone: Array, come: Array) -> Products:
    return Products(np.einsum("ij,ij->j", gone, gone)[:, None], np.einsum("ij,ij->j", come, come), gone.T @ come)


def determinant_ratios(variances: Products) -> Array:
    """det M after each move over det M now, from G: (1 - G_out)(1 + G_in) + G²."""
    ratios = _left(variances) * (1 + variances.come)
    ratios += np.square(variances.cross)
    return ratios


def trace_ratios(variances: Products, spread: Products, determinants: Array) -> Array:
    """A trace after each move over that trace now. `spread` is H, the products projected on its targets of unit norm.

    By Woodbury it changes by the share ((1 + G_in) H_out - (1 - G_out) H_in - 2 G H) over the ratio of determinants.
    """
    ratios = spread.cross * variances.cross
    ratios *= -2
    ratios += spread.gone * (1 + variances.come)
    ratios -= _left(variances) * spread.come
    ratios /= determinants
    ratios += 1
    return ratios


def trace_changes(root: Array, gone: Array, come: Array) -> Array:
    """The change in the logarithm of a trace whose targets, times R and scaled to unit norm, are `root`."""
    across = root.T.astype(come.dtype)
    variances = products(gone, come)
    ratios = trace_ratios(variances, products(across @ gone, across @ come), determinant_ratios(variances))
    ratios[ratios <= 0] = 1e12  # rounding, on the way to a singular design
    return np.log(ratios, out=ratios)


def _left(variances: Products) -> Array:
    """1 - G_out, kept above its rounding error."""
    return np.maximum(1 - variances.gone, 1e-15 if variances.gone.itemsize == 8 else 1e-7)
