"""The linear constraints as a polytope of run counts, and the bound that any row prices give on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ROUNDING, ConstraintSet


class Prices(NamedTuple):
    """No point of the polytope has scores · counts above `ceiling`. `reduced` is each score less its price."""

    ceiling: float
    duals: Array
    reduced: Array


@dataclass(eq=False)
class Polytope:
    """lower <= matrix @ counts <= upper and least <= counts <= most.

    `main` is a row with no negative coefficient, such as the run count or a budget.
    """

    matrix: Array
    lower: Array
    upper: Array
    least: Array
    most: Array
    main: int | None = None

    def take(self, index: Array) -> Polytope:
        """The same constraints when only these candidates are run."""
        return Polytope(self.matrix[:, index], self.lower, self.upper, self.least[index], self.most[index], self.main)

    def with_row(self, coefficients: Array, lower: float) -> Polytope:
        return replace(
            self,
            matrix=np.vstack([self.matrix, coefficients]),
            lower=np.append(self.lower, lower),
            upper=np.append(self.upper, np.inf),
        )

    @cached_property
    def packing(self) -> Array:
        """The rows that every run uses up."""
        return np.flatnonzero((self.matrix.min(axis=1) >= 0) & (self.upper < np.inf) & (self.upper > 0))

    def price(self, scores: Array, duals: Array) -> Prices:
        """Weak duality: valid whatever `duals` are, so no solver has to be trusted for it."""
        limits = np.where(duals > 0, self.upper, self.lower)
        duals = np.where(np.isfinite(limits), duals, 0.0)
        if self.main is not None:
            given, duals[self.main] = duals[self.main], 0
            rest = scores - duals @ self.matrix if len(duals) > 1 else scores
            duals[self.main] = multiplier = self._multiplier(rest, self.main) or min(given, 0)
            limits[self.main] = self.upper[self.main] if multiplier > 0 else self.lower[self.main]
            reduced = self.matrix[self.main] * -multiplier
            reduced += rest
        else:
            reduced = scores - duals @ self.matrix
        gaining = (reduced > 0).nonzero()[0]
        ceiling = reduced @ self.least + reduced[gaining] @ (self.most[gaining] - self.least[gaining])
        return Prices(ceiling + duals @ np.where(duals, limits, 0.0), duals, reduced)

    def _multiplier(self, scores: Array, row: int) -> float:
        """The best price for one row: the score for each unit of the last candidate that fits, or 0 if all do."""
        cost = self.matrix[row]
        room = self.upper[row] - cost @ self.least
        ratios = np.maximum(cost, 1e-250)
        np.divide(scores, ratios, out=ratios)
        best = ratios.argmax()
        if not cost[best] or cost[best] * (self.most[best] - self.least[best]) < room:
            for count in (1024, 32768, len(cost)):
                order = top(ratios, count)
                order = order[ratios[order].argsort()[::-1]]
                spent = (cost[order] * (self.most[order] - self.least[order])).cumsum()
                if spent[-1] > room or count >= len(cost):
                    break
            if spent[-1] <= room:
                return 0.0
            best = order[spent.searchsorted(room, side="right")]
        return ratios[best] if ratios[best] > 0 or self.lower[row] == self.upper[row] else 0.0


def top(values: Array, count: int) -> Array:
    """The positions of the `count` largest values, in no order."""
    return np.arange(len(values)) if count >= len(values) else values.argpartition(-count)[-count:].copy()


def make_polytope(constraint_set: ConstraintSet, *, integer: bool) -> Polytope:
    """A polytope that holds every design, with the limits on each count that the rows imply."""
    least, stated = constraint_set.box.lower, constraint_set.box.upper
    if integer:
        least, stated = np.ceil(least * (1 - 1e-12)), np.floor(stated * (1 + 1e-12))
    lower, upper = constraint_set.lower.copy(), constraint_set.upper.copy()
    for row in range(len(lower) if integer else 0):
        lower[row], upper[row] = _reachable(
            np.append(constraint_set.matrix[row], constraint_set.indicator_matrix[row]), lower[row], upper[row]
        )
    indicator_matrix = constraint_set.indicator_matrix
    widest = (
        lower - indicator_matrix.sum(axis=1, where=indicator_matrix > 0),
        upper - indicator_matrix.sum(axis=1, where=indicator_matrix < 0),
    )
    polytope = Polytope(constraint_set.matrix, *widest, least, stated)
    most = _implied_limits(polytope)
    if integer:
        most = np.floor(most * (1 + 1e-11))
    else:  # leave implied limits slack, or they would take the shadow price from the row that implies them
        np.minimum(stated, np.multiply(most, 1.001, out=most), out=most)
    least = np.ascontiguousarray(least) if least.any() else np.zeros(len(most))
    polytope = Polytope(constraint_set.matrix, lower, upper, least, most)
    if constraint_set.indicator_matrix.any():
        polytope = _without_indicators(polytope, constraint_set)
    if len(packing := polytope.packing) and np.isfinite(most).all():
        polytope.main = int(packing[np.argmax((polytope.matrix @ most)[packing] / polytope.upper[packing])])
    return polytope


def _reachable(coefficients: Array, lower: float, upper: float) -> tuple[float, float]:
    """Where all the coefficients are multiples of one unit, so is the total, and its limits can be rounded inward."""
    sizes = np.abs(coefficients)
    for unit in (sizes.min(initial=np.inf, where=sizes > 0), 1.0):
        multiples = sizes / unit
        in_range = unit < np.inf and multiples.max() < 1e9
        if in_range and (np.abs(multiples - multiples.round()) <= 1e-15 * multiples).all():
            low, high = (side / unit * (1 + way * np.sign(side) * ROUNDING) for side, way in ((lower, -1), (upper, 1)))
            return np.ceil(low) * unit, np.floor(high) * unit
    return lower, upper


def _implied_limits(polytope: Polytope) -> Array:
    """Each count can at most use what a row has left when all the others use the least they can."""
    most = np.array(polytope.most)
    for _ in range(3):
        mixed, before = False, most.copy() if len(polytope.matrix) > 1 else most
        for row, low, high in zip(polytope.matrix, polytope.lower, polytope.upper, strict=True):
            for sign, limit in ((1, high), (-1, -low)):
                if limit == np.inf or (row.max() if sign > 0 else -row.min()) <= 0:
                    continue
                cost = row if sign > 0 else -row
                negative = np.flatnonzero(cost < 0)
                mixed |= bool(len(negative))
                spent = cost @ polytope.least
                freed = cost[negative] @ (polytope.least[negative] - most[negative])
                room = max(limit - spent + freed, 0) + 1e-13 * (abs(spent) + freed)
                reach = np.divide(room, cost, out=np.full(len(cost), np.inf), where=cost > 0)
                reach += polytope.least
                np.minimum(most, reach, out=most)
        if not mixed or (most == before).all():
            break
    return most


def _without_indicators(polytope: Polytope, constraint_set: ConstraintSet) -> Polytope:
    """Replace each indicator by the weakest value it can take: at least the share of its group's most runs."""
    capacity = np.array([polytope.most[group].sum() for group in constraint_set.indicators])
    for row in polytope.packing[(constraint_set.indicator_matrix[polytope.packing] >= 0).all(axis=1)]:
        cheapest = np.array(
            [constraint_set.matrix[row, group].min(initial=np.inf) for group in constraint_set.indicators]
        )
        capacity = np.minimum(capacity, np.floor(polytope.upper[row] / np.maximum(cheapest, 1e-250) * (1 + 1e-11)))
    has_indicators = constraint_set.indicator_matrix.any(axis=1)
    matrix, upper = [constraint_set.matrix[~has_indicators]], list(polytope.upper[~has_indicators])
    for row in np.flatnonzero(has_indicators):
        for sign, limit in ((1, polytope.upper[row]), (-1, -polytope.lower[row])):
            weights = sign * constraint_set.indicator_matrix[row]
            paid = weights > 0
            cost = (
                sign * constraint_set.matrix[row]
                + weights[paid] / np.maximum(capacity[paid], 1) @ constraint_set.indicators[paid]
            )
            room = limit - weights[~paid].sum()
            if room < 0 or (room < np.inf and cost.max() > 0):
                matrix.append(cost[None])
                upper.append(room)
    lower = np.append(polytope.lower[~has_indicators], np.full(len(matrix) - 1, -np.inf))
    return Polytope(np.vstack(matrix), lower, np.array(upper), polytope.least, polytope.most)
