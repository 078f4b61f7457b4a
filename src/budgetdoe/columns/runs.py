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
from budgetdoe.columns.histories import final_rows
from budgetdoe.columns.logs import LOG_ROLES, is_log, name_log
from budgetdoe.columns.names import how_to_name, spelling
from budgetdoe.columns.reading import Reading, counted
from budgetdoe.columns.roles import CURVES, SIZES, Choice, Choices, Roles, present
from budgetdoe.columns.sizes import FORMULAS, completed, find_sizes, refuse_doubt
from budgetdoe.columns.states import states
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
    """A new table with float columns `params`, `tokens`, `flops` and `loss`, and how they were found in `rows`.

    Any two of the first three give the third. The loss is NaN for a run that has not finished, and a log gives each
    run's final loss. `columns` gives the table's own column for any role; those not `required` may be absent. The
    columns to `keep` are taken as they are. With `any_units`, the runs need not be those of language models.
    Messages call the table `name`.
    """
    reading = Reading.carried_by(rows) or Reading(name)
    table = _as_frame(rows, name)
    given = columns or {}
    if is_log(Roles(table, present(given, table.columns), reading.source, (*keep, *reading.ignored))):
        table, reading = runs_of_logs([(table.reset_index(drop=True), given, reading)], given, keep)
        given = beyond_logs(given)
    table, reading = name_runs(table, given, reading, required=required, keep=keep, any_units=any_units)
    return table, check_runs(table, reading, keep=keep, any_units=any_units)


def _as_frame(rows: Any, name: str) -> pd.DataFrame:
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
    origins = {role: reading.roles[role] for role in ("run", "step")}
    origins["loss"] = f"each run's last {reading.roles[curve]}" if curve else "loss"
    ignored = tuple(name for name in reading.ignored if name not in table)  # the rest may yet have a role
    ignored += ("the training loss",) if curve == "val_loss" and "train_loss" in log else ()
    return table, replace(reading, layout=reading.layout.replace("a table", "a log"), roles=origins, ignored=ignored)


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
    for role in given.keys() - {
        *RUN_ROLES,
        *LOG_ROLES,
    }:  # other names serve a user's own law, but a near miss is a slip
        if difflib.get_close_matches(role.lower(), RUN_ROLES, cutoff=0.8):
            raise unknown("name for a column", role, RUN_ROLES)
    table = table.rename(columns={old: new for new in keep if (old := spelling(table.columns, new))})
    given = {role: role for role in keep if role in (*SIZES, "loss") and role in table} | dict(given)
    roles = Roles(table, given, reading.source, (*keep, *reading.ignored))
    chosen, sizes = find_sizes(roles, any_units=any_units)
    values = completed(sizes)
    derived = [role for role in values if role not in chosen]
    loss = roles.find("loss")
    if loss and loss.is_weak and table[loss.column].dtype.kind != "f":  # an L of whole numbers counts layers
        loss = None
    if loss:
        chosen["loss"] = loss
        logged = numbers(table, loss.column)
        # Trackers log 0 for a run that has not finished.
        values["loss"] = as_loss(np.where(logged == 0, np.nan, logged), loss.column) * (
            loss.unit if loss.is_stated else 1
        )
    notes = []
    if (status := roles.find("state")) and (found := states(table[status.column], reading.source)) is not None:
        chosen["state"] = status
        values["state"] = found
        if loss:
            notes = _set_aside(values, status, reading.source, is_needed="loss" in required)
    others = {role: choice for role, choice in roles.given.items() if choice and role not in (*RUN_ROLES, *LOG_ROLES)}
    runs = _renamed(table, chosen, others).assign(**values)
    for role in required:
        if role not in runs:
            raise roles.missing(next((size for size in SIZES if size not in runs), role) if role == "flops" else role)
    origins = {role: FORMULAS[role] if role in derived else str(chosen[role]) for role in values}
    origins |= {role: choice.column for role, choice in others.items()}
    return runs, _after(reading, runs, origins, derived, chosen, notes, keep)


