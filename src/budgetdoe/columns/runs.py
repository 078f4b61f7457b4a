"""Training runs under the names params, tokens, flops and loss, once their values agree with those roles."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.columns import checks
from budgetdoe.columns.curves import join_logs
from budgetdoe.columns.endings import final_losses, find_endings
from budgetdoe.columns.histories import final_rows
from budgetdoe.columns.logs import LOG_ROLES, is_log, name_log
from budgetdoe.columns.losses import check_losses
from budgetdoe.columns.names import making_way, renaming, spelling
from budgetdoe.columns.progress import DECAY, NEXT_LOG, signs_of_progress
from budgetdoe.columns.reading import FINAL, Reading, counted
from budgetdoe.columns.roles import CURVES, SIZES, Choice, Choices, Roles, present
from budgetdoe.columns.sizes import FORMULAS, completed, find_sizes, refuse_doubt
from budgetdoe.columns.values import as_loss, numbers
from budgetdoe.errors import InputError
from budgetdoe.inputs import unknown

RUN_ROLES = (*SIZES, "loss", "state")
KNOWN = ("trunk", "unique_tokens", "count")  # columns that the scaling laws read under these very names


def as_runs(
    rows: Any,
    columns: Choices | None = None,
    *,
    name: str = "runs",
    required: Collection[str] = ("flops", "loss"),
    keep: Collection[str] = (),
    any_units: bool = False,
) -> tuple[pd.DataFrame, Reading]:
    """Find and check the columns `params`, `tokens`, `flops` and `loss` of a table of training runs.

    Any two of the first three give the third. A log gives each run's final loss.

    Args:
        rows: The table.
        columns: Its own column for any role.
        name: What messages call the table.
        required: The roles that must be there.
        keep: Columns to take as they are.
        any_units: Whether the runs need not be those of language models.

    Returns:
        A new table with those columns as floats, and the `Reading` of how they were found. The loss is NaN for a run
        that has not finished.

    Examples:
        >>> runs, reading = bd.columns.as_runs({"Params (M)": [20, 100], "tokens_B": [0.4, 2], "eval/loss": [4.7, 3.4]})
        >>> runs
                params        tokens  loss         flops
        0   20000000.0  4.000000e+08   4.7  4.800000e+16
        1  100000000.0  2.000000e+09   3.4  1.200000e+18
        >>> reading.roles["tokens"]
        'tokens_B × 1e9'
    """
    reading = Reading.carried_by(rows) or Reading(name)
    table = as_frame(rows, name)
    given = columns or {}
    if is_log(Roles(table, present(given, table.columns), reading.source, (*keep, *reading.ignored))):
        table, reading = runs_of_logs([(table.reset_index(drop=True), given, reading)], given, keep)
        given = beyond_logs(given)
    table, reading = name_runs(table, given, reading, required=required, keep=keep, any_units=any_units)
    return table, check_runs(table, reading, keep=keep, any_units=any_units)


def as_frame(rows: Any, name: str) -> pd.DataFrame:
    """A new table of `rows`, which may also be one row as a mapping. Messages call it `name`."""
    if isinstance(rows, Mapping) and all(np.ndim(value) == 0 for value in rows.values()):
        rows = [rows]
    try:
        table = pd.DataFrame(rows).copy()
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a table with named columns, such as a DataFrame ({error}).") from None
    if not len(table):
        raise InputError(f"{name} has 0 rows. Give one for each run.")
    if not table.columns.is_unique:
        raise InputError(f"{name} has two columns named {table.columns[table.columns.duplicated()][0]!r}. Drop one.")
    table.attrs = {}
    return table


def runs_of_logs(
    logs: Sequence[tuple[pd.DataFrame, Choices, Reading]], given: Choices, keep: Collection[str]
) -> tuple[pd.DataFrame, Reading]:
    """One row for each run of these logs, with its final `loss`. Each log comes with its own choices."""
    named = []
    for table, own, reading in logs:
        choices = {"val_loss" if role == "loss" else role: name for role, name in own.items()}
        named.append(name_log(table, choices, reading, keep))
    log, reading = join_logs(named)
    roles = Roles(log, beyond_logs(given), reading.source)
    counters = [name for role in ("tokens", "flops") for name in roles.could_be(role) if log[name].dtype.kind in "iuf"]
    table = final_rows(log.astype(dict.fromkeys(counters, float)), counters, roles.could_be("state"))
    curve = next((name for name in CURVES[::-1] if name in log and log[name].notna().any()), None)
    if curve:
        table = table.join(signs_of_progress(log, curve), on="run")
    origins = {role: reading.roles[role] for role in ("run", "step")}
    origins["loss"] = FINAL + reading.roles[curve] if curve else "loss"
    ignored = tuple(name for name in reading.ignored if name not in table)  # the rest may yet have a role
    ignored += ("the training loss",) if curve == "val_loss" and "train_loss" in log else ()
    stated = ("loss",) if "*" in str(given.get("loss")) else ()
    layout = reading.layout.replace("a table", "a log")
    return table, replace(reading, layout=layout, roles=origins, ignored=ignored, stated=stated)


def beyond_logs(given: Choices) -> Choices:
    """The user's choices that are still to be made once a log is one row a run."""
    return {role: name for role, name in given.items() if role not in (*LOG_ROLES, "loss")}


