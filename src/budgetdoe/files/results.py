"""A run sheet that has been filled in."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from budgetdoe.analysis.sheet import result_columns
from budgetdoe.columns.names import how_to_name
from budgetdoe.columns.reading import Reading
from budgetdoe.columns.values import numbers
from budgetdoe.disk import FilePath
from budgetdoe.errors import InputError
from budgetdoe.files.designs import snapped
from budgetdoe.files.layouts import derive
from budgetdoe.files.problems import ProblemFile
from budgetdoe.files.schema import within
from budgetdoe.files.tables import read_table, reading_of


def read_results(path: FilePath, declared: ProblemFile, columns: Mapping[str, str]) -> tuple[pd.DataFrame, Reading]:
    """The runs in the candidates' terms with their results, and how the file was read."""
    candidates = declared.problem.table
    results = result_columns(declared.problem)
    table = read_table(path, columns, names=[*candidates.columns, *results])
    with within(path):
        runs = derive(snapped(table, candidates, declared), declared.derived)
        for name in [*results, *declared.factors]:
            if name not in table and name not in runs:
                raise InputError(f"there is no column {name!r}. Add it, or say {how_to_name(name, 'COLUMN')}.")
        runs = runs.assign(**{name: numbers(table, name) for name in [*results, "count"] if name in table})
    return runs, reading_of(table, path, [*declared.factors, *results], columns)
