"""Relaxed designs by Newton steps along a central path: for E, G and worst cases, and for designs with many points.

One number, the softness, rounds the corners of the criterion and keeps the counts off their limits. It falls whenever
the steps have caught up with it, and the gap falls with it. A step is one Cholesky factorisation on a working set.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from budgetdoe.accelerators import work
from budgetdoe.accelerators.steps import Iterate, appeal
from budgetdoe.compiled.polytope import Polytope, top
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array
from budgetdoe.problem.matrices import dense

DIFFERENCE = 1e-3  # the relative change of the softness that gives the scores' slope in it
INSIDE = 0.1  # the share of the way from a limit toward a typical count at which the path starts
PAD = 1e-3  # times the softness: keeps the information regular where the best design is singular


class Barrier:
    """The variables are the counts, then the rows' totals. Those in `moving` are strictly within their limits."""

    def __init__(self, criterion: CompiledCriterion, polytope: Polytope, start: Iterate) -> None:
        self.criterion = criterion
        self.polytope = polytope
        self.size = len(polytope.most)
        self.low = np.append(polytope.least, polytope.lower)
        self.high = np.append(polytope.most, polytope.upper)
        self.values = np.append(start.counts, polytope.matrix @ start.counts).clip(self.low, self.high)
        self.duals = start.duals
        self.softness = work.FIRST_SOFTNESS
        self.entering = max(work.BARRIER_ENTERING * criterion.width, work.FEWEST_BARRIER_ENTERING)

        wish = self._wish_to_move(start.tangent)
        between = int(np.count_nonzero(wish == np.inf))
        chosen = top(wish, between + self.entering)
        open_rows = self.size + np.flatnonzero(polytope.lower < polytope.upper)
        self.moving = np.append(np.sort(chosen[wish[chosen] > -np.inf]), open_rows)
        typical = self._typical(start.tangent)
        typical = np.append(typical, abs(polytope.matrix) @ np.where(wish >= wish[chosen].min(), typical, 0))
        inset = INSIDE * np.minimum(typical.clip(1e-200), self.high - self.low)[self.moving]
        self.values[self.moving] = self.values[self.moving].clip(
            self.low[self.moving] + inset, self.high[self.moving] - inset
        )
        self.forces = np.zeros((2, len(self.values)))  # the multipliers of the lower and the upper limits
        self.forces[:, self.moving] = self.weight / self._distances(self.moving)

    @property
    def weight(self) -> float:
        """Of the logarithm of each distance to a limit."""
        return self.softness / max(len(self.moving), 1)

    def steps(self, gap: float) -> Iterator[Iterate]:
        """Goes on until the softness is far below `gap`, or the steps fail."""
        decrement = math.inf
        corrections = 0
        for _ in range(work.BARRIER_STEPS):
            counts = self.values[: self.size].copy()
            tangent = self._softened(self.criterion, self.softness).tangent(counts)
            seconds = work.tangent(self.criterion, self.size) + work.barrier_step(self.criterion, len(self.moving))
            yield Iterate(counts, tangent, self.duals, seconds)
            if len(self.moving) > work.BARRIER_CANDIDATES or corrections > work.MOST_CORRECTIONS:
                return
            wish = self._wish_to_move(tangent)
            wish[wish == np.inf] = -np.inf
            lacking = wish.max() > max(self.softness, min(decrement / self.softness, 1) * work.SCORE_NOISE)
            can_fall = self.softness > work.LAST_SOFTNESS * gap
            try:
                if decrement < work.CENTRED * self.softness and (lacking or can_fall):
                    softness = max(self.softness * work.SOFTNESS_FALL, work.LAST_SOFTNESS * gap)
                    self._advance(tangent, wish, self.softness if lacking else softness)
                    decrement = math.inf
                    corrections = 0
                elif decrement < 1e-14 * self.softness:
                    return
                else:
                    decrement = self._step(self.softness, np.arange(0), np.zeros(0))
                    corrections += 1
            except np.linalg.LinAlgError:
                return

    def _advance(self, tangent: Tangent, wish: Array, softness: float) -> None:
        """One step toward this softness, which also takes candidates into and out of the working set."""
        margin = math.sqrt(self.softness)
        entering = top(wish, self.entering)
        entering = entering[wish[entering] > -margin / 2]
        inside = self.moving[self.moving < self.size]
        pull = appeal(self.polytope, tangent.scores, self.duals)[inside]
        goals = np.where(pull < 0, self.low[inside], self.high[inside])
        typical = self._typical(tangent)
        leaving = (np.abs(pull) > margin) & (np.abs(goals - self.values[inside]) < 2 * margin * typical[inside])

        first_counts = np.minimum(
            typical[entering] * softness / np.maximum(-wish[entering], 2 * softness),
            (self.high - self.low)[entering] / 2,
        )
        first_counts *= np.where(self.values[entering] == self.low[entering], 1, -1)
        steered = np.append(inside[leaving], entering)
        self._step(softness, steered, np.append(goals[leaving], self.values[entering] + first_counts))

    def _step(self, softness: float, steered: Array, goals: Array) -> float:
        """A Newton step to the centre for `softness`, in which `steered` head for `goals`. Returns the decrement."""
        free = np.setdiff1d(self.moving, steered, assume_unique=True)
        index = np.concatenate([steered, free])  # the rows' totals come last
        candidates = index[index < self.size]
        count = len(candidates)
        part = self._part(candidates)
        here = self.values[index]
        tangent = self._softened(part, self.softness).tangent(here[:count])
        scores = tangent.scores
        if (
            softness < self.softness
        ):  # the scores bend sharply in the softness, and only their slope leads along the path
            nearby = self._softened(part, self.softness * (1 - DIFFERENCE)).tangent(here[:count]).scores
            scores = scores + (nearby - scores) * (1 - softness / self.softness) / DIFFERENCE
        self.softness = softness
        weight = self.weight

        fixed = len(steered)
        distances = self._distances(free)
        forces = self.forces[:, free]
        hessian = tangent.hessian(np.arange(count))
        change = np.append(goals - here[:fixed], np.zeros(len(free)))
        downhill = np.zeros(len(free))
        downhill[: count - fixed] = scores[fixed:] - hessian[fixed:, :fixed] @ change[:fixed]
        downhill += weight / distances[0] - weight / distances[1]
        rows = np.hstack(
            [dense(self.polytope.matrix[:, candidates]), -np.eye(len(self.duals))[:, index[count:] - self.size]]
        )
        excess = self.polytope.matrix @ self.values[: self.size] - self.values[self.size :]
        change[fixed:], duals = _newton_system(
            hessian[fixed:, fixed:],
            (forces / distances).sum(axis=0),
            downhill,
            rows[:, fixed:],
            -excess - rows @ change,
            self.duals,
        )
        toward = np.stack([change[fixed:], -change[fixed:]])
        decrement = abs((downhill - duals @ rows[:, fixed:]) @ change[fixed:])

        criterion = self._softened(part, softness)

        def merit(length: float) -> float:
            values = here + length * change
            logarithms = np.log1p(length * toward / distances).sum()
            return criterion.tangent(values[:count]).loss - weight * logarithms + length * duals @ (rows @ change)

        length = _longest(distances, toward)
        level = merit(0) + 1e-13 + fixed * weight
        while length > work.SHORTEST_STEP and merit(length) > level:
            length /= 2

        self.values[index] = here + length * change
        if length == 1:
            self.values[steered] = goals
        self.duals = duals
        force_changes = (weight - forces * toward) / distances - forces
        self.forces[:, free] = forces + _longest(forces, force_changes) * force_changes
        kept = steered[self._distances(steered).all(axis=0)]
        self.forces[:, kept] = weight / self._distances(kept)
        self.moving = np.union1d(free, kept)
        return decrement if length > 0.5 else math.inf

    def _part(self, candidates: Array) -> CompiledCriterion:
        """The criterion on these candidates, with the runs of the others made already."""
        others = self.values[: self.size].copy()
        others[candidates] = 0
        return self.criterion.holding(others).take(candidates)

    def _softened(self, criterion: CompiledCriterion, softness: float) -> CompiledCriterion:
        return criterion.softened(softness).guarded(PAD * softness * self.criterion.partial)

    def _distances(self, index: Array) -> Array:
        return np.stack([self.values[index] - self.low[index], self.high[index] - self.values[index]])

    def _typical(self, tangent: Tangent) -> Array:
        """For each candidate, the count that is worth as much as the mean one in the working set."""
        worth = np.maximum(tangent.scores, np.abs(self.duals @ self.polytope.matrix))
        return 1 / (len(self.moving) * worth).clip(1e-200)

    def _wish_to_move(self, tangent: Tangent) -> Array:
        """The appeal of leaving a limit: infinite for a candidate at neither, and minus that for one at both."""
        wish = appeal(self.polytope, tangent.scores, self.duals)
        empty = self.values[: self.size] == self.polytope.least
        full = self.values[: self.size] == self.polytope.most
        return np.select([empty & full, empty, full], [-np.inf, wish, -wish], np.inf)


