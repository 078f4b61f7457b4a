"""The search of a region: solve on a list of points, look round the answer for better ones, and solve again."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.constructions import two_level_designs
from budgetdoe.accelerators.penalties import Penalties
from budgetdoe.accelerators.regions.coordinates import Annealing, climbed, neighbours
from budgetdoe.accelerators.regions.landscape import Landscape, Support
from budgetdoe.accelerators.regions.polish import MERGED, merged, near, polish, scales
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.vertices import most_runs
from budgetdoe.errors import BudgetDoeError
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.relisting import relisted
from budgetdoe.solving.options import Options
from budgetdoe.solving.preparing import prepare
from budgetdoe.solving.whole import bound_whole


class Search:
    integer: ClassVar[bool]

    def __init__(self, problem: Problem, solve: Callable[..., Design], options: Options) -> None:
        self.problem = problem
        self.region = problem.candidates
        self.solve = solve
        self.options = options
        self.stop = options.stop
        self.landscape = self._landscape(relisted(problem, problem.table))
        self.size = work.region_scale(self.landscape.compiled.criterion)
        self.slowest = 0.0  # seconds that a solve on a list has taken

    def _landscape(self, listed: Problem) -> Landscape:
        return Landscape(self.region, prepare(listed, integer=self.integer))

    def late(self) -> bool:
        """Whether there is only time for one more solve."""
        remaining = self.stop.remaining
        return self.stop.interrupted or (remaining is not None and remaining <= tuning.TIME_MARGIN * self.slowest)

    def spent(self, seconds: float) -> bool:
        return self.late() or (not self.stop.time_limit and seconds >= self.stop.effort * self.size)


class RelaxedSearch(Search):
    integer = False

    def on(self, points: Array, gap: float) -> tuple[Design, Support]:
        """The relaxed design on a list."""
        before = self.stop.elapsed
        design = self.solve(self.landscape.listed(points), self.options.nested(gap=gap), integer=False)
        self.slowest = max(self.slowest, self.stop.elapsed - before)
        return design, Support.of(points, design.counts)

    def _tidied(self, design: Support) -> tuple[Array, bool]:
        """A relaxed design's points with twins merged, and whether they have reached a local optimum."""
        gathered = merged(self.landscape, design)
        is_smooth = self.landscape.compiled.criterion.smooth  # or the solves on lists are the more exact
        polished = polish(self.landscape, gathered, self.late)[0] if is_smooth else None
        return (merged(self.landscape, polished) if polished else gathered).points, polished is not None

    def refined(self, rounds: int) -> tuple[Design, Array]:
        """Each round lists the start, the design so far, its tidied points and their neighbours at a finer step."""
        landscape = self.landscape
        region = self.region
        gap = self.stop.gap
        random = np.random.default_rng(self.options.seed)
        points = region.start
        design, found = self.on(points, gap)
        seconds = 0.0
        with self.stop.catching_ctrl_c():
            for step in tuning.ROUND_STEP ** np.arange(1, rounds + 1):
                seconds += work.relaxed_round(len(found.points))
                if self.spent(seconds) or not len(found.points):
                    break
                loss = landscape.loss(found)
                tidy, polished = self._tidied(found)
                if len(tidy) > tuning.MANY_POINTS:
                    prices = [
                        getattr(design.usage.get(name), "gain", 0) or 0 for name in design.problem.constraint_set.names
                    ]
                    moved = climbed(landscape, found, np.array(prices), random)
                else:
                    moved = neighbours(region, tidy, step, random)[0]
                longer = np.unique(np.vstack([region.start, found.points, tidy, moved]), axis=0)
                latest, found = self.on(longer, gap)
                if landscape.loss(found) <= loss + gap:  # a solve that was cut short may be worse
                    design = latest
                    points = longer
                if (polished or step < tuning.FINEST_STEP or not region.continuous.any()) and loss - landscape.loss(
                    found
                ) <= gap:
                    break
        return design, points

    def design(self) -> Design:
        design, points = self.refined(tuning.REGION_ROUNDS)
        landscape = self.landscape
        found = Support.of(points, design.counts)
        gap = self.stop.gap
        if self.region.continuous.any() and len(found.points) and not self.late():
            # With no near twins on the list, the solver cannot split one point's runs among them.
            with self.stop.catching_ctrl_c(), contextlib.suppress(BudgetDoeError):
                tidy, polished = self._tidied(found)
                fewer = np.vstack([tidy, points[~near(tidy, scales(landscape, tidy), points, MERGED).any(axis=0)]])
                cleaner, support = self.on(fewer, 1e-9 if polished else gap)
                if landscape.loss(support) <= landscape.loss(found) + gap:
                    design = cleaner
        return replace(design, status="optimal" if design.efficiency_bound >= 1 - gap else "feasible")


