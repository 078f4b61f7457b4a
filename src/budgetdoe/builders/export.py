"""A Pyomo model that holds designs, as a file for another solver."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyomo.core as pyo

from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.backends.pyomo_logic import read_with_logic
from budgetdoe.backends.pyomo_reading import PyomoReading
from budgetdoe.backends.pyomo_writing import checked_path, write
from budgetdoe.builders.pyomo_parts import parts_of, read_host
from budgetdoe.disk import check_destination, write_bytes
from budgetdoe.errors import InputError
from budgetdoe.solving.hosts.solve import linear_relaxation
from budgetdoe.solving.options import Options
from budgetdoe.stopping import WHOLE_GAP, StopRule


def write_model(model: Any, path: str | Path, *, relaxation: bool = False, overwrite: bool = False) -> None:
    """Save a scaled copy of a Pyomo model. The file minimises, so a maximised objective changes its sign.

    Args:
        model: A Pyomo model with any number of parts.
        path: A name that ends in .lp, .mps or .nl.
        relaxation: By default the file is the exact problem, with each variance as quadratic constraints. If true, it
            is a mixed-integer linear program with tangents in their place, which takes a solve to find. Its optimum is
            then only a bound, and its design need not be the best.
        overwrite: Whether to replace a file that is not budgetdoe's own untouched output.

    Examples:
        >>> from pathlib import Path
        >>> built = bd.builders.pyomo_model(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(6)]))
        >>> bd.builders.write_model(built.model, "design.lp")
        >>> "counts_2" in Path("design.lp").read_text()
        True
    """
    path = checked_path(path)
    check_destination(path)
    if relaxation:
        reading, host = read_host(model)
        form: MatrixForm = replace(linear_relaxation(host, Options(StopRule(WHOLE_GAP))), curves=host.form.curves)
    else:
        for part in parts_of(model):
            if pyo.ExternalFunction in part.collect_ctypes():
                raise InputError(
                    "a design has no exact form for a file: its criterion is E, your own or past the limit on cones, "
                    "or it has `runs.any` but no limit on the runs. Pass relaxation=True, or use solve_model."
                )
        reading = read_with_logic(model)
        form = _with_known_units(reading, parts_of(model))
    for part in parts_of(model):
        form = form.changed_at(reading.columns(part.counts.values()), units=1)
    names = [variable.name for variable in reading.variables]
    with TemporaryDirectory() as folder:  # Pyomo writes only to a name, and puts a .row and a .col beside an .nl
        write(form, names + ["added"] * (form.width - len(names)), Path(folder, f"model{path.suffix}"))
        for draft in sorted(Path(folder).iterdir(), key=lambda draft: draft.suffix != path.suffix):
            write_bytes(draft.read_bytes(), path.with_suffix(draft.suffix), overwrite=overwrite)


def _with_known_units(reading: PyomoReading, parts: list[Any]) -> MatrixForm:
    """A part's cones are scaled already, and its variance has a usual size."""
    form, inner = reading.form, np.zeros(reading.form.width, dtype=bool)
    for part in parts:
        usual = math.exp(part._design.compiled.criterion.typical_loss())
        form = form.changed_at(reading.columns([part.variance]), units=usual)
        inner[reading.columns(part.criterion.component_data_objects(pyo.Var))] = True
    curves = tuple(curve._replace(is_scaled=bool(inner[curve.columns].any())) for curve in form.curves)
    return replace(form.changed_at(inner, units=1), curves=curves)
