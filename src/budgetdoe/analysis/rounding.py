"""A design with its settings rounded to what the equipment can be set to."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from budgetdoe.criteria.rows import flat
from budgetdoe.errors import BudgetDoeError, InputError
from budgetdoe.inputs import Array, column, finite, number
from budgetdoe.posterior import Span
from budgetdoe.problem.constraint_set import compile_constraints
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.linear import Runs
from budgetdoe.problem.regions import Region
from budgetdoe.problem.relisting import relisted
from budgetdoe.solving.routes import solve

Steps = float | Mapping[str, float]
DOUBTFUL = 8  # the settings of one run that are tried both up and down; the rest are nearer to one side
ON_GRID = 1e-9  # a value this share of a step from a multiple of it is that multiple
EFFORT = 0.1  # for choosing among the roundings, where the nearest break a constraint
TOO_COARSE = "the design cannot be rounded so coarsely"
TOTALS = (1, 100)  # that the parts of a listed mixture are recognised by


def rounded_runs(design: Design, round_to: Steps) -> tuple[pd.DataFrame, Array]:
    """A table of runs, with settings that are multiples of their steps, and the count of each.

    Points of a region stay inside it and within the constraints. Listed candidates are only relabelled.
    """
    support = np.flatnonzero(design.counts)
    runs = design.problem.table.iloc[support]
    region = getattr(design, "region", None)
    if region is None:
        rounded = _relabelled(runs, design.problem, round_to)
        if not rounded.equals(runs):
            _check_relabelled(design, rounded, runs)
        return rounded, design.counts[support]
    steps = _steps(round_to, runs, [name for name in region.names if name not in region.levels])
    options = [_options(region, point, steps) for point in _points(region, runs)]
    nearest, places = np.unique([choices[0] for choices in options], axis=0, return_inverse=True)
    counts = np.bincount(places.ravel(), design.counts[support])
    try:
        problem = relisted(design.problem, region.table(nearest))
        if not problem.constraint_set.broken(counts) and _tells_as_much(problem, problem.table, runs):
            return problem.table, counts
        every_way = relisted(design.problem, region.table(np.unique(np.vstack(options), axis=0)))
        best = solve(every_way, effort=EFFORT)
    except BudgetDoeError as error:
        raise InputError(f"{TOO_COARSE}: {error} Or give a smaller step.") from None
    return best.problem.table, best.counts


def _check_relabelled(design: Design, rounded: pd.DataFrame, exact: pd.DataFrame) -> None:
    """The rounded runs must tell as much, meet the constraints, and be readable as completed runs."""
    if not _tells_as_much(design.problem, rounded, exact):
        raise InputError(f"{TOO_COARSE}: runs that must differ would be the same. Give a smaller step.")
    problem, table = design.problem, design.problem.table.copy()
    for name in rounded.select_dtypes("float"):
        table[name] = table[name].astype(float)
        table.iloc[np.flatnonzero(design.counts), table.columns.get_loc(name)] = rounded[name].to_numpy()
    try:
        broken = compile_constraints(problem.constraints, Runs(len(table), lambda: table)).broken(design.counts)
        replace(problem, completed=rounded)
    except InputError as error:
        raise InputError(f"the rounded runs could not be analysed: {error} Or round the candidates.") from None
    if broken := [name for name in broken if name not in design.violations]:
        raise InputError(f"{TOO_COARSE}: that breaks {broken[0]}. Give a smaller step, or round the candidates.")


def _tells_as_much(problem: Problem, rounded: pd.DataFrame, exact: pd.DataFrame) -> bool:
    """Whether the rounded runs determine as many parameters."""
    after, before = (Span(flat(problem.gradient(runs)[0])).rank for runs in (rounded, exact))
    return after >= before


def _steps(round_to: Steps, runs: pd.DataFrame, names: list[str]) -> dict[str, float]:
    """One number is the step of all of `names`. That of a set's factor `t` is for its columns t_1, t_2 and so on."""
    given = round_to if isinstance(round_to, Mapping) else dict.fromkeys(names, number(round_to, "round_to", above=0))
    steps = {}
    for name, step in sorted(given.items(), key=lambda pair: pair[0] in runs):  # a column's own step comes last
        members = [] if name in runs else runs.filter(regex=rf"^{re.escape(str(name))}_\d+$").columns.tolist()
        for each in members or [name]:
            finite(column(runs, each).dropna(), f"column {each!r}")  # a smaller set leaves members blank
            steps[each] = number(step, f"the step of {name!r}", above=0)
    return steps


