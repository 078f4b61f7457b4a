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
CLEAR_F = 12  # an F statistic that chance gives about once in a thousand tables
SAMPLE = 300  # runs, where pairs of them are compared


class Doubt(NamedTuple):
    """Why the values of `role` are not believed. They would be, if they were about `factor` times as large."""

    role: str
    reason: str
    factor: float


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
            doubts.append(Doubt(role, f"a run would have {odd:.3g} {role}", USUAL[role] / np.median(counts[role])))
    # Where the counts do not fit each other, one of them is too small.
    suspect = "tokens" if np.median(ratio) < USUAL_RATIO else "params"
    if (odd := _outside(multiple, FLOPS_MULTIPLE, FLOPS_MULTIPLE)) is not None:
        reason = f"a run's flops would be {odd:.3g} times 6 × params × tokens"
        doubts.append(Doubt(suspect if odd > 1 else "flops", reason, max(np.median(multiple), 1 / np.median(multiple))))
    is_borne_out = loss is not None and _is_usual(loss[usable] / usual_loss(counts["params"], counts["tokens"]))
    typical = MEDIAN_RATIO if derived else EVERY_RATIO if is_borne_out else CONFIRMED_RATIO
    if (odd := _outside(ratio, EVERY_RATIO, typical)) is not None:
        factor = max(np.median(ratio) / USUAL_RATIO, USUAL_RATIO / np.median(ratio))
        doubts.append(Doubt(suspect, f"a run would have {odd:.3g} tokens for each parameter", factor))
    doubts = [each._replace(role="flops") if each.role in derived else each for each in doubts]
    return next((each for each in doubts if each.role not in stated), None)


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
    across, up = (np.log(values[:, None] / values) for values in (usual, loss))
    if height < 1.6 or not (apart := across > 0.01).any():
        return False
    # 1 is half way, on a log scale, between the steepness of a loss and that of a perplexity.
    steepness = np.median(up[apart] / across[apart]) / np.sqrt(np.log(np.median(loss)))
    if steepness < 0.9:
        return False
    return True if height > 3 and steepness > 1.15 else None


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
