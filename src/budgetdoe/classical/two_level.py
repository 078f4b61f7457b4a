"""The best two-level design under a sum of compute, and its law for large budgets."""

from __future__ import annotations

import math
from typing import NamedTuple

from budgetdoe.builders.two_level import TwoLevelDesign as TwoLevelDesign
from budgetdoe.builders.two_level import two_level_model


def two_level_design(
    budget: float, runs: int | None = None, *, smallest: float = 1.0, target: float | None = None
) -> TwoLevelDesign:
    """The best n and k, where n − k runs cost `smallest` and k share the rest of the `budget`.

    The aim is the slope of a line in log compute or, given the cost of a `target` run, the forecast there. Only pairs
    (n, k) are compared: for a target, a small run above `smallest` can do better (see `best_under_sum`).
    To constrain n or k, use `builders.two_level_model`.

    Args:
        budget: What all the runs may cost.
        runs: n, which by default is free.
        smallest: The cost of the smallest run.
        target: The cost of the run to forecast.

    Returns:
        A `TwoLevelDesign`.

    Examples:
        >>> design = bd.two_level_design(4800)
        >>> design.runs, design.big_runs, round(design.big_cost, 1)
        (1336, 291, 12.9)
    """
    return two_level_model(budget, runs, smallest=smallest, target=target).solve()


class TwoLevelLimit(NamedTuple):
    """The best design for the slope as the budget B grows, with cost counted in smallest runs.

    Attributes:
        runs_per_budget: The number of runs over B.
        big_share: The share of the runs that are big.
        big_cost: The cost of a big run.
        precision_per_budget: The precision of the slope over B.

    Examples:
        >>> limit = bd.classical.two_level_limit()
        >>> round(4800 * limit.runs_per_budget), round(limit.big_cost, 1)
        (1337, 12.9)
    """

    runs_per_budget: float
    big_share: float
    big_cost: float
    precision_per_budget: float


def two_level_limit() -> TwoLevelLimit:
    """The law that the best two-level design for the slope follows as the budget B grows.

    With W = W₀(1/e), Lambert's function, there are WB runs, of which a share W/(1 + W) are big and cost 1/W² each.
    The precision is 4W²B.

    Returns:
        A `TwoLevelLimit`.

    Examples:
        >>> [round(value, 3) for value in bd.classical.two_level_limit()]
        [0.278, 0.218, 12.896, 0.31]
    """
    from scipy.special import lambertw

    w = float(lambertw(math.exp(-1)).real)
    return TwoLevelLimit(w, w / (1 + w), 1 / w**2, 4 * w**2)