def _set_aside(values: dict[str, Any], status: Choice, source: str, *, is_needed: bool) -> list[str]:
    """Blank the losses of runs that did not finish, and say so."""
    state, loss = values["state"], values["loss"]
    is_partial = np.isin(state, ["running", "failed"]) & np.isfinite(loss)
    if is_needed and is_partial.any() and is_partial.sum() == np.isfinite(loss).sum():
        raise InputError(
            f"{source}: by column {status.column!r}, no run with a loss has finished. "
            f"Wait for them, or take the losses as they stand with {how_to_name('state', 'none')}."
        )
    values["loss"] = np.select([is_partial, state == "diverged"], [np.nan, np.inf], loss)
    return [f"Left out the losses of {counted(is_partial.sum(), 'unfinished run')}."] if is_partial.any() else []


def _renamed(table: pd.DataFrame, chosen: Mapping[str, Choice], others: Mapping[str, Choice]) -> pd.DataFrame:
    """Each chosen column under its role's name. One that had that name already is kept, as `original_<name>`."""
    changes: dict[str, str] = {}
    for role, choice in chosen.items():
        if changes.setdefault(choice.column, role) != role:
            raise InputError(
                f"column {choice.column!r} cannot be both {changes[choice.column]} and {role}. Name another for one."
            )
    displaced = {role: f"original_{role}" for role in (*SIZES, "loss", *chosen, *others)}
    copies = {role: table[choice.column] for role, choice in others.items() if choice.column in changes}
    changes = {choice.column: role for role, choice in others.items()} | changes
    return table.rename(columns=displaced | changes).assign(**copies)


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
    is_rule = _is_usual_compute(runs)
    inherited = {
        role: origin
        for role, origin in earlier.roles.items()
        if origins.get(role, role) == role and (role not in earlier.derived or is_rule)
    }
    roles = {role: origin for role, origin in earlier.roles.items() if role in inherited} | origins | inherited
    used = {*roles, *roles.values(), *keep, *KNOWN, *(choice.column for choice in chosen.values())}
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
    sizes = {role: runs[role].to_numpy() for role in SIZES if role in runs}
    loss = runs["loss"].to_numpy() if "loss" in runs else np.full(len(runs), np.nan)
    if len(sizes) == len(SIZES) and not any_units:
        counted_rows = np.isfinite(loss) if np.isfinite(loss).any() else slice(None)  # a crash may log any count
        refuse_doubt({role: values[counted_rows] for role, values in sizes.items()}, reading)
    amounts = [sizes[role] for role in ("params", "tokens") if role in sizes] or list(sizes.values())
    if any_units:
        amounts += [numbers(runs, name) for name in list(keep)[:1] if name in runs and runs[name].dtype.kind in "iuf"]
    if not amounts or not np.isfinite(loss).any():
        return reading
    warnings = []
    column = reading.roles["loss"]
    as_it_is = how_to_name("loss", f"{column}*1")
    if "loss" not in reading.stated and checks.rises_with_scale(loss, amounts):
        warnings.append(
            f"The loss ({column}) rises with scale, as an accuracy does. Forecast an accuracy with --metric NAME (in "
            f"Python, metric=), under a name other than loss. If it is a loss, say {as_it_is}."
        )
        if not any_units:
            raise InputError(f"{reading.source}: t{warnings[0][1:]}")
    if "flops" in sizes and not (any_units or "loss" in (*keep, *reading.stated) or "log(" in column):
        if (verdict := checks.perplexity_verdict(loss, sizes)) is None:
            raise InputError(
                f"{reading.source}: the loss ({column}) is high and falls steeply, as a perplexity does. If it is one, "
                'name the column perplexity, or give --law perplexity (in Python, law="perplexity"). '
                f"If it is not, say {as_it_is}."
            )
        warnings += ["The losses are taken to be perplexities, being as high and as steep."] if verdict else []
        reading = replace(reading, is_perplexity=verdict)
    for name, gap in checks.pooled_groups(loss, amounts, runs.filter(reading.ignored)):
        warnings.append(
            f"The runs are pooled over {name!r}, although its groups differ in loss by {np.expm1(gap):.1%}. "
            f'Fit them apart with --by "{name}" (in Python, by="{name}").'
        )
    return replace(reading, warnings=tuple(warnings))
