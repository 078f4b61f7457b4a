"""Candidates that are described, not listed: ranges, levels, mixtures and cuts.

A point is a row of numbers, one for each factor: a continuous factor's value, or the place of a listed level.
"""

from __future__ import annotations

import copy
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size, finite, length, number, unknown
from budgetdoe.problem.constraint_set import ConstraintSet, compile_constraints
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.grids import distinct_levels
from budgetdoe.problem.linear import Runs

if TYPE_CHECKING:
    from budgetdoe.problem.declaration import Problem

MAX_FACTORS = 100
MAX_LISTED = 100_000  # a grid of levels up to this size is listed in full
START = 2000  # about how many points the search starts from otherwise
# Fewer where runs are tied to each other, since every point then has a row or a latent effect of its own.
TIED_START = 121  # one range in 120 steps, which can be divided evenly in most ways


class Region:
    """`Region(x=(0, 1), y=(0, 1), oven=["a", "b"], where="x + y <= 1.5", derived={"cost": "1 + x"})`.

    A pair in round brackets is a continuous range, and a list holds levels. The parts named in `mixture` sum to
    `total`, each within its range if it has one. `derived` columns are expressions, or functions of the table, and
    `where` may use them. Factors whose names are not plain words go in a mapping, as the first argument.
    """

    def __init__(
        self,
        factors: Mapping[str, Any] | None = None,
        /,
        *,
        where: str | Sequence[str] = (),
        mixture: Sequence[str] = (),
        total: Any = None,
        derived: Mapping[str, str | Callable[[pd.DataFrame], Any]] | None = None,
        **named: Any,
    ) -> None:
        if not isinstance(factors or {}, Mapping) or not isinstance(derived or {}, Mapping):
            raise InputError("give factors and derived columns by name, as in Region(x=(0, 1), derived={'c': '2*x'}).")
        if isinstance(mixture, str) or len(mixture) == 1 or len(set(mixture)) < len(mixture):
            raise InputError(f"a mixture needs a list of two or more different names, not {mixture!r}.")
        if total is not None and (np.ndim(total) or not len(mixture)):  # a factor that happens to be called so
            named["total"] = total
        self.total = 1.0 if total is None or "total" in named else number(total, "the mixture's total", above=0)
        given = dict.fromkeys(mixture, (0, self.total)) | dict(factors or {}) | named
        if not 0 < len(given) <= MAX_FACTORS:
            raise InputError(f"a region has 1 to {MAX_FACTORS} factors, as in Region(x=(0, 1)), not {len(given)}.")
        check_size(sum(map(length, given.values())), 1, "the levels", "Give fewer, or a range as (low, high)")
        self.names = tuple(given)
        self.levels = {name: distinct_levels(name, given[name]) for name in given if not isinstance(given[name], tuple)}
        places = {name: (0, len(levels) - 1) for name, levels in self.levels.items()}
        ranges = [places.get(name) or _range(name, given[name]) for name in given]
        self.lower, self.upper = np.array(ranges, dtype=float).T
        self.continuous = np.array([name not in self.levels for name in self.names])
        self.mixed = np.isin(self.names, list(mixture))
        self.derived = {name: how if callable(how) else Expression(how) for name, how in (derived or {}).items()}
        self.cuts = tuple(map(Expression, where if isinstance(where, list | tuple) else [where]))  # type: ignore[arg-type]
        self._validate()

    def __repr__(self) -> str:
        return f"<Region of {', '.join(self.names)}>"

    def _validate(self) -> None:
        for name in self.derived.keys() & set(self.names):
            raise InputError(f"{name!r} is both a factor and a derived column. Rename one of them.")
        for cut in self.cuts:
            if not cut.names:
                raise InputError(f"the condition {cut.text!r} names no factor. Remove it.")
        for name in {name for cut in self.cuts for name in cut.names} - {*self.names, *self.derived}:
            raise unknown("factor in `where`", name, [*self.names, *self.derived])
        lower, upper = self.lower[self.mixed], self.upper[self.mixed]
        if (self.mixed & ~self.continuous).any() or (lower < 0).any() or (upper > self.total).any():
            raise InputError(
                f"each part of a mixture takes a range within (0, {self.total:g}). "
                "For percentages give total=100, and for listed mixtures use simplex."
            )
        if self.mixed.any() and not lower.sum() / self.total + 1e-9 < 1 < upper.sum() / self.total - 1e-9:
            raise InputError(
                f"the mixture's ranges sum to between {lower.sum():g} and {upper.sum():g}, "
                f"which leaves no room round {self.total:g}. Widen them."
            )
        if not len(self.start):
            raise InputError(
                "found no room in the region that `where` allows. Loosen it, or narrow the ranges to fit it. "
                "Write an equation between factors as a derived column or a mixture."
            )

    def suited_to(self, problem: Problem) -> Region:
        """This region, or one that starts from fewer points if `problem` ties runs to each other."""
        if self.is_listed or not problem.ties_runs:
            return self
        if problem.noise_covariance is not None and not callable(problem.noise_covariance):
            raise InputError("a Region has no fixed rows to give a noise_covariance for. Use a Kernel, or a grid.")
        coarse = copy.copy(self)
        lattice = self._place(self._lattice(np.random.default_rng(0), TIED_START))[0]
        lattice = np.unique(lattice[self.contains(lattice)], axis=0)
        # Cuts, or many factors, leave too few of the lattice or too many.
        points = np.vstack([np.random.default_rng(0).permutation(part) for part in (lattice, self.start)])
        coarse.start = (
            lattice if 0.5 <= len(lattice) / TIED_START <= 2.5 else np.unique(points[: 2 * TIED_START], axis=0)
        )
        return coarse

    def check(self, problem: Problem) -> None:
        """Refuse whatever in `problem` would lose its meaning as points are added."""
        if self.is_listed:
            return
        listing = "or list the candidates with grid or simplex."
        over_candidates = getattr(problem.criterion, "points", 0) is None
        if np.ndim(problem.noise_sd) or (over_candidates and getattr(problem.criterion, "weights", None) is not None):
            raise InputError(
                f"a Region has no fixed rows to give noise or weights for. Use a derived column, {listing}"
            )
        for name in problem.parameters if self.continuous.any() else ():
            if re.search(r"\b(bs|cr|cc)\((?!.*knots)", name):
                raise InputError(
                    f"{name} takes its knots from quantiles of the candidates, which a Region does not have. "
                    f"Name them, as in bs(x, knots=[0.3, 0.6]), {listing}"
                )
        if problem.ties_runs:  # whose own limits on single candidates hold for any points
            replace(problem, constraints=problem.untied_constraints, noise_covariance=None)
            return
        for name, bounds in problem.constraint_set.bounds.items():
            if bounds.lower.any() or self.continuous.any():
                raise InputError(
                    f"{name} limits single candidates, which in a Region can be as close as they like. "
                    f"Use Quota for a part of the region and `completed` for given runs, {listing}"
                )
        fresh = self._place(np.random.default_rng(1).random((200, len(self.names))))[0]
        fresh = np.vstack([self.start[:1], fresh[self.contains(fresh)]])
        try:
            problem.gradient(self.table(fresh))
            constraint_set = self.constraint_set(problem, fresh)
        except InputError as error:
            raise InputError(
                f"the problem fails at a new point of the Region: {error} Give costs as derived columns and conditions "
                f"as text, give categorical and hard-to-change factors a list of levels, {listing}"
            ) from None
        if constraint_set.indicator_matrix.shape != problem.constraint_set.indicator_matrix.shape:
            raise InputError(
                "a constraint has a row or a set-up cost for each value of a factor that has too many values to list. "
                f"Give that factor a list of levels, {listing}"
            )

    def constraint_set(self, problem: Problem, points: Array) -> ConstraintSet:
        """The constraints on `start` followed by `points`. With `start` there, no level is ever absent."""
        table = self.table(np.vstack([self.start, points]))
        return compile_constraints(problem.constraints, Runs(len(table), lambda: table))

    @property
    def is_listed(self) -> bool:
        """Whether `listed()` is the whole region."""
        return not self.continuous.any() and math.prod(map(len, self.levels.values())) <= MAX_LISTED

    def listed(self) -> pd.DataFrame:
        """The points that a search starts from."""
        return self.table(self.start)

    def table(self, points: Array) -> pd.DataFrame:
        """Points in the user's terms, with the derived columns."""
        return pd.DataFrame(self._columns(points))

    def _columns(self, points: Array) -> dict[str, Any]:
        columns = {
            name: self.levels[name][values.astype(int)] if name in self.levels else values
            for name, values in zip(self.names, points.T, strict=True)
        }
        for name, how in self.derived.items():
            values = how.evaluate(columns) if isinstance(how, Expression) else np.asarray(how(pd.DataFrame(columns)))
            if values.shape not in ((), (len(points),)):
                raise InputError(f"the derived column {name!r} has shape {values.shape}. Give one value for each row.")
            columns[name] = np.broadcast_to(values, len(points))
        return columns

    def margins(self, points: Array) -> Array:
        """How far each point is inside each cut."""
        if not self.cuts:
            return np.empty((len(points), 0))
        columns = self._columns(points)
        return np.hstack([cut.margins(columns) for cut in self.cuts])

    def contains(self, points: Array) -> Array:
        return np.asarray((self.margins(points) >= 0).all(axis=1))

    def twins(self, factor: int) -> list[int]:
        """The places of the factors that are this one again, in other members of a set."""
        return []

    def snap(self, points: Array) -> Array:
        """Within the ranges, and exactly at an end where only rounding keeps a value from it."""
        for end in (self.lower, self.upper):
            points = np.where(np.abs(points - end) <= 1e-13 * (self.upper - self.lower), end, points)
        return points.clip(self.lower, self.upper)

    def furthest(self, inside: Array, towards: Array) -> Array:
        """`towards`, or where a cut stops the straight way there. The ends must have the same levels."""
        result, blocked = towards.copy(), ~self.contains(towards)
        near, far = inside[blocked], towards[blocked]
        for _ in range(36 if blocked.any() else 0):
            middle = (near + far) / 2
            fits = self.contains(middle)[:, None]
            near, far = np.where(fits, middle, near), np.where(fits, far, middle)
        result[blocked] = near
        return result

    def spread(self) -> tuple[Array, Array]:
        """Points, and weights that make a mean over them the mean over the region."""
        from scipy.stats.qmc import Sobol

        points, weights = self._place(Sobol(len(self.names), seed=0).random(2**13))
        inside = self.contains(points)
        if inside.sum() < 500:
            raise InputError("`where` leaves too little of the ranges to average over. Narrow them, or give `points`.")
        return points[inside], weights[inside]

    @cached_property
    def start(self) -> Array:
        """The whole grid of levels if it is small. Otherwise a lattice, points in between, and points on the cuts."""
        random = np.random.default_rng(0)
        points = np.vstack([self._place(self._lattice(random, START))[0], self._blends(random)])
        points = points[self.contains(points)]
        if self.is_listed:
            return points
        # Half of the points in between crowd the lower ends, where a range of doses or sizes spans many decades.
        cube = random.random((START * 50 if self.cuts else START, len(self.names)))
        cube[::2, self.continuous & ~self.mixed & (self.lower >= 0)] **= 8
        between = self._place(cube)[0]
        between = between[self.contains(between)][: max(START // 4, START - len(points))]
        points = np.unique(np.vstack([points, between]), axis=0)
        if not (self.cuts and self.continuous.any() and len(points)):
            return points
        # Rays from points inside reach the cuts, and fill a region too small for random points to hit.
        origins = random.choice(points, START // 4)
        goals = np.where(self.continuous, self._place(random.random(origins.shape))[0], origins)
        ends = self.furthest(origins, goals)
        if self._are_stuck(origins, ends):  # the region has no volume, but may be made of faces of the ranges
            ends = self.furthest(origins, self._on_the_same_face(origins, goals))
            if self._are_stuck(origins, ends):
                return points[:0]
        on_the_way = self.snap(origins + random.random((len(origins), 1)) * (ends - origins))
        return np.unique(np.vstack([points, ends, on_the_way[self.contains(on_the_way)]]), axis=0)

    def _are_stuck(self, origins: Array, ends: Array) -> bool:
        return bool((np.abs(ends - origins) <= 1e-9 * (self.upper - self.lower)).all())

    def _on_the_same_face(self, origins: Array, goals: Array) -> Array:
        """`goals`, but with any factor that is at an end of its range, or at zero, left there."""
        held = (origins == self.lower) | (origins == self.upper) | (origins == 0)
        moves = np.where(held, 0, goals - origins)
        free = self.mixed & ~held
        moves -= free * (moves * free).sum(axis=1, keepdims=True) / free.sum(axis=1, keepdims=True).clip(1)
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where(moves == 0, 1, (np.where(moves > 0, self.upper, self.lower) - origins) / moves)
        return self.snap(origins + moves * room.min(axis=1, keepdims=True).clip(max=1))

    def _blends(self, random: np.random.Generator) -> Array:
        """Mixtures with one, two or three parts in equal shares above their lower ends, if there are cuts."""
        parts = np.flatnonzero(self.mixed & bool(self.cuts))
        subsets = (chosen for count in (1, 2, 3) for chosen in itertools.combinations(parts, count))
        shares = [np.isin(range(len(self.names)), chosen) / len(chosen) for chosen in itertools.islice(subsets, START)]
        blends = self.lower + np.reshape(shares, (-1, len(self.names))) * (self.total - self.lower[self.mixed].sum())
        points = np.where(self.mixed, blends, self._place(random.random(blends.shape))[0])
        return points[(points <= self.upper).all(axis=1)]

    def _lattice(self, random: np.random.Generator, size: int) -> Array:
        """In the unit cube: each level, and an odd number of values of each range. A sample, if that is too many."""
        room = size / math.prod(map(len, self.levels.values()))
        values = 1 + 2 * int(np.clip(room ** (1 / max(1, self.continuous.sum())) / 2 + 1e-9, 1, 100))
        axes = [
            np.linspace(0, 1, values) if is_range else (np.arange(top + 1) + 0.5) / (top + 1)
            for is_range, top in zip(self.continuous, self.upper, strict=True)
        ]
        if self.is_listed or math.prod(map(len, axes)) <= 2 * START:
            return np.array(list(itertools.product(*axes)))
        cube = np.column_stack([random.choice(axis, START) for axis in axes])
        # Purely random points are all alike in cost. Draw half towards the low corner, the centre or the high corner.
        drawn = random.random(cube.shape) < random.uniform(-1, 1, (START, 1))
        return np.vstack([np.eye(len(axes)), np.where(drawn, random.choice([0, 0.5, 1], (START, 1)), cube)])

    def _place(self, cube: Array) -> tuple[Array, Array]:
        """Map the unit cube onto the ranges. Uniform points with these weights are uniform there."""
        width = self.upper - self.lower
        points = np.where(self.continuous, self.lower + cube * width, cube * (width + 1) // 1).clip(max=self.upper)
        weights = np.ones(len(cube))
        parts = sorted(np.flatnonzero(self.mixed), key=width.__getitem__)
        left = np.full(len(cube), self.total - self.lower[self.mixed].sum())
        for done, part in enumerate(parts, 1):
            # Of what is left, a uniform mixture gives this part a Beta(1, later) share; keep it within the ranges.
            later = len(parts) - done
            least, most = np.maximum(left - width[parts[done:]].sum(), 0), np.minimum(left, width[part])
            high, low = ((1 - share / np.maximum(left, 1e-300)) ** later for share in (least, most))
            share = left * (1 - (high - cube[:, part] * (high - low)) ** (1 / later)) if later else left
            weights *= high - low if later else 1
            points[:, part] = self.lower[part] + np.clip(share, least, most)
            left = left - np.clip(share, least, most)
        return self.snap(points), weights


def _range(name: str, ends: tuple[Any, ...]) -> tuple[float, float]:
    if len(ends) != 2 or any(isinstance(end, str) for end in ends):
        raise InputError(f"{name!r} is in round brackets, which mean (low, high). Put levels in square brackets.")
    low, high = finite(ends, f"the range of {name!r}", ndim=1)
    if not low < high:
        raise InputError(
            f"the range of {name!r} runs from {low:g} to {high:g}. Give the lower end first, or one level."
        )
    return low, high
