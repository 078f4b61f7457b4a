"""Whether the values of training runs agree with the roles that their columns were given."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array

Sizes = Mapping[str, Array]

FLOPS_PER_PARAMETER_AND_TOKEN = 6
USUAL = {"params": 3e8, "tokens": 6e9}  # only to suggest the unit that a column may be in
USUAL_RATIO = 20  # tokens a parameter
# Each range is wider than any study that we know, and narrower than a slip of units makes one.
EVERY_RUN = {"params": (100, 1e13), "tokens": (1e3, 1e16)}
LEAST_MEDIAN = {"params": 1e3, "tokens": 1e4, "flops": 1e9}
EVERY_RATIO = (1e-4, 1e8)  # tokens a parameter
MEDIAN_RATIO = (0.1, 8e3)
CONFIRMED_RATIO = (0.1, np.inf)  # where the table's own flops agree with both counts, as in a study of tiny models
USUAL_HEIGHT = (0.75, 1.3)  # of a loss over `usual_loss`; a thousandfold slip in tokens about halves it
FLOPS_MULTIPLE = (1 / 300, 300)  # of 6ND: sparse experts lower it, and attention raises it
LOW_HEIGHT = 0.6  # counts in thousands put a study's losses below this height
LARGEST_IN_THOUSANDS = 5e5  # params of the smallest run: every sweep that we know starts below 1,000 times this
SAMPLE = 300  # runs, where pairs of them are compared


class Doubt(NamedTuple):
    """Why some sizes are not believed. They would be, if each were about its one of `factors` times as large."""

    factors: Mapping[str, float]
    reason: str


def usual_loss(params: Array, tokens: Array) -> Array:
    """The Chinchilla law, as Besiroglu et al. refitted it."""
    with np.errstate(all="ignore"):
        return 1.82 + 478 / params**0.347 + 2144 / tokens**0.367


def doubt_sizes(
    sizes: Sizes, derived: Collection[str], stated: Collection[str], loss: Array | None = None
) -> Doubt | None:
    """The first sign that params, tokens or flops are in some other unit, or are something else.

    Very few tokens a parameter are believed if the flops agree, and no `loss` so far speaks against them.
    """
    usable = np.all([np.isfinite(values) & (values > 0) for values in sizes.values()], axis=0)
    if not usable.any():
        return None
    counts = {role: sizes[role][usable] for role in LEAST_MEDIAN}
    ratio = counts["tokens"] / counts["params"]
    multiple = counts["flops"] / (FLOPS_PER_PARAMETER_AND_TOKEN * counts["params"] * counts["tokens"])
    doubts = []
    for role, limits in EVERY_RUN.items():
        if (odd := _outside(counts[role], limits, (LEAST_MEDIAN[role], np.inf))) is not None:
            doubts.append(Doubt({role: USUAL[role] / np.median(counts[role])}, f"a run would have {odd:.3g} {role}"))
    shortfall = USUAL_RATIO / np.median(ratio)  # of tokens beside params
    if (odd := _outside(multiple, FLOPS_MULTIPLE, FLOPS_MULTIPLE)) is not None:
        missing = np.median(multiple)  # which the two counts share so as to give the usual ratio
        shared = {"params": np.sqrt(missing / shortfall), "tokens": np.sqrt(missing * shortfall)}
        factors = {role: each for role, each in shared.items() if each > np.sqrt(1000)} or {"flops": 1 / missing}
        reason = f"a run's flops would be {odd:.3g} times 6 × params × tokens"
        doubts.append(Doubt(factors if odd > 1 else {"flops": 1 / missing}, reason))
    is_borne_out = loss is not None and _is_usual(loss[usable] / usual_loss(counts["params"], counts["tokens"]))
    typical = MEDIAN_RATIO if derived else EVERY_RATIO if is_borne_out else CONFIRMED_RATIO
    if (odd := _outside(ratio, EVERY_RATIO, typical)) is not None:
        factors = {"tokens": shortfall} if shortfall > 1 else {"params": 1 / shortfall}
        doubts.append(Doubt(factors, f"a run would have {odd:.3g} tokens for each parameter"))
    if derived and loss is not None and _suits_thousands(loss[usable], counts["params"], counts["tokens"]):
        reason = "the losses are low and flat, so either these are tiny models or both counts are in thousands"
        doubts.append(Doubt({"params": 1000, "tokens": 1000}, reason))
    for doubt in doubts:
        factors = {role: each for role, each in doubt.factors.items() if role not in derived}
        if len(factors) < len(doubt.factors):  # a derived count grows with the flops, and shrinks with the other
            factors["flops"] = np.prod(list(doubt.factors.values()))
        if not factors.keys() & set(stated):
            return Doubt(factors, doubt.reason)
    return None


def _suits_thousands(loss: Array, params: Array, tokens: Array) -> bool:
    """Whether the losses are far below `usual_loss`, and fall more as it does at a thousand times the counts.

    Easy text or another unit makes the losses of tiny models low too, but they still fall steeply.
    """
    rows = sampled(np.arange(len(loss)))
    loss = loss[rows]
    usual, larger = (usual_loss(unit * params[rows], unit * tokens[rows]) for unit in (1, 1000))
    if params.min() > LARGEST_IN_THOUSANDS or np.median(loss / usual) > LOW_HEIGHT:
        return False
    steepness = _steepness(loss, usual)
    return bool(steepness > 0 and steepness * _steepness(loss, larger) < 1)


def _steepness(loss: Array, usual: Array) -> float:
    """How many times as steeply as the `usual` loss it falls, on a log scale. NaN if the runs are all alike."""
    across, up = (np.log(values[:, None] / values) for values in (usual, loss))
    apart = across > 0.01
    return float(np.median(up[apart] / across[apart])) if apart.any() else np.nan


def _is_usual(heights: Array) -> bool:
    known = heights[np.isfinite(heights)]
    return not len(known) or bool(USUAL_HEIGHT[0] < np.median(known) < USUAL_HEIGHT[1])


def _outside(values: Array, every: tuple[float, float], median: tuple[float, float]) -> float | None:
    extremes = [(np.median(values), median), (values.min(), every), (values.max(), every)]
    return next((float(value) for value, (low, high) in extremes if not low <= value <= high), None)


def unnamed_factors(product: Array, others: Mapping[str, Array], count: int) -> tuple[tuple[str, ...], float] | None:
    """`count` of the `others` whose product is nearly in proportion to `product`, and that proportion."""
    rows = sampled(np.flatnonzero(product > 0))
    if len(rows) < 3 or np.ptp(wanted := np.log(product[rows])) < np.log(8):
        return None
    logs = {name: np.log(values[rows]) for name, values in others.items() if (values[rows] > 0).all()}
    varied = [name for name, values in logs.items() if np.isfinite(values).all() and np.ptp(values) > 0]
    for names in itertools.combinations(varied[:100], count):
        rest = wanted - sum(logs[name] for name in names)
        if np.ptp(rest) < np.log(2):
            return names, float(np.exp(np.median(rest)))
    return None


def perplexity_verdict(loss: Array, sizes: Sizes) -> bool | None:
    """Whether a `loss` is a perplexity, or None if it may be either.

    The yardstick is `usual_loss`. Published cross-entropies lie below 1.3 times it, and fall about as steeply. A
    perplexity y lies higher, and falls about log(y) times as steeply. A loss in other units lies anywhere, but falls
    no more steeply.
    """
    with np.errstate(all="ignore"):
        params = sizes.get("params", np.sqrt(sizes["flops"] / FLOPS_PER_PARAMETER_AND_TOKEN / USUAL_RATIO))
    usual = usual_loss(params, sizes.get("tokens", USUAL_RATIO * params))
    rows = sampled(np.flatnonzero(np.isfinite(loss * usual)))
    if len(rows) < 3 or loss[rows].min() <= 1:
        return False
    loss, usual = loss[rows], usual[rows]
    height = np.quantile(loss / usual, 0.25, method="lower")  # which runs that blew up do not move
    # 1 is half way, on a log scale, between the steepness of a loss and that of a perplexity.
    steepness = _steepness(loss, usual) / np.sqrt(np.log(np.median(loss)))
    if not (height >= 1.6 and steepness >= 0.9):
        return False
    return True if height > 3 and steepness > 1.15 else None


def sampled(rows: Array) -> Array:
    """At most `SAMPLE` of the rows, and always the same ones."""
    return rows if len(rows) <= SAMPLE else np.sort(np.random.default_rng(0).choice(rows, SAMPLE, replace=False))
