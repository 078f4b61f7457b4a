"""The best pair (n, k) under linear constraints, by boxes of pairs and a plane below the variance in each.

The variance is not convex, so tangents alone would cut off the optimum. If the constraints rule out the best pair of
all, they are solved against those planes, in ever smaller boxes, best box first.
"""

from __future__ import annotations

import heapq
import math
from dataclasses import replace

import numpy as np

from budgetdoe.accelerators.pair_bounds import REAL, PairVariance, single
from budgetdoe.backends.highs import Limits
from budgetdoe.backends.matrix_form import MatrixForm, placed
from budgetdoe.backends.mixed_integer import solve_checked
from budgetdoe.errors import Infeasible, SolverFailed
from budgetdoe.inputs import Array

GAP = 1e-12  # refinement stops when no box can lower the variance by this share
MAX_SOLVES = 5000


class PairSearch:
    """`form` holds the linear constraints, and n and k are its `columns`. `x` is the latest solver's answer."""

    def __init__(self, form: MatrixForm, columns: Array, variance: PairVariance, solver: str | None) -> None:
        self._form = form
        self._columns = columns
        self._variance = variance
        self._solver = solver
        self.x = np.zeros(0)

    def best(self, runs: tuple[int, int]) -> tuple[Array, float]:
        """The best admissible pair with n in this range, and a lower bound on its variance."""
        self._everything = self._variance.box(*runs, 1, runs[1])
        self._best, boxes = self._variance.cover(self._everything)
        self._floor = self._variance.floor(boxes).min()
        pair, floor = self._best, self._floor
        if self._lowest(np.repeat(pair, 2), 0, 0) is None:
            pair, floor = self._refine()
            self._lowest(np.repeat(pair, 2), 0, 0)
        return pair, floor

    def _refine(self) -> tuple[Array, float]:
        """Best-first search over boxes. Returns the best admissible pair and a lower bound on its variance."""
        directions = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1)]
        extremes = [self._lowest(self._everything[0], *direction) for direction in directions]
        if any(pair is None for pair in extremes):
            raise Infeasible("no pair (n, k) within the budget meets the constraints on the model. Loosen one of them.")
        n, k = np.array(extremes).T
        variance = replace(self._variance, fewest_small=int(min(n - k)), most_small=max(n - k))
        queue = [(0.0, tuple(variance.box(n.min(), n.max(), k.min(), k.max())[0]))]
        best, least = self._best, math.inf
        for _ in range(MAX_SOLVES):
            if not queue or queue[0][0] >= least * (1 - GAP):
                break
            box = np.array([heapq.heappop(queue)[1]])
            height, *slopes = (part[0] for part in variance.plane(box))
            pair = self._lowest(box[0], *slopes)
            if pair is None:
                continue
            if variance.at(*pair) < least:
                best, least = pair, float(variance.at(*pair))
            if not single(box)[0]:
                halves = variance.halves(box)
                floors = np.maximum(variance.floor(halves), height + (pair - box[0, [0, 2]]) @ slopes)
                for floor, half in zip(floors, halves, strict=True):
                    heapq.heappush(queue, (float(floor), tuple(half)))
        if math.isinf(least):
            raise Infeasible("the constraints allow no small run, and too many runs to make at the target. Loosen one.")
        return best, max(self._floor, min(least, queue[0][0] if queue else math.inf))

    def _lowest(self, box: Array, by_n: float, by_k: float) -> Array | None:
        """The pair in a box that meets the constraints and is lowest on a plane with these slopes, if there is one."""
        form, columns = self._form, self._columns
        least = np.maximum(form.least[columns], box[[0, 2]].astype(float))
        most = np.minimum(form.most[columns], box[[1, 3]].astype(float))
        form = replace(form, costs=0 * form.costs).changed_at(columns, least=least, most=most, costs=[by_n, by_k])
        fewest_small = int(box[2] > self._variance.most_at_target)
        form = form.with_rows(placed([[1.0, -1.0]], columns, form.width), lower=fewest_small)
        answer = solve_checked(form, Limits(), solver=self._solver)
        if answer.values is None and not answer.infeasible:
            raise SolverFailed("no answer of the solver met the constraints exactly. Give them less extreme numbers.")
        if answer.values is None:
            return None
        self.x = answer.values
        return answer.values[columns].astype(REAL)
