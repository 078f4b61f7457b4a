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

    Example:
        ```python
        assert bd.two_level_design(4800).big_runs == 291
        ```
    """
    return two_level_model(budget, runs, smallest=smallest, target=target).solve()


class TwoLevelLimit(NamedTuple):
    """The best design for the slope as the budget B grows, with cost counted in smallest runs."""

    runs_per_budget: float
    big_share: float
    big_cost: float
    precision_per_budget: float


def two_level_limit() -> TwoLevelLimit:
    """With W = W₀(1/e), Lambert's function: n = WB, k/n = W/(1 + W), a big run costs 1/W², precision 4W²B."""
    from scipy.special import lambertw

    w = float(lambertw(math.exp(-1)).real)
    return TwoLevelLimit(w, w / (1 + w), 1 / w**2, 4 * w**2)
