"""From a filled run sheet to estimates, and from those to the next batch of runs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.analysis.fitting import Fit, Observations, best_fit
from budgetdoe.analysis.sheet import result_columns, result_expression
from budgetdoe.compiled.diagnosis import dependence
from budgetdoe.errors import InputError, NotEstimable
from budgetdoe.inputs import Array, abridged, column, finite, number, per_row, whole
from budgetdoe.posterior import Prior, precision_root
from budgetdoe.problem.constraints import Constraint
from budgetdoe.problem.declaration import Problem, as_problem
from budgetdoe.problem.design import SHOWN_ROWS, Design
from budgetdoe.problem.regressors import Linearise, Regressors
from budgetdoe.problem.responses import as_response
from budgetdoe.solving.routes import solve

DRAWS = 16  # of the posterior, that a nonlinear model's next batch is averaged over
PLAUSIBLE = 2  # a draw whose misfit rises by more than this many times what the Gaussian says is moved inwards


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """`terms` has each parameter's estimate, standard error and interval. `noise_scale` multiplies the declared noise.

    `problem` is the problem for the next batch: the runs are completed, and the noise and the guess are updated.
    """

    terms: pd.DataFrame
    covariance: pd.DataFrame
    noise_scale: float
    df: float
    level: float
    runs: int
    unfinished: int
    problem: Problem

    def summary(self) -> dict[str, Any]:
        """The estimates as plain data."""
        facts = {name: getattr(self, name) for name in ("runs", "unfinished", "noise_scale", "df", "level")}
        return facts | {"terms": self.terms.rename_axis("term").reset_index().to_dict("records")}

    def __repr__(self) -> str:
        lines = [f"Estimates from {self.runs:,} runs, with {100 * self.level:g}% intervals"]
        if self.unfinished:
            lines.append(f"Rows left out, as they have no result: {self.unfinished:,}")
        if self.df < 1:
            lines.append("No runs are left over to estimate the noise, so it is taken as declared")
        elif self.df < np.inf:
            lines.append(f"The noise is {self.noise_scale:.4g} times noise_sd, on {self.df:.4g} degrees of freedom")
        return "\n".join([*lines, self.terms.to_string(max_rows=SHOWN_ROWS, float_format="{:.5g}".format)])


@dataclass(frozen=True, eq=False)
class Updated:
    """The `declared` response at new `draws` of its parameters, with its noise and random effects times `scale`."""

    declared: object
    draws: Array | None
    scale: float

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        return partial(self._linearise, as_response(self.declared).bind(candidates))

    def _linearise(self, declared: Linearise, table: pd.DataFrame, guess: Array | None = None) -> Regressors:
        draws = self.draws if guess is None else guess
        found = declared(table) if draws is None else declared(table, draws)
        return replace(
            found,
            noise_sd=found.noise_sd * self.scale,
            nuisance_sd=tuple(sd * self.scale for sd in found.nuisance_sd),
            known_noise=bool(found.has_known_noise[0]),
        )


class NextBatch(NamedTuple):
    estimates: Estimates
    design: Design

    def __repr__(self) -> str:
        return f"{self.estimates}\n\n{self.design}"


def next_batch(
    problem: Problem, sheet: Any, *, constraints: Sequence[Constraint] | None = None, **options: Any
) -> NextBatch:
    """Estimate the model from a filled sheet, and design the next batch given those runs and that posterior.

    Args:
        problem: The `Problem`.
        sheet: A table, or a list of them.
        constraints: Those of the next batch, if they differ from the problem's.
        **options: For `solve`.

    Returns:
        The `estimates` and the `design`.

    Examples:
        >>> problem = bd.Problem(bd.grid(x=[0, 1]), "x", constraints=[bd.RunCount(4)])
        >>> sheet = {"x": [0, 0, 0, 1], "y": [1.1, 0.9, 1.0, 3.0]}
        >>> estimates, design = bd.next_batch(problem, sheet)
        >>> estimates.terms["estimate"].round(2).to_dict()
        {'Intercept': 1.0, 'x': 2.0}
        >>> design.counts.tolist()  # the first batch was short of runs at x = 1
        [1, 3]
    """
    if constraints is not None:
        problem = replace(as_problem(problem), constraints=constraints)
    estimates = estimate(problem, sheet, seed=options.get("seed", 0))
    return NextBatch(estimates, solve(estimates.problem, **options))


def estimate(problem: Problem, sheet: Any, *, level: float = 0.95, seed: int = 0) -> Estimates:
    """Estimate a linear, generalised linear or nonlinear model from a run sheet with its results filled in.

    Args:
        problem: The `Problem`. Its completed runs count too, if they have results.
        sheet: A table, or a list of them.
        level: The probability of the intervals.
        seed: It fixes the draws of the posterior that the next batch is designed for.

    Returns:
        The estimates. `terms` has each parameter's `estimate`, `standard_error`, `lower` and `upper`, and `covariance`
        is theirs. `noise_scale` is the noise as a multiple of `noise_sd`, on `df` degrees of freedom; with none, or in
        a GLM, the noise is as declared. `runs` were used, and `unfinished` rows had no result. `problem` is the problem
        for the next batch.

    Examples:
        >>> problem = bd.Problem(bd.grid(x=[0, 1]), "x")
        >>> bd.estimate(problem, {"x": [0, 0, 1, 1], "y": [1.1, 0.9, 3.2, 2.8]}).terms.round(2)
                   estimate  standard_error  lower  upper
        Intercept       1.0            0.16   0.32   1.68
        x               2.0            0.22   1.04   2.96
    """
    from scipy.special import stdtrit

    problem = _as_declared(as_problem(problem))
    regressors = problem.noise.regressors  # without the latent effects of any correlation
    if regressors.gradient.shape[2] > 1 or not (regressors.linear or regressors.mean is not None):
        raise InputError(
            "estimates need one response with a mean, such as a formula, a GLM or a Nonlinear model. "
            "Estimate each of several by itself, and fit choice or population models with a package made for them."
        )
    if number(level, "level", above=0) >= 1:
        raise InputError(f"level is a probability below 1, not {level:g}. Write 95% as 0.95.")
    (name,) = result_columns(problem)
    made, unfinished = _made(problem, sheet, name)
    measured = made[made[name].notna()]
    observations = _observations(problem, measured, name)
    fit = best_fit(observations)
    size = len(problem.parameters)
    determined = fit.span.determines(np.eye(size, len(fit.values)))
    if not determined.all():
        remedy = "Add runs at other settings, or give a prior: Prior(sd=...) is centred on any guess."
        if regressors.linear:
            raise dependence(fit.span, regressors.names, "the runs with results", remedy)
        vague = np.compress(~determined, problem.parameters).tolist()
        raise NotEstimable(f"very different values of {abridged(vague, 8)} fit these results equally well. {remedy}")
    root = fit.span.whitening[:size]
    errors = np.linalg.norm(root, axis=1)
    reach = errors * stdtrit(fit.df if fit.df >= 1 else np.inf, (1 + level) / 2)
    values = fit.values[:size]
    terms = {"estimate": values, "standard_error": errors, "lower": values - reach, "upper": values + reach}
    draws = None if regressors.linear else _draws(problem, observations, fit, whole(seed, "seed"))
    following = replace(problem, response=Updated(problem.response, draws, fit.scale), completed=made)
    names = pd.Index(problem.parameters)
    covariance = pd.DataFrame(root @ root.T, names, names)
    return Estimates(
        pd.DataFrame(terms, names), covariance, fit.scale, fit.df, level, len(measured), unfinished, following
    )


def _as_declared(problem: Problem) -> Problem:
    """With a response in any case, and before any earlier batch moved its guess, which a prior may be centred on."""
    if problem.response is None:
        names = [name for name in problem.table.columns if str(name) in problem.parameters]
        completed = problem.completed
        if isinstance(completed, np.ndarray):
            completed = pd.DataFrame(completed.reshape(-1, len(names)), columns=names)
        return replace(problem, candidates=problem.table, response=itemgetter(names), completed=completed)
    return replace(problem, response=problem.response.declared) if hasattr(problem.response, "declared") else problem


def _made(problem: Problem, sheet: Any, name: str) -> tuple[pd.DataFrame, int]:
    """The completed runs and the sheets' finished ones, and the number of the sheets' rows that have no result."""
    is_several = isinstance(sheet, list | tuple) and sheet and isinstance(sheet[0], pd.DataFrame)
    try:
        sheets = [pd.DataFrame(part) for part in (sheet if is_several else [sheet])]
    except (TypeError, ValueError) as error:
        raise InputError(f"the sheet is not a table ({error}). Pass a DataFrame, or columns of one length.") from None
    for part in sheets:
        if "count" in part and "count" not in problem.table and (part["count"] != 1).any():
            raise InputError("the sheet has a `count` for each row. Give each run a row of its own.")
    finished = [part[column(part, name).notna()] for part in sheets]
    unfinished = sum(map(len, sheets)) - sum(map(len, finished))
    if not sum(map(len, finished)):
        raise InputError(f"column {name!r} of the sheet is blank. Fill in the results of the runs made.")
    if problem.completed is not None and len(problem.completed):
        finished.insert(0, problem.completed)
    for earlier, later in itertools.combinations(finished, 2):
        _refuse_repeat(earlier, later, name)
    return pd.concat(finished, ignore_index=True), unfinished


def _refuse_repeat(past: pd.DataFrame, sheet: pd.DataFrame, name: str) -> None:
    """Every run of a sheet, with its result and in its order, being among earlier ones is no coincidence."""
    shared = list(past.columns.intersection(sheet.columns))
    if name not in shared or len(sheet) < 2:
        return
    keys = pd.concat([past[shared], sheet[shared]]).groupby(shared, dropna=False).ngroup().to_numpy()
    theirs, ours = (f",{','.join(map(str, part))}," for part in np.split(keys, [len(past)]))
    if ours in theirs and sheet[name].nunique() > 2:
        raise InputError("a sheet's runs are already on another, or among the completed runs. Give them only once.")


def _observations(problem: Problem, runs: pd.DataFrame, name: str) -> Observations:
    """The runs' results, checked, with the problem's model, noise and prior."""
    regressors = problem.noise.regressors
    linearise = as_response(problem.bound_response).bind(problem.table)
    found = linearise(runs)
    if np.isnan(found.gradient).any():
        raise InputError("the sheet does not say which block each run was in. Give it the block columns too.")
    label = result_expression((*regressors.labels, "y")[0])
    typed = finite(runs[name], f"column {name!r}")
    results = finite(label.evaluate({label.names[0]: typed}), label.text)
    low, high = regressors.limits
    if (outside := (results < low) | (results > high)).any():
        raise InputError(
            f"column {name!r} holds {results[outside][0]:g}, but a run's result lies between {low:g} and {high:g}. "
            "Give one row for each trial or count."
        )
    centre = np.zeros(len(regressors.names)) if regressors.guess is None else regressors.guess.mean(axis=0)
    if isinstance(problem.prior, Prior) and problem.prior.mean is not None:
        centre[: len(problem.parameters)] = per_row(problem.prior.mean, len(problem.parameters), "the prior's mean")
    covariance = problem.noise.covariance_of(runs, found)
    decorrelation = None if covariance is None else precision_root(covariance, len(runs), "noise_covariance", "runs")
    rows = problem.prior_rows(regressors)
    prior, effects = np.split(rows, [len(rows) - len(regressors.nuisance_sd)])
    return Observations(
        linearise,
        runs,
        results,
        problem.noise.sd_of(runs, found),
        decorrelation,
        prior,
        effects[effects.any(axis=1)],
        centre,
        regressors.linear,
        bool(regressors.has_known_noise[0]),
    )


def _draws(problem: Problem, observations: Observations, fit: Fit, seed: int) -> Array:
    """Of the Gaussian posterior, in opposite pairs. One that the results rule out is moved towards the estimate."""
    normal = np.random.default_rng(seed).standard_normal((DRAWS // 2, fit.span.rank))
    here = observations.at(fit.values)
    assert here is not None
    least = observations.misfit(fit.values, here.noise_sd, fit.scale)

    def is_plausible(values: Array, rise: float) -> bool:
        fits = observations.misfit(values, here.noise_sd, fit.scale) <= least + PLAUSIBLE * rise + 1
        return fits and observations.regressors(problem.table, values) is not None

    draws = []
    for offset in np.vstack([normal, -normal]):
        shrunk = (fit.values + fit.span.whitening @ offset * share for share in (1, 0.5, 0.25, 0.1))
        draws.append(next((values for values in shrunk if is_plausible(values, offset @ offset)), fit.values))
    return np.array(draws)
