"""The search of one stage. Outer approximation gives the bound, and the accelerators find the designs.

The linear master suggests values for the host's own integer variables, its switches. With those fixed, what is left
for a design is an ordinary problem, which exchange and branching solve far better than the master could.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.outer import Approximation, master_gap
from budgetdoe.backends.highs import Answer
from budgetdoe.backends.matrix_form import MatrixForm, placed
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.solving.hosts.answers import Answers
from budgetdoe.solving.hosts.completion import solve_briefly
from budgetdoe.solving.hosts.host import Standing
from budgetdoe.solving.hosts.neighbours import better_neighbour
from budgetdoe.solving.hosts.projected import NOTHING, Projected
from budgetdoe.solving.hosts.stage import Stage
from budgetdoe.solving.options import Options


class StageSearch:
    def __init__(self, stage: Stage, standing: Standing, options: Options) -> None:
        self.stage = stage
        self.standing = standing
        self.stop = options.stop
        self.reporter = options.reporter
        self.parts = stage.host.parts
        self.switches = stage.projection.switches
        self.approximation = Approximation(stage.form, stage.places, stage.solver)
        self.answers = Answers(stage, standing, self.approximation, options)
        self.projected = Projected(self.answers, options)
        self._random = np.random.default_rng(options.seed)
        self._tried: list[Array] = []  # values of the switches
        self._descended = math.inf  # the objective of the last answer whose neighbours were all worse
        self._relaxed: Array | None = None  # the best answer with every integer relaxed
        self._stalls = 0
        self._done = False

    @property
    def over(self) -> bool:
        if self._done or self.standing.closed or self.standing.bound >= self.stage.ceiling or self.stop.late:
            return True
        patience = tuning.HOST_GRACE if self.standing.x is None else 1
        return bool(self.stage.form.integer.any()) and self.stop.work >= self.stop.most_work * patience

    def start(self) -> None:
        """Bound the host with every integer relaxed, and look for designs near that answer."""
        self._done = self.projected.solve_alone()
        if self.over or not self.parts:
            return self.answers.bound_cones()
        self.projected.relax_each()
        self.answers.bound_cones()
        if self.stage.form.cones and not any(part.integer for part in self.parts):
            return None  # projections know nothing of cones, so the conic solver must find the designs
        x, began = None, self.stop.work
        for _ in range(tuning.HOST_ROOT_ROUNDS):
            before = self.standing.bound
            answer = self._solve_relaxation(self.approximation.master.form.relaxed(), math.inf)
            if answer.values is None or self.over:
                return None
            if answer.duals is not None:
                self.stage.projection.add_sum(answer.duals)
            self._relaxed = answer.values
            x = self.projected.refine(answer, NOTHING)
            long = self.stop.work - began > tuning.HOST_ROOT_WORK * self.stop.effort
            if self.over or long or answer.bound - before <= tuning.HOST_ROOT_GAIN * abs(answer.bound):
                break
        if x is not None and not self.over:
            self.projected.search_near(x, NOTHING)
        return None

    def finish(self) -> None:
        """Take whichever step has had the least work lately. Work that paid counts for less."""
        steps: list[Callable[[], bool]] = [self._solve_master]
        if any(part.integer for part in self.parts):
            steps = [self._try_new_switches, self._revisit_switches] * bool(len(self.switches)) + [
                self._undercut,
                *steps,
            ]
        spent = dict.fromkeys(steps, 0.0)
        while not self.over and self._stalls < tuning.HOST_STALLS:
            step = min(spent, key=spent.__getitem__)
            seconds, gap, objective = self.stop.work, self.standing.gap_left, self.standing.objective
            possible = step()
            self._descend()
            spent[step] += self.stop.work - seconds + work.DECLARE
            if self.standing.objective < objective or self.standing.gap_left < tuning.GOOD_GAIN * gap:
                spent[step] /= 2
            if not possible:
                del spent[step]
            self.reporter.report(self.standing.progress)

    def _solve_master(self) -> bool:
        """With whole counts. Learn from its answer, and look for good designs near that."""
        before, ceiling = self.standing.gap_left, self.answers.ceiling
        gap = master_gap(self.standing.gap, before if self.parts else 0.0)  # with no design, it is the whole model
        answer, seconds = self.approximation.solve(
            gap, self.stop, ceiling=ceiling, feasible=self.standing.x is not None
        )
        self.stop.charge(seconds)
        self._take_bound(answer, ceiling)
        taught = answer.values is None and bool(self.stage.form.integer.any())  # it gets more nodes next time
        if answer.values is not None and not self.standing.closed:
            taught = self._follow(answer)
        self._stalls = 0 if taught or self.standing.gap_left < 0.99 * before else self._stalls + 1
        return True

    def _follow(self, answer: Answer) -> bool:
        """False if the master's answer taught nothing new."""
        assert answer.values is not None
        x = answer.values
        if not self.parts and self.standing.offer(x) and self.standing.closed:
            return True
        whole = [number for number, part in enumerate(self.parts) if part.integer]
        taught = sum(self.approximation.learn(number, x[self.parts[number].counts]) for number in whole) > 0
        self.answers.notice(answer)
        if len(whole) < len(self.parts):
            self.projected.refine(answer, self.switches)
            self.answers.optimise(x)
        elif self.answers.bound_with(x) >= self.answers.ceiling and whole and not taught:
            self.approximation.exclude(x)
            return True
        if not self.standing.closed:
            self.projected.search_near(x, self.switches)
        if not taught:
            self.approximation.search_deeper()
        return taught

    def _try_new_switches(self) -> bool:
        """The most promising values of the binary switches that have not been searched. False if none is left."""
        form = self._with_switches_alone()
        if (form.most[self.switches] > 1).any() or (form.least[self.switches] < 0).any():
            return False
        if self._tried:  # at least one binary differs from each of those
            tried = np.array(self._tried)
            form = form.with_rows(placed(1 - 2 * tried, self.switches, form.width), lower=1 - tried.sum(axis=1))
        answer = solve_briefly(self.stage, self.stage.under(form, self.answers.ceiling), self.stop)
        self._search_switches(answer)
        return answer.values is not None

    def _revisit_switches(self) -> bool:
        """Those with the lowest bound, which a longer search of their design may raise."""
        answer = self._solve_relaxation(self._with_switches_alone(), self.answers.ceiling)
        self._search_switches(answer)
        if answer.values is not None and not self.over:
            self.projected.undercut(answer.values, self.switches)
        return answer.values is not None

    def _search_switches(self, answer: Answer) -> None:
        if answer.values is not None and not self.over:
            self._tried.append(answer.values[self.switches])
            self.projected.search_near(self.projected.refine(answer, self.switches), self.switches)

    def _undercut(self) -> bool:
        """Look hard near the best answer: with its switches, and with none fixed."""
        if (x := self.standing.x) is None:
            self.stop.charge(work.DECLARE)
            return True
        if self._relaxed is not None and (spending := self.stage.host.spending).any():
            # Whole runs spend somewhere between what fractions do and what the best answer does, or near there.
            less = spending @ (x - self._relaxed[: len(x)])
            self.projected.search_near(x, NOTHING, more=-less * self._random.uniform(*tuning.SPENDING_RANGE))
        if len(self.switches):
            self.projected.undercut(x, self.switches)
        self.projected.undercut(x, NOTHING)
        return True

    def _with_switches_alone(self) -> MatrixForm:
        """The master with no other integers, which is quick to solve."""
        return self.approximation.master.form.relaxed().changed_at(self.switches, integer=True)

    def _solve_relaxation(self, form: MatrixForm, ceiling: float) -> Answer:
        answer = solve_briefly(self.stage, self.stage.under(form, ceiling), self.stop)
        self._take_bound(answer, ceiling)
        return answer

    def _take_bound(self, answer: Answer, ceiling: float) -> None:
        """The master knows nothing of what lies above its ceiling."""
        if answer.unbounded and not (self.stage.form.curves or self.stage.form.cones):  # or it is only the copy
            raise InputError("the model's objective is unbounded. Limit its variables.")
        self.standing.prove(min(answer.bound, ceiling, self.answers.ceiling))

    def _descend(self) -> None:
        """Move to better neighbours of the best answer while there are any."""
        standing, answers = self.standing, self.answers
        while standing.x is not None and standing.objective < self._descended and not self.over:
            self._descended = standing.objective
            x = better_neighbour(self.stage, standing.x, answers.ceiling, answers.seen, self.stop, self._random)
            if x is not None:
                answers.settle(x)
