"""The end of every route: recheck the counts in the user's units, rescore them, and state the bound."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.errors import NotEstimable, SolverFailed
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import RELAXED_ROUNDING, ROUNDING
from budgetdoe.problem.design import Design, Usage
from budgetdoe.problem.matrices import row_minima

FLOOR_ROUNDING = 1e-6  # of a required efficiency, whose yardstick is itself a bound


def violations(compiled: CompiledProblem, counts: Array) -> list[str]:
    broken = compiled.problem.constraint_set.broken(counts, ROUNDING if compiled.integer else RELAXED_ROUNDING)
    return broken + [name for name, floor in compiled.floors.items() if floor.rescore(counts) > FLOOR_ROUNDING]


def certify(compiled: CompiledProblem, counts: Array, bound: float, gap: float, duals: Array | None = None) -> Design:
    """The design that a route found, given a lower `bound` on the loss of every design."""
    design = describe(compiled, counts, bound, gap, duals)
    if design.violations:
        raise SolverFailed(f"the solver's answer breaks {', '.join(design.violations)}. Try another method.")
    return design


def describe(compiled: CompiledProblem, counts: Array, bound: float, gap: float, duals: Array | None = None) -> Design:
    loss = compiled.criterion.rescore(counts)
    if loss == math.inf:
        raise NotEstimable("these runs do not determine the criterion's targets. Allow more runs, or add a prior.")
    broken = violations(compiled, counts)
    # A bound above the loss can only be rounding, which then limits what may be claimed.
    efficiency = 0.0 if broken else math.exp(-abs(loss - bound))
    status: Literal["optimal", "feasible", "infeasible"] = "optimal" if efficiency >= 1 - gap - 1e-12 else "feasible"
    value, slope = compiled.problem.resolved.value(loss)
    usage = _usage(compiled, counts, None if duals is None else -slope * duals)
    counts = counts.astype(np.int64) if compiled.integer else counts
    counts.flags.writeable = False
    return Design(compiled.problem, counts, value, efficiency, "infeasible" if broken else status, usage, tuple(broken))


def _usage(compiled: CompiledProblem, counts: Array, gains: Array | None) -> dict[str, Usage]:
    constraint_set = compiled.problem.constraint_set
    totals = constraint_set.totals(counts)[0].tolist()
    shut = constraint_set.upper == 0  # the candidates of such a row were removed, so it has no price
    shut[shut] = row_minima(constraint_set.matrix[np.flatnonzero(shut)]) >= 0
    usage = {}
    for row, (name, used) in enumerate(zip(constraint_set.names, totals, strict=True)):
        low = float(constraint_set.lower[row])
        high = float(constraint_set.upper[row])
        gain = None if gains is None or shut[row] else float(gains[row])
        if high - used <= used - low and high < math.inf:
            usage[name] = Usage(used, high + 0, "==" if low == high else "<=", gain)
        elif low > -math.inf:
            usage[name] = Usage(used, low + 0, "==" if low == high else ">=", gain)
    for name, bounds in constraint_set.bounds.items():  # each is shown at the candidate nearest its limit
        if bounds.upper.min() < math.inf:
            nearest = (counts - bounds.upper).argmax()
            usage[name] = Usage(float(counts[nearest]), float(bounds.upper[nearest]), "<=")
        elif bounds.lower.any():
            nearest = np.where(bounds.lower > 0, counts - bounds.lower, np.inf).argmin()
            usage[name] = Usage(float(counts[nearest]), float(bounds.lower[nearest]), ">=")
    for name, floor in compiled.floors.items():
        limit = constraint_set.efficiencies[name].at_least
        usage[name] = Usage(limit * math.exp(-floor.rescore(counts)), limit, ">=")
    return usage
