"""The checked way to solve a model that holds designs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from budgetdoe.builders.results import ModelResult
from budgetdoe.solving.options import Options, Progress
from budgetdoe.stopping import gap_or_default


def solve_model(
    model: Any,
    gap: float | None = None,
    time_limit: float | None = None,
    *,
    seed: int = 0,
    solver: str | None = None,
    progress: Callable[[Progress], object] | None = None,
    effort: float = 1.0,
) -> ModelResult:
    """Solve a model of your own that holds designs, in any units, and check the answer against all its constraints.

    Args:
        model: A `cvxpy.Problem` or a Pyomo model, with any number of parts.
        gap: Stop when the objective is within this share of its bound. By default 1e-4, or 1e-6 for a cvxpy model
            without integers.
        time_limit: In seconds. Without one the search does a fixed amount of work, so that `seed` fixes the answer.
        seed: For the search's random choices.
        solver: A Pyomo solver to use in place of HiGHS or, for a model without integers, a cvxpy solver in place of
            Clarabel. A nonlinear Pyomo model uses SCIP.
        progress: Called about ten times a second with the first design's value, and one less the gap.
        effort: Scales the fixed amount of work.

    Returns:
        The objective, its bound and the designs. The model's variables keep the answer.

    Raises:
        Infeasible: No answer meets the constraints.
        NotEstimable: None of those that do determines the targets of every design.
        SolverFailed: None was found, and none was proved impossible.

    Examples:
        >>> import cvxpy as cp
        >>> part = bd.builders.cvxpy_part(bd.Problem({"x": [-1, 1]}, "x", criterion="A"), integer=True)
        >>> model = cp.Problem(cp.Minimize(cp.sum(part.counts)), [*part.constraints, part.variance <= 0.11])
        >>> result = bd.builders.solve_model(model)
        >>> result.status, round(result.objective)
        ('optimal', 19)
    """
    is_cvxpy = "cvxpy" in sys.modules and isinstance(model, sys.modules["cvxpy"].Problem)
    gap = gap_or_default(gap, integer=not is_cvxpy or model.is_mixed_integer())
    options = Options.checked(gap, time_limit, seed, solver, progress, effort)
    if is_cvxpy:
        from budgetdoe.builders.cvxpy_parts import solve_cvxpy

        return solve_cvxpy(model, options)
    from budgetdoe.builders.pyomo_parts import solve_pyomo

    return solve_pyomo(model, options)
