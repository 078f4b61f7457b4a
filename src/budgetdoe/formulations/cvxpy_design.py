"""A design problem in cvxpy.

    variance >= size(KᵀM⁻¹K)               K holds the targets, so this is a size of their covariance
    M = M₀ + Σ countsᵢ fᵢfᵢᵀ               the information: what is known, plus each run's regressors f
    lower <= A counts + B used <= upper    used[g] is 1 exactly when a candidate of indicator g is run

`counts` and `variance` are in the user's units. Inside, the regressors are whitened and the rows are scaled.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from budgetdoe.backends.matrix_form import reach
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.criteria.trace import Trace
from budgetdoe.errors import InputError
from budgetdoe.formulations.cvxpy_criteria import Definitions
from budgetdoe.formulations.estimator import NoForm
from budgetdoe.formulations.rows import Rows, members, own_rows, usual_counts
from budgetdoe.inputs import Array

MAX_ENTRIES = 50_000_000  # candidates times parameters squared


class CvxpyDesign:
    """The constraints of a design, for any objective. `level` is the variance over its usual value, `unit`."""

    def __init__(self, compiled: CompiledProblem, counts: Any, level: Any) -> None:
        check_entries(compiled.problem.candidate_count, compiled.criterion)
        self.compiled = compiled
        self.counts = counts
        self.level = level
        self.unit = math.exp(compiled.criterion.typical_loss())
        self.variance = self.unit * cp.abs(level)  # convex, so that cvxpy refuses a model that wants it large
        self.definitions = Definitions(counts, whole=compiled.integer)
        self.used: Any = None
        self.constraints = [*self.define_rules(), *self.define_variance()]

    def define_rules(self) -> Iterator[Any]:
        constraint_set, polytope = self.compiled.problem.constraint_set, self.compiled.polytope
        least, most, variables = polytope.least, polytope.most, self.counts
        yield from define_limits(self.counts, least, most)
        if (indicators := members(constraint_set)).shape[0]:
            self.used = cp.Variable(indicators.shape[0], boolean=True, name="used")
            variables = cp.hstack([self.counts, self.used])
            least, most = np.append(least, np.zeros(self.used.size)), np.append(most, np.ones(self.used.size))
            yield from self.define_indicators(indicators)
        yield from define_rows(variables, own_rows(constraint_set, polytope.most), least, most)

    def define_indicators(self, indicators: Any) -> Iterator[Any]:
        """used[g] <= Σ counts in g, and countsᵢ <= mostᵢ used[g] for each i in g."""
        indicator, candidate = indicators.nonzero()
        most = self.compiled.polytope.most[candidate]
        yield self.used <= indicators @ self.counts
        if most.max(initial=0) == math.inf:
            yield self.refusal("its constraints on `runs.any` need a limit on the runs")
        elif len(most):
            yield self.counts[candidate] <= cp.multiply(most, self.used[indicator])

    def define_variance(self) -> list[Any]:
        """And a size of at most one for each required efficiency."""
        try:
            size = self.definitions.define_size(self.compiled.criterion, -math.log(self.unit))
            floors = [self.definitions.define_size(floor, 0) <= 1 for floor in self.compiled.floors.values()]
        except NoForm:
            return [self.refusal("its criterion has no cvxpy form")]
        return [size <= self.level, *floors, *self.definitions.constraints]

    def refusal(self, reason: str) -> Any:
        """A constraint that stops any solver, in place of one that cannot be written."""

        def refuse() -> None:
            raise InputError(f"a design in this model is only for builders.solve_model: {reason}.")

        return self.level >= cp.CallbackParam(refuse, name="only_for_solve_model")


class RelaxedDesign:
    """A relaxed problem by itself, with the objective on a scale near one. `floors` are required efficiencies."""

    def __init__(self, criterion: CompiledCriterion, polytope: Polytope, floors: list[CompiledCriterion]) -> None:
        check_entries(len(polytope.most), criterion)
        self.criterion = criterion
        self.floors = floors
        self.counts = shares_of(polytope.most)
        self.definitions = definitions = Definitions(self.counts)
        self.elfving: Any = None  # the equation of Elfving's LP, if that is the model

        rows = Rows(polytope.matrix, polytope.lower, polytope.upper).scaled(polytope.most)
        constraints = [*define_limits(self.counts, polytope.least, polytope.most)]
        constraints += define_rows(self.counts, rows, polytope.least, polytope.most)
        if (
            isinstance(criterion, Trace)
            and not floors
            and (spent := _one_budget(criterion, polytope, rows)) is not None
        ):
            goal = self.define_elfving(criterion, spent)
        else:
            goal = definitions.define_loss(criterion, -criterion.typical_loss())
        constraints += [definitions.define_loss(floor, 0) <= floor.power for floor in floors]  # 1, or its logarithm
        self.problem = cp.Problem(cp.Minimize(goal), constraints + definitions.constraints)

    def define_elfving(self, single: Trace, costs: Array) -> Any:
        """c, as an LP: the largest t with Σ uᵢfᵢ/√costᵢ = tc, where |uᵢ| is at most what candidate i spends."""
        rows = single.white(np.arange(len(costs)))[:, 0] / np.sqrt(costs)[:, None]
        signed = cp.Variable(len(rows), name="signed_weights")
        multiple = cp.Variable(name="multiple")
        self.elfving = rows.T @ signed == multiple * single.targets[:, 0] / np.linalg.norm(single.targets)
        self.definitions.constraints += [self.elfving, cp.abs(signed) <= cp.multiply(costs, self.counts)]
        return -multiple


def shares_of(most: Array) -> Any:
    """Counts whose variables are shares of the most that each candidate can be run, so that costs need no care."""
    return cp.multiply(usual_counts(most), cp.Variable(len(most), name="shares"))


def define_limits(counts: Any, least: Array, most: Array) -> Iterator[Any]:
    """least <= counts <= most."""
    unit, limited = usual_counts(most), np.flatnonzero(most < math.inf)
    yield counts / unit >= least / unit
    if len(limited):
        yield (counts / unit)[limited] <= (most / unit)[limited]


def define_rows(variables: Any, rows: Rows, least: Array, most: Array) -> Iterator[Any]:
    """lower <= A x <= upper, without the limits that cannot be reached: those only harm a solver."""
    lowest, highest = reach(rows.matrix, least, most)
    equal = rows.lower == rows.upper
    low = ~equal & (rows.lower > lowest)
    high = ~equal & (rows.upper < highest)
    if equal.any():
        yield rows.matrix[equal] @ variables == rows.upper[equal]
    if low.any():
        yield rows.matrix[low] @ variables >= rows.lower[low]
    if high.any():
        yield rows.matrix[high] @ variables <= rows.upper[high]


def check_entries(candidates: int, criterion: CompiledCriterion) -> None:
    if candidates * sum(single.rows.shape[1] * single.base.size for single in criterion.singles()) > MAX_ENTRIES:
        raise InputError(f"{candidates:,} candidates are too many for a cvxpy model. Use `solve` with method='auto'.")


def _one_budget(single: Trace, polytope: Polytope, rows: Rows) -> Array | None:
    """The share of the budget that a run takes, if Elfving's theorem applies.

    It needs one target, one output, nothing known, and one budget that any candidate may take whole.
    """
    alone = single.targets.shape[1] == single.rows.shape[1] == len(rows.upper) == 1
    if not alone or single.base.any() or polytope.least.any() or not 0 < rows.upper[0] < math.inf:
        return None
    costs = rows.matrix.toarray()[0] / rows.upper[0]
    return costs if (costs * polytope.most).min() >= 1 else None
