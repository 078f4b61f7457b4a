"""What `solve_model` returns, and a part's counts as a `Design`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from budgetdoe.compiled.certify import certify, violations
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.compiled.repair import repairs
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem, as_problem
from budgetdoe.problem.design import Design
from budgetdoe.solving.hosts.host import Standing
from budgetdoe.solving.hosts.projection import rows_on_counts_alone
from budgetdoe.solving.preparing import prepare
from budgetdoe.solving.routes import evaluate

SOLVER_TOLERANCE = 1e-5  # the most that `design` moves a count, as a share of the largest, to meet the constraints


@dataclass(frozen=True, eq=False, repr=False)
class ModelResult:
    """A checked answer of a model. The model's variables hold it too.

    Attributes:
        objective: Its value in the model's own units, computed from the variables.
        bound: No feasible answer is better than this: a lower limit if the model minimises, else an upper one.
        status: "optimal" if the two are within the gap that was asked for, else "feasible".

    Examples:
        >>> problem = bd.Problem({"x": [-1, 1]}, "x", criterion="A", constraints=[bd.RunCount(4)])
        >>> result = bd.builders.solve_model(bd.builders.pyomo_model(problem).model)
        >>> result.status, round(result.objective, 3), result.designs[0].counts.tolist()
        ('optimal', 0.5, [2, 2])
    """

    objective: float
    bound: float
    status: Literal["optimal", "feasible"]
    _standing: Standing = field(repr=False)

    @cached_property
    def designs(self) -> list[Design]:
        """One for each part: in the order of the blocks for Pyomo, and in the order they were made for cvxpy.

        If the objective is the variance of the only part, its bound covers every design that the model allows.
        Otherwise each is scored against its own problem, as by `evaluate`.
        """
        standing, host = self._standing, self._standing.host
        assert standing.x is not None
        if not host.minimises_one_variance:
            return [evaluate(part.compiled.problem, standing.x[part.counts]) for part in host.parts]
        (part,) = host.parts
        counts, compiled = standing.x[part.counts], part.compiled
        with_rows = replace(compiled, problem=rows_on_counts_alone(host.form, part).problem(part))
        least = (standing.bound - host.form.offset) / host.form.costs[part.variance]
        bound = math.log(least) if least > 0 else -math.inf
        design = certify(compiled if violations(with_rows, counts) else with_rows, counts, bound, standing.gap)
        return [replace(design, scope="all designs that the model allows")]

    def __repr__(self) -> str:
        return f"<ModelResult: {self.status}, objective {self.objective:.7g}, bound {self.bound:.7g}>"


def result_of(standing: Standing, sign: int, objective: float) -> ModelResult:
    """`objective` is the model's own, which the solver's copy minimised `sign` times."""
    bound = sign * min(standing.bound, sign * objective)
    return ModelResult(objective, float(bound), "optimal" if standing.closed else "feasible", standing)


def compile_part(problem: Problem, *, integer: bool) -> CompiledProblem:
    if hasattr(as_problem(problem).candidates, "listed") and not problem.candidates.is_listed:
        raise InputError("a model needs a list of candidates, not a Region. Use a grid, or `solve(problem).problem`.")
    return prepare(problem, integer=integer, limited=False)


def design_of(compiled: CompiledProblem, values: Array) -> Design:
    """The design that a solver has left in a part's variables, without the solver's tolerances."""
    if not np.isfinite(values).all():
        raise InputError("the part's counts have no values. Solve its model first, and check that that succeeded.")
    counts = values.clip(0)
    if compiled.integer and np.abs(counts - counts.round()).max() <= 10 * SOLVER_TOLERANCE:
        counts = counts.round()
    elif compiled.polytope.most.max() < math.inf:
        tidy = next(repairs(compiled.polytope, counts, specks=(0,)))
        counts = tidy if np.abs(tidy - counts).max() <= SOLVER_TOLERANCE * counts.max() else counts
    return evaluate(compiled.problem, counts)
