"""Tables out, in any format that the reader takes, without losing anyone's results."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.files.cells import FORMULA
from budgetdoe.files.disk import FilePath, write_bytes
from budgetdoe.files.documents import json_text, plain
from budgetdoe.files.runs import loss_columns
from budgetdoe.files.tables import read_table
from budgetdoe.inputs import unknown


def write_table(table: pd.DataFrame, path: FilePath, *, inputs: Iterable[FilePath] = ()) -> None:
    """Write `table` in the format that the extension names, whole or not at all.

    An existing file is replaced only if it is none of `inputs` and holds no results: no losses, and no values in a
    column that `table` lacks or leaves blank.
    """

    def at_risk() -> str | None:
        old = read_table(path)
        filled = {" ".join(str(name).split()) for name in table.dropna(axis=1, how="all")}
        results = loss_columns(old) or [name for name in old.dropna(axis=1, how="all") if name not in filled]
        return f"holds results in column {results[0]!r}" if results else None

    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise unknown(f"table format for {path}:", suffix, WRITERS)
    write_bytes(WRITERS[suffix](table), path, inputs, at_risk)


def _delimited(table: pd.DataFrame, separator: str) -> bytes:
    def shown(cell: object) -> object:
        if isinstance(cell, str) and re.match(FORMULA, cell):
            return f"'{cell}"
        return repr(cell).removesuffix(".0") if type(cell) is float else cell

    cells = table.astype(object).map(shown, na_action="ignore").rename(columns=shown)
    text = cells.to_csv(sep=separator, index=False, lineterminator="\r\n")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the mark to read beyond ASCII


def _workbook(table: pd.DataFrame) -> bytes:
    from openpyxl import Workbook
    from openpyxl.utils.exceptions import IllegalCharacterError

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
