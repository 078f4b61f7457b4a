"""A fitted law, and the questions it answers with intervals."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, number, positive
from budgetdoe.scaling import display, misfit, tables
from budgetdoe.scaling.averaging import At, Averaged, Moments
from budgetdoe.scaling.huber import Bootstrap
from budgetdoe.scaling.laws import Law

BLOCK = 256  # rows forecast at once
LOG_RATIOS = np.linspace(math.log(1e-3), math.log(1e6), 84)  # tokens a parameter searched for the optimum
LOG_FLOPS = np.linspace(math.log(1e6), math.log(1e36), 121)  # compute searched for a loss
FARTHEST_DOWN, FARTHEST_UP = 1e6, 1e12  # of a forecast, as factors on the compute of the runs
STEP = 0.05  # half the span, in log tokens a parameter, over which the slope of an isoFLOP curve is taken


def interval(moments: Moments, level: float) -> Array:
    """Rows of centre, lower and upper: the mixture's central interval, by bisection on its distribution function."""
    from scipy.special import ndtr

    if not 0 < number(level, "level") < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level:g}.")
    centre, weights, means, sds = moments
    wanted = np.array([[(1 - level) / 2], [(1 + level) / 2]])
    if not sds.any():
        return np.vstack([centre, np.quantile(means, wanted[:, 0], axis=0)])
    low, high = (means - 8 * sds).min(axis=0), (means + 8 * sds).max(axis=0)
    for _ in range(22):
        middle = (low + high) / 2 + 0 * wanted
        below = weights @ ndtr((middle[:, None] - means) / np.maximum(sds, 1e-100)) < wanted
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.vstack([centre, (low + high) / 2])


def _zero(grid: Array, values: Array, start: int) -> float:
    """Where falling `values` pass zero, searching outward from `start`. It is infinite if they never do."""
    places = np.flatnonzero((values[:-1] > 0) & (values[1:] <= 0))
    ahead = values[start] > 0
    places = places[places >= start] if ahead else places[places < start][::-1]
    if not len(places):
        return math.inf if ahead else -math.inf
    pair = [places[0] + 1, places[0]]
    return float(np.interp(0, values[pair], grid[pair]))


