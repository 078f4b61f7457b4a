"""The design problem in whole runs as a Pyomo model, for a mixed-integer linear solver.

    minimise    Σ lossⱼ                               one for each target of a trace, or pivot of a determinant
    subject to  lossⱼ >= its tangents                 added at each design found: outer approximation
                lower <= A counts + B used <= upper
                used[g] = 1 exactly when group g has a run

`define_rules` writes the last two lines, and `Tangents` the first two. The model is in the user's units throughout.
The solver sees a scaled copy.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyomo.core as pyo

from budgetdoe.builders.plumbing.components import new_block, own_rows, side, weighted_sum
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.criteria.combined import CombinedCriterion
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ConstraintSet
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Options, Progress
from budgetdoe.solving.preparing import prepare
from budgetdoe.stopping import WHOLE_GAP

MAX_CANDIDATES = 200_000
PAD = 1e-6  # tangents are taken at a slightly padded design, so that singular ones give a finite cut


def pyomo_model(problem: Problem) -> PyomoModel:
    """The problem in whole runs, unsolved."""
    compiled = prepare(problem, integer=True, limited=False)
    if problem.candidate_count > MAX_CANDIDATES:
        raise InputError(f"a Pyomo model takes at most {MAX_CANDIDATES:,} candidates. Use method='auto'.")
    model = constrained_counts(problem.constraint_set, compiled.polytope.most)
    Tangents(model, compiled, np.arange(problem.candidate_count))
    model.own_rows = own_rows(model)
    return PyomoModel(model, model.counts, problem)


def constrained_counts(constraint_set: ConstraintSet, most: Array) -> Any:
    """A model with the variables and the linear constraints, and no objective yet."""
    model = pyo.ConcreteModel("design")
    limits = [
        (side(low), side(high)) for low, high in zip(constraint_set.box.lower, constraint_set.box.upper, strict=True)
    ]
    model.counts = pyo.Var(
        range(constraint_set.size), domain=pyo.NonNegativeIntegers, bounds=lambda _, index: limits[index]
    )
    model.used = pyo.Var(range(len(constraint_set.indicators)), domain=pyo.Binary)
    define_rules(model, constraint_set, most)
    return model


def define_rules(model: Any, constraint_set: ConstraintSet, most: Array) -> None:
    """lower <= A counts + B used <= upper, with used[g] <= Σ counts in g and countsᵢ <= mostᵢ used[g] for i in g."""
    block, counts, used = new_block(model, "rules"), list(model.counts.values()), list(model.used.values())
    block.rows, block.links = pyo.Constraint(constraint_set.names), pyo.ConstraintList()
    for row, name in enumerate(constraint_set.names):
        total = weighted_sum(np.append(constraint_set.matrix[row], constraint_set.indicator_matrix[row]), counts + used)
        block.rows[name] = (side(constraint_set.lower[row]), total, side(constraint_set.upper[row]))
    for group, switch in zip(constraint_set.indicators, used, strict=True):
        block.links.add(switch <= weighted_sum(1.0 * group, counts))
        for index in np.flatnonzero(group & (most < math.inf)):
            block.links.add(counts[index] <= most[index] * switch)


class Piece(NamedTuple):
    """A part of the criterion, and the variables that its tangents bound from below."""

    objective: CompiledCriterion
    logarithm: bool  # whether the variables stand for the logarithm of its size
    split: bool  # whether it has a variable for each target or pivot
    variables: list[Any]


class Tangents:
    """The objective and any efficiency floors as a block of the model, where the counts are those of `index`."""

    def __init__(self, model: Any, compiled: CompiledProblem, index: Array) -> None:
        self.block, self.counts = new_block(model, "criterion"), list(model.counts.values())
        self.block.loss, self.block.cuts = pyo.VarList(), pyo.ConstraintList()
        self.index, self.most = index, compiled.polytope.most[index]
        self.entries = 0  # of all the cuts
        self.pieces: list[Piece] = []
        self.shift = compiled.criterion.typical_loss()
        self.logarithm = compiled.criterion.power == 0

        objective = compiled.criterion.take(index).shifted(-self.shift)
        self.block.objective = pyo.Objective(expr=self.define_loss(objective, self.logarithm))
        for floor in compiled.floors.values():
            loss = self.define_loss(floor.take(index), floor.power == 0)
            self.block.cuts.add(loss <= floor.power + 1e-9)  # a size of 1, or a logarithm of 0
        self.cut(np.zeros(len(index)), pad=1.0)

    def define_loss(self, objective: CompiledCriterion, logarithm: bool) -> Any:
        """A linear expression that the cuts hold above the size, or above its logarithm."""
        is_sum = objective.power == (0 if logarithm else 1)
        if isinstance(objective, CombinedCriterion) and is_sum:
            weighted = zip(objective.weights, objective.parts, strict=True)
            return sum(weight * self.define_loss(part, logarithm) for weight, part in weighted)
        if isinstance(objective, CombinedCriterion) and objective.power == math.inf:
            worst = self.block.loss.add()
            for part in objective.parts:
                self.block.cuts.add(worst >= self.define_loss(part, logarithm))
            return worst
        count = len(_planes(objective.padded(1.0), np.zeros(len(self.counts)), is_sum))
        variables = [self.block.loss.add() for _ in range(count)]
        for variable in variables:
            variable.setlb(None if logarithm else 0)
        self.pieces.append(Piece(objective, logarithm, is_sum, variables))
        return sum(variables) / (count if logarithm else 1)

    def define_cut(self, variable: Any, plane: Tangent, logarithm: bool) -> tuple[float, Array]:
        """variable + slopes · counts >= constant. Returns the constant and the slopes.

        With P = offset + scores · counts, which is 1 at the design that the plane touches,

            log size >= loss + 1 − P        size >= exp(loss) (2 − P).
        """
        unit = 1.0 if logarithm else math.exp(plane.loss)
        constant = unit * ((plane.loss + 1 if logarithm else 2) - plane.offset)
        if variable.lb is None and self.most.max() < math.inf:
            variable.setlb(plane.bound(float(plane.scores @ self.most)))
        slopes = _tamed(unit * plane.scores, math.inf if variable.lb is None else max(constant - variable.lb, 0))
        self.block.cuts.add(variable + weighted_sum(slopes, self.counts) >= constant)
        return constant, slopes

    def cut(self, counts: Array, pad: float = PAD) -> None:
        """Add the tangents at a design, and set the loss variables to their values there."""
        for objective, logarithm, split, variables in self.pieces:
            for variable, plane in zip(variables, _planes(objective.padded(pad), counts, split), strict=True):
                constant, slopes = self.define_cut(variable, plane, logarithm)
                self.entries += int(np.count_nonzero(slopes))
                least = max(constant - slopes @ counts, variable.lb or -math.inf)
                variable.set_value(least + 1e-7, skip_validation=True)

    def loss(self, objective: float) -> float:
        """The loss that a value of the model's objective stands for."""
        if self.logarithm:
            return self.shift + objective
        return self.shift + math.log(objective) if objective > 0 else -math.inf


