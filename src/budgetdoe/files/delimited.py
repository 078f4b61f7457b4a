"""Delimited text as cells."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable, Collection

import pandas as pd
import pyarrow as pa

from budgetdoe.columns.quantities import is_number
from budgetdoe.disk import FilePath, read_bytes, read_text
from budgetdoe.files.grids import HEAD, below_header, check_cells, header_line
from budgetdoe.inputs import MAX_NUMBERS

TEXT = pd.ArrowDtype(pa.large_string())  # which pandas' parser fills without making Python's strings
SEPARATORS = "\t;|,"
HEAD_BYTES = 2**20
SNIFFED = 20_000  # characters, from which the separator is told if a file holds several
SAMPLE = 200  # lines, which show how the columns of a longer file are written
QUOTED = re.compile(r'(?<![^\t;,| \r\n])(?:"[^"]*")++')
_DECIMAL = r" *[-+−]?[\d.]+,\d+([eE][-+]?\d+)? ?[%\w]? *"
# A whole cell such as 1,5 beside another separator. Its comma parts nothing, any more than a quoted one does.
DECIMAL_COMMA = re.compile(rf"^{_DECIMAL}(?=[\t;|])|(?<=[\t;|]){_DECIMAL}(?=[\t;|]|$)")
# Not a label such as 007, nor a seed with more digits than a float keeps.
PLAIN_NUMBER = re.compile(r"(-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?)?")


def read_delimited(path: FilePath, is_label: Callable[[str], bool]) -> pd.DataFrame:
    """The cells as text. In a long file, the parser itself converts the columns that begin with plain numbers."""
    content = read_bytes(path)
    if not content.isascii():
        content = read_text(path).encode()
    if fence := re.search(rb"\n```\s*$", content[-100:]):  # its first half passes for a title
        content = content.removesuffix(fence[0])
    start = b"\n".join(content[:HEAD_BYTES].splitlines()[:SAMPLE]).decode(errors="ignore")
    head = QUOTED.sub("x", start).split("\n")[:HEAD]
    separator = _separator(head)
    width = 1 + max((line.count(separator) for line in head), default=0)
    if len(content) > MAX_NUMBERS:
        check_cells(content.count(b"\n"), width, path)
    grid = _parse(content, separator, width, skipped=0, most=SAMPLE)
    line = header_line(grid, path)
    body = grid.loc[line + 1 :]
    if len(grid) == SAMPLE:
        plain = [place for place in _plain_columns(body, separator) if not is_label(grid.loc[line, place].strip())]
        body = _parse(content, separator, width, skipped=line, most=MAX_NUMBERS // width + 1, numeric=plain)
    check_cells(len(body), width, path)
    cells = below_header(grid.loc[line], body, path)
    cells.attrs["separator"] = separator
    return cells


def _separator(head: list[str]) -> str:
    """What parts the cells of these lines, from which quoted text has been taken out."""
    lines = head[: max(3, SNIFFED // max([1, *map(len, head)]))]
    may_be_header = "".join(line for line in lines if not DECIMAL_COMMA.search(line))
    present = [mark for mark in SEPARATORS if mark in may_be_header]
    if len(present) < 2:
        return present[0] if present else ","
    import clevercsv

    sample = "\n".join(DECIMAL_COMMA.sub("0", line) for line in lines)
    dialect = clevercsv.Detector().detect(sample, present, method="consistency")
    return (dialect and dialect.delimiter) or present[0]


def _parse(
    content: bytes, separator: str, width: int, *, skipped: int, most: int, numeric: Collection[int] = ()
) -> pd.DataFrame:
    """At `most` so many lines after those `skipped`, with one spare column to catch cells beyond the header."""
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # a stray word is reported later
        grid = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            names=range(width + 1),
            index_col=False,
            skiprows=skipped,
            nrows=most,
            dtype={place: TEXT for place in range(width + 1) if place not in numeric},
            keep_default_na=False,
            na_values={place: [""] for place in numeric},
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    return grid.set_axis(range(skipped + 1, skipped + 1 + len(grid)))


def _plain_columns(sample: pd.DataFrame, separator: str) -> list[int]:
    """The columns of numbers that read only one way. Beside semicolons or decimal commas, 1.300 does not."""
    columns = [cells.tolist() for _, cells in sample.items()]
    if separator == ";" or any("," in cell and is_number(cell) for cells in columns for cell in cells):
        return []
    return [place for place, cells in enumerate(columns) if any(cells) and all(map(PLAIN_NUMBER.fullmatch, cells))]
