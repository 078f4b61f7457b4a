"""Fit a law to a table of runs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.columns import Reading
from budgetdoe.errors import InputError, NotEstimable
from budgetdoe.inputs import Array, group_numbers, whole
from budgetdoe.scaling import caveats, huber, tables
from budgetdoe.scaling.constants import ScoreConstants
from budgetdoe.scaling.forecast import Fit
from budgetdoe.scaling.inference import Observations, infer
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.mixture import Mixture
from budgetdoe.scaling.options import Options
from budgetdoe.scaling.outcomes import Outcomes, recipe_codes, usual_log_loss
from budgetdoe.scaling.scores import LOG_LOSS, RECIPE, Score
from budgetdoe.scaling.screening import screen
from budgetdoe.scaling.tables import Columns

OUTLIER = 0.2  # runs given less than this weight are listed
MAX_RESAMPLED = 50_000_000  # resamples times runs
LOG_DIVERGED_DENSITY = math.log(0.01)  # of a diverged run's log loss, so that all evidences cover the same runs


def fit(
    runs: Any,
    law: str | Law | None = None,
    *,
    x: str | None = None,
    by: str | None = None,
    tune: str | Sequence[str] = (),
    metric: str | Sequence[str] = (),
    chance: float | Sequence[float] | Mapping[str, float] | None = None,
    losses: str | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    method: str = "bayes",
    fixed: Mapping[str, float] | None = None,
    prior_scale: float = 1.0,
    resamples: int = 1000,
    seed: int = 0,
) -> Any:
    """Fit a scaling law to finished runs.

    Args:
        runs: A table with `loss`, and either `flops` or any two of `params`, `tokens` and `flops`.
        law: A name in `LAWS`, or a `Law`. The default is the tilted law; the data-constrained one if `unique_tokens`
            shows repeats; and a power law if only compute is known.
        x: The column of one amount, against which the loss may be any error. A table with only one amount does not need
            it.
        by: The column of recipes.
        tune: Columns that have a best value, such as a learning rate.
        metric: Columns of benchmark scores to forecast.
        chance: The score of a guesser, for all of those or for each.
        losses: Columns of further losses to forecast.
        columns: The table's own column for any role, where its name does not show it.
        method: "bayes", or "huber" for the published procedure with a bootstrap.
        fixed: Parameters to hold, by name.
        prior_scale: It widens or narrows the prior on the rest.
        resamples: The number of bootstrap fits.
        seed: It fixes the bootstrap.

    Returns:
        A `Fit`, or `Outcomes` if there is a `metric` or further `losses`.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> fitted = bd.scaling.fit(runs)
        >>> print(fitted.predict({"params": 7e9, "tokens": 2e12})[["loss", "lower", "upper"]].round(1))
           loss  lower  upper
        0   2.1    2.0    2.2
    """
    of_columns: dict[str, Any] = {"x": x, "by": by, "tune": tune, "metric": metric, "chance": chance, "losses": losses}
    options = Options.of(
        law, method=method, fixed=fixed, prior_scale=prior_scale, resamples=resamples, seed=seed, **of_columns
    )
    table, reading, options = options.read(runs, columns)
    return fit_read(table, options, reading)


def fit_read(table: pd.DataFrame, options: Options, reading: Reading | None) -> Fit | Outcomes:
    """What `fit` gives, for a table that has been read under options that are settled."""
    if not options.metrics and not options.losses:
        fitted = fit_table(table, options)
        return fitted if reading is None else fitted.read_as(reading)
    has_loss = "loss" in table and tables.finished(table).any()
    names = dict.fromkeys([*(["loss"] if has_loss else []), *options.losses])
    plain = replace(options, metrics=(), losses=())
    fits = {name: fit_table(table.assign(loss=tables.numbers(table, name)), plain) for name in names}
    runs = {LOG_LOSS: np.full(len(table), np.nan), RECIPE: np.zeros(len(table), int)}
    stand_in = None
    if fits:
        followed = next(iter(fits.values()))
        used = followed.table["weight"].to_numpy() > 0
        runs[LOG_LOSS][used] = np.log(tables.numbers(followed.table, "loss")[used])
        runs[RECIPE][used] = recipe_codes(followed.law, table[used])
    elif options.by or options.tune:
        raise InputError("without a loss, a score cannot tell recipes or tuned columns apart. Add the loss column.")
    else:
        stand_in = plain.law_for(table)
        runs[LOG_LOSS] = usual_log_loss(stand_in, table)
    scores = {
        name: Score.of(name, chance, tables.numbers(table, name), runs, ScoreConstants())
        for name, chance in options.metrics
    }
    return Outcomes(table, options, fits, scores, stand_in, reading)


def fit_table(table: pd.DataFrame, options: Options, law: Law | None = None) -> Fit:
    """The fit to a table that has been checked, under options that are settled. `law` replaces the one they imply."""
    done = tables.finished(table)
    if not done.any():
        raise InputError("no run has a positive loss. Fill in the loss column for the runs that have finished.")
    law = law or options.law_for(table, done)
    columns, observed = law.read(table, done), np.log(tables.numbers(table, "loss")[done])
    weight = np.zeros(len(table))
    if options.method == "huber":
        resamples = whole(options.resamples, "resamples", at_least=2)
        if resamples * len(observed) > MAX_RESAMPLED:
            raise InputError(f"resamples times runs must not pass {MAX_RESAMPLED:,}. Ask for fewer resamples.")
        if shortfall := caveats.shortfall(law, columns):
            raise NotEstimable(f"{shortfall} Add such runs, fix a parameter, or use the default method.")
        bootstrap, objective = huber.minimise(law, columns, observed, resamples, whole(options.seed, "seed"))
        weight[done] = 1
        return Fit(bootstrap, _with_status(table, done, weight), options, objective=objective)
    mixture, log_evidence, weight[done] = posterior(law, columns, observed, options.prior_scale)
    notes = caveats.notes(mixture, tables.take(columns, weight[done] > 0), options.prior_scale)
    return Fit(mixture, _with_status(table, done, weight), options, notes, log_evidence)


def posterior(law: Law, columns: Columns, observed: Array, prior_scale: float) -> tuple[Mixture, float, Array]:
    """The posterior, the log evidence of the observed values, and each run's weight (0 if it diverged)."""

    def observations(law: Law, rows: Array) -> Observations:
        kept = tables.take(columns, rows)
        priors = law.priors(kept, observed[rows])
        return Observations(law, priors._replace(roots=prior_scale * priors.roots), kept, observed[rows])

    # A row that is listed twice, loss and all, is one run: counted twice, it would show that runs have no noise.
    listed = pd.DataFrame({**columns, "loss": observed})
    copy_of = group_numbers(listed, listed.columns)
    distinct = np.unique(copy_of, return_index=True)[1]
    law, start, weight = screen(observations(law, distinct))
    healthy = weight > 0
    mixture, log_evidence, weight[healthy] = infer(observations(law, distinct[healthy]), start, weight[healthy])
    return mixture, log_evidence + float((~healthy).sum()) * LOG_DIVERGED_DENSITY, weight[copy_of]


def _with_status(table: pd.DataFrame, done: Array, weight: Array) -> pd.DataFrame:
    crashed = np.isinf(tables.numbers(table, "loss"))
    status = np.select([~done & ~crashed, weight == 0, weight < OUTLIER], ["unfinished", "diverged", "outlier"], "used")
    return table.assign(status=status, weight=weight)
