"""Numerical derivatives of a user's function, which may be written in any way and at any scale."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array


def derivative(function: Callable[[complex], Array], at: float) -> Array:
    """The derivative of any vector function of one number, whatever that number's scale. NaN where it is undefined.

    A complex step is exact to rounding but silently wrong for `abs` and the like, so a difference must confirm it.
    """
    try:
        centre = function(at)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the model fails at its guess: {error}") from error
    defined = np.isfinite(centre)
    exact = np.full(centre.shape, np.nan)
    with suppress(Exception):  # the function need not take complex numbers at all
        tiny = 1e-30 * (abs(at) or 1e-20)
        exact = np.nan_to_num(function(at + 1j * tiny).imag / tiny)
        if np.abs(exact - _difference(function, at, 1e-5 * (abs(at) or 1))).max() < 1e-8 * np.abs(exact).max():
            return np.where(defined, exact, np.nan)
    estimate, error_bound = _extrapolated(function, at, centre)
    return np.where(defined, np.where(np.abs(exact - estimate) <= 10 * error_bound, exact, estimate), np.nan)


def _difference(function: Callable[[complex], Array], at: float, step: float) -> Array:
    high = at + step
    low = at - step
    return (function(high) - function(low)).astype(float) / (high - low)


def _extrapolated(function: Callable[[complex], Array], at: float, centre: Array) -> tuple[Array, float]:
    """Richardson's extrapolation of central differences at ever longer steps, until its error stops falling."""
    defined = np.isfinite(centre)
    rounding = np.finfo(np.result_type(centre, 1.0)).eps * np.abs(centre[defined]).max(initial=0)
    best = np.full(centre.shape, np.nan)
    least = np.inf
    differences: list[Array] = []
    with suppress(ArithmeticError, ValueError):  # a long step has left the function's domain
        for step in (abs(at) * 1e-9 or 1e-24) * 3.0 ** np.arange(80):
            differences.append(_difference(function, at, step))
            if len(differences) < 3:
                continue
            short, middle, long = differences[-3:]
            if not short[defined].any() and step < 0.1 * (abs(at) or 1):
                continue  # too short a step to survive the function's own rounding
            estimate = (9 * short - middle) / 8
            error = np.abs(estimate - (9 * middle - long) / 8)[defined].max(initial=0) + 9 * rounding / step
            if error < least:
                best = estimate
                least = error
            elif not error < 1000 * least:
                break
    return best, least