def _points(region: Region, runs: pd.DataFrame) -> Array:
    columns = [
        region.levels[name].get_indexer(runs[name]) if name in region.levels else runs[name] for name in region.names
    ]
    return np.column_stack(columns).astype(float)


def _options(region: Region, point: Array, steps: dict[str, float]) -> Array:
    """The ways to round a point up and down that stay in the region, nearest first."""
    for name in steps.keys() - set(np.compress(region.continuous, region.names)):
        raise InputError(f"{name!r} is no range of the region, so it cannot be rounded. Round the ranges.")
    sizes = np.array([steps.get(name, 0.0) for name in region.names])
    options = _roundings(point, sizes, region.mixed, region.total)
    options = options[(region.snap(options) == options).all(axis=1)]
    options = options[region.contains(options)]
    if not len(options):
        settings = ", ".join(
            f"{name} = {value:g}" for name, value in zip(region.names, point, strict=True) if name in steps
        )
        raise InputError(f"no rounding of {settings} stays in the region. Give a smaller step.")
    return options


def _roundings(point: Array, steps: Array, mixed: Array, total: float) -> Array:
    """Of one point, nearest first, with the `mixed` parts adding up to `total`. A step of 0 leaves a value alone."""
    sizes = np.where(steps > 0, steps, 1)
    if mixed.any() and steps[mixed].any():
        units = total / sizes[mixed][0]
        if np.ptp(steps[mixed]) or abs(units - round(units)) > ON_GRID * units:
            raise InputError(f"the parts of a mixture need one step that divides {total:g}. Give them all such a step.")
    low = np.floor(point / sizes + ON_GRID)
    excess = np.where(steps > 0, point / sizes - low, 0)
    up = excess > 0.5
    parts = np.flatnonzero(mixed & (steps > 0))
    if len(parts):  # the largest remainders go up
        up[parts] = np.argsort(np.argsort(-excess[parts], kind="stable")) < round(excess[parts].sum())
    doubtful = [place for place in np.argsort(np.abs(excess - 0.5))[:DOUBTFUL] if excess[place] > ON_GRID]
    ups = np.tile(up, (2 ** len(doubtful), 1))
    ups[:, doubtful] = list(itertools.product([False, True], repeat=len(doubtful)))
    ups = ups[ups[:, parts].sum(axis=1) == up[parts].sum()]
    ups = ups[np.argsort(((ups - excess) ** 2).sum(axis=1), kind="stable")]
    typed = np.char.mod("%.14e", (low + ups) * sizes).astype(float) + 0.0  # 0.3, not 0.30000000000000004
    return np.where(steps > 0, typed, point)


def _relabelled(runs: pd.DataFrame, problem: Problem, round_to: Steps) -> pd.DataFrame:
    """One step is for every column of fractional numbers but the costs and the noise."""
    others = [problem.noise_sd, *(getattr(constraint, "cost", None) for constraint in problem.constraints)]
    settings = runs.drop(columns=[name for name in others if isinstance(name, str)]).select_dtypes("number")
    steps = _steps(round_to, runs, list(settings.select_dtypes("float")))
    names = list(dict.fromkeys([*settings, *steps]))
    if not steps:
        return runs
    mixed, total = _mixture(problem.table[names].to_numpy(float))
    sizes = np.array([steps.get(name, 0.0) for name in names])
    rounded = [_roundings(point, sizes, mixed, total)[0] for point in runs[names].to_numpy(float)]
    runs = runs.copy()
    runs[list(steps)] = pd.DataFrame(rounded, runs.index, names)[list(steps)].to_numpy()
    return runs


def _mixture(values: Array) -> tuple[Array, float]:
    """The first columns to add up to 1 or to 100 in every row, if any do, and to which."""
    values = np.where(np.ptp(values, axis=0) > 0, values, 0)  # which leaves out constant columns and those with gaps
    mixed = np.zeros(values.shape[1], dtype=bool)
    for count in range(2, values.shape[1] + 1):  # a later column may be a function of the parts
        weights = np.linalg.lstsq(values[:, :count], np.ones(len(values)))[0]
        for total in TOTALS:
            mixed[:count] = np.isclose(weights * total, 1, rtol=1e-3)
            if mixed.sum() > 1 and np.allclose(values[:, mixed].sum(axis=1), total, rtol=1e-6):
                return mixed, total
    return np.zeros_like(mixed), 1
