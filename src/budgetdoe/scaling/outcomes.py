"""Several outcomes of the same runs: the loss, further losses, and benchmark scores, which follow from the loss."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.columns import Reading
from budgetdoe.inputs import Array, check_size, whole
from budgetdoe.scaling import tables
from budgetdoe.scaling.forecast import BLOCK, Fit
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.options import Options
from budgetdoe.scaling.scores import CURVE_POINTS, Score
from budgetdoe.scaling.tables import Compute

NODES = 15  # equally likely values of the loss, which carry its uncertainty to a score


def usual_log_loss(law: Law, table: pd.DataFrame) -> Array:
    """What stands in for the loss of runs that have none: that of the law before any run."""
    return law.function(law.prior()[0], law.read(table))[0]


def recipe_codes(law: Law, table: pd.DataFrame) -> Array:
    return law.recipe_codes(law.settings(table))


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """The result of `scaling.fit` with `metric` or `losses`.

    Attributes:
        table: The runs that were given.
        fits: A `Fit` for each loss, by its column.
        scores: The S-curve of each metric. They follow the first loss, or without one the loss of a usual law.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> runs["quiz"] = 0.25 + 0.6 / (1 + (runs.loss / 2.6) ** 8)
        >>> fitted = bd.scaling.fit(runs, metric="quiz", chance=0.25)
        >>> fitted.predict((7e9, 2e12))[["loss", "quiz"]].round(1).to_dict("records")
        [{'loss': 2.1, 'quiz': 0.8}]
        >>> fitted.draws((7e9, 2e12))["quiz"].shape
        (1000, 1)
        >>> fitted.summary()["metrics"], fitted.notes
        ({'quiz': {'chance': 0.25, 'at_chance': False}}, ())
        >>> fitted.loss.law.name, fitted.describe().splitlines()[1]
        ('tilted', 'quiz: an S-curve in loss, from 0.25')
    """

    table: pd.DataFrame
    options: Options
    fits: Mapping[str, Fit]
    scores: Mapping[str, Score]
    stand_in: Law | None = None
    reading: Reading | None = None

    @property
    def loss(self) -> Fit | None:
        """The fit of the loss that the scores follow, which answers `optimal` and the other questions."""
        return next(iter(self.fits.values()), None)

    @property
    def law(self) -> Law:
        law = self.stand_in if self.loss is None else self.loss.law
        assert law is not None
        return law

    @property
    def notes(self) -> tuple[str, ...]:
        """What the runs cannot say."""
        of_scores = (note for score in self.scores.values() for note in score.notes)
        of_losses = (f"{name}: {note}" for name, fitted in self.fits.items() for note in fitted.notes)
        return (*(self.reading.warnings if self.reading else ()), *of_scores, *of_losses)

    def predict(self, table: Any, level: float = 0.9) -> pd.DataFrame:
        """Forecast every outcome.

        Args:
            table: The runs, as for `Fit.predict`.
            level: The probability of the intervals.

        Returns:
            The table with each outcome under its name, and its interval as NAME_lower and NAME_upper. If one metric was
            asked for, its interval is `lower` and `upper`.
        """
        table = self._runs(table)
        found = {
            name: fitted.predict(table, level)[["loss", "lower", "upper"]].to_numpy().T
            for name, fitted in self.fits.items()
        }
        blocks = [table[start : start + BLOCK] for start in range(0, len(table), BLOCK) if self.scores]
        followed = [(self.log_losses(block), recipe_codes(self.law, block)) for block in blocks]
        for name, score in self.scores.items():
            found[name] = np.hstack([score.interval(*block, level) for block in followed])
        for name, (centre, lower, upper) in found.items():
            prefix = "" if list(self.scores) == [name] else f"{name}_"
            table = table.assign(**{name: centre, f"{prefix}lower": lower, f"{prefix}upper": upper})
        return table

    def draws(self, table: Any, count: int = 1000, *, seed: int = 0) -> dict[str, Array]:
        """Posterior draws of each outcome, without the noise of a run.

        Args:
            table: The runs, as for `predict`.
            count: How many draws to make.
            seed: The seed of the draws.

        Returns:
            For each outcome, a row for each draw and a column for each run. A score follows the loss of the same
            draw. Further losses are drawn independently.
        """
        table = self._runs(table)
        count = whole(count, "count", at_least=1)
        seeds = itertools.count(whole(seed, "seed"))
        drawn = {name: fitted.draws(table, count, seed=next(seeds)) for name, fitted in self.fits.items()}
        check_size(count, max(len(table), CURVE_POINTS), "the draws", "Ask for fewer")
        log_loss = np.log(next(iter(drawn.values()))) if drawn else self.log_losses(table).repeat(count, axis=0)
        recipe = recipe_codes(self.law, table)
        return drawn | {name: score.draws(log_loss, recipe, next(seeds)) for name, score in self.scores.items()}

    def summary(self, level: float = 0.9) -> dict[str, Any]:
        """The fit as plain data.

        Args:
            level: The probability of the parameters' intervals.

        Returns:
            A dictionary with the summary of each loss, and each score's chance.
        """
        losses = {name: fitted.summary(level) for name, fitted in self.fits.items()}
        metrics = {
            name: {"chance": score.chance, "at_chance": bool(score.notes)} for name, score in self.scores.items()
        }
        return {"level": level, "losses": losses, "metrics": metrics, "notes": list(self.notes)}

    def describe(self, level: float = 0.9, answers: tuple[str, ...] = ()) -> str:
        """The fit as text.

        Args:
            level: The probability of any intervals.
            answers: Paragraphs to put before the notes.

        Returns:
            What printing the fit shows.
        """
        through = next(iter(self.fits), "the loss of a usual law")
        lines = [f"{name}: {fitted.law.name} law, {fitted.tally}" for name, fitted in self.fits.items()]
        lines += [f"{name}: an S-curve in {through}, from {score.chance:g}" for name, score in self.scores.items()]
        return "\n\n".join(["\n".join(lines), *answers, *self.notes])

    def __str__(self) -> str:
        return self.describe()

    __repr__ = __str__

    def _runs(self, rows: Any) -> pd.DataFrame:
        if self.loss is not None:
            return self.loss.questions.complete(rows)
        compute = Compute.of(self.table)
        table = tables.as_points(rows, self.law.amount or "flops", compute, "the table to forecast")
        if self.law.has_sizes and "params" not in table and "flops" in table:
            return table.assign(**compute.split(tables.read(table, ["flops"])["flops"]))
        return table

    def log_losses(self, table: pd.DataFrame) -> Array:
        """Rows of equally likely values of the log loss that the scores follow, at these runs."""
        if self.loss is None:
            return usual_log_loss(self.law, table)[None]
        return self.loss.posterior.forecast(self.law.read(table)).quantiles((np.arange(NODES) + 0.5) / NODES)
