"""Tables out, in any format that the reader takes, without losing anyone's results."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from budgetdoe.disk import FilePath, write_bytes
from budgetdoe.errors import InputError
from budgetdoe.files.cells import FORMULA
from budgetdoe.files.documents import json_text, plain
from budgetdoe.inputs import unknown

SHEET = 1_048_575, 16_384  # Excel's rows under a header, and its columns
SHEET_DIGITS = 15  # of a whole number; Excel turns any more into zeros
FITTED_ROWS = 1000  # that a column's width is fitted to
WIDTHS = 10, 60  # of a column, in characters: room to type a result, and no more than a screen can show
INFINITIES = {math.inf: "Infinity", -math.inf: "-Infinity"}


def write_table(
    table: pd.DataFrame, path: FilePath, *, inputs: Iterable[FilePath] = (), overwrite: bool = False
) -> None:
    """Write `table` to `path` in the format that the extension names, whole or not at all.

    Args:
        table: A DataFrame.
        path: A .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.
        inputs: Files that must never be replaced.
        overwrite: Whether to replace any other file. Without it, a file is replaced only if it is budgetdoe's own
            untouched output and `table` fills every column that it fills.

    Examples:
        >>> import pandas as pd
        >>> bd.files.write_table(pd.DataFrame({"dose": [1, 10], "count": [4, 8]}), "runs.xlsx")
        >>> bd.files.read_table("runs.xlsx")
           dose  count
        0     1      4
        1    10      8
    """
    write_bytes(encoded(table, path), path, inputs=inputs, overwrite=overwrite, holds=filled(table), is_callers=True)


def encoded(table: pd.DataFrame, path: FilePath) -> bytes:
    """`table` in the format that the extension of `path` names."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise unknown(f"table format for {path}:", suffix, WRITERS)
    return WRITERS[suffix](table)


def filled(table: pd.DataFrame) -> list[str]:
    """The columns that hold any value."""
    return [str(name) for name, values in table.items() if values.notna().any()]


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows in JSON's own types. Neither JSON nor a workbook has an infinite number, so that is a word."""
    worded = table.copy(deep=False)
    for place, (_, values) in enumerate(table.items()):
        if values.isin(INFINITIES).any():
            worded.isetitem(place, values.astype(object).map(lambda cell: INFINITIES.get(cell, cell)))
    return plain(worded)


def _json_lines(table: pd.DataFrame) -> bytes:
    import jsonlines

    content = io.BytesIO()
    jsonlines.Writer(content).write_all(_records(table))
    return content.getvalue()


def _delimited(table: pd.DataFrame, separator: str) -> bytes:
    columns = [[_as_text(name), *_cells(values)] for name, values in table.items()]
    csv.writer(buffer := io.StringIO(), delimiter=separator).writerows(zip(*columns, strict=True))
    text = buffer.getvalue()
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the mark to read beyond ASCII


def _cells(values: pd.Series) -> Iterable[object]:
    if values.dtype.kind != "f":
        return map(_as_text, values.astype(object).where(values.notna(), None))
    known, numbers = values.dropna(), pa.array(values, from_pandas=True)
    is_whole = known.abs().lt(2**53).all() and known.eq(known.round()).all()
    # Arrow finds the shortest exact digits several times faster than Python.
    return (numbers.cast(pa.int64()) if is_whole else numbers).cast(pa.string()).to_numpy(zero_copy_only=False)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell


def _workbook(table: pd.DataFrame) -> bytes:
    from openpyxl import Workbook
    from openpyxl.utils.exceptions import IllegalCharacterError

    if len(table) > SHEET[0] or table.shape[1] > SHEET[1]:
        raise InputError(f"a workbook holds at most {SHEET[0]:,} rows and {SHEET[1]:,} columns. Write CSV or Parquet.")
    book, content = Workbook(), io.BytesIO()
    try:
        for row in [list(map(str, table.columns)), *(list(record.values()) for record in _records(table))]:
            book.active.append([str(cell) if _is_long(cell) else cell for cell in row])
    except (IllegalCharacterError, ValueError) as error:
        raise InputError(f"a workbook cannot hold this table ({error!r:.100}). Write CSV or Parquet.") from None
    for row in book.active.iter_rows():
        for cell in row:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # text, even if it starts with "="
    _lay_out(book.active)
    book.save(content)
    return content.getvalue()


def _lay_out(sheet: Any) -> None:
    """A bold header that stays in view and heads each printed page, over columns as wide as their contents."""
    from openpyxl.styles import Font

    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    for cells in sheet.iter_cols(max_row=min(sheet.max_row, FITTED_ROWS)):
        cells[0].font = Font(bold=True)
        texts = [f"{cell.value:.10g}" if isinstance(cell.value, float) else str(cell.value or "") for cell in cells]
        width = max(map(len, texts)) + 3  # with room for bold letters and a margin
        sheet.column_dimensions[cells[0].column_letter].width = min(max(width, WIDTHS[0]), WIDTHS[1])


def _is_long(cell: object) -> bool:
    return isinstance(cell, int) and abs(cell) >= 10**SHEET_DIGITS


WRITERS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": lambda table: _delimited(table, ","),
    ".tsv": lambda table: _delimited(table, "\t"),
    ".json": lambda table: f"{json_text(_records(table))}\n".encode(),
    ".jsonl": _json_lines,
    ".parquet": lambda table: table.to_parquet(index=False),
    ".xlsx": _workbook,
}
