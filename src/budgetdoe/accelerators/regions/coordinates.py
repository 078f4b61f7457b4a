"""Coordinate exchange with annealing: whole runs move through a region one factor at a time, and no grid is listed."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.penalties import Penalties
from budgetdoe.accelerators.regions.landscape import Landscape, Support
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array
from budgetdoe.problem.regions import Region

PAD = 1e-9  # on the information, for designs that are singular on the way


def neighbours(region: Region, points: Array, step: float, random: np.random.Generator) -> tuple[Array, Array]:
    """Points that differ in one factor, or in two parts of a mixture, and which of `points` each comes from.

    A continuous factor goes to its ends, to its middle, and either way by `step` of its range. In a set, it
    also goes to its value in any other member, as the best schedules repeat their times.
    """
    lower = region.lower
    upper = region.upper
    axes = np.eye(len(region.names))
    moves = []
    for factor in np.flatnonzero(~region.mixed).tolist():
        here = points[:, factor]
        low = lower[factor]
        high = upper[factor]
        if region.continuous[factor]:
            goals = [low, high, (low + high) / 2, here - step * (high - low), here + step * (high - low)]
            goals += [points[:, twin] for twin in region.twins(factor)]
        elif high <= tuning.NEAR_LEVELS:
            goals = [(here + shift) % (high + 1) for shift in range(1, int(high) + 1)]
        else:
            goals = [low, high, *(here + shift for shift in range(-tuning.NEAR_LEVELS, tuning.NEAR_LEVELS + 1))]
        moves += [(axes[factor], np.clip(goal, low, high) - here) for goal in goals]
    for giver in np.flatnonzero(region.mixed):
        for taker in np.flatnonzero(region.mixed & (axes[giver] == 0)):
            most = np.minimum(points[:, giver] - lower[giver], upper[taker] - points[:, taker])
            moves += [
                (axes[taker] - axes[giver], share) for share in (most, most / 2, np.minimum(most, step * region.total))
            ]
    directions = np.array([move[0] for move in moves])
    lengths = np.array([move[1] for move in moves]).T
    chosen = np.argsort(random.random(lengths.shape) + (lengths == 0), axis=1)[:, : tuning.POINT_MOVES]
    shifts = np.take_along_axis(lengths, chosen, axis=1)[:, :, None] * directions[chosen]
    if region.cuts:  # moving along a cut takes two factors at once
        shifts = np.hstack([shifts, shifts + np.roll(shifts, 1, axis=1)])
    moved = points[:, None] + shifts
    slack = 1e-12 * (upper - lower)
    parents, kept = np.nonzero(shifts.any(axis=2) & ((moved >= lower - slack) & (moved <= upper + slack)).all(axis=2))
    moved = region.snap(moved[parents, kept])
    if region.cuts:
        sliding = (moved == points[parents])[:, ~region.continuous].all(axis=1)
        moved[sliding] = region.furthest(points[parents[sliding]], moved[sliding])
    inside = region.contains(moved)
    return moved[inside], parents[inside]


def climbed(landscape: Landscape, design: Support, prices: Array, random: np.random.Generator) -> Array:
    """Points where a relaxed design would gain most for their price, found by moving its own points uphill."""
    region = landscape.region
    size = len(design.points)
    points = random.permutation(design.points)[: tuning.CLIMBERS]
    for _ in range(tuning.CLIMBS):
        moved, parents = neighbours(region, points, 10 ** random.uniform(*tuning.CLIMB_STEPS), random)
        moved = np.vstack([points, moved])
        parents = np.append(np.arange(len(points)), parents)
        criterion = landscape.criterion(landscape.rows(np.vstack([design.points, moved]))).guarded(PAD)
        scores = criterion.tangent(np.pad(design.counts, (0, len(moved)))).scores[size:]
        costs = np.abs(prices @ region.constraint_set(landscape.problem, moved).matrix[:, len(region.start) :])
        order = np.lexsort([-scores / np.maximum(costs, 1e-200), parents])
        points = moved[order[np.searchsorted(parents[order], np.arange(len(points)))]]
    return points


class Annealing:
    """`best` is the best feasible design of the latest cycle, and `loss` is its loss."""

    def __init__(self, landscape: Landscape, seed: int) -> None:
        self.landscape = landscape
        self.random = np.random.default_rng(seed)
        self.usual = 0.0  # what the gentlest move typically costs

    def cycle(self, start: Support, sweeps: int) -> Iterator[float]:
        """Cool over `sweeps` sweeps, then descend to a local optimum. Yields reckoned seconds."""
        self.best = self.current = start
        for temperature in tuning.HEAT * self.usual * np.linspace(1, tuning.COOLED, sweeps):
            self.loss = math.inf
            yield from self._sweep(temperature)
        self.current = self.best
        before = math.inf
        self.loss = self.landscape.loss(self.best)
        while self.loss < before - tuning.DESCENT_GAIN:
            before = self.loss
            yield from self._sweep(0.0)

    def _sweep(self, temperature: float) -> Iterator[float]:
        """Offer each point one move. When hot, moves are drawn by their Boltzmann weights, and limits only priced."""
        region = self.landscape.region
        random = self.random
        current = self.current
        visits = random.permutation(len(current.points))[: tuning.SWEEP_VISITS]
        moved, parents = neighbours(region, current.points[visits], 10 ** random.uniform(*tuning.SWEEP_STEPS), random)
        points, places = _distinct(np.vstack([current.points, moved]))
        compiled = self.landscape.compiled_at(points)
        points = np.vstack([region.start, points])
        own, places = np.split(places + len(region.start), [len(current.points)])
        counts = np.bincount(own, current.counts, len(points))
        criterion = compiled.criterion.guarded(PAD)
        penalties = Penalties(compiled)
        penalties.reset(np.arange(len(points)), counts)
        yield work.sweep_start(criterion, len(points))
        gentlest = []
        for visit, source in enumerate(own[visits]):
            index = np.union1d(counts.nonzero()[0], places[parents == visit])
            has_room = np.append(
                counts[index] < compiled.problem.constraint_set.box.upper[index], not penalties.fixed_count
            )
            # As in the exchange on a list, a blank candidate makes adding and dropping a run exchanges too.
            here = np.append(counts[index], 1)
            stay = np.searchsorted(index, source)
            leaving = np.array([stay, len(index)][: 1 + has_room[-1]])
            index = np.append(index, -1)
            losses = _losses(criterion.take(index), here, leaving)
            penalties.focus(index)
            priced = penalties.after(here, leaving, adapt=True)[1]
            penalty = np.zeros(losses.shape) if priced is None else priced
            merit = np.where(has_room & (bool(temperature) | (penalty == 0)), losses + penalty, np.inf)
            merit[0, stay] = level = losses[0, stay] + penalty[0, stay] - 1e-10  # a tie is no reason to move
            gentlest.append(merit.min(where=merit > level + 1e-8, initial=level + 1) - level)
            row, target = divmod(int((merit - temperature * random.gumbel(size=merit.shape)).argmin()), len(index))
            here[leaving[row]] -= 1
            here[target] += 1
            counts[index[:-1]] = here[:-1]
            used = index[:-1][here[:-1] > 0]
            self.current = Support(points[used], counts[used])
            if not penalty[row, target] and losses[row, target] < self.loss - 1e-9:
                self.best = self.current
                self.loss = losses[row, target]
            yield work.sweep_visit(criterion, len(index))
        if gentlest and not temperature:
            self.usual = float(np.median(gentlest))


def _losses(criterion: CompiledCriterion, counts: Array, leaving: Array) -> Array:
    """After a run moves from each of `leaving` to each candidate. Formulas for that serve runs of one output only."""
    if next(criterion.singles()).rows.shape[1] == 1:
        loss, changes = criterion.exchanges(counts, leaving)
        return loss + changes.astype(float)
    targets = np.tile(np.arange(len(counts)), len(leaving))
    return criterion.after(counts, np.repeat(leaving, len(counts)), targets).reshape(len(leaving), -1)


def _distinct(points: Array) -> tuple[Array, Array]:
    """`np.unique` over rows, but several times faster for being unsorted."""
    keys = np.ascontiguousarray(points + 0.0).view(f"V{8 * points.shape[1]}").ravel()
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return points[first], places
