"""Solve a cvxpy formulation, and turn the solver's answer into a checked design and a computed bound."""

from __future__ import annotations

import contextlib
import math
import warnings
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from budgetdoe.compiled.diagnosis import check_reachable
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import Prices
from budgetdoe.compiled.repair import repairs
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.criteria.compiled import Duals, Tangent
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.errors import Infeasible, InputError, SolverFailed
from budgetdoe.inputs import Array, unknown
from budgetdoe.solving.options import Options

if TYPE_CHECKING:
    from budgetdoe.builders.convex import Formulation

CLARABEL = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "max_iter": 300}
STEP_FRACTIONS = (0.99, 0.9, 0.75)  # now and then Clarabel stalls on log det, and shorter steps get it through


def solve_all(model: Formulation, incumbent: Incumbent, options: Options) -> Array:
    """Solve a model over all the candidates. Returns the rows' duals."""
    if (vertex := best_vertex(model.polytope, np.zeros(len(model.room)))) is None:
        raise incumbent.compiled.infeasible()
    check_reachable(incumbent.compiled.criterion, model.polytope, vertex.counts)
    prices = solve_part(model, incumbent, np.arange(len(model.room)), options)
    if prices is None or incumbent.counts is None:
        raise failure(model, incumbent)
    return prices.duals


def failure(model: Formulation, incumbent: Incumbent) -> Exception:
    others = [*incumbent.compiled.floors, *["the extra constraints"] * bool(model.curved)]
    if others and model.problem.status == cp.INFEASIBLE:
        return Infeasible(f"no design meets {' and '.join(others)} within the linear constraints. Loosen one of them.")
    return SolverFailed(
        f"the conic solver gave no answer that passed the checks (its status: {model.problem.status}). "
        "Allow more time, name another solver, or divide large numbers in extra constraints by their unit."
    )


def solve_part(model: Formulation, incumbent: Incumbent, index: Array, options: Options) -> Prices | None:
    """Solve a model over the candidates `index`, offer its design, and bound the problem over all of them."""
    prices, whole = None, len(index) == incumbent.compiled.problem.candidate_count
    for step in STEP_FRACTIONS:
        if _run(model.problem, options, "CLARABEL" if model.elfving is None else "HIGHS", step):
            prices = _check(model, incumbent, index) or prices
        if incumbent.closed or options.stop.late or (prices and not whole) or model.problem.status == cp.INFEASIBLE:
            break
    return prices


def _check(model: Formulation, incumbent: Incumbent, index: Array) -> Prices | None:
    compiled = incumbent.compiled
    answer = model.polytope.least + model.room * model.shares.value.clip(0, 1)
    raw = np.bincount(index, answer, compiled.problem.candidate_count)
    for tidy in repairs(compiled.polytope, raw):
        if _meets_curved(model, tidy[index]) and (
            incumbent.counts is None or compiled.criterion.rescore(tidy) < incumbent.loss - incumbent.gap / 20
        ):
            incumbent.offer(tidy)

    def planes(whole: CompiledCriterion, part: CompiledCriterion) -> list[Tangent]:
        duals: Duals = {
            single: _dual(model, twin) for single, twin in zip(whole.singles(), part.singles(), strict=True)
        }
        found = [whole.tangent(raw, duals)]
        with contextlib.suppress(np.linalg.LinAlgError):
            found.append(whole.tangent(raw if incumbent.counts is None else incumbent.counts))
        return [plane for plane in found if plane.loss > -math.inf]

    polytope, best = compiled.polytope, None
    for floor, twin in zip(compiled.floors.values(), model.floors, strict=True):
        for plane in planes(floor, twin):  # loss <= 0 needs offset + scores · counts >= exp(plane.loss)
            polytope = polytope.with_row(plane.scores, math.exp(plane.loss) - plane.offset)
    for plane in planes(compiled.criterion, model.criterion):
        if vertex := best_vertex(polytope, plane.scores):
            ceiling = min(vertex.prices.ceiling, _curved_ceiling(model, plane.scores) if model.curved else math.inf)
            if best is None or plane.bound(ceiling) > best[0]:
                best = plane.bound(ceiling), vertex.prices
    if best is None:
        return None
    incumbent.prove(best[0])
    return best[1]


def _run(problem: Any, settings: Options, default: str, step: float) -> bool:
    """Whether the solver returned numbers. Its status is not taken as a verdict on them."""
    solver = (settings.solver or default).upper()
    if solver not in cp.installed_solvers():
        raise unknown("installed cvxpy solver", settings.solver, cp.installed_solvers())
    options: dict[str, Any] = {}
    if solver == "CLARABEL":
        options = {**CLARABEL, "max_step_fraction": step, "accept_unknown": True}
    if settings.stop.remaining is not None and solver in {"CLARABEL", "HIGHS"}:
        options["time_limit"] = max(settings.stop.remaining, 0.01)
    try:
        problem.get_problem_data(solver)
    except (cp.SolverError, cp.DCPError) as error:
        raise InputError(
            f"{solver} cannot take this model ({error}). Use a solver for semidefinite programs."
        ) from None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            problem.solve(solver=solver, **options)
        except BaseException as error:  # a panic in Clarabel is not an Exception
            if not isinstance(error, cp.SolverError) and type(error).__name__ != "PanicException":
                raise
            return False
    return all(variable.value is not None and np.isfinite(variable.value).all() for variable in problem.variables())


def _dual(model: Formulation, single: Any) -> tuple[Array, Any]:
    if model.elfving is not None:
        return np.outer(model.elfving.dual_value, model.elfving.dual_value), None
    multiplier = np.zeros_like(single.base)
    multiplier[np.triu_indices(len(multiplier))] = model.balances[single].dual_value
    return multiplier, (single.points, model.peaks[single].dual_value) if single in model.peaks else None


def _meets_curved(model: Formulation, counts: Array) -> bool:
    model.shares.value = (counts - model.polytope.least).clip(0) / np.where(model.room > 0, model.room, 1)
    with np.errstate(all="ignore"):
        return all(np.max(constraint.violation()) <= 1e-8 for constraint in model.curved)


def _curved_ceiling(model: Formulation, scores: Array) -> float:
    """The most that scores · counts can be under the user's convex constraints, by conic weak duality.

    With z in the dual cone, cᵀx >= -bᵀz + (Aᵀz + c)ᵀx at every feasible x. The residual is checked and charged.
    """
    problem = cp.Problem(cp.Minimize(-(scores * model.room) @ model.shares), model.region)
    data, chain, _ = problem.get_problem_data("CLARABEL", solver_opts=dict(CLARABEL))
    answer = chain.solve_via_data(problem, data, solver_opts=dict(CLARABEL))
    residual = np.abs(data["A"].T @ np.array(answer.z) + data["c"])
    if not residual.max() <= 1e-7:
        return math.inf
    return scores @ model.polytope.least + data["b"] @ np.array(answer.z) + residual @ np.maximum(np.abs(answer.x), 1)
