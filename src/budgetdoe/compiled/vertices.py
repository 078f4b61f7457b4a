"""Linear programs over the polytope, on HiGHS, with columns brought in as their prices call for them."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import highspy
import numpy as np

from budgetdoe.compiled.polytope import Polytope, Prices, top
from budgetdoe.errors import SolverFailed
from budgetdoe.inputs import Array

COLUMNS = 500  # in the first LP


class Vertex(NamedTuple):
    counts: Array
    prices: Prices


def best_vertex(polytope: Polytope, scores: Array) -> Vertex | None:
    """A point with the largest scores · counts, or None once prices have proved the polytope empty."""
    if (polytope.least > polytope.most).any() or (polytope.lower > polytope.upper).any():
        return None
    vertex, violation = _sift(polytope, scores, penalty=1e4)
    if violation > 1e-10:
        nearest, violation = _sift(polytope, np.zeros(len(scores)), penalty=1)
        if violation > 1e-10 and nearest.prices.ceiling < -1e-11:
            return None
        vertex, _ = _sift(polytope, scores, penalty=1e9)
    return vertex


def _sift(polytope: Polytope, scores: Array, penalty: float) -> tuple[Vertex, float]:
    """Maximise the scores less `penalty` times the rows' violation. Returns the violation too."""
    room = polytope.most - polytope.least
    spent = polytope.matrix @ polytope.least
    row_sizes = np.array([np.abs(row * room).max() for row in polytope.matrix])
    row_sizes = np.where(row_sizes > 0, row_sizes, np.where(spent, np.abs(spent), 1))
    worth = np.abs(scores * room).max() or 1.0
    plain = polytope if scores.any() else replace(polytope, main=None)  # there a proof needs the duals as they are
    prices = plain.price(scores, np.zeros(len(spent)))
    columns = top(prices.reduced, COLUMNS)
    while True:
        shares, duals, violation = _solve(
            scores[columns] * room[columns] / worth,
            polytope.matrix[:, columns] * room[columns] / row_sizes[:, None],
            (polytope.lower - spent) / row_sizes,
            (polytope.upper - spent) / row_sizes,
            penalty,
        )
        duals = duals * worth / row_sizes
        gains = (scores - duals @ polytope.matrix) * room / worth
        gains[columns] = 0
        entering = top(gains, len(columns))
        entering = entering[gains[entering] > 1e-11]
        if not len(entering):
            counts = np.array(polytope.least)
            counts[columns] += shares.clip(0, 1) * room[columns]
            return Vertex(counts, plain.price(scores, duals)), violation
        columns = np.concatenate([columns, entering])


def _solve(gains: Array, matrix: Array, lower: Array, upper: Array, penalty: float) -> tuple[Array, Array, float]:
    """Shares between 0 and 1, the rows' duals and their summed violation."""
    rows, size = matrix.shape
    if not rows:
        return (gains > 0).astype(float), np.zeros(0), 0.0
    entries = np.vstack([matrix.T, np.eye(rows), -np.eye(rows)])
    column, row = entries.nonzero()
    solver = highspy.Highs()
    options = {"output_flag": False, "presolve": "off", "small_matrix_value": 1e-12}
    for name, value in (options | {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}).items():
        solver.setOptionValue(name, value)
    nothing = np.zeros(0, dtype=np.int32)
    solver.addRows(rows, lower.clip(max=1e15), upper.clip(min=-1e15), 0, nothing, nothing, np.zeros(0))
    solver.addCols(
        len(entries),
        np.append(-gains, np.full(2 * rows, penalty)),
        np.zeros(len(entries)),
        np.append(np.ones(size), np.full(2 * rows, np.inf)),
        len(row),
        column.searchsorted(np.arange(len(entries))).astype(np.int32),
        row.astype(np.int32),
        entries[column, row],
    )
    solver.run()
    solution = solver.getSolution()
    if not (solution.value_valid and solution.dual_valid):
        raise SolverFailed("HiGHS could not solve a linear program on the constraints. Check them for extreme numbers.")
    values = np.array(solution.col_value)
    return values[:size], -np.array(solution.row_dual), values[size:].sum()
