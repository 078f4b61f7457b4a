"""The one door to a linear or mixed-integer solver. It sees a scaled copy, and its answer is checked unscaled."""

from __future__ import annotations

import math
import time
from dataclasses import replace

import numpy as np

from budgetdoe.backends.highs import Answer, Limits, run_highs
from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.backends.units import admits, broken_sides, scaled
from budgetdoe.inputs import Array

MARGINS = (1e-8, 3e-7, 1e-5)  # by which rows are moved inward, in turn, after an answer has used a solver's tolerance


def chosen_solver(form: MatrixForm, name: str | None) -> str | None:
    """The installed Pyomo solver to use, or None for HiGHS. A nonlinear model needs SCIP unless one is named."""
    if name in {None, "highs"} and not form.curves:
        return None
    from budgetdoe.backends.pyomo_solvers import SCIP, pyomo_solver

    if name is None or name == "highs":
        pyomo_solver(SCIP, f"{form.curves[0].name} is not linear")
        return SCIP
    pyomo_solver(name)
    return name


def solve_checked(form: MatrixForm, limits: Limits, start: Array | None = None, solver: str | None = None) -> Answer:
    """The values, if any, meet every row in the user's units, and are no worse than a feasible `start`.

    `solver` comes from `chosen_solver`. Cones are left out, so the answer is that of a relaxation if there are any.
    """
    if (form.least > form.most).any():
        return Answer(None, math.inf, infeasible=True)
    deadline = time.monotonic() + limits.seconds
    start = np.full(form.width, np.nan) if start is None else form.rounded(start)
    feasible = [start] if not np.isnan(start).any() and admits(form, start) else []

    first = answer = _solve_scaled(form, limits, start, solver)
    seen = form
    for margin in (*MARGINS, None):
        if answer.values is None:
            break
        if admits(form, values := form.rounded(answer.values)):
            feasible.insert(0, values)
            break
        if margin:
            seen = _tightened(seen, values, margin)
            answer = _solve_scaled(seen, limits._replace(seconds=deadline - time.monotonic()), start, solver)

    # Later attempts solved a smaller problem, so only the first proves anything.
    if not feasible:
        return first._replace(values=None, bound=math.inf if first.infeasible else first.bound)
    best = min(feasible, key=form.objective)
    bound = -math.inf if first.infeasible else min(first.bound, form.objective(best))
    return first._replace(values=best, bound=bound, infeasible=False)


def _solve_scaled(form: MatrixForm, limits: Limits, start: Array, solver: str | None) -> Answer:
    copy, units, worth, row_units = scaled(replace(form, cones=()))
    limits = limits._replace(seconds=max(limits.seconds, 0))
    if solver:
        from budgetdoe.backends.pyomo_solvers import run_named

        answer = run_named(solver, copy, start / units, limits)
    else:
        answer = run_highs(copy, start / units, limits)
    return answer._replace(
        values=None if answer.values is None else answer.values * units,
        bound=answer.bound * worth,
        duals=None if answer.duals is None else answer.duals * worth / row_units,
    )


def _tightened(form: MatrixForm, x: Array, margin: float) -> MatrixForm:
    """With each inequality that `x` breaks moved inward, by `margin` of the size of its terms."""
    side, size = broken_sides(form, x)
    step = np.minimum(margin * size, form.upper - form.lower)
    return replace(form, lower=form.lower + step * (side < 0), upper=form.upper - step * (side > 0))
