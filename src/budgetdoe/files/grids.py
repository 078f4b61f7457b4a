"""A grid of cells, from a text file or a sheet, as a header and the rows under it. Its index counts lines."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from budgetdoe.columns.quantities import is_number
from budgetdoe.disk import FilePath
from budgetdoe.errors import InputError
from budgetdoe.inputs import check_size

HEAD = 50  # the header is sought among this many lines


def check_cells(rows: int, columns: int, path: FilePath) -> None:
    check_size(rows, columns, f"the table in {path}", "Keep only the part you need")


def header_line(grid: pd.DataFrame, path: FilePath) -> int:
    """The first line that is more than a title, unless a wider line of words follows it, or it is a # comment."""
    head = {line: [str(cell).strip() for cell in row] for line, row in enumerate(grid[:HEAD].to_numpy(), 1)}
    head = {line: row for line, row in head.items() if any(row)}
    if not head:
        raise InputError(f"{path} is empty. Give a header row of column names, then one row for each run.")
    margin = min(next(place for place, cell in enumerate(row) if cell) for row in head.values())

    def width(row: Sequence[str]) -> int:
        return sum(map(bool, row[margin + 1 :]))  # the first cell may be a title, or the blank name of an index

    best = next(iter(head))
    for line, row in head.items():
        is_words = not any(map(is_number, row))
        is_wider = width(row) > width(head[best]) and (is_words or not width(head[best]))
        if is_wider or (is_words and width(row) and re.match("# (?!of )", head[best][margin])):
            best = line
        elif line > best and sum(map(is_number, row)) > 1:
            break  # the data have begun
    if all(is_number(name) for name in head[best] if name):
        raise InputError(f"{path}, line {best}: numbers stand where the header should. Add a row of column names.")
    return best


def below_header(header: pd.Series, body: pd.DataFrame, path: FilePath) -> pd.DataFrame:
    """The `body` under the names in `header`, without columns that have neither a name nor a value."""
    names = [str(cell).strip() for cell in header]
    last = max(place for place, name in enumerate(names) if name)
    for place in range(last + 1, len(names)):
        stray = body[place][body[place] != ""].astype(str)
        stray = stray[stray.str.strip() != ""]
        if len(stray):
            raise InputError(
                f"{path}, line {stray.index[0]}: {stray.iloc[0]!r:.40} lies beyond the last named column. "
                "Name that column, or put quotes around cells that hold the separator."
            )
    repeats = body.index[body[last] == header[last]]  # files joined end to end repeat their header
    if len(repeats):
        body = body.drop(repeats[(body.loc[repeats] == header).all(axis=1)])
    kept = [place for place in range(last + 1) if names[place] or (body[place] != "").any()]
    return body[kept].set_axis([names[place] for place in kept], axis=1)
