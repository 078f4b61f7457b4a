"""A fitted law, and the questions it answers with intervals."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.columns import Reading
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, cases_of, check_size, number, positive, unknown, whole
from budgetdoe.scaling import contrasts, display, tables
from budgetdoe.scaling.allocation import Limits
from budgetdoe.scaling.choosing import WITHIN, Posterior
from budgetdoe.scaling.costs import Cost
from budgetdoe.scaling.free import Ranges
from budgetdoe.scaling.inference import MISFIT_FEATURES
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.mixture import Moments
from budgetdoe.scaling.options import Options
from budgetdoe.scaling.questions import Questions
from budgetdoe.scaling.reaching import amount_for

BLOCK = 256  # rows forecast at once
MAX_DRAWN_RUNS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `scaling.fit`: a fitted law that answers questions with intervals.

    Attributes:
        table: The runs that were given, each with its `status` and `weight`.
        notes: What the runs cannot say.
        log_evidence: The log density of the finished runs' log losses. A Huber fit has none.
        objective: The summed Huber loss, which only a Huber fit has.
        reading: Which column was taken for what.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> fitted = bd.scaling.fit(runs)
        >>> fitted.law.name, list(fitted.parameters)
        ('tilted', ['E', 'A', 'B', 'alpha', 'beta', 'k', 'gamma'])
        >>> list(fitted.runs.columns), len(fitted.set_aside)
        (['params', 'tokens', 'flops', 'loss', 'status', 'weight', 'fitted', 'residual'], 2)
        >>> fitted.summary()["runs_used"], fitted.describe().splitlines()[1]
        (33, 'runs: 33 used, 1 diverged, 1 unfinished')
    """

    posterior: Posterior
    table: pd.DataFrame
    options: Options
    notes: tuple[str, ...] = ()
    log_evidence: float | None = None
    objective: float | None = None
    reading: Reading | None = None

    def read_as(self, reading: Reading) -> Fit:
        """The same fit, with the record of how its table was read."""
        return replace(self, reading=reading, notes=(*reading.warnings, *self.notes))

    @property
    def law(self) -> Law:
        """The `Law` that was fitted."""
        return self.posterior.law

    @property
    def method(self) -> str:
        return self.options.method

    @cached_property
    def questions(self) -> Questions:
        return Questions(
            self.posterior, self.table[self.table["weight"] > 0], self.table[self.table["status"] == "diverged"]
        )

    @property
    def parameters(self) -> dict[str, float]:
        """The estimate of each parameter, by name."""
        values = self.law.natural(self.posterior.estimate).tolist()
        return dict(zip(self.law.parameters, values, strict=True)) | dict(self.law.fixed)

    def intervals(self, level: float = 0.9) -> pd.DataFrame:
        """The law's parameters with their intervals.

        Args:
            level: The probability of each interval.

        Returns:
            A table with a row for each parameter: `estimate`, `lower` and `upper`.

        Examples:
            >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
            >>> bd.scaling.fit(runs).intervals().loc["alpha"].round(1).to_dict()
            {'estimate': 0.3, 'lower': 0.2, 'upper': 0.4}
        """
        held = self.posterior.combinations(np.eye(len(self.law.parameters))).interval(level)
        held[1:] = held.min(axis=0), held.max(axis=0)  # the estimate is of one prior, and the interval of them all
        return pd.DataFrame(self.law.natural(held).T, list(self.law.parameters), ["estimate", "lower", "upper"])

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Every given run with its `status` and `weight`, its `fitted` loss, and the `residual` in log loss."""
        done = tables.finished(self.table)
        fitted = np.full(len(done), np.nan)
        fitted[done] = np.exp(np.hstack([moments.centre for moments in self._moments(self.table[done])]))
        return self.table.assign(fitted=fitted, residual=np.log(tables.numbers(self.table, "loss") / fitted))

    @property
    def set_aside(self) -> pd.DataFrame:
        """The runs that were unfinished, diverged, or given little weight as outliers."""
        return self.table[self.table["status"] != "used"]

    def predict(self, table: Any, level: float = 0.9) -> pd.DataFrame:
        """The table with the `loss` forecast for each row, and `lower` and `upper` for the loss of one such run.

        Args:
            table: The runs to forecast. Rows that give `flops` and no size are taken at the best size, and tuned
                columns that they leave out at their best values. Rows that name no recipe are forecast for each.
            level: The probability of the interval.

        Returns:
            A new table.

        Examples:
            >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
            >>> fitted = bd.scaling.fit(runs)
            >>> fitted.predict({"flops": [1e22, 1e23]})["loss"].round(1).tolist()
            [2.2, 2.1]
        """
        table = self.questions.complete(table)
        with np.errstate(over="ignore"):
            loss, lower, upper = np.exp(np.hstack([moments.interval(level) for moments in self._moments(table)]))
        return table.assign(loss=loss, lower=lower, upper=upper)

    def draws(self, table: Any, count: int = 1000, *, noise: bool = False, seed: int = 0) -> Array:
        """Joint draws of the loss at several runs, for questions that no other method answers.

        Args:
            table: The runs, as for `predict`.
            count: How many draws to make.
            noise: Whether each draw is the loss of one new run. Otherwise it is that of the smooth surface.
            seed: It fixes the draws.

        Returns:
            An array with a row for each draw, and a column for each row that `predict` would give.

        Examples:
            >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
            >>> draws = bd.scaling.fit(runs).draws([(1e9, 2e10), (7e9, 2e12)])
            >>> draws.shape, float((draws[:, 1] < draws[:, 0]).mean())
            ((1000, 2), 1.0)
        """
        table, count = self.questions.complete(table), whole(count, "count", at_least=1)
        if len(table) > MAX_DRAWN_RUNS:
            raise InputError(
                f"{len(table):,} runs are past the limit of {MAX_DRAWN_RUNS:,} for joint draws. Give fewer."
            )
        check_size(count, max(len(table), MISFIT_FEATURES), "the draws", "Ask for fewer")
        return np.exp(self.posterior.draws(self.law.read(table), count, whole(seed, "seed"), smooth=not noise))

    def optimal(
        self,
        flops: ArrayLike,
        level: float = 0.9,
        *,
        unique_tokens: float | None = None,
        max_params: float | None = None,
        max_tokens: float | None = None,
        served_tokens: float = 0.0,
        cost: Cost = "flops",
        given: Mapping[str, Any] | None = None,
        ranges: Ranges | None = None,
        within: float = WITHIN,
    ) -> pd.DataFrame:
        """At each budget: the best params and tokens within these limits, and the loss there.

        The budget pays for training and for `served_tokens`, in FLOPs or in the unit of `cost`, a formula or a function
        of the table. The law's other columns are `given`, or else chosen too, within `ranges` or those of the runs.
        For each choice, NAME_lower and NAME_upper bound the best value (0 and infinity are open ends), and from
        NAME_from to NAME_to the expected loss is `within` this share of the best.

        Args:
            flops: One budget, or several.
            level: The probability of the intervals.
            unique_tokens: The data that exists.
            max_params: The largest model.
            max_tokens: The longest run.
            served_tokens: Tokens to be served, each at a third of the cost of training on one.
            cost: What a run costs, if not its FLOPs.
            given: Values at which to hold other columns of the law.
            ranges: The (low, high) within which to seek each of the rest.
            within: The share of the best loss that counts as nearly as good.

        Returns:
            A table with a row for each budget.

        Examples:
            >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
            >>> best = bd.scaling.fit(runs).optimal(1e23, max_params=7e9)
            >>> print(f"{best.params[0]:.2g} parameters on {best.tokens[0]:.2g} tokens")
            7e+09 parameters on 2.4e+12 tokens
        """
        limits, budgets = (
            Limits(max_params, max_tokens, served_tokens, cost),
            positive(cases_of(flops, "flops"), "flops"),
        )
        if cost == "flops":
            self.questions.check_units(budgets)
        given = dict(given or {})
        for name in given.keys() - set(self.law.inputs) | given.keys() & set(tables.SETTINGS):
            raise unknown("column to hold", name, set(self.law.inputs) - set(tables.SETTINGS))
        if unique_tokens is not None:
            given["unique_tokens"] = number(unique_tokens, "unique_tokens", above=0)
        asked, found = self.questions.each_recipe(pd.DataFrame({"budget": budgets, **given})), []
        for budget, row in zip(asked["budget"], self.questions.given(asked), strict=True):
            allocation = self.questions.allocation(row, limits, ranges)
            if budget == budgets[0]:  # whether a best size exists does not depend on the budget
                allocation.check_trade_off(self.questions.columns, np.log(tables.numbers(self.questions.runs, "loss")))
            found.append(allocation.optimum(budget, level, within))
        if limits == Limits() and unique_tokens is None:
            return self._with_loss(
                asked.drop(columns="budget"), pd.DataFrame(found).assign(flops=asked["budget"]), level
            )
        return self._with_loss(
            asked,
            pd.DataFrame(found).assign(**{name: [each] * len(found) for name, each in limits.columns.items()}),
            level,
        )

    def best(
        self, at: Any = None, level: float = 0.9, *, ranges: Ranges | None = None, within: float = WITHIN
    ) -> pd.DataFrame:
        """Choose the values of the tuned columns, or of a law's other columns, for given runs.

        Args:
            at: The runs. Each column that they leave out is chosen.
            level: The probability of the intervals.
            ranges: The (low, high) within which to seek a column's best value.
            within: The share of the best loss that counts as nearly as good.

        Returns:
            The runs with the chosen values, their ranges as in `optimal`, and the loss there.

        Examples:
            >>> import numpy as np, pandas as pd
            >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
            >>> runs = runs.merge(pd.DataFrame({"lr": [1e-3, 2e-3, 4e-3, 8e-3]}), how="cross")
            >>> runs["loss"] *= 1 + 0.005 * np.log(runs.lr / 3e-3) ** 2
            >>> bd.scaling.fit(runs, tune="lr").best((7e9, 1.4e11))["lr"].round(3).tolist()
            [0.003]
        """
        asked, found = self.questions.table(pd.DataFrame(index=[0]) if at is None else at), []
        if "flops" in asked and "params" not in asked and self.law.has_sizes:
            asked = asked.join(self.questions.complete(asked)[["params", "tokens"]])
        for row in self.questions.given(asked):
            choice, names = self.questions.choice(row, ranges), list(self.questions.free(row, ranges).ranges)
            found.append({name: float(choice.best[name][0]) for name in names})
            for name in names:
                found[-1] |= choice.ranges(name, level, within)
        return self._with_loss(asked, pd.DataFrame(found, asked.index), level)

    def contrast(self, at: Any, new: Any, old: Any, level: float = 0.9) -> pd.DataFrame:
        """Compare two recipes at a larger scale.

        Args:
            at: The runs at which to compare them. Rows that give only `flops` take each recipe at its own best size,
                and tuned columns that are left out are at each recipe's own best values.
            new: One recipe.
            old: The recipe that it is set against.
            level: The probability of the intervals.

        Returns:
            The runs with more columns. `difference` is new's log loss less old's, with `lower` and `upper` for one run
            of each. `chance` is that new is truly better. Old needs `multiplier` times the compute to match new. The
            two are equal at the compute `crossover`, which is blank if none is expected.

        Examples:
            >>> import pandas as pd
            >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
            >>> old = runs.assign(recipe="A")
            >>> new = old.assign(recipe="B", loss=0.98 * old.loss)
            >>> found = bd.scaling.fit(pd.concat([old, new]), by="recipe").contrast((7e9, 1.4e11), "B", "A")
            >>> found[["difference", "chance"]].round(2).to_dict("records")
            [{'difference': -0.02, 'chance': 1.0}]
        """
        return contrasts.contrast(self.questions, at, new, old, level)

    def compute_for(self, loss: ArrayLike, level: float = 0.9) -> pd.DataFrame:
        """Find the compute, at the best size, that reaches a loss. For a fit against one amount, find that amount.

        Args:
            loss: One loss, or several.
            level: The probability of the intervals.

        Returns:
            A table with `flops` or the amount, and `lower` and `upper`. Infinite means out of reach.

        Examples:
            >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
            >>> needed = bd.scaling.fit(runs).compute_for(2.5)
            >>> print(f"{needed.flops[0]:.0e}")
            3e+20
        """
        return amount_for(self.questions, self.predict, loss, level)

    def summary(self, level: float = 0.9) -> dict[str, Any]:
        """The fit as plain data.

        Args:
            level: The probability of the parameters' intervals.

        Returns:
            A dictionary that JSON can hold. Each run that was set aside has its `row`, counted from 0.
        """
        aside = self.table.reset_index(drop=True)[(self.table["status"] != "used").to_numpy()]
        return {
            "law": self.law.name,
            "formula": self.law.formula,
            "method": self.method,
            "level": level,
            "parameters": self.parameters,
            "intervals": self.intervals(level).to_dict("index"),
            "runs_used": len(self.questions.runs),
            "set_aside": aside.assign(row=aside.index).to_dict("records"),
            "log_evidence": self.log_evidence,
            "objective": self.objective,
            "notes": list(self.notes),
        }

    @property
    def tally(self) -> str:
        """How many runs have each status."""
        return ", ".join(f"{count} {status}" for status, count in self.table["status"].value_counts().items())

    def describe(self, level: float = 0.9, answers: tuple[str, ...] = ()) -> str:
        """The fit as text.

        Args:
            level: The probability of the parameters' intervals.
            answers: Paragraphs to put before the parameters.

        Returns:
            What printing the fit shows.
        """
        parts = [
            f"loss = {self.law.formula}   ({self.law.name} law, {self.method} fit)\nruns: {self.tally}",
            *answers,
            *self.notes,
            f"Parameters ({level:.0%} intervals)\n{display.text(self.intervals(level), index=True)}",
            *([self.law.bowl.remark] if self.law.bowl else []),
        ]
        if len(self.set_aside):
            shown = self.law.runs(self.set_aside, "loss", "status")
            parts.append(f"Set aside\n{display.text(shown, index=True)}")
        return "\n\n".join(parts)

    def __str__(self) -> str:
        return self.describe()

    __repr__ = __str__

    def _with_loss(self, asked: pd.DataFrame, found: pd.DataFrame, level: float) -> pd.DataFrame:
        """What was asked, what was chosen, the loss there, and then the ranges."""
        chosen = [name for name in found if name in (*tables.SETTINGS, *self.law.inputs)]
        best = self.predict(asked.assign(**found[chosen].to_dict("list")), level)
        return best.assign(**found.drop(columns=chosen).to_dict("list"))

    def _moments(self, table: pd.DataFrame) -> Iterator[Moments]:
        columns = self.law.read(table)
        for start in range(0, len(table), BLOCK):
            yield self.posterior.forecast(tables.take(columns, slice(start, start + BLOCK)))
