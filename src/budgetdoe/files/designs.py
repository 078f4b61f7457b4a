"""Anyone's list of runs, as counts on a problem's candidates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.columns.reading import Reading
from budgetdoe.columns.values import numbers
from budgetdoe.disk import FilePath
from budgetdoe.errors import InputError
from budgetdoe.files.counts import count_column, run_counts
from budgetdoe.files.layouts import derive
from budgetdoe.files.problems import ProblemFile
from budgetdoe.files.schema import within
from budgetdoe.files.tables import read_table, reading_of
from budgetdoe.inputs import Array
from budgetdoe.problem.constraints import Quota, RunCount
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.linear import Runs
from budgetdoe.problem.matrices import dense
from budgetdoe.problem.regions import Region
from budgetdoe.problem.relisting import relisted

SINGLE = 2e-7  # the relative rounding of a float32, in which other tools keep their designs


def read_design(
    path: FilePath, declared: ProblemFile, columns: Mapping[str, str] | None = None
) -> tuple[Problem, Array]:
    """The arguments for `evaluate`, from a table with a row for each run or a `count` column.

    Rows are matched to candidates on the columns that the problem uses. Any that match none are added to the
    candidates of the problem that is returned, whose parameters and prediction points stay as declared. Those
    outside the candidates' `where` or region break a constraint that is added with them.

    Args:
        path: The table's file.
        declared: From `read_problem`.
        columns: The names that the problem uses, mapped to the file's.

    Returns:
        The problem, and the number of runs at each of its candidates.

    Examples:
        >>> declared = bd.files.read_problem("models/dose_response.toml")
        >>> bd.files.write_table(bd.solve(declared.problem).runs, "assays.csv")
        >>> problem, counts = bd.files.read_design("assays.csv", declared)
        >>> int(counts.sum()), len(counts)
        (12, 13)
    """
    problem, counts, _ = match_design(path, declared, columns or {})
    return problem, counts


def match_design(path: FilePath, declared: ProblemFile, columns: Mapping[str, str]) -> tuple[Problem, Array, Reading]:
    """What `read_design` gives, and how the file was read."""
    problem = declared.problem
    listed = read_table(path, columns, names=problem.table.columns)
    with within(path):
        count = count_column(listed, problem.table.columns, _room(problem))
        repeats = run_counts(listed, count)
        if isinstance(problem.candidates, Region) and not problem.candidates.is_listed:
            problem = relisted(problem, problem.table)  # as `solve` scores it
        runs = snapped(listed[repeats > 0], problem.table, declared)
        runs = snapped(derive(runs, declared.derived), problem.table, declared)
        keys = [name for name in declared.factors if name in runs] or list(runs.columns)
        if not keys:
            raise InputError(
                f"none of its columns is one of the problem's ({', '.join(declared.factors)}). "
                "Name the file's columns with --column NAME=COLUMN."
            )
        unlisted = runs[~_index(runs, keys).isin(_index(problem.table, keys))].drop_duplicates(keys)
        if len(unlisted):
            problem = _extended(problem, unlisted, declared)
        counts = _counts(runs, repeats[repeats > 0], problem, keys, declared.factors)
    reading = reading_of(listed, path, [*problem.table.columns, count or ""], columns)
    reading = replace(reading, found=f"{repeats.sum():.10g} runs")
    return problem, counts if (counts % 1).any() or counts.sum() > 2**53 else counts.astype(int), reading


def _room(problem: Problem) -> float:
    """The most runs that the problem asks for or allows, or 0 if it does not say."""
    return max((each.n or each.at_most or 0 for each in problem.constraints if isinstance(each, RunCount)), default=0)


def snapped(runs: pd.DataFrame, candidates: pd.DataFrame, declared: ProblemFile) -> pd.DataFrame:
    """The columns shared with the candidates, each number moved onto the level that it equals up to rounding."""
    region = declared.problem.candidates
    ends = {}
    if isinstance(region, Region):
        ends = dict(zip(region.names, np.column_stack([region.lower, region.upper]), strict=True))
    shared = {}
    for name in runs.columns.intersection(candidates.columns):
        known = candidates[name]
        if known.dtype.kind in "iuf" and (name in declared.factors or runs[name].dtype.kind in "iuf"):
            values = numbers(runs, name)
            levels = np.unique([*known, *ends.get(name, ())])
            nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
            shared[name] = np.where(np.isclose(values, nearest, rtol=SINGLE, atol=0), nearest, values)
        else:
            shared[name] = runs[name] if known.dtype.kind == "b" else runs[name].map(str, na_action="ignore")
    return pd.DataFrame(shared, index=runs.index)


def _index(table: pd.DataFrame, keys: Sequence[str]) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[keys])


def _counts(runs: pd.DataFrame, repeats: Array, problem: Problem, keys: list[str], factors: Sequence[str]) -> Array:
    table = problem.table
    near = np.flatnonzero(_index(table, keys).isin(_index(runs, keys)))
    alike: dict[Any, list[int]] = {}
    for place, key in zip(near.tolist(), _index(table.iloc[near], keys), strict=True):
        alike.setdefault(key, []).append(place)
    counts = np.zeros(len(table))
    for row, key in enumerate(_index(runs, keys)):
        places = np.array(alike[key])
        if len(places) > 1:
            for name in runs.columns.difference(keys):  # labels and other columns settle a tie where they can
                same = table[name].to_numpy()[places] == runs[name].iloc[row]
                places = places[same] if same.any() else places
            for name in factors:
                if table[name].iloc[places].nunique() > 1:
                    raise InputError(
                        f"row {runs.index[row] + 1} under the header fits {len(places)} candidates that differ in "
                        f"{name!r}. Add that column."
                    )
            effects = problem.rows[:, places], dense(problem.constraint_set.matrix[:, places])
            if any((effect != effect[:, :1]).any() for effect in effects):
                raise InputError(
                    f"row {runs.index[row] + 1} under the header fits {len(places)} candidates that differ only in "
                    "their noise or constraints. Give the candidates and the file a column that tells them apart."
                )
        counts[places[counts[places].argmin()]] += repeats[row]  # identical candidates take turns
    return counts


def _extended(problem: Problem, unlisted: pd.DataFrame, declared: ProblemFile) -> Problem:
    for name in declared.factors:
        if name not in unlisted or unlisted[name].isna().any():
            row = unlisted[name].isna().idxmax() if name in unlisted else unlisted.index[0]
            raise InputError(
                f"row {row + 1} under the header is not among the candidates, and has no {name!r}. "
                "Correct that row, or give the missing value."
            )
    with within(f"row {unlisted.index[0] + 1} under the header is not among the candidates, and cannot join them"):
        table = pd.concat([problem.table, unlisted], ignore_index=True)
        outside = ~_allowed(table, declared) & (table.index >= len(problem.table))
        limits = [Quota(outside, at_most=0, name="runs outside the candidates' limits")] if outside.any() else []
        return relisted(problem, table, [*problem.constraints, *limits])


def _allowed(runs: pd.DataFrame, declared: ProblemFile) -> Array:
    """Whether each run meets the candidates' `where`, and lies in their region up to rounding."""
    region = declared.problem.candidates
    if not isinstance(region, Region):
        return Runs(len(runs), lambda: runs).mask(declared.where)
    checks = []
    for name, lower, upper in zip(region.names, region.lower, region.upper, strict=True):
        slack, levels = SINGLE * (upper - lower), region.levels.get(name)
        inside = runs[name].between(lower - slack, upper + slack) if levels is None else runs[name].isin(levels)
        checks.append(inside | runs[name].isna())  # a factor that the problem does not use may be left out
    if region.mixed.any():
        checks.append(np.isclose(runs[np.array(region.names)[region.mixed]].sum(axis=1), region.total, rtol=0.01))
    for cut in region.cuts:
        margins = cut.margins(runs)
        checks.append((margins >= -SINGLE * np.nanmax(np.abs(margins), axis=0)).all(axis=1))
    return np.all(checks, axis=0)
