"""How far each run got, from its steps, tokens and learning rate: beside its own plan, and beside the other runs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from budgetdoe.columns.checks import Sizes
from budgetdoe.columns.names import is_named
from budgetdoe.columns.roles import Roles
from budgetdoe.columns.values import numbers
from budgetdoe.inputs import Array

# What a log adds to each run's row for this module alone.
NEXT_LOG = "step of the next loss, over that of the last"
DECAY = "decay of the learning rate"

SHORT = 0.9  # of its length: a run that got less far was cut short
ALIKE = 0.05  # shares of a length this close to one another are the same but for rounding
MOST = 0.6  # of the runs, which must keep to a rule before the others are exceptions to it

# Patterns over a name's words. A length such as "total tokens" may be the planned one or the one reached.
_UNITS = ("step|iter|iteration|update", "token", "epoch")
_PLANNED = "(max|maximum|planned|target|scheduled|budget)"
_REACHED = "(seen|done|completed|trained|consumed|processed|reached|last|final|current|actual)"
_PREFIX = "((config|hparams|params|metrics|summary|throughput|trainer|total|global|num|n|input|train|training) )*"
_SHARE_DONE = "(train(ing)? )?progress|(percent|pct|fraction|frac) (complete|completed|done)"
LEARNING_RATE = r"(.* )?(lr|learning rate)( \w+)?"


def is_planned_length(name: str) -> bool:
    """Whether a column or a setting is named for the length that a run was to have, as max_steps is."""
    return any(_kind(name, unit) in ("planned", "either") for unit in _UNITS)


def _kind(name: str, unit: str) -> str | None:
    for kind, word in (("planned", _PLANNED), ("reached", _REACHED)):
        if is_named(name, f"{_PREFIX}({word} {_PREFIX}({unit})s?|({unit})s? {word})"):
            return kind
    if is_named(name, f"{_PREFIX}({unit})"):
        return "reached"
    return "either" if is_named(name, f"{_PREFIX}({unit})s") else None


def shares_of_plan(table: pd.DataFrame) -> dict[tuple[str, ...], Array]:
    """The share of its planned length that each run reached, by each pair of columns that tells. NaN is unknown."""
    counts = _counts(table)
    shares: dict[tuple[str, ...], Array] = {}
    for unit in _UNITS:
        kinds = {name: kind for name in counts if (kind := _kind(name, unit))}
        for reached, planned in itertools.permutations(kinds, 2):
            if kinds[reached] != "planned" and kinds[planned] != "reached" and kinds[reached] != kinds[planned]:
                shares[reached, planned] = counts[reached] / counts[planned]
    for name, values in counts.items():
        if is_named(name, _SHARE_DONE):
            shares[name,] = values / (100 if (values > 1 + ALIKE).any() else 1)
    return shares


def short_of_plan(table: pd.DataFrame) -> dict[tuple[str, ...], Array]:
    """Which runs fell short of a planned length that most runs reached. A limit of epochs is only a limit."""
    leeway = table[NEXT_LOG].to_numpy() if NEXT_LOG in table else 1  # a run may end between two logged losses
    return {
        names: (share < SHORT) & (share * leeway < 1 - 1e-9)
        for names, share in shares_of_plan(table).items()
        if _kind(names[0], "epoch") is None
        and not (share > 1 / SHORT).any()
        and (share * leeway >= 1 - ALIKE).sum() >= max(1, np.isfinite(share).sum() / 2)
    }


def behind_the_others(roles: Roles, sizes: Sizes) -> Iterator[tuple[str, Array]]:
    """Each rule of length that some runs keep to, in words, and which runs fall short of it."""
    table = roles.table[roles.free]
    measures = {}
    for names, share in shares_of_plan(table).items():
        if (abs(share - 1) < ALIKE).any():  # the plan is in the same unit, however few runs reached it
            yield f"fell short of their {names[-1]!r}", share < SHORT
        measures[" for their ".join(map(repr, names))] = share
    counts = _counts(roles.table)
    if DECAY in counts:
        measures[DECAY] = np.nan_to_num(counts[DECAY])
    batches: dict[str, list[Array]] = {}  # for each measure of steps, the columns that could be the batch size
    for step in [name for name in roles.steps() if name in counts][:1]:
        of_steps = {repr(step): counts[step]}
        if "tokens" in sizes:
            with np.errstate(all="ignore"):
                of_steps[f"{step!r} for their tokens"] = counts[step] / sizes["tokens"]
        measures |= of_steps
        batches = {each: [values for name, values in counts.items() if name != step] for each in of_steps}
    everyone = np.zeros(len(table))
    for name, values in measures.items():
        for groups in (everyone, sizes.get("params", everyone)):  # each size may have a rule of its own
            share = _share_of_usual(values, groups)
            if _share_alike(share) >= MOST and (share < SHORT).any():
                # A larger batch makes up for fewer steps, and its column is known by doing so, whatever its name.
                made_up = (_share_of_usual(values * batch, groups) for batch in batches.get(name, ()))
                yield f"have less {name} than the rest", max([share, *made_up], key=_share_alike) < SHORT


def _share_of_usual(values: Array, groups: Array) -> Array:
    """Each value over the median of its group, or NaN in a group of one or two."""
    peers = pd.Series(values).groupby(groups)
    return (values / peers.transform("median").where(peers.transform("count") > 2)).to_numpy()


def _share_alike(shares: Array) -> float:
    """The share of the runs that keep to the usual length."""
    return float((abs(shares - 1) < ALIKE).mean())


def _counts(table: pd.DataFrame) -> dict[str, Array]:
    """The columns of numbers, with NaN for what is no length, as the max_steps of -1 that stands for none."""
    found = {name: numbers(table, name) for name, values in table.items() if values.dtype.kind in "iuf"}
    return {name: np.where((values > 0) & (values < np.inf), values, np.nan) for name, values in found.items()}


def signs_of_progress(log: pd.DataFrame, curve: str) -> pd.DataFrame:
    """The columns `NEXT_LOG` and `DECAY` for each run of a tidy log, whose final loss is on this `curve`."""
    logged = log.loc[log[curve].notna(), ["run", "step"]].drop_duplicates()
    steps = logged["step"].groupby(logged["run"])
    signs = pd.DataFrame({NEXT_LOG: 1 + steps.diff().groupby(logged["run"]).median() / steps.max()})
    for name, values in log.items():
        if is_named(name, LEARNING_RATE) and values.dtype.kind == "f":
            rates = values.groupby(log["run"])
            if (decay := 1 - rates.last() / rates.max()).any():
                signs[DECAY] = decay
    return signs
