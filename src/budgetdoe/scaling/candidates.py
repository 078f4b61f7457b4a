"""The limits on a single run, and the candidates that a sweep makes for itself within them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import Infeasible, InputError
from budgetdoe.inputs import Array, finite, number, positive
from budgetdoe.scaling import layouts, tables
from budgetdoe.scaling.costs import Pricing
from budgetdoe.scaling.shapes import Transformer
from budgetdoe.scaling.tables import Columns, Compute

FEWEST_RUNS = 4  # with fewer, a forecast is the prior moved up or down
USUAL_SIZES = 7  # as many as a team will build and tune
LARGEST_SHARE = 0.5  # of the budget, so that one failure does not sink the sweep; and of the target's compute
AMOUNT_RANGE = 1000.0  # from the least to the greatest default candidate of a single amount
TUNED_VALUES, TUNED_MARGIN = 6, 2.0
SAME_RUN = 0.05  # a run that has been made is a candidate's if their settings differ by less than this share


@dataclass(frozen=True, eq=False)
class RunLimits:
    """The fields of `Sweep` that decide whether one run may be bought."""

    budget: float
    pricing: Pricing
    sizes: ArrayLike | None
    shapes: Transformer | bool
    max_run_cost: float | None
    max_tokens: float | None
    params_range: tuple[float, float] | None
    ratio_range: tuple[float, float] | None

    @property
    def given(self) -> bool:
        """Whether anything but the budget limits a run."""
        limits = (self.sizes, self.max_run_cost, self.max_tokens, self.params_range, self.ratio_range)
        return bool(self.shapes) or any(limit is not None for limit in limits)

    @property
    def transformer(self) -> Transformer | None:
        return self.shapes if isinstance(self.shapes, Transformer) else Transformer() if self.shapes else None

    def too_small(self, affordable: int, needed: int, remedy: str) -> Infeasible:
        unit = " FLOPs" if self.pricing.cost == "flops" else ""
        return Infeasible(
            f"a budget of {self.budget:.3g}{unit} is too small for a useful plan: within the limits it buys "
            f"{affordable} of the {needed} new runs needed. Raise the budget, ease the limits or give {remedy}."
        )

    def allow(self, table: pd.DataFrame) -> Array:
        def values(name: str) -> Array:
            return tables.read(table, [name])[name]

        cost = self.pricing.alone(table)
        allowed = cost <= self.budget
        if self.max_run_cost is not None:
            allowed &= cost <= number(self.max_run_cost, "max_run_cost", above=0)
        if self.max_tokens is not None:
            allowed &= values("tokens") <= number(self.max_tokens, "max_tokens", above=0)
        if self.params_range is not None:
            allowed &= _between(values("params"), tables.limits(self.params_range, "params_range"))
        if self.ratio_range is not None:
            allowed &= _between(values("tokens") / values("params"), tables.limits(self.ratio_range, "ratio_range"))
        return allowed

    def amounts(self, x: str, target: pd.DataFrame) -> pd.DataFrame:
        """The largest round amounts that fit."""
        table = pd.DataFrame({x: layouts.round_amounts(LARGEST_SHARE * tables.read(target, [x])[x].max())})
        table = table[self._prudent(table)]
        return table[table[x] >= table[x].max() / AMOUNT_RANGE].reset_index(drop=True)

    def grid(self, compute: Compute, target: pd.DataFrame | None) -> pd.DataFrame:
        """The user's sizes, or the largest round ones that fit, at round numbers of tokens a parameter."""
        low, high = layouts.RATIOS
        ceiling = math.inf
        if target is not None and "params" in target and "tokens" in target:
            aimed = tables.read(target, tables.SETTINGS)
            ceiling = LARGEST_SHARE * aimed["flops"].max()
            overtrained = np.ceil(np.log2((aimed["tokens"] / aimed["params"]).max() / high))
            high *= 2 ** np.clip(overtrained, 0, 6)
        if self.ratio_range is not None:
            low, high = tables.limits(self.ratio_range, "ratio_range")
        sizes = self._sizes()
        models = pd.DataFrame({"params": sizes}) if self.transformer is None else self.transformer.shapes(sizes)
        table = layouts.grid(compute, np.unique(models["params"]), layouts.round_ratios(low, high, 20, 30))
        table = table.merge(models.drop_duplicates("params"), on="params")
        ratios = (table["tokens"] / table["params"]).to_numpy()
        allowed = self._prudent(table)
        if self.max_run_cost is None:
            if not (table["flops"] <= ceiling).any():
                raise InputError(
                    f"the target, at {ceiling / LARGEST_SHARE:.3g} FLOPs, is too small for sizes from {sizes[0]:.3g}. "
                    "Give it as FLOPs or as a (params, tokens) pair, or give smaller sizes."
                )
            allowed &= (table["flops"] <= ceiling).to_numpy()
        # The steps between doublings are there to use up a budget, so only the dear runs need them.
        doubling = np.isclose(ratios[:, None], layouts.round_ratios(low, high, 20)).any(axis=1)
        dear = (table["flops"] >= table["flops"][allowed].max() / 4).to_numpy()
        if self.ratio_range is None and self.sizes is None:
            allowed &= ~(dear & (ratios < 2 * low))  # nobody stakes much on a run that has barely begun
        table = table[allowed & (doubling | dear)]
        if self.sizes is None and self.params_range is None:
            table = table[table["params"].isin(np.unique(table["params"])[-USUAL_SIZES:])]
        return table.reset_index(drop=True)

    def _sizes(self) -> Array:
        if self.sizes is not None:
            return np.unique(positive(np.ravel(finite(self.sizes, "sizes")), "sizes"))
        if self.params_range is not None:
            smallest, largest = tables.limits(self.params_range, "params_range")
            if smallest < layouts.SIZES[0] or _between(layouts.SIZES, (smallest, largest)).sum() < FEWEST_RUNS:
                return np.unique(np.geomspace(smallest, largest, USUAL_SIZES).round())
        return layouts.SIZES

    def _prudent(self, table: pd.DataFrame) -> Array:
        modest = self.max_run_cost is not None or self.pricing.alone(table) <= LARGEST_SHARE * self.budget
        return self.allow(table) & modest


