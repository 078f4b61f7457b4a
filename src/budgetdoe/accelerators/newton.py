"""Relaxed designs: Newton steps, each a QP for DAQP, on a working set of the most promising candidates.

Where that QP would be too large, multiplicative steps take its place. A barrier finishes those, and any maximum.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.barrier import Barrier
from budgetdoe.accelerators.multiplicative import multiplicative_steps
from budgetdoe.accelerators.steps import TINY, Iterate, moving_candidates, narrowed, newton_step
from budgetdoe.accelerators.working_sets import Scored, Screen, spanning, working_set
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.compiled.problem import reference_design
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import RELAXED_ROUNDING
from budgetdoe.stopping import StopRule

LEAST_PAD = 1e-13  # as a share of the largest information; rounding would swamp a smaller one


class Relaxation:
    """The best relaxed design so far, and the best bound. `improve` does a little more work at each iteration.

    `tangent` and `prices` are over all the candidates, and `loss` is that of `counts`.
    """

    def __init__(self, criterion: CompiledCriterion, polytope: Polytope) -> None:
        self.exact = criterion
        self.criterion = criterion if criterion.smooth else criterion.smoothed()
        self.is_exact = criterion.smooth  # whether `loss` is that of the criterion given, and not of its mean
        self.polytope = polytope
        self.counts = np.zeros(len(polytope.most))
        self.feasible = self.counts  # the latest before the barrier, whose first steps may break the rows
        self.pad = 1.0  # the first tangent is that of the reference design
        self.loss = math.inf
        self.tangent = self.criterion.padded(self.pad).tangent(self.counts)
        self.prices = polytope.price(self.tangent.scores, np.zeros(len(polytope.lower)))
        self.duals = self.shadow_prices = self.prices.duals
        self.bound = -math.inf
        self.extra = max(tuning.ENTERING * criterion.width, tuning.FEWEST_ENTERING)
        self.working = np.arange(0)
        self.has_many_rows = len(polytope.lower) > tuning.MANY_ROWS
        self.can_be_exact = criterion.softened(1.0).smooth and not self.has_many_rows  # to six digits or more
        self.is_large = is_large(criterion, polytope)

    def start(self, near: Array | None = None) -> bool:
        """Find a feasible design, `near` these counts if any are given. False if there is none."""
        polytope = self.polytope
        self.bound = self.tangent.bound(self.prices.ceiling)
        self.pad = tuning.FIRST_PAD
        if self.is_large:
            return self._start_at_vertex()
        if near is not None:
            self.counts = near.copy()
            self.duals = self._score_all().prices.duals
        self.working = self._working_set(Scored(self.tangent, self.prices))
        if near is not None and _overspent(polytope, near) <= RELAXED_ROUNDING:
            return True
        spread = spanning(self.criterion, polytope, self.tangent.scores, self.working, self.extra // 2)
        certain = (polytope.least > 0).nonzero()[0]
        self.counts[certain] = self.counts[certain].clip(polytope.least[certain])
        for _ in range(2):
            index = np.union1d(spread if near is None else self.working, (self.counts > 0).nonzero()[0])
            part = polytope.take(index)
            counts = self.counts[index]
            moves = counts % part.most.clip(TINY) > 0
            moves[index.searchsorted(spread)] = True
            moving = (moves & (part.least < part.most)).nonzero()[0]
            tangent = self.criterion.padded(1.0).take(index).tangent(counts)
            if len(moving) and (step := newton_step(tangent, part, counts, moving, tuning.FIRST_RIDGE)):
                self.counts[index], self.duals = step
                if self.duals.any():  # else no row binds yet, so the design needs many more candidates
                    break
            if not self._start_at_vertex():
                return False
        return True

    def improve(self, gap: float, longest_step: float = math.inf, *, may_screen: bool = False) -> Iterator[float]:
        """Yields the seconds that each piece of work is reckoned to take, until within `gap` or stuck.

        The barrier is left out if each of its steps would be reckoned to take more than `longest_step`. With
        `may_screen`, `tangent` and `prices` may be left at an earlier design, which saves scoring every candidate.
        """
        rough = max(gap, tuning.ROUGH_GAP)
        multiplicative = self._multiplicative(gap)
        if self.is_large:
            yield from self._follow(multiplicative, self.criterion, rough)
        else:
            yield from self._passes(gap if self.exact.smooth else rough, may_screen and self.exact.smooth)
        if self.exact.smooth and (not self.is_large or self._is_within(gap)):
            return
        counts = self._without_specks()
        if self.can_be_exact and work.barrier_step(self.exact, int(np.count_nonzero(counts))) <= longest_step:
            self.feasible = self.counts
            self.is_exact = True
            start = Iterate(counts, self.tangent, self.prices.duals, 0.0)
            yield from self._follow(Barrier(self.exact, self.polytope, start).steps(gap), self.exact, gap)
        elif self.is_large:
            yield from self._follow(multiplicative, self.criterion, gap)

    def may_exceed(self, bound: float) -> bool:
        """Whether more steps may prove more than `bound`, to judge by the latest design. For a maximum they may."""
        return not self.exact.smooth or _unpadded(self.criterion.padded(self.pad).tangent(self.counts)) > bound

    def narrowed(self, cutoff: float) -> tuple[Array, Array]:
        """Limits on the whole counts of any design whose loss is below `cutoff`."""
        return narrowed(self.polytope, self.tangent, self.prices, cutoff)

    def _start_at_vertex(self) -> bool:
        if (vertex := best_vertex(self.polytope, self.tangent.scores)) is None:
            return False
        self.counts = vertex.counts
        self.duals = vertex.prices.duals
        self.bound = max(self.bound, self.tangent.bound(vertex.prices.ceiling))
        return True

    def _multiplicative(self, gap: float) -> Iterator[Iterate]:
        criterion = self.criterion.guarded(gap * tuning.MULTIPLICATIVE_PAD)
        yield from multiplicative_steps(criterion, self.polytope, reference_design(self.polytope))

    def _follow(self, steps: Iterator[Iterate], criterion: CompiledCriterion, gap: float) -> Iterator[float]:
        """Keep the best bound that another method's steps give, and their latest design."""
        for self.counts, tangent, duals, seconds in steps:
            prices = self.polytope.price(tangent.scores, duals)
            bound = tangent.bound(prices.ceiling)
            if bound > self.tangent.bound(self.prices.ceiling):
                self.tangent = tangent
                self.prices = prices
                self.shadow_prices = prices.duals
            self.bound = max(self.bound, bound)
            self.loss = _unpadded(tangent) if criterion.smooth else self._exact_loss()
            self.loss += math.log1p(_overspent(self.polytope, self.counts))  # or early steps would seem to be finished
            yield seconds
            if self._is_within(gap):
                return

    def _is_within(self, gap: float) -> bool:
        return self.loss - self.bound <= gap and _overspent(self.polytope, self.counts) <= gap

    def _exact_loss(self) -> float:
        support = self.counts.nonzero()[0]
        return _unpadded(self.exact.take(support).guarded(LEAST_PAD).tangent(self.counts[support]))

    def _without_specks(self) -> Array:
        """The counts, with those that together hold a hundredth of the design's worth put at their least."""
        worth = (self.counts - self.polytope.least) * self.tangent.scores.clip(0)
        order = worth.argsort()
        specks = order[: worth[order].cumsum().searchsorted(tuning.ROUGH_GAP * worth.sum())]
        counts = self.counts.copy()
        counts[specks] = self.polytope.least[specks]
        return counts

    def _passes(self, gap: float, may_screen: bool) -> Iterator[float]:
        """Newton steps on a working set, then a tangent over all the candidates to choose the next."""
        size = len(self.counts)
        working = np.union1d(self.working, (self.counts > 0).nonzero()[0])
        tolerance = tuning.FIRST_TOLERANCE
        left = math.inf  # the design's own gap, so that anyone can confirm it from the equivalence theorem
        stalled = 0
        may_screen &= work.tangent(self.criterion, size) > tuning.SCREENED_WORK
        screen = Screen(self.tangent)
        for _ in range(tuning.MAX_PASSES):
            yield from self._descend(working, gap * tuning.FINEST_TOLERANCE if len(working) == size else tolerance, gap)
            criterion = self.criterion.padded(self.pad)
            scored = screen.scored(criterion, self.polytope, self.counts, self.duals) if may_screen else None
            if scored is None:
                scored = self._score_all()
                screen = Screen(scored.tangent)
            self.shadow_prices = scored.prices.duals
            bound = scored.bound
            loss = _unpadded(scored.tangent)
            stalled = (
                stalled + 1
                if loss - bound > (1 - tuning.PROGRESS) * left and loss > self.loss - tuning.PROGRESS * gap
                else 0
            )
            left = loss - bound
            self.loss = loss
            self.bound = max(self.bound, bound)
            if left <= gap:
                return
            if stalled > tuning.STALLED_PASSES or self.is_large:
                if scored.candidates is not None:  # whatever goes on from here needs every score
                    self._score_all()
                return
            yield work.CALLS + work.tangent(self.criterion, size)
            working = self._working_set(scored)
            tolerance = max(gap / 2, min(left, tolerance) ** 2 / 2, min(left, 1) * tuning.FINEST_TOLERANCE)

    def _score_all(self) -> Scored:
        self.tangent = self.criterion.padded(self.pad).tangent(self.counts)
        self.prices = self.polytope.price(self.tangent.scores, self.duals)
        return Scored(self.tangent, self.prices)

    def _working_set(self, scored: Scored) -> Array:
        count = max(tuning.WORKING_SET * self.criterion.width, 4 * self.extra, tuning.SMALLEST_WORKING_SET)
        return working_set(scored, self.polytope, self.counts, count)

    def _descend(self, working: Array, tolerance: float, gap: float) -> Iterator[float]:
        """Newton steps on the working set."""
        polytope = self.polytope.take(working)
        part = self.criterion.take(working)
        counts = self.counts[working]
        criterion = part.padded(self.pad)
        tangent = criterion.tangent(counts)
        damping = 1.0
        for _ in range(tuning.MAX_STEPS):
            prices = polytope.price(tangent.scores, self.duals)
            left = tangent.offset + tangent.padding + prices.ceiling - 1
            if len(working) == len(self.counts):
                self.bound = max(self.bound, tangent.bound(prices.ceiling))
            if tangent.padding and (smaller := self._smaller_pad(part, counts, tangent, left, gap)) is not None:
                self.pad = smaller
                criterion = part.padded(smaller)
                tangent = criterion.tangent(counts)
                continue
            if left <= tolerance:
                return
            moving = moving_candidates(polytope, counts, tangent.scores, self.duals, self.extra, tuning.LEAST_APPEAL)
            if len(moving) > tuning.QP_VARIABLES:
                self.is_large = True
                return
            ridge = damping * min(max(left * tuning.RIDGE_SHARE, tuning.LEAST_RIDGE), tuning.MOST_RIDGE)
            step = newton_step(tangent, polytope, counts, moving, ridge)
            found = step and _line_search(criterion, counts, tangent, step[0])
            if not step or not found:
                if (damping := damping * tuning.DAMPING_STEP) > tuning.MOST_DAMPING:
                    return
                continue
            swapped = np.count_nonzero(np.abs(step[0] - counts) >= (polytope.most - polytope.least).clip(TINY))
            self.extra = max(self.extra, min(int(swapped), tuning.MOST_SWAPPED))
            counts, tangent = found
            self.counts[working] = counts
            self.duals = step[1]
            yield work.CALLS + work.newton_step(criterion, len(working), len(moving))

    def _smaller_pad(
        self, part: CompiledCriterion, counts: Array, tangent: Tangent, left: float, gap: float
    ) -> float | None:
        """The pad goes as soon as the design is safely regular, and otherwise shrinks as the design settles."""
        if all(single.anchored for single in part.singles()):
            return 0.0
        spectra = np.concatenate([np.linalg.eigvalsh(single.information(counts)) for single in part.singles()])
        if not part.partial and spectra.min() > max(self.pad / 10, LEAST_PAD * spectra.max()):
            return 0.0
        can_shrink = self.pad > LEAST_PAD * max(spectra.max(), 1)
        return self.pad / 10 if can_shrink and tangent.padding > max(left, gap / 10) else None


