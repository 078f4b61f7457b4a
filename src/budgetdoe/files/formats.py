"""Each file format as a frame of raw cells under their column names, indexed by the line they stand on."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from budgetdoe.columns.quantities import is_number
from budgetdoe.disk import MAX_BYTES, FilePath, read_bytes, read_text
from budgetdoe.errors import InputError
from budgetdoe.inputs import check_size

HEAD = 50  # the header is sought among this many lines
HEAD_BYTES = 2**20
SNIFFED = 20_000  # characters, from which the separator is told if a file holds several
SEPARATORS = "\t;|,"
JSON = {".json", ".jsonl", ".ndjson"}
UNREAD = {".xls", ".ods", ".numbers", ".gz", ".zip", ".db", ".wandb"}
TEXT = pd.ArrowDtype(pa.large_string())  # which pandas' parser fills without making Python's strings
QUOTED = re.compile(r'(?<![^\t;,| \n])(?:"[^"]*")++')


def read_cells(path: FilePath) -> pd.DataFrame:
    """The format follows the file's extension. Any other extension is read as delimited text."""
    suffix = Path(path).suffix.lower()
    if suffix in UNREAD or "tfevents" in Path(path).name:
        raise InputError(f"{path}: such files are not read. Export it as CSV, TSV, JSON Lines, Parquet or xlsx.")
    if suffix in JSON:
        return records_as_cells(read_records(path), path)
    with _malformed(path):
        return {".xlsx": _workbook, ".parquet": _parquet}.get(suffix, _delimited)(path)


@contextmanager
def _malformed(path: FilePath) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"{path} is malformed ({str(error).strip():.200}). Correct it or export it again.") from None


def _check_cells(rows: int, columns: int, path: FilePath) -> None:
    check_size(rows, columns, f"the table in {path}", "Keep only the part you need")


def _delimited(path: FilePath) -> pd.DataFrame:
    content = read_bytes(path)
    if not content.isascii():
        content = read_text(path).encode()
    if fence := re.search(rb"\n```\s*$", content[-100:]):  # its first half passes for a title
        content = content.removesuffix(fence[0])
    head = QUOTED.sub("x", content[:HEAD_BYTES].decode(errors="ignore")).splitlines()[:HEAD]
    separator = _separator(head)
    width = 1 + max((line.count(separator) for line in head), default=0)
    codes = np.frombuffer(content, np.uint8)
    _check_cells(int(np.count_nonzero(codes == ord("\n" if b"\n" in content[:HEAD_BYTES] else "\r"))), width, path)
    as_typed = {"dtype": TEXT, "na_filter": False, "skipinitialspace": True, "skip_blank_lines": False}
    grid = pd.read_csv(io.BytesIO(content), sep=separator, names=range(width + 1), index_col=False, **as_typed)
    cells = _below_header(grid, path)
    cells.attrs["separator"] = separator
    return cells


def _separator(head: list[str]) -> str:
    """What parts the cells of these lines, from which quoted text has been taken out."""
    sample = "\n".join(head[: max(3, SNIFFED // max([1, *map(len, head)]))])
    present = [mark for mark in SEPARATORS if mark in sample]
    if len(present) < 2:
        return present[0] if present else ","
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, present, method="consistency")
    return (dialect and dialect.delimiter) or present[0]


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
    _check_cells(len(rows), width := max(map(len, rows), default=0), path)
    grid = pd.DataFrame([[*row, *[None] * (width - len(row))] for row in rows], dtype=object)
    cells = _below_header(grid.where(grid.notna(), ""), path)
    return cells.where(cells != "", None).infer_objects()


def _parquet(path: FilePath) -> pd.DataFrame:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(read_bytes(path)))
    _check_cells(file.metadata.num_rows, file.metadata.num_columns, path)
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
    decoder = json.JSONDecoder(parse_constant=str, parse_int=lambda digits: digits if len(digits) > 15 else int(digits))
    with _malformed(path):
        if re.match(r"\{.*\}[ \t]*[\r\n]+\s*\S", text):  # a whole object on the first line, and more below
            lines = jsonlines.Reader(io.StringIO(text, newline=None), loads=lambda line: decoder.decode(str(line)))
            document = list(lines.iter(skip_empty=True))
        else:
            document = decoder.decode(text or "[]")
    return dict(enumerate(document if isinstance(document, list) else [document], 1))


def records_as_cells(records: dict[int, Any], path: FilePath) -> pd.DataFrame:
    """One row for each object. Nested keys are joined with points."""
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, item {number}: not a JSON object. Give one object for each row.")
    _check_cells(len(records), len({key for record in records.values() for key in record}), path)
    is_nested = any(isinstance(value, dict) for record in records.values() for value in record.values())
    return (pd.json_normalize if is_nested else pd.DataFrame)(list(records.values())).set_axis(list(records))


def _below_header(grid: pd.DataFrame, path: FilePath) -> pd.DataFrame:
    """The rows under the header, named by it. Titles and notes above it are passed over."""
    grid.index += 1
    head = {line: [str(cell).strip() for cell in row] for line, row in enumerate(grid[:HEAD].to_numpy(), 1)}
    head = {line: row for line, row in head.items() if any(row)}
    if not head:
        raise InputError(f"{path} is empty. Give a header row of column names, then one row for each run.")
    line = _header_line(head)
    names, body = head[line], grid.loc[line + 1 :]
    if all(is_number(name) for name in names if name):
        raise InputError(f"{path}, line {line}: numbers stand where the header should. Add a row of column names.")
    last = max(place for place, name in enumerate(names) if name)
    for place in range(last + 1, len(names)):
        stray = body[place][body[place] != ""].astype(str)
        stray = stray[stray.str.strip() != ""]
        if len(stray):
            raise InputError(
                f"{path}, line {stray.index[0]}: {stray.iloc[0]!r:.40} lies beyond the last named column. "
                "Name that column, or put quotes around cells that hold the separator."
            )
    repeats = body.index[body[last] == grid.loc[line, last]]  # files joined end to end repeat their header
    if len(repeats):
        body = body.drop(repeats[(body.loc[repeats] == grid.loc[line]).all(axis=1)])
    kept = [place for place in range(last + 1) if names[place] or (body[place] != "").any()]
    return body[kept].set_axis([names[place] for place in kept], axis=1)


def _header_line(head: dict[int, list[str]]) -> int:
    """The first line that is more than a title, unless a wider line of words follows it, or it is a # comment."""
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
    return best
