"""The law for any positive error against one positive amount. It owes nothing to language models.

Its priors are stated at the largest amount, and its misfit grows with the curve's steepness, so no unit matters.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from budgetdoe.inputs import Array, positive
from budgetdoe.scaling.constants import CurveConstants
from budgetdoe.scaling.formulas import log_sum, one_by_one, stacked
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.misfit import Misfit
from budgetdoe.scaling.priors import Belief, Family
from budgetdoe.scaling.tables import Columns

NAME = "curve"
USUAL_STEEPNESS, LEAST_STEEPNESS = 0.2, 0.01  # the fall in log error for each e-fold of the amount
LENGTH = 9.0  # e-folds over which the misfit changes, so that among the runs it is a slope that wanders
EARLY = 20.0  # points this many times below the largest say less about what follows
EXACT = 0.02  # the misfit of a curve that keeps to its law, as a share of the usual


def curve_law(x: str, amounts: Array, log_loss: Array | None, constants: CurveConstants) -> Law:
    """A plateau up to about K, then a power law, then a floor E; for runs at these `amounts` of the column `x`."""
    largest = float(f"{positive(amounts, x).max():.3g}")
    early = partial(_early, x, largest, constants.early)
    misfit = Misfit(
        constants.misfit, constants.noise, constants.drift, LENGTH, ripple=constants.ripple, jitter=constants.jitter
    )
    steepness = USUAL_STEEPNESS if log_loss is None else _steepness(amounts, log_loss)
    misfit = replace(misfit, further=(early,)).scaled(math.sqrt(steepness / USUAL_STEEPNESS))
    formula = f"E + A * ((K + 1) / (K + {x}/{largest:g}))^alpha"
    parameters = ("E", "A", "alpha", "K")
    families = _families(constants, math.log(amounts.min() / largest))
    function = partial(_function, x, largest)
    return Law(NAME, formula, parameters, (x,), function, families, misfit, frozenset(parameters), frozenset("EA"))


def _families(constants: CurveConstants, start: float) -> tuple[Family, ...]:
    """Real curves near their floor, with a plateau that ends at one of a few places; then plain power laws."""

    def beliefs(reducible: tuple[float, float], knee: tuple[float, float], exponent_sd: float) -> list[Belief]:
        return [
            Belief("the error's unit", {"A": 1}, 0.0, 3.0),
            Belief("the floor", {"A": 1, "E": -1}, *reducible),
            Belief("the exponent", {"alpha": 1}, math.log(constants.exponent), exponent_sd),
            Belief("the plateau", {"K": 1}, *knee),
        ]

    no_plateau = (start - 5, 1.0)
    near_floor = (math.log(constants.reducible) + 0.3, 1.1)
    real = [
        Family(0.45, beliefs(near_floor, no_plateau, 0.65)),
        Family(0.3, beliefs(near_floor, (start + 0.7, 1.0), 0.65)),
        Family(0.1, beliefs((1.0, 1.5), (0.5, 1.3), 0.65), misfit=3.0),  # which has hardly begun to fall
        Family(0.03, beliefs((4.0, 1.2), (start / 2, 1.5), 0.65), misfit=0.3),  # which breaks, and has no floor
    ]
    plain = [Family(0.08, beliefs((centre, 1.2), no_plateau, 0.9), misfit=EXACT) for centre in (-1.0, 1.3, 4.0)]
    return (*real, *plain)


def _steepness(amounts: Array, log_loss: Array) -> float:
    """The slope of a line through the runs, in which those near the largest count most."""
    place = np.log(amounts / amounts.max())
    if np.ptp(place) == 0:
        return USUAL_STEEPNESS
    slope = np.polyfit(place, log_loss, 1, w=np.exp(place / 2) + 1e-6)[0]
    return math.hypot(slope, LEAST_STEEPNESS)


def _early(x: str, largest: float, height: float, columns: Columns) -> Array:
    return height * np.log1p(largest / (EARLY * columns[x]))


def _function(x: str, largest: float, parameters: Array, columns: Columns) -> tuple[Array, Array]:
    floor, height, log_alpha, knee = one_by_one(parameters)
    alpha = np.exp(np.minimum(log_alpha, 30))
    here, of_knee = log_sum(np.log(positive(columns[x], x) / largest), knee)
    top, of_knee_at_top = log_sum(np.zeros(1), knee)
    value, share = log_sum(floor, height + alpha * (top - here))
    return value, stacked(1 - share, share, share * alpha * (top - here), share * alpha * (of_knee_at_top - of_knee))
