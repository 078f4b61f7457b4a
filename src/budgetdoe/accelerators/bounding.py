"""The relaxations that bound designs in whole runs, and the choice of the tightest. docs/bounds.md explains them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.newton import Relaxation, is_large
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.lifting import block_effects, lifted, with_total
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.compiled.problem import reference_design
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array


class Form(NamedTuple):
    """One way to relax a problem. The first columns of `polytope` are the candidates."""

    criterion: CompiledCriterion
    polytope: Polytope
    counts_rank: bool = False
    by_omission: bool = False
    has_indicators: bool = False  # whether they are among the further columns

    def within(self, least: Array, most: Array) -> CompiledCriterion:
        """The criterion to relax, for whole counts within these limits."""
        if not self.counts_rank:
            return self.criterion
        return self.criterion.rank_aware(least, most, by_omission=self.by_omission)

    def relaxation(self) -> Relaxation:
        return Relaxation(self.within(self.polytope.least, self.polytope.most), self.polytope)


class Root:
    """Solves each form that may be the tightest, and gives the incumbent their bounds.

    `guide` is the first relaxation, whose columns are just the candidates. `form` and `tightest` are the best so far.
    """

    def __init__(self, incumbent: Incumbent, effort: float = 1.0) -> None:
        self.incumbent = incumbent
        self.allowed = tuning.ROOT_WORK * effort
        self.spent = 0.0
        criterion = incumbent.compiled.criterion
        polytope = incumbent.compiled.polytope
        # Newton steps need the plain design to start from. Multiplicative ones can spare themselves that.
        moves = reference_design(polytope) - polytope.least
        self.form = Form(criterion, polytope, is_large(criterion, polytope) and _rank_binds(criterion, moves))
        self.guide = self.tightest = self.form.relaxation()
        self._unfinished: list[tuple[Relaxation, Iterator[float]]] = []
        self._interrupted: list[tuple[Relaxation, Iterator[float]]] = []  # those that made way for a later form

    @property
    def head_start(self) -> float:
        """Reckoned seconds for the first relaxation to become worth rounding."""
        if not self.guide.is_large:
            return tuning.HEAD_START
        size = len(self.guide.counts)
        return min(tuning.HEAD_START_TANGENTS * work.tangent(self.guide.criterion, size, size), tuning.ROOT_WORK)

    @property
    def own_gap(self) -> float:
        """How much the relaxation in hand may yet add to the bound."""
        relaxation = self._unfinished[-1][0] if self._unfinished else self.guide
        return relaxation.loss - self.incumbent.bound if relaxation.is_exact else math.inf

    @property
    def is_uninformed(self) -> bool:
        """Whether the bound is still far from what a relaxation that takes some time will make it."""
        return (self.guide.is_large or len(self._unfinished) > 1) and self.own_gap > tuning.UNINFORMED

    def start(self) -> None:
        """Raises if the constraints allow no design."""
        if not self.guide.start():
            raise self.incumbent.compiled.infeasible()
        self.incumbent.prove(self.guide.bound)

    def improve(self) -> Iterator[float]:
        """Yields reckoned seconds, until each relaxation's own gap is small beside the incumbent's."""
        yield from self._solve(self.guide, counts_rank=self.form.counts_rank)
        latest = self.guide.counts
        size = len(latest)
        solved = []
        for form in self._other_forms():
            relaxation = form.relaxation()
            # A form that counts rank starts from the latest design that does not, and may end with its total.
            near = np.append(latest, latest[:size].sum())[: len(relaxation.counts)] if form.counts_rank else None
            if not relaxation.start(near):
                return  # whole runs are impossible, which the prover will explain
            most_steps = tuning.RANK_STEPS if form.counts_rank else None
            yield from self._solve(relaxation, most_steps, counts_rank=form.counts_rank)
            latest = latest if form.counts_rank else relaxation.counts
            solved.append((form, relaxation))
        for relaxation, steps in self._interrupted:
            if relaxation.may_exceed(self.incumbent.bound):
                self._unfinished.remove((relaxation, steps))
                yield from self._advance(relaxation, steps)
        for form, relaxation in solved:
            # A form with further columns is the better to branch on, even if it starts no higher.
            is_wider = len(relaxation.counts) > len(self.tightest.counts)
            margin = -tuning.ROOT_ENOUGH if is_wider else self.incumbent.gap / 10
            if relaxation.bound > self.tightest.bound + margin:
                self.form = form
                self.tightest = relaxation

    def finish(self, improving: Iterator[float]) -> Iterator[float]:
        """Go on with what `improve` gave, then solve the relaxations in full, as far as the work allowed goes."""
        for steps in (improving, self._resumed()):
            while self.spent < self.allowed and (seconds := next(steps, 0.0)):
                yield seconds

    def _resumed(self) -> Iterator[float]:
        for relaxation, steps in reversed(self._unfinished):
            if relaxation.is_exact and relaxation.loss <= self.incumbent.bound:
                continue  # its own optimum is below the bound in hand
            for seconds in steps:
                yield self._charged(relaxation, seconds)
            self.incumbent.prove(relaxation.bound)

    def _solve(self, relaxation: Relaxation, most_steps: int | None = None, *, counts_rank: bool) -> Iterator[float]:
        """One that ignores a rank that binds soon makes way for one that counts it."""
        gap = min(tuning.ROOT_GAP, self.incumbent.gap / 10)
        steps = relaxation.improve(gap, tuning.ROOT_WORK / tuning.BARRIER_PATH)
        turn = math.inf if counts_rank else tuning.PLAIN_TURN
        return self._advance(relaxation, itertools.islice(steps, most_steps), turn)

    def _advance(self, relaxation: Relaxation, steps: Iterator[float], turn: float = math.inf) -> Iterator[float]:
        incumbent = self.incumbent
        turn_ends = self.spent + turn
        self._unfinished.append((relaxation, steps))
        for seconds in steps:
            yield self._charged(relaxation, seconds)
            enough = min((incumbent.loss - incumbent.bound) * tuning.ROOT_SHARE, tuning.ROOT_ENOUGH)
            if incumbent.counts is not None and self.own_gap < enough:
                break
            if self.spent > turn_ends and self._has_few_runs():
                self._interrupted.append((relaxation, steps))
                break
        incumbent.prove(relaxation.bound)

    def _charged(self, relaxation: Relaxation, seconds: float) -> float:
        self.incumbent.prove(relaxation.bound)
        self.spent += seconds
        return seconds

    def _has_few_runs(self) -> bool:
        """Whether the rank binds for as many runs as the first relaxed design has."""
        return _rank_binds(self.guide.criterion, self.guide.counts - self.guide.polytope.least)

    def _other_forms(self) -> Iterator[Form]:
        """Those that the first relaxed design suggests may be tighter."""
        compiled = self.incumbent.compiled
        criterion = compiled.criterion if compiled.criterion.smooth else compiled.criterion.smoothed()
        polytope = compiled.polytope
        moves = self.guide.counts - polytope.least
        counts_rank = self._has_few_runs()
        indicators = compiled.problem.constraint_set.indicator_count
        blocks = len(block_effects(compiled)[0])
        form = Form(criterion, polytope)
        if (blocks or indicators) and len(polytope.lower) + 2 * (blocks + indicators) <= tuning.LIFTED_ROWS:
            form = Form(*lifted(compiled, criterion), has_indicators=True)
            yield form
        if counts_rank and not self.guide.is_large and not _fixes_count(polytope):
            totalled = with_total(form.criterion, form.polytope, len(moves))
            yield Form(*totalled, counts_rank=True, has_indicators=form.has_indicators)
        elif counts_rank and (form.has_indicators or not self.guide.tangent.convexity):
            yield form._replace(counts_rank=True)
        room = polytope.most - polytope.least
        most_are_run = moves.sum() > tuning.OMISSION_SHARE * room.sum() and len(room) <= tuning.OMISSION_CANDIDATES
        if most_are_run and not (self.guide.is_large or form.has_indicators) and _rank_binds(criterion, room - moves):
            form = Form(criterion, polytope, counts_rank=True, by_omission=True)
            if form.within(polytope.least, polytope.most).tangent(polytope.most).convexity:
                yield form


def _fixes_count(polytope: Polytope) -> bool:
    """Whether the exact rows, or one of them, add up to the number of runs."""
    exact = polytope.matrix[np.flatnonzero(polytope.lower == polytope.upper)]
    return bool((exact.sum(axis=0) == 1).all() or ((exact == 1).sum(axis=1) == len(polytope.most)).any())


def _rank_binds(criterion: CompiledCriterion, moves: Array) -> bool:
    """Whether so many runs would add less rank than there are targets, of which something is known beforehand."""
    return any(
        single.knows_rank
        and len(single.frame.known)
        and moves.sum() * single.rows.shape[1] < single.targets.shape[1] - 1e-6
        for single in criterion.singles()
    )
