"""What stopping early would have saved and cost, on runs that were left to finish."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, number
from budgetdoe.selection.curves import Curves, as_losses

FRACTIONS = (0.1, 0.25, 0.5)
KEPT_SHARE = 0.1
FEWEST_RUNS = 5
FINISHED = 0.98  # of the horizon: a run's last logged step is often a little short of its end


def backtest_ranking(
    curves: pd.DataFrame,
    outcomes: Mapping[Hashable, float] | pd.Series | None = None,
    *,
    fractions: Sequence[float] = FRACTIONS,
    share: float = KEPT_SHARE,
    decay: float = 0.9,
) -> pd.DataFrame:
    """Replay the ranking on finished runs, continuing only the best of them.

    Args:
        curves: As for `rank_runs`.
        outcomes: Your own result for each run, lower being better, which also picks the runs. By default it is the
            final validation loss, or else the final training loss.
        fractions: The shares of training at which to rank.
        share: The share of the runs to continue.
        decay: As for `rank_runs`.

    Returns:
        A row for each fraction and score, with the Spearman correlation with the outcome, the share of steps `saved`,
        and the `regret`: how much worse the best continued run ends than the best of all.

    Examples:
        >>> curves = bd.grid(run=range(10), step=range(1, 21)).eval("val_loss = 2 + run / 10 + 1 / step")  # simulated
        >>> bd.selection.backtest_ranking(curves, fractions=[0.25]).round(3)
           fraction  step       score  spearman  kept  saved  regret
        0      0.25     5  validation       1.0     1  0.675     0.0
    """
    parsed = Curves.of(curves)
    horizon, early = parsed.lengths.max(), finite(fractions, "fractions", ndim=1)
    if not (len(early) and early.min() > 0 and max(early.max(), number(share, "share", above=0)) <= 1):
        raise InputError("fractions and share must be above 0 and at most 1, as in fractions=[0.1, 0.5], share=0.2.")
    if outcomes is None:
        final = final_losses(parsed, horizon)
    else:
        final = as_losses(pd.Series(outcomes, name="outcomes").reindex(parsed.runs))
    if (count := np.isfinite(final).sum()) < FEWEST_RUNS:
        raise InputError(
            f"{count} runs have finished with an outcome, and a backtest needs {FEWEST_RUNS}. Finish more."
        )
    return replay(parsed, final, horizon, early, share, decay)


def final_losses(curves: Curves, horizon: float) -> Array:
    """Each run's loss at the horizon: infinite if it diverged, and NaN if it has not got there."""
    done = curves.lengths >= FINISHED * horizon
    for kind in (curves.validation, curves.train):
        losses = np.where(done, [series.until(horizon).latest for series in kind], np.nan)
        if np.isfinite(losses).any():
            break
    return np.where(curves.diverged, np.inf, losses)


def replay(curves: Curves, final: Array, horizon: float, fractions: Array, share: float, decay: float) -> pd.DataFrame:
    """A run that diverged later competes as it would have, and a run that had diverged already does not."""
    known, rows = ~np.isnan(final), []
    outcomes, lengths = pd.Series(final, curves.runs), pd.Series(np.minimum(curves.lengths, horizon), curves.runs)
    for fraction in fractions:
        step = math.floor(fraction * horizon + 0.5) if horizon == round(horizon) else fraction * horizon
        scores = curves.scores(step, known & (curves.lengths >= step), decay)
        for name, values in scores.dropna(axis=1, how="all").items():
            kept = values.dropna().nsmallest(math.ceil(share * known.sum() - 1e-9)).index
            spared = (lengths[known].drop(kept) - step).clip(lower=0).sum()
            correlation = spearman(values, outcomes[np.isfinite(final)])
            regret = outcomes[kept].min() - outcomes.min()
            rows.append((fraction, step, name, correlation, len(kept), spared / lengths[known].sum(), regret))
    return pd.DataFrame(rows, columns=["fraction", "step", "score", "spearman", "kept", "saved", "regret"])


def spearman(first: pd.Series, second: pd.Series) -> float:
    """The rank correlation over the runs that have both, or NaN."""
    return float(pd.concat([first, second], axis=1).corr("spearman").iloc[0, 1])
