"""The order in which to make the runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, group_numbers, whole
from budgetdoe.problem.constraints import Budget
from budgetdoe.problem.design import Design, as_design

MAX_RUNS = 1_000_000


def run_sheet(design: Design, *, seed: int = 0, by: str | Sequence[str] = ()) -> pd.DataFrame:
    """One row for each run, numbered in a random order.

    The runs of a block stay together, and blocks come in the order of the candidates. Whole plots stay together too,
    as do runs that share a set-up cost or a value of the columns `by`, and these come in random order.
    """
    problem, counts = as_design(design).problem, design.counts
    if (counts % 1).any():
        raise InputError("a relaxed design has fractions of runs, which cannot be listed. Solve with integer=True.")
    if counts.sum() > MAX_RUNS:
        raise InputError(f"a sheet holds up to {MAX_RUNS:,} runs, not {counts.sum():,.0f}. Work from `design.runs`.")
    random = np.random.default_rng(whole(seed, "seed"))
    groups = problem.regressors.groups
    nuisance = problem.regressors.names[len(problem.parameters) :]
    if not (groups or len(by)) and any(name.endswith("]") for name in nuisance):
        raise InputError("the response has block effects but does not say of which columns. Name them with `by=`.")
    places = np.repeat(np.arange(len(counts)), counts.astype(int))

    def levels(names: str | Sequence[str]) -> Array:
        return group_numbers(problem.table, [names] if isinstance(names, str) else names)[places]

    plots = [levels(group.columns) for group in groups if group.whole_plots]
    setups = [rule for rule in problem.constraints if isinstance(rule, Budget) and rule.setup is not None]
    shuffled = plots + [levels(rule.per) if rule.per else places for rule in setups] + ([levels(by)] if len(by) else [])
    keys = [levels(group.columns) for group in groups if not group.whole_plots]
    for groupings in (keys, shuffled):
        groupings.sort(key=lambda codes: len(np.unique(codes)))  # larger groups hold the smaller
    keys += [random.permutation(len(counts))[codes] for codes in shuffled]
    order = np.lexsort([random.random(len(places)), *reversed(keys)])

    sheet = problem.table.iloc[places[order]].reset_index(drop=True)
    added = {"whole_plot": pd.factorize(plots[0][order])[0] + 1} if plots else {}
    for name, numbers in (added | {"run": np.arange(len(sheet)) + 1}).items():
        while name in sheet.columns:
            name = f"sheet_{name}"
        sheet.insert(0, name, numbers)
    return sheet
