"""Designs over a region: solve on a list of points, look round the answer for better ones, and solve again."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from budgetdoe.accelerators.newton import relax
from budgetdoe.accelerators.penalties import Penalties
from budgetdoe.accelerators.regions.coordinates import Annealing, climbed, neighbours
from budgetdoe.accelerators.regions.landscape import Landscape, Support
from budgetdoe.accelerators.regions.polish import MERGED, merged, near, polish, scales
from budgetdoe.compiled.certify import certify, violations
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.errors import BudgetDoeError, Infeasible, NotEstimable
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.relisting import RegionDesign, relisted
from budgetdoe.solving.options import Options
from budgetdoe.solving.preparing import prepare
from budgetdoe.stopping import DEFAULT_WORK

ROUNDS = 12
SHORT_LIST = 300
MANY_POINTS = 100  # beyond which a design has too many neighbours to list them all
FEW_POINTS = 12  # up to which one run more or fewer changes the best places of the rest


def solve_region(problem: Problem, solve: Callable[..., Design], options: Options, *, integer: bool) -> Design:
    """`solve` takes a problem over a plain table. The design's `problem` lists the points that its bound covers."""
    if problem.candidates.is_listed:
        return replace(
            solve(replace(problem, candidates=problem.table), options, integer=integer),
            scope="all designs in the region",
        )
    try:
        design = (_Whole if integer else _Relaxed)(problem, solve, options).design()
    except (Infeasible, NotEstimable) as error:
        raise type(error)(f"among {len(problem.table):,} points spread over the region, {error}") from None
    scope = f"all designs on these {len(design.counts):,} points, not of the whole region"
    found = design.problem, design.counts, design.value, design.efficiency_bound, design.status, design.usage
    return RegionDesign(*found, scope=scope, region=problem.candidates)


class _Search:
    integer: ClassVar[bool]

    def __init__(self, problem: Problem, solve: Callable[..., Design], options: Options) -> None:
        self.problem = problem
        self.region = problem.candidates
        self.solve = solve
        self.options = options
        self.stop = options.stop
        self.landscape = Landscape(problem.candidates, prepare(relisted(problem, problem.table), integer=self.integer))
        self.size = float(np.clip((self.landscape.compiled.criterion.width / 40) ** 2, 1, 10))  # scales the work
        self.slowest = 0.0  # seconds that a solve on a list has taken

    def late(self) -> bool:
        """Whether there is only time for one more solve."""
        remaining = self.stop.remaining
        return self.stop.interrupted or (remaining is not None and remaining <= 1.5 * self.slowest)

    def spent(self, work: float) -> bool:
        return self.late() or (not self.stop.time_limit and work >= self.stop.effort * self.size)


class _Relaxed(_Search):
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
        polished = polish(self.landscape, gathered, self.late)[0]
        return (merged(self.landscape, polished) if polished else gathered).points, polished is not None

    def refined(self, rounds: int) -> tuple[Design, Array]:
        """Each round lists the start, the design so far, its tidied points and their neighbours at a finer step."""
        landscape, region, gap = self.landscape, self.region, self.stop.gap
        random, points, continuous = np.random.default_rng(self.options.seed), region.start, region.continuous.any()
        design, found = self.on(points, gap)
        work = 0.0
        with self.stop.catching_ctrl_c():
            for step in 0.3 ** np.arange(1, rounds + 1):
                work += 0.05 + 2e-9 * len(found.points) ** 3
                if self.spent(work / 2) or not len(found.points):
                    break
                loss, (tidy, polished) = landscape.loss(found), self._tidied(found)
                if len(tidy) > MANY_POINTS:
                    prices = [
                        getattr(design.usage.get(name), "gain", 0) or 0 for name in design.problem.constraint_set.names
                    ]
                    moved = climbed(landscape, found, np.array(prices), random)
                else:
                    moved = neighbours(region, tidy, step, random)[0]
                longer = np.unique(np.vstack([region.start, found.points, tidy, moved]), axis=0)
                latest, found = self.on(longer, gap)
                if landscape.loss(found) <= loss + gap:  # a solve that was cut short may be worse
                    design, points = latest, longer
                if (polished or step < 1e-4 or not continuous) and loss - landscape.loss(found) <= gap:
                    break
        return design, points

    def design(self) -> Design:
        design, points = self.refined(ROUNDS)
        landscape, found, gap = self.landscape, Support.of(points, design.counts), self.stop.gap
        if self.region.continuous.any() and len(found.points) and not self.late():
            # With no near twins on the list, the solver cannot split one point's runs among them.
            with self.stop.catching_ctrl_c(), contextlib.suppress(BudgetDoeError):
                tidy, polished = self._tidied(found)
                fewer = np.vstack([tidy, points[~near(tidy, scales(landscape, tidy), points, MERGED).any(axis=0)]])
                cleaner, support = self.on(fewer, 1e-9 if polished else gap)
                if landscape.loss(support) <= landscape.loss(found) + gap:
                    design = cleaner
        return replace(design, status="optimal" if design.efficiency_bound >= 1 - gap else "feasible")


