"""The relaxed design problem as a cvxpy model.

    minimise    size(KᵀM⁻¹K)                        a trace-inverse SDP, log det, E or G
    subject to  M = M₀ + Σ countsᵢ fᵢfᵢᵀ
                lower <= A counts <= upper

Inside, each variable is a share of the most its candidate can be run, the regressors are whitened and the rows are
normalised. `counts` is always in the user's units.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from budgetdoe.builders import conic
from budgetdoe.builders.native import divided, split_cvxpy
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.search.incumbent import Incumbent, Settings
from budgetdoe.search.objective import Mixture, Objective
from budgetdoe.search.polytope import Polytope
from budgetdoe.search.program import Program, prepare
from budgetdoe.search.sizes import Custom, Determinant, Eigenvalue, LargestVariance, Trace
from budgetdoe.search.terms import Term

MAX_ENTRIES = 50_000_000  # candidates times parameters squared


@dataclass(frozen=True, eq=False)
class CvxpyModel:
    """`problem` is an ordinary unsolved `cvxpy.Problem`, and `counts` the expression for the run counts."""

    problem: cp.Problem
    counts: cp.Expression
    _program: Program = field(repr=False)
    _formulation: Formulation = field(repr=False)

    def solve(self, *, gap: float = 1e-6, time_limit: float | None = None, solver: str | None = None) -> Design:
        """Solve on Clarabel (HiGHS for Elfving's LP) or the cvxpy solver named, and check the answer."""
        return self.solve_with(Settings(gap, time_limit, solver=solver))

    def solve_with(self, settings: Settings) -> Design:
        incumbent = Incumbent(self._program, settings)
        return incumbent.design(conic.solve_whole(self._formulation, incumbent))


def cvxpy_model(problem: Problem, extra: Callable[[Any], Iterable[Any] | Any] | None = None) -> CvxpyModel:
    """The relaxed problem, unsolved. `extra` takes the counts and returns convex constraints in the user's units."""
    problem, curved = split_cvxpy(problem, extra)
    program = prepare(problem, integer=False)
    model = Formulation(program.objective, program.polytope, list(program.floors.values()), curved)
    return CvxpyModel(model.problem, model.counts, program, model)


class Formulation:
    """The model itself. It keeps the constraints whose duals certify the answer."""

    def __init__(
        self,
        objective: Objective,
        polytope: Polytope,
        floors: list[Objective],
        curved: Callable[[Any], list[Any]] = lambda counts: [],
    ) -> None:
        if len(polytope.most) * objective.row_cost > MAX_ENTRIES:
            raise InputError(f"{len(polytope.most):,} candidates are too many for a cvxpy model. Use method='auto'.")
        self.objective, self.polytope, self.floors = objective, polytope, floors
        self.constraints: list[Any] = []
        self.balances: dict[Term, Any] = {}
        self.hints: dict[Term, Any] = {}
        self.define_counts()
        self.curved = [divided(constraint) for constraint in curved(self.counts)]
        self.region = self.constraints + self.curved
        self.elfving: Any = None
        if isinstance(objective, Trace) and not floors and not self.curved and _is_elfvings(objective, polytope):
            goal = self.define_elfving(objective)
        else:
            goal = self.define_loss(objective, -objective.typical_loss(), logarithm=objective.power == 0)
        for floor in floors:
            loss = self.define_loss(floor, 0, logarithm=floor.power == 0)
            self.constraints.append(loss <= floor.power)  # a size of 1, or a logarithm of 0
        self.problem = cp.Problem(cp.Minimize(goal), self.constraints + self.curved)

    def define_counts(self) -> None:
        """The counts, as shares of the room that each has, and the linear constraints on them."""
        polytope = self.polytope
        self.shares = cp.Variable(len(polytope.most), nonneg=True, name="shares")
        self.room = polytope.most - polytope.least
        self.counts = polytope.least + cp.multiply(self.room, self.shares)
        self.constraints.append(self.shares <= 1)
        spent = polytope.matrix @ polytope.least
        for index, row in enumerate(polytope.matrix * self.room):
            size, low, high = (
                np.abs(row).max(),
                polytope.lower[index] - spent[index],
                polytope.upper[index] - spent[index],
            )
            if size and low == high:
                self.constraints.append(row / size @ self.shares == high / size)
                continue
            if size and high < row.clip(min=0).sum():  # a limit that cannot be reached only harms the solver
                self.constraints.append(row / size @ self.shares <= high / size)
            if size and low > row.clip(max=0).sum():
                self.constraints.append(row / size @ self.shares >= low / size)

    def define_information(self, term: Term) -> Any:
        """M = M₀ + Σ countsᵢ fᵢfᵢᵀ, as the stacked outer products times the shares."""
        rows = term.white(np.arange(len(self.room)))
        size = rows.shape[2]
        outer = (rows.swapaxes(1, 2) @ rows).reshape(len(rows), -1).T * self.room
        total = term.information(self.polytope.least) + cp.reshape(outer @ self.shares, (size, size), order="C")
        information = cp.Variable((size, size), symmetric=True, name="information")
        upper = np.triu_indices(size)
        self.balances[term] = information[upper] == total[upper]
        self.constraints.append(self.balances[term])
        return information

    def define_covariance(self, term: Term, targets: Array) -> Any:
        """A variable that is at least targetsᵀ M⁻¹ targets, by one Schur complement."""
        covariance = cp.Variable((targets.shape[1],) * 2, symmetric=True, name="covariance")
        self.constraints.append(cp.bmat([[self.define_information(term), targets], [targets.T, covariance]]) >> 0)
        return covariance

    def define_loss(self, objective: Objective, shift: float, *, logarithm: bool) -> Any:
        """The criterion's size times exp(shift), or for determinants the logarithm of that."""
        if (objective.power == 0) != logarithm:
            return cp.exp(self.define_loss(objective, shift, logarithm=True))
        if isinstance(objective, Mixture):
            parts = cp.hstack([self.define_loss(part, shift, logarithm=logarithm) for part in objective.parts])
            return cp.max(parts) if objective.power == math.inf else objective.weights @ parts
        assert isinstance(objective, Term)
        return self.define_size(objective, objective.shift + shift)

    def define_size(self, term: Term, shift: float) -> Any:
        if isinstance(term, Determinant):
            information = self.define_information(term)
            if term.count < len(term.base):  # Ds: the information left for the targets is a Schur complement
                left = cp.Variable((term.count, term.count), symmetric=True, name="target_information")
                self.constraints.append(information >> term.targets @ left @ term.targets.T)
                information = left
            return -cp.log_det(information) / term.count + term.constant + shift
        targets = term.targets * math.exp(shift / 2)
        if isinstance(term, Eigenvalue):
            least = cp.Variable(name="least_information")
            self.constraints.append(self.define_information(term) >> least * (targets @ targets.T))
            return cp.inv_pos(least)
        covariance = self.define_covariance(term, targets)
        if isinstance(term, LargestVariance):
            largest, points = cp.Variable(name="largest_variance"), term.points
            self.hints[term] = cp.sum(cp.multiply(points @ covariance, points), axis=1) <= largest
            self.constraints.append(self.hints[term])
            return largest
        return term.criterion.expression(covariance) if isinstance(term, Custom) else cp.trace(covariance)

    def define_elfving(self, term: Trace) -> Any:
        """An LP: the largest multiple of the target that is a signed sum of regressors within the budget."""
        fractions = _budget_fractions(self.polytope)
        rows = term.white(np.arange(len(self.room)))[:, 0] * np.sqrt(self.room / fractions)[:, None]
        signed, multiple = cp.Variable(len(rows), name="signed_weights"), cp.Variable(name="multiple")
        self.elfving = rows.T @ signed == multiple * term.targets[:, 0] / np.linalg.norm(term.targets)
        self.constraints += [self.elfving, cp.abs(signed) <= cp.multiply(fractions, self.shares)]
        return -multiple


def _budget_fractions(polytope: Polytope) -> Array:
    """How much of the one budget each candidate takes at a share of one."""
    return polytope.matrix[0] * polytope.most / polytope.upper[0]


def _is_elfvings(term: Trace, polytope: Polytope) -> bool:
    """One target, one output, nothing known, and one budget that any candidate may take whole."""
    single = term.targets.shape[1] == term.rows.shape[1] == len(polytope.matrix) == 1
    blank = not term.base.any() and not polytope.least.any()
    return single and blank and polytope.main is not None and _budget_fractions(polytope).min() >= 1
