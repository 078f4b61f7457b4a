"""The compute, or other amount, at which a forecast reaches a given loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import cases_of, positive
from budgetdoe.scaling import tables
from budgetdoe.scaling.contrasts import crossing
from budgetdoe.scaling.questions import FARTHEST_DOWN, FARTHEST_UP, Questions

SEARCH_POINTS = 241  # amounts among which one that reaches a loss is sought


def amount_for(
    questions: Questions, predict: Callable[[Any, float], pd.DataFrame], loss: ArrayLike, level: float
) -> pd.DataFrame:
    """The table that `Fit.compute_for` describes, from that fit's `predict`."""
    law = questions.posterior.law
    if (amount := law.amount) is None:
        raise InputError(f"{law.formula} depends on more than compute. Use predict at settings of your choice.")
    wanted = positive(cases_of(loss, "losses"), "loss")
    known = tables.numbers(questions.runs, amount)
    grid = np.geomspace(2 * known.min() / FARTHEST_DOWN, known.max() * FARTHEST_UP / 2, SEARCH_POINTS)
    asked = questions.each_recipe(pd.DataFrame({"loss": wanted}))
    forecasts = predict({amount: grid}, level)[["loss", "lower", "upper"]].to_numpy()
    curves = np.log(np.maximum(forecasts, 1e-300)).reshape(len(grid), -1, 3).transpose(1, 2, 0)  # by recipe
    gaps = [curve - np.log(each) for each in wanted for curve in curves]
    needed, lower, upper = np.exp([crossing(np.log(grid), gap, abs(gap[0]).argmin()) for gap in gaps]).T
    return asked.assign(**{amount: needed}, lower=lower, upper=upper)
