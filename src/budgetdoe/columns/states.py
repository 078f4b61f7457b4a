"""Whether each run finished, as its state says, or as an exit code or a note suggests."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from budgetdoe.columns.names import how_to_name, is_named, words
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

# Patterns over a name's words.
EXIT_CODE = r"(.* )?((derived)?exit ?(code|status)|ret(urn)? ?code)"
NOTE = r"(.* )?(notes?|comments?|remarks?|tags|message|msg|reason|error|exception)"
_SOME_CODE = "(run |job )?(state|status)|exit|rc|ok"  # whose usual value means success, whichever it is

# Patterns over the words of a note.
_FAILURE = (
    r"crash(ed)?|killed|died|fail(ed|ure)?|aborted|cancell?ed|pre ?empted|evicted|interrupted|timed? ?out|oom(ed)?"
    r"|out of memory|seg ?fault|sig(kill|term|segv)|incomplete|unfinished|(did not|didn t|never|not) finish(ed)?"
    r"|cut short"
)
_HINTS_AT_FAILURE = (
    rf"\b({_FAILURE}|running|in progress|stopped|partial|truncated|wall ?time|time limit|traceback)\b|error\b"
)


def states(values: pd.Series, source: str) -> Array | None:
    """One of `STATES` for each run, or None if the column says something else. A blank is taken as finished."""
    if is_named(str(values.name), EXIT_CODE) and (codes := _exit_states(values)) is not None:
        return codes
    places, cells = pd.factorize(values)
    found = [_state(str(values.name), str(cell).removesuffix(".0")) for cell in cells]
    if not any(found):
        return None
    if None in found:
        raise InputError(
            f"{source}: {cells[found.index(None)]!r:.40} in column {values.name!r} does not say if a run finished. "
            f"Write one of {', '.join(STATES)}, or ignore the column with {how_to_name('state', 'none')}."
        )
    return np.array([*found, "finished"])[places]


def _state(name: str, cell: str) -> str | None:
    asked = _MEANING.get(words(name).rpartition(" ")[2])  # a column such as "crashed" holds yes or no
    if asked and words(cell) in _ANSWERS:
        otherwise = "running" if asked == "finished" else "finished"
        return asked if _ANSWERS[words(cell)] else otherwise
    said = set(words(cell).split())
    meanings = {_MEANING[word] for word in said & _MEANING.keys()}
    return meanings.pop() if len(meanings) == 1 and not said & {"not", "early"} else None


def _exit_states(values: pd.Series) -> Array | None:
    """A job failed unless its code is 0, or 0:0 as Slurm writes it. None if the column holds no such codes."""
    if values.dtype.kind in "iuf":
        return np.where(values.fillna(0) == 0, "finished", "failed")
    codes = values.astype("str").fillna("0")
    if not codes.str.fullmatch(r"-?\d+(:\d+)?").all():
        return None
    return np.where(codes.str.contains("[1-9]"), "failed", "finished")


def failed_exits(table: pd.DataFrame) -> dict[str, Array]:
    """For each column of exit codes, the runs whose code is not 0. It may be the code of some other job."""
    found = {name: _exit_states(values) for name, values in table.items() if is_named(name, EXIT_CODE)}
    return {name: codes == "failed" for name, codes in found.items() if codes is not None}


def hinted_failures(table: pd.DataFrame) -> dict[str, Array]:
    """For each column that may mark failures without saying so plainly, which runs it marks."""
    found = {}
    for name, values in table.items():
        if is_named(name, f"{_SOME_CODE}|(is |was )?({_FAILURE})") and values.nunique() > 1:
            found[name] = (values.notna() & (values != values.value_counts().idxmax())).to_numpy(bool)
        elif values.dtype.kind == "O":
            hint = _HINTS_AT_FAILURE if is_named(name, NOTE) else rf"\b({_FAILURE})\b"
            found[name] = _matches(values, hint)
    return found


def _matches(values: pd.Series, pattern: str) -> Array:
    """Which cells hold the pattern, in any letter case and with any punctuation between its words."""
    text = pc.replace_substring(pa.array(values.astype("str").fillna("")), "_", " ")
    return np.asarray(pc.match_substring_regex(text, pattern.replace(" ", r"(\W+)"), ignore_case=True))
