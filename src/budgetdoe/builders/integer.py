"""The design problem in whole runs as a Pyomo model, for a mixed-integer linear solver.

    minimise    Σ lossⱼ                                   one variable for each column or pivot of the criterion
    subject to  lossⱼ >= its tangents                     added at each design found: outer approximation
                lower <= A counts + B used <= upper
                used[g] = 1 exactly when group g has a run

The model is in the user's units throughout. The solver sees a scaled copy.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.core.expr import LinearExpression

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.rules import Rules
from budgetdoe.search.incumbent import Progress, Settings
from budgetdoe.search.objective import Mixture, Objective, Tangent
from budgetdoe.search.program import Program, prepare
from budgetdoe.search.terms import Term

MAX_CANDIDATES = 200_000
PAD = 1e-6  # tangents are taken at a slightly padded design, so that singular ones give a finite cut


@dataclass(frozen=True, eq=False)
class PyomoModel:
    """`model` is an ordinary unsolved `ConcreteModel`. Add linear constraints and variables to it, then `solve`."""

    model: Any
    counts: Any
    _problem: Problem = field(repr=False)

    def solve(
        self,
        *,
        gap: float = 1e-4,
        time_limit: float | None = None,
        seed: int = 0,
        solver: str | None = None,
        progress: Callable[[Progress], object] | None = None,
        effort: float = 1.0,
    ) -> Design:
        """Solve on HiGHS or the Pyomo solver named, and check the answer. The model keeps it, and the cuts."""
        return self.solve_with(Settings(gap, time_limit, seed, solver, progress, effort))

    def solve_with(self, settings: Settings) -> Design:
        from budgetdoe.builders.extended import solve_model

        return solve_model(self.model, self._problem, settings)

    def write(self, path: str | Path) -> None:
        """Save as .mps or .lp, with the cuts so far. Its optimum is a bound, which `solve` tightens."""
        from budgetdoe.builders.extended import refresh
        from budgetdoe.builders.highs import Milp

        refresh(self.model, self._problem)
        Milp(self.model).write(path)


def pyomo_model(problem: Problem) -> PyomoModel:
    """The problem in whole runs, unsolved."""
    program = prepare(problem, integer=True, limited=False)
    if problem.rules.size > MAX_CANDIDATES:
        raise InputError(f"a Pyomo model takes at most {MAX_CANDIDATES:,} candidates. Use method='auto'.")
    model = constrained_counts(problem.rules, program.polytope.most)
    Tangents(model, program, np.arange(problem.rules.size))
    model.own_rows = own_rows(model)
    return PyomoModel(model, model.counts, problem)


def constrained_counts(rules: Rules, most: Array) -> Any:
    """A model with the variables and the linear constraints, and no objective yet."""
    model = pyo.ConcreteModel("design")
    limits = [(_side(low), _side(high)) for low, high in zip(rules.box.lower, rules.box.upper, strict=True)]
    model.counts = pyo.Var(range(rules.size), domain=pyo.NonNegativeIntegers, bounds=lambda _, index: limits[index])
    model.used = pyo.Var(range(len(rules.groups)), domain=pyo.Binary)
    define_rules(model, rules, most)
    return model


def define_rules(model: Any, rules: Rules, most: Array) -> None:
    """The problem's linear constraints. `most` bounds each count."""
    block, counts, used = new_block(model, "rules"), list(model.counts.values()), list(model.used.values())
    block.rows, block.links = pyo.Constraint(rules.names), pyo.ConstraintList()
    for row, name in enumerate(rules.names):
        total = weighted_sum(np.append(rules.matrix[row], rules.switches[row]), counts + used)
        block.rows[name] = (_side(rules.lower[row]), total, _side(rules.upper[row]))
    for group, switch in zip(rules.groups, used, strict=True):
        block.links.add(switch <= weighted_sum(1.0 * group, counts))
        for index in np.flatnonzero(group & (most < math.inf)):
            block.links.add(counts[index] <= most[index] * switch)


