"""One recipe against another at a larger scale: the gap, what it is worth in compute, and where it changes sign."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size
from budgetdoe.scaling import tables
from budgetdoe.scaling.choosing import DRAWS, Posterior
from budgetdoe.scaling.mixture import Mixture, Moments, tails
from budgetdoe.scaling.questions import Questions
from budgetdoe.scaling.tables import Columns
from budgetdoe.scaling.tuning import Bowl

SPAN = math.log(1e6)  # e-folds of compute, either side of the run asked about, within which answers are sought
STEPS = np.linspace(-SPAN, SPAN, 61)
HERE = len(STEPS) // 2
NODES = 40  # equally likely values that stand for the draws of a gain
AHEAD = math.log(1e3)  # a crossover further above the run than this is no concern


def crossing(grid: Array, values: Array, start: int) -> Array:
    """Where each row of falling `values` passes zero, searching outward from `start`; infinite if it never does."""
    ahead = values[:, start] > 0
    passes = (values[:, :-1] > 0) & (values[:, 1:] <= 0) & ((np.arange(len(grid) - 1) >= start) == ahead[:, None])
    return np.where(passes.any(axis=1), _nearest_zero(grid, values, passes, start), np.where(ahead, np.inf, -np.inf))


def _nearest_zero(grid: Array, values: Array, passes: Array, start: int) -> Array:
    place = np.where(passes, abs(np.arange(len(grid) - 1) + 0.5 - start), np.inf).argmin(axis=1)
    before, after = (values[np.arange(len(values)), place + step] for step in (0, 1))
    with np.errstate(all="ignore"):
        return grid[place] + before / (before - after) * np.diff(grid)[place]


def scaled(posterior: Posterior, run: Columns, steps: Array) -> dict[str, Array]:
    """One run with its amount changed by these e-folds.

    Size and tokens keep their ratio, and tuned columns move as their best values do.
    """
    law = posterior.law
    powers = {"params": 0.5, "tokens": 0.5, "unique_tokens": 0.5, "flops": 1.0} if law.has_sizes else {law.amount: 1.0}
    path = {name: values * np.exp(powers.get(name, 0.0) * steps) for name, values in run.items()}
    if law.bowl is None:
        return path
    moves = law.bowl.centre(posterior.estimate, path) - law.bowl.centre(posterior.estimate, run)
    return path | {name: run[name] * np.exp(move) for name, move in zip(law.tuned, moves.T, strict=True)}


def untapped(posterior: Posterior, recipes: Array, given: Collection[str]) -> Array:
    """For each of two recipes, a row of draws of what better values of the tuned columns would gain.

    Columns that are `given` stay as they are.
    """
    law = posterior.law
    if not isinstance(law.bowl, Bowl) or not isinstance(posterior, Mixture):
        return np.zeros((2, DRAWS))
    normals = np.random.default_rng(0).standard_normal((2, DRAWS, len(law.tuned)))
    normals *= [name not in given for name in law.tuned]
    return np.array([law.bowl.untapped(posterior, int(code), z) for code, z in zip(recipes, normals, strict=True)])


class Rivals(NamedTuple):
    """The same runs under a new and an old recipe, and the `gains` that more tuning might bring to each."""

    posterior: Posterior
    news: Columns
    olds: Columns
    gains: Array

    @classmethod
    def of(cls, questions: Questions, rows: pd.DataFrame, new: Any, old: Any) -> Rivals:
        """Whatever the rows leave open is at each recipe's own best."""
        posterior = questions.posterior
        law = posterior.law
        assert law.recipes is not None
        news, olds = (law.read(questions.complete(rows.assign(**{law.recipes.column: each}))) for each in (new, old))
        return cls(posterior, news, olds, untapped(posterior, law.recipes.codes(pd.Series([new, old])), rows.columns))

    def gap(self, level: float) -> Array:
        """Rows of the difference in log loss, and its lower and upper ends."""
        centre, weights, means, sds = self.posterior.forecast(self.news, self.olds)
        gains = self.gains
        moves = np.quantile(gains[1] - gains[0], (np.arange(NODES) + 0.5) / NODES) if gains.any() else np.zeros(1)
        moved = np.vstack([means + move for move in moves])
        count = len(moves)
        return Moments(centre, np.tile(weights, count) / count, moved, np.tile(sds, (count, 1))).interval(level)


