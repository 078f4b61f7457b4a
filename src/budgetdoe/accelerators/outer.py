"""Outer approximation: solve a linear copy of the model, add the tangents at its answer, and solve again."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.accelerators.tangents import PAD, GrowingForm, Place, Tangents
from budgetdoe.backends.highs import Answer, Limits
from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.backends.mixed_integer import chosen_solver, solve_checked
from budgetdoe.compiled import diagnosis
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import make_polytope, top
from budgetdoe.errors import BudgetDoeError, Infeasible
from budgetdoe.formulations.pyomo_design import rules_as_arrays
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ConstraintSet
from budgetdoe.stopping import StopRule

MAX_COUNT = 1e9  # HiGHS can crash on integers with wider ranges, so those keep the relaxation's bound


def master_gap(wanted: float, left: float) -> float:
    """The gap to solve the master to, in a search that has `left` of its gap to close."""
    return min(max(wanted / 4, left * tuning.MASTER_GAP_SHARE), tuning.LOOSEST_MASTER_GAP)


def seconds_for_one_solve(stop: StopRule) -> float:
    return tuning.MASTER_GUARD * max(stop.effort, 1) if stop.remaining is None else stop.remaining


class Approximation:
    """A form with tangents in place of the criteria of the designs in it. Its optimum is a bound."""

    def __init__(self, form: MatrixForm, places: Sequence[Place], solver: str | None) -> None:
        self.master = GrowingForm(form)
        self.places = places
        self.tangents = [Tangents(self.master, place) for place in places]
        self.solver = chosen_solver(form, solver)
        self.nodes = tuning.MASTER_NODES
        self._seen: set[tuple[int, bytes]] = set()

    def learn(self, number: int, counts: Array) -> bool:
        """Add the cuts at a design of one of the places. False if they are there already."""
        if (number, counts.tobytes()) in self._seen:
            return False
        self._seen.add((number, counts.tobytes()))
        tangents, (compiled, index, columns, _) = self.tangents[number], self.places[number]
        tangents.cut(counts)
        if not compiled.integer:
            return True
        leaving = counts.nonzero()[0]
        if len(leaving) and np.count_nonzero(self.master.form.most[columns]) <= tuning.NEIGHBOUR_CUT_CANDIDATES:
            changes = tangents.criterion.padded(PAD).exchanges(counts, leaving)[1]
            changes[np.arange(len(leaving)), leaving] = np.inf
            for source, target in zip(
                *np.unravel_index(top(-changes.ravel(), tuning.CUT_NEIGHBOURS), changes.shape), strict=True
            ):
                tangents.cut(counts + np.bincount([leaving[source], target], [-1, 1], len(counts)))
        for single in compiled.criterion.singles():
            if (needed := single.missing(np.bincount(index, counts, compiled.problem.candidate_count))) is not None:
                self.master.add(columns, needed[index], 1)
        return True

    def exclude(self, x: Array) -> None:
        """Rule out these whole counts. Any others have more runs in all, or fewer at some candidate."""
        columns = np.concatenate([place.counts for place in self.places])
        used = columns[x[columns] > 0]
        *fewer, more = ways = self.master.columns(len(used) + 1, 0, 1, integer=True)
        self.master.add(ways, 1, 1)
        self.master.add([*columns, more], [*np.ones(len(columns)), -x[columns].sum() - 1], 0)
        for column, most, way in zip(used, self.master.form.most[used], fewer, strict=True):
            self.master.add([column, way], [-1, x[column] - most - 1], -most)

    def solve(
        self, gap: float, stop: StopRule, *, start: Array | None = None, ceiling: float = math.inf, feasible: bool
    ) -> tuple[Answer, float]:
        """One solve below a `ceiling` on the objective, and its reckoned seconds.

        `start` gives the first columns of a good answer. Heuristics are off once any answer is known to be `feasible`.
        """
        form, seconds = self.master.form, seconds_for_one_solve(stop)
        if ceiling < math.inf:
            form = form.with_rows(form.costs[None], upper=ceiling - form.offset)
        if start is not None:
            start = np.pad(start, (0, form.width - len(start)), constant_values=np.nan)
        started = time.perf_counter()
        allowance = min(self.nodes * tuning.NODE_WORK, max(stop.most_work - stop.work, tuning.LEAST_MASTER_WORK))
        limits = Limits(gap, seconds, self.nodes, not feasible, work.checks_within(form, allowance))
        answer = solve_checked(form, limits, start, self.solver)
        if answer.values is None:
            self.search_deeper()
        return answer, seconds if time.perf_counter() - started >= seconds else work.mixed_integer_program(form, answer)

    def search_deeper(self) -> None:
        """Give later solves twice the nodes."""
        self.nodes = min(2 * self.nodes, tuning.MOST_MASTER_NODES)


def prove(incumbent: Incumbent, relaxation: Relaxation, stop: StopRule, solver: str | None = None) -> Iterator[float]:
    """Outer approximation of one problem, without the candidates that reduced costs rule out. Yields its work."""
    compiled = incumbent.compiled
    least, most = _box(incumbent, relaxation)
    while np.count_nonzero(most) > tuning.OUTER_CANDIDATES:
        yield work.Wait(tuning.RETRY)  # a better incumbent may yet remove enough
        least, most = _box(incumbent, relaxation)
    if most.max() > MAX_COUNT:
        return
    index = np.union1d(most.nonzero()[0], [0])
    building = work.pyomo_rules(compiled.criterion, len(index))
    yield work.Wait(building * (incumbent.counts is not None))
    approximation = _approximation(incumbent, index, least[index], most[index], solver)
    approximation.tangents[0].cut(relaxation.counts[index])
    yield building

    columns = np.arange(len(index))
    seconds = building
    while True:
        start = None
        if incumbent.counts is not None:
            yield work.Wait(seconds)  # about as long as the last solve
            start = incumbent.counts[index]
            approximation.learn(0, start)
            approximation.master.narrow(columns, most=_box(incumbent, relaxation)[1][index])
        gap = master_gap(incumbent.gap, incumbent.loss - incumbent.bound)
        entries = approximation.master.entries
        answer, seconds = approximation.solve(gap, stop, start=start, feasible=start is not None)
        if answer.values is not None:
            incumbent.offer_sparse(index, answer.values[columns])
            if not approximation.learn(0, answer.values[columns]):
                if answer.bound >= answer.values[approximation.places[0].variance] * (1 - 2 * gap - 1e-6):
                    approximation.exclude(answer.values)  # tangents can teach no more about this design
                else:
                    approximation.search_deeper()
        if answer.bound > 0:
            incumbent.prove(min(math.log(answer.bound), incumbent.cutoff))
        yield seconds + work.cuts(approximation.master.entries - entries)


def _approximation(incumbent: Incumbent, index: Array, least: Array, most: Array, solver: str | None) -> Approximation:
    """The problem's Pyomo model on the candidates `index`, with the variance as its objective."""
    compiled, whole = incumbent.compiled, incumbent.compiled.problem.constraint_set
    part = replace(whole, matrix=whole.matrix[:, index], indicators=whole.indicators[:, index], bounds={})
    form, (variance,) = rules_as_arrays(part, least, most, integer=True).with_columns(1, least=0)
    form = form.changed_at(variance, costs=1, units=math.exp(compiled.criterion.typical_loss()))
    return Approximation(form, [Place(compiled, index, np.arange(len(index)), variance)], solver)


