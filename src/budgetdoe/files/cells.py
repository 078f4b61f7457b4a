"""What a column of text means: numbers under a decimal point or comma, truth values, or text."""

from __future__ import annotations

import math
import re

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.files.disk import FilePath
from budgetdoe.files.formats import TEXT
from budgetdoe.files.quantities import parse
from budgetdoe.inputs import Array

WORDS = dict.fromkeys(["", "-", "–", "—", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none"], math.nan)
WORDS |= {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}

# A spreadsheet runs a cell that starts like this, unless an apostrophe is put before it.
FORMULA = r"'*\s*[=+\-@]"
ESCAPED = f"^'({FORMULA})"


def interpret(cells: pd.DataFrame, path: FilePath) -> pd.DataFrame:
    """The cells as numbers wherever a whole column reads as numbers. Blank cells are NaN."""
    texts = {name: _text(column) for name, column in cells.items() if column.dtype.kind not in "biufmM"}
    readings = {name: _readings(text) for name, text in texts.items()}
    marks = {mark for reading in readings.values() if len(reading) == 1 for mark in reading}
    pointed = any(texts[name].str.contains(".", regex=False).any() for name in texts if readings[name])
    if not marks and pointed and cells.attrs.get("separator", ",") == ",":
        marks = {"."}
    columns, escaped = dict(cells.items()), "separator" in cells.attrs
    for name, reading in readings.items():
        if reading:
            columns[name] = pd.Series(_choose(reading, marks, texts[name], path), cells.index)
        else:
            columns[name] = _words(texts[name], escaped=escaped)
    table = pd.DataFrame(columns)
    return table.rename(columns=lambda name: re.sub(ESCAPED, r"\1", name)) if escaped else table


def cell_number(text: str, mark: str = ".") -> float | None:
    """The number in a cell, NaN for the usual ways to write "missing", or None."""
    return WORDS.get(text.lower()) if (value := parse(text, mark)) is None else value


def _text(column: pd.Series) -> pd.Series:
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    return column.astype(TEXT).fillna("").str.strip()


def _readings(text: pd.Series) -> dict[str, Array]:
    """The column's numbers under each decimal mark that reads all of it."""
    if text.str.fullmatch(r"0\d+").any():
        return {}  # labels such as 007
    if text.str.fullmatch(r"(-?\d+(\.\d+)?([eE][+-]?\d+)?)?").all():  # a clean column is converted in bulk
        values = text.mask(text == "").astype("float64[pyarrow]").to_numpy(float, na_value=math.nan)
        dotted = text[text.str.contains(".", regex=False)]
        if dotted.empty:
            return {".": values, ",": values}
        if not dotted.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}").all():
            return {".": values}
    codes, distinct = text.factorize()
    readings = {}
    for mark in ".,":
        found = []
        for cell in distinct:
            if (value := cell_number(cell, mark)) is None:
                break
            found.append(value)
        else:
            readings[mark] = np.array(found)[codes]
    return readings


def _choose(readings: dict[str, Array], marks: set[str], text: pd.Series, path: FilePath) -> Array:
    """Where a column reads both ways, as 1,300 does, follow the `marks` that the file's other columns use."""
    if len(readings) == 1:
        return next(iter(readings.values()))
    if len(marks) == 1:
        return readings[next(iter(marks))]
    doubtful = np.flatnonzero(text.str.contains("[.,]" if marks else ","))
    if doubtful.size:
        row = doubtful[0]
        raise InputError(
            f"{path}, line {text.index[row]}: {text.iloc[row]!r} in column {text.name!r} could mean "
            f"{readings['.'][row]:.15g} or {readings[','][row]:.15g}. "
            "Write numbers with a decimal point and no thousands separator."
        )
    return readings["."]


def _words(text: pd.Series, *, escaped: bool) -> pd.Series:
    folded = text.str.lower()
    if folded.isin(["true", "false"]).all():
        return (folded == "true").astype(bool)
    if escaped:
        text = text.str.replace(ESCAPED, r"\1", regex=True)
    return text.astype(object).where(text != "", math.nan).infer_objects()
