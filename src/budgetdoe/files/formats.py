"""Each file format as a frame of raw cells under their column names, indexed by the line they stand on."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from budgetdoe.columns.roles import MissingColumn
from budgetdoe.disk import MAX_BYTES, FilePath, read_bytes, read_text
from budgetdoe.errors import InputError
from budgetdoe.files.delimited import read_delimited
from budgetdoe.files.grids import HEAD, below_header, check_cells, header_line

JSON = {".json", ".jsonl", ".ndjson"}
UNREAD = {".xls", ".ods", ".numbers", ".gz", ".zip", ".db", ".wandb"}


def read_cells(path: FilePath, is_label: Callable[[str], bool] = lambda name: False) -> pd.DataFrame:
    """The format follows the file's extension. Any other extension is read as delimited text.

    Cells that are plainly numbers may come as such, but not in a column whose name `is_label`.
    """
    suffix = Path(path).suffix.lower()
    if suffix in UNREAD or "tfevents" in Path(path).name:
        raise InputError(f"{path}: such files are not read. Export it as CSV, TSV, JSON Lines, Parquet or xlsx.")
    if suffix in JSON:
        return records_as_cells(read_records(path), path)
    with _malformed(path):
        read = {".xlsx": _workbook, ".parquet": _parquet}.get(suffix)
        return read(path) if read else read_delimited(path, is_label)


@contextmanager
def _malformed(path: FilePath) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"{path} is malformed ({str(error).strip():.200}). Correct it or export it again.") from None


def _workbook(path: FilePath) -> pd.DataFrame:
    import openpyxl

    content = io.BytesIO(read_bytes(path))
    if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes. Keep only the part you need.")
    sheets = {}
    for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # the stated ones are often wrong
        sheets[sheet.title] = list(sheet.values)
    tables = [name for name, rows in sheets.items() if sum(len(row) - row.count(None) > 1 for row in rows[:HEAD]) > 1]
    if len(tables) > 1:
        raise InputError(f"{path} has tables on the sheets {', '.join(tables)}. Save the one you mean on its own.")
    rows = sheets[tables[0]] if tables else max(sheets.values(), key=len)
    check_cells(len(rows), width := max(map(len, rows), default=0), path)
    grid = pd.DataFrame([[*row, *[None] * (width - len(row))] for row in rows], dtype=object)
    grid = grid.where(grid.notna(), "").set_axis(range(1, len(grid) + 1))
    line = header_line(grid, path)
    cells = below_header(grid.loc[line], grid.loc[line + 1 :], path)
    return cells.where(cells != "", None).infer_objects()


def _parquet(path: FilePath) -> pd.DataFrame:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(read_bytes(path)))
    check_cells(file.metadata.num_rows, file.metadata.num_columns, path)
    cells = file.read().to_pandas(integer_object_nulls=True)
    for name in cells.select_dtypes("float32"):  # as the digits that were meant: 0.2, not 0.20000000298
        cells[name] = pa.array(cells[name]).cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return cells.reset_index(drop=not any(cells.index.names)).set_axis(range(1, len(cells) + 1))


def read_records(path: FilePath) -> dict[int, Any]:
    """The values of JSON Lines, or the items of a JSON list, or one JSON object; numbered from 1.

    NaN stays a word, to be told from a blank, and so do whole numbers with more digits than a float keeps.
    """
    import jsonlines

    text = read_text(path).lstrip()
    if not text:
        raise InputError(f"{path} is empty. Give one object for each row.")
    decoder = json.JSONDecoder(parse_constant=str, parse_int=lambda digits: digits if len(digits) > 15 else int(digits))
    with _malformed(path):
        if re.match(r"\{[^\r\n]*\}[ \t]*[\r\n]\s*\S", text):  # a whole object on the first line, and more below
            lines = jsonlines.Reader(io.StringIO(text, newline=None), loads=lambda line: decoder.decode(str(line)))
            document = list(lines.iter(skip_empty=True))
        else:
            document = decoder.decode(text)
    return dict(enumerate(document if isinstance(document, list) else [document], 1))


def records_as_cells(records: dict[int, Any], path: FilePath) -> pd.DataFrame:
    """One row for each object. Nested keys are joined with points."""
    for number, record in records.items():
        if not isinstance(record, dict):
            raise MissingColumn(f"{path}, item {number}: not a JSON object. Give one object for each row.")
    check_cells(len(records), len({key for record in records.values() for key in record}), path)
    is_nested = any(isinstance(value, dict) for record in records.values() for value in record.values())
    return (pd.json_normalize if is_nested else pd.DataFrame)(list(records.values())).set_axis(list(records))
