"""Fit a law to a table of runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError, NotEstimable
from budgetdoe.inputs import Array, number, unknown, whole
from budgetdoe.posterior import Span
from budgetdoe.scaling import bayes, huber, misfit, tables
from budgetdoe.scaling.averaging import Averaged
from budgetdoe.scaling.forecast import Fit
from budgetdoe.scaling.laws import LAWS, Law, as_law

METHODS = ("bayes", "huber")
OUTLIER = 0.2  # runs given less than this weight are listed
HIGH_LOSS = 8.0
MAX_RESAMPLED = 50_000_000  # resamples times runs


def fit(
    runs: Any,
    law: str | Law | None = None,
    *,
    method: str = "bayes",
    fixed: Mapping[str, float] | None = None,
    prior_scale: float = 1.0,
    resamples: int = 1000,
    seed: int = 0,
) -> Fit:
    """Fit `law` to a table with `loss` and either `flops` or any two of `params`, `tokens` and `flops`.

    The default law is the coupled one; the data-constrained one if `unique_tokens` shows repeats; and a power law if
    only compute is known. Losses that behave like perplexities get the law for those.
    Runs that share a `trunk` are correlated. `prior_scale` widens or narrows the law's prior.
    `method="huber"` is the published procedure, whose intervals come from `resamples` bootstrap fits.
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    table = tables.as_table(runs, "runs")
    if law is None and method == "bayes" and not fixed and _could_be_perplexity(table):
        usual, other = (fit(table, name, prior_scale=prior_scale) for name in ("coupled", "perplexity"))
        return max(usual, other, key=lambda each: each.log_evidence or 0.0)
    done = tables.finished(table)
    if not done.any():
        raise InputError("no run has a positive loss. Fill in the loss column for the runs that have finished.")
    law = (default_law(table, method) if law is None else as_law(law)).fix(**(fixed or {}))
    columns, observed = tables.results(table, law.columns)
    spread = misfit.spread_of(columns)
    weight = np.zeros(len(table))
    if method == "huber":
        resamples = whole(resamples, "resamples", at_least=2)
        if resamples * len(observed) > MAX_RESAMPLED:
            raise InputError(f"resamples times runs must not pass {MAX_RESAMPLED:,}. Ask for fewer resamples.")
        if shortfall := _shortfall(law, columns):
            raise NotEstimable(f"{shortfall} Add such runs, fix a parameter, or use the default method.")
        belief, objective = huber.minimise(law, columns, observed, resamples, whole(seed, "seed"))
        weight[done] = 1
        return Fit(belief, _with_status(table, done, weight), spread, objective=objective)
    sites = misfit.locate(columns, spread, misfit.trunks(table)[done])
    posterior, evidence, weight[done] = bayes.average(
        law, columns, sites, observed, number(prior_scale, "prior_scale", above=0)
    )
    notes = [_shortfall(law, columns), _prior_speaks(posterior)]
    return Fit(posterior, _with_status(table, done, weight), spread, tuple(filter(None, notes)), evidence)


def default_law(table: pd.DataFrame, method: str = "bayes") -> Law:
    if "flops" in table and "params" not in table and "tokens" not in table:
        return LAWS["power"]
    if "unique_tokens" in table and (tables.numbers(table, "unique_tokens") < tables.numbers(table, "tokens")).any():
        return LAWS["data_constrained"]
    return LAWS["chinchilla" if method == "huber" else "coupled"]


def _could_be_perplexity(table: pd.DataFrame) -> bool:
    """Cross-entropies are seldom this high. But so may be a loss in other units, so the evidence must decide."""
    loss = tables.numbers(table, "loss")[tables.finished(table)]
    return len(loss) >= 3 and np.median(loss) > HIGH_LOSS and default_law(table).name == "coupled"


def _with_status(table: pd.DataFrame, done: Array, weight: Array) -> pd.DataFrame:
    crashed = np.isinf(tables.numbers(table, "loss"))
    status = np.select([~done & ~crashed, weight == 0, weight < OUTLIER], ["unfinished", "diverged", "outlier"], "used")
    return table.assign(status=status, weight=weight)


def _shortfall(law: Law, columns: tables.Columns) -> str:
    """What the settings of these runs leave undetermined, however exact their losses."""
    mean, root = law.prior()
    somewhere = mean + root @ np.linspace(0.1, 0.3, root.shape[1])  # not the mean, where alpha equals beta
    slopes = law.function(somewhere, columns)[1] @ root
    if not np.isfinite(slopes).all() or (span := Span(slopes)).rank == root.shape[1]:
        return ""
    lost = [name for name, row in zip(law.parameters, root, strict=True) if not span.determines(row[None]).all()]
    levels = ", ".join(f"{len(np.unique(values))} of {name}" for name, values in columns.items())
    return (
        f"The runs determine {span.rank} of {root.shape[1]} parameters, and cannot determine {', '.join(lost)}: "
        f"that needs more distinct settings (they have {levels})."
    )


def _prior_speaks(posterior: Averaged) -> str:
    """Name the beliefs whose variance the runs have not halved."""
    beliefs, likeliest = posterior.law.beliefs, posterior.branches[0]
    rows = np.array([posterior.law.row(belief.weights) for belief in beliefs])
    before = np.linalg.norm(rows @ likeliest.linear.root, axis=1)
    left = np.average(likeliest.combinations(rows)[1], axis=0, weights=likeliest.weights)
    weak = [belief.about for belief, old, new in zip(beliefs, before, left, strict=True) if new > old**2 / 2 > 1e-20]
    return f"The prior says more than the runs do about {'; '.join(weak)}." if weak else ""
