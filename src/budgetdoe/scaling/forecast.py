"""A fitted law, and the questions it answers with intervals."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, number, positive
from budgetdoe.scaling import misfit, tables
from budgetdoe.scaling.bayes import Averaged, Moments
from budgetdoe.scaling.huber import Bootstrap
from budgetdoe.scaling.laws import Law

BLOCK = 256  # rows forecast at once
LOG_RATIOS = np.linspace(math.log(1e-3), math.log(1e6), 84)  # tokens a parameter searched for the optimum
LOG_FLOPS = np.linspace(math.log(1e6), math.log(1e36), 181)  # compute searched for a loss
STEP = 1.0  # half the span, in log tokens a parameter, over which the slope of an isoFLOP curve is taken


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


def _crossing(grid: Array, values: Array) -> float:
    """Where `values` first fall to zero; infinite on either side if that is off the grid."""
    after = int((values <= 0).argmax())
    if after == 0:
        return -math.inf if values[0] <= 0 else math.inf
    return float(np.interp(0, values[[after, after - 1]], grid[[after, after - 1]]))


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

    @property
    def method(self) -> str:
        return "bayes" if isinstance(self.belief, Averaged) else "huber"

    @property
    def parameters(self) -> dict[str, float]:
        values = self.law.natural(self.belief.estimate).tolist()
        return dict(zip(self.law.parameters, values, strict=True)) | dict(self.law.fixed)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Every given run with its `status` and `weight`, the law's value `fitted`, and the `residual` in log loss."""
        done = tables.finished(self.table)
        fitted = np.full(len(done), np.nan)
        fitted[done] = np.exp(
            self.law.function(self.belief.estimate, tables.read(self.table, self.law.columns, done))[0]
        )
        return self.table.assign(fitted=fitted, residual=np.log(tables.numbers(self.table, "loss") / fitted))

    @property
    def set_aside(self) -> pd.DataFrame:
        """The runs that were unfinished, diverged, or given little weight as outliers."""
        return self.runs[self.runs["status"] != "used"]

    def intervals(self, level: float = 0.9) -> pd.DataFrame:
        """Each parameter's estimate, lower and upper."""
        held = interval(self.belief.combinations(np.eye(len(self.law.parameters))), level)
        return pd.DataFrame(self.law.natural(held).T, list(self.law.parameters), ["estimate", "lower", "upper"])

    def predict(self, table: Any, level: float = 0.9) -> pd.DataFrame:
        """The table with the `loss` forecast for each row, and `lower` and `upper` for the loss of one such run.

        Rows that give only `flops` are taken at the compute-optimal size.
        """
        table = tables.as_table(table, "the table to forecast")
        if self._splits and "flops" in table and "params" not in table:
            best = self._frontier(tables.read(table, ["flops"])["flops"])
            table = table.assign(params=best["params"], tokens=best["tokens"])
        loss, lower, upper = np.exp(self._log_loss(tables.read(table, self.law.columns), level))
        return table.assign(loss=loss, lower=lower, upper=upper)

    def optimal(self, flops: ArrayLike, level: float = 0.9) -> pd.DataFrame:
        """At each budget: the best params and tokens with their intervals, and the loss there.

        The interval holds the sizes at which the isoFLOP curve could be flat. An end of 0 or infinity is open.
        """
        if not self._splits:
            raise InputError(f"{self.law.formula} cannot split compute. Fit a law in params and tokens alone.")
        budgets = positive(np.atleast_1d(finite(flops, "flops")).ravel(), "flops")
        _, most, fewest = np.transpose([self._best_ratio(budget, level) for budget in budgets])
        with np.errstate(divide="ignore"):
            small, large = (np.sqrt(budgets / tables.FLOPS_PER_PARAMETER_AND_TOKEN / np.exp(r)) for r in (most, fewest))
            few, many = (budgets / tables.FLOPS_PER_PARAMETER_AND_TOKEN / size for size in (large, small))
        best = self.predict({"flops": budgets}, level)
        return best.assign(params_lower=small, params_upper=large, tokens_lower=few, tokens_upper=many)

    def compute_for(self, loss: ArrayLike, level: float = 0.9) -> pd.DataFrame:
        """The `flops` that reach each loss at the best size, with `lower` and `upper`. Infinite means out of reach."""
        if not self._splits and self.law.columns != ("flops",):
            raise InputError(
                f"{self.law.formula} depends on more than compute. Use predict at settings of your choice."
            )
        wanted = positive(np.atleast_1d(finite(loss, "loss")).ravel(), "loss")
        curves = np.log(self.predict({"flops": np.exp(LOG_FLOPS)}, level)[["loss", "lower", "upper"]].to_numpy().T)
        # Far below the runs the band opens again, so each search starts where the upper curve is last above the loss.
        found = []
        for goal in np.log(wanted):
            start = int((curves[1] - goal).argmax())
            found.append([_crossing(LOG_FLOPS[start:], curve[start:] - goal) for curve in curves])
        flops, lower, upper = np.exp(found).T
        return pd.DataFrame({"loss": wanted, "flops": flops, "lower": lower, "upper": upper})

    @property
    def _splits(self) -> bool:
        return {"params", "tokens"} <= set(self.law.columns) <= {*tables.SETTINGS, "unique_tokens"}

    def _at(self, columns: tables.Columns, *, smooth: bool = False) -> tuple[tables.Columns, misfit.Sites]:
        columns = {name: columns.get(name, columns.get("tokens")) for name in self.law.columns}
        sites = misfit.locate(columns, self.spread)
        return columns, sites._replace(groups=sites.groups * np.nan) if smooth else sites

    def _log_loss(self, columns: tables.Columns, level: float) -> Array:
        rows = len(next(iter(columns.values())))
        blocks = ({name: each[at : at + BLOCK] for name, each in columns.items()} for at in range(0, rows, BLOCK))
        return np.hstack([interval(self.belief.log_loss(self._at(block)), level) for block in blocks])

    def _slope(self, budget: float) -> Moments:
        """How much the loss falls as tokens replace parameters, at each of `LOG_RATIOS`."""
        fewer, more = (tables.split(np.array(budget), np.exp(LOG_RATIOS + step)) for step in (-STEP, STEP))
        return self.belief.log_loss(self._at(fewer, smooth=True), self._at(more, smooth=True))

    def _best_ratio(self, budget: float, level: float) -> tuple[float, float, float]:
        centre, lower, upper = interval(self._slope(budget), level)
        return _crossing(LOG_RATIOS, centre), _crossing(LOG_RATIOS, upper), _crossing(LOG_RATIOS, lower)

    def _frontier(self, flops: Array) -> dict[str, Array]:
        ratios = [_crossing(LOG_RATIOS, self._slope(budget).centre) for budget in flops]
        return tables.split(flops, np.exp(np.clip(ratios, LOG_RATIOS[0], LOG_RATIOS[-1])))
