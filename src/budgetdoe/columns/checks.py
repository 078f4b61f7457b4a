"""Whether the values of training runs agree with the roles that their columns were given."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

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
LARGEST_IN_THOUSANDS = 1.5e7  # median params: a thousand times more is past the median of any study that we know
CLEAR_EXCESS = (3, 0.01)  # of a log loss over a trend: so many standard errors, and at least this much
CLEAR_F = 12  # an F statistic that chance gives about once in a thousand tables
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
        reason = "the losses are as low and as flat as those of runs with a thousand times the params and tokens"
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
    rows = _spaced(np.arange(len(loss)))
    loss = loss[rows]
    usual, larger = (usual_loss(unit * params[rows], unit * tokens[rows]) for unit in (1, 1000))
    if np.median(params) > LARGEST_IN_THOUSANDS or np.median(loss / usual) > LOW_HEIGHT:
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
    rows = _spaced(np.flatnonzero(product > 0))
    if len(rows) < 3 or np.ptp(wanted := np.log(product[rows])) < np.log(8):
        return None
    logs = {name: np.log(values[rows]) for name, values in others.items() if (values[rows] > 0).all()}
    varied = [name for name, values in logs.items() if np.isfinite(values).all() and np.ptp(values) > 0]
    for names in itertools.combinations(varied[:100], count):
        rest = wanted - sum(logs[name] for name in names)
        if np.ptp(rest) < np.log(2):
            return names, float(np.exp(np.median(rest)))
    return None


def rises_with_scale(loss: Array, amounts: list[Array]) -> bool:
    """Whether runs that have more of every amount tend to have the higher loss, as they would an accuracy."""
    rows = _spaced(np.arange(len(loss)))
    loss = loss[rows]
    no_less = np.all([each[rows, None] >= each[rows] for each in amounts], axis=0)
    clearly_more = np.any([each[rows, None] >= 1.5 * each[rows] for each in amounts], axis=0)
    changes = (loss[:, None] - loss)[no_less & clearly_more]
    changes = changes[changes != 0]
    # A few large runs may have blown up, so more pairs must agree where the values cannot be shares or percentages.
    fewest_pairs, share = (3, 0.65) if loss.max() <= 1 or 13 < loss.max() <= 100 else (15, 0.8)
    return len(changes) >= fewest_pairs and bool((changes > 0).mean() > share)


def perplexity_verdict(loss: Array, sizes: Sizes) -> bool | None:
    """Whether a `loss` is a perplexity, or None if it may be either.

    The yardstick is `usual_loss`. Published cross-entropies lie below 1.3 times it, and fall about as steeply. A
    perplexity y lies higher, and falls about log(y) times as steeply. A loss in other units lies anywhere, but falls
    no more steeply.
    """
    with np.errstate(all="ignore"):
        params = sizes.get("params", np.sqrt(sizes["flops"] / FLOPS_PER_PARAMETER_AND_TOKEN / USUAL_RATIO))
    usual = usual_loss(params, sizes.get("tokens", USUAL_RATIO * params))
    rows = _spaced(np.flatnonzero(np.isfinite(loss * usual)))
    if len(rows) < 3 or loss[rows].min() <= 1:
        return False
    loss, usual = loss[rows], usual[rows]
    height = np.quantile(loss / usual, 0.25, method="lower")  # which runs that blew up do not move
    # 1 is half way, on a log scale, between the steepness of a loss and that of a perplexity.
    steepness = _steepness(loss, usual) / np.sqrt(np.log(np.median(loss)))
    if not (height >= 1.6 and steepness >= 0.9):
        return False
    return True if height > 3 and steepness > 1.15 else None


def clear_excess(loss: Array, sizes: Sizes, suspects: Array) -> Array:
    """How far each of the `suspects` lies above the trend of the other runs, in log loss, or 0 if not clearly."""
    excess = np.zeros(len(loss))
    amounts = [sizes[role] for role in ("params", "tokens") if role in sizes] or list(sizes.values())
    known = np.all([np.isfinite(each) & (each > 0) for each in (loss, *amounts)], axis=0)
    suspects = suspects & known
    others = _spaced(np.flatnonzero(known & ~suspects))
    if not amounts or not suspects.any() or len(others) < 2 * len(amounts) + 2:
        return excess
    with np.errstate(all="ignore"):
        logs = [np.log(each / np.median(each[others])) for each in amounts]
        observed = np.log(loss)
        bend = np.log(usual_loss(*amounts)) if len(amounts) == 2 else logs[0] ** 2
    terms = np.column_stack([np.ones(len(loss)), *logs, bend])
    misses = _regress(terms[others], observed[others])[1]
    others = others[misses <= 10 * np.quantile(abs(misses), 0.75)]  # not those that blew up
    weights, misses = _regress(terms[others], observed[others])
    scatter = np.sqrt((misses**2).sum() / max(1, len(others) - len(weights)))
    # Where the other runs say nothing of the trend, the small ridge makes the error huge instead of undefined.
    spread = np.linalg.inv(terms[others].T @ terms[others] + 1e-9 * np.eye(len(weights)))
    leverage = np.sqrt(1 + ((terms[suspects] @ spread) * terms[suspects]).sum(axis=1))
    above = observed[suspects] - terms[suspects] @ weights
    errors, least = CLEAR_EXCESS
    excess[suspects] = np.where(above > max(errors * scatter, least) * leverage, above, 0)
    return excess


def pooled_groups(loss: Array, amounts: list[Array], labels: pd.DataFrame) -> list[tuple[str, float]]:
    """The `labels` that explain much of what scale does not, each with the gap in log loss between its groups."""
    rows = _spaced(np.flatnonzero(np.all([np.isfinite(each) & (each > 0) for each in (loss, *amounts)], axis=0)))
    if len(rows) < 6 or labels.empty:
        return []
    scale = _terms_of_scale([each[rows] for each in amounts])
    observed = np.log(loss[rows])
    misses = _regress(scale, observed)[1]
    healthy = misses <= 10 * np.quantile(np.abs(misses), 0.75)
    scale, observed = scale[healthy], observed[healthy]
    before = (_regress(scale, observed)[1] ** 2).sum()
    found = []
    for name, values in labels.iloc[rows[healthy]].items():
        codes, levels = pd.factorize(values.astype(str), use_na_sentinel=False)
        spare = len(codes) - scale.shape[1] - len(levels) + 1
        if not 2 <= len(levels) <= min(5 if values.dtype.kind in "iuf" else 30, len(codes) / 3) or spare < 1:
            continue
        members = (codes[:, None] == np.arange(1, len(levels))).astype(float)
        # Labels such as small and large only restate the scale, so their groups do not overlap in it.
        overlap = _regress(scale, members)[1].var(axis=0) / members.var(axis=0)
        weights, misses = _regress(np.hstack([scale, members]), observed)
        gap = np.ptp([0, *weights[scale.shape[1] :]])
        after = (misses**2).sum()
        if overlap.mean() > 0.6 and gap > 0.005 and (before - after) / (len(levels) - 1) > CLEAR_F * after / spare:
            found.append((str(name), float(gap)))
    return found


def _terms_of_scale(amounts: list[Array]) -> Array:
    """One term for each setting if the runs share settings, and else a smooth surface."""
    logs = [np.log(each / np.median(each)) for each in amounts]
    settings, which = np.unique(np.round(logs, 2), axis=1, return_inverse=True)
    if settings.shape[1] <= 0.7 * len(which):
        return np.eye(settings.shape[1])[which]
    squares = [a * b for a, b in itertools.combinations_with_replacement(logs, 2)] if len(which) >= 12 else []
    return np.column_stack([np.ones(len(which)), *logs, *squares])


def _regress(terms: Array, values: Array) -> tuple[Array, Array]:
    weights = np.linalg.lstsq(terms, values)[0]
    return weights, values - terms @ weights


def _spaced(rows: Array) -> Array:
    return rows if len(rows) <= SAMPLE else np.sort(np.random.default_rng(0).choice(rows, SAMPLE, replace=False))
