"""Relaxed designs from the cvxpy model. The solver's answer becomes a checked design and a computed bound."""

from __future__ import annotations

import contextlib
import math
from operator import is_, methodcaller
from typing import Any

import cvxpy as cp
import numpy as np

from budgetdoe.accelerators import tuning
from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.backends.cvxpy_calls import STEP_FRACTIONS, run_cvxpy
from budgetdoe.compiled.diagnosis import check_reachable
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import Prices, top
from budgetdoe.compiled.repair import offer_relaxed
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion
from budgetdoe.errors import Infeasible, InputError, SolverFailed
from budgetdoe.formulations.cvxpy_criteria import Definitions
from budgetdoe.formulations.cvxpy_design import RelaxedDesign
from budgetdoe.formulations.estimator import NoForm
from budgetdoe.inputs import Array
from budgetdoe.solving.options import Options


def batch_size(criterion: CompiledCriterion) -> int:
    """How many candidates join a working set at once."""
    return max(tuning.CONIC_ENTERING * criterion.width, tuning.FEWEST_CONIC_ENTERING)


def solve_whole_model(incumbent: Incumbent, options: Options) -> Array:
    """Solve the model over all the candidates. Returns the rows' duals."""
    compiled = incumbent.compiled
    index = np.arange(compiled.problem.candidate_count)
    if (vertex := best_vertex(compiled.polytope, np.zeros(len(index)))) is None:
        raise compiled.infeasible()
    check_reachable(compiled.criterion, compiled.polytope, vertex.counts)
    model, prices = _solve_on(index, compiled.criterion, incumbent, options)
    if prices is None or incumbent.counts is None:
        raise _failure(model, incumbent)
    return prices.duals


def solve_working_set(incumbent: Incumbent, relaxation: Relaxation, options: Options) -> Array:
    """Solve the model on a few candidates, price the rest with its duals, add the best, and repeat."""
    compiled = incumbent.compiled
    criterion = compiled.criterion
    prices = relaxation.prices
    size = len(relaxation.counts)
    batch = batch_size(criterion)
    index = np.union1d(relaxation.counts.nonzero()[0], top(prices.reduced, batch))
    latest: Array = relaxation.counts
    stalls = 0
    with options.stop.catching_ctrl_c():
        for _ in range(tuning.CONIC_ROUNDS):
            index = np.arange(size) if size <= max(tuning.WHOLE_MODEL, 2 * len(index)) else index
            before = incumbent.loss - incumbent.bound
            criterion = criterion.changed(methodcaller("watching", latest, batch))
            model, found = _solve_on(index, criterion, incumbent, options)
            options.reporter.report(incumbent.standing)
            stalls = 0 if incumbent.loss - incumbent.bound < (1 - tuning.CONIC_PROGRESS) * before else stalls + 1
            if found:
                prices = found
                latest = np.bincount(index, model.counts.value.clip(0), size)
            else:
                batch *= 4
            is_whole = len(index) == size and all(map(is_, criterion.singles(), compiled.criterion.singles()))
            if incumbent.closed or options.stop.late or stalls > tuning.CONIC_STALLS or is_whole:
                break
            reduced = prices.reduced * compiled.polytope.most
            reduced[index] = -np.inf
            index = np.union1d(index, top(reduced, batch))
        if incumbent.counts is None:
            raise _failure(model, incumbent)
    if incumbent.counts is None:
        raise KeyboardInterrupt
    return prices.duals


def planes(whole: CompiledCriterion, part: CompiledCriterion, duals: Any, answer: Array, tidy: Array) -> list[Tangent]:
    """Tangents over all the candidates, after a solve on some: one from the `duals` of `part`, and one at `tidy`."""
    pairs = zip(whole.singles(), part.singles(), strict=True)
    found = [whole.tangent(answer, {single: duals(twin) for single, twin in pairs})]
    with contextlib.suppress(np.linalg.LinAlgError):
        found.append(whole.tangent(tidy))
    return [plane for plane in found if math.isfinite(plane.loss)]


def dual_values(definitions: Definitions, single: Any) -> tuple[Array, Any]:
    """The multiplier of a criterion's information, and for G its points with their weights."""
    multiplier = np.zeros_like(single.base)
    multiplier[np.triu_indices(len(multiplier))] = definitions.balances[single].dual_value
    peaks = definitions.peaks.get(single)
    return multiplier, None if peaks is None else (single.points, peaks.dual_value)


def _solve_on(
    index: Array, criterion: CompiledCriterion, incumbent: Incumbent, options: Options
) -> tuple[RelaxedDesign, Prices | None]:
    """Solve the model on the candidates `index`, offer its design, and bound the problem over all of them."""
    compiled = incumbent.compiled
    prices = None
    try:
        floors = [floor.take(index) for floor in compiled.floors.values()]
        model = RelaxedDesign(criterion.take(index), compiled.polytope.take(index), floors)
    except NoForm:
        raise InputError("the criterion has no cvxpy form. Define `expression`; only relaxed solves need it.") from None
    solver = options.solver or ("CLARABEL" if model.elfving is None else "HIGHS")
    for step in STEP_FRACTIONS if solver.upper() == "CLARABEL" else STEP_FRACTIONS[:1]:
        if run_cvxpy(model.problem, solver, options.stop.remaining, step):
            prices = _check(model, incumbent, index) or prices
        more_to_come = prices and len(index) < compiled.problem.candidate_count
        if incumbent.closed or options.stop.late or more_to_come or model.problem.status == cp.INFEASIBLE:
            break
    return model, prices


def _check(model: RelaxedDesign, incumbent: Incumbent, index: Array) -> Prices | None:
    compiled = incumbent.compiled
    polytope = compiled.polytope
    answer = np.bincount(index, model.counts.value, len(polytope.most)).clip(polytope.least, polytope.most)
    offer_relaxed(incumbent, answer, sweep_specks=True)
    tidy = answer if incumbent.counts is None else incumbent.counts

    def duals(single: SingleCriterion) -> tuple[Array, Any]:
        if model.elfving is None:
            return dual_values(model.definitions, single)
        return np.outer(model.elfving.dual_value, model.elfving.dual_value), None

    for floor, twin in zip(compiled.floors.values(), model.floors, strict=True):
        for plane in planes(floor, twin, duals, answer, tidy):  # loss <= 0 needs offset + scores · n >= exp(loss)
            polytope = polytope.with_row(plane.scores, math.exp(plane.loss) - plane.offset)
    bounds = []
    for plane in planes(compiled.criterion, model.criterion, duals, answer, tidy):
        if vertex := best_vertex(polytope, plane.scores):
            bounds.append((plane.bound(vertex.prices.ceiling), vertex.prices))
    if not bounds:
        return None
    bound, prices = max(bounds, key=lambda pair: pair[0])
    incumbent.prove(bound)
    return prices


def _failure(model: RelaxedDesign, incumbent: Incumbent) -> Exception:
    if incumbent.compiled.floors and model.problem.status == cp.INFEASIBLE:
        floors = " and ".join(incumbent.compiled.floors)
        return Infeasible(f"no design meets {floors} within the linear constraints. Loosen one of them.")
    return SolverFailed(
        f"the conic solver gave no answer that passed the checks (its status: {model.problem.status}). "
        "Allow more time, or name another solver."
    )
