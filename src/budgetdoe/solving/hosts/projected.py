"""Solve projected problems with the accelerators, and pass their designs and bounds on to the host."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from dataclasses import replace

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.accelerators.tangents import PAD
from budgetdoe.backends.highs import Answer
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.errors import Infeasible, NotEstimable, SolverFailed
from budgetdoe.inputs import Array
from budgetdoe.solving.hosts.answers import Answers
from budgetdoe.solving.hosts.projection import Demands
from budgetdoe.solving.options import Options
from budgetdoe.solving.relaxed import bound_relaxed
from budgetdoe.solving.whole import improve_whole

CAP_MARGIN = 1e-6  # a proof must clear the largest variance allowed by this much
INNER_GAP = 0.9  # of the host's gap, so that a proof for a design closes the host's
NOTHING = np.arange(0)  # no columns


class Capped(Incumbent):
    """A design matters only if its variance is at most `cap`, which prunes far more than seeking the best."""

    cap = math.inf

    @property
    def cutoff(self) -> float:
        return min(super().cutoff, math.log(self.cap) + CAP_MARGIN)


class Projected:
    def __init__(self, answers: Answers, options: Options) -> None:
        self.answers = answers
        self.options = options
        self.stop = options.stop
        self.stage = answers.stage
        self.standing = answers.standing
        self.approximation = answers.approximation
        self.parts = self.stage.host.parts
        self.projection = self.stage.projection
        self._centres: list[Array | None] = [None] * len(self.parts)  # of each design's relaxed answers so far
        self._visits: Counter[bytes] = Counter()  # to each projected problem

    def solve_alone(self) -> bool:
        """Solve the one design that the host is about, as an ordinary problem. True if nothing is left to do.

        It gets all the work if the host only adds linear constraints to it, and half if a first design completes.
        """
        host = self.stage.host
        if not host.minimises_one_variance or self.options.solver:
            return False
        (part,), (place,) = self.parts, self.stage.places
        incumbent = Incumbent(place.compiled, self.standing.gap)

        def completes() -> bool:
            found = incumbent.counts
            return found is not None and self.answers.settle(np.bincount(part.counts, found, host.form.width))

        exact = self.projection.is_exact(part) and not len(self.projection.switches)
        if not exact:
            if not part.integer:
                return False
            self._solve(incumbent, self.options.nested(quiet=True, most_work=tuning.GLANCE))
            if not completes():
                if incumbent.counts is not None:
                    self.answers.settle(np.bincount(part.counts, incumbent.counts, host.form.width), or_nearest=True)
                return False
            exact = self.projection.is_exact(part)
        share, left = 1 if exact else tuning.ALONE_SHARE, self.stop.remaining
        self._solve(
            incumbent, self.options.nested(time_limit=left and share * left, most_work=share * self.stop.most_work)
        )
        least = math.exp(min(incumbent.bound, incumbent.loss))
        self.standing.prove(host.form.costs[part.variance] * least + host.form.offset)
        if least < math.inf:
            self._record(part.variance, least, NOTHING, NOTHING)
        return (completes() and exact) or least == math.inf

    def relax_each(self) -> None:
        """Bound each variance by its best relaxed design, with nothing else fixed."""
        for number, part in enumerate(self.parts):
            if relaxation := self._relax(number, self.projection.demands(part, self.answers.ceiling)):
                self._centres[number] = relaxation.counts
                self._record(part.variance, math.exp(relaxation.bound), NOTHING, NOTHING)

    def refine(self, answer: Answer, switches: Array) -> Array:
        """Add the tangents at the best fractions of runs near an answer, and return that answer with them."""
        assert answer.values is not None
        x = answer.values.copy()
        self.answers.notice(answer)
        for number, (part, place) in enumerate(zip(self.parts, self.stage.places, strict=True)):
            # The master's own answers leap about, so tangents are taken at a running mean of them.
            centre = self._centres[number]
            self._centres[number] = centre = x[part.counts] if centre is None else (centre + x[part.counts]) / 2
            self.approximation.tangents[number].envelop(place.compiled.criterion.guarded(PAD).tangent(centre))
            fixed = np.append(self._others(number), switches)
            demands = self.projection.demands(part, self.answers.ceiling, fixed, x, self.projection.spending(x, fixed))
            if relaxation := self._relax(number, demands):
                x[part.counts] = relaxation.counts
        if not any(part.integer for part in self.parts):
            self.answers.settle(x)
        return x

    def search_near(self, x: Array, switches: Array, *, more: float = 0.0) -> None:
        """Search each whole design in turn, with `switches` and the other designs as in `x`, spending `more` than it.

        A problem that has been searched before is left alone.
        """
        x, found = x.copy(), False
        for number, part in enumerate(self.parts):
            fixed = np.append(self._others(number), switches)
            if (spent := self.projection.spending(x, fixed)) is not None:
                spent += more / len(self.parts)
            for _ in range(tuning.RAISES if part.integer else 0):
                counts, excess = self._search(number, x, fixed, spent, again=False)
                if counts is not None:
                    x[part.counts], found = counts, True
                if spent is None or not excess or self.stop.late:
                    break
                costs = np.abs(self.projection.costs)
                spent += max(excess * abs(spent), costs.min(initial=math.inf, where=costs > 0))
        if found:
            self.answers.settle(x, or_nearest=True)

    def undercut(self, x: Array, switches: Array) -> None:
        """Search with no limit on the spending but the ceiling, which either beats the best answer or bounds it."""
        for number, part in enumerate(self.parts):
            if part.integer:
                counts, excess = self._search(number, x, np.append(self._others(number), switches), None, again=True)
                if counts is not None and not excess:
                    trial = x.copy()
                    trial[part.counts] = counts
                    self.answers.settle(trial, or_nearest=True)

    def _relax(self, number: int, demands: Demands | None) -> Relaxation | None:
        """The best fractions of runs under `demands`, if those are new. The master gets the tangents there."""
        if demands is None or self._visit(f"relaxed {number}", demands):
            return None
        if (compiled := self._compile(number, demands)) is None:
            return None
        relaxation = Relaxation(compiled.criterion, compiled.polytope)
        if not relaxation.start():
            return None
        for seconds in relaxation.improve(tuning.ROOT_ENOUGH if compiled.integer else self.standing.gap / 10):
            self.stop.charge(seconds)
            if self.stop.late:
                break
        self.approximation.tangents[number].envelop(relaxation.tangent)
        self.answers.learn(number, relaxation.counts, whole=False)
        return relaxation

    def _search(
        self, number: int, x: Array, fixed: Array, spent: float | None, *, again: bool
    ) -> tuple[Array | None, float]:
        """A design for one projected problem, and the share by which its variance is too high."""
        part, ceiling = self.parts[number], self.answers.ceiling
        demands = self.projection.demands(part, ceiling, fixed, x, spent)
        least, counts, excess = math.inf, None, 1.0
        if demands is not None and demands.cap > 0:
            if (visits := self._visit(f"whole {number}", demands, count=again)) and not again:
                return None, 0.0
            if compiled := self._compile(number, demands):
                incumbent = Capped(compiled, INNER_GAP * self.standing.gap)
                incumbent.cap = demands.cap
                allowance = min(tuning.GLANCE * 2**visits, max(self.stop.most_work - self.stop.work, tuning.GLANCE))
                options = self.options.nested(quiet=True, most_work=allowance)
                self._solve(incumbent, replace(options, seed=options.seed + visits, solver=None))
                least = math.exp(min(incumbent.bound, incumbent.cutoff))
                least = math.inf if least > demands.cap else least
                if (counts := incumbent.counts) is not None:
                    self.answers.learn(number, counts)
                    excess = max(math.exp(incumbent.loss) / demands.cap - 1, 0)
        if spent is None:
            self._record(part.variance, least, fixed, x)
        return counts, excess

    def _record(self, variance: int, least: float, fixed: Array, x: Array) -> None:
        """Tell the master that below the ceiling, the variance is at least `least` while `fixed` stay as in `x`."""
        form, master = self.stage.form, self.approximation.master
        binary = form.integer[fixed] & (form.least[fixed] >= 0) & (form.most[fixed] <= 1) & (x[fixed] % 1 == 0)
        if not len(fixed) and least == math.inf:
            self.standing.prove(self.answers.ceiling)
        elif not len(fixed):
            master.narrow(variance, least=least)
            self.projection.raise_least(variance, least)
        elif least > 0 and binary.all():  # variance >= least × (1 − the number of binaries that differ from x)
            master.add([*fixed, variance], [*(1 - 2 * x[fixed]), 1 / least], 1 - x[fixed].sum())

    def _solve(self, incumbent: Incumbent, options: Options) -> None:
        """Leave in the incumbent whatever a solve finds and proves."""
        try:
            with contextlib.suppress(SolverFailed):
                if incumbent.compiled.integer:
                    improve_whole(incumbent, options)
                else:
                    bound_relaxed(incumbent, options)
        except (Infeasible, NotEstimable):
            incumbent.prove(incumbent.cutoff)
        finally:
            self.stop.charge(options.stop.work)

    def _others(self, number: int) -> Array:
        """The columns of the other designs' counts."""
        return np.concatenate([NOTHING, *(part.counts for part in self.parts if part is not self.parts[number])])

    def _visit(self, kind: str, demands: Demands, *, count: bool = True) -> int:
        """How many times a projected problem has been solved. The first always counts."""
        arrays: tuple[Array, ...] = demands.matrix.data, demands.lower, demands.upper, demands.least, demands.most
        arrays += (np.array([row.upper for row in demands.with_indicators]),)
        key = kind.encode() + b"".join(array.tobytes() for array in arrays)
        before = self._visits[key]
        self._visits[key] += count or not before
        return before

    def _compile(self, number: int, demands: Demands) -> CompiledProblem | None:
        self.stop.charge(work.projecting(self.projection.form, self.parts[number].compiled.problem.rows.size))
        try:
            return demands.compiled(self.parts[number])
        except (Infeasible, NotEstimable):
            return None
