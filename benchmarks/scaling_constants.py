"""Learn the constants in budgetdoe/scaling/constants.py, and measure the forecasts with each study left out.

    python benchmarks/scaling_constants.py [TOPIC ...] [--data FOLDER] [--shipped]

The folder, by default BUDGETDOE_DATA, holds the published tables that docs/scaling-accuracy.md credits. Each forecast
is linearised in the logs of the constants, which then take Gauss-Newton steps from round starting values. A study's
left-out constants come from the last step taken without it, and its figures from real plans and fits with those.
`--shipped` only measures the shipped constants. Figures are in hundredths.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scaling_studies as studies
from scipy.optimize import minimize
from scipy.special import expit

from budgetdoe.scaling import constants, curves, laws, recipes, scores
from budgetdoe.scaling.fitting import fit_table
from budgetdoe.scaling.options import Options

DIFFERENCE, LONGEST_STEP = 0.15, 0.4  # in e-folds of a constant
COVERAGES = 90, 95  # in percent, for a 90% interval
BLUR = 0.12  # in percent: the aim counts a value this near an interval's end as partly covered
NARROW = {
    "slope": 0.3,
    "exponent": 0.5,
    "steepness": 0.5,
}  # constants whose starting values are surer, in e-folds; the rest have 1


class Topic(NamedTuple):
    """`errors(constants, task)` gives rows of forecast, lower and upper, each less the actual value.

    The aim is the error, plus `intervals` times the interval score, plus `restraint` times the squared e-folds moved,
    plus `calibration` times the squared points by which the coverage of each kind of task lies outside `COVERAGES`.
    """

    start: NamedTuple
    tasks: Callable
    errors: Callable
    intervals: float
    restraint: float
    miss: float = 30  # in the score, times the distance outside. A 90% interval's is 20, but new studies stray further
    calibration: float = 0
    steps: int = 3
    prepare: Callable = lambda _, task: (task, np.nan)  # the task as a plan leaves it, and the plan's promise
    checks: Callable = tuple  # tasks that take no part in the learning


def log_errors(fitted, task):
    forecast = fitted.predict(task.hidden)[["loss", "lower", "upper"]].to_numpy().T
    return np.log(forecast / task.hidden.loss.to_numpy())


def sweep_errors(values, task):
    return log_errors(fit_table(task.seen, Options(laws.built_in(laws.DEFAULT, values))), task)


def curve_errors(values, task):
    columns = {"x": task.seen.x.to_numpy()}
    law = curves.curve_law("x", columns["x"], np.log(task.seen.loss.to_numpy()), values).over(columns)
    return log_errors(fit_table(task.seen, Options(x="x"), law), task)


def recipe_errors(values, task):
    law, seen, named = laws.LAWS[laws.DEFAULT], task.seen, laws.Recipes("recipe", ("A", "B"))
    columns = replace(law, recipes=named).read(seen)
    law = recipes.recipe_law(law.over(columns), named, columns, np.log(seen.loss.to_numpy()), values, 0)
    posterior = fit_table(seen, Options(by="recipe"), law).posterior
    new, old = (law.read(task.hidden.assign(recipe=label)) for label in "BA")
    return posterior.forecast(new, old).interval(0.9) - task.hidden.difference.to_numpy()


def score_errors(values, task):
    seen, hidden = task.seen, task.hidden
    runs = {scores.LOG_LOSS: seen.log_loss.to_numpy(), scores.RECIPE: np.zeros(len(seen), int)}
    score = scores.Score.of("score", seen.chance.iloc[0], seen.score.to_numpy(), runs, values)
    return score.interval(np.vstack(hidden.log_losses).T, np.zeros(len(hidden), int), 0.9) - hidden.score.to_numpy()


TOPICS = {
    "sweeps": Topic(
        constants.SweepConstants(0.048, 0.025, 0.33, 0.8, 2.0, 0.003, 45, 0.002, 0.06, 0.4),
        lambda folder: [*studies.sweep_tasks(folder), *studies.simulated_tasks(0, 320, exact=False)],
        sweep_errors,
        intervals=0.35,
        restraint=1,
        miss=20,
        calibration=0.02,
        steps=1,
        prepare=lambda values, task: studies.bought(task, laws.built_in(laws.DEFAULT, values)),
        checks=lambda: studies.simulated_tasks(1, 640, exact=True),
    ),
    "curves": Topic(
        constants.CurveConstants(0.3, 0.2, 0.12, 0.03, 0.7, 0.02, 0.01, 0.1),
        studies.curve_tasks,
        curve_errors,
        intervals=0.025,
        restraint=0.1,
    ),
    "recipes": Topic(
        constants.RecipeConstants(0.015, 5, 0.2, 6, 0.5, 0.5), studies.recipe_tasks, recipe_errors, 0.1, 0.1, miss=40
    ),
    "scores": Topic(
        constants.ScoreConstants(7, 0.4, 0.25, 0.04, 0.01, 0.01, 0.04), studies.score_tasks, score_errors, 0.1, 0.3, 15
    ),
}


def moved(start, shift):
    return type(start)(*(float(f"{value:.2g}") for value in np.array(start) * np.exp(shift)))


def learn(topic, tasks):
    """The constants for all the studies, under None, and those without each study."""
    tasks = [topic.prepare(topic.start, task)[0] for task in tasks]
    study = pd.Series([task.study for task in tasks])
    weights = study.map(study.value_counts() ** -0.5).to_numpy()  # a study counts as the root of its tasks
    sizes = np.array([len(task.hidden) for task in tasks])
    owner = np.repeat(np.arange(len(tasks)), sizes)
    kind = pd.factorize(pd.Series([task.kind for task in tasks]))[0]
    share_of_study = 1 / study.groupby([study, kind]).transform("size").to_numpy()
    scale = np.array([NARROW.get(name, 1.0) for name in topic.start._fields])

    def outputs(shift):
        """Each forecast's error, and the logs of its interval's two halves."""
        values = type(topic.start)(*np.array(topic.start) * np.exp(shift))
        middle, lower, upper = 100 * np.hstack([topic.errors(values, task) for task in tasks])
        return np.array([middle, *np.log(np.maximum([middle - lower, upper - middle], 0.01))])

    def step(shift, here, slopes, weights):
        kinds = [kind == each for each in np.unique(kind[weights > 0])]

        def aim(trial):
            middle, below, above = here + slopes @ (trial - shift)
            ends = np.array([middle - np.exp(below), -middle - np.exp(above)])
            score = np.exp(below) + np.exp(above) + topic.miss * (ends + np.hypot(ends, 0.1)).sum(axis=0) / 2
            each = (
                np.sqrt(np.bincount(owner, middle**2) / sizes + 0.01)
                + topic.intervals * np.bincount(owner, score) / sizes
            )
            covered = 100 * np.bincount(owner, expit(-ends / BLUR).prod(axis=0)) / sizes
            shares = share_of_study * (weights > 0)
            coverages = np.array([np.average(covered[own], weights=shares[own]) for own in kinds])
            return (
                np.average(each, weights=weights)
                + topic.restraint * ((trial / scale) ** 2).sum()
                + topic.calibration * ((coverages - np.clip(coverages, *COVERAGES)) ** 2).sum()
            )

        return minimize(aim, shift, bounds=np.c_[shift - LONGEST_STEP * scale, shift + LONGEST_STEP * scale]).x

    shift = np.zeros(len(scale))
    for _ in range(topic.steps):
        here = outputs(shift)
        slopes = np.stack([outputs(shift + move) - here for move in np.diag(DIFFERENCE * scale)], axis=-1)
        last = shift, here, slopes / (DIFFERENCE * scale)
        shift = step(*last, weights)
    without = {name: moved(topic.start, step(*last, weights * (study != name))) for name in study.unique()}
    return {None: moved(topic.start, shift)} | without


def measure(topic, tasks, chosen):
    """A row for each task, forecast with the constants chosen for its study."""
    rows = []
    for task in tasks:
        values = chosen.get(task.study, chosen[None])
        bought, promised = topic.prepare(values, task)
        middle, lower, upper = errors = 100 * topic.errors(values, bought)
        missed = np.maximum(lower, 0) + np.maximum(-upper, 0)
        figures = {"error": abs(middle), "bias": middle, "coverage": 100 * (missed == 0)}
        figures |= {"half-width": (upper - lower) / 2, "score": upper - lower + 20 * missed}
        row = {name: each.mean() for name, each in figures.items()} | {"rms": np.sqrt(np.mean(errors[0] ** 2))}
        rows.append({"kind": task.kind, "study": task.study, **row, "promised": 100 * promised})
    return pd.DataFrame(rows)


def show(title, rows):
    """Each study, then each kind of task: with every study counted once, and with every task counted once."""
    by_study = rows.groupby(["kind", "study"]).mean()
    tables = {"by study": by_study, "studies alike": by_study.groupby("kind").mean()}
    tables["tasks alike"] = rows.drop(columns="study").groupby("kind").mean()
    for name, table in tables.items():
        print(f"\n{title}: {name}\n{table.dropna(axis=1, how='all').round(2).to_string()}", flush=True)
    if len(planned := rows.dropna(subset="promised")):
        squares = (planned.rms / planned.promised) ** 2
        ratio = squares.groupby([planned.kind, planned.study]).mean().groupby("kind").mean() ** 0.5
        print(f"\n{title}: root mean square of the error obtained over that promised\n{ratio.round(2).to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("topics", nargs="*", default=list(TOPICS), help=", ".join(TOPICS))
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("BUDGETDOE_DATA"), required="BUDGETDOE_DATA" not in os.environ
    )
    parser.add_argument("--shipped", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.topics:
        topic = TOPICS[name]
        tasks = list(topic.tasks(arguments.data))
        chosen = {None: type(topic.start)()} if arguments.shipped else learn(topic, tasks)
        table = pd.DataFrame(chosen.values(), [f"without {study}" if study else "all" for study in chosen])
        print(f"\n{name}: constants\n{table.to_string()}")
        if checks := list(topic.checks()):
            tasks = [*(task for task in tasks if task.study != "simulated"), *checks]
        show(f"{name}, in sample", measure(topic, tasks, {None: chosen[None]}))
        if not arguments.shipped:
            show(f"{name}, left out", measure(topic, [task for task in tasks if task.study != "simulated"], chosen))
