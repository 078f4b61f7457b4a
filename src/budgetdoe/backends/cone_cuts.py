"""Rows that every point of a cone meets. They give a linear copy of a model the rough shape of its cones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from budgetdoe.backends.matrix_form import Cones, MatrixForm

RATIOS = np.array([-4.0, 0.0, 4.0])  # the logarithms at which exponential and power cones are touched


def with_first_cuts(form: MatrixForm) -> MatrixForm:
    for cones in form.cones:
        weights = _weights(cones)
        form = form.with_rows(weights @ cones.matrix, -(weights @ cones.offset))
    return form


def _weights(cones: Cones) -> Any:
    """Each row is a point of the dual cone of one of them."""
    if cones.kind == "power":  # |z| <= xᵃy¹⁻ᵃ, which is at most a mean of multiples of x and y
        sides = [(ratio, sign) for ratio in np.exp(RATIOS) for sign in (1, -1)]
        own = [[[a * r ** (1 - a), (1 - a) * r**-a, sign] for r, sign in sides] for a in cones.exponents]
        return sparse.block_diag([sparse.coo_array(np.vstack([np.eye(2, 3), rows])) for rows in own], format="csr")
    if cones.kind == "exponential":  # y exp(x/y) <= z, with y and z not negative
        slopes = np.exp(RATIOS)
        one = np.vstack([np.eye(3)[1:], np.column_stack([-slopes, slopes * (RATIOS - 1), np.ones(len(slopes))])])
    elif cones.kind == "second order":  # |xⱼ| <= t
        heads, entries = np.ones((cones.size - 1, 1)), sparse.eye_array(cones.size - 1)
        one = sparse.block_array([[heads, entries], [heads, -entries]])
    else:  # vᵀSv >= 0, for each v with one or two entries of ±1
        axes = sparse.eye_array(math.isqrt(cones.size), format="csr")
        first, second = np.triu_indices(axes.shape[0], 1)
        vectors = sparse.vstack([axes, axes[first] + axes[second], axes[first] - axes[second]], format="csr")
        index = np.arange(cones.size)
        one = vectors[:, index // axes.shape[0]].multiply(vectors[:, index % axes.shape[0]])
    return sparse.kron(sparse.eye_array(len(cones.offset) // cones.size), one, format="csr")
