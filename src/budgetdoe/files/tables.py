"""The one reader of tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.files.cells import cell_number, interpret
from budgetdoe.files.disk import FilePath
from budgetdoe.files.formats import read_cells
from budgetdoe.files.quantities import is_number
from budgetdoe.inputs import Array, column, unknown


def read_table(path: FilePath, columns: Mapping[str, str] | None = None, *, names: Iterable[str] = ()) -> pd.DataFrame:
    """A CSV, TSV, JSON Lines, Parquet or xlsx file as a table, with numbers wherever a whole column holds them.

    `columns` maps the names you want to the file's. A column that differs from one of `names` only in letter case
    or punctuation takes that spelling.
    """
    cells = read_cells(path)
    cells.columns = [" ".join(str(name).split()) or f"column_{place}" for place, name in enumerate(cells.columns, 1)]
    header = cells.columns
    if header.has_duplicates:
        raise InputError(f"{path} has two columns named {header[header.duplicated()][0]!r}. Rename or remove one.")
    # Weights & Biases follows each plotted series with its band.
    bands = [name for name in header if name.endswith(("__MIN", "__MAX")) and name[:-5] in header]
    table = interpret(cells.drop(columns=bands), path).dropna(how="all")
    if table.empty:
        raise InputError(f"{path} has no rows of data. Give a header row of column names, then one row for each run.")
    if any(re.fullmatch(r"(grand )?totals?:?", str(cell), re.IGNORECASE) for cell in table.iloc[-1]):
        raise InputError(f"{path}, line {table.index[-1]}: a row of totals is not a run. Delete it.")
    table = pd.DataFrame({name: _simplest(values) for name, values in table.items()}).reset_index(drop=True)
    return respell(rename(table, columns or {}), names)


def numbers(table: pd.DataFrame, name: str) -> Array:
    """A column as floats, NaN where it is blank, or an error that shows the first cell that is not a number."""
    values = column(table, name)
    if values.dtype.kind in "iuf":
        return values.to_numpy(float, na_value=np.nan)
    cells = values.map(str, na_action="ignore").fillna("")
    mark = min(".,", key=lambda mark: sum(cell_number(cell, mark) is None for cell in cells[:1000]))
    result = [cell_number(cell, mark) for cell in cells]
    if None in result:
        row = result.index(None)
        raise InputError(
            f"column {name!r} holds {cells.iloc[row]!r:.60} in row {row + 1} under the header, which is not a "
            "number like the rest. Correct that cell, or remove the row."
        )
    return np.array(result)


def refuse_spoilt(table: pd.DataFrame, name: str) -> None:
    """Refuse a column that is text only because of a few of its values."""
    if table[name].dtype.kind not in "biuf":
        cells = map(str, table[name].dropna().unique()[:1000])
        readable = [is_number(cell) for cell in cells]
        if 2 * sum(readable) > len(readable):
            numbers(table, name)


def words(name: str) -> str:
    """A column name as lower-case words: "eval/FinalLoss" gives "eval final loss"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).casefold()))


def spelling(table: pd.DataFrame, name: str) -> str | None:
    """The one column that is `name`, letter case and punctuation apart."""
    alike = [name] if name in table.columns else [other for other in table.columns if _folded(other) == _folded(name)]
    return alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return re.sub(r"[\s_./-]", "", name).casefold()


def respell(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    wanted = set(names)
    if missing := {_folded(name): name for name in sorted(wanted - set(table.columns))}:
        found = {spelling(table, missing[key]): missing[key] for key in map(_folded, table.columns) if key in missing}
        return table.rename(columns={old: new for old, new in found.items() if old not in wanted})
    return table


def rename(table: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """Give each column its wanted name. One that had that name already is kept, as `original_<name>`."""
    changes: dict[str, str] = {}
    for new, old in columns.items():
        if (found := spelling(table, old)) is None:
            raise unknown("column", old, table.columns)
        if changes.setdefault(found, new) != new:
            raise InputError(f"column {found!r} cannot be both {changes[found]} and {new}. Name another for one.")
    return table.rename(columns={new: f"original_{new}" for new in columns} | changes)


def _simplest(values: pd.Series) -> pd.Series | Array:
    """Small whole numbers as integers, the rest as floats, so that 6 × params × tokens cannot overflow."""
    if values.dtype.kind not in "iuf":
        return values
    floats = values.to_numpy(float, na_value=np.nan)
    whole = (np.abs(floats) < 1e9).all() and (floats == floats.round()).all()
    return floats.astype(int) if whole else floats