def contrast(questions: Questions, at: Any, new: Any, old: Any, level: float) -> pd.DataFrame:
    """The table that `Fit.contrast` describes."""
    law = questions.posterior.law
    if (recipes := law.recipes) is None:
        raise InputError("a contrast needs recipes. Fit with by (--by), naming the column that holds them.")
    if len(set(recipes.codes(pd.Series([new, old])))) == 1:
        raise InputError(f"a contrast needs two recipes, but both are {new!r}. Name another.")
    asked = tables.as_points(at, law.across, questions.compute, "the runs to contrast")
    asked = asked.drop(columns=[recipes.column, tables.TRUNK], errors="ignore")
    check_size(len(asked), DRAWS * len(STEPS), "the contrasts", "Ask about fewer runs")
    rivals = Rivals.of(questions, asked, new, old)
    difference, lower, upper = rivals.gap(level)
    least = tables.numbers(questions.runs, law.across).min()
    amounts = tables.numbers(asked, law.across)
    found = [at_scale(rivals, row, (least, here), level) for row, here in enumerate(amounts)]
    return asked.assign(difference=difference, lower=lower, upper=upper, **pd.DataFrame(found).to_dict("list"))


def at_scale(rivals: Rivals, row: int, amounts: tuple[float, float], level: float) -> dict[str, float]:
    """For one row: the chance that the new run beats the old, the compute multiplier, and any crossover.

    `amounts` are the least among the fitted runs, below which a crossover means nothing, and that of these two runs.
    """
    posterior = rivals.posterior
    law = posterior.law
    least, amount = amounts
    new, old = (tables.take(runs, [row]) for runs in (rivals.news, rivals.olds))
    paths = [scaled(posterior, run, STEPS) for run in (new, old)]
    both = {name: np.concatenate([path[name] for path in paths]) for name in new}
    # The first row is the mean, which gives the estimates.
    news, olds = np.split(
        np.vstack([posterior.expected(both), posterior.draws(both, DRAWS, 0, smooth=True)]), 2, axis=1
    )
    news[1:] -= rivals.gains[0][:, None]
    olds[1:] -= rivals.gains[1][:, None]
    gaps = news - olds
    found = {"chance": float((gaps[1:, HERE] < 0).mean())}
    if law.amount is None and not law.has_sizes:
        return found
    matched = crossing(STEPS, olds - news[:, [HERE]], HERE)
    ends = np.quantile(matched[1:], tails(level), method="inverted_cdf")
    found |= dict(zip(("multiplier", "multiplier_lower", "multiplier_upper"), np.exp([matched[0], *ends]), strict=True))
    concern = (STEPS[:-1] >= math.log(least / amount)) & (STEPS[:-1] < AHEAD)
    passes = (np.sign(gaps[:, :-1]) != np.sign(gaps[:, 1:])) & concern
    places = np.where(
        passes.any(axis=1), amount * np.exp(_nearest_zero(STEPS, gaps, passes, HERE).clip(-SPAN, SPAN)), np.nan
    )
    crossed = places[1:][np.isfinite(places[1:])]
    ends = (
        np.sort([places[0], *np.quantile(crossed, tails(level))])[[0, -1]]
        if np.isfinite(places[0]) and len(crossed)
        else np.full(2, np.nan)
    )
    found |= dict(zip(("crossover", "crossover_lower", "crossover_upper"), [places[0], *ends], strict=True))
    return found | {"crossover_chance": len(crossed) / DRAWS}
