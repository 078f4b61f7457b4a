"""Which runs did not finish. What a table says plainly is acted on; what it only suggests is put to the user."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.columns import trends
from budgetdoe.columns.names import how_to_name
from budgetdoe.columns.progress import behind_the_others, short_of_plan
from budgetdoe.columns.reading import counted
from budgetdoe.columns.roles import Roles
from budgetdoe.columns.states import hinted_failures, reported_failures, states
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, abridged


class Endings(NamedTuple):
    """Each run's `state`, and the `columns` that gave it. One of them may be the table's `own` column of states."""

    state: Array
    columns: tuple[str, ...]
    own: str | None


def find_endings(roles: Roles, values: dict[str, Array], *, is_new: bool) -> Endings | None:
    """How the runs ended, if any column says. `values` are their sizes and losses, as far as they are known.

    Only the column of states counts if the user has named it, or if the table is not new but was read before.
    """
    table = roles.table
    has_loss = ~np.isnan(values.get("loss", np.full(len(table), np.nan)))
    status = roles.find("state")
    stated = states(table[status.column], roles.source) if status else None
    own = status.column if status and stated is not None else None
    state = np.full(len(table), "finished") if stated is None else stated
    state = np.where(state == "planned", np.where(has_loss, "finished", "running"), state)
    columns = [own] if own else []
    if is_new and "state" not in roles.given:
        others = table[[name for name in roles.free if name != own]]
        verdicts: list[tuple[str, tuple[str, ...], Array]] = [
            ("failed", (name,), marked) for name, marked in reported_failures(others, roles.source).items()
        ]
        # A state is a better witness than a length, and the checkpoints of a trunk are short on purpose.
        goes_by_length = own is None and "trunk" not in table and "trunk" not in roles.given
        if goes_by_length:  # a run that is short may yet go on, so a plan must not buy it again
            verdicts += [("running", names, short & has_loss) for names, short in short_of_plan(others).items()]
        for verdict, names, marked in verdicts:
            if (marked := marked & (state == "finished")).any():
                state = np.where(marked, verdict, state)
                columns += names
        if goes_by_length and has_loss.any():
            _refuse_suspects(roles, others, values, is_finished=state == "finished")
    return Endings(state, tuple(dict.fromkeys(columns)), own) if columns else None


def _refuse_suspects(roles: Roles, others: pd.DataFrame, values: dict[str, Array], *, is_finished: Array) -> None:
    """Refuse runs that may have been cut short, if their losses are too high for their scale as well."""
    sizes = {role: each for role, each in values.items() if role != "loss"}
    loss = np.where(is_finished, values["loss"], np.nan)
    signs = [(f"are marked in column {name!r}", marked) for name, marked in hinted_failures(others).items()]
    signs += behind_the_others(roles, sizes)
    for sign, suspects in signs:
        suspects = suspects & np.isfinite(loss)
        excess = trends.clear_excess(loss, sizes, suspects)
        if excess.any() and (excess[suspects] > 0).mean() >= 0.5:  # else the sign means something else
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
