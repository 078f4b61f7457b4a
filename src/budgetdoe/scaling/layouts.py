"""Runs laid out by rule: the default candidates, and the ladder and isoFLOP grid that a plan is compared with."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.scaling import tables
from budgetdoe.scaling.costs import Pricing
from budgetdoe.scaling.tables import Compute

ROUND_STEPS = [1, 2, 3.5, 6]
SIZES = np.outer(10.0 ** np.arange(6, 13), ROUND_STEPS).ravel()[3:]  # 6M, 10M, 20M, 35M, 60M, 100M, ...
RATIOS = (5.0, 160.0)  # tokens a parameter
SPENT = 0.98  # of a budget, beyond which a layout is not topped up

Layout = Callable[[float, float], pd.DataFrame]  # from its least and its greatest amount


def grid(compute: Compute, sizes: Array, ratios: Array) -> pd.DataFrame:
    if len(sizes) * len(ratios) > tables.MAX_ROWS:
        raise InputError(f"{len(sizes):,} sizes make more than the limit of {tables.MAX_ROWS:,} runs. Give fewer.")
    params = np.repeat(sizes, len(ratios))
    tokens = params * np.tile(ratios, len(sizes))
    return pd.DataFrame({"params": params, "tokens": tokens, "flops": compute.per_token(params) * tokens})


def round_ratios(low: float, high: float, *seeds: float) -> Array:
    """Both ends, and the doublings and halvings of `seeds` that lie between them."""
    steps = np.outer(2.0 ** np.arange(-10, 20), seeds).ravel()
    return np.unique([low, *steps[(steps > 1.2 * low) & (steps < high / 1.2)], high])


def round_amounts(largest: float) -> Array:
    """Round numbers in the twelve decades up to `largest`, and none below 1 unless `largest` is small."""
    decades = 10.0 ** (np.floor(np.log10(largest)) - np.arange(12))
    amounts = np.sort(np.outer(decades, [1, 1.5, 2, 3, 4, 5, 7]).ravel())
    return amounts[(amounts <= largest) & ((amounts % 1 == 0) | (largest < 100))]


def rungs(x: str, low: float, high: float) -> pd.DataFrame:
    """Eight amounts, equally spaced on a log scale."""
    return pd.DataFrame({x: np.geomspace(low, high, 8)})


def ladder(compute: Compute, low: float, high: float) -> pd.DataFrame:
    """Four sizes, equally spaced on a log scale, each at 10, 20, 40 and 80 tokens a parameter."""
    return grid(compute, compute.split(np.geomspace(low, high, 4))["params"], np.array([20.0, 10, 40, 80]))


def isoflop(compute: Compute, low: float, high: float, ratios: tuple[float, ...] = (20, 10, 40, 5, 80)) -> pd.DataFrame:
    """Four amounts of compute, equally spaced on a log scale, each spent at these tokens a parameter."""
    runs = compute.split(np.geomspace(low, high, 4)[:, None], np.array(ratios, dtype=float))
    return pd.DataFrame({name: values.ravel() for name, values in runs.items()})


def within(
    layout: Layout, amount: str, candidates: pd.DataFrame, pricing: Pricing, budget: float, *, listed: bool
) -> pd.DataFrame:
    """The layout from the least candidate up to as high as the budget allows; on the candidates, if `listed`.

    If even its lowest form costs too much, it loses its dearest runs. On candidates it gains runs to spend the budget.
    """

    def laid_out(top: float) -> pd.DataFrame:
        runs = layout(low, np.exp(top))
        return candidates.iloc[_nearest(runs, candidates, amount)] if listed else pricing.with_trunks(runs)

    low = float(candidates[amount].min())
    below, above = np.log(low), np.log(candidates[amount].max() * 4)
    best = laid_out(below)
    for _ in range(10):
        middle = (below + above) / 2
        if pricing.total(runs := laid_out(middle)) <= budget:
            below, best = middle, runs
        else:
            above = middle
    while len(best) > 1 and pricing.total(best) > budget:
        best = best.iloc[np.sort(pricing.alone(best).argsort()[:-1])]
    return _topped_up(best, candidates, pricing, budget) if listed else best


def whole_grids(candidates: pd.DataFrame, scales: Sequence[str], pricing: Pricing, budget: float) -> pd.DataFrame:
    """Every candidate at the cheapest setting of the `scales`, then at the next, for as long as the budget lasts."""
    costs = pd.Series(pricing.alone(candidates), candidates.index)
    of_scale = costs.groupby([candidates[name] for name in scales if name in candidates]).transform("mean")
    order = of_scale.sample(frac=1, random_state=0).sort_values(kind="stable").index  # the last grid is cut at random
    return candidates.loc[order[: max(1, (costs[order].cumsum() <= budget).sum())]]


def _nearest(wanted: pd.DataFrame, candidates: pd.DataFrame, amount: str) -> Array:
    """For each wanted run, the position of the nearest candidate that is still free."""
    axes = ["params", "tokens"] if "params" in wanted and {"params", "tokens"} <= set(candidates) else [amount]
    places = np.log(candidates[axes].to_numpy(float))
    chosen: list[int] = []
    for place in np.log(wanted[axes].to_numpy())[: len(candidates)]:
        distance = ((places - place) ** 2).sum(axis=1)
        distance[chosen] = np.inf
        chosen.append(distance.argmin())
    return np.sort(chosen)


def _topped_up(runs: pd.DataFrame, candidates: pd.DataFrame, pricing: Pricing, budget: float) -> pd.DataFrame:
    """Add a candidate, or put one in a run's place, whichever spends most, until the budget is spent."""
    costs = pd.Series(pricing.alone(candidates), candidates.index)
    for _ in range(len(runs)):
        free, spent = costs.drop(runs.index), pricing.total(runs)
        gains = free.to_numpy() - np.append(0, costs[runs.index])[:, None]  # the first row drops no run
        gains[gains > budget - spent] = 0
        if spent >= SPENT * budget or not (gains > 0).any():
            break
        dropped, added = np.unravel_index(gains.argmax(), gains.shape)
        kept = runs.index.delete(dropped - 1) if dropped else runs.index
        if pricing.total(more := candidates.loc[sorted([*kept, free.index[added]])]) > budget:  # as trunks may make it
            break
        runs = more
    return runs
