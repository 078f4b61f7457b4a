"""The relaxed design problem as a cvxpy model.

    minimise    size(KᵀM⁻¹K)                   K holds the targets, so this is a size of their covariance
    subject to  M = M₀ + Σ countsᵢ fᵢfᵢᵀ       the information: what is known, plus each run's regressors f
                lower <= A counts <= upper

Each `define_` method of `Formulation` is one piece of that. Inside, a variable is a share of the most that its
candidate can be run, and the regressors are whitened. `counts` is always in the user's units.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from budgetdoe.builders.plumbing import conic
from budgetdoe.builders.plumbing.extras import split_cvxpy
from budgetdoe.builders.plumbing.units import divided, scaled_rows
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.criteria.combined import CombinedCriterion
from budgetdoe.criteria.custom import Custom
from budgetdoe.criteria.determinant import Determinant
from budgetdoe.criteria.eigenvalue import Eigenvalue
from budgetdoe.criteria.largest_variance import LargestVariance
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion
from budgetdoe.criteria.trace import Trace
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Options
from budgetdoe.solving.preparing import prepare
from budgetdoe.stopping import RELAXED_GAP

MAX_ENTRIES = 50_000_000  # candidates times parameters squared


def cvxpy_model(problem: Problem, extra: Callable[[Any], Iterable[Any] | Any] | None = None) -> CvxpyModel:
    """The relaxed problem, unsolved. `extra` takes the counts and returns convex constraints in the user's units."""
    problem, curved = split_cvxpy(problem, extra)
    compiled = prepare(problem, integer=False)
    model = Formulation(compiled.criterion, compiled.polytope, list(compiled.floors.values()), curved)
    return CvxpyModel(model.problem, model.counts, compiled, model)


