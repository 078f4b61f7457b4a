"""Runs laid out by rule: the default candidates, and the ladder and isoFLOP grid that a plan is compared with."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.scaling import tables
from budgetdoe.scaling.costs import Pricing

SIZES = np.outer(10.0 ** np.arange(6, 13), [1, 2, 3.5, 6]).ravel()[3:]  # 6M, 10M, 20M, 35M, 60M, 100M, ...
RATIOS = (5.0, 160.0)  # tokens a parameter

Layout = Callable[[float, float], pd.DataFrame]


def grid(sizes: Array, ratios: Array) -> pd.DataFrame:
    if len(sizes) * len(ratios) > tables.MAX_ROWS:
        raise InputError(f"{len(sizes):,} sizes make more than the limit of {tables.MAX_ROWS:,} runs. Give fewer.")
    params = np.repeat(sizes, len(ratios))
    tokens = params * np.tile(ratios, len(sizes))
    return pd.DataFrame(
        {"params": params, "tokens": tokens, "flops": tables.FLOPS_PER_PARAMETER_AND_TOKEN * params * tokens}
    )


def round_ratios(low: float, high: float, *seeds: float) -> Array:
    """Both ends, and the doublings and halvings of `seeds` that lie between them."""
    steps = np.outer(2.0 ** np.arange(-10, 20), seeds).ravel()
    return np.unique([low, *steps[(steps > 1.2 * low) & (steps < high / 1.2)], high])


def ladder(low: float, high: float) -> pd.DataFrame:
    """Four sizes, equally spaced on a log scale, each at 10, 20, 40 and 80 tokens a parameter."""
    return grid(tables.split(np.geomspace(low, high, 4))["params"], np.array([20.0, 10, 40, 80]))


def isoflop(low: float, high: float, ratios: tuple[float, ...] = (20, 10, 40, 5, 80)) -> pd.DataFrame:
    """Four amounts of compute, equally spaced on a log scale, each spent at these tokens a parameter."""
    runs = tables.split(np.geomspace(low, high, 4)[:, None], np.array(ratios, dtype=float))
    return pd.DataFrame({name: values.ravel() for name, values in runs.items()})


def nearest(wanted: pd.DataFrame, candidates: pd.DataFrame) -> pd.DataFrame:
    """For each wanted run, the nearest candidate that is still free."""
    axes = ["params", "tokens"] if "params" in candidates and "tokens" in candidates else ["flops"]
    places = np.log(candidates[axes].to_numpy(float))
    chosen: list[int] = []
    for place in np.log(wanted[axes].to_numpy())[: len(candidates)]:
        distance = ((places - place) ** 2).sum(axis=1)
        distance[chosen] = np.inf
        chosen.append(distance.argmin())
    return candidates.iloc[np.sort(chosen)]


def within(layout: Layout, candidates: pd.DataFrame, pricing: Pricing, budget: float, *, listed: bool) -> pd.DataFrame:
    """The layout from the cheapest candidate up to as high as the budget allows; on the candidates, if `listed`.

    If even its lowest form costs too much, it loses its dearest runs.
    """

    def laid_out(top: float) -> pd.DataFrame:
        runs = layout(low, np.exp(top))
        return nearest(runs, candidates) if listed else pricing.with_trunks(runs)

    low = float(candidates["flops"].min())
    below, above = np.log(low), np.log(candidates["flops"].max() * 4)
    best = laid_out(below)
    for _ in range(10):
        middle = (below + above) / 2
        runs = laid_out(middle)
        below, above, best = (middle, above, runs) if pricing.total(runs) <= budget else (below, middle, best)
    while len(best) > 1 and pricing.total(best) > budget:
        best = best.iloc[np.sort(pricing.alone(best).argsort()[:-1])]
    return best
