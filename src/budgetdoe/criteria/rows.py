"""Passes over the rows of many candidates, a block at a time."""

from __future__ import annotations

import numpy as np
from scipy.linalg.blas import dtrmm

from budgetdoe.inputs import Array

BLOCK = 32768  # numbers scored at a time, to stay in the cache
FEWEST_ROWS = 600  # in such a block, or the calls cost more than the cache saves
TRIANGULAR_WIDTH = 16  # of a square factor, from which making it triangular saves a quarter of a pass
TRIANGULAR_ROWS = 3000  # and the rows that repay the work of doing so


def flat(rows: Array) -> Array:
    """One row for each output of each candidate."""
    return rows.reshape(-1, rows.shape[-1])


def rows_in_block(width: int) -> int:
    return max(BLOCK // width, FEWEST_ROWS)


def squared_norms(rows: Array, factor: Array) -> Array:
    """‖fᵀ factor‖² for each row f."""
    size, width = rows.shape
    is_triangular = size >= TRIANGULAR_ROWS and factor.shape[1] == width >= TRIANGULAR_WIDTH
    across = np.asfortranarray(np.linalg.qr(factor.T, mode="r")) if is_triangular else factor.T
    norms = np.empty(size)
    step = rows_in_block(width)
    for start in range(0, size, step):
        columns = rows[start : start + step].T
        projected = dtrmm(1.0, across, columns) if is_triangular else across @ columns
        np.einsum("ij,ij->j", projected, projected, out=norms[start : start + step])
    return norms
