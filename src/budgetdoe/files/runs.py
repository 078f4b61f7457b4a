"""Training runs from anyone's export, under the names params, tokens, flops and loss."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.files.disk import FilePath
from budgetdoe.files.names import LOSS, PERPLEXITY, as_loss, missing, only, spelling, words
from budgetdoe.files.quantities import POWERS
from budgetdoe.files.tables import numbers, read_table, rename
from budgetdoe.inputs import Array, unknown

_COUNT = r"(n|num|number of|total|model|train|training|trainable|trained|consumed|seen|input|non embedding)"
_PERPLEXITY = rf"\b{PERPLEXITY}\b"

# For each column, patterns over a name's words, tried in turn until one matches.
ALIASES = {
    "params": [rf"({_COUNT} ?)*param(eter)?s?( count| total)?|model size", "n|size"],
    "tokens": [rf"({_COUNT} ?)*tok(en)?s?( count| seen| trained| total)?|data(set)? size", "d"],
    "flops": [rf"({_COUNT} ?)*(flops?|flos|compute|compute flops?)( count| budget)?", "c"],
    "loss": [
        rf"(?!.*\b(scale|scaler|weight|aux|z|std|sd|fn|type)\b).*\b{LOSS}\b.*",
        "l",
    ],
}


def read_runs(
    path: FilePath, columns: Mapping[str, str] | None = None, *, required: Collection[str] = ("flops", "loss")
) -> pd.DataFrame:
    """A table of runs with float columns `params`, `tokens`, `flops` and `loss`, and the file's others as they are.

    `columns` names the file's column for any of these; the rest are found by their usual names. Any two of the first
    three give the third, by flops = 6 × params × tokens. Perplexity becomes loss, and a blank or zero loss is NaN.
    Columns that are not `required` may be absent: leave out "loss" to read a plan or a list of candidates.
    """
    table = _last_logged(read_table(path))
    sources = dict(columns or {})
    for name in sources.keys() - ALIASES:  # other names serve a user's own law, but a near miss is a slip
        if difflib.get_close_matches(name.lower(), ALIASES, cutoff=0.8):
            raise unknown("name for a column", name, ALIASES)
    for name in ALIASES:
        free = table.drop(columns=[spelling(table.columns, old) for old in sources.values()], errors="ignore")
        if name not in sources and (found := only(_matches(name, free), name, path)):
            sources[name] = found
    runs = rename(table, sources)
    for name in sources.keys() & ALIASES:
        runs[name] = (_losses if name == "loss" else _counts)(table, spelling(table.columns, sources[name]) or name)
    _complete_compute(runs)
    for name in required:
        if name not in runs:
            name = next((size for size in ("params", "tokens") if size not in runs), name) if name == "flops" else name
            raise missing(table.columns, name, path)
    return runs


def loss_columns(table: pd.DataFrame) -> list[str]:
    """The columns that hold losses."""
    return [name for name in _matches("loss", table) if table[name].notna().any()]


def _matches(name: str, table: pd.DataFrame) -> list[str]:
    """The columns that could be `name`. A prefix such as "throughput/" and a unit such as "(M)" are passed over."""
    stems = {old: {_unit(old)[0], _unit(re.split(r"[/.]", old)[-1])[0]} for old in table.columns}
    if exact := [old for old in table.columns if _unit(old)[0] == name]:
        return exact
    for pattern in ALIASES[name]:
        if found := [old for old in stems if any(re.fullmatch(pattern, stem) for stem in stems[old])]:
            found = [old for old in found if table[old].notna().any()] or found
            # Copies of one column are no choice, and neither is a perplexity beside its own loss.
            losses = {words(old) for old in found if not re.search(_PERPLEXITY, words(old))}
            return [
                old
                for place, old in enumerate(found)
                if not any(table[old].equals(table[earlier]) for earlier in found[:place])
                and (words(old) in losses or re.sub(_PERPLEXITY, "loss", words(old)) not in losses)
            ]
    return []


def _unit(name: str) -> tuple[str, float]:
    """A name's words apart from a closing unit, and that unit's size: "Params (M)" gives "params" and 1e6."""
    match = re.fullmatch(rf"(.+?)(?: in)? ({'|'.join(filter(str.isalpha, POWERS))})s?", words(name))
    if not match or match[1] == "loss" or (len(match[1]) == 1 and name[-1] not in ")]"):  # loss_b and d_k have none
        return words(name), 1.0
    return match[1], 10.0 ** POWERS[match[2]]


def _counts(table: pd.DataFrame, source: str) -> Array:
    values, unit = numbers(table, source, is_count=True), _unit(source)[1]
    if unit > 1 and (values >= max(unit, 1e6)).any():
        raise InputError(f"column {source!r} names a unit, but its numbers look whole. Drop the unit from the name.")
    return values * unit


def _losses(table: pd.DataFrame, source: str) -> Array:
    values = numbers(table, source)
    return as_loss(np.where(values == 0, np.nan, values), source)  # trackers log 0 for a run that has not finished


def _complete_compute(runs: pd.DataFrame) -> None:
    """Fill in whichever of params, tokens and flops the other two imply."""
    for name, other in (("tokens", "params"), ("params", "tokens")):
        if name not in runs and {other, "flops"} <= set(runs):
            runs[name] = runs["flops"] / (6 * runs[other])
    if {"params", "tokens"} <= set(runs):
        implied = 6 * runs["params"] * runs["tokens"]
        runs["flops"] = runs["flops"].fillna(implied) if "flops" in runs else implied


def _last_logged(table: pd.DataFrame) -> pd.DataFrame:
    """A Weights & Biases history, whose columns are "<run> - <metric>", as one row a run at its last logged loss."""
    axis, *series = table.columns
    if not series or " - " in axis or not all(" - " in name for name in series):
        return table
    runs: dict[str, dict[str, str]] = {}
    for name in series:
        run, metric = name.rsplit(" - ", 1)
        runs.setdefault(run, {})[name] = metric
    rows = []
    for run, metrics in runs.items():
        history = table[[axis, *metrics]].rename(columns=metrics)
        logged = history[loss_columns(history)].notna().any(axis=1)
        rows.append({"run": run, **history.ffill().loc[logged[::-1].idxmax()]})
    return pd.DataFrame(rows)
