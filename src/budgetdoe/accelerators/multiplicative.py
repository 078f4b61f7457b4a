"""Rough relaxed designs for large problems: multiply each count by how far its score exceeds its price.

This is mirror descent with momentum. A step costs one tangent, whatever the number of points in the design, and one
choice of the rows' prices, which needs only products with their matrix. It gains two or three digits, not six.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.steps import TINY, Iterate
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array

SPECK = 1e-12  # the share of its range below which no count falls, so that it can grow back


def multiplicative_steps(criterion: CompiledCriterion, polytope: Polytope, start: Array) -> Iterator[Iterate]:
    """Designs of falling loss, from `start`, which must run every candidate. They meet the rows to about 1e-6."""
    rows = _Rows(polytope)
    extra = start - polytope.least
    tangent = criterion.tangent(start)
    duals = polytope.price(tangent.scores, np.zeros(len(polytope.lower))).duals
    momentum = np.ones(len(start))
    loss = np.inf  # `start` may break the rows, so the first step is always taken
    length = 1.0
    streak = 0
    for _ in range(tuning.MULTIPLICATIVE_STEPS):
        worth = np.maximum(tangent.scores, np.abs(polytope.charges(duals)))
        rates = length / (worth + SPECK * worth.max())
        carried = extra * momentum ** (streak / (streak + 3))
        trial, trial_duals, evaluations = rows.stepped(carried, tangent.scores, rates, duals)
        found = criterion.tangent(polytope.least + trial)
        if found.loss <= loss:
            momentum = np.divide(trial, extra, out=np.ones(len(extra)), where=extra > 0)
            streak += loss < np.inf
            extra = trial
            tangent = found
            duals = trial_duals
            loss = found.loss
            length = min(length * tuning.STEP_GROWTH, tuning.LONGEST_STEP)
        else:
            length /= 2
            streak = 0
        seconds = work.tangent(criterion, len(start), len(start)) + work.projection(polytope, evaluations)
        yield Iterate(polytope.least + extra, tangent, duals, seconds)
        if length < tuning.SHORTEST_STEP:
            return


class _Rows:
    """Each finite side of a row has a price: one of any sign for an equality, and otherwise none below zero."""

    def __init__(self, polytope: Polytope) -> None:
        self.matrix = polytope.matrix
        self.squares = polytope.matrix * polytope.matrix
        self.room = polytope.most - polytope.least
        exact = polytope.lower == polytope.upper
        uppers = np.flatnonzero(polytope.upper < np.inf)
        lowers = np.flatnonzero((polytope.lower > -np.inf) & ~exact)
        self.row = np.append(uppers, lowers)
        self.sign = np.append(np.ones(len(uppers)), -np.ones(len(lowers)))
        self.limit = (
            np.append(polytope.upper[uppers], polytope.lower[lowers]) - (self.matrix @ polytope.least)[self.row]
        )
        self.lowest = np.where(exact[self.row], -np.inf, 0)

    def stepped(self, extra: Array, scores: Array, rates: Array, duals: Array) -> tuple[Array, Array, int]:
        """extra × exp(rate × (score − price)) within the limits, at the duals that make it meet the rows.

        Returns those counts above their least, the duals, and the number of evaluations that it took.
        """
        from scipy.optimize import Bounds, minimize

        to_cap = np.log(self.room.clip(TINY) / extra.clip(TINY))
        stiffness = self.squares @ (extra * rates)
        unit = self.sign / np.sqrt(np.where(stiffness, stiffness, 1))[self.row]

        def at(prices: Array) -> tuple[Array, Array, Array]:
            row_duals = np.bincount(self.row, prices * unit, self.matrix.shape[0])
            exponents = rates * (scores - row_duals @ self.matrix)
            return extra * np.exp(np.minimum(exponents, to_cap)), (exponents - to_cap).clip(0), row_duals

        def dual_function(prices: Array) -> tuple[float, Array]:
            counts, past_cap, _ = at(prices)
            value = (counts / rates) @ (1 + past_cap) + (prices * unit) @ self.limit
            return value, unit * (self.limit - (self.matrix @ counts)[self.row])

        prices = np.maximum(duals[self.row] / unit, self.lowest)
        evaluations = 1
        if len(prices):
            options = {"maxiter": tuning.PROJECTION_STEPS, "ftol": 1e-15, "gtol": 1e-9}
            limits = Bounds(self.lowest, np.inf)
            found = minimize(dual_function, prices, jac=True, method="L-BFGS-B", bounds=limits, options=options)
            prices = found.x
            evaluations = found.nfev
        counts, _, duals = at(prices)
        return counts.clip(SPECK * self.room, self.room), duals, evaluations
