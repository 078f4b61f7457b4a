"""The run sheet: the order in which to make the runs, and where their results go."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, group_numbers, whole
from budgetdoe.problem.constraints import Budget
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design, as_design
from budgetdoe.problem.expressions import Expression

MAX_RUNS = 1_000_000


def run_sheet(
    design: Design, *, seed: int = 0, by: str | Sequence[str] = (), round_to: float | Mapping[str, float] | None = None
) -> pd.DataFrame:
    """List a design's runs in a random order, with a blank column for each result.

    The runs of a block stay together, and blocks come in the order of the candidates. Whole plots stay together too, as
    do runs that share a set-up cost, and these come in random order.

    Args:
        design: A design in whole runs.
        seed: It fixes the order.
        by: Further columns whose runs stay together.
        round_to: The step that settings are rounded to: one number, or {column: step}. For `Sets`, a factor's
            name stands for every member.

    Returns:
        A table with a row for each run, numbered in the column `run`.

    Examples:
        >>> design = bd.evaluate(bd.Problem(bd.grid(x=[-1, 1]), "strength ~ x"), [2, 2])
        >>> bd.run_sheet(design, seed=1)
           run  x  strength
        0    1  1       NaN
        1    2 -1       NaN
        2    3  1       NaN
        3    4 -1       NaN
    """
    problem = as_design(design).problem
    counts = design.counts
    if (counts % 1).any():
        raise InputError("a relaxed design has fractions of runs, which cannot be listed. Solve with integer=True.")
    if counts.sum() > MAX_RUNS:
        raise InputError(f"a sheet holds up to {MAX_RUNS:,} runs, not {counts.sum():,.0f}. Work from `design.runs`.")
    random = np.random.default_rng(whole(seed, "seed"))
    groups = problem.regressors.groups
    nuisance = set(problem.regressors.names) - {*problem.parameters, *problem.regressors.potential}
    if not (groups or len(by)) and any(name.endswith("]") for name in nuisance):
        raise InputError("the response has block effects but does not say of which columns. Name them with `by=`.")
    table = problem.table
    if round_to is not None:
        from budgetdoe.analysis.rounding import rounded_runs

        table, counts = rounded_runs(design, round_to)
    places = np.repeat(np.arange(len(counts)), counts.astype(int))

    def levels(names: str | Sequence[str]) -> Array:
        return group_numbers(table, [names] if isinstance(names, str) else names)[places]

    plots = [levels(group.columns) for group in groups if group.whole_plots]
    setups = [budget for budget in problem.constraints if isinstance(budget, Budget) and budget.setup is not None]
    shuffled = (
        plots + [levels(budget.per) if budget.per else places for budget in setups] + ([levels(by)] if len(by) else [])
    )
    keys = [levels(group.columns) for group in groups if not group.whole_plots]
    for groupings in (keys, shuffled):
        groupings.sort(key=lambda codes: len(np.unique(codes)))  # larger groups hold the smaller
    keys += [random.permutation(len(counts))[codes] for codes in shuffled]
    order = np.lexsort([random.random(len(places)), *reversed(keys)])

    sheet = table.iloc[places[order]].reset_index(drop=True)
    added = {"whole_plot": pd.factorize(plots[0][order])[0] + 1} if plots else {}
    for name, numbers in (added | {"run": np.arange(len(sheet)) + 1}).items():
        while name in sheet.columns:
            name = f"sheet_{name}"
        sheet.insert(0, name, numbers)
    return sheet.assign(**dict.fromkeys(result_columns(problem), np.nan))


def result_columns(problem: Problem) -> list[str]:
    """Where a run's results go: the columns that the response's labels name, by default `y`."""
    regressors = problem.regressors
    taken = set(problem.table.columns)
    if regressors.labels and regressors.formulas:  # a column that a formula's label names is for its results
        taken &= {name for terms in regressors.formulas.values() for name in terms.variables}
    names = []
    for label in regressors.labels or ["y"]:
        name = result_expression(label).names[0]
        while name in taken:
            name = f"measured_{name}"
        names.append(name)
    return names


def result_expression(label: str) -> Expression:
    """A label such as `log(strength)` is a function of the result. Any other is just its name."""
    with contextlib.suppress(InputError):
        if len((expression := Expression(label)).names) == 1:
            return expression
    return Expression(f"`{label.replace('`', '')}`")