def is_large(criterion: CompiledCriterion, polytope: Polytope) -> bool:
    """Whether the QP of a Newton step would have too many rows or variables."""
    return (
        len(polytope.lower) > tuning.MANY_ROWS
        or min(criterion.width, len(polytope.most) / tuning.POINTS_EACH) > tuning.MANY_PARAMETERS
    )


def _unpadded(tangent: Tangent) -> float:
    """The loss is at least this with no pad."""
    return tangent.loss - math.log(max(1 - tangent.padding, 1e-100))


def _overspent(polytope: Polytope, counts: Array) -> float:
    """The largest share of its terms by which a row is broken."""
    spent = polytope.matrix @ counts
    excess = np.maximum(polytope.lower - spent, spent - polytope.upper)
    return float((excess / (abs(polytope.matrix) @ counts + TINY)).max(initial=0))


def _line_search(
    criterion: CompiledCriterion, counts: Array, tangent: Tangent, target: Array
) -> tuple[Array, Tangent] | None:
    slope = tangent.scores @ (target - counts)
    length = 1.0
    while length > tuning.SHORTEST_STEP:
        trial = target if length == 1 else counts + length * (target - counts)
        try:
            found = criterion.tangent(trial)
            if found.loss <= tangent.loss - tuning.ENOUGH_DESCENT * length * slope + 1e-12:
                return trial, found
        except np.linalg.LinAlgError:
            pass
        length *= 0.5
    return None


def relax(
    criterion: CompiledCriterion, polytope: Polytope, gap: float, stop: StopRule | None = None
) -> Relaxation | None:
    """Run to the end, or until `stop` is late. None if the polytope is empty."""
    relaxation = Relaxation(criterion, polytope)
    if not relaxation.start():
        return None
    for _ in relaxation.improve(gap, may_screen=True):
        if stop and stop.late:
            break
    return relaxation
