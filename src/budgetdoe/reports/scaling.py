"""The reports on a plan of training runs and on a fitted scaling law."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from budgetdoe.columns.reading import counted
from budgetdoe.inputs import unknown
from budgetdoe.plots import scaling as figures
from budgetdoe.reports.page import Report, Table
from budgetdoe.scaling.answers import TITLES, contrast_text
from budgetdoe.scaling.display import formatted, short
from budgetdoe.scaling.forecast import Fit
from budgetdoe.scaling.outcomes import Outcomes
from budgetdoe.scaling.planning import Plan

QUESTIONS = {
    "best": "Which settings are best?",
    "forecasts": "What results should larger runs reach?",
    "contrasts": "Which recipe is better, and by how much?",
    "optimal": "Which size of model makes the best use of the budget?",
    "compute": "How much does it take to reach a given loss?",
}
SAME_RECIPE = "runs that are trained in the same way, on the same kind of data"


def of_plan(plan: Plan, curve: pd.DataFrame | None = None) -> Report:
    """Describe a plan: the runs to launch, what they cost, and the error to expect.

    Args:
        plan: From `scaling.plan`.
        curve: From `scaling.budget_curve`, to show what other budgets would buy.

    Returns:
        A `Report`, for `save`.

    Examples:
        >>> bd.reports.of_plan(bd.scaling.plan(1e21, 1e23, max_runs=8)).title
        'A plan of 8 training runs'
    """
    sweep = plan.sweep
    runs = counted(len(plan.sheet), "training run")
    unit = " GPU-hours" if sweep.throughput else " FLOPs" if sweep.cost == "flops" and not sweep.x else ""
    comparison = plan.comparison if sweep.aim.relative else plan.comparison.rename(columns={"error": "sd"})
    certainty: list[str | Table] = [
        *plan.expectation.splitlines(),
        f"That allows for noise and for the scaling law being somewhat wrong. It holds for {SAME_RECIPE}.",
        _table("Other ways to spend it", comparison.rename_axis("design").reset_index(), "A smaller error is better."),
    ]
    if curve is not None:
        certainty.append(_table("What other budgets would buy", curve))
    return Report(
        f"A plan of {runs}",
        [f"With {short(sweep.budget)}{unit} to spend, which runs tell us most about the {sweep.aim.meaning}?"],
        [f"Launch the {runs} listed below. They cost {short(plan.cost)}{unit} in all.", *plan.notes],
        certainty,
        {"The planned runs, among those that were possible.": figures.plan(plan, curve)},
        [Table("Run sheet", plan.sheet, "Train each run to its end, and write its final loss in the blank column.")],
    )


def of_fit(fitted: Fit | Outcomes, level: float = 0.9, **answers: pd.DataFrame) -> Report:
    """Describe a fit, and its answers to any questions.

    Args:
        fitted: From `scaling.fit`.
        level: That of the answers' intervals.
        **answers: Results of the fit's methods: `forecasts` from `predict`, `compute` from `compute_for`,
            `optimal`, `best`, and `contrasts` from `contrast`, with the recipes' names added as `new` and `old`.

    Returns:
        A `Report`, for `save`.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> fitted = bd.scaling.fit(runs)
        >>> bd.reports.of_fit(fitted, forecasts=fitted.predict({"flops": 1e23})).title
        'A scaling law fitted to 35 runs'
    """
    for name in answers.keys() - QUESTIONS.keys():
        raise unknown("kind of answer", name, QUESTIONS)
    found = {name: answers[name] for name in QUESTIONS if len(answers.get(name, ()))}
    fits = fitted.fits if isinstance(fitted, Outcomes) else {"loss": fitted}
    marked = {name: found.get(name) for name in ("forecasts", "optimal", "best")}
    caption = f"The runs and what was fitted to them. A band is a {level:.0%} interval."
    return Report(
        f"A scaling law fitted to {counted(len(fitted.table), 'run')}",
        [QUESTIONS[name] for name in found] or ["How do the results change with scale?"],
        [*_headline(found, level), *_answers(found), *(() if found else _laws(fits, level))],
        [*_certainty(fits, level), *fitted.notes, *(_laws(fits, level) if found else ())],
        {caption: figures.fit(fitted, level=level, **marked)},
        [_table("The runs", _runs(fitted))],
        [fitted.reading] if fitted.reading else [],
    )


def _table(title: str, rows: pd.DataFrame, note: str = "") -> Table:
    return Table(title, formatted(rows), note)


def _headline(found: Mapping[str, pd.DataFrame], level: float) -> Iterator[str]:
    """A lone forecast of the loss, a lone best size and a lone amount of compute, in words."""

    def only(name: str, column: str) -> Any:
        rows = found.get(name, pd.DataFrame())
        return rows.iloc[0] if len(rows) == 1 and column in rows and "loss_lower" not in rows else None

    if (row := only("forecasts", "loss")) is not None:
        yield f"Expect a loss of {row.loss:.4g}, with a {level:.0%} chance of {row.lower:.4g} to {row.upper:.4g}."
    if (row := only("optimal", "params_from")) is not None:
        yield (
            f"The best use of the budget is {short(row.params)} parameters on {short(row.tokens)} tokens. "
            f"Any size from {short(row.params_from)} to {short(row.params_to)} should do nearly as well."
        )
    if (row := only("compute", "flops")) is not None and row.flops < math.inf:
        most = f"to {short(row.upper)}" if row.upper < math.inf else "or more"
        yield f"A loss of {row.loss:.4g} should take {short(row.flops)} FLOPs, and probably {short(row.lower)} {most}."


def _answers(found: Mapping[str, pd.DataFrame]) -> Iterator[str | Table]:
    """Each table, with the ranges of whatever was chosen in a table of their own."""
    ends = {"lower": "lower", "upper": "upper", "from": "nearly as good from", "to": "to"}
    for name, rows in found.items():
        if name == "contrasts":
            yield from (contrast_text(row).replace(":\n", ":").replace("\n", ";") + "." for _, row in rows.iterrows())
            continue
        chosen = [column for column in rows if f"{column}_from" in rows]
        yield _table(TITLES[name], rows.drop(columns=[f"{column}_{end}" for column in chosen for end in ends]))
        ranges = [
            {"row": number, "choice": column, "best": short(row[column])}
            | {title: short(row[f"{column}_{end}"]) for end, title in ends.items()}
            for number, row in enumerate(rows.to_dict("records"), 1)
            for column in chosen
        ]
        if ranges:
            yield Table("How much the choice matters", pd.DataFrame(ranges).iloc[:, int(len(rows) == 1) :])


def _certainty(fits: Mapping[str, Fit], level: float) -> Iterator[str]:
    yield f"Each pair of lower and upper values is a {level:.0%} interval. It holds for {SAME_RECIPE}."
    if any(fitted.method == "huber" for fitted in fits.values()):
        yield "The intervals come from a bootstrap, and ignore noise and any error in the law, so they are too narrow."
    else:
        yield "The intervals allow for noise and for the law being somewhat wrong, and widen away from the runs."


def _laws(fits: Mapping[str, Fit], level: float) -> Iterator[Table]:
    for name, fitted in fits.items():
        parameters = fitted.intervals(level).rename_axis("parameter").reset_index()
        yield _table(f"The {fitted.law.name} law", parameters, f"{name} = {fitted.law.formula}. Runs: {fitted.tally}.")


def _runs(fitted: Fit | Outcomes) -> pd.DataFrame:
    """Only the columns that the fit used, since a report is handed on and a tracker's table holds much else."""
    if isinstance(fitted, Outcomes):
        return fitted.law.runs(fitted.table, *fitted.fits, *fitted.scores)
    return fitted.law.runs(fitted.runs, "loss", "fitted", "status")
