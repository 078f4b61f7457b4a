"""Candidates that are described, not listed: ranges, levels, mixtures and cuts."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size, length, number, unknown
from budgetdoe.problem.constraint_set import ConstraintSet, compile_constraints
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.linear import Runs
from budgetdoe.problem.ranges import START, Ranges

if TYPE_CHECKING:
    from budgetdoe.problem.declaration import Problem

MAX_FACTORS = 100
# Where runs are tied to each other, every point has a row or a latent effect of its own, so a search starts from few.
TIED_START = 121  # one range in 120 steps, which can be divided evenly in most ways


class Region(Ranges):
    """Candidates that are described, not listed: ranges, levels, mixtures and cuts.

    Args:
        factors: Factors whose names are not plain words, as a mapping.
        where: A condition that every point must meet, or a list of them. It may use derived columns.
        mixture: The factors that sum to `total`, each within its range if it has one.
        total: What the mixture sums to, by default 1.
        derived: Further columns by name, as expressions or functions of the table.
        **named: Each factor, as a continuous range in round brackets or a list of levels.

    Examples:
        >>> region = bd.Region(x=(0, 1), y=(0, 1), where="x + y <= 1", derived={"cost": "1 + x"})
        >>> list(region.listed().columns)
        ['x', 'y', 'cost']
        >>> design = bd.solve(bd.Problem(region, "x + y", constraints=[bd.RunCount(3)]))
        >>> sorted(design.runs[["x", "y"]].abs().round(3).to_numpy().tolist())
        [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0]]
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
        total = 1.0 if total is None or "total" in named else number(total, "the mixture's total", above=0)
        given = dict.fromkeys(mixture, (0, total)) | dict(factors or {}) | named
        if not 0 < len(given) <= MAX_FACTORS:
            raise InputError(f"a region has 1 to {MAX_FACTORS} factors, as in Region(x=(0, 1)), not {len(given)}.")
        check_size(sum(map(length, given.values())), 1, "the levels", "Give fewer, or a range as (low, high)")
        super().__init__(given, mixture, total)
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
        is_about_right = 0.5 <= len(lattice) / TIED_START <= 2.5
        coarse.start = lattice if is_about_right else np.unique(points[: 2 * TIED_START], axis=0)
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
        if problem.ties_runs:  # the ties hold for any points, and declaring the rest of the problem checks that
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

    def listed(self) -> pd.DataFrame:
        """The points that a search starts from.

        Returns:
            A table with a column for each factor and each derived column.
        """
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

    def furthest(self, inside: Array, towards: Array) -> Array:
        """`towards`, or where a cut stops the straight way there. The ends must have the same levels."""
        result = towards.copy()
        blocked = ~self.contains(towards)
        near = inside[blocked]
        far = towards[blocked]
        for _ in range(36 if blocked.any() else 0):
            middle = (near + far) / 2
            fits = self.contains(middle)[:, None]
            near = np.where(fits, middle, near)
            far = np.where(fits, far, middle)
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
        points = self._place(self._lattice(random, START))[0]
        points = np.vstack([points, self._blends(random)]) if self.cuts else points  # which may allow nothing else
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
