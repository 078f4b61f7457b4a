"""A line in log compute, y = w₁ + w₂c with c = log(cost / smallest), and its best designs under three budgets.

Every argument is a cost, in one unit. Without a `target` a design is best for the slope; with one, for the line's
height there. The intercept is the target `smallest`. Variances are in units of σ².
"""

from __future__ import annotations

import math
import sys

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import Infeasible, InputError
from budgetdoe.inputs import finite, number, per_row, positive, whole


class LineDesign:
    """Runs for a line in log compute, with the variances that they give in units of the noise variance.

    The line is y = w₁ + w₂c, where c = log(cost / smallest). Whatever the runs leave undetermined has infinite
    variance.

    Args:
        costs: What a run costs, at each level.
        counts: The number of runs at each level.
        smallest: The cost at which the intercept w₁ is taken.

    Attributes:
        costs: The levels that have runs.
        counts: Their numbers of runs.
        runs: The number of runs in all.

    Examples:
        >>> design = bd.classical.LineDesign([1, 100], [5, 5])
        >>> round(design.intercept_variance, 4), round(design.slope_variance, 4), round(design.covariance, 4)
        (0.2, 0.0189, -0.0434)
        >>> round(design.variance_at(10_000), 4)
        1.0
    """

    def __init__(self, costs: ArrayLike, counts: ArrayLike = 1, *, smallest: float = 1.0) -> None:
        costs = positive(finite(costs, "costs", ndim=1), "costs")
        counts = positive(per_row(counts, len(costs), "counts"), "counts", or_zero=True)
        if not counts.any():
            raise InputError("the design has no runs. Give at least one cost with a positive count.")
        self.costs, self.counts = costs[counts > 0], counts[counts > 0]
        self.smallest = number(smallest, "smallest", above=0)
        self.runs = float(self.counts.sum())
        c = np.log(self.costs / self.smallest)
        self._mean = float(c[0] + self.counts @ (c - c[0]) / self.runs)  # exact if there is one level
        self._spread = float(self.counts @ (c - self._mean) ** 2)  # S/n, without the cancellation in nΣc² − (Σc)²

    def __repr__(self) -> str:
        levels = (f"{count:g} at {cost:g}" for count, cost in zip(self.counts, self.costs, strict=True))
        return f"LineDesign({', '.join(levels)})"

    @property
    def slope_variance(self) -> float:
        """The variance of the slope w₂."""
        return 1 / self._spread if self._spread else math.inf

    @property
    def intercept_variance(self) -> float:
        """The variance of the intercept w₁, which is the line's height at the cost `smallest`."""
        return self.variance_at(self.smallest)

    @property
    def covariance(self) -> float:
        """The covariance of the intercept and the slope."""
        return -self._mean * self.slope_variance if self._mean else 0.0

    def variance_at(self, target: float) -> float:
        """How well the line's height is known at some cost.

        Args:
            target: The cost of the run to forecast.

        Returns:
            The variance 1/n + (T − mean c)² Var w₂, where T = log(target / smallest).
        """
        distance = float(np.log(number(target, "target", above=0) / self.smallest)) - self._mean
        return 1 / self.runs + (distance**2 * self.slope_variance if abs(distance) > 1e-13 else 0)


