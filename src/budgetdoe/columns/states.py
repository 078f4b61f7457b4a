"""Whether each run finished, from the words that trackers and schedulers use."""

from __future__ import annotations

import numpy as np
import pandas as pd

from budgetdoe.columns.names import how_to_name, words
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array

STATES = {
    # A fit calls its runs used or outlier. Ray calls a trial that ran to its end terminated.
    "finished": "finished complete completed done success succeeded successful ok converged terminated used outlier",
    "running": "running unfinished pending queued scheduled waiting started starting training progress ongoing",
    "planned": "planned todo",  # as a plan was written, and may still say once its losses are typed in
    "failed": "failed fail failure crashed crash killed error errored aborted cancelled canceled stopped preempted "
    "preempting interrupted timeout oom memory pruned incomplete died dead",
    "diverged": "diverged nan",
}
_MEANING = {word: state for state, listed in STATES.items() for word in listed.split()}
_ANSWERS = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(["false", "no", "n", "0"], False)


def states(values: pd.Series, source: str) -> Array | None:
    """One of `STATES` for each run, or None if the column says something else. A blank is taken as finished."""
    codes, cells = pd.factorize(values)
    found = [_state(str(values.name), str(cell).removesuffix(".0")) for cell in cells]
    if not any(found):
        return None
    if None in found:
        raise InputError(
            f"{source}: {cells[found.index(None)]!r:.40} in column {values.name!r} does not say if a run finished. "
            f"Write one of {', '.join(STATES)}, or ignore the column with {how_to_name('state', 'none')}."
        )
    return np.array([*found, "finished"])[codes]


def _state(name: str, cell: str) -> str | None:
    asked = _MEANING.get(words(name).rpartition(" ")[2])  # a column such as "crashed" holds yes or no
    if asked and words(cell) in _ANSWERS:
        otherwise = "running" if asked == "finished" else "finished"
        return asked if _ANSWERS[words(cell)] else otherwise
    said = set(words(cell).split())
    meanings = {_MEANING[word] for word in said & _MEANING.keys()}
    return meanings.pop() if len(meanings) == 1 and not said & {"not", "early"} else None
