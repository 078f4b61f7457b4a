"""The settings with the lowest loss in a box of choices: where they are, how surely, and how much it matters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array, number
from budgetdoe.scaling.free import FreeColumns
from budgetdoe.scaling.huber import Bootstrap
from budgetdoe.scaling.mixture import Mixture, tails
from budgetdoe.scaling.tables import Columns

Posterior = Mixture | Bootstrap

WITHIN = 0.0025  # of the best loss: about the noise between two seeds
STARTS = 128  # points of the box from the best of which the search descends
PATH_POINTS = 161
DRAWS = 1000
RIDGE = 0.001  # in log loss
AT_EDGE = 1e-6  # a value within this share of an edge is held back by it
STEP = 0.02  # of differences, as a share of the box


def _bowl(expected: Array, draws: Array) -> Array:
    """For each draw, the points that can be reached from the expected best without climbing a ridge."""
    best = int(expected.argmin())
    sides = draws[:, best::-1], draws[:, best:]
    left, right = (
        np.logical_and.accumulate(side - np.minimum.accumulate(side, axis=1) < RIDGE, axis=1) for side in sides
    )
    return np.hstack([left[:, :0:-1], right])


class Profile(NamedTuple):
    """The loss along one side of the box, with the other choices made to suit. Each array has an entry a point."""

    settings: Columns
    excess: Array  # of the expected log loss over its least
    wins: Array  # the chance that this point is the best of them

    def likely(self, level: float) -> slice:
        """The points that could be the best."""
        first, last = np.searchsorted(self.wins.cumsum(), tails(level))
        best = int(self.excess.argmin())
        return slice(min(first, best), max(last, best) + 1)

    def near(self, within: float) -> Array:
        """The points whose expected loss is within this share of the least."""
        return self.excess <= np.log1p(number(within, "within", above=0))

    def ranges(self, name: str, level: float, within: float) -> dict[str, float]:
        """The interval for the best value of a column, and the range of its values that are nearly as good."""
        likely, near = self.settings[name][self.likely(level)], self.settings[name][self.near(within)]
        ends = {"lower": likely.min(), "upper": likely.max(), "from": near.min(), "to": near.max()}
        return {f"{name}_{end}": float(value) for end, value in ends.items()}


@dataclass(frozen=True, eq=False)
class Choice:
    """`settings` turns points of the unit box with this many `sides`, one a row, into the columns of the law.

    The last sides are the `free` columns.
    """

    posterior: Posterior
    sides: int
    settings: Callable[[Array], Columns]
    free: FreeColumns

    @cached_property
    def point(self) -> Array:
        """Where the expected log loss is least."""
        from scipy.optimize import minimize

        def value_and_gradient(point: Array) -> tuple[float, Array]:
            steps = np.where(point < 0.5, 1e-7, -1e-7)
            here, *beside = self._expected(np.vstack([point, point + np.diag(steps)]))
            return here, (np.array(beside) - here) / steps

        starts = np.random.default_rng(0).permuted(np.tile(np.linspace(0, 1, STARTS), (self.sides, 1)), axis=1).T
        start = starts[self._expected(starts).argmin()]
        bounds, stop = [(0, 1)] * self.sides, {"ftol": 1e-13, "gtol": 1e-7}
        point, first = (
            minimize(value_and_gradient, start, jac=True, bounds=bounds, options=stop).x,
            self.sides - len(self.free),
        )
        return np.append(point[:first], self.free.canonical(point[first:]))

    @property
    def best(self) -> Columns:
        return self.settings(self.point[None])

    def ranges(self, name: str, level: float, within: float) -> dict[str, float]:
        """`Profile.ranges` for a free column. A best value at an edge is no better known than the edge itself."""
        profile = self.profile(self.sides - len(self.free) + list(self.free.ranges).index(name))
        found = profile.ranges(name, level, within)
        if (edge := self.free.edges.get(name)) is None:
            return found
        is_at_edge = profile.settings[name] >= edge.safe(profile.settings) * (1 - AT_EDGE)
        if is_at_edge[profile.likely(level)].any():
            lower, upper = np.clip(np.ravel(edge.interval(self.best, level)), *self.free.ranges[name])
            found[f"{name}_lower"] = min(found[f"{name}_lower"], float(lower))
            found[f"{name}_upper"] = max(found[f"{name}_upper"], float(upper))
        return found

    def profile(self, side: int) -> Profile:
        # The points crowd around the best, where a narrow interval needs them.
        spacing, best = np.linspace(-1, 1, PATH_POINTS), self.point[side]
        offsets = np.unique(spacing * abs(spacing) * np.where(spacing < 0, best, 1 - best))
        path = np.clip(self.point + np.outer(offsets, self._valleys[side]), 0, 1)
        settings, expected = self.settings(path), self._expected(path)
        draws = np.nan_to_num(self.posterior.draws(settings, DRAWS, 0, smooth=True), nan=np.inf)
        # Far from the best, a draw may dip where the model is least to be believed. Its best is that of the bowl.
        winners = np.where(_bowl(expected, draws), draws, np.inf).argmin(axis=1)
        return Profile(settings, expected - expected.min(), np.bincount(winners, minlength=len(path)) / DRAWS)

    @cached_property
    def _valleys(self) -> Array:
        """Row i is how the best point moves when side i is made to move by 1: a row of the inverse Hessian."""
        valleys, inside = np.eye(self.sides), np.flatnonzero((self.point > STEP) & (self.point < 1 - STEP))
        if len(inside) > 1 and self.free.total is None:  # shares make room for one another as it is
            steps = STEP / 2 * valleys[inside]
            corners = np.array([a * steps[:, None] + b * steps for a in (1, -1) for b in (1, -1)])
            values = self._expected((self.point + corners).reshape(-1, self.sides)).reshape(corners.shape[:3])
            curvatures, axes = np.linalg.eigh(values[0] - values[1] - values[2] + values[3])
            curved = curvatures > 1e-6 * curvatures.max()
            inverse = (axes[:, curved] / curvatures[curved]) @ axes[:, curved].T
            if inverse.diagonal().all():
                valleys[np.ix_(inside, inside)] = inverse / inverse.diagonal()[:, None]
        return valleys

    def _expected(self, points: Array) -> Array:
        return np.nan_to_num(self.posterior.expected(self.settings(points)), nan=1e100)
