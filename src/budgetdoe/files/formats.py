"""Each file format as a frame of raw cells under their column names, indexed by the line they stand on."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from budgetdoe.errors import InputError
from budgetdoe.files.disk import MAX_BYTES, FilePath, read_bytes, read_text
from budgetdoe.files.quantities import is_number
from budgetdoe.inputs import check_size

HEAD = 50  # the header is sought among this many lines
TEXT = "string[pyarrow]"
QUOTED = re.compile(r'(?<![^\t;,| \n])(?:"[^"]*")++')


def read_cells(path: FilePath) -> pd.DataFrame:
    """The format follows the file's extension. Any other extension is read as delimited text."""
    suffix = Path(path).suffix.lower()
    if suffix in {".xls", ".ods", ".numbers", ".gz", ".zip"}:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, TSV, JSON Lines, Parquet or xlsx.")
    reader = {".xlsx": _workbook, ".parquet": _parquet, ".json": _json, ".jsonl": _json, ".ndjson": _json}
    try:
        return reader.get(suffix, _delimited)(path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"{path} is malformed ({str(error).strip():.200}). Correct it or export it again.") from None


def _check_cells(rows: int, columns: int, path: FilePath) -> None:
    check_size(rows, columns, f"the table in {path}", "Keep only the part you need")


def _delimited(path: FilePath) -> pd.DataFrame:
    text = read_text(path)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if fence := re.search(r"\n```\s*$", text[-100:]):  # pasted with its code fence, whose first half passes for a title
        text = text.removesuffix(fence[0])
    head = QUOTED.sub("", "\n".join(text[: 2**22].split("\n")[: 20 * HEAD])).split("\n", HEAD)[:HEAD]
    widths = {mark: [line.count(mark) + 1 for line in head] for mark in "\t;,|"}
    # The separator is the one that splits the most lines alike. A tie goes against the comma, which numbers hold too.
    separator = max(widths, key=lambda mark: max(Counter(n for n in widths[mark] if n > 1).values(), default=0))
    _check_cells(text.count("\n"), width := max(widths[separator]), path)
    cells = _below_header(_split(text, separator, width), path)
    cells.attrs["separator"] = separator
    return cells


def _split(text: str, separator: str, width: int) -> pd.DataFrame:
    """Arrow is several times faster than pandas, but takes no ragged lines, and misses a quote left open."""
    content = text.encode()
    if '"' not in text:
        names = list(map(str, range(width)))
        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                pa.BufferReader(content),
                csv.ReadOptions(column_names=names, use_threads=False),
                csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
            return pd.DataFrame({place: pd.array(cells, dtype=TEXT) for place, cells in enumerate(table.columns)})
    as_typed = {"dtype": TEXT, "na_filter": False, "skipinitialspace": True, "skip_blank_lines": False}
    return pd.read_csv(io.BytesIO(content), sep=separator, names=range(width + 1), index_col=False, **as_typed)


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
    cells = file.read().to_pandas()
    return cells.reset_index(drop=not any(cells.index.names)).set_axis(range(1, len(cells) + 1))


def _json(path: FilePath) -> pd.DataFrame:
    """One object a line, or one list of objects. Nested keys are joined with points."""
    text = read_text(path)
    if text.lstrip().startswith("["):
        records = dict(enumerate(json.loads(text), 1))
    else:
        records = {}
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if line.strip():
                try:
                    records[number] = json.loads(line)
                except ValueError:
                    records[number] = None
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {number}: not a whole JSON object. Give one object for each row.")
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
        stray = body[place][body[place].astype(TEXT).str.strip() != ""]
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