def _longest(values: Array, changes: Array) -> float:
    """The longest step, up to 1, that leaves positive values safely so."""
    falls = np.divide(-changes, values, out=np.zeros(values.shape), where=values > 0)
    return work.TO_BOUNDARY / max(falls.max(initial=0), work.TO_BOUNDARY)


def _newton_system(
    hessian: Array, diagonal: Array, downhill: Array, rows: Array, wanted: Array, duals: Array
) -> tuple[Array, Array]:
    """x and the new duals, with (hessian + diagonal) x + duals @ rows = downhill and rows @ x = wanted.

    The Hessian covers the first variables, and is overwritten. Solving for the change in `duals` keeps more digits.
    """
    count = len(hessian)
    hessian = np.ascontiguousarray(hessian)
    hessian.flat[:: count + 1] = np.abs(hessian.diagonal()) * (1 + 1e-13) + diagonal[:count]
    factor, failed = dpotrf(hessian.T, lower=1, overwrite_a=1, clean=0)
    if failed or not count:
        raise np.linalg.LinAlgError("rounding has swamped the curvature")
    sides = np.vstack([downhill - duals @ rows, rows]).T
    solved = np.vstack([dpotrs(factor, sides[:count], lower=1)[0], sides[count:] / diagonal[count:, None].clip(1e-200)])
    coupling = rows @ solved[:, 1:]
    scale = np.sqrt(coupling.diagonal()).clip(1e-100)
    shift = (
        np.linalg.lstsq(coupling / scale / scale[:, None], (rows @ solved[:, 0] - wanted) / scale, rcond=1e-14)[0]
        / scale
    )
    return solved[:, 0] - solved[:, 1:] @ shift, duals + shift
