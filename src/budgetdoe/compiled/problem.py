"""A problem made ready for the solvers: limits implied, rank checked, regressors whitened."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from budgetdoe.compiled import diagnosis
from budgetdoe.compiled.polytope import Polytope, make_polytope
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.criteria.base import ResolvedCriterion
from budgetdoe.criteria.rows import flat, rows_in_block
from budgetdoe.criteria.single import CompiledCriterion, Frame
from budgetdoe.errors import BudgetDoeError, Infeasible, InputError
from budgetdoe.inputs import MAX_WHOLE_RUNS, Array
from budgetdoe.posterior import Span, triangle
from budgetdoe.problem.constraints import RunCount
from budgetdoe.problem.declaration import Problem, as_problem

LARGEST_SCALE = 1e140  # of a regressor; its square and their reciprocals must be floats, with room to spare
WELL_CONDITIONED = 1e-8  # the least ratio of eigenvalues at which the Gram matrix gives a whitening, with no QR


@dataclass(frozen=True, eq=False)
class CompiledProblem:
    """Minimise `criterion` over the polytope, with the loss of each of `floors` at most zero."""

    problem: Problem
    polytope: Polytope
    criterion: CompiledCriterion
    floors: dict[str, CompiledCriterion]
    integer: bool
    best_losses: tuple[float, ...] = ()  # of the relaxed designs that efficiencies are measured against

    def infeasible(self) -> Infeasible:
        """The error for an empty polytope."""
        return conflict(self.problem, self.integer)


def compile_problem(
    problem: Problem, best_loss: Callable[[CompiledCriterion], float], *, integer: bool, limited: bool = True
) -> CompiledProblem:
    """`best_loss` gives the loss of the best relaxed design, which efficiencies are measured against.

    With `limited` false, as for a part of a larger model, the runs may be without limit.
    """
    as_problem(problem).check_unchanged()
    if not integer and problem.constraint_set.indicator_count:
        raise InputError(
            "constraints on `runs.any` (set-up costs, MaxLevels, MinBatch, OneOf) need whole runs. "
            "Use integer=True with method 'auto' or 'pyomo'."
        )
    for constraint in problem.constraints if integer else ():
        if isinstance(constraint, RunCount) and constraint.n is not None and constraint.n % 1:
            raise InputError(f"the run count {constraint.n:g} is not a whole number. Round it, or use integer=False.")
    polytope = limited_polytope(problem, integer=integer, required=limited)
    if integer and (largest := polytope.most.max(initial=0, where=polytope.most < np.inf)) > MAX_WHOLE_RUNS:
        raise InputError(
            f"the constraints allow {largest:.3g} runs of one candidate, past the limit of {MAX_WHOLE_RUNS:.0e} for "
            "whole runs. Check the costs' units, add a RunCount, or use integer=False."
        )
    weights = reference_design(polytope)
    all_resolved = [problem.resolved, *problem.floors.values()]
    frames = [_frame(problem, draw, weights, all_resolved, integer) for draw in range(len(problem.rows))]
    best_losses = []

    def against_best(criterion: CompiledCriterion) -> CompiledCriterion:
        best_losses.append(best_loss(criterion))
        return criterion.shifted(-best_losses[-1])

    floors = {}
    for name, floor in problem.floors.items():
        required = problem.constraint_set.efficiencies[name].at_least
        floors[name] = against_best(floor.compile(frames, against_best)).shifted(math.log(required))
    criterion = problem.resolved.compile(frames, against_best)
    return CompiledProblem(problem, polytope, criterion, floors, integer, tuple(best_losses))


def conflict(problem: Problem, integer: bool) -> Infeasible:
    return diagnosis.conflict(problem.constraint_set, partial(diagnosis.is_empty, integer=integer), integer=integer)


def limited_polytope(problem: Problem, *, integer: bool, required: bool = True) -> Polytope:
    polytope = make_polytope(problem.constraint_set, integer=integer)
    if (polytope.least > polytope.most).any() or (polytope.lower > polytope.upper).any():
        raise conflict(problem, integer)
    if polytope.most.max() < np.inf:
        return polytope
    # Rows of mixed signs can limit the runs together though none does alone.
    free = np.isinf(polytope.most)
    vertex = best_vertex(replace(polytope, most=polytope.most.clip(max=diagnosis.PLENTY)), 1.0 * free)
    if vertex is None:
        raise conflict(problem, integer)
    if vertex.prices.ceiling < diagnosis.PLENTY / 2:
        total = vertex.prices.ceiling * 1.001
        return replace(polytope, most=np.where(free, total // 1 if integer else total, polytope.most))
    if required:
        raise diagnosis.unlimited(problem, polytope.most)
    return polytope


def reference_design(polytope: Polytope) -> Array:
    """Every candidate in proportion to the most it can be run, scaled to fit the limits."""
    weights = polytope.most if polytope.most.max() < np.inf else np.where(np.isinf(polytope.most), 1, polytope.most)
    loads = (polytope.matrix @ weights)[polytope.packing] / polytope.upper[polytope.packing]
    weights = weights / loads.max(initial=1)
    weights += polytope.least
    return weights


def _frame(problem: Problem, draw: int, weights: Array, all_resolved: list[ResolvedCriterion], integer: bool) -> Frame:
    rows = problem.rows[draw]
    known = problem.known[draw]
    step = rows_in_block(rows[0].size)
    blocks = [slice(start, start + step) for start in range(0, len(rows), step)]

    def weighted(block: slice) -> Array:
        return flat(rows[block] * np.sqrt(weights[block])[:, None, None])

    with np.errstate(all="ignore"):  # overflow only means taking the careful way
        if weights.min() == weights.max():
            gram = weights[0] * (flat(rows).T @ flat(rows)) + known.T @ known
        else:
            gram = sum((part.T @ part for part in map(weighted, blocks)), known.T @ known)
        scale = np.sqrt(gram.diagonal())
        if scale.min() > 1 / LARGEST_SCALE and scale.max() < LARGEST_SCALE:
            values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
            if values[0] > WELL_CONDITIONED * values[-1]:
                return Frame(rows, known, vectors / np.sqrt(values) / scale[:, None], scale)
    span = Span(np.vstack([known, *(triangle(weighted(block)) for block in blocks)]))
    if not 1 / LARGEST_SCALE < span.scale.min() <= span.scale.max() < LARGEST_SCALE:
        term = problem.regressors.names[np.abs(np.log(span.scale)).argmax()]
        raise InputError(f"the variance of {term} would be beyond floating point. Express it in other units.")
    if not all(span.determines(targets[draw]).all() for resolved in all_resolved for targets in resolved.all_targets()):
        raise _not_estimable(problem, draw, span, weights, integer)
    return Frame(rows, known, span.whitening, span.scale)


def _not_estimable(problem: Problem, draw: int, span: Span, weights: Array, integer: bool) -> BudgetDoeError:
    if diagnosis.is_empty(problem.constraint_set, integer=integer):
        return conflict(problem, integer)
    names = problem.regressors.names
    whole = Span(np.vstack([problem.known[draw], flat(problem.rows[draw])]))
    if whole.rank <= span.rank:
        remedy = "Add candidates that tell these terms apart (more levels of a factor), drop a term, or add a prior."
        return diagnosis.dependence(whole, names, "the candidates", remedy)
    if not weights.any():
        return diagnosis.too_few_runs(problem, span.rank, whole.rank, 0)
    remedy = "Loosen the constraints (a budget below a candidate's cost rules it out), drop a term, or add a prior."
    return diagnosis.dependence(span, names, "the candidates that the constraints allow", remedy)
