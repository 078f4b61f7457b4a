"""Which runs did not finish. A state counts by itself, and any other sign only if the loss is clearly high."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.columns import trends
from budgetdoe.columns.checks import Sizes
from budgetdoe.columns.names import how_to_name
from budgetdoe.columns.progress import behind_the_others, short_of_plan
from budgetdoe.columns.reading import counted
from budgetdoe.columns.roles import Roles
from budgetdoe.columns.states import failed_exits, hinted_failures, states
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, abridged


class Endings(NamedTuple):
    """Each run's `state`, and the `columns` that gave it. One of them may be the table's `own` column of states."""

    state: Array
    columns: tuple[str, ...]
    own: str | None


class Sign(NamedTuple):
    """The runs that some `columns` have `marked` as cut short, and the `state` that they are in if that is so."""

    columns: tuple[str, ...]
    marked: Array
    state: str


def find_endings(roles: Roles, values: dict[str, Array], *, is_new: bool) -> tuple[Endings | None, list[str]]:
    """How the runs ended, if any column says; and a note on each sign that the losses do not bear out.

    `values` are the runs' sizes and losses, as far as they are known. Only the column of states counts if the user
    has named it, or if the table is not new but was read before.
    """
    table = roles.table
    sizes = {role: each for role, each in values.items() if role != "loss"}
    loss = values.get("loss", np.full(len(table), np.nan))
    has_loss = ~np.isnan(loss)
    status = roles.find("state")
    if status and "state" not in roles.given and failed_exits(table[[status.column]]):
        status = None  # an "exit status" of numbers is an exit code like any other
    stated = states(table[status.column], roles.source) if status else None
    own = status.column if status and stated is not None else None
    state = np.full(len(table), "finished") if stated is None else stated
    state = np.where(state == "planned", np.where(has_loss, "finished", "running"), state)
    columns = [own] if own else []
    notes = []
    if is_new and "state" not in roles.given:
        others = table[[name for name in roles.free if name != own]]
        signs = [Sign((name,), marked, "failed") for name, marked in failed_exits(others).items()]
        # A state is a better witness than a length, and the checkpoints of a trunk are short on purpose.
        goes_by_length = own is None and "trunk" not in table and "trunk" not in roles.given
        if goes_by_length:  # a run that is short may yet go on, so a plan must not buy it again
            signs += [Sign(names, short & has_loss, "running") for names, short in short_of_plan(others).items()]
        is_cut = _borne_out(signs, np.where(state == "finished", loss, np.nan), sizes)
        for sign in signs:
            marked = sign.marked & (state == "finished")
            if (marked & is_cut).any():
                state = np.where(marked & is_cut, sign.state, state)
                columns += sign.columns
            if (kept := marked & ~is_cut).any():
                names = " and ".join(sign.columns)
                notes.append(f"Kept {counted(kept.sum(), 'run')} despite {names}, which the losses do not bear out.")
        if goes_by_length and has_loss.any():
            _refuse_suspects(roles, others, np.where(state == "finished", loss, np.nan), sizes)
    return Endings(state, tuple(dict.fromkeys(columns)), own) if columns else None, notes


def _borne_out(signs: list[Sign], loss: Array, sizes: Sizes) -> Array:
    """Which runs have no loss to lose, or bear a sign and lie clearly above the trend of the rest.

    The signs are also tried together, since the runs that one marks would blur the trend for another.
    """
    each = [sign.marked for sign in signs]
    together = [np.any(each, axis=0)] if len(each) > 1 else []
    is_high = [trends.clear_excess(loss, sizes, marked) > 0 for marked in (*each, *together)]
    return np.any([~np.isfinite(loss), *is_high], axis=0)


def _refuse_suspects(roles: Roles, others: pd.DataFrame, loss: Array, sizes: Sizes) -> None:
    """Refuse runs that weaker signs say may have been cut short, if their losses are clearly high as well."""
    signs = [(f"are marked in column {name!r}", marked) for name, marked in hinted_failures(others).items()]
    signs += behind_the_others(roles, sizes)
    for sign, suspects in signs:
        suspects = suspects & np.isfinite(loss)
        excess = trends.clear_excess(loss, sizes, suspects)
        if excess.any():
            rows = np.flatnonzero(suspects)
            names = roles.could_be("run")
            listed = roles.table[names[0]].iloc[rows] if names else (f"row {row + 1}" for row in rows)
            raise InputError(
                f"{roles.source}: some runs may have been cut short ({abridged(list(map(str, listed)), 5)}). They "
                f"{sign}, and their losses lie up to {np.expm1(excess.max()):.1%} above the other runs' trend. Remove "
                "them, or add a column state that says finished or failed. If they all finished, say "
                f"{how_to_name('state', 'none')}."
            )


def final_losses(loss: Array, endings: Endings, source: str, *, is_needed: bool) -> tuple[Array, list[str]]:
    """The losses, blank for runs that did not finish and infinite for those that diverged; and a note that says so."""
    is_partial = np.isin(endings.state, ["running", "failed"]) & np.isfinite(loss)
    if is_needed and is_partial.any() and is_partial.sum() == np.isfinite(loss).sum():
        raise InputError(
            f"{source}: by column {' and '.join(map(repr, endings.columns))}, no run with a loss has finished. "
            f"Wait for them, or take the losses as they stand with {how_to_name('state', 'none')}."
        )
    notes = [f"Left out the losses of {counted(is_partial.sum(), 'unfinished run')}."] if is_partial.any() else []
    return np.select([is_partial, endings.state == "diverged"], [np.nan, np.inf], loss), notes
