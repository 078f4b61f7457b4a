"""The solver's copy as a Pyomo model again, for a solver by name or for a file."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.core.expr import LinearExpression

from budgetdoe.backends.matrix_form import MatrixForm, reach
from budgetdoe.backends.units import LEEWAY, scaled, variable_units
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array

# GLPK refuses the section that states the sense, and files always minimise.
FORMATS: dict[str, dict[str, bool]] = {".lp": {}, ".mps": {"skip_objective_sense": True}, ".nl": {}}
SPECK = 1e-9
LONGEST_NAME = 200  # readers take 255 characters, and Pyomo adds a few


def weighted_sum(weights: Array, variables: Sequence[Any] | Array) -> Any:
    """Without the zero terms, except one if there are no others: Pyomo refuses a constraint with no variable."""
    index = (weights.nonzero()[0] if weights.any() else np.zeros(1, dtype=int)).tolist()
    return LinearExpression(linear_coefs=weights[index].tolist(), linear_vars=[variables[i] for i in index])


def row_sums(matrix: Any, variables: Sequence[Any]) -> Iterable[Any]:
    """The weighted sum that each row of a sparse matrix stands for."""
    for start, end in zip(matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True):
        if start == end:
            yield weighted_sum(np.zeros(1), variables)
        else:
            yield weighted_sum(matrix.data[start:end], [variables[i] for i in matrix.indices[start:end].tolist()])


def side(limit: float) -> float | None:
    """A limit as Pyomo takes it."""
    return float(limit) if math.isfinite(limit) else None


def to_pyomo(form: MatrixForm, column_names: Sequence[str] = (), objective_name: str = "objective") -> Any:
    """A model with the variables `x`. Its rows have the form's names if the columns have names too."""
    model = pyo.ConcreteModel("design")
    model.x = pyo.Var(_distinct(column_names) or range(form.width))
    x = list(model.x.values())
    for variable, least, most, integer in zip(x, form.least, form.most, form.integer, strict=True):
        variable.domain = pyo.Integers if integer else pyo.Reals
        variable.bounds = side(least), side(most)
    model.add_component(objective_name, pyo.Objective(expr=weighted_sum(form.costs, x) + form.offset))

    rows = list(zip(form.lower, row_sums(form.matrix, x), form.upper, strict=True))
    rows += [(curve.lower, curve.function([x[i] for i in curve.columns]), curve.upper) for curve in form.curves]
    names = _distinct([*form.names, *(curve.name for curve in form.curves)]) if column_names else range(len(rows))
    model.row = pyo.Constraint(names)
    for name, (lower, total, upper) in zip(names, rows, strict=True):
        if math.isfinite(lower) or math.isfinite(upper):
            model.row[name] = side(lower), total, side(upper)
    return model


def checked_path(path: str | Path) -> Path:
    path = Path(path)
    if path.suffix not in FORMATS:
        raise InputError(f"cannot tell the format of {path.name!r}. End the name in .lp, .mps or .nl.")
    return path


def write(form: MatrixForm, column_names: Sequence[str], path: Path) -> None:
    """Save a scaled copy. A variable or an objective that is far from one changes its unit, and its name says so."""
    import pyomo.environ  # noqa: F401 (it registers the writers)

    units = np.where(np.abs(np.log2(variable_units(form))) > np.log2(LEEWAY), variable_units(form), 1)
    form, units, worth, _ = scaled(replace(form, units=units))
    if 1 / LEEWAY <= worth <= LEEWAY:
        form, worth = replace(form, costs=form.costs * worth, offset=form.offset * worth), 1.0
    names = [_in_unit(name, unit) for name, unit in zip(column_names, units, strict=True)]
    model = to_pyomo(_without_specks(form), names, _in_unit("objective", worth))
    # Writers leave out a variable that is in no row, such as one that is fixed.
    seen = np.concatenate([form.matrix.indices[form.matrix.data != 0], *(curve.columns for curve in form.curves)])
    x = list(model.x.values())
    model.bound = pyo.ConstraintList()
    for column in np.setdiff1d(np.arange(form.width), seen).tolist():
        if x[column].bounds != (None, None):
            model.bound.add((x[column].lb, x[column], x[column].ub))
    if path.suffix != ".nl":
        for row in model.row.values():
            if row.body.polynomial_degree() not in {0, 1, 2}:
                raise InputError(f"{row.index()} is neither linear nor quadratic. End the file's name in .nl.")
    try:
        model.write(str(path), io_options={"symbolic_solver_labels": True, **FORMATS[path.suffix]})
        if path.suffix == ".lp":  # SCIP cannot read a square as Pyomo spaces it, and other solvers read both
            path.write_text(path.read_text().replace(" ^ 2", " ^2"))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another place.") from None


def _in_unit(name: str, unit: float) -> str:
    power = round(math.log2(unit))
    return f"{name}_{'over' if power > 0 else 'times'}_2_to_the_{abs(power)}" if power else name


def _without_specks(form: MatrixForm) -> MatrixForm:
    """Readers take a tiny coefficient for zero. In a cut, which has no name, the limits make room for its term."""
    in_cut = np.repeat([not name for name in form.names], np.diff(form.matrix.indptr))
    specks = form.matrix.copy()
    specks.data *= in_cut & (np.abs(specks.data) <= SPECK) & (np.isfinite(form.most - form.least))[specks.indices]
    low, high = reach(specks, form.least, form.most)
    return replace(form, matrix=form.matrix - specks, lower=form.lower - high, upper=form.upper - low)


def _distinct(names: Sequence[str]) -> list[str]:
    """Names of letters, digits and underscores, which every reader takes. A repeated one gets a number."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:LONGEST_NAME] or "unnamed"
        seen[plain] += 1
        distinct.append(plain if seen[plain] == 1 else f"{plain}__{seen[plain]}")
    return distinct
