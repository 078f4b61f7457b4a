"""Pyomo components from arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.core.expr import LinearExpression

from budgetdoe.inputs import Array


def weighted_sum(coefficients: Array, variables: list[Any]) -> Any:
    """Without the zero terms, except one if there are no others: Pyomo refuses a constraint with no variable."""
    index = coefficients.nonzero()[0] if coefficients.any() else np.zeros(1, dtype=int)
    return LinearExpression(linear_coefs=coefficients[index].tolist(), linear_vars=[variables[i] for i in index])


def side(limit: float) -> float | None:
    """A limit as Pyomo takes it."""
    return float(limit) if math.isfinite(limit) else None


def new_block(model: Any, name: str) -> Any:
    """An empty block, in place of any by that name."""
    model.del_component(name)
    model.add_component(name, pyo.Block())
    return model.component(name)


def own_rows(model: Any) -> int:
    """How many active constraints the two blocks of ours hold, which shows whether a user has changed them."""
    blocks = model.rules, model.criterion
    return sum(1 for block in blocks for _ in block.component_data_objects(pyo.Constraint, active=True))