class Formulation:
    """The model itself. It keeps the constraints whose duals certify the answer.

    `floors` are the losses of required efficiencies, and `curved` gives the user's nonlinear constraints.
    """

    def __init__(
        self,
        criterion: CompiledCriterion,
        polytope: Polytope,
        floors: list[CompiledCriterion],
        curved: Callable[[Any], list[Any]] = lambda counts: [],
    ) -> None:
        if len(polytope.most) * criterion.row_cost > MAX_ENTRIES:
            raise InputError(f"{len(polytope.most):,} candidates are too many for a cvxpy model. Use method='auto'.")
        self.criterion, self.polytope, self.floors = criterion, polytope, floors
        self.constraints: list[Any] = []
        self.balances: dict[SingleCriterion, Any] = {}  # the equation for each M
        self.peaks: dict[SingleCriterion, Any] = {}  # for G, the bound on each point's variance
        self.elfving: Any = None  # the equation of Elfving's LP, if that is the model

        self.define_counts()
        self.curved = [divided(constraint) for constraint in curved(self.counts)]
        self.region = self.constraints + self.curved
        if isinstance(criterion, Trace) and not floors and not self.curved and _is_elfvings(criterion, polytope):
            goal = self.define_elfving(criterion)
        else:
            goal = self.define_loss(criterion, -criterion.typical_loss())
        for floor in floors:
            loss = self.define_loss(floor, 0)
            self.constraints.append(loss <= floor.power)  # a size of 1, or a logarithm of 0
        self.problem = cp.Problem(cp.Minimize(goal), self.constraints + self.curved)

    def define_counts(self) -> None:
        """counts = least + (most − least) × shares, with 0 <= shares <= 1 and lower <= A counts <= upper."""
        self.shares = cp.Variable(len(self.polytope.most), nonneg=True, name="shares")
        self.room = self.polytope.most - self.polytope.least
        self.counts = self.polytope.least + cp.multiply(self.room, self.shares)
        self.constraints += [self.shares <= 1, *scaled_rows(self.polytope, self.shares)]

    def define_information(self, single: SingleCriterion) -> Any:
        """M = M₀ + Σ countsᵢ fᵢfᵢᵀ, as the stacked outer products times the shares."""
        rows = single.white(np.arange(len(self.room)))
        size = rows.shape[2]
        outer = (rows.swapaxes(1, 2) @ rows).reshape(len(rows), -1).T * self.room
        total = single.information(self.polytope.least) + cp.reshape(outer @ self.shares, (size, size), order="C")
        information = cp.Variable((size, size), symmetric=True, name="information")
        upper = np.triu_indices(size)
        self.balances[single] = information[upper] == total[upper]
        self.constraints.append(self.balances[single])
        return information

    def define_covariance(self, single: SingleCriterion, targets: Array) -> Any:
        """C ⪰ KᵀM⁻¹K, which by Schur's complement is [[M, K], [Kᵀ, C]] ⪰ 0."""
        covariance = cp.Variable((targets.shape[1],) * 2, symmetric=True, name="covariance")
        information = self.define_information(single)
        self.constraints.append(cp.bmat([[information, targets], [targets.T, covariance]]) >> 0)
        return covariance

    def define_size(self, single: SingleCriterion, shift: float) -> Any:
        """One criterion's size times exp(shift), or for a determinant the logarithm of that."""
        if isinstance(single, Determinant):
            return self.define_determinant(single) + shift
        targets = single.targets * math.exp(shift / 2)
        match single:
            case Eigenvalue():
                return self.define_eigenvalue(single, targets)
            case LargestVariance():
                return self.define_largest_variance(single, targets)
            case Custom():
                if (size := single.declared.expression(self.define_covariance(single, targets))) is None:
                    raise InputError(f"{type(single.declared).__name__} has no cvxpy form. Define `expression`.")
                return size
        return cp.trace(self.define_covariance(single, targets))  # A, I, L and c

    def define_determinant(self, single: Determinant) -> Any:
        """D: −log det M, for each target. Ds: the same of the information S left for the targets, M ⪰ KSKᵀ."""
        information = self.define_information(single)
        if single.count < len(single.base):
            left = cp.Variable((single.count, single.count), symmetric=True, name="target_information")
            self.constraints.append(information >> single.targets @ left @ single.targets.T)
            information = left
        return -cp.log_det(information) / single.count + single.constant

    def define_eigenvalue(self, single: Eigenvalue, targets: Array) -> Any:
        """E: 1/t, with M ⪰ tKKᵀ."""
        least = cp.Variable(name="least_information")
        self.constraints.append(self.define_information(single) >> least * (targets @ targets.T))
        return cp.inv_pos(least)

    def define_largest_variance(self, single: LargestVariance, targets: Array) -> Any:
        """G: v, with xᵀCx <= v at every point x."""
        covariance, points = self.define_covariance(single, targets), single.points
        largest = cp.Variable(name="largest_variance")
        self.peaks[single] = cp.sum(cp.multiply(points @ covariance, points), axis=1) <= largest
        self.constraints.append(self.peaks[single])
        return largest

    def define_loss(self, criterion: CompiledCriterion, shift: float) -> Any:
        """The size of one term, or over several draws or criteria the weighted sum or the largest of their sizes."""
        if isinstance(criterion, SingleCriterion):
            return self.define_size(criterion, criterion.shift + shift)
        assert isinstance(criterion, CombinedCriterion)
        parts = []
        for part in criterion.parts:
            loss = self.define_loss(part, shift)
            parts.append(cp.exp(loss) if part.power == 0 and criterion.power != 0 else loss)  # sizes, not logarithms
        return cp.max(cp.hstack(parts)) if criterion.power == math.inf else criterion.weights @ cp.hstack(parts)

    def define_elfving(self, single: Trace) -> Any:
        """c, as an LP: the largest t with Σ uᵢfᵢ/√costᵢ = tc, where |uᵢ| is at most what candidate i spends."""
        fractions = _budget_fractions(self.polytope)
        rows = single.white(np.arange(len(self.room)))[:, 0] * np.sqrt(self.room / fractions)[:, None]
        signed, multiple = cp.Variable(len(rows), name="signed_weights"), cp.Variable(name="multiple")
        self.elfving = rows.T @ signed == multiple * single.targets[:, 0] / np.linalg.norm(single.targets)
        self.constraints += [self.elfving, cp.abs(signed) <= cp.multiply(fractions, self.shares)]
        return -multiple


@dataclass(frozen=True, eq=False)
class CvxpyModel:
    """`problem` is an ordinary unsolved `cvxpy.Problem`, and `counts` the expression for the run counts."""

    problem: cp.Problem
    counts: cp.Expression
    _program: CompiledProblem = field(repr=False)
    _formulation: Formulation = field(repr=False)

    def solve(self, *, gap: float = RELAXED_GAP, time_limit: float | None = None, solver: str | None = None) -> Design:
        """Solve on Clarabel (HiGHS for Elfving's LP) or the cvxpy solver named, and check the answer."""
        return self.solve_with(Options.checked(gap, time_limit, solver=solver))

    def solve_with(self, settings: Options) -> Design:
        incumbent = Incumbent(self._program, settings.stop.gap)
        return incumbent.design(conic.solve_all(self._formulation, incumbent, settings))


def _budget_fractions(polytope: Polytope) -> Array:
    """How much of the one budget each candidate takes at a share of one."""
    return polytope.matrix[0] * polytope.most / polytope.upper[0]


def _is_elfvings(single: Trace, polytope: Polytope) -> bool:
    """One target, one output, nothing known, and one budget that any candidate may take whole."""
    one = single.targets.shape[1] == single.rows.shape[1] == len(polytope.matrix) == 1
    blank = not single.base.any() and not polytope.least.any()
    return one and blank and polytope.main is not None and _budget_fractions(polytope).min() >= 1