def _best_ratios(slopes: Array) -> list[float]:
    """Where each curve of slopes along an isoFLOP line is zero, near the lowest loss that the first implies."""
    return [_zero(LOG_RATIOS, curve, int(slopes[0].cumsum().argmax())) for curve in slopes]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `scaling.fit`.

    `log_evidence` is the log density of the finished runs' log losses (Bayesian fits), and `objective` the summed
    Huber loss (Huber fits). `notes` say what the runs leave to the prior.
    """

    belief: Averaged | Bootstrap
    table: pd.DataFrame
    spread: Array
    notes: tuple[str, ...] = ()
    log_evidence: float | None = None
    objective: float | None = None

    @property
    def law(self) -> Law:
        return self.belief.law

    def summary(self, level: float = 0.9) -> dict[str, Any]:
        """The fit as plain data. Each run that was set aside has its `row`, counted from 0."""
        aside = self.table.reset_index(drop=True)[(self.table["status"] != "used").to_numpy()]
        return {
            "law": self.law.name,
            "formula": self.law.formula,
            "method": self.method,
            "level": level,
            "parameters": self.parameters,
            "intervals": self.intervals(level).to_dict("index"),
            "runs_used": int((self.table["weight"] > 0).sum()),
            "set_aside": aside.assign(row=aside.index).to_dict("records"),
            "log_evidence": self.log_evidence,
            "objective": self.objective,
            "notes": list(self.notes),
        }

    def describe(self, level: float = 0.9) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.table["status"].value_counts().items())
        parts = [
            f"loss = {self.law.formula}   ({self.law.name} law, {self.method} fit)\nruns: {counts}",
            f"Parameters ({level:.0%} intervals)\n{display.text(self.intervals(level), index=True)}",
        ]
        if len(self.set_aside):
            shown = self.set_aside.filter(list(dict.fromkeys([*self.law.columns, "loss", "status"])))
            parts.append(f"Set aside\n{display.text(shown, index=True)}")
        return "\n\n".join([*parts, *self.notes])

    def __str__(self) -> str:
        return self.describe()

    __repr__ = __str__

    @property
    def method(self) -> str:
        return "bayes" if isinstance(self.belief, Averaged) else "huber"

    @property
    def parameters(self) -> dict[str, float]:
        values = self.law.natural(self.belief.estimate).tolist()
        return dict(zip(self.law.parameters, values, strict=True)) | dict(self.law.fixed)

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

    def intervals(self, level: float = 0.9) -> pd.DataFrame:
        """Each parameter's estimate, lower and upper."""
        held = interval(self.belief.combinations(np.eye(len(self.law.parameters))), level)
        return pd.DataFrame(self.law.natural(held).T, list(self.law.parameters), ["estimate", "lower", "upper"])

    def predict(self, table: Any, level: float = 0.9) -> pd.DataFrame:
        """The table with the `loss` forecast for each row, and `lower` and `upper` for the loss of one such run.

        Rows that give only `flops` are taken at the compute-optimal size.
        """
        table = tables.as_table(table, "the table to forecast")
        self._check_units(table)
        return self._forecast(table, level)

    def _forecast(self, table: pd.DataFrame, level: float) -> pd.DataFrame:
        if self.law.splits_compute and "flops" in table and "params" not in table:
            best = self._frontier(tables.read(table, ["flops"])["flops"])
            table = table.assign(params=best["params"], tokens=best["tokens"])
        with np.errstate(over="ignore"):
            loss, lower, upper = np.exp(np.hstack([interval(moments, level) for moments in self._moments(table)]))
        return table.assign(loss=loss, lower=lower, upper=upper)

    def optimal(self, flops: ArrayLike, level: float = 0.9) -> pd.DataFrame:
        """At each budget: the best params and tokens with their intervals, and the loss there.

        The interval holds the sizes at which the isoFLOP curve could be flat. An end of 0 or infinity is open.
        """
        if not self.law.splits_compute:
            raise InputError(f"{self.law.formula} cannot split compute. Fit a law in params and tokens alone.")
        budgets = positive(np.atleast_1d(finite(flops, "flops")).ravel(), "flops")
        _, fewest, most = np.exp([_best_ratios(interval(self._slope(budget), level)) for budget in budgets]).T
        product = budgets / tables.FLOPS_PER_PARAMETER_AND_TOKEN
        with np.errstate(divide="ignore"):
            small, large, few, many = np.sqrt([product / most, product / fewest, product * fewest, product * most])
        best = self.predict({"flops": budgets}, level)
        return best.assign(params_lower=small, params_upper=large, tokens_lower=few, tokens_upper=many)

    def compute_for(self, loss: ArrayLike, level: float = 0.9) -> pd.DataFrame:
        """The `flops` that reach each loss at the best size, with `lower` and `upper`. Infinite means out of reach."""
        if not self.law.splits_compute and self.law.columns != ("flops",):
            raise InputError(
                f"{self.law.formula} depends on more than compute. Use predict at settings of your choice."
            )
        wanted = positive(np.atleast_1d(finite(loss, "loss")).ravel(), "loss")
        curves = (
            self._forecast(pd.DataFrame({"flops": np.exp(LOG_FLOPS)}), level)[["loss", "lower", "upper"]].to_numpy().T
        )
        gaps = np.log(np.maximum(curves, 1e-300) / wanted[:, None, None])
        flops, lower, upper = np.exp(
            [[_zero(LOG_FLOPS, curve, abs(gap[0]).argmin()) for curve in gap] for gap in gaps]
        ).T
        return pd.DataFrame({"loss": wanted, "flops": flops, "lower": lower, "upper": upper})

    def _check_units(self, table: pd.DataFrame) -> None:
        """Refuse compute so far from the runs' that it must be in another unit, or be a size."""
        if "flops" not in table or "flops" not in self.table or self.law.guess is not None:
            return
        known, asked = tables.numbers(self.table, "flops"), tables.numbers(table, "flops")
        least, most = np.nanmin(known), np.nanmax(known)
        if (far := (asked > 0) & ((asked < least / FARTHEST_DOWN) | (asked > most * FARTHEST_UP))).any():
            raise InputError(
                f"a run of {asked[far][0]:.3g} FLOPs is too far from the fitted runs, at {least:.3g} to {most:.3g}. "
                "Give params, tokens and flops in full in both, and a size together with its tokens."
            )

    def _moments(self, table: pd.DataFrame) -> Iterator[Moments]:
        columns = tables.read(table, self.law.columns)
        sites = misfit.locate(columns, self.spread, misfit.trunks(table))
        for block in (slice(at, at + BLOCK) for at in range(0, len(table), BLOCK)):
            yield self.belief.log_loss(({name: values[block] for name, values in columns.items()}, sites.take(block)))

    def _slope(self, budget: float) -> Moments:
        """How much the loss falls as tokens replace parameters, at each of `LOG_RATIOS`."""
        return self.belief.log_loss(*(along_isoflop(self.law, budget, LOG_RATIOS + step) for step in (-STEP, STEP)))

    def _frontier(self, flops: Array) -> dict[str, Array]:
        levels = np.unique(flops)
        if len(levels) > len(LOG_FLOPS):  # the best ratio moves slowly enough to interpolate
            levels = np.geomspace(levels[0], levels[-1], len(LOG_FLOPS))
        ratios = np.clip([_best_ratios(self._slope(level).centre[None])[0] for level in levels], *LOG_RATIOS[[0, -1]])
        return tables.split(flops, np.exp(np.interp(np.log(flops), np.log(levels), ratios)))


def along_isoflop(law: Law, flops: float, log_ratios: Array) -> At:
    """Points on an isoFLOP curve, which belong to no architecture and repeat no token."""
    run = tables.split(np.array(flops), np.exp(log_ratios))
    columns = {name: run.get(name, run["tokens"]) for name in law.columns}
    return columns, misfit.locate(columns, np.zeros(len(columns))).smooth
