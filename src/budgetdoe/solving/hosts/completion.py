"""Values for a host's other variables that suit given designs."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.outer import seconds_for_one_solve
from budgetdoe.backends.highs import Answer, Limits
from budgetdoe.backends.matrix_form import MatrixForm, placed
from budgetdoe.backends.mixed_integer import solve_checked
from budgetdoe.backends.units import TOLERANCE
from budgetdoe.inputs import Array
from budgetdoe.solving.hosts.host import Part
from budgetdoe.solving.hosts.stage import Stage
from budgetdoe.stopping import StopRule


def solve_briefly(stage: Stage, form: MatrixForm, stop: StopRule) -> Answer:
    seconds, checks = max(seconds_for_one_solve(stop), tuning.LAST_SECONDS), work.checks_within(form, tuning.BRIEF_WORK)
    limits = Limits(stop.gap / 4, seconds, tuning.MASTER_NODES, heuristics=False, checks=checks)
    answer = solve_checked(form, limits, solver=stage.solver if form.curves or form.integer.any() else None)
    stop.charge(work.mixed_integer_program(form, answer))
    return answer


def with_design_fixed(form: MatrixForm, part: Part, x: Array) -> MatrixForm:
    """The part's counts as in `x`, and its variance at their value. A limit that it just meets still holds."""
    variance = part.variance_at(x)
    if variance == math.inf:
        return form.changed_at(part.variance, least=1, most=0)
    least = max(form.least[part.variance], variance * (1 - TOLERANCE / 3))
    most = min(form.most[part.variance], variance)
    return form.fixed(part.counts, x[part.counts]).changed_at(part.variance, least=least, most=most, units=variance)


def completed(stage: Stage, x: Array, stop: StopRule) -> Answer:
    """The best values of all the other variables for the designs in `x`, and a bound on any that go with them."""
    form = stage.form
    for part in stage.host.parts:
        form = with_design_fixed(form, part, x)
    return solve_briefly(stage, form, stop)


def nearest(stage: Stage, x: Array, stop: StopRule) -> Array | None:
    """Counts that the host's linear constraints allow, with as few of the runs in `x` missing as can be."""
    columns = np.concatenate([part.counts for part in stage.host.parts])
    used = columns[x[columns] > 0]
    form, missing = stage.form.with_columns(len(used), least=0)
    both = sparse.hstack([sparse.eye_array(len(used))] * 2)
    form = form.with_rows(placed(both, np.append(used, missing), form.width), lower=x[used])
    form = replace(form, costs=np.bincount(missing, minlength=form.width).astype(float), offset=0)
    return solve_briefly(stage, form, stop).values
