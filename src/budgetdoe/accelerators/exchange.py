"""Good designs in whole runs: tabu walks, started from rounded relaxations or from the best design, disturbed."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.constructions import Cube, cube_of, two_level_designs
from budgetdoe.accelerators.flips import Flips
from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.accelerators.openings import Openings, openings_of
from budgetdoe.accelerators.penalties import Penalties
from budgetdoe.accelerators.starts import Disturber, nearly_whole, rounded
from budgetdoe.accelerators.steps import appeal
from budgetdoe.accelerators.tabu import GAIN, Walk
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import top
from budgetdoe.criteria.single import SingleCriterion
from budgetdoe.inputs import Array


class Exchange:
    """A maximum has flats on which single moves gain nothing, so there a walk under the mean often leads the way."""

    def __init__(self, incumbent: Incumbent, relaxation: Relaxation, seed: int) -> None:
        self.incumbent = incumbent
        self.relaxation = relaxation
        self.random = np.random.default_rng(seed)
        self.finished = 0  # walks
        self.repeats = 0  # walks from fresh starts that have ended at the incumbent's value
        self.walk: Walk | None = None
        self.openings = openings_of(incumbent.compiled, self.random)

    def walks(self) -> Iterator[float]:
        """Yields reckoned seconds, for ever."""
        compiled = self.incumbent.compiled
        moves = self._moves()
        if cube := cube_of(compiled.problem.regressors.gradient[0, :, 0], self.relaxation.counts):
            penalties = Penalties(compiled)
            runs = round(penalties.run_count or self.relaxation.counts.sum())
            for signs in two_level_designs(runs, len(cube.bits)):
                yield self._offer_signs(cube, signs)
            if penalties.only_counts and self._suits_flips(cube, runs):
                yield from self._with_flips(moves, cube, runs)
        if self.openings:
            yield from self._with_openings(moves, self.openings)
        yield from moves

    def _with_openings(self, moves: Iterator[float], openings: Openings) -> Iterator[float]:
        """The choice of indicators in turn with the `moves`, which get more of the work while it finds nothing new."""
        owed = 0.0
        while True:
            while owed > 0 or self.incumbent.counts is None:
                owed = max(owed - (seconds := next(moves)), -seconds)
                yield seconds
            known = len(openings.judged)
            yield (seconds := openings.step(self.incumbent.counts))
            owed += seconds * tuning.MOVES_FOR_OPENINGS["finding" if len(openings.judged) > known else "repeating"]

    def _suits_flips(self, cube: Cube, runs: int) -> bool:
        """Whether a few runs may go to any corners, of which there are too many for a walk to see at once."""
        compiled = self.incumbent.compiled
        is_hard = len(cube.places) > tuning.POOL and 0 < runs <= tuning.MANY_RUNS * compiled.criterion.width
        is_free = cube.places.min() >= 0 and compiled.polytope.most.all() and not compiled.polytope.least.any()
        criterion = compiled.criterion
        is_plain = isinstance(criterion, SingleCriterion) and criterion.is_trace_or_determinant
        return is_hard and bool(is_free) and is_plain and not criterion.partial

    def _with_flips(self, moves: Iterator[float], cube: Cube, runs: int) -> Iterator[float]:
        """Rounds of flips in turn with the `moves`, which get more of the work while the flips are behind."""
        criterion = next(self.incumbent.compiled.criterion.singles())
        flips = Flips(criterion, cube.coding(criterion), runs, self.random)
        best = math.inf
        owed = 0.0
        while True:
            while owed > 0 or not self.finished:
                owed -= (seconds := next(moves))
                yield seconds
            spent = 0.0
            for seconds in flips.run():
                spent += seconds
                yield seconds
            if flips.best < self.incumbent.loss:
                yield self._offer_signs(cube, flips.best_signs)
            best = min(best, flips.best)
            is_level = abs(best - self.incumbent.loss) < tuning.LEVEL_FLIPS
            owed += spent * tuning.MOVES_FOR_FLIPS["level" if is_level else "behind"]

    def _offer_signs(self, cube: Cube, signs: Array) -> float:
        if (counts := cube.counts(signs)) is None:
            return 0.0
        self.incumbent.offer(counts)
        return work.rescoring(self.incumbent.compiled.criterion, len(counts))

    def _moves(self) -> Iterator[float]:
        """Walks that move a run to any candidate, for ever."""
        incumbent = self.incumbent
        compiled = incumbent.compiled
        size = compiled.problem.candidate_count
        while True:
            if not self.finished or (self.finished.bit_count() == 1 and size > tuning.POOL):  # after 1, 2, 4, ... walks
                universe = self._universe(tuning.UNIVERSE if self.finished else tuning.FIRST_UNIVERSE)
                walk = Walk(incumbent, compiled.criterion, universe, self.random)
                leader = (
                    None
                    if compiled.criterion.smooth
                    else Walk(incumbent, compiled.criterion.smoothed(), universe, self.random)
                )
                polytope = compiled.polytope.take(universe)
                disturber = Disturber(compiled.problem.constraint_set, polytope, universe, self.random)
                yield 10 * work.ELEMENT * size + work.tangent(compiled.criterion, len(universe))
            before = incumbent.loss
            best = None if self.random.random() < tuning.FRESH else incumbent.counts
            fresh = best is None or best[universe].sum() < best.sum()
            if (suggested := self._suggestion()) is not None:
                fresh = False
                start = self._rounding(disturber, suggested[universe], walk.penalties.run_count)
                barred = suggested[universe] == 0
            elif best is None or fresh:
                start = self._rounding(disturber, self.relaxation.counts[universe], walk.penalties.run_count)
                barred = np.zeros(len(start), dtype=bool)
            else:
                start, barred = disturber.disturbed(best[universe], walk.criterion, self.relaxation.prices.duals)
                if walk.penalties.fixed_count:
                    start = disturber.refilled(start, best[universe])
            disturber.close_indicators(start)
            yield disturber.seconds
            disturber.seconds = 0.0
            if leader and (fresh or self.random.random() < tuning.LED):
                yield from self._run(leader, start, barred)
                if leader.best_counts is not None:
                    start = leader.best_counts[:-1]
                    barred = np.zeros(len(start), dtype=bool)
            yield from self._run(walk, start, barred)
            self.finished += 1
            if incumbent.loss < before - GAIN:
                self.repeats = 0
            elif fresh and walk.best <= before + GAIN < math.inf:
                self.repeats += 1

    def finish(self) -> None:
        """Offer what a walk that was cut short has found."""
        if self.walk:
            self.walk.offer()

    def _run(self, walk: Walk, start: Array, barred: Array) -> Iterator[float]:
        self.walk = walk
        return walk.run(start, barred, self.relaxation.prices.duals)

    def _suggestion(self) -> Array | None:
        if self.openings and self.random.random() < tuning.SUGGESTED:
            return self.openings.suggestion(self.incumbent.loss)
        return None

    def _rounding(self, disturber: Disturber, counts: Array, run_count: float | None) -> Array:
        polytope = disturber.polytope
        if len(polytope.lower) > tuning.ROUNDED_ROWS:
            counts = nearly_whole(polytope, counts, self.random)
            disturber.seconds += work.linear_program(polytope)
        disturber.seconds += work.CALLS + work.ROUNDING_ONE * np.count_nonzero(counts % 1)
        return rounded(polytope, counts, self.random, run_count)

    def _universe(self, size: int) -> Array:
        """The candidates that reduced costs do not rule out, or the most promising of them."""
        relaxation = self.relaxation
        chosen = np.flatnonzero(relaxation.narrowed(self.incumbent.cutoff)[1] > 0)
        if len(chosen) > size:
            wish = appeal(relaxation.polytope, relaxation.tangent.scores, relaxation.prices.duals)
            chosen = chosen[top(wish[chosen], size)]
        used = relaxation.counts if self.incumbent.counts is None else relaxation.counts + self.incumbent.counts
        return np.union1d(chosen, np.flatnonzero(used > 0))
