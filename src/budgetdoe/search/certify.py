"""The end of every route: recheck the counts in the user's units, rescore them, and state the bound."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from budgetdoe.errors import NotEstimable, SolverFailed
from budgetdoe.inputs import Array
from budgetdoe.problem.criteria import DOptimal
from budgetdoe.problem.design import Design, Usage
from budgetdoe.problem.rules import RELAXED_ROUNDING, ROUNDING
from budgetdoe.search.program import Program

FLOOR_ROUNDING = 1e-6  # of a required efficiency, whose yardstick is itself a bound


def violations(program: Program, counts: Array) -> list[str]:
    broken = program.problem.rules.broken(counts, ROUNDING if program.integer else RELAXED_ROUNDING)
    return broken + [name for name, floor in program.floors.items() if floor.rescore(counts) > FLOOR_ROUNDING]


def certify(program: Program, counts: Array, bound: float, gap: float, duals: Array | None = None) -> Design:
    """The design that a route found, given a lower `bound` on the loss of every design."""
    design = describe(program, counts, bound, gap, duals)
    if design.violations:
        raise SolverFailed(f"the solver's answer breaks {', '.join(design.violations)}. Try another method.")
    return design


def describe(program: Program, counts: Array, bound: float, gap: float, duals: Array | None = None) -> Design:
    loss = program.objective.rescore(counts)
    if loss == math.inf:
        raise NotEstimable("these runs do not determine the criterion's targets. Allow more runs, or add a prior.")
    broken = violations(program, counts)
    # A bound above the loss can only be rounding, which then limits what may be claimed.
    efficiency = 0.0 if broken else math.exp(-abs(loss - bound))
    status: Literal["optimal", "feasible", "infeasible"] = "optimal" if efficiency >= 1 - gap - 1e-12 else "feasible"
    value, slope = value_of(program, loss)
    usage = _usage(program, counts, None if duals is None else -slope * duals)
    counts = counts.astype(np.int64) if program.integer else counts
    counts.flags.writeable = False
    return Design(program.problem, counts, value, efficiency, "infeasible" if broken else status, usage, tuple(broken))


def value_of(program: Program, loss: float) -> tuple[float, float]:
    """The criterion's value as users know it, and its derivative with respect to the loss."""
    goal = program.problem.goal
    if goal.targets is None:
        return math.exp(-loss), -math.exp(-loss)
    if isinstance(goal.criterion, DOptimal):
        return 0 - goal.targets.shape[1] * float(loss), -goal.targets.shape[1]
    return math.exp(loss), math.exp(loss)


def _usage(program: Program, counts: Array, gains: Array | None) -> dict[str, Usage]:
    rules, usage = program.problem.rules, {}
    for row, (name, used) in enumerate(zip(rules.names, rules.totals(counts)[0].tolist(), strict=True)):
        low, high = float(rules.lower[row]), float(rules.upper[row])
        shut = high == 0 and rules.matrix[row].min() >= 0  # its candidates were removed, so the row has no price
        gain = None if gains is None or shut else float(gains[row])
        if high - used <= used - low and high < math.inf:
            usage[name] = Usage(used, high + 0, "==" if low == high else "<=", gain)
        elif low > -math.inf:
            usage[name] = Usage(used, low + 0, "==" if low == high else ">=", gain)
    for name, bounds in rules.bounds.items():  # each is shown at the candidate nearest its limit
        if bounds.upper.min() < math.inf:
            nearest = (counts - bounds.upper).argmax()
            usage[name] = Usage(float(counts[nearest]), float(bounds.upper[nearest]), "<=")
        elif bounds.lower.any():
            nearest = np.where(bounds.lower > 0, counts - bounds.lower, np.inf).argmin()
            usage[name] = Usage(float(counts[nearest]), float(bounds.lower[nearest]), ">=")
    for name, floor in program.floors.items():
        limit = rules.efficiencies[name].at_least
        usage[name] = Usage(limit * math.exp(-floor.rescore(counts)), limit, ">=")
    return usage
