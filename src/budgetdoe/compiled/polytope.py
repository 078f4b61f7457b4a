"""The linear constraints as a polytope of run counts, and the bound that any row prices give on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ROUNDING, ConstraintSet
from budgetdoe.problem.matrices import Matrix, compact, each_row, joined, nonzeros, row_minima, row_of, row_sizes

TINY = 1e-100  # stands in for a cost of zero in a divisor
SUM_ROUNDING = 1e-13  # the relative error of a row's total
FLOOR_MARGIN = 1 + 1e-11  # so that a quotient that should be whole is not rounded down past it
IMPLIED_SLACK = 1.001  # an implied limit that was tight would take the shadow price from the row that implies it
SORTED_AT_ONCE = (1024, 32768)  # the best candidates that are tried for filling a row, before sorting them all
FEWEST_SAMPLED = 50_000  # values, from which `top` starts from a sample
SAMPLED_STRIDE = 37  # between the values of that sample; a prime, so that it does not keep step with a grid
SAMPLED_SPARE = 10  # further values of the sample above the level, against bad luck


class Prices(NamedTuple):
    """No point of the polytope has scores · counts above `ceiling`. `reduced` is each score less its price."""

    ceiling: float
    duals: Array
    reduced: Array


@dataclass(eq=False)
class Polytope:
    """lower <= matrix @ counts <= upper and least <= counts <= most.

    `main` is a row with no negative coefficient, such as the run count or a budget. `matrix` may be sparse.
    """

    matrix: Matrix
    lower: Array
    upper: Array
    least: Array
    most: Array
    main: int | None = None

    def take(self, index: Array) -> Polytope:
        """The same constraints when only these candidates are run."""
        matrix = compact(self.matrix[:, index])
        return Polytope(matrix, self.lower, self.upper, self.least[index], self.most[index], self.main)

    def with_row(self, coefficients: Array, lower: float, upper: float = np.inf) -> Polytope:
        return replace(
            self,
            matrix=joined([[self.matrix], [coefficients[None]]]),
            lower=np.append(self.lower, lower),
            upper=np.append(self.upper, upper),
        )

    @cached_property
    def packing(self) -> Array:
        """The rows that every run uses up."""
        return np.flatnonzero((row_minima(self.matrix) >= 0) & (self.upper < np.inf) & (self.upper > 0))

    @property
    def cost(self) -> Array:
        """The coefficients of the main row, or ones if there is none."""
        return np.ones(len(self.most)) if self.main is None else row_of(self.matrix, self.main)

    def charges(self, duals: Array) -> Array:
        """What a run of each candidate pays at these prices of the rows."""
        return self.matrix.T.dot(duals)  # for one row, `@` takes five times as long

    def price(self, scores: Array, duals: Array) -> Prices:
        """Weak duality: valid whatever `duals` are, so no solver has to be trusted for it."""
        limits = np.where(duals > 0, self.upper, self.lower)
        duals = np.where(np.isfinite(limits), duals, 0.0)
        if self.main is not None:
            given = duals[self.main]
            duals[self.main] = 0
            rest = scores - self.charges(duals) if len(duals) > 1 else scores
            duals[self.main] = multiplier = self._multiplier(rest, self.main) or min(given, 0)
            limits[self.main] = self.upper[self.main] if multiplier > 0 else self.lower[self.main]
            reduced = self.cost * -multiplier
            reduced += rest
        else:
            reduced = scores - self.charges(duals)
        gaining = (reduced > 0).nonzero()[0]
        ceiling = reduced @ self.least + reduced[gaining] @ (self.most[gaining] - self.least[gaining])
        return Prices(ceiling + duals @ np.where(duals, limits, 0.0), duals, reduced)

    def _multiplier(self, scores: Array, row: int) -> float:
        """The best price for one row: the score for each unit of the last candidate that fits, or 0 if all do."""
        cost = self.cost
        room = self.upper[row] - cost @ self.least
        ratios = np.maximum(cost, TINY)
        np.divide(scores, ratios, out=ratios)
        best = ratios.argmax()
        if not cost[best] or cost[best] * (self.most[best] - self.least[best]) < room:
            for count in (*SORTED_AT_ONCE, len(cost)):
                order = top(ratios, count, in_order=True)
                spent = (cost[order] * (self.most[order] - self.least[order])).cumsum()
                if spent[-1] > room or count >= len(cost):
                    break
            if spent[-1] <= room:
                return 0.0
            best = order[spent.searchsorted(room, side="right")]
        return ratios[best] if ratios[best] > 0 or self.lower[row] == self.upper[row] else 0.0


def top(values: Array, count: int, *, in_order: bool = False) -> Array:
    """The positions of the `count` largest values. With `in_order` the largest comes first."""
    if count >= len(values):
        return values.argsort()[::-1] if in_order else np.arange(len(values))
    if len(values) > max(FEWEST_SAMPLED, SAMPLED_STRIDE * count):
        # A sample gives a level that a little more than `count` reach, and only those need be put in order.
        sample = values[::SAMPLED_STRIDE]
        place = -(2 * count // SAMPLED_STRIDE + SAMPLED_SPARE)
        above = (values >= np.partition(sample, place)[place]).nonzero()[0]
        if count <= len(above) <= len(values) // 2:
            return above[top(values[above], count, in_order=in_order)]
    places = values.argpartition(-count)[-count:]
    return places[values[places].argsort()[::-1]] if in_order else places.copy()


def make_polytope(constraint_set: ConstraintSet, *, integer: bool) -> Polytope:
    """A polytope that holds every design, with the limits on each count that the rows imply."""
    least = constraint_set.box.lower
    stated = constraint_set.box.upper
    if integer:
        least = np.ceil(least * (1 - 1e-12))
        stated = np.floor(stated * (1 + 1e-12))
    lower, upper = row_limits(constraint_set, integer=integer)
    weights = constraint_set.indicator_matrix
    most_added = (weights * (weights > 0)).sum(axis=1)
    least_added = (weights * (weights < 0)).sum(axis=1)
    most = _implied_limits(Polytope(constraint_set.matrix, lower - most_added, upper - least_added, least, stated))
    if integer:
        most = np.floor(most * FLOOR_MARGIN)
    else:
        np.minimum(stated, np.multiply(most, IMPLIED_SLACK, out=most), out=most)
    least = np.ascontiguousarray(least) if least.any() else np.zeros(len(most))
    polytope = Polytope(constraint_set.matrix, lower, upper, least, most)
    if (most_added > least_added).any():
        polytope = _without_indicators(polytope, constraint_set)
    return with_main_row(polytope)


def with_main_row(polytope: Polytope) -> Polytope:
    """The main row is the one that would be most overspent if every count were at its limit."""
    if len(packing := polytope.packing) and np.isfinite(polytope.most).all():
        polytope.main = int(packing[np.argmax((polytope.matrix @ polytope.most)[packing] / polytope.upper[packing])])
    return polytope


def row_limits(constraint_set: ConstraintSet, *, integer: bool) -> tuple[Array, Array]:
    """The lower and upper limits of the rows. For whole runs they are rounded inward to totals that can occur."""
    lower = constraint_set.lower.copy()
    upper = constraint_set.upper.copy()
    if integer:
        roundable = np.flatnonzero((np.isfinite(lower) & (lower != 0)) | (np.isfinite(upper) & (upper != 0)))
        rows = joined([[constraint_set.matrix[roundable], constraint_set.indicator_matrix[roundable]]])
        for row, (_, coefficients) in zip(roundable, each_row(rows), strict=True):
            lower[row], upper[row] = _reachable(coefficients, lower[row], upper[row])
    return lower, upper


def _reachable(coefficients: Array, lower: float, upper: float) -> tuple[float, float]:
    """Where all the coefficients are multiples of one unit, so is the total, and its limits can be rounded inward."""
    sizes = np.abs(coefficients)
    for unit in (sizes.min(initial=np.inf, where=sizes > 0), 1.0):
        multiples = sizes / unit
        in_range = unit < np.inf and multiples.max(initial=0) < 1e9
        if in_range and (np.abs(multiples - multiples.round()) <= 1e-15 * multiples).all():
            low = lower / unit * (1 - np.sign(lower) * ROUNDING)
            high = upper / unit * (1 + np.sign(upper) * ROUNDING)
            return np.ceil(low) * unit, np.floor(high) * unit
    return lower, upper


def _implied_limits(polytope: Polytope) -> Array:
    """Each count can at most use what a row has left when all the others use the least they can."""
    most = np.array(polytope.most)
    for _ in range(3):
        mixed_signs = False
        before = most.copy() if len(polytope.lower) > 1 else most
        for (places, row), low, high in zip(each_row(polytope.matrix), polytope.lower, polytope.upper, strict=True):
            if high < np.inf and row.max(initial=0) > 0:
                mixed_signs |= _limit_by_row(polytope.least, most, places, row, high)
            if low > -np.inf and row.min(initial=0) < 0:
                mixed_signs |= _limit_by_row(polytope.least, most, places, -row, -low)
        if not mixed_signs or (most == before).all():
            break
    return most


def _limit_by_row(least: Array, most: Array, places: Array | slice, cost: Array, limit: float) -> bool:
    """Lower `most` to what cost · counts <= limit allows. True if any cost is negative, so that it may fall again."""
    least = least[places]
    negative = np.flatnonzero(cost < 0)
    spent = cost @ least
    freed = cost[negative] @ (least[negative] - most[places][negative])
    room = max(limit - spent + freed, 0) + SUM_ROUNDING * (abs(spent) + freed)
    reach = np.divide(room, cost, out=np.full(len(cost), np.inf), where=cost > 0)
    reach += least
    most[places] = np.minimum(most[places], reach, out=reach)
    return bool(len(negative))


def capacities(constraint_set: ConstraintSet, most: Array) -> Array:
    """For each indicator, the most whole runs that its candidates can have together."""
    indicator, candidate, _ = nonzeros(constraint_set.indicators)
    capacity = np.bincount(indicator, most[candidate], constraint_set.indicator_count).astype(float)
    spending = (row_minima(constraint_set.matrix) >= 0) & (row_minima(constraint_set.indicator_matrix) >= 0)
    for row in np.flatnonzero(spending & (constraint_set.upper < np.inf)):
        cheapest = np.full(len(capacity), np.inf)
        np.minimum.at(cheapest, indicator, row_of(constraint_set.matrix, row)[candidate])
        fitting = np.floor(constraint_set.upper[row] / np.maximum(cheapest, TINY) * FLOOR_MARGIN)
        capacity = np.where(cheapest > 0, np.minimum(capacity, fitting), capacity)
    return capacity


def _without_indicators(polytope: Polytope, constraint_set: ConstraintSet) -> Polytope:
    """Replace each indicator by the weakest value it can take: 1, or its candidates' runs over their capacity."""
    shares = compact(constraint_set.indicators * (1 / capacities(constraint_set, polytope.most).clip(1))[:, None])
    has_indicators = row_sizes(constraint_set.indicator_matrix) > 0
    plain = np.flatnonzero(~has_indicators)
    blocks = [[polytope.matrix[plain]]]
    upper = polytope.upper[plain]
    for sign, limits in ((1, polytope.upper), (-1, -polytope.lower)):
        rows = np.flatnonzero(has_indicators & (limits < np.inf))
        weights = sign * constraint_set.indicator_matrix[rows]
        costs = compact(sign * polytope.matrix[rows] + (weights * (weights > 0)) @ shares)
        room = limits[rows] - (weights * (weights < 0)).sum(axis=1)
        binding = np.flatnonzero((room < 0) | (row_minima(-costs) < 0))
        blocks.append([costs[binding]])
        upper = np.append(upper, room[binding])
    lower = np.append(polytope.lower[plain], np.full(len(upper) - len(plain), -np.inf))
    return Polytope(joined(blocks), lower, upper, polytope.least, polytope.most)
