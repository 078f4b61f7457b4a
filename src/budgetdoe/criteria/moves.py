"""What moving one run does to a determinant, a trace or a maximum, for many moves at once. The trace guides the rest.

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
    return _logarithms(trace_ratios(variances, products(across @ gone, across @ come), determinant_ratios(variances)))


def largest_changes(points: Array, watched: int, gone: Array, come: Array) -> Array:
    """A floor on the change in the logarithm of the largest variance. `points`, times R, are rows of norm up to 1.

    Each move is judged at the `watched` points that would be the worst if its run were only dropped.
    """
    points = points.astype(come.dtype)
    variances = products(gone, come)
    now = np.einsum("ij,ij->i", points, points)
    lost = gone.T @ points.T
    without = now + lost**2 / _left(variances)
    worst = without.argpartition(-min(watched, len(now)), axis=1)[:, -watched:].T
    lost = lost[np.arange(len(lost)), worst][:, :, None]
    won = (points[worst.ravel()] @ come).reshape(*worst.shape, -1)
    spread = Products(lost**2, won**2, lost * won)
    after = trace_ratios(variances, spread, determinant_ratios(variances))
    after += (now[worst] - 1)[:, :, None]
    return _logarithms(after.max(axis=0))


def _logarithms(ratios: Array) -> Array:
    ratios[ratios <= 0] = 1e12  # rounding, on the way to a singular design
    return np.log(ratios, out=ratios)


def _left(variances: Products) -> Array:
    """1 - G_out, kept above its rounding error."""
    return np.maximum(1 - variances.gone, 1e-15 if variances.gone.itemsize == 8 else 1e-7)