class _Whole(_Search):
    integer = True

    def design(self) -> Design:
        """The best design on a short list starts a search of the region, whose result joins the list for the bound.

        The bound is that of the relaxed design, since a proof for whole runs on a list would flatter.
        """
        landscape, stop, points = self.landscape, self.stop, self.region.start
        fine = stop.gap / 10 if self.size == 1 else 0.02
        guide, ideal, floor, promising = None, -math.inf, -math.inf, points[:0]
        if not self.problem.constraint_set.indicator_count:
            third = stop.time_limit and stop.time_limit / 3
            share = replace(self.options.nested(quiet=True, gap=fine, time_limit=third), solver=None)
            guide = _Relaxed(self.problem, partial(self.solve, method="auto"), share)
            if self._is_wide():  # the relaxed design would take much of the time, and be a poor start
                guide.slowest = 0.06 * (stop.time_limit or 0)
            else:
                relaxed, points = guide.refined(rounds=1)
                ideal, promising = landscape.loss(Support.of(points, relaxed.counts)), points[relaxed.counts > 0]
                floor = ideal + math.log(max(relaxed.efficiency_bound, 1e-300))
            self.slowest = guide.slowest
            guide.options = replace(share, stop=stop)
        first, best = self._first(promising, points)
        tidy = merged(landscape, best)  # many runs can be near enough to the ideal with a point split among twins
        if landscape.loss(tidy) <= landscape.loss(best) and landscape.allows(tidy):
            best = tidy
        best = self._roam(best, ideal, floor)
        points, places = np.unique(np.vstack([best.points, points]), axis=0, return_inverse=True)
        compiled = prepare(landscape.listed(points), integer=True)
        counts = np.bincount(places.ravel()[: len(best.points)], best.counts, len(points))
        if violations(compiled, counts):  # a rule that depends on the list, as a least efficiency does
            return first
        if guide:
            relaxed = guide.on(points, fine)[0]
            bound = compiled.criterion.rescore(relaxed.counts) + math.log(max(relaxed.efficiency_bound, 1e-300))
        else:
            relaxation = relax(compiled.criterion.smoothed(), compiled.polytope, 1e-2)
            bound = relaxation.bound if relaxation else -math.inf
        return certify(compiled, counts, bound, stop.gap)

    def _is_wide(self) -> bool:
        """Many parameters, and few runs for each. On ranges the relaxed design is worth more: it finds the levels."""
        compiled = self.landscape.compiled
        vertex = best_vertex(compiled.polytope, np.ones(len(compiled.polytope.most)))
        many = 60 if self.region.continuous.any() else 18
        return vertex is not None and compiled.criterion.width >= max(many, vertex.prices.ceiling / 4)

    def _first(self, promising: Array, points: Array) -> tuple[Design, Support]:
        """Whole runs on a short list, or if that fails on a long one.

        The work is fixed while time allows, so that a longer search repeats a shorter.
        """

        def on(listed: Array) -> tuple[Design, Support]:
            left = self.stop.remaining
            limit = None if left is None or left > 2 * self.size else max(left / 12, 0.01)
            options = self.options.nested(time_limit=limit, most_work=None if limit else 0.15 * DEFAULT_WORK)
            design = self.solve(self.landscape.listed(listed), options, integer=True)
            return design, Support.of(listed, design.counts.astype(float))

        sample = np.random.default_rng(self.options.seed).permutation(points)[:SHORT_LIST]
        with contextlib.suppress(BudgetDoeError):
            design, found = on(np.unique(np.vstack([promising, sample]), axis=0))
            if self.landscape.allows(found):
                return design, found
        return on(points)

    def _roam(self, best: Support, ideal: float, floor: float) -> Support:
        """Cycles of annealing, each longer than the last and each polished, until the work or the time is spent.

        `ideal` is the loss of the relaxed design on the latest list, and `floor` the bound on it.
        """
        landscape, annealing = self.landscape, Annealing(self.landscape, self.options.seed)
        least, enough, work, sweeps = landscape.loss(best), ideal - math.log1p(-self.stop.gap), 0.0, 0

        def standing() -> tuple[float, float]:
            return landscape.problem.resolved.value(least)[0], math.exp(min(floor - least, 0))

        with self.stop.catching_ctrl_c():
            while len(best.points) and least > enough and not self.spent(work):
                for cost in annealing.cycle(best, sweeps):
                    work += cost
                    self.options.reporter.report(standing)
                    if self.late():
                        break
                found = [annealing.best]
                for start in (annealing.best, *self._recounted(merged(landscape, best), annealing.random)):
                    polished, cost = polish(landscape, start, self.late)
                    found, work = [*found, polished] if polished else found, work + cost
                for design in (*found, *(merged(landscape, design) for design in found)):
                    loss, is_simpler = landscape.loss(design), len(design.points) < len(best.points)
                    if loss < least + (1e-9 if is_simpler else -1e-12) and landscape.allows(design):
                        best, least = design, loss
                sweeps = min(2 * sweeps + 4, 60)
        return best

    def _recounted(self, design: Support, random: np.random.Generator) -> Iterator[Support]:
        """With a run more or fewer at one point. Under a budget, the others must then move to make up for it."""
        if len(design.points) <= FEW_POINTS and not Penalties(self.landscape.compiled).fixed_count:
            for change in random.permutation(np.vstack([np.eye(len(design.points)), -np.eye(len(design.points))]))[:4]:
                yield Support.of(design.points, design.counts + change)
