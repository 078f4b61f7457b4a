"""What a column of text means: numbers under a decimal point or comma, truth values, or text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from budgetdoe.columns.quantities import unit_doubt
from budgetdoe.columns.values import WORDS, cell_number
from budgetdoe.disk import FilePath
from budgetdoe.errors import InputError
from budgetdoe.files.delimited import TEXT
from budgetdoe.inputs import Array

EXACT = 2**53  # a float holds every whole number up to this one

# A spreadsheet runs a cell that starts like this, unless an apostrophe is put before it.
FORMULA = r"'*\s*[=+\-@]"
ESCAPED = f"^'({FORMULA})"


def interpret(cells: pd.DataFrame, path: FilePath, labels: Collection[str]) -> pd.DataFrame:
    """The cells as numbers wherever a whole column reads as numbers, `labels` apart. Blank cells are NaN."""
    columns = dict(cells.items())
    texts = {name: as_text(column) for name, column in columns.items() if column.dtype.kind not in "biufmM"}
    readings = {name: {} if name in labels else _readings(name, text) for name, text in texts.items()}
    marks = {mark for reading in readings.values() if len(reading) == 1 for mark in reading}
    separator = cells.attrs.get("separator")
    numeric = (text for name, text in texts.items() if readings[name])
    fractions = (
        np.modf(column[:1000])[0].any() for column in columns.values() if separator and column.dtype.kind == "f"
    )
    if "." not in marks and (any(fractions) or (separator in (",", None) and any(map(_has_point, numeric)))):
        marks.add(".")  # where commas part the cells, a point is a decimal mark
    for name, reading in readings.items():
        if not reading:
            columns[name] = _words(texts[name], escaped=bool(separator)).set_axis(cells.index)
        elif len(reading) == 2 and reading["."] is reading[","]:  # whole numbers
            columns[name] = reading["."]
        elif len(known := reading.keys() & marks) == 1:  # 1,300 follows the file's other columns
            columns[name] = reading[known.pop()]
        elif doubtful := _doubtful(texts[name], marks, separator):
            row = texts[name].index(doubtful[0]).as_py()
            raise InputError(
                f"{path}, line {cells.index[row]}: {doubtful[0].as_py()!r} in column {name!r} could mean "
                f"{reading['.'][row]:.15g} or {reading[','][row]:.15g}. "
                "Write numbers with a decimal point and no thousands separator."
            )
        else:
            columns[name] = reading["."]
    table = pd.DataFrame(columns, index=cells.index, copy=False)
    return table.rename(columns=lambda name: re.sub(ESCAPED, r"\1", name)) if separator else table


def _doubtful(text: pa.ChunkedArray, marks: set[str], separator: str | None) -> pa.ChunkedArray:
    return text.filter(pc.match_substring_regex(text, _untrusted_marks(text, marks, separator)))


def _untrusted_marks(text: pa.ChunkedArray, marks: set[str], separator: str | None) -> str:
    """The marks that cannot be trusted in a column that reads both ways. Alone, a point is decimal as a rule.

    Semicolons suggest otherwise, if the numbers also look like thousands: 500 and 1.250, or 1.000 and 2.500.
    """
    if marks or separator != ";":
        return "[.,]" if marks else ","
    cells = [cell.strip() for cell in text.unique().to_pylist() if cell.strip().lower() not in WORDS]
    return "," if all("." in cell for cell in cells) and not all(cell.endswith("0") for cell in cells) else "[.,]"


def as_text(column: pd.Series) -> pa.ChunkedArray:
    """A column's cells as text, which is empty where they are blank."""
    if column.dtype != TEXT:
        column = column.astype(object).map(str, na_action="ignore").astype(TEXT)
    return pa.table({"text": column}).column(0).fill_null("")


def _has_point(text: pa.ChunkedArray) -> bool:
    return any(pc.any(pc.match_substring(part, ".")).as_py() for part in (text[:100], text))


def _readings(name: str, text: pa.ChunkedArray) -> dict[str, Array]:
    """The column's numbers under each decimal mark that reads all of it. One that may hold units has none."""
    if all(cell_number(cell, mark) is None for cell in text[:1].to_pylist() for mark in ".,"):
        return {}
    dotted = _has_point(text)
    if not dotted and pc.any(pc.match_substring_regex(text.filter(pc.starts_with(text, "0")), r"^0\d+ *$")).as_py():
        return {}  # labels such as 007
    with suppress(pa.ArrowInvalid):  # a clean column is converted in bulk
        blank = pc.equal(pc.binary_length(text), 0)
        known = pc.if_else(blank, None, text) if pc.any(blank).as_py() else text
        values = known.cast(pa.float64()).to_numpy()
        if not dotted:
            return dict.fromkeys(".,", _whole(known, values))
        if any(cell_number(cell.as_py(), ",") is None for cell in text):
            return {".": values}
    coded, readings = text.combine_chunks().dictionary_encode(), {}
    for mark in ".,":
        cells = (cell_number(cell.as_py(), mark) for cell in coded.dictionary)
        found = list(itertools.takewhile(lambda value: value is not None, cells))
        if len(found) == len(coded.dictionary):
            readings[mark] = np.array(found)[coded.indices.to_numpy()]
    if not readings:
        return {}
    distinct = coded.dictionary.to_pylist()
    is_marker = "*" in map(str.strip, distinct) and all(np.isnan(values).all() for values in readings.values())
    return {} if is_marker or unit_doubt(name, distinct) else readings  # a star is missing only among numbers


def _whole(text: pa.ChunkedArray, floats: Array) -> Array:
    """The `floats` that `text` gave, or its whole numbers if they have more digits than those keep, as seeds do."""
    for kind, nullable in ((pa.int64(), pd.Int64Dtype()), (pa.uint64(), pd.UInt64Dtype())):
        with suppress(pa.ArrowInvalid):
            if (np.abs(floats) >= EXACT).any():
                return text.cast(kind).to_pandas(types_mapper={kind: nullable}.get).array
    return floats


def _words(text: pa.ChunkedArray, *, escaped: bool) -> pd.Series:
    coded = text.combine_chunks().dictionary_encode()
    words = pc.utf8_trim_whitespace(coded.dictionary)
    if set(pc.utf8_lower(words[:100]).to_pylist()) <= {"true", "false"}:
        return pc.equal(pc.utf8_lower(words), "true").take(coded.indices).to_pandas()
    words = pc.replace_substring_regex(words, r"\p{Zs}", " ")  # a no-break space must not make a second label
    if escaped:
        words = pc.replace_substring_regex(words, ESCAPED, r"\1")
    return pc.if_else(pc.equal(words, ""), None, words).take(coded.indices).to_pandas()
