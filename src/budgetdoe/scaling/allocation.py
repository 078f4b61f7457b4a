"""How a budget is best split between the model's size and its tokens, within the user's limits."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import Infeasible, InputError, NotEstimable
from budgetdoe.inputs import Array, number
from budgetdoe.scaling.choosing import Choice, Posterior
from budgetdoe.scaling.costs import Cost, Pricing
from budgetdoe.scaling.free import FreeColumns
from budgetdoe.scaling.tables import Columns, Compute

RATIOS = np.array([1e6, 1e-3])  # tokens a parameter at the smallest and the largest size that is considered
EXACT_LEVELS = 31  # with more budgets than this, the best ratio is interpolated: it moves slowly
LEAST_GAIN = 0.002  # in log loss over the runs' whole range, below which size or tokens make no difference
FLAT = 0.005  # a slope in log loss for each e-fold, far below that of any sweep
LEAST_COUNT = 1e3  # a smaller limit on params or tokens is in millions or billions
SERVING = 1 / 3  # of the cost of training on a token, which is a forward pass and a backward one of twice the work
SLACK = 1e-5  # the share of a count that is given up, so that a curved cost stays within its budget
LOG_COUNTS = (-20.0, 80.0)  # within which a size or a number of tokens is sought that spends a budget


@dataclass(frozen=True)
class Limits:
    """The arguments of `Fit.optimal` that say what may be trained, and what it costs."""

    max_params: float | None = None
    max_tokens: float | None = None
    served_tokens: float = 0.0
    cost: Cost = "flops"

    def __post_init__(self) -> None:
        number(self.served_tokens, "served_tokens", at_least=0)
        for name in ("max_params", "max_tokens"):
            if (limit := getattr(self, name)) is not None:
                number(limit, name, at_least=LEAST_COUNT)

    @property
    def columns(self) -> dict[str, Any]:
        """Those that are set, to stand beside an answer."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}

    @classmethod
    def beside(cls, answer: pd.Series) -> Limits:
        """Those that stand in this row of an answer."""
        return cls(**answer.filter([each.name for each in fields(cls)]).dropna().to_dict())


