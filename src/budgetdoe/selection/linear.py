"""The Bayesian linear model behind every score, checked once and put in units of its prior."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, per_row, positive
from budgetdoe.posterior import triangle


def observations(y: ArrayLike, size: int | None = None) -> Array:
    """`y` as a vector, of `size` values if that is given."""
    values = finite(y, "y", ndim=1)
    if not len(values):
        raise InputError("y is empty. Give at least one observation.")
    return values if size is None else per_row(values, size, "y")


def magnitude(values: Array) -> Array:
    """The root mean square of each column, or 1 where that is zero."""
    size = np.sqrt(np.einsum("i...,i...->...", values, values) / len(values))
    return np.where(size > 0, size, 1.0)


def linear_model(X: ArrayLike, y: ArrayLike, prior_sd: ArrayLike | None) -> tuple[Array, Array, Array]:
    """X, y and each coefficient's prior sd. By default any one feature could account for all of y."""
    rows = finite(X, "X", ndim=2)
    values = observations(y, len(rows))
    sd = finite(magnitude(values) / magnitude(rows) if prior_sd is None else prior_sd, "prior_sd")
    if sd.ndim and sd.shape != rows.shape[1:]:
        raise InputError(f"prior_sd has shape {sd.shape}. Give one number, or one for each of {rows.shape[1]} columns.")
    return rows, values, positive(np.broadcast_to(sd, rows.shape[1:]), "prior_sd", or_zero=True)


def narrowed(rows: Array, prior_sd: Array) -> tuple[Array, Array]:
    """Features and prior sds that give y the same distribution, from no more columns than rows and at least one."""
    if 0 < len(prior_sd) <= len(rows):
        return rows, prior_sd
    rows = triangle(np.vstack([(rows * prior_sd).T, np.zeros(len(rows))])).T
    return rows, np.ones(rows.shape[1])


def noise_levels(noise_sd: ArrayLike, size: int, *, or_zero: bool = False) -> Array:
    """The noise sd of each of `size` observations."""
    return positive(per_row(noise_sd, size, "noise_sd"), "noise_sd", or_zero=or_zero)


def log_normal(squared_error: Array, variance: Array) -> Array:
    """The log density of a normal distribution."""
    return -0.5 * (np.log(2 * np.pi * variance) + squared_error / variance)
