"""Linear programs over the polytope, on HiGHS, with columns brought in as their prices call for them."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import highspy
import numpy as np

from budgetdoe.backends.threads import apart
from budgetdoe.compiled.polytope import Polytope, Prices, top
from budgetdoe.errors import SolverFailed
from budgetdoe.inputs import Array
from budgetdoe.problem.matrices import Matrix, nonzeros, row_sizes

FIRST_COLUMNS = 500  # in the first LP, besides a few for each row
TOLERANCE = 1e-10  # on rows and gains that are scaled to 1
PENALTY = 1e4  # for each unit by which a row is broken; with gains of at most 1, that seldom pays
LAST_PENALTY = 1e9  # for when it does
LARGEST_LIMIT = 1e15  # HiGHS reads a limit near 1e20 as none
OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE,
}


class Vertex(NamedTuple):
    counts: Array
    prices: Prices


def best_vertex(polytope: Polytope, scores: Array) -> Vertex | None:
    """A point with the largest scores · counts, or None once prices have proved the polytope empty."""
    if (polytope.least > polytope.most).any() or (polytope.lower > polytope.upper).any():
        return None
    vertex, violation = _sift(polytope, scores, PENALTY)
    if violation > TOLERANCE:
        nearest, violation = _sift(polytope, np.zeros(len(scores)), penalty=1)
        if violation > TOLERANCE and nearest.prices.ceiling < -TOLERANCE / 10:
            return None
        vertex, _ = _sift(polytope, scores, LAST_PENALTY)
    return vertex


def most_runs(polytope: Polytope) -> float:
    """No design in whole runs has more than this many."""
    ones = np.ones(len(polytope.most))
    if polytope.main is not None and len(polytope.lower) == 1:
        return np.floor(polytope.price(ones, np.zeros(1)).ceiling + 1e-6)
    vertex = best_vertex(polytope, ones)
    return np.floor(vertex.prices.ceiling + 1e-6) if vertex else np.inf


def _sift(polytope: Polytope, scores: Array, penalty: float) -> tuple[Vertex, float]:
    """Maximise the scores less `penalty` times the rows' violation. Returns the violation too."""
    room = polytope.most - polytope.least
    spent = polytope.matrix @ polytope.least
    sizes = row_sizes(polytope.matrix * room)
    sizes = np.where(sizes > 0, sizes, np.where(spent, np.abs(spent), 1))
    worth = np.abs(scores * room).max() or 1.0
    plain = polytope if scores.any() else replace(polytope, main=None)  # there a proof needs the duals as they are
    prices = plain.price(scores, np.zeros(len(spent)))
    columns = top(prices.reduced, FIRST_COLUMNS + 4 * len(spent))
    while True:
        shares, duals, violation = _solve(
            scores[columns] * room[columns] / worth,
            polytope.matrix[:, columns] * room[columns] / sizes[:, None],
            (polytope.lower - spent) / sizes,
            (polytope.upper - spent) / sizes,
            penalty,
        )
        duals = duals * worth / sizes
        gains = (scores - duals @ polytope.matrix) * room / worth
        gains[columns] = 0
        entering = top(gains, len(columns))
        entering = entering[gains[entering] > TOLERANCE / 10]
        if not len(entering):
            counts = np.array(polytope.least)
            counts[columns] += shares.clip(0, 1) * room[columns]
            return Vertex(counts, plain.price(scores, duals)), violation
        columns = np.concatenate([columns, entering])


def _solve(gains: Array, matrix: Matrix, lower: Array, upper: Array, penalty: float) -> tuple[Array, Array, float]:
    """Shares between 0 and 1, the rows' duals and their summed violation."""
    height, width = matrix.shape
    if not height:
        return (gains > 0).astype(float), np.zeros(0), 0.0
    columns, rows, entries = nonzeros(matrix.T)
    elastic = np.arange(2 * height)  # a column for breaking each row on either side
    columns = np.append(columns, width + elastic)
    rows = np.append(rows, elastic % height)
    entries = np.append(entries, np.where(elastic < height, 1.0, -1.0))
    costs = np.append(-gains, np.full(len(elastic), penalty))
    most = np.append(np.ones(width), np.full(len(elastic), np.inf))
    starts = columns.searchsorted(np.arange(len(costs))).astype(np.int32)

    solver = highspy.Highs()
    for name, value in OPTIONS.items():
        solver.setOptionValue(name, value)
    nothing = np.zeros(0, dtype=np.int32)
    limits = lower.clip(max=LARGEST_LIMIT), upper.clip(min=-LARGEST_LIMIT)
    solver.addRows(height, *limits, 0, nothing, nothing, np.zeros(0))
    solver.addCols(len(costs), costs, np.zeros(len(costs)), most, len(rows), starts, rows.astype(np.int32), entries)
    apart(solver.run)
    solution = solver.getSolution()
    if not (solution.value_valid and solution.dual_valid):
        raise SolverFailed("HiGHS could not solve a linear program on the constraints. Check them for extreme numbers.")
    values = np.array(solution.col_value)
    return values[:width], -np.array(solution.row_dual), values[width:].sum()
