"""Choice experiments: a run shows several alternatives, and one is chosen by a multinomial logit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.draws import check_draws, coefficient_draws
from budgetdoe.problem.regressors import Linearise, Regressors
from budgetdoe.problem.responses import as_response
from budgetdoe.problem.sets import Members


@dataclass(frozen=True, eq=False)
class Choice:
    """A multinomial logit model, in which a run is one choice among the members of one of the `Sets`.

    Args:
        formula: An alternative's utility.
        coefficients: A guess, as for a `GLM`. By default it is 0, and draws give a Bayesian design.
        opt_out: Whether the respondent may choose nothing. `Intercept` is then the utility of choosing something.
            Otherwise no intercept can be seen, so there is none.

    Examples:
        >>> pairs = bd.Sets(2, price=[1, 3, 10])
        >>> problem = bd.Problem(pairs, bd.Choice("price", {"price": -1}), constraints=[bd.RunCount(5)])
        >>> bd.solve(problem).runs
           price_1  price_2  count
        0        1        3      5
    """

    formula: object
    coefficients: ArrayLike | Mapping[str, Any] | pd.DataFrame | None = None
    opt_out: bool = False

    def __post_init__(self) -> None:
        as_response(self.formula)

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        members = Members.of(candidates, "price_1 and price_2 for two alternatives")
        if members.size + self.opt_out < 2:
            raise InputError("a choice needs two or more alternatives. Add one, or allow opt_out.")
        alternatives = members.stacked(candidates)[0]
        utility = as_response(self.formula).bind(alternatives)
        sample = utility(alternatives)
        if not sample.is_one_matrix or sample.nuisance_sd:
            raise InputError("a Choice takes one linear utility. Give a formula, or a function of the alternatives.")
        kept = [index for index, name in enumerate(sample.names) if self.opt_out or name != "Intercept"]
        names = tuple(sample.names[index] for index in kept)
        draws = coefficient_draws(np.zeros(len(kept)) if self.coefficients is None else self.coefficients, names)
        return partial(self._linearise, members, utility, kept, draws)

    def _linearise(
        self, members: Members, utility: Linearise, kept: list[int], draws: Array, table: pd.DataFrame
    ) -> Regressors:
        check_draws(len(draws), len(table) * members.size, len(kept))
        alternatives, filled = members.stacked(table)
        terms = utility(alternatives)
        offered = np.pad(filled, ((0, 0), (0, int(self.opt_out))), constant_values=True)
        rows = np.zeros((*offered.shape, len(kept)))
        rows[:, : members.size][filled] = terms.gradient[0, :, 0][:, kept]
        utilities = np.where(offered, np.moveaxis(rows @ draws.T, 2, 0), -np.finfo(float).max / 2)
        chances = np.exp(utilities - utilities.max(axis=2, keepdims=True))
        chances /= chances.sum(axis=2, keepdims=True)
        return Regressors(
            tuple(terms.names[index] for index in kept),
            _root(rows, chances),
            known_noise=True,
            only_information=True,
            labels=terms.labels or ("choice",),
            formulas=terms.formulas,
        )


def _root(rows: Array, chances: Array) -> Array:
    """Of the covariance of the chosen row. A choice is a series of yes-or-no ones: this, or one of the later ones."""
    tiny = np.finfo(float).tiny
    roots = []
    later_chance = chances[:, :, -1:]
    later_mean = rows[:, -1]
    for place in reversed(range(rows.shape[1] - 1)):
        chance = chances[:, :, place, None]
        share = chance / np.maximum(chance + later_chance, tiny)
        gap = rows[:, place] - later_mean
        roots.append(np.sqrt(share * later_chance) * gap)
        later_mean = later_mean + share * gap
        later_chance = later_chance + chance
    return np.stack(roots, axis=2)