@dataclass(frozen=True, eq=False)
class Allocation:
    """The runs that spend a budget. Each of the law's other columns is either `given` or `free`."""

    posterior: Posterior
    compute: Compute
    given: Mapping[str, float]
    free: FreeColumns
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if not (law := self.posterior.law).has_sizes:
            raise InputError(f"{law.formula} cannot split compute. Fit a law in params and tokens.")

    def choice(self, budget: float) -> Choice:
        """The first side of its box is the size."""
        return Choice(
            self.posterior, 1 + len(self.free), partial(self._settings, budget, self._sizes(budget)), self.free
        )

    def frontier(self, budgets: Array) -> dict[str, Array]:
        """The best settings at each of many amounts of compute."""
        levels = np.unique(budgets)
        if len(levels) > EXACT_LEVELS:
            levels = np.geomspace(levels[0], levels[-1], EXACT_LEVELS)
        best = pd.concat(pd.DataFrame(self.choice(level).best) for level in levels)
        along = partial(np.interp, np.log(budgets), np.log(levels))
        sizes = self.compute.split(budgets, np.exp(along(np.log(best["tokens"] / best["params"]))))
        return sizes | {name: np.asarray(along(best[name])) for name in self.free.ranges}

    def optimum(self, budget: float, level: float, within: float) -> dict[str, float]:
        """The best settings, and the ranges of each. An end that no limit sets and the runs do not bound is open."""
        choice = self.choice(budget)
        found = {name: float(choice.best[name][0]) for name in ("flops", "params", "tokens", *self.free.ranges)}
        profile = choice.profile(0)
        params, tokens = profile.settings["params"].copy(), profile.settings["tokens"].copy()
        if tokens[0] != self.most_tokens:
            params[0], tokens[0] = 0, math.inf
        if not math.isclose(params[-1], self.limits.max_params or 0):
            params[-1], tokens[-1] = math.inf, 0
        profile = profile._replace(settings={"params": params, "tokens": tokens})
        found |= profile.ranges("params", level, within) | profile.ranges("tokens", level, within)
        for name in self.free.ranges:
            found |= choice.ranges(name, level, within)
        return found

    def check_trade_off(self, runs: Columns, log_loss: Array) -> None:
        """There is a best size only if the loss falls with both size and tokens."""
        middle = self.free.values(np.full((2, len(self.free)), 0.5))
        for name, other in (("params", "tokens"), ("tokens", "params")):
            most = runs[name].max()
            ends = {name: np.array([min(runs[name].min(), most / 4), most]), other: np.full(2, np.median(runs[other]))}
            settings = self._completed(middle, **ends) | {"unique_tokens": ends["tokens"]}
            before, after = self.posterior.expected(settings)
            if before - after < LEAST_GAIN or _is_flat(np.log(runs[name]), np.log(runs[other]), log_loss):
                raise NotEstimable(
                    f"no best size exists: in these runs the loss does not fall with {name}, so every budget is best "
                    f"spent on {other}. Check the {name} column, or add runs with fewer {name}."
                )

    @property
    def most_tokens(self) -> float:
        """A law that knows nothing of repeats may use each unique token once."""
        unique = (
            math.inf if "unique_tokens" in self.posterior.law.columns else self.given.get("unique_tokens", math.inf)
        )
        return min(unique, self.limits.max_tokens or math.inf)

    @property
    def _is_plain(self) -> bool:
        return self.limits.cost == "flops" and not self.limits.served_tokens

    def _sizes(self, budget: float) -> Array:
        """The smallest and the largest size that is considered."""
        if self._is_plain:
            sizes = self.compute.split(np.array(budget), RATIOS)["params"]
        else:
            sizes = self._spending(budget, lambda params: (params, params * RATIOS), np.full((2, len(self.free)), 0.5))
        if sizes[1] < 1 or sizes[0] > math.exp(LOG_COUNTS[1] - 1):
            raise Infeasible(f"no model costs {budget:.3g}. Check the budget's unit, the cost and the served tokens.")
        largest = min(sizes[1], self.limits.max_params or math.inf)
        return np.array([min(sizes[0], largest / 10), largest])

    def _settings(self, budget: float, sizes: Array, points: Array) -> Columns:
        return self.runs(budget, sizes[0] * (sizes[1] / sizes[0]) ** points[:, 0], points[:, 1:])

    def runs(self, budget: float, params: Array, points: Array) -> Columns:
        """The longest run of each size that the budget and the data allow, at these points of the free columns."""
        if self.limits.cost == "flops":
            tokens = np.maximum(budget / self.compute.per_token(params) - SERVING * self.limits.served_tokens, 1)
        else:
            tokens = self._spending(budget, lambda tokens: (params, tokens), points)
        tokens = np.minimum(tokens, self.most_tokens)
        return self.free.stable(self._completed(self.free.values(points), params, tokens))

    def _spending(self, budget: float, run: Callable[[Array], tuple[Array, Array]], points: Array) -> Array:
        """The counts at which `run(counts)`, a size and its tokens, costs the budget with its serving."""
        price, free = Pricing(self.limits.cost, 0.0, None).alone, self.free.values(points)
        served = np.full(len(points), SERVING * self.limits.served_tokens)
        one = np.ones(len(points))  # token, whose price is the fixed cost of a run

        def cost_of(counts: Array) -> Array:
            params, tokens = run(counts)
            cost = price(pd.DataFrame(self._completed(free, params, tokens)))
            if not served.any():
                return cost
            serving, fixed = (price(pd.DataFrame(self._completed(free, params, each))) for each in (served, one))
            return cost + serving - fixed

        low, high = (np.full(len(points), end) for end in LOG_COUNTS)
        costs = np.zeros((2, len(points)))  # at low and at high
        for _ in range(14):
            cost = cost_of(np.exp(middle := (low + high) / 2))
            affordable = cost <= budget
            low, high = np.where(affordable, middle, low), np.where(affordable, high, middle)
            costs = np.where([affordable, ~affordable], cost, costs)
        # The range is now so narrow that the cost is linear in it, unless it has a step there.
        share = np.divide(budget - costs[0], costs[1] - costs[0], out=np.zeros(len(low)), where=costs.all(axis=0))
        counts = (np.exp(low) + share * (np.exp(high) - np.exp(low))) * (1 - SLACK)
        return np.where(cost_of(counts) <= budget, counts, np.exp(low))

    def _completed(self, free: Columns, params: Array, tokens: Array) -> dict[str, Array]:
        given = {name: np.full(len(params), value) for name, value in self.given.items()}
        unique = np.fmin(given.get("unique_tokens", tokens), tokens)
        flops = self.compute.per_token(params) * tokens
        return {**given, **free, "params": params, "tokens": tokens, "flops": flops, "unique_tokens": unique}


def _is_flat(varied: Array, other: Array, log_loss: Array) -> bool:
    """Whether the runs themselves, without any prior, show that the loss hardly changes with one of two log counts."""
    terms = np.vander(other - other.mean(), 4)
    across, losses = (values - terms @ np.linalg.lstsq(terms, values)[0] for values in (varied, log_loss))
    if (spare := len(log_loss) - 5) < 3 or across.std() < 0.1:
        return False
    slope = across @ losses / (across @ across)
    return bool(abs(slope) + 2 * np.linalg.norm(losses - slope * across) / np.linalg.norm(across) / spare**0.5 < FLAT)
