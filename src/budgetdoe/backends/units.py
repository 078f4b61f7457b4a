"""A model in numbers near one, and the check of an answer in the user's own.

Solvers drop, zero or ignore numbers far from one, and still report an optimum. Scales are powers of two, so dividing
by them is exact.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from budgetdoe.backends.matrix_form import ROUNDING, Cones, Curve, MatrixForm, widened
from budgetdoe.inputs import Array

SPREAD = 2.0**20  # the most by which a row's largest coefficient may exceed its scale
LIFT = 2.0**7  # rows of integers are this much larger, so that a solver's presolve does not take cheap runs for noise
SIGHT = 2.0**30  # a row of integers is scaled to keep its least coefficient within this of one, as in n <= 1e15·z
LEEWAY = 2.0**7  # a variable whose rows put it within this factor of one keeps the user's unit
TOLERANCE = 1e-7  # by which a row with a continuous variable may be broken, as a share of the size of its terms


class Scaled(NamedTuple):
    """The user's variables are `units` times those of `form`, and so on for the objective and the rows."""

    form: MatrixForm
    units: Array
    worth: float
    row_units: Array


def scaled(form: MatrixForm) -> Scaled:
    units = variable_units(form)
    costs = np.abs(form.costs * units)
    worth = float(_divisor(costs[costs > 0].min(initial=math.inf), costs.max(initial=0)))
    result = replace(
        form,
        costs=form.costs * units / worth,
        offset=form.offset / worth,
        least=form.least / units,
        most=form.most / units,
        units=np.ones(form.width),
        matrix=_times_columns(form.matrix, units),
        cones=tuple(_scaled_cones(cones, units) for cones in form.cones),
        curves=tuple(_scaled_curve(curve, units, _curve_size(form, curve, units)) for curve in form.curves),
    )
    row_units = row_scales(result)
    return Scaled(over_rows(result, row_units), units, worth, row_units)


def row_scales(form: MatrixForm) -> Array:
    """What to divide each row by for a mixed-integer solver."""
    matrix, limit = form.matrix, _nearer_limit(form)
    largest = largest_in_rows(matrix)
    largest = np.where(largest > 0, largest, limit)
    inverses = np.divide(1, matrix.data, out=np.zeros(matrix.nnz), where=matrix.data != 0)
    smallest = 1 / largest_in_rows(matrix, inverses).clip(1e-290)
    mixed = largest_in_rows(matrix, 1.0 * ~form.integer[matrix.indices]) > 0
    return np.where(mixed, _divisor(limit, largest), _divisor(np.minimum(limit, SIGHT * smallest), largest) / LIFT)


def over_rows(form: MatrixForm, scale: Array) -> MatrixForm:
    return replace(form, matrix=_over_rows(form.matrix, scale), lower=form.lower / scale, upper=form.upper / scale)


def variable_units(form: MatrixForm) -> Array:
    """One for an integer, the stated unit if there is one, and otherwise what the variable's rows suggest."""
    known = form.integer | ~np.isnan(form.units)
    exponents = np.where(form.integer | ~known, 0, np.round(np.log2(form.units)))
    inferred = ~known
    # A cone counts as one row, as its entries must be of like size.
    matrix = sparse.vstack([form.matrix, *(_as_rows(cones, form.width) for cones in form.cones)], format="csr")
    offsets = [np.abs(cones.offset).reshape(-1, cones.size).max(axis=1) for cones in form.cones]
    limit = np.concatenate([np.nan_to_num(_nearer_limit(form), posinf=0), *offsets])
    while not known.all():
        size = largest_in_rows(matrix, matrix.data * (known * 2**exponents)[matrix.indices])
        size = np.repeat(np.where(size > 0, size, limit), np.diff(matrix.indptr))
        telling = ~known[matrix.indices] & (size > 0) & (matrix.data != 0)
        if not telling.any():
            break
        suggested = np.log2(size[telling] / np.abs(matrix.data[telling]))
        votes = np.bincount(matrix.indices[telling], minlength=form.width)
        exponents += np.round(np.bincount(matrix.indices[telling], suggested, form.width) / np.maximum(votes, 1))
        known |= votes > 0
    units = 2.0 ** np.where(inferred & (2 ** np.abs(exponents) <= LEEWAY), 0, exponents)
    for curve in (curve for curve in form.curves if curve.is_objective):
        units[curve.columns[-1]] = _curve_size(form, curve, units)
    return units


def admits(form: MatrixForm, x: Array) -> bool:
    """Whether `x` meets the bounds, the rows and the curves. Cones are checked on the model that they came from."""
    slack = np.where(form.integer, 0, TOLERANCE * np.abs(x))
    inside = ((form.least - slack <= x) & (x <= form.most + slack)).all() and not (x[form.integer] % 1).any()
    return bool(inside) and not broken_sides(form, x)[0].any() and _meets_curves(form, x)


