"""Rank runs by their learning curves so far, and say which to continue."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, abridged, number, unknown, whole
from budgetdoe.selection import stopping
from budgetdoe.selection.curves import SCORES, Curves

STUB = 0.1  # a run shorter than this share of the median does not drag the comparison back to its own last step
WEAK = 0.3  # a backtest correlation below this earns a warning
SHOWN = 20
TITLES = {
    "sum": "the sum of training losses",
    "last": "the latest training loss",
    "discounted": "the discounted sum of training losses",
    "validation": "validation loss",
}


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Runs in order of promise, from `rank_runs`.

    Attributes:
        table: A row for each run, best first, with its scores and any action.
        score: The score that ranks them.
        step: The step at which they are compared.
        spent: The steps that the actions take, or None if there are no actions.
        backtest: `backtest_ranking` on the runs that have finished, or None if there are too few.
        notes: Warnings about the ranking, as sentences.

    Examples:
        >>> curves = bd.grid(run=[1, 2], step=[1, 2, 3]).eval("train_loss = run + 1 / step")  # simulated
        >>> summary = bd.selection.rank_runs(curves, keep=1, horizon=10).summary()
        >>> summary["score"], summary["spent"]
        ('last', 7.0)
    """

    table: pd.DataFrame
    score: str
    step: float
    spent: float | None
    backtest: pd.DataFrame | None
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Everything about the ranking, for `files.write_json`.

        Returns:
            A dictionary of the attributes, with the table as `runs`.
        """
        basis = {"score": self.score, "step": self.step, "spent": self.spent}
        return {**basis, "runs": self.table, "backtest": self.backtest, "notes": self.notes}

    def __repr__(self) -> str:
        table, formats = self.table, {"index": False, "na_rep": "-", "float_format": "{:.6g}".format}
        shown = max(SHOWN, 1 + np.flatnonzero(table.get("action") == "continue").max(initial=0))
        parts = [f"{len(table)} run{'s' * (len(table) > 1)}, ranked by {TITLES[self.score]} at step {self.step:.10g}."]
        parts.append(table.head(shown).astype({"rank": float}).to_string(**formats))
        if len(table) > shown:
            parts[-1] += f"\n... and {len(table) - shown} more"
        if "action" in table:
            actions = table["action"].value_counts(sort=False)
            counts = ", ".join(f"{action} {count}" for action, count in actions.items())
            parts.append(f"Runs: {counts}." + ("" if self.spent is None else f" That takes {self.spent:.10g} steps."))
        if self.backtest is not None:
            percent = {"fraction": "{:.0%}".format, "saved": "{:.0%}".format, "spearman": "{:.2f}".format}
            parts.append(
                "Backtest on the finished runs. Regret is how much worse the best kept run ends than the best of all.\n"
                + self.backtest.to_string(formatters=percent, **formats)
            )
        return "\n\n".join([*parts, "\n".join(f"Note: {note}" for note in self.notes)]).rstrip()


def rank_runs(
    curves: pd.DataFrame,
    *,
    score: str | None = None,
    at: float | None = None,
    budget: float | None = None,
    keep: int | None = None,
    horizon: float | None = None,
    decay: float = 0.9,
) -> Ranking:
    """Rank runs by their learning curves, and say which to continue. A run that ends in NaN or infinity has diverged.

    Args:
        curves: A table of `run`, `step`, and `train_loss`, `val_loss` or both.
        score: "validation", "last", "sum" or "discounted". The default is "validation" if every run has it, else
            "last". A training score that you ask for is kept, with a note if validation loss disagrees.
        at: The step to compare at, by default the last that the runs share. If all have finished, the choice is
            replayed from there.
        budget: Further steps to spend in all. Runs continue, best first, until one does not fit.
        keep: The most runs to continue.
        horizon: The step at which a run finishes, by default that of the longest. Within 2% counts as finished.
        decay: The weight of a loss falls by this factor for each logged step of its age, under "discounted".

    Returns:
        A `Ranking`.

    Examples:
        >>> import pandas as pd
        >>> curves = pd.DataFrame({"run": list("aaabbb"), "step": [1, 2, 3] * 2, "val_loss": [4, 3, 2.4, 4, 3, 2.1]})
        >>> bd.selection.rank_runs(curves, keep=1, horizon=10).table[["run", "validation", "action"]]
          run  validation    action
        0   b         2.1  continue
        1   a         2.4      stop
    """
    if score is not None and score not in SCORES:
        raise unknown("score", score, SCORES)
    parsed = Curves.of(curves)
    end = parsed.lengths.max() if horizon is None else number(horizon, "horizon", above=0)
    keep = None if keep is None else whole(keep, "keep")
    step = _common_step(parsed, at)
    ranked = ~parsed.diverged & (parsed.lengths >= step)
    scores = parsed.scores(step, ranked, decay)
    score, notes = _choose(scores[ranked], score, keep, step)

    status = np.select([parsed.diverged, scores[score].isna()], ["diverged", "too early"], "ranked")
    facts = pd.DataFrame({"rank": scores[score].rank(method="min"), "status": status, "steps": parsed.lengths})
    table = facts.join(scores.dropna(axis=1, how="all")).reset_index().astype({"rank": "Int64"})
    table = table.sort_values(["rank", "status"], ascending=[True, False], kind="stable", ignore_index=True)
    for kind, reason in (("diverged", "ended in NaN or infinity"), ("too early", f"no score at step {step:.10g}")):
        if names := [str(run) for run in table["run"][table["status"] == kind]]:
            notes.append(f"not ranked, {reason} ({len(names)}): {abridged(names, 8)}")

    spent = None
    if budget is not None or keep is not None:
        known = horizon is not None or budget is not None
        costs = _costs(table, step, end, notes, assumed=horizon is None) if known else np.ones(len(table))
        table["action"] = _actions(table, costs, math.inf if budget is None else budget, keep)
        spent = float(costs[table["action"] == "continue"].sum()) if known else None
    return Ranking(table, score, step, spent, _backtest(parsed, end, score, step, decay, notes), tuple(notes))


def _common_step(curves: Curves, at: float | None) -> float:
    lengths = curves.lengths[~curves.diverged]
    if not len(lengths):
        raise InputError("every run ends in a loss that is blank, NaN or infinite, so none can be ranked.")
    if at is None:
        return float(lengths[lengths >= STUB * np.median(lengths)].min())
    if (step := number(at, "at")) > lengths.max():
        raise InputError(f"no run has reached step {step:.10g}. Rank at {lengths.max():.10g} or before.")
    return step


def _choose(scores: pd.DataFrame, wanted: str | None, keep: int | None, step: float) -> tuple[str, list[str]]:
    """The score to rank by, and why if it is not the one expected."""
    counts = scores.count()
    score = wanted or ("validation" if counts["validation"] >= counts["last"] else "last")
    if not counts[score]:
        raise InputError(
            f"no run has logged {TITLES[score]} by step {step:.10g}. Choose a later step or another score."
        )
    if score == "validation":
        return score, []
    both = scores[[score, "validation"]].dropna()
    leaders = min(keep or math.ceil(stopping.KEPT_SHARE * len(both)), len(both) // 2)
    agreed = (both["validation"].rank(method="min")[both[score].nsmallest(leaders).index] <= leaders).sum()
    if 2 * agreed < leaders:
        verdict = "so this ranking may reward overfitting" if wanted else "so it decides"
        return wanted or "validation", [
            f"validation loss contradicts training loss, {verdict}: of the best {leaders} by {TITLES[score]}, "
            f"it has {agreed} among its own best {leaders}."
        ]
    blind = "without validation loss, overfitting cannot be seen: the runs that train fastest may test worst."
    return score, [] if counts["validation"] else [blind]


def _costs(table: pd.DataFrame, step: float, end: float, notes: list[str], *, assumed: bool) -> Array:
    """The steps that each run needs to finish."""
    lengths, ranked = table["steps"].to_numpy(), table["status"] == "ranked"
    if assumed:
        notes.append(
            f"runs are taken to finish at step {end:.10g}, as far as any has got. Give a horizon if they go on."
        )
    if (lengths[ranked] < stopping.FINISHED * end).any():
        return np.where(lengths < stopping.FINISHED * end, end - lengths, 0)
    if step >= stopping.FINISHED * end:
        raise InputError(
            f"the runs have all reached step {end:.10g}, so there is nothing to spend on. Give the step at which "
            "they finish (--horizon), or an earlier one at which to replay the choice (--at)."
        )
    notes.append(f"the runs have all finished, so this replays the choice as it stood at step {step:.10g}.")
    return np.full(len(table), end - step)


def _actions(table: pd.DataFrame, costs: Array, budget: float, keep: int | None) -> Array:
    """Continue the unfinished runs, best first, until one does not fit."""
    waiting = (table["status"] == "ranked").to_numpy() & (costs > 0)
    limit = budget if budget == math.inf else number(budget, "budget", at_least=0)
    fits = ((costs * waiting).cumsum() <= limit) & (waiting.cumsum() <= (len(table) if keep is None else keep))
    cases = [waiting & fits, waiting | (table["status"] == "diverged"), costs == 0]
    return np.select(cases, ["continue", "stop", "finished"], "undecided")


def _backtest(
    curves: Curves, end: float, score: str, step: float, decay: float, notes: list[str]
) -> pd.DataFrame | None:
    final = stopping.final_losses(curves, end)
    if np.isfinite(final).sum() < stopping.FEWEST_RUNS:
        return None
    scores = curves.scores(step, np.isfinite(final), decay)[score]
    # Hopeless runs are easy to place, and would hide a failure among the contenders.
    contenders = scores.dropna().nsmallest(max(scores.count() // 2, 2 * stopping.FEWEST_RUNS))
    if (correlation := stopping.spearman(contenders, pd.Series(final, curves.runs))) < WEAK:
        notes.append(
            f"among its best {len(contenders)} finished runs, this ranking has a rank correlation of only "
            f"{correlation:.2f} with the final loss. Train further before stopping any."
        )
    table = stopping.replay(curves, final, end, np.array(stopping.FRACTIONS), stopping.KEPT_SHARE, decay)
    return table if len(table) else None
