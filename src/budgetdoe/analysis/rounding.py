"""A design with its settings rounded to what the equipment can be set to."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from budgetdoe.errors import BudgetDoeError, InputError
from budgetdoe.inputs import Array, column, finite, number
from budgetdoe.posterior import Span
from budgetdoe.problem.design import Design
from budgetdoe.problem.regions import Region
from budgetdoe.problem.relisting import relisted
from budgetdoe.solving.routes import solve

Steps = float | Mapping[str, float]
DOUBTFUL = 8  # the settings of one run that are tried both up and down; the rest are nearer to one side
ON_GRID = 1e-9  # a value this share of a step from a multiple of it is that multiple
TOTALS = (1, 100)  # that the parts of a listed mixture are recognised by


def rounded_runs(design: Design, round_to: Steps) -> tuple[pd.DataFrame, Array]:
    """A table of runs, with settings that are multiples of their steps, and the count of each.

    Points of a region stay inside it and within the constraints. Listed candidates are only relabelled.
    """
    support = np.flatnonzero(design.counts)
    runs = design.problem.table.iloc[support]
    region = getattr(design, "region", None)
    if region is None:
        return _relabelled(runs, design.problem.table, round_to), design.counts[support]
    steps = _steps(round_to, runs, [name for name in region.names if name not in region.levels])
    options = [_options(region, point, steps) for point in _points(region, runs)]
    nearest, places = np.unique([choices[0] for choices in options], axis=0, return_inverse=True)
    counts = np.bincount(places.ravel(), design.counts[support])
    try:
        problem = relisted(design.problem, region.table(nearest))
        if not problem.constraint_set.broken(counts) and _loses_no_rank(design, problem.rows, problem.known):
            return problem.table, counts
        best = solve(relisted(design.problem, region.table(np.unique(np.vstack(options), axis=0))), effort=0.1)
    except BudgetDoeError as error:
        raise InputError(f"the design cannot be rounded so coarsely: {error} Or give a smaller step.") from None
    return best.problem.table, best.counts


def _loses_no_rank(design: Design, rows: Array, known: Array) -> bool:
    free = Span(np.vstack([known[0], rows[0].reshape(-1, rows.shape[-1])])).free
    return len(free) <= len(design.posterior.span.free)


def _steps(round_to: Steps, runs: pd.DataFrame, names: list[str]) -> dict[str, float]:
    """One number is the step of all of `names`."""
    given = round_to if isinstance(round_to, Mapping) else dict.fromkeys(names, round_to)
    for name in given:
        finite(column(runs, name), f"column {name!r}")
    return {name: number(step, f"the step of {name!r}", above=0) for name, step in given.items()}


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


def _relabelled(runs: pd.DataFrame, candidates: pd.DataFrame, round_to: Steps) -> pd.DataFrame:
    steps = _steps(round_to, runs, list(runs.select_dtypes("float").columns))
    if not steps:
        return runs
    mixed, total = _mixture(candidates[list(steps)].to_numpy(float))
    sizes = np.array(list(steps.values()))
    rounded = [_roundings(point, sizes, mixed, total)[0] for point in runs[list(steps)].to_numpy(float)]
    runs = runs.copy()
    runs[list(steps)] = np.array(rounded)
    return runs


def _mixture(values: Array) -> tuple[Array, float]:
    """Which columns add up to 1 or to 100 in every row, if any do, and to which."""
    varies = np.ptp(values, axis=0) > 0
    weights = np.linalg.lstsq(values * varies, np.ones(len(values)))[0]
    for total in TOTALS:
        mixed = np.isclose(weights * total, 1, rtol=1e-3)
        if mixed.sum() > 1 and np.allclose(values[:, mixed].sum(axis=1), total, rtol=1e-6):
            return mixed, total
    return np.zeros(len(weights), dtype=bool), 1
