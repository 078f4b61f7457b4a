"""The (n, k) problem as a Pyomo model: of n runs, n − k are as small as allowed and k share the rest of the budget.

The model covers all pairs (n, k) with boxes, has one binary for each, and minimises a lower bound on the variance in
the chosen box. The best pair is a box of its own, with its exact variance. If the user's constraints rule that pair
out, the bound is refined: the same constraints are solved against a plane below the variance, in ever smaller boxes.
`solve` takes the boxes one at a time, best first, which is many times faster than leaving that choice to the solver.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.core as pyo

from budgetdoe.builders.plumbing.milp import Milp
from budgetdoe.builders.plumbing.pair_bounds import REAL, PairVariance, single
from budgetdoe.errors import Infeasible, InputError, SolverFailed
from budgetdoe.inputs import Array, number, whole

GAP = 1e-12  # refinement stops when no box can lower the variance by this share
MAX_SOLVES = 5000
MAX_RUNS = 10**12


@dataclass(frozen=True)
class TwoLevelDesign:
    """`big_runs` of the `runs` cost `big_cost` each, and the others `small_cost`.

    `precision` is σ² over the variance of the slope, or of the line at the target. No pair (n, k) that meets the
    constraints has a precision above `precision / efficiency_bound`. That is its `scope`: a design with other
    costs can be better, as `classical.best_under_sum` finds for some targets.
    """

    runs: int
    big_runs: int
    small_cost: float
    big_cost: float
    precision: float
    efficiency_bound: float
    scope: str = "designs with equal big runs and the rest at the smallest cost"

    @property
    def costs(self) -> Array:
        """The cost of each run."""
        return np.repeat([self.small_cost, self.big_cost], [self.runs - self.big_runs, self.big_runs])


def two_level_model(
    budget: float,
    runs: int | None = None,
    *,
    smallest: float = 1.0,
    target: float | None = None,
    solver: str | None = None,
) -> TwoLevelModel:
    """The unsolved (n, k) model for a line in log compute, with n fixed at `runs` or free.

    `budget`, the `smallest` run and the `target` are costs in one unit. Without a target the aim is the slope.
    """
    budget, runs, smallest, target = checked_budget(budget, runs, smallest, target)
    most = runs or math.ceil(budget / smallest) - 1
    if most > MAX_RUNS:
        raise InputError(
            f"the design could have {most:.3g} runs, and the limit is {MAX_RUNS:.0e}. "
            "Give `smallest`, the cost of the smallest run in the budget's unit, or fewer `runs`."
        )
    return TwoLevelModel(budget, (runs or 2, most), smallest, target, solver)


def checked_budget(
    budget: float, runs: int | None, smallest: float, target: float | None
) -> tuple[float, int | None, float, float | None]:
    """The arguments of a problem about a line in log compute, if they leave room for one."""
    smallest, budget = number(smallest, "smallest", above=0), number(budget, "budget", above=0)
    runs = None if runs is None else whole(runs, "runs", at_least=2)
    target = None if target is None else number(target, "target (a cost, like the smallest run's)", above=smallest)
    fewest = runs or 2
    if number(budget / smallest, "budget / smallest") <= fewest:
        raise Infeasible(
            f"{fewest} runs of the smallest size cost {fewest * smallest:g}, so a budget of {budget:g} leaves nothing "
            "for a bigger one. Raise the budget, or ask for fewer or smaller runs."
        )
    return budget, runs, smallest, target


class TwoLevelModel:
    """A Pyomo `model` with integer variables `n` and `k`. Add linear constraints and variables, then `solve`."""

    def __init__(
        self, budget: float, runs: tuple[int, int], smallest: float, target: float | None, solver: str | None
    ) -> None:
        self._budget, self._smallest = budget, smallest
        # A slope needs a small run, but a target can be measured where it stands.
        variance = PairVariance(budget / smallest, target and math.log(target / smallest), int(target is None))
        self._variance = variance
        self.model = model = pyo.ConcreteModel("two_level")
        self.n = model.n = pyo.Var(domain=pyo.Integers, bounds=runs)
        self.k = model.k = pyo.Var(domain=pyo.Integers, bounds=(1, runs[1]))
        model.small_runs = pyo.Constraint(expr=model.n - model.k >= variance.fewest_small)
        self._milp = Milp(model, solver)

        self._everything = variance.box(*runs, 1, runs[1])
        self._best, boxes = variance.cover(self._everything)
        floors = variance.floor(boxes)
        self._floor = floors.min()
        # The best pair comes first and wins ties. Its variance is the unit, and its excess is zero.
        boxes = np.vstack([np.repeat(self._best, 2), boxes]).astype(float)
        excess = np.append(0, np.clip(floors / variance.at(*self._best) - 1, 1e-9, 10)).astype(float)
        model.boxes = block = pyo.Block()
        block.chosen = pyo.Var(range(len(boxes)), domain=pyo.Binary)

        def of_chosen(values: Array) -> Any:
            return pyo.sum_product(values.tolist(), block.chosen, index=range(len(boxes)))

        block.one = pyo.Constraint(expr=pyo.sum_product(block.chosen) == 1)
        block.fewest = pyo.Constraint(expr=model.n >= of_chosen(boxes[:, 0]))
        block.most = pyo.Constraint(expr=model.n <= of_chosen(boxes[:, 1]))
        block.fewest_big = pyo.Constraint(expr=model.k >= of_chosen(boxes[:, 2]))
        block.most_big = pyo.Constraint(expr=model.k <= of_chosen(boxes[:, 3]))
        block.excess = pyo.Objective(expr=of_chosen(excess))

    def solve(self) -> TwoLevelDesign:
        """The best design that meets every constraint on `model`. The variables are left at their values for it."""
        with self._one_box_at_a_time():
            pair, floor = self._best, self._floor
            if self._lowest(np.repeat(pair, 2), 0, 0) is None:
                pair, floor = self._refine()
                self._lowest(np.repeat(pair, 2), 0, 0)
        n, k, variance = int(pair[0]), int(pair[1]), self._variance.at(*pair)
        big = float(self._smallest * np.exp(self._variance.log_cost(*pair)))
        while (n - k) * self._smallest + k * big > self._budget:
            big -= 2 * math.ulp(self._budget) / k
        return TwoLevelDesign(n, k, self._smallest, big, float(1 / variance), min(1.0, float(floor / variance)))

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
        block, (n0, n1, k0, k1) = self.model.box, map(int, box)
        block.runs.set_value((n0, self.n, n1))
        block.big_runs.set_value((k0, self.k, k1))
        block.small_runs.set_value(self.n - self.k >= int(k0 > self._variance.most_at_target))
        block.plane.set_value(float(by_n) * self.n + float(by_k) * self.k)
        outcome = self._milp.solve(gap=0)
        if outcome.interrupted:
            raise KeyboardInterrupt
        if not (outcome.found or outcome.infeasible):
            raise SolverFailed("no answer of the solver met the constraints exactly. Give them less extreme numbers.")
        return np.array([self.n.value, self.k.value], dtype=REAL) if outcome.found else None

    @contextmanager
    def _one_box_at_a_time(self) -> Iterator[None]:
        """Stand a single box, with a plane as the objective, in for the choice among boxes."""
        self.model.boxes.deactivate()
        self.model.box = block = pyo.Block()
        block.runs, block.big_runs, block.small_runs = (pyo.Constraint(expr=self.n >= 0) for _ in range(3))
        block.plane = pyo.Objective(expr=0)
        try:
            yield
        finally:
            self.model.del_component(block)
            self.model.boxes.activate()
