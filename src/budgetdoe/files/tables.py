"""The one reader of tables."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from budgetdoe.columns.names import folded, renaming, spelling
from budgetdoe.columns.reading import Reading, counted
from budgetdoe.disk import FilePath
from budgetdoe.errors import InputError
from budgetdoe.files.cells import EXACT, interpret
from budgetdoe.files.formats import read_cells
from budgetdoe.inputs import Array, unknown


def read_table(path: FilePath, columns: Mapping[str, str] | None = None, *, names: Iterable[str] = ()) -> pd.DataFrame:
    r"""A CSV, TSV, JSON Lines, Parquet or xlsx file as a table, with numbers wherever a whole column holds them.

    Args:
        path: The file.
        columns: The names that you want, mapped to the file's.
        names: A column that differs from one of these only in letter case or punctuation takes that spelling.

    Returns:
        A DataFrame.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("runs.csv").write_text("Oven;Cost\ngas;1,5K\nwood;800\n")
        >>> bd.files.read_table("runs.csv", {"price": "Cost"}, names=["oven"])
           oven  price
        0   gas   1500
        1  wood    800
    """
    return _respell(_rename(as_table(named(read_cells(path), path), path), columns or {}), names)


def named(cells: pd.DataFrame, path: FilePath) -> pd.DataFrame:
    """The cells as they were written, under distinct names."""
    cells.columns = [" ".join(str(name).split()) or f"column_{place}" for place, name in enumerate(cells.columns, 1)]
    header = cells.columns
    if header.has_duplicates:
        raise InputError(f"{path} has two columns named {header[header.duplicated()][0]!r}. Rename or remove one.")
    # Weights & Biases follows each plotted series with its band.
    bands = [name for name in header if name.endswith(("__MIN", "__MAX")) and name[:-5] in header]
    return cells.drop(columns=bands)


def as_table(cells: pd.DataFrame, path: FilePath, labels: Collection[str] = ()) -> pd.DataFrame:
    """The rows that hold anything. Text in the columns `labels` stays text, even if it looks like numbers."""
    table = interpret(cells, path, labels)
    if all(values.hasnans for _, values in table.items()):
        table = table.dropna(how="all")
    if table.empty:
        raise InputError(f"{path} has no rows of data. Give a header row of column names, then one row for each run.")
    if any(re.fullmatch(r"(grand )?totals?:?", str(cell), re.IGNORECASE) for cell in table.iloc[-1]):
        raise InputError(f"{path}, line {table.index[-1]}: a row of totals is not a run. Delete it.")
    table = table.reset_index(drop=True)
    # Copying gathers the columns into a few blocks, without which pandas warns about a wide table.
    return pd.DataFrame({name: _simplest(values) for name, values in table.items()}, copy=table.shape[1] > 50)


def reading_of(table: pd.DataFrame, path: FilePath, used: Collection[str], renamed: Mapping[str, str]) -> Reading:
    """The record of a `table` from `read_table`, whose columns `used` were put to use."""
    roles = {name: renamed.get(name, name) for name in table.columns if name in used}
    ignored = tuple(name for name in table.columns if name not in used)
    return Reading(str(path), found=counted(len(table), "row"), roles=roles, ignored=ignored)


def _respell(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Give the spelling in `names` to each column that differs from one only in letter case or punctuation."""
    wanted = set(names)
    missing = {folded(name): name for name in sorted(wanted - set(table.columns))}
    alike = [missing[key] for key in map(folded, table.columns if missing else ()) if key in missing]
    found = {spelling(table.columns, name): name for name in alike}
    return table.rename(columns={old: new for old, new in found.items() if old not in wanted}) if found else table


def _rename(table: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """Give each column its wanted name. A count of "none" says that each row is one run."""
    if columns.get("count") == "none" and spelling(table.columns, "none") is None:
        table = table.assign(none=1)
    found = {}
    for new, old in columns.items():
        if (name := spelling(table.columns, old)) is None:
            raise unknown("column", old, table.columns)
        found[new] = name
    return table.rename(columns=renaming(found))


def _simplest(values: pd.Series) -> pd.Series | Array:
    """Small whole numbers as integers, and large ones as floats, so that 6 × params × tokens cannot overflow.

    Those that a float would change, such as seeds, stay as they are.
    """
    if values.dtype.kind not in "iuf":
        return values
    floats = values.to_numpy(float, na_value=np.nan)
    if values.dtype.kind in "iu" and any(int(each) != int(float(each)) for each in values[np.abs(floats) >= EXACT]):
        return values if values.hasnans else values.to_numpy(values.dtype.type)
    is_whole = all((part == part.round()).all() and (np.abs(part) < 1e9).all() for part in (floats[:100], floats))
    return floats.astype(int) if is_whole else floats
