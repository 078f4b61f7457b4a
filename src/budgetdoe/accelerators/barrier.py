"""Relaxed designs by Newton steps along a central path: for E, G and worst cases, and for designs with many points.

One number, the softness, rounds the corners of the criterion and keeps the counts off their limits. It falls whenever
the steps have caught up with it, and the gap falls with it. A step is one Cholesky factorisation on a working set.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.steps import TINY, Iterate, appeal
from budgetdoe.compiled.polytope import Polytope, top
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array
from budgetdoe.problem.matrices import dense

DIFFERENCE = 1e-3  # the relative change of the softness that gives the scores' slope in it
INSIDE = 0.1  # the share of the way from a limit toward a typical count at which the path starts
ROUNDING = 1e-13  # of a loss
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
        self.softness = tuning.FIRST_SOFTNESS
        self.entering = max(tuning.BARRIER_ENTERING * criterion.width, tuning.FEWEST_BARRIER_ENTERING)

        wish = self._wish_to_move(start.tangent)
        between = int(np.count_nonzero(wish == np.inf))
        chosen = top(wish, between + self.entering)
        open_rows = self.size + np.flatnonzero(polytope.lower < polytope.upper)
        self.moving = np.append(np.sort(chosen[wish[chosen] > -np.inf]), open_rows)
        typical = self._typical(start.tangent)
        typical = np.append(typical, abs(polytope.matrix) @ np.where(wish >= wish[chosen].min(), typical, 0))
        inset = INSIDE * np.minimum(typical.clip(TINY), self.high - self.low)[self.moving]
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
        """Goes on until the softness is below `gap` and nothing is left to correct, or rounding stops the steps."""
        last_softness = tuning.LAST_SOFTNESS * gap
        error = math.inf  # the Newton decrement over the softness
        corrections = 0
        seconds = 0.0
        with contextlib.suppress(np.linalg.LinAlgError, FloatingPointError):
            for _ in range(tuning.BARRIER_STEPS):
                counts = self.values[: self.size].copy()
                tangent = self._softened(self.criterion, self.softness).tangent(counts)
                yield Iterate(counts, tangent, self.duals, seconds + work.tangent(self.criterion, self.size))
                seconds = work.barrier_step(self.criterion, len(self.moving))
                if len(self.moving) > tuning.BARRIER_CANDIDATES or corrections > tuning.MOST_CORRECTIONS:
                    return
                wish = self._wish_to_move(tangent)
                wish[wish == np.inf] = -np.inf
                lacking = wish.max() > max(self.softness, min(error, 1) * tuning.SCORE_NOISE)
                if error < tuning.CENTRED and (lacking or self.softness > last_softness):
                    lower = max(self.softness * tuning.SOFTNESS_FALL, last_softness)
                    self._advance(tangent, wish, self.softness if lacking else lower)
                    error = math.inf
                    corrections = 0
                elif error > ROUNDING:
                    error = self._step(self.softness, np.arange(0), np.zeros(0)) / self.softness
                    corrections += 1
                else:
                    return

    def _advance(self, tangent: Tangent, wish: Array, softness: float) -> None:
        """One step toward this softness, which also takes candidates into and out of the working set."""
        margin = math.sqrt(self.softness)  # between the appeal of the candidates that belong and of those that do not
        typical = self._typical(tangent)
        inside = self.moving[self.moving < self.size]
        pull = appeal(self.polytope, tangent.scores, self.duals)[inside]
        limits = np.where(pull < 0, self.low[inside], self.high[inside])
        leaving = (np.abs(pull) > margin) & (np.abs(limits - self.values[inside]) < 2 * margin * typical[inside])

        entering = top(wish, self.entering)
        entering = entering[wish[entering] > -margin / 2]
        central = typical[entering] * softness / np.maximum(-wish[entering], 2 * softness)
        moves = np.minimum(central, (self.high - self.low)[entering] / 2)
        moves *= np.where(self.values[entering] == self.low[entering], 1, -1)
        self._step(
            softness, np.append(inside[leaving], entering), np.append(limits[leaving], self.values[entering] + moves)
        )

    @np.errstate(divide="raise", over="raise", invalid="raise")
    def _step(self, softness: float, steered: Array, goals: Array) -> float:
        """A Newton step to the centre for `softness`, in which `steered` head for `goals`. Returns the decrement."""
        free = np.setdiff1d(self.moving, steered, assume_unique=True)
        index = np.concatenate([steered, free])  # the rows' totals come last
        candidates = index[index < self.size]
        count = len(candidates)
        fixed = len(steered)
        here = self.values[index]
        tangent_at = self._tangents(candidates)
        tangent = tangent_at(here, self.softness)
        scores = tangent.scores[:count]
        if softness < self.softness:
            # The scores bend sharply in the softness, and only their slope leads along the path.
            nearby = tangent_at(here, self.softness * (1 - DIFFERENCE)).scores[:count]
            scores = scores + (nearby - scores) * (1 - softness / self.softness) / DIFFERENCE
        self.softness = softness
        weight = self.weight

        distances = self._distances(free)
        forces = self.forces[:, free]
        hessian = tangent.hessian(np.arange(count))
        change = np.append(goals - here[:fixed], np.zeros(len(free)))
        downhill = weight / distances[0] - weight / distances[1]
        downhill[: count - fixed] += scores[fixed:] - hessian[fixed:, :fixed] @ change[:fixed]
        totals = np.eye(len(self.duals))[:, index[count:] - self.size]
        rows = np.hstack([dense(self.polytope.matrix[:, candidates]), -totals])
        wanted = self.values[self.size :] - self.polytope.matrix @ self.values[: self.size] - rows @ change
        diagonal = (forces / distances).sum(axis=0)
        change[fixed:], duals = _newton_system(
            hessian[fixed:, fixed:], diagonal, downhill, rows[:, fixed:], wanted, self.duals
        )
        widening = np.stack([change[fixed:], -change[fixed:]])  # of the distances

        def merit(length: float) -> float:
            logarithms = np.log1p(length * widening / distances).sum()
            return (
                tangent_at(here + length * change, softness).loss
                - weight * logarithms
                + length * duals @ (rows @ change)
            )

        length = _longest(distances, widening)
        level = merit(0) + ROUNDING + fixed * weight  # the steered have no barrier here to pay for their moves
        while length > tuning.SHORTEST_STEP and merit(length) > level:
            length /= 2

        self.values[index] = here + length * change
        if length == 1:
            self.values[steered] = goals
        self.duals = duals
        force_changes = (weight - forces * widening) / distances - forces
        self.forces[:, free] = forces + _longest(forces, force_changes) * force_changes
        kept = steered[self._distances(steered).all(axis=0)]
        self.forces[:, kept] = weight / self._distances(kept)
        self.moving = np.union1d(free, kept)
        return abs((downhill - duals @ rows[:, fixed:]) @ change[fixed:]) if length > tuning.FULL_STEP else math.inf

    def _tangents(self, candidates: Array) -> Callable[[Array, float], Tangent]:
        """A function from the counts of these candidates, and a softness, to a tangent that has them first."""
        others = np.setdiff1d(self.values[: self.size].nonzero()[0], candidates, assume_unique=True)
        part = self.criterion.take(np.append(candidates, others))
        held = self.values[others]
        return lambda values, softness: self._softened(part, softness).tangent(
            np.append(values[: len(candidates)], held)
        )

    def _softened(self, criterion: CompiledCriterion, softness: float) -> CompiledCriterion:
        return criterion.softened(softness).guarded(PAD * softness * self.criterion.partial)

    def _distances(self, index: Array) -> Array:
        return np.stack([self.values[index] - self.low[index], self.high[index] - self.values[index]])

    def _typical(self, tangent: Tangent) -> Array:
        """For each candidate, the count that is worth as much as the mean one in the working set."""
        worth = np.maximum(tangent.scores, np.abs(self.duals @ self.polytope.matrix))
        return 1 / (len(self.moving) * worth).clip(TINY)

    def _wish_to_move(self, tangent: Tangent) -> Array:
        """The appeal of leaving a limit: infinite for a candidate at neither, and minus that for one at both."""
        wish = appeal(self.polytope, tangent.scores, self.duals)
        empty = self.values[: self.size] == self.polytope.least
        full = self.values[: self.size] == self.polytope.most
        return np.select([empty & full, empty, full], [-np.inf, wish, -wish], np.inf)


def _longest(values: Array, changes: Array) -> float:
    """The longest step, up to 1, that leaves positive values safely so."""
    falls = np.divide(-changes, values, out=np.zeros(values.shape), where=values > 0)
    return tuning.TO_BOUNDARY / max(falls.max(initial=0), tuning.TO_BOUNDARY)


def _newton_system(
    hessian: Array, diagonal: Array, downhill: Array, rows: Array, wanted: Array, duals: Array
) -> tuple[Array, Array]:
    """x and the new duals, with (hessian + diagonal) x + duals @ rows = downhill and rows @ x = wanted.

    The Hessian covers the first variables, and is overwritten. Solving for the change in `duals` keeps more digits.
    """
    count = len(hessian)
    hessian = np.ascontiguousarray(hessian)
    hessian.flat[:: count + 1] = np.abs(hessian.diagonal()) * (1 + ROUNDING) + diagonal[:count]
    factor, failed = dpotrf(hessian.T, lower=1, overwrite_a=1, clean=0)
    if failed or not count:
        raise np.linalg.LinAlgError("rounding has swamped the curvature")
    sides = np.vstack([downhill - duals @ rows, rows]).T
    solved = np.vstack([dpotrs(factor, sides[:count], lower=1)[0], sides[count:] / diagonal[count:, None].clip(TINY)])
    coupling = rows @ solved[:, 1:]
    scale = np.sqrt(coupling.diagonal()).clip(1e-100)
    excess = rows @ solved[:, 0] - wanted
    shift = np.linalg.lstsq(coupling / scale / scale[:, None], excess / scale, rcond=1e-14)[0] / scale
    return solved[:, 0] - solved[:, 1:] @ shift, duals + shift
