"""Which columns of a design are its factors, and regular points of a region to draw in place of a search's own."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.design import Design
from budgetdoe.problem.regions import Region

PROBED_ROWS = 40  # candidates on which each column is tried for an effect on the response


def region_of(design: Design) -> Region | None:
    """The region that was searched, if the design's candidates are only some of its points."""
    return getattr(design, "region", None)


def factors(design: Design) -> list[str]:
    """The columns that the response reads or that tell like candidates apart, so not a cost that follows from them."""
    table = design.problem.table
    if region := region_of(design):
        return list(region.names)
    varying = [name for name, values in table.items() if is_hashable(values.iloc[0]) and values.nunique() > 1]
    if design.problem.response is not None:
        grouping = {name for group in design.problem.regressors.groups for name in group.columns}
        kept = [name for name in varying if name in grouping or _matters(design, name)] or varying
        for name in varying:
            if name not in kept and table.duplicated(kept).sum() > table.duplicated([*kept, name]).sum():
                kept.append(name)
        varying = [name for name in varying if name in kept]
    return varying or [table.columns[0]]


def _matters(design: Design, name: str) -> bool:
    """Whether giving some candidates other values of this column changes their regressors."""
    problem = design.problem
    sample = problem.table.sample(PROBED_ROWS, replace=True, random_state=0)
    changed = sample.copy()
    changed[name] = problem.table[name].drop_duplicates().sample(PROBED_ROWS, replace=True, random_state=1).array
    try:
        with np.errstate(all="ignore"):
            return not np.array_equal(problem.gradient(sample), problem.gradient(changed))
    except InputError:  # the response objects to the new combinations, so it reads the column
        return True


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"


def mixture(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Those of these columns that are shares of one total in every row, if there are three or more."""
    shares = [name for name in names if is_numeric(table[name]) and (table[name] >= 0).all()]
    if len(shares) < 3:
        return []
    values = table[shares].to_numpy(float)
    weights = np.linalg.lstsq(values, np.ones(len(values)))[0]
    is_part = np.isclose(weights, weights.max(), rtol=1e-3, atol=0)
    totals = values[:, is_part].sum(axis=1)
    return list(itertools.compress(shares, is_part)) if is_part.sum() > 2 and np.allclose(totals, totals[0]) else []


def lattice(region: Region, names: Sequence[str], runs: pd.DataFrame, steps: int) -> pd.DataFrame:
    """The region's points on a regular grid of the factors `names`, with its other factors set as in any of `runs`.

    A range is cut into `steps` equal steps. The parts of a mixture that are not named share what is left of it.
    """
    free = np.isin(region.names, names)
    axes = [
        np.linspace(low, high, steps + 1) if is_range else np.arange(high + 1)
        for low, high, is_range in zip(region.lower[free], region.upper[free], region.continuous[free], strict=True)
    ]
    grid = np.array(list(itertools.product(*axes)))
    held = _points(region, runs) * ~free
    rest = region.mixed & ~free & (region.mixed & free).any()
    shares = held[:, rest] + 1e-12  # equal, where a run has none of any
    held[:, rest] = shares / shares.sum(axis=1, keepdims=True)
    held = np.unique(held, axis=0)
    points = np.repeat(held, len(grid), axis=0)
    points[:, free] = np.tile(grid, (len(held), 1))
    points[:, rest] *= region.total - points[:, region.mixed & free].sum(axis=1, keepdims=True)
    snapped = region.snap(points)
    is_whole = np.isclose(snapped[:, region.mixed].sum(axis=1), region.total * region.mixed.any())
    is_within = np.isclose(snapped, points, atol=1e-9 * region.total).all(axis=1)
    return region.table(snapped[is_whole & is_within & region.contains(snapped)])


def _points(region: Region, runs: pd.DataFrame) -> Array:
    """Runs as the region holds them: a range's value, or the place of a level."""
    columns = [
        pd.Index(region.levels[name]).get_indexer(runs[name]) if name in region.levels else runs[name]
        for name in region.names
    ]
    return np.column_stack(columns).astype(float)