def broken_sides(form: MatrixForm, x: Array) -> tuple[Array, Array]:
    """For each row, the side that `x` breaks (−1, 0 or 1), and the size of its terms."""
    matrix = form.matrix
    total, size = matrix @ x, abs(matrix) @ np.abs(x)
    # Whole numbers may miss by rounding error alone. The continuous terms are no more exact than the solver, but the
    # whole ones are first moved to the limit, or a big M that cancels there would loosen the row.
    continuous = np.where(form.integer, 0, x)
    whole = total - matrix @ continuous
    left = np.abs([form.lower - whole, form.upper - whole]).min(axis=0)
    usual = largest_in_rows(matrix, matrix.data * (variable_units(form) * ~form.integer)[matrix.indices])
    floor = np.minimum(usual, np.where(left > ROUNDING * size, left, math.inf)) / 10
    slack = ROUNDING * size + TOLERANCE * (abs(matrix) @ np.abs(continuous) + floor)
    side = (total > form.upper + slack).astype(int) - (total < form.lower - slack)
    return side, np.where(size > 0, size, largest_in_rows(matrix))


def largest_in_rows(matrix: Any, values: Array | None = None) -> Array:
    """The largest magnitude in each row: of its entries, or of one value for each entry."""
    largest, filled = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    largest[filled] = np.maximum.reduceat(np.abs(matrix.data if values is None else values), matrix.indptr[:-1][filled])
    return largest


def _meets_curves(form: MatrixForm, x: Array) -> bool:
    units = variable_units(form) if form.curves else x
    for curve in form.curves:
        slack = TOLERANCE * _curve_size(form, curve, units)
        if not curve.lower - slack <= curve.function(x[curve.columns].tolist()) <= curve.upper + slack:
            return False
    return True


def _curve_size(form: MatrixForm, curve: Curve, units: Array) -> float:
    """That of its limit, or if that is zero, of its value where the variables are near their units."""
    if curve.is_scaled:
        return 1.0
    size = max((abs(side) for side in (curve.lower, curve.upper) if math.isfinite(side)), default=0)
    if not size:
        sample = units[curve.columns] * np.random.default_rng(0).uniform(1, 2, len(curve.columns))
        sample = sample.clip(form.least[curve.columns], form.most[curve.columns])
        sample[-1] *= not curve.is_objective
        size = abs(curve.function(sample.tolist()))
    return 2.0 ** round(math.log2(size)) if 0 < size < math.inf else 1.0


def _scaled_curve(curve: Curve, units: Array, size: float) -> Curve:
    own = units[curve.columns].tolist()

    def function(values: list[Any]) -> Any:
        return curve.function([unit * value for unit, value in zip(own, values, strict=True)]) * (1 / size)

    return curve._replace(function=function, lower=curve.lower / size, upper=curve.upper / size)


def _scaled_cones(cones: Cones, units: Array) -> Cones:
    matrix = _times_columns(cones.matrix, units)
    sizes = np.maximum(largest_in_rows(matrix), np.abs(cones.offset)).reshape(-1, cones.size).max(axis=1)
    scale = np.repeat(_divisor(sizes, sizes), cones.size)
    return cones._replace(matrix=_over_rows(matrix, scale), offset=cones.offset / scale)


def _as_rows(cones: Cones, width: int) -> Any:
    matrix = widened(cones.matrix, width)
    starts = matrix.indptr[:: cones.size]
    return sparse.csr_array((matrix.data, matrix.indices, starts), shape=(len(starts) - 1, width), copy=True)


def _times_columns(matrix: Any, factors: Array) -> Any:
    return sparse.csr_array((matrix.data * factors[matrix.indices], matrix.indices, matrix.indptr), shape=matrix.shape)


def _over_rows(matrix: Any, scale: Array) -> Any:
    entries = matrix.data / np.repeat(scale, np.diff(matrix.indptr))
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)


def _nearer_limit(form: MatrixForm) -> Array:
    """The smaller non-zero side of each row in magnitude, or infinity."""
    sides = np.abs([form.lower, form.upper])
    return np.where(sides > 0, sides, math.inf).min(axis=0)


def _divisor(reference: Array, largest: Array) -> Array:
    """The power of two nearest `reference` that leaves `largest` between 1 and SPREAD."""
    divisor = np.clip(reference, 2 * largest / SPREAD, largest)
    return 2 ** np.floor(np.log2(np.where((divisor > 0) & (divisor < math.inf), divisor, 1)))
