"""How often each row of a table of runs is run."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from budgetdoe.columns.names import how_to_name, is_named
from budgetdoe.columns.values import numbers
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, positive

MAX_RUNS = 10_000_000  # completed, once their counts are spelt out
_REPEATS = "repeats|repetitions|replicates|replications|reps"
# Patterns over a name's words. The counts are tried in turn, and the last may as well number the rows.
COUNTS = ("run count", "counts?", f"(n|no|num|number)( of)? ?(runs|{_REPEATS})|{_REPEATS}", "runs|n")
COUNT_LIKE = (
    rf".*\b(runs|{_REPEATS}|counts?|n|num|times|qty|quantity|freq|multiplicity|copies|allocat\w+"
    r"|samples|subjects|patients|trials|observations|how many)\b.*"
)
NO_COUNT = r".*\b(y\d*|yield|result|response|outcome|score|loss|passed|value|order|id|day|block|batch|seed)\b.*"


def count_column(table: pd.DataFrame, known: Collection[str], room: float = 0) -> str | None:
    """The column, other than those `known`, that says how often each row is run. None means once.

    Another column is refused if its values could be counts, and either it sounds like one, or the rows alone are fewer
    than the runs that there is `room` for.
    """
    others = [name for name in table.columns if name not in known]
    found = next((name for pattern in COUNTS for name in others if is_named(name, pattern)), None)
    if found is not None and not (is_named(found, COUNTS[-1]) and _numbers_the_rows(table[found])):
        return found
    settings = table.columns.intersection(list(known))
    is_tally = len(settings) > 0 and not table.duplicated(settings).any()
    doubtful = [name for name in others if is_tally and _may_count(table[name], has_room=len(table) < room)]
    for name in [found] if found else doubtful:
        raise InputError(
            f"column {name!r} may say how often each row is run. If it does, say {how_to_name('count', name)}, "
            f'or in a problem file rename = {{count = "{name}"}}. If each row is one run, say count="none".'
        )
    return None


def _may_count(values: pd.Series, *, has_room: bool) -> bool:
    name = str(values.name)
    if values.dtype.kind == "f":  # the shares of an approximate design
        return is_named(name, "w|weights?|shares?|proportions?") and bool(np.isclose(values.sum(), 1, atol=0.01))
    is_whole = values.dtype.kind in "iu" and values.min() >= 0 and values.max() > 1 and not _numbers_the_rows(values)
    return is_whole and (is_named(name, COUNT_LIKE) or (has_room and not is_named(name, NO_COUNT)))


def _numbers_the_rows(values: pd.Series) -> bool:
    """Whether the values are 1, 2, 3 and so on, or start from 0, in any order."""
    is_whole = len(values) > 2 and values.dtype.kind in "iu" and values.min() in (0, 1)
    return is_whole and np.array_equal(np.sort(values), values.min() + np.arange(len(values)))


def run_counts(table: pd.DataFrame, name: str | None) -> Array:
    """How often each row is run, by the column `name`, or else once."""
    if name is None:
        return np.ones(len(table))
    counts = numbers(table, name, is_count=True)
    if not np.isfinite(counts).all():
        raise InputError(f"column {name!r} has a blank or infinite count. Give a number in every row.")
    return positive(counts, f"column {name!r}", or_zero=True)


def one_row_a_run(table: pd.DataFrame, name: str | None) -> pd.DataFrame:
    """`table` with each row as often as its column `name` says."""
    counts = run_counts(table, name)
    if (counts % 1).any() or counts.sum() > MAX_RUNS:
        raise InputError(f"counts of completed runs must be whole, and at most {MAX_RUNS:,} in all. Correct them.")
    return table.loc[table.index.repeat(counts.astype(int))].reset_index(drop=True)