def tuned_values(name: str, ends: tuple[float, float] | None, made: pd.DataFrame | None) -> list[float]:
    """Values across these ends, or else across the completed runs' and a little beyond."""
    if ends is not None:
        low, high = tables.limits(ends, f"the range of {name}")
    elif made is not None and name in made:
        values = positive(tables.read(made, [name])[name], name)
        low, high = values.min() / TUNED_MARGIN, values.max() * TUNED_MARGIN
    else:
        raise InputError(
            f"nothing says which values of {name} may be tried. Give candidates with that column, or a range, as in "
            f'tune={{"{name}": (1e-4, 1e-2)}} (--tune {name}=1e-4:1e-2).'
        )
    values = np.geomspace(low, high, TUNED_VALUES)
    if low >= 1:  # such as a batch
        return sorted({round(value) for value in values})
    return sorted({min(max(float(f"{value:.2g}"), low), high) for value in values})


def crossed(table: pd.DataFrame, name: str, values: Sequence[Any]) -> pd.DataFrame:
    """Each run once for each value of a new column."""
    if len(table) * len(values) > tables.MAX_ROWS:
        raise InputError(f"{name} makes more than the limit of {tables.MAX_ROWS:,} candidates. Give fewer.")
    return table.merge(pd.DataFrame({name: values}), how="cross")


def already_made(candidates: Columns, made: Columns, repeats: int) -> Array:
    """How often each candidate has been run. A run counts for the nearest candidate that has a repeat left."""
    listed, runs = (np.column_stack([columns[name] for name in candidates]) for columns in (candidates, made))
    counts = np.zeros(len(listed), int)
    for run in runs:
        distance = (abs(listed - run) / np.maximum(abs(run), np.finfo(float).tiny)).max(axis=1)
        same = distance <= min(distance.min(initial=np.inf), SAME_RUN) + 1e-9
        counts[np.flatnonzero(same & (counts < repeats))[:1]] += 1
    return counts


def _between(values: Array, limits: tuple[float, float]) -> Array:
    return (values >= limits[0] * (1 - 1e-9)) & (values <= limits[1] * (1 + 1e-9))