@dataclass(frozen=True, eq=False)
class PyomoModel:
    """`model` is an ordinary unsolved `ConcreteModel`. Add linear constraints and variables to it, then `solve`."""

    model: Any
    counts: Any
    _problem: Problem = field(repr=False)

    def solve(
        self,
        *,
        gap: float = WHOLE_GAP,
        time_limit: float | None = None,
        seed: int = 0,
        solver: str | None = None,
        progress: Callable[[Progress], object] | None = None,
        effort: float = 1.0,
    ) -> Design:
        """Solve on HiGHS or the Pyomo solver named, and check the answer. The model keeps it, and the cuts."""
        return self.solve_with(Options.checked(gap, time_limit, seed, solver, progress, effort))

    def solve_with(self, settings: Options) -> Design:
        from budgetdoe.builders.plumbing.extended import solve_model

        return solve_model(self.model, self._problem, settings)

    def write(self, path: str | Path) -> None:
        """Save as .mps or .lp, with the cuts so far. Its optimum is a bound, which `solve` tightens."""
        from budgetdoe.builders.plumbing.extended import refresh
        from budgetdoe.builders.plumbing.milp import Milp

        refresh(self.model, self._problem)
        Milp(self.model).write(path)


def _planes(objective: CompiledCriterion, counts: Array, split: bool) -> list[Tangent]:
    return objective.pieces(counts) if split and isinstance(objective, SingleCriterion) else [objective.tangent(counts)]


def _tamed(slopes: Array, enough: float) -> Array:
    """Slopes in a range that solvers can take, for a cut that is still valid.

    One whole run with a slope of `enough` makes the cut slack already, and rounding a tiny slope up only loosens it.
    """
    slopes = np.minimum(slopes, enough)
    return np.where(slopes > 0, np.maximum(slopes, 1e-8 * slopes.max()), 0)