def _box(incumbent: Incumbent, relaxation: Relaxation) -> tuple[Array, Array]:
    """Limits on the counts that hold the incumbent and every better design."""
    least, most = relaxation.narrowed(incumbent.cutoff)
    best = least if incumbent.counts is None else incumbent.counts
    return np.minimum(least, best), np.maximum(most, best)


def whole_conflict(constraint_set: ConstraintSet, stop: StopRule) -> Infeasible | None:
    """The error that names constraints which no whole runs meet together, if a short search shows that."""
    deadline = time.perf_counter() + max(seconds_for_one_solve(stop) / 2, 0.1)

    def impossible(some: ConstraintSet) -> bool:
        polytope, seconds = make_polytope(some, integer=True), deadline - time.perf_counter()
        if polytope.most.max(initial=0, where=polytope.most < np.inf) > MAX_COUNT or seconds <= 0:
            return False
        form = rules_as_arrays(some, polytope.least, polytope.most, integer=True)
        return solve_checked(form, Limits(seconds=seconds, nodes=tuning.CONFLICT_NODES)).infeasible

    if constraint_set.size <= tuning.OUTER_CANDIDATES and impossible(constraint_set):
        return diagnosis.conflict(constraint_set, impossible, integer=True)
    return None


def no_design(incumbent: Incumbent, stop: StopRule) -> BudgetDoeError:
    """The reason why a search found nothing."""
    compiled, proved = incumbent.compiled, incumbent.bound == math.inf
    if not incumbent.feasible and (conflict := whole_conflict(compiled.problem.constraint_set, stop)):
        return conflict
    if proved and not incumbent.feasible and compiled.floors:
        floors = ", ".join(compiled.floors)
        return Infeasible(f"no design in whole runs meets {floors} and the other constraints. Loosen one.")
    return diagnosis.nothing_found(proved=proved)
