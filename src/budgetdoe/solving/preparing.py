"""Compile a problem, solving for the best relaxed designs that any efficiencies in it are measured against."""

from __future__ import annotations

from functools import cache

from budgetdoe.accelerators.newton import relax
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.compiled.problem import CompiledProblem, compile_problem, conflict, limited_polytope
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.problem.declaration import Problem
from budgetdoe.stopping import StopRule

BEST_LOSS_GAP = 1e-8  # well inside the tolerance on a required efficiency


def prepare(
    problem: Problem,
    *,
    integer: bool,
    limited: bool = True,
    like: CompiledProblem | None = None,
    stop: StopRule | None = None,
) -> CompiledProblem:
    """With `limited` false, as for a part of a larger model, the runs may be without limit.

    `like` is the same problem under other constraints, whose efficiencies keep their meaning. If `stop` cuts the
    solves short, efficiencies are measured against their bounds, and so are understated.
    """
    if like is not None:
        known = iter(like.best_losses)
        return compile_problem(problem, lambda _: next(known), integer=integer, limited=limited)

    @cache
    def polytope() -> Polytope:
        return limited_polytope(problem, integer=False)

    def best_loss(criterion: CompiledCriterion) -> float:
        best = relax(criterion, polytope(), BEST_LOSS_GAP, stop)
        if best is None:
            raise conflict(problem, False)
        return best.bound

    return compile_problem(problem, best_loss, integer=integer, limited=limited)
