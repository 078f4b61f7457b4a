"""A design as a block of a Pyomo model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.base.block import ScalarBlock
from pyomo.gdp import Disjunct

from budgetdoe.backends.pyomo_logic import read_with_logic
from budgetdoe.backends.pyomo_reading import PyomoReading, active_blocks
from budgetdoe.builders.results import ModelResult, compile_part, design_of, result_of
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.errors import InputError
from budgetdoe.formulations.pyomo_design import define_counts, define_rules, define_variance
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.solving.hosts.host import Host, Part
from budgetdoe.solving.hosts.solve import solve_host
from budgetdoe.solving.options import Options

MAX_CANDIDATES = 200_000


def pyomo_part(problem: Problem, *, integer: bool = True) -> PyomoPart:
    """A design, to be placed in a Pyomo model of your own. A model may hold several.

    Args:
        problem: The candidates, the criterion and the design's own constraints. It need not limit the runs.
        integer: Whether the runs are whole.

    Returns:
        A block. Assign it to your model, and put its `variance` in the objective or under a limit.

    Examples:
        >>> import pyomo.environ as pyo
        >>> model = pyo.ConcreteModel()
        >>> model.trial = bd.builders.pyomo_part(bd.Problem({"x": [-1, 0, 1]}, "x"))
        >>> model.enough = pyo.Constraint(expr=model.trial.variance <= 0.1)
        >>> model.runs = pyo.Objective(expr=sum(model.trial.counts.values()))
        >>> round(bd.builders.solve_model(model).objective)
        10
    """
    part = PyomoPart(concrete=True)
    define_part(part, problem, integer=integer)
    # Not a method: from what a block's rule returns, Pyomo takes the attributes and leaves the class.
    part.design = partial(_read_design, part._design, part.counts)
    return part


class PyomoPart(ScalarBlock):  # type: ignore[misc]
    """The variables and constraints of one design.

    Attributes:
        counts: The runs at each candidate, by position.
        variance: The criterion in your units; lower is better. It is `Design.value`, but for D the determinant of the
            covariance to the power 1/p, and for an efficiency its reciprocal.
        used: A binary for each distinct `runs.any` in the problem.
        rules: The problem's own constraints.
        criterion: The cones that define the variance.
        design: A function of no arguments. After any solve, it returns the counts as a `Design`, checked and scored
            against the part's own problem.

    Examples:
        >>> import pyomo.environ as pyo
        >>> model = pyo.ConcreteModel()
        >>> model.trial = bd.builders.pyomo_part(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(4)]))
        >>> model.goal = pyo.Objective(expr=model.trial.variance)
        >>> result = bd.builders.solve_model(model)
        >>> model.trial.design().counts.tolist()
        [2, 0, 2]
    """


@dataclass(frozen=True, eq=False)
class _Declared:
    """What a block was built from, by which `solve_model` finds the parts of a model."""

    compiled: CompiledProblem
    constraints: int  # how many it had

    def __deepcopy__(self, memo: Any) -> _Declared:
        return self


def _read_design(declared: _Declared, counts: Any) -> Design:
    return design_of(declared.compiled, np.array([count.value for count in counts.values()], dtype=float))


def define_part(block: Any, problem: Problem, *, integer: bool) -> None:
    compiled = compile_part(problem, integer=integer)
    if problem.candidate_count > MAX_CANDIDATES:
        raise InputError(f"a Pyomo model takes at most {MAX_CANDIDATES:,} candidates. Use `solve` with method='auto'.")
    with PauseGC():  # which would otherwise walk every new term again and again
        # Disjunctions need bounds. These still hold if the user later lets the counts be fractions.
        stated = problem.constraint_set.box
        define_counts(block, stated.lower, np.minimum(stated.upper, compiled.polytope.most + integer), integer=integer)
        define_rules(block, problem.constraint_set, compiled.polytope.most)
        block._definitions = define_variance(block, compiled)
    block._design = _Declared(compiled, _constraint_count(block))


def parts_of(model: Any) -> list[Any]:
    """The blocks that hold designs."""
    if not isinstance(model, pyo.Block) and not hasattr(model, "component_data_objects"):
        raise InputError(f"expected a cvxpy Problem or a Pyomo model, not a {type(model).__name__}.")
    if not model.parent_component().is_constructed():
        raise InputError("the Pyomo model is abstract. Pass the result of its `create_instance`.")
    parts = [block for block in active_blocks(model) if hasattr(block, "_design")]
    for block in model.block_data_objects(active=True, descend_into=(pyo.Block, Disjunct)):
        if hasattr(block, "_design") and not any(block is part for part in parts):
            raise InputError(
                f"the design {block.name!r} is inside a disjunct. Move it out, and limit its counts there."
            )
    for part in parts:
        if _constraint_count(part) != part._design.constraints:
            raise InputError(
                "a design's `rules` and `criterion` stand for its problem, so changes to them would be lost. "
                "Add constraints beside them, and remove one by declaring the problem without it."
            )
    return parts


def read_host(model: Any) -> tuple[PyomoReading, Host]:
    """The model without the parts' own constraints, which the search writes in its own way."""
    parts = parts_of(model)
    reading = read_with_logic(model, [block for part in parts for block in (part.rules, part.criterion)])
    _check_inside(model, reading, parts)
    placed = []
    for part in parts:
        counts, used = reading.columns(part.counts.values()), reading.columns(part.used.values())
        placed.append(Part.within(reading.form, part._design.compiled, counts, used, *reading.columns([part.variance])))
    return reading, Host.of(reading.form, placed)


def solve_pyomo(model: Any, options: Options) -> ModelResult:
    reading, host = read_host(model)
    if reading.objective is None:
        raise InputError("the model has no active objective. Add one, such as `Objective(expr=part.variance)`.")
    standing = solve_host(host, options)
    assert standing.x is not None
    reading.load(standing.x)
    for block, part in zip(parts_of(model), host.parts, strict=True):
        block._definitions.load(standing.x[part.counts])
    return result_of(standing, reading.sign, float(pyo.value(reading.objective)))


def _check_inside(model: Any, reading: PyomoReading, parts: list[Any]) -> None:
    """A variance whose design is elsewhere, or switched off, would be a free variable."""
    for variable in reading.variables:
        block = variable.parent_block()
        if hasattr(block, "_design") and variable is block.variance and not any(block is part for part in parts):
            raise InputError(
                f"the model uses {variable.name!r}, but that design is not an active block of it. "
                "Assign it to the model, as in `model.trial = pyomo_part(problem)`."
            )


def _constraint_count(block: Any) -> int:
    inner = [
        each for each in (block.component("rules"), block.component("criterion")) if each is not None and each.active
    ]
    return sum(1 for each in inner for _ in each.component_data_objects(pyo.Constraint, active=True))
