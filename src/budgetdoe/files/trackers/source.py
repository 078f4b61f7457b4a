"""What every tracker's reader gives, and the steps that they share."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from budgetdoe.columns.names import ANY_LOSS, HELD_OUT, LOSS, TRAINING, is_named, words
from budgetdoe.columns.roles import UNNAMED, VALUE, Roles
from budgetdoe.columns.values import has_numbers, numbers
from budgetdoe.disk import read_text
from budgetdoe.errors import InputError
from budgetdoe.files.cells import as_text
from budgetdoe.files.delimited import TEXT
from budgetdoe.files.formats import records_as_cells
from budgetdoe.files.tables import as_table

_NAN = ["nan", "NaN", "NAN", "-nan", "-NaN"]
_PART = f"({TRAINING}|{HELD_OUT}|test)"
_NAMED_LOSS = re.compile(
    rf"(?<![a-z\d])({_PART}[\W_]?)?((epoch|batch)_)?{LOSS}([\W_]{_PART})?(?![a-z\d])", re.IGNORECASE
)
_NAMED_PART = re.compile(rf"^{_PART}(?![a-z\d])|(?<![a-z\d]){_PART}$", re.IGNORECASE)
_NO_LOSS = (
    r".*\b(acc|accuracy|f1|auc|auroc|precision|recall|bleu|rouge\w*|top ?\d|score|reward|grad norm|throughput)\b.*"
    r"|(.* )?learning rate|lr|(wall |relative |run|elapsed )?time(stamp)?|elapsed|seconds|samples|flops"
)


@dataclass(frozen=True, eq=False)
class Source:
    """A `table` in this `layout`. It `is_log` if it surely has a column `run` and many rows for each.

    `roles` are the columns that the layout itself settles, and `ignored` those that the reader left out. A log of
    one run may come with that run's `settings`.
    """

    table: pd.DataFrame
    layout: str
    is_log: bool = True
    roles: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    settings: Mapping[str, str] = field(default_factory=dict)


def log_table(
    cells: pd.DataFrame, path: Path, labels: Collection[str] = (), losses: Collection[str] = ()
) -> pd.DataFrame:
    """The cells of a log as a table, in which a loss written as NaN is infinite, so that a blank is not logged.

    Columns that are named as losses are taken as such, and so are `losses`. Those of `labels` stay text.
    """
    cells = cells.copy(deep=False)
    for name, values in cells.items():
        if values.dtype.kind not in "biufmM" and (name in losses or is_named(name, f"{ANY_LOSS}|{VALUE}")):
            text = as_text(values)
            is_nan = pc.is_in(pc.utf8_trim_whitespace(text), pa.array(_NAN, text.type))
            if pc.any(is_nan).as_py():
                cells[name] = pd.array(pc.if_else(is_nan, "inf", text), dtype=TEXT)
    return as_table(cells, path, labels)


def records_table(records: list[Any], path: Path) -> pd.DataFrame:
    """A log with one object for each row."""
    return log_table(records_as_cells(dict(enumerate(records, 1)), path), path)


def one_metric_a_row(table: pd.DataFrame, step: str, series: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    """The columns run, `step`, metric and value, from columns that `series` gives a run and a metric each."""
    series = {name: pair for name, pair in series.items() if has_numbers(table[name])}
    values = np.array([numbers(table, name, is_count=True) for name in series]).reshape(len(series), len(table))
    places, rows = np.nonzero(~np.isnan(values))
    runs, metrics = (pd.array([pair[side] for pair in series.values()], "str")[places] for side in (0, 1))
    steps = table[step].to_numpy()[rows]
    return pd.DataFrame({"run": runs, step: steps, "metric": metrics, VALUE: values[places, rows]})


def run_and_metric(name: str) -> tuple[str, str | None]:
    """The parts of a name such as "a_val_loss", "loss/a" or "a/train". The metric is None if it is not a loss."""
    matches = list(_NAMED_LOSS.finditer(name))
    if is_named(name, rf".*\b({LOSS} (min|max|std|sd|scale|weight)|aux {LOSS})\b.*") or (
        not matches and is_named(name, _NO_LOSS)
    ):
        return name, None
    if (match := matches[-1] if matches else _NAMED_PART.search(name)) is None:
        return name, UNNAMED
    run = f"{name[: match.start()].rstrip(' _/.-:(')} {name[match.end() :].lstrip(' _/.-:)')}".strip()
    return run, words(match[0]) if matches else f"{words(match[0])} loss"


def is_one_run(cells: pd.DataFrame) -> bool:
    """Whether a table names neither runs nor several model sizes."""
    roles = Roles(cells, {}, "")
    is_one_size = all(cells[name][cells[name] != ""].nunique() <= 1 for name in roles.could_be("params"))
    return is_one_size and not roles.could_be("run") and "trunk" not in cells


def read_yaml(path: Path) -> dict[str, str]:
    """The plain settings of a YAML file, as text. No tag in it is acted on."""
    import yaml

    try:
        document = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML ({error!s:.100}). Correct it, or move it away.") from None
    items = document.items() if isinstance(document, dict) else ()
    return {name: value for name, value in items if isinstance(value, str)}
