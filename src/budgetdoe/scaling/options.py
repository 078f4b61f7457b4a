"""What the user asked of a fit, and the law that follows from that and the runs. Plans and backtests share it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.columns import Reading, as_runs
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, column, number, unknown
from budgetdoe.scaling import tables
from budgetdoe.scaling.constants import CurveConstants, RecipeConstants, TuningConstants
from budgetdoe.scaling.curves import curve_law
from budgetdoe.scaling.laws import DEFAULT, LAWS, Law, Recipes, as_law
from budgetdoe.scaling.recipes import recipe_law
from budgetdoe.scaling.tuning import tuned_law, winners

MAX_RECIPES = 30
USUAL_GAP = 0.02  # in log loss, between two recipes that are worth a sweep
METHODS = ("bayes", "huber")


@dataclass(frozen=True)
class Options:
    """The arguments of `scaling.fit`. Once `settled`, either `law` or `x` is set."""

    law: Law | None = None
    x: str | None = None
    by: str | None = None
    tune: tuple[str, ...] = ()
    metrics: tuple[tuple[str, float], ...] = ()  # each with its chance
    losses: tuple[str, ...] = ()
    method: str = "bayes"
    fixed: tuple[tuple[str, float], ...] = ()
    prior_scale: float = 1.0
    resamples: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)
        number(self.prior_scale, "prior_scale", above=0)
        if self.method == "huber" and (self.by or self.tune):
            raise InputError("the published fit knows one recipe and no tuned column. Use the default method.")
        if len(set(named := [*self.columns])) < len(named) or {self.by, *self.tune} & {*tables.SETTINGS, "loss"}:
            raise InputError("by and tune must name columns that the law does not use already, and each only once.")
        if self.law is not None and self.x is not None:
            raise InputError("x has a law of its own. Give either x or a law, which names the columns that it uses.")

    @classmethod
    def of(
        cls,
        law: str | Law | None = None,
        *,
        tune: str | Iterable[str] | None = None,
        metric: str | Iterable[str] | None = None,
        chance: Any = None,
        losses: str | Iterable[str] | None = None,
        fixed: Mapping[str, float] | None = None,
        **others: Any,
    ) -> Options:
        """From the arguments as users give them."""
        lists: dict[str, Any] = {
            "tune": _names(tune),
            "metrics": _chances(_names(metric), chance),
            "losses": _names(losses),
        }
        return cls(None if law is None else as_law(law), fixed=tuple((fixed or {}).items()), **lists, **others)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that the user's choices name."""
        return (*(self.law.columns if self.law else ()), *self.tune, *filter(None, [self.x, self.by]))

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The columns of scores and of further losses."""
        return (*dict(self.metrics), *self.losses)

    def table_rules(self, *kept: str) -> dict[str, Any]:
        """How `as_runs` should treat a table for these options. A named law takes the loss as it is."""
        own = [name for name in self.columns if name == self.x or name not in tables.SYMBOLS.values()]
        own.sort(key=lambda name: name != self.x)  # the amount comes first
        any_units = self.x is not None or (self.law is not None and self.law.guess is not None)
        return {"keep": [*own, *self.outcomes, *kept, *(["loss"] if self.law else [])], "any_units": any_units}

    def read(self, rows: Any, columns: Mapping[str, str] | None) -> tuple[pd.DataFrame, Reading, Options]:
        """A checked table of results, how it was read, and these options settled for it."""
        table, reading = as_runs(rows, columns, required=() if self.outcomes else ("loss",), **self.table_rules())
        table = tables.as_table(table, "runs")
        settled = self.settled(table, reading)
        return table, settled.amended(reading), settled

    def amended(self, reading: Reading) -> Reading:
        """The reading, with the amount no longer called ignored: one that nobody named is found only afterwards."""
        return replace(reading, ignored=tuple(name for name in reading.ignored if name != self.x))

    def settled(self, table: pd.DataFrame, reading: Reading, unused: Sequence[str] = ()) -> Options:
        """With the law or the amount that this table calls for, unless the user has named one or it is `unused`."""
        if self.law is not None or self.x is not None:
            return self
        if "params" in table and "tokens" in table:
            return replace(self, law=LAWS["perplexity" if reading.is_perplexity else self._two_term_law(table)])
        if "flops" in table and (tables.numbers(table, "flops") > tables.LEAST_FLOPS).any():
            return replace(self, law=LAWS["power"])
        return replace(
            self, x=_only_amount(table.drop(columns=[*unused, *self.columns, *self.outcomes], errors="ignore"))
        )

    def _two_term_law(self, table: pd.DataFrame) -> str:
        if (
            "unique_tokens" in table
            and (tables.numbers(table, "unique_tokens") < tables.numbers(table, "tokens")).any()
        ):
            return "data_constrained"
        if self.method == "huber":
            return "chinchilla"
        # Whoever fixes a floor or an exponent means those of a law without a tilt.
        return "coupled" if self.fixed and "gamma" not in dict(self.fixed) else DEFAULT

    def law_for(self, table: pd.DataFrame, done: Array | None = None, gap: float = USUAL_GAP) -> Law:
        """The law for the runs of this table that are `done`; or without that, for runs yet to be made.

        Before any run, recipes are expected to differ by `gap`.
        """
        log_loss = None if done is None else np.log(tables.numbers(table, "loss")[done])
        law = self.law
        if law is None:
            assert self.x is not None
            law = curve_law(self.x, tables.read(table, [self.x], done)[self.x], log_loss, CurveConstants())
        law = law.fix(**dict(self.fixed)).over(law.read(table, done))
        if self.by:
            recipes = _recipes(column(table, self.by) if done is None else column(table, self.by)[done])
            by_recipe = replace(law, recipes=recipes)
            columns, losses = by_recipe.read(table, done), log_loss
            if self.tune and log_loss is not None:  # only runs near their best settings show the gaps
                rows = winners(by_recipe, columns, log_loss)
                columns, losses = tables.take(columns, rows), log_loss[rows]
            law = recipe_law(law, recipes, columns, losses, RecipeConstants(), gap)
        if self.tune:
            columns = law.read(table, done) | tables.read(table, self.tune, done)
            law = tuned_law(law, self.tune, columns, log_loss, TuningConstants())
        return law


def _names(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return () if given is None else (given,) if isinstance(given, str) else tuple(given)


def _chances(metrics: tuple[str, ...], chance: Any) -> tuple[tuple[str, float], ...]:
    if not metrics and chance is None:
        return ()
    if chance is None or not metrics:
        raise InputError("metric and chance go together. Name a score's column, and give a guesser's score, or 0.")
    values = [chance.get(name) for name in metrics] if isinstance(chance, Mapping) else np.ravel(chance).tolist()
    if None in values or len(values) not in (1, len(metrics)):
        raise InputError(f"give one chance, or one for each of {', '.join(metrics)}.")
    values *= len(metrics) // len(values)
    return tuple((name, number(value, f"the chance of {name}")) for name, value in zip(metrics, values, strict=True))


def _recipes(cells: pd.Series) -> Recipes:
    labels = sorted(set(tables.labels(cells)))
    if all(label.isdecimal() for label in labels):
        labels.sort(key=int)
    if "" in labels:
        raise InputError(f"a run has a blank {cells.name}. Say which it is, or remove the run.")
    if not 2 <= len(labels) <= MAX_RECIPES:
        raise InputError(
            f"the runs have {len(labels):,} of {cells.name}, and by needs 2 to {MAX_RECIPES}. Check that column, "
            "wait for the other recipe's runs, or leave by out."
        )
    return Recipes(str(cells.name), tuple(labels))


def _only_amount(table: pd.DataFrame) -> str:
    """The one column that could be what the loss falls with."""
    amounts = [name for name in tables.SETTINGS if name in table]
    if not amounts:
        numeric = table.drop(columns=["loss", "seed"], errors="ignore").select_dtypes("number")
        amounts = [
            name for name, values in numeric.items() if values.nunique() >= min(2, len(values)) and values.min() > 0
        ]
    if len(amounts) != 1:
        found = f"could be any of {', '.join(map(str, amounts))}" if amounts else "is in no column"
        raise InputError(
            f"the amount that the loss falls with {found}. Name it with x (--x), or give flops, or params and tokens."
        )
    return amounts[0]
