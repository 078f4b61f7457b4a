"""One law for several recipes. They share its shape and most of its misfit, and each has a gap of its own.

A recipe's gap in log loss is a quadratic in the shared law's log loss, plus a lean toward tokens.
How far a gap may bend, among the runs and beyond them, grows with its size.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.scaling.constants import RecipeConstants
from budgetdoe.scaling.laws import Law, Recipes
from budgetdoe.scaling.priors import Belief
from budgetdoe.scaling.screening import first_fit
from budgetdoe.scaling.tables import USUAL_RATIO, Columns

LEVEL_SPREAD = 0.1  # the least standard deviation of a level about where the recipe's runs lie
SLOPE_POWER = 1.5  # small gaps are steadier for their size than large ones
LARGE_GAP = 0.15  # assumed by the first fit, which measures the gaps


class _Reference(NamedTuple):
    """The log loss at which a gap is its level, and the tokens a parameter beyond which a lean is not extrapolated."""

    log_loss: float
    ratios: tuple[float, float]


def recipe_law(
    law: Law, recipes: Recipes, columns: Columns, log_loss: Array | None, constants: RecipeConstants, gap: float
) -> Law:
    """`law` for each of the `recipes` of these runs. Without losses, two recipes are expected to differ by `gap`."""
    code, count = columns[recipes.column].astype(int), len(recipes.labels)
    usual = law.function(law.prior(columns, log_loss)[0], columns)[0]
    seen = columns["tokens"] / columns["params"] if law.has_sizes else np.ones(1)
    ratios = seen.min(), seen.max()
    if log_loss is None:
        return _with_gaps(
            law, recipes, _Reference(np.median(usual), ratios), constants, np.zeros(count), np.full(count, gap / 2)
        )
    levels = np.array([np.quantile((log_loss - usual)[code == each], 0.25) for each in range(count)])
    with_gaps = partial(
        _with_gaps, law, recipes, _Reference(np.quantile(usual, 0.1), ratios), constants, levels - levels.mean()
    )
    first = with_gaps(np.full(count, LARGE_GAP))
    estimate = first_fit(first, columns, log_loss)
    each = [first.function(estimate, {**columns, recipes.column: np.full(len(code), r)})[0] for r in range(count)]
    return with_gaps(np.sqrt(np.mean((each - np.median(each, axis=0)) ** 2, axis=1)))


def _with_gaps(
    law: Law, recipes: Recipes, reference: _Reference, constants: RecipeConstants, levels: Array, gaps: Array
) -> Law:
    """`gaps` says how far each recipe is from the middle one."""
    sizes = gaps + constants.least_gap
    beliefs = []
    for label, level, size in zip(recipes.labels, levels, sizes, strict=True):
        slope = constants.slope * size**SLOPE_POWER
        parts = {"level": (level, LEVEL_SPREAD + size), "slope": (0.0, slope), "bend": (0.0, slope)}
        parts |= {"lean": (0.0, constants.lean * size)} if law.has_sizes else {}
        # They go unnamed: runs determine only their differences, so a note would always blame the prior.
        beliefs += [Belief("", {f"{part}[{label}]": 1}, *each) for part, each in parts.items()]
    function = partial(_function, law, recipes, reference)
    own = np.minimum(constants.misfit * sizes, 1), constants.drift * sizes / law.misfit.drift
    misfit = replace(
        law.misfit, recipe=recipes.column, own_misfit=own[0], own_drift=own[1], own_power=constants.drift_power
    )
    return replace(law.extended(f"gap[{recipes.column}]", function, beliefs), recipes=recipes, misfit=misfit)


def _function(
    law: Law, recipes: Recipes, reference: _Reference, parameters: Array, columns: Columns
) -> tuple[Array, Array]:
    shared, code = len(law.parameters), columns[recipes.column].astype(int)
    value, slopes = law.function(parameters[..., :shared], columns)
    terms = [np.ones_like(value), value - reference.log_loss, (value - reference.log_loss) ** 2]
    if law.has_sizes:
        terms.append(
            np.log(np.clip(columns["tokens"] / columns["params"], *reference.ratios) / USUAL_RATIO) + 0 * value
        )
    basis = np.stack(terms, axis=-1)
    own = parameters[..., shared:].reshape(*parameters.shape[:-1], -1, len(terms))[..., code, :]
    by_own = np.zeros((*value.shape, len(recipes.labels), len(terms)))
    by_own[..., np.arange(len(code)), code, :] = basis
    gradient = np.concatenate(
        [slopes * (1 + own[..., 1:2] + 2 * own[..., 2:3] * basis[..., 1:2]), by_own.reshape(*value.shape, -1)], axis=-1
    )
    return value + (own * basis).sum(axis=-1), gradient