class WholeSearch(Search):
    integer = True

    def design(self) -> Design:
        """The best design on a short list starts a search of the region, whose result joins the list for the bound.

        The bound is that of the relaxations, since a proof for whole runs on a list would flatter.
        """
        landscape = self.landscape
        points, relaxed, floor = self._guide()
        first, best = self._first(points[:0] if relaxed is None else relaxed.points, points)
        tidy = merged(landscape, best)  # many runs can be near enough to the ideal with a point split among twins
        if landscape.loss(tidy) <= landscape.loss(best) and landscape.allows(tidy):
            best = tidy
        for classical in self._constructed(best):
            if landscape.loss(classical) <= landscape.loss(best) and landscape.allows(classical):
                best = classical
                if (design := self._bounded(best, points)) and design.status == "optimal":
                    return design
        best = self._roam(best, -math.inf if relaxed is None else landscape.loss(relaxed), floor)
        return self._bounded(best, points) or first

    def _bounded(self, best: Support, points: Array) -> Design | None:
        """The design on its own points and these. None if it breaks a constraint that depends on the list."""
        points, places = np.unique(np.vstack([best.points, points]), axis=0, return_inverse=True)
        incumbent = Incumbent(prepare(self.landscape.listed(points), integer=True, stop=self.stop), self.stop.gap)
        incumbent.offer(np.bincount(places.ravel()[: len(best.points)], best.counts, len(points)))
        if incumbent.counts is None:
            return None
        bound_whole(incumbent, self.options)
        return incumbent.design()

    def _guide(self) -> tuple[Array, Support | None, float]:
        """A list of points, the relaxed design on it if that is worth finding, and the bound on its loss."""
        stop = self.stop
        if self.problem.constraint_set.indicator_count or self._is_wide():
            self.slowest = tuning.BOUND_SHARE * (stop.time_limit or 0)
            return self.region.start, None, -math.inf
        gap = stop.gap / 10 if self.size == 1 else tuning.WIDE_GAP
        share = self.options.nested(
            quiet=True, gap=gap, time_limit=stop.time_limit and tuning.GUIDE_SHARE * stop.time_limit
        )
        guide = RelaxedSearch(self.problem, partial(self.solve, method="auto"), replace(share, solver=None))
        design, points = guide.refined(rounds=1)
        self.slowest = guide.slowest
        relaxed = Support.of(points, design.counts)
        return points, relaxed, self.landscape.loss(relaxed) + math.log(max(design.efficiency_bound, 1e-300))

    def _is_wide(self) -> bool:
        """Many parameters and few runs for each, so that the relaxed design would be slow, and a poor start."""
        compiled = self.landscape.compiled
        many = tuning.WIDE_CONTINUOUS_PARAMETERS if self.region.continuous.any() else tuning.WIDE_PARAMETERS
        return compiled.criterion.width >= max(many, most_runs(compiled.polytope) / tuning.FEW_RUNS)

    def _first(self, promising: Array, points: Array) -> tuple[Design, Support]:
        """Whole runs on a short list, or if that fails on a long one.

        The work is fixed while time allows, so that a longer search repeats a shorter.
        """

        def on(listed: Array) -> tuple[Design, Support]:
            left = self.stop.remaining
            limit = None if left is None or left > 2 * self.size else max(left * tuning.SHORT_LIST_SHARE, 0.01)
            options = self.options.nested(time_limit=limit, most_work=None if limit else tuning.SHORT_LIST_WORK)
            design = self.solve(self.landscape.listed(listed), options, integer=True)
            return design, Support.of(listed, design.counts.astype(float))

        sample = np.random.default_rng(self.options.seed).permutation(points)[: tuning.SHORT_LIST]
        with contextlib.suppress(BudgetDoeError):
            design, found = on(np.unique(np.vstack([promising, sample]), axis=0))
            if self.landscape.allows(found):
                return design, found
        return on(points)

    def _constructed(self, design: Support) -> Iterator[Support]:
        """The classical two-level designs of as many runs, on the ends of the factors' ranges."""
        region = self.region
        for signs in () if region.mixed.any() else two_level_designs(round(design.counts.sum()), len(region.names)):
            corners = np.where(signs > 0, region.upper, region.lower)
            if region.contains(corners).all():
                yield Support.of(corners, np.ones(len(corners)))

    def _roam(self, best: Support, ideal: float, floor: float) -> Support:
        """Cycles of annealing, each longer than the last and each polished, until the work or the time is spent.

        `ideal` is the loss of the relaxed design on the latest list, and `floor` the bound on it.
        """
        landscape = self.landscape
        annealing = Annealing(landscape, self.options.seed)
        least = landscape.loss(best)
        # Among many ranges, a list that holds nothing better says little about the points that are not on it.
        enough = (
            ideal - math.log1p(-self.stop.gap) if self.region.continuous.sum() <= tuning.COVERED_RANGES else -math.inf
        )
        seconds = 0.0
        sweeps = 0

        def standing() -> tuple[float, float]:
            return landscape.problem.resolved.value(least)[0], math.exp(min(floor - least, 0))

        with self.stop.catching_ctrl_c():
            while len(best.points) and least > enough and not self.spent(seconds):
                for cost in annealing.cycle(best, sweeps):
                    seconds += cost
                    self.options.reporter.report(standing)
                    if self.late():
                        break
                found = [annealing.best]
                for start in (annealing.best, *self._restarts(merged(landscape, best), annealing.random)):
                    polished, cost = polish(landscape, start, self.late, rival=least)
                    found += [polished] if polished else []
                    seconds += cost
                    if self.spent(seconds):
                        break
                for design in (*found, *(merged(landscape, design) for design in found)):
                    loss = landscape.loss(design)
                    is_simpler = len(design.points) < len(best.points)
                    if loss < least + (1e-9 if is_simpler else -1e-12) and landscape.allows(design):
                        best = design
                        least = loss
                sweeps = min(2 * sweeps + 4, tuning.MOST_SWEEPS)
        return best

    def _restarts(self, design: Support, random: np.random.Generator) -> Iterator[Support]:
        """Further designs to polish, which annealing would not reach."""
        size = len(design.points)
        compiled = self.landscape.compiled
        if size <= tuning.FEW_POINTS and not Penalties(compiled).fixed_count:
            # With a run more or fewer at one point. Under a budget, the others must then move to make up for it.
            for change in random.permutation(np.vstack([np.eye(size), -np.eye(size)]))[: tuning.RECOUNTS]:
                yield Support.of(design.points, design.counts + change)
        # Under a maximum, single moves gain nothing. A polish that starts very soft gets far from anywhere.
        for _ in range(
            0 if compiled.criterion.smooth or design.counts.sum() > tuning.POLISH_VARIABLES else tuning.SCATTERS
        ):
            points = np.repeat(design.points, design.counts.astype(int), axis=0)
            anywhere = random.choice(self.region.start, (2, len(points))).mean(axis=0)
            yield Support.of(np.where(self.region.continuous, anywhere, points), np.ones(len(points)))