def name_runs(
    table: pd.DataFrame,
    given: Choices,
    reading: Reading,
    *,
    required: Collection[str],
    keep: Collection[str],
    any_units: bool,
) -> tuple[pd.DataFrame, Reading]:
    """`table`, which has a row for each run, under the roles' names. `reading` says what was known of it before."""
    _refuse_misspelt(given)
    table = table.rename(columns={old: new for new in keep if (old := spelling(table.columns, new))})
    roles = Roles(table, given, reading.source, (*keep, *reading.ignored))
    chosen, sizes = find_sizes(roles, any_units=any_units)
    values = completed(sizes)
    derived = [role for role in values if role not in chosen]
    loss = roles.find("loss")
    if loss and (not loss.is_weak or table[loss.column].dtype.kind == "f"):  # an L of whole numbers counts layers
        chosen["loss"] = loss
        logged = numbers(table, loss.column) * loss.unit
        values["loss"] = as_loss(np.where(logged == 0, np.nan, logged), loss.column)  # 0 stands for unfinished
    origins = {role: FORMULAS[role] if role in derived else str(chosen[role]) for role in values}
    endings, notes = find_endings(roles, values, is_new=not reading.found)
    if endings:
        reading = replace(reading, state_columns=reading.state_columns or endings.columns)
        values["state"] = endings.state
        origins["state"] = " and ".join(endings.columns)
        chosen |= {"state": Choice(endings.own)} if endings.own else {}
        if "loss" in values:
            is_needed = "loss" in required
            values["loss"], left_out = final_losses(values["loss"], endings, reading.source, is_needed=is_needed)
            notes = left_out + notes
    others = {role: choice for role, choice in roles.given.items() if choice and role not in (*RUN_ROLES, *LOG_ROLES)}
    runs = _renamed(table.drop(columns=[NEXT_LOG, DECAY], errors="ignore"), chosen, others, values).assign(**values)
    for role in required:
        if role not in runs:
            raise roles.missing(next((size for size in SIZES if size not in runs), role) if role == "flops" else role)
    origins |= {role: choice.column for role, choice in others.items()}
    return runs, _after(reading, runs, origins, derived, chosen, notes, keep)


def _refuse_misspelt(given: Choices) -> None:
    """Names other than the roles' serve a user's own law, but a near miss is a slip."""
    for name in given.keys() - {*RUN_ROLES, *LOG_ROLES}:
        if difflib.get_close_matches(name.lower(), RUN_ROLES, cutoff=0.8):
            raise unknown("name for a column", name, RUN_ROLES)


def _renamed(
    table: pd.DataFrame, chosen: Mapping[str, Choice], others: Mapping[str, Choice], filled: Collection[str]
) -> pd.DataFrame:
    """Each chosen column under its role's name. One that had the name of a role to be `filled` makes way for it."""
    changes = renaming({role: choice.column for role, choice in chosen.items()})
    taken = {choice.column for choice in chosen.values()}
    displaced = making_way((*SIZES, "loss", *filled, *others))
    copies = {role: table[choice.column] for role, choice in others.items() if choice.column in taken}
    changes = displaced | changes | {each.column: role for role, each in others.items() if each.column not in taken}
    return table.rename(columns=changes).assign(**copies)


def _after(
    earlier: Reading,
    runs: pd.DataFrame,
    origins: dict[str, str],
    derived: list[str],
    chosen: Mapping[str, Choice],
    notes: list[str],
    keep: Collection[str],
) -> Reading:
    """The new reading. A column that already had its role's name keeps the origin that an earlier one gave it."""
    still_derived = bool(earlier.derived) and _is_usual_compute(runs)  # the user may have changed the table since
    inherited = {
        role: origin
        for role, origin in earlier.roles.items()
        if origins.get(role, role) == role and (role not in earlier.derived or still_derived)
    }
    roles = inherited | origins | inherited  # in the earlier order
    used = {*roles, *roles.values(), *earlier.state_columns, *keep, *KNOWN}
    used |= {choice.column for choice in chosen.values()}
    ignored = [name for name in (*earlier.ignored, *map(str, runs.columns)) if name not in used]
    return replace(
        earlier,
        roles=roles,
        derived=(*derived, *(role for role in earlier.derived if role in inherited)),
        stated=(*earlier.stated, *(role for role, choice in chosen.items() if choice.is_stated)),
        ignored=tuple(dict.fromkeys(ignored)),
        notes=(*earlier.notes, *notes),
    )


def _is_usual_compute(runs: pd.DataFrame) -> bool:
    if not set(SIZES) <= set(runs):
        return False
    usual = checks.FLOPS_PER_PARAMETER_AND_TOKEN * runs["params"] * runs["tokens"]
    return bool(np.allclose(runs["flops"], usual, equal_nan=True))


def check_runs(runs: pd.DataFrame, reading: Reading, *, keep: Collection[str], any_units: bool) -> Reading:
    """Refuse runs whose values do not suit the roles that `name_runs` gave them. The reading gains any warnings."""
    reading = replace(reading, found=counted(len(runs), "run"), warnings=(), is_perplexity=False)
    is_finished = runs["loss"].between(0, np.inf, "neither") if "loss" in runs else pd.Series(False, runs.index)
    finished = runs[is_finished.to_numpy()]
    if set(SIZES) <= set(runs) and not any_units:
        trusted = finished if len(finished) else runs  # a crash may log any count
        loss = trusted["loss"].to_numpy() if "loss" in trusted else None
        refuse_doubt({role: trusted[role].to_numpy() for role in SIZES}, loss, reading)
    return check_losses(finished, reading, keep=keep, any_units=any_units) if len(finished) else reading
