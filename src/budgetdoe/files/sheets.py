"""Tables out, in any format that the reader takes, without losing anyone's results."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from budgetdoe.errors import InputError
from budgetdoe.files.cells import FORMULA
from budgetdoe.files.disk import FilePath, write_bytes
from budgetdoe.files.documents import json_text, plain
from budgetdoe.files.runs import loss_columns
from budgetdoe.files.tables import read_table
from budgetdoe.inputs import unknown

SHEET = 1_048_575, 16_384  # Excel's rows under a header, and its columns


def write_table(table: pd.DataFrame, path: FilePath, *, inputs: Iterable[FilePath] = ()) -> None:
    """Write `table` in the format that the extension names, whole or not at all.

    An existing file is replaced only if it is none of `inputs` and holds no results.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise unknown(f"table format for {path}:", suffix, WRITERS)
    inputs = list(inputs)
    write_bytes(WRITERS[suffix](table), path, inputs, lambda: _results(read_table(path), table, inputs))


def _results(old: pd.DataFrame, new: pd.DataFrame, inputs: list[FilePath]) -> str | None:
    """Results are losses, and values in a column that `new` lacks or leaves blank, or that an input left open.

    Values that were only copied from an input are not.
    """
    sources = [read_table(path) for path in inputs if Path(path).suffix.lower() in WRITERS]
    filled = {" ".join(str(name).split()) for name in new.dropna(axis=1, how="all")}
    losses = loss_columns(old)
    for name, values in old.dropna(axis=1, how="all").items():
        origins = [source[name] for source in sources if name in source]
        was_open = any(origin.hasnans or origin.nunique() == 1 for origin in origins)
        is_copy = any(values.dropna().isin(origin).all() for origin in origins)
        if (name in losses or name not in filled or was_open) and not is_copy:
            return f"holds results in column {name!r}"
    return None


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
        for row in [list(map(str, table.columns)), *(list(record.values()) for record in plain(table))]:
            book.active.append(row)
    except (IllegalCharacterError, ValueError) as error:
        raise InputError(f"a workbook cannot hold this table ({error!r:.100}). Write CSV or Parquet.") from None
    for row in book.active.iter_rows():
        for cell in row:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # text, even if it starts with "="
    book.save(content)
    return content.getvalue()


WRITERS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": lambda table: _delimited(table, ","),
    ".tsv": lambda table: _delimited(table, "\t"),
    ".json": lambda table: f"{json_text(table)}\n".encode(),
    ".jsonl": lambda table: "".join(f"{json.dumps(record)}\n" for record in plain(table)).encode(),
    ".parquet": lambda table: table.to_parquet(index=False),
    ".xlsx": _workbook,
}
