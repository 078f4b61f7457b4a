"""A Pyomo model with disjunctions or logical constraints, as arrays. Pyomo makes them linear on a private copy."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pyomo.core as pyo
from pyomo.gdp import Disjunct, Disjunction, GDP_Error

from budgetdoe.backends.pyomo_reading import PyomoReading, read_pyomo
from budgetdoe.backends.pyomo_writing import side
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array

LOGIC = {Disjunct, Disjunction, pyo.LogicalConstraint}


@dataclass(frozen=True, eq=False)
class _LogicReading(PyomoReading):
    truths: list[tuple[Any, int]]  # each Boolean variable, and the column of its binary
    copy: Any  # which owns the variables that the transformation added

    def load(self, x: Array) -> None:
        super().load(x)
        for variable, column in self.truths:
            if not variable.fixed:
                variable.set_value(bool(round(x[column])))


def read_with_logic(model: Any, skipped: Collection[Any] = ()) -> PyomoReading:
    """As `read_pyomo`, with big-M rows for any logic. The reading's variables are the model's own where it has them."""
    plain = read_pyomo(model, skipped, later=LOGIC)
    if not LOGIC & model.collect_ctypes(active=True):
        return plain
    from pyomo.environ import TransformationFactory

    copies: dict[Any, Any] = {id(block): pyo.Block(concrete=True) for block in skipped}  # large, and not needed
    copy = model.clone(copies)
    limited = plain.form.with_implied_limits()
    for variable, least, most in zip(plain.variables, limited.least, limited.most, strict=False):
        if id(variable) in copies and least <= most:
            copies[id(variable)].bounds = side(least), side(most)
    try:
        TransformationFactory("contrib.logical_to_disjunctive").apply_to(copy)
        TransformationFactory("gdp.bigm").apply_to(copy)
    except (GDP_Error, ValueError) as error:
        raise InputError(
            f"the model's logic cannot be made linear ({error}). Give every variable in it bounds, a variance too."
        ) from None

    reading = read_pyomo(copy, later=LOGIC)
    own = list(model.component_data_objects((pyo.Var, pyo.BooleanVar), descend_into=(pyo.Block, Disjunct)))
    original = {id(copies[id(variable)]): variable for variable in own if id(variable) in copies}
    column_of = {id(variable): column for column, variable in enumerate(reading.variables)}
    booleans = [variable for variable in own if variable.ctype is pyo.BooleanVar and id(variable) in copies]
    binaries = [(variable, id(copies[id(variable)].get_associated_binary())) for variable in booleans]
    return _LogicReading(
        reading.form,
        [original.get(id(variable), variable) for variable in reading.variables],
        plain.objective,
        [(variable, column_of[binary]) for variable, binary in binaries if binary in column_of],
        copy,
    )
