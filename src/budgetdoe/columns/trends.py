"""How the losses of runs go with their scale, and which runs or groups of runs stand apart from that trend."""

from __future__ import annotations

import itertools

import numpy as np
import pandas as pd

from budgetdoe.columns.checks import Sizes, sampled, usual_loss
from budgetdoe.inputs import Array

CLEAR_EXCESS = (3, 0.01)  # of a log loss over a trend: so many standard errors, and at least this much
CLEAR_F = 12  # an F statistic that chance gives about once in a thousand tables


def amounts_of(sizes: Sizes) -> list[Array]:
    """What the loss falls with: params and tokens, or else whichever size is known."""
    return [sizes[role] for role in ("params", "tokens") if role in sizes] or list(sizes.values())


def rises_with_scale(loss: Array, amounts: list[Array]) -> bool:
    """Whether runs that have more of every amount tend to have the higher loss, as they would an accuracy."""
    rows = sampled(np.arange(len(loss)))
    loss = loss[rows]
    no_less = np.all([each[rows, None] >= each[rows] for each in amounts], axis=0)
    clearly_more = np.any([each[rows, None] >= 1.5 * each[rows] for each in amounts], axis=0)
    changes = (loss[:, None] - loss)[no_less & clearly_more]
    changes = changes[changes != 0]
    # A few large runs may have blown up, so more pairs must agree where the values cannot be shares or percentages.
    fewest_pairs, share = (3, 0.65) if loss.max() <= 1 or 13 < loss.max() <= 100 else (15, 0.8)
    return len(changes) >= fewest_pairs and bool((changes > 0).mean() > share)


def clear_excess(loss: Array, sizes: Sizes, suspects: Array) -> Array:
    """How far each of the `suspects` lies above the trend of the other runs, in log loss, or 0 if not clearly.

    All are 0 unless half of them clearly do: what marked them then means something else, and a few are high by chance.
    """
    excess = np.zeros(len(loss))
    amounts = amounts_of(sizes)
    known = np.all([np.isfinite(each) & (each > 0) for each in (loss, *amounts)], axis=0)
    suspects = suspects & known
    others = sampled(np.flatnonzero(known & ~suspects))
    if not amounts or not suspects.any() or len(others) < 2 * len(amounts) + 2:
        return excess
    with np.errstate(all="ignore"):
        logs = [np.log(each / np.median(each[others])) for each in amounts]
        observed = np.log(loss)
        bend = np.log(usual_loss(*amounts)) if len(amounts) == 2 else logs[0] ** 2
    terms = np.column_stack([np.ones(len(loss)), *logs, bend])
    others = others[_is_healthy(terms[others], observed[others])]
    weights, misses = _regress(terms[others], observed[others])
    scatter = np.sqrt((misses**2).sum() / max(1, len(others) - len(weights)))
    # Where the other runs say nothing of the trend, the small ridge makes the error huge instead of undefined.
    spread = np.linalg.inv(terms[others].T @ terms[others] + 1e-9 * np.eye(len(weights)))
    leverage = np.sqrt(1 + ((terms[suspects] @ spread) * terms[suspects]).sum(axis=1))
    above = observed[suspects] - terms[suspects] @ weights
    errors, least = CLEAR_EXCESS
    excess[suspects] = np.where(above > max(errors * scatter, least) * leverage, above, 0)
    return excess * ((excess[suspects] > 0).mean() >= 0.5)


def pooled_groups(loss: Array, amounts: list[Array], labels: pd.DataFrame) -> list[tuple[str, float]]:
    """The `labels` that explain much of what scale does not, each with the gap in log loss between its groups."""
    rows = sampled(np.flatnonzero(np.all([np.isfinite(each) & (each > 0) for each in (loss, *amounts)], axis=0)))
    if len(rows) < 6 or labels.empty:
        return []
    scale = _terms_of_scale([each[rows] for each in amounts])
    observed = np.log(loss[rows])
    healthy = _is_healthy(scale, observed)
    scale, observed = scale[healthy], observed[healthy]
    before = (_regress(scale, observed)[1] ** 2).sum()
    found = []
    for name, values in labels.iloc[rows[healthy]].items():
        codes, levels = pd.factorize(values.astype(str), use_na_sentinel=False)
        spare = len(codes) - scale.shape[1] - len(levels) + 1
        if not 2 <= len(levels) <= min(5 if values.dtype.kind in "iuf" else 30, len(codes) / 3) or spare < 1:
            continue
        if (np.bincount(codes) > 1).sum() < 2:  # a remark on one run makes no group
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


def _is_healthy(terms: Array, log_loss: Array) -> Array:
    """Which runs did not blow up, to judge by how far they lie above a trend in these terms."""
    misses = _regress(terms, log_loss)[1]
    return misses <= 10 * np.quantile(abs(misses), 0.75)


def _regress(terms: Array, values: Array) -> tuple[Array, Array]:
    weights = np.linalg.lstsq(terms, values)[0]
    return weights, values - terms @ weights