def best_under_cap(largest: float, runs: int, *, smallest: float = 1.0, target: float | None = None) -> LineDesign:
    """The best `runs` runs with no cost above `largest`, whose log is B.

    For the slope, half go at each end. For a target T beyond the cap, a share T/(2T − B) goes at the cap.

    Args:
        largest: The cost of the largest run.
        runs: Their number.
        smallest: The cost of the smallest run.
        target: The cost of the run to forecast. Without one, the aim is the slope.

    Returns:
        A `LineDesign`.

    Examples:
        >>> bd.classical.best_under_cap(100, runs=12)
        LineDesign(6 at 1, 6 at 100)
        >>> bd.classical.best_under_cap(100, runs=12, target=10_000)
        LineDesign(4 at 1, 8 at 100)
    """
    smallest, runs = number(smallest, "smallest", above=0), whole(runs, "runs", at_least=2)
    largest = number(largest, "largest", above=smallest)
    if target is None:
        return _two_ends(smallest, largest, runs, runs // 2)
    goal = number(target, "target", at_least=smallest)
    if goal <= largest:
        return LineDesign([goal], runs, smallest=smallest)
    ideal = math.floor(runs / (2 - math.log(largest / smallest) / math.log(goal / smallest)))
    designs = (_two_ends(smallest, largest, runs, min(big, runs - 1)) for big in (ideal, ideal + 1))
    return min(designs, key=lambda design: design.variance_at(goal))


def best_under_log_sum(total: float, runs: int, *, smallest: float = 1.0) -> LineDesign:
    """The best `runs` runs with Σ log(cost / smallest) equal to `total`: one run takes all of it.

    The sum fixes the mean of c, so this design, which has the widest spread, is best for the slope and every target.

    Args:
        total: The sum.
        runs: The number of runs.
        smallest: The cost of the smallest run.

    Returns:
        A `LineDesign`.

    Examples:
        >>> bd.classical.best_under_log_sum(3, runs=10)
        LineDesign(9 at 1, 1 at 20.0855)
    """
    smallest, runs = number(smallest, "smallest", above=0), whole(runs, "runs", at_least=2)
    total = number(total, "total", above=0)
    if total + max(math.log(smallest), 0) >= math.log(sys.float_info.max):
        raise InputError(
            f"total is a sum of natural logarithms, and e^{total:g} overflows. For a sum of costs, use best_under_sum."
        )
    return _two_ends(smallest, smallest * math.exp(total), runs, 1)


def best_under_sum(
    budget: float, runs: int | None = None, *, smallest: float = 1.0, target: float | None = None
) -> LineDesign:
    """The best runs found whose costs add up to at most `budget`, with their number fixed or free.

    This is `two_level_design`, except that for a target one small run may be made bigger, where that helps.
    Neither is proved best among all costs. `builders.free_cost_model` can prove a given case.

    Args:
        budget: What all the runs may cost.
        runs: Their number, which by default is free.
        smallest: The cost of the smallest run.
        target: The cost of the run to forecast. Without one, the aim is the slope.

    Returns:
        A `LineDesign`.

    Examples:
        >>> bd.classical.best_under_sum(48, runs=10)
        LineDesign(7 at 1, 3 at 13.6667)
        >>> bd.classical.best_under_sum(99, runs=10, target=10).counts.tolist()
        [1.0, 9.0]
    """
    from budgetdoe.classical.two_level import two_level_design

    smallest, budget = number(smallest, "smallest", above=0), number(budget, "budget", above=0)
    if target is not None and number(target, "target", at_least=smallest) == smallest:
        if runs is None:
            count = max(1, math.floor(number(budget / smallest, "budget / smallest")))
        else:
            count = whole(runs, "runs", at_least=1)
        if count * smallest > budget * (1 + 1e-15):
            raise Infeasible(f"{count} runs cost at least {count * smallest:g}. Raise the budget, or ask for fewer.")
        return LineDesign([smallest], count, smallest=smallest)
    pair = two_level_design(budget, runs, smallest=smallest, target=target)
    designs = [_two_ends(smallest, pair.big_cost, pair.runs, pair.big_runs)]
    if target is None:
        return designs[0]
    shapes = {(pair.runs + more, pair.big_runs + big) for more in ((0,) if runs else (-1, 0, 1)) for big in (-1, 0, 1)}
    designs += [_one_lifted(budget, smallest, target, n, k) for n, k in sorted(shapes) if 0 < k < n < budget / smallest]
    best = min(designs, key=lambda design: design.variance_at(target))
    return best if best.variance_at(target) * pair.precision < 1 - 1e-9 else designs[0]


def _two_ends(smallest: float, largest: float, runs: int, big: int) -> LineDesign:
    return LineDesign([smallest, largest], [runs - big, big], smallest=smallest)


def _one_lifted(budget: float, smallest: float, target: float, runs: int, big: int) -> LineDesign:
    """The best design for the target with `big` equal runs, one cheaper run of any cost, and the rest smallest."""
    from scipy.optimize import minimize_scalar

    shared = (budget - (runs - big - 1) * smallest) * (1 - 1e-15)

    def design(c: float) -> LineDesign:
        lifted = smallest * math.exp(c)
        return LineDesign([smallest, lifted, (shared - lifted) / big], [runs - big - 1, 1, big], smallest=smallest)

    bounds = 0, max(0, math.log(shared / (big + 1) / smallest))
    return design(minimize_scalar(lambda c: design(c).variance_at(target), bounds=bounds, options={"xatol": 1e-9}).x)
