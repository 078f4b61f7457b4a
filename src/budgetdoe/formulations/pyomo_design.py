"""A design problem as a Pyomo block.

    variance >= size(KᵀM⁻¹K)               as second-order cones, in the sub-block `criterion`
    lower <= A counts + B used <= upper    in the sub-block `rules`, with the next line
    used[g] = 1 exactly when a candidate of indicator g is run

`counts` and `variance` are in the user's units. Inside, the regressors are whitened and the rows are scaled.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.common.modeling import unique_component_name

from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.backends.pyomo_reading import read_pyomo
from budgetdoe.backends.pyomo_writing import row_sums, side
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.formulations.estimator import NoForm
from budgetdoe.formulations.pyomo_criteria import Definitions
from budgetdoe.formulations.rows import members, own_rows
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ConstraintSet


def define_counts(block: Any, least: Array, most: Array, *, integer: bool) -> None:
    limits = [(side(low), side(high)) for low, high in zip(least.tolist(), most.tolist(), strict=True)]
    domain = pyo.NonNegativeIntegers if integer else pyo.NonNegativeReals
    block.counts = pyo.Var(range(len(limits)), domain=domain, bounds=dict(enumerate(limits)))


def define_rules(block: Any, constraint_set: ConstraintSet, most: Array) -> None:
    """lower <= A counts + B used <= upper, with used[g] <= Σ counts in g, and countsᵢ <= mostᵢ used[g] for i in g."""
    indicators, rows = members(constraint_set), own_rows(constraint_set, most)
    block.used = pyo.Var(range(indicators.shape[0]), domain=pyo.Binary)
    counts, used = list(block.counts.values()), list(block.used.values())
    block.rules = rules = pyo.Block(concrete=True)
    rules.rows = pyo.Constraint(constraint_set.names)
    totals = row_sums(rows.matrix, counts + used)
    for name, lower, total, upper in zip(constraint_set.names, rows.lower, totals, rows.upper, strict=True):
        if math.isfinite(lower) or math.isfinite(upper):
            rules.rows[name] = side(lower), total, side(upper)
    rules.links = pyo.ConstraintList()
    for indicator, total in zip(used, row_sums(indicators, counts), strict=True):
        rules.links.add(indicator <= total)
    is_run = in_python(rules, _is_run) if (indicators @ most == math.inf).any() else None
    for indicator, index in zip(*indicators.nonzero(), strict=True):
        if is_run is None or most[index] < math.inf:
            rules.links.add(counts[index] <= most[index] * used[indicator])
        else:
            rules.links.add(is_run(counts[index]) <= used[indicator])


def in_python(block: Any, function: Callable[..., float]) -> Any:
    """A function that has no algebraic form. It can be evaluated, but every solver refuses it."""
    external = pyo.ExternalFunction(function)
    block.add_component(unique_component_name(block, "only_for_solve_model"), external)
    return external


def define_variance(block: Any, compiled: CompiledProblem) -> Definitions:
    """And a size of at most one for each required efficiency."""
    block.variance = pyo.Var(domain=pyo.NonNegativeReals)
    typical, counts = compiled.criterion.typical_loss(), list(block.counts.values())
    block.criterion = pyo.Block(concrete=True)
    definitions = Definitions(block.criterion, counts)

    def size(criterion: CompiledCriterion, shift: float) -> Any:
        try:
            return definitions.define_size(criterion, shift)
        except NoForm:
            return in_python(block.criterion, partial(_size, criterion.shifted(shift)))(*counts)

    block.criterion.rows.add(size(compiled.criterion, -typical) <= math.exp(-typical) * block.variance)
    for floor in compiled.floors.values():
        block.criterion.rows.add(size(floor, 0) <= 1)
    return definitions


def rules_as_arrays(constraint_set: ConstraintSet, least: Array, most: Array, *, integer: bool) -> MatrixForm:
    """The linear part of the block by itself. Its columns are the counts, then the indicators.

    It is a relaxation if a candidate of an indicator has no limit.
    """
    model = pyo.ConcreteModel()
    define_counts(model, least, most, integer=integer)
    define_rules(model, constraint_set, most)
    return replace(read_pyomo(model).form, curves=())


def _size(criterion: CompiledCriterion, *counts: float) -> float:
    return math.exp(criterion.rescore(np.array(counts, dtype=float)))


def _is_run(count: float) -> float:
    return float(count > 0)
