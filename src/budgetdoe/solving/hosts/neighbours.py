"""A better answer one move away. The host itself picks the move from a menu, so any constraint and objective count.

A move adds, drops or shifts one run. Each has a binary, and its variance is computed beforehand.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from budgetdoe.accelerators import tuning, work
from budgetdoe.backends.matrix_form import ROUNDING, MatrixForm, placed
from budgetdoe.compiled.polytope import top
from budgetdoe.inputs import Array
from budgetdoe.solving.hosts.completion import solve_briefly, with_design_fixed
from budgetdoe.solving.hosts.host import Part
from budgetdoe.solving.hosts.projection import Demands
from budgetdoe.solving.hosts.stage import Stage
from budgetdoe.stopping import StopRule

WORST = math.log(4)  # the most that a move may add to the loss
PAD = 1e-9


def better_neighbour(
    stage: Stage, x: Array, cutoff: float, seen: list[Array], stop: StopRule, random: np.random.Generator
) -> Array | None:
    """An answer below `cutoff` in which each whole design has made at most one move. `seen` marks likely targets."""
    form, any_move = stage.form, False
    for part, likely in zip(stage.host.parts, seen, strict=True):
        form = with_design_fixed(form, part, x)
        if part.integer and (demands := stage.projection.demands(part, cutoff)):
            changes, variances = _menu(part, demands, x[part.counts], likely, random)
            stop.charge(work.projecting(form, 0) + work.exact_moves(part.compiled.criterion, len(variances)))
            if len(variances):
                form, any_move = _with_menu(form, stage.form, part, x, changes, variances), True
    return solve_briefly(stage, stage.under(form, cutoff), stop).values if any_move else None


def _menu(part: Part, demands: Demands, counts: Array, likely: Array, random: np.random.Generator) -> tuple[Any, Array]:
    """The change in the counts for each move, one a column, and the variance after it."""
    compiled = part.compiled
    scores = compiled.criterion.padded(PAD).tangent(counts).scores * (counts < demands.most)
    index = np.union1d(np.flatnonzero((counts > 0) | likely), top(scores, tuning.MENU_TARGETS))
    index, here = np.append(index, -1), np.append(counts[index], 1)  # a blank makes adding and dropping moves too
    leaving = np.flatnonzero(np.append(counts > demands.least, True)[index])
    criterion = compiled.criterion.take(index).padded(PAD)
    loss, guide = criterion.exchanges(here, leaving)
    rows, targets = np.nonzero(
        np.append(counts < demands.most, True)[index] & (leaving[:, None] != np.arange(len(index)))
    )
    sources, guide = leaving[rows], loss + guide[rows, targets]

    cap = min(math.log(demands.cap) if demands.cap > 0 else -math.inf, loss + WORST)
    changes = _changes(index[sources], index[targets], len(counts))
    allowed = _meets(demands.matrix, demands.lower, demands.upper, counts, changes)
    allowed &= _meets(compiled.polytope.matrix, compiled.polytope.lower, compiled.polytope.upper, counts, changes)
    chosen = np.flatnonzero(allowed & (guide <= cap + 1e-5 if criterion.exact else True))
    if len(chosen) > tuning.MENU:  # the best may all be too dear for the host, so half are drawn at random
        chosen = np.union1d(
            chosen[top(-guide[chosen], tuning.MENU // 2)], random.choice(chosen, tuning.MENU // 2, replace=False)
        )
    if not len(chosen):
        return changes[:, chosen], np.zeros(0)
    losses = criterion.after(here, sources[chosen], targets[chosen])
    good = losses <= cap
    for floor in compiled.floors.values():
        good &= floor.take(index).padded(PAD).after(here, sources[chosen], targets[chosen]) <= 0
    return changes[:, chosen[good]], np.exp(losses[good])


def _changes(sources: Array, targets: Array, size: int) -> Any:
    """A column for each move. The blank, -1, has no row."""
    moves = np.arange(len(sources))
    entries = np.repeat([-1.0, 1.0], len(moves)), (np.append(sources, targets) % (size + 1), np.tile(moves, 2))
    return sparse.csc_array(entries, shape=(size + 1, len(moves)))[:size]


def _meets(matrix: Any, lower: Array, upper: Array, counts: Array, changes: Any) -> Array:
    """Whether each move leaves the rows that it touches within their limits."""
    matrix = sparse.csr_array(matrix)
    moved, slack = (matrix @ changes).tocoo(), 2 * ROUNDING * (abs(matrix) @ counts)
    totals = (matrix @ counts)[moved.row] + moved.data
    broken = (totals < (lower - slack)[moved.row]) | (totals > (upper + slack)[moved.row])
    return np.bincount(moved.col[broken], minlength=changes.shape[1]) == 0


def _with_menu(form: MatrixForm, free: MatrixForm, part: Part, x: Array, changes: Any, variances: Array) -> MatrixForm:
    """counts = those in `x` + Σ change × chosen, and likewise the variance, with at most one move chosen."""
    form, chosen = form.with_columns(len(variances), 0, 1, integer=True)
    touched = np.flatnonzero(changes.count_nonzero(axis=1))
    columns = np.concatenate([part.counts[touched], [part.variance]])
    now = np.append(x[part.counts[touched]], part.variance_at(x))
    steps = sparse.vstack([changes[touched], (variances - now[-1])[None]])
    rows = placed(sparse.hstack([sparse.eye_array(len(columns)), -steps]), np.append(columns, chosen), form.width)
    form = form.changed_at(columns, least=free.least[columns], most=free.most[columns]).with_rows(rows, now, now)
    return form.with_rows(placed(np.ones((1, len(chosen))), chosen, form.width), upper=1)