class Tangents:
    """The objective and any efficiency floors as a block of the model, where the counts are those of `index`."""

    def __init__(self, model: Any, program: Program, index: Array) -> None:
        self.block, self.counts = new_block(model, "criterion"), list(model.counts.values())
        self.block.loss, self.block.cuts = pyo.VarList(), pyo.ConstraintList()
        self.index, self.most = index, program.polytope.most[index]
        self.entries = 0  # of all the cuts
        self.pieces: list[tuple[Objective, bool, bool, list[Any]]] = []
        self.shift = program.objective.typical_loss()
        self.logarithm = program.objective.power == 0
        objective = program.objective.take(index).shifted(-self.shift)
        self.block.objective = pyo.Objective(expr=self.define(objective, self.logarithm))
        for floor in program.floors.values():
            self.block.cuts.add(self.define(floor.take(index), floor.power == 0) <= floor.power + 1e-9)
        self.cut(np.zeros(len(index)), pad=1.0)

    def define(self, objective: Objective, logarithm: bool) -> Any:
        """A linear expression that the cuts hold above the size, or above its logarithm."""
        adds = objective.power == (0 if logarithm else 1)
        if isinstance(objective, Mixture) and adds:
            return sum(w * self.define(p, logarithm) for w, p in zip(objective.weights, objective.parts, strict=True))
        if isinstance(objective, Mixture) and objective.power == math.inf:
            worst = self.block.loss.add()
            for part in objective.parts:
                self.block.cuts.add(worst >= self.define(part, logarithm))
            return worst
        count = len(_tangents(objective.padded(1.0), np.zeros(len(self.counts)), adds))
        variables = [self.block.loss.add() for _ in range(count)]
        for variable in variables:
            variable.setlb(None if logarithm else 0)
        self.pieces.append((objective, logarithm, adds, variables))
        return sum(variables) / (count if logarithm else 1)

    def cut(self, counts: Array, pad: float = PAD) -> None:
        """Add the tangents at a design, and set the loss variables to their values there."""
        for objective, logarithm, adds, variables in self.pieces:
            for variable, plane in zip(variables, _tangents(objective.padded(pad), counts, adds), strict=True):
                # With P = offset + scores · counts: log size >= loss + 1 - P, and size >= exp(loss) (2 - P).
                unit = 1.0 if logarithm else math.exp(plane.loss)
                constant = unit * ((plane.loss + 1 if logarithm else 2) - plane.offset)
                if variable.lb is None and self.most.max() < math.inf:
                    variable.setlb(plane.bound(float(plane.scores @ self.most)))
                # One whole run with a larger coefficient makes the cut slack already. Tiny ones are rounded up.
                slopes = np.minimum(
                    unit * plane.scores, math.inf if variable.lb is None else max(constant - variable.lb, 0)
                )
                slopes = np.where(slopes > 0, np.maximum(slopes, 1e-8 * slopes.max()), 0)
                self.block.cuts.add(variable + weighted_sum(slopes, self.counts) >= constant)
                self.entries += int(np.count_nonzero(slopes))
                variable.set_value(
                    max(constant - slopes @ counts, variable.lb or -math.inf) + 1e-7, skip_validation=True
                )

    def loss(self, objective: float) -> float:
        """The loss that a value of the model's objective stands for."""
        return self.shift + (objective if self.logarithm else math.log(objective) if objective > 0 else -math.inf)


def own_rows(model: Any) -> int:
    """How many active constraints the two blocks of ours hold, which shows whether a user has changed them."""
    blocks = model.rules, model.criterion
    return sum(1 for block in blocks for _ in block.component_data_objects(pyo.Constraint, active=True))


def _side(limit: float) -> float | None:
    return float(limit) if math.isfinite(limit) else None


def _tangents(objective: Objective, counts: Array, in_pieces: bool) -> list[Tangent]:
    return objective.pieces(counts) if in_pieces and isinstance(objective, Term) else [objective.tangent(counts)]


def weighted_sum(coefficients: Array, variables: list[Any]) -> Any:
    index = coefficients.nonzero()[0] if coefficients.any() else np.zeros(1, dtype=int)
    return LinearExpression(linear_coefs=coefficients[index].tolist(), linear_vars=[variables[i] for i in index])


def new_block(model: Any, name: str) -> Any:
    model.del_component(name)
    model.add_component(name, pyo.Block())
    return model.component(name)
