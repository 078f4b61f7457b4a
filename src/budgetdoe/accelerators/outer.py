"""Outer approximation: solve a linear copy of the model, add the tangents at its answer, and solve again."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.accelerators.tangents import PAD, GrowingForm, Place, Tangents
from budgetdoe.accelerators.work import Wait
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

MAX_CANDIDATES = 20_000  # left after removal by reduced cost
MAX_COUNT = 1e9  # HiGHS can crash on integers with wider ranges, so those keep the relaxation's bound
SMALL = 80  # candidates up to which cuts at neighbouring designs save more solves than they slow
NEIGHBOURS = 3  # that get such cuts
GUARD = 10.0  # seconds for one solve when there is no time limit, since HiGHS has no other limit on its root node
NODES = 200  # for the first solves; doubled whenever a solve teaches nothing
LOOSEST_GAP = 0.02  # of one solve


def pivot_work(form: MatrixForm) -> float:
    """Reckoned seconds for one simplex iteration."""
    return 8e-6 + 1.5e-9 * form.matrix.nnz + 3e-8 * (form.width + len(form.lower))


def solve_work(form: MatrixForm, answer: Answer) -> float:
    """Reckoned seconds for one solve. Solvers by name report no iterations, so theirs are read from the clock."""
    return answer.seconds or 0.004 + 3e-7 * form.matrix.nnz + pivot_work(form) * answer.pivots


def seconds_for_one_solve(stop: StopRule) -> float:
    return GUARD * max(stop.effort, 1) if stop.remaining is None else stop.remaining


class Approximation:
    """A form with tangents in place of the criteria of the designs in it. Its optimum is a bound."""

    def __init__(self, form: MatrixForm, places: Sequence[Place], solver: str | None) -> None:
        self.master = GrowingForm(form)
        self.places = places
        self.tangents = [Tangents(self.master, place) for place in places]
        self.solver = chosen_solver(form, solver)
        self.nodes = NODES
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
        if len(leaving) and np.count_nonzero(self.master.form.most[columns]) <= SMALL:
            changes = tangents.criterion.padded(PAD).exchanges(counts, leaving)[1]
            changes[np.arange(len(leaving)), leaving] = np.inf
            for source, target in zip(*np.unravel_index(top(-changes.ravel(), NEIGHBOURS), changes.shape), strict=True):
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
        limits = Limits(min(gap, LOOSEST_GAP), seconds, self.nodes, heuristics=not feasible)
        answer = solve_checked(form, limits, start, self.solver)
        if answer.values is None:
            self.nodes *= 2
        return answer, seconds if time.perf_counter() - started >= seconds else solve_work(form, answer)


def prove(incumbent: Incumbent, relaxation: Relaxation, stop: StopRule, solver: str | None = None) -> Iterator[float]:
    """Outer approximation of one problem, without the candidates that reduced costs rule out. Yields its work."""
    compiled = incumbent.compiled
    least, most = _box(incumbent, relaxation)
    while np.count_nonzero(most) > MAX_CANDIDATES:
        yield Wait(0.05)  # a better incumbent may yet remove enough
        least, most = _box(incumbent, relaxation)
    if most.max() > MAX_COUNT:
        return
    index = np.union1d(most.nonzero()[0], [0])
    building = 1e-5 * len(index) * compiled.criterion.width
    yield Wait(building * (incumbent.counts is not None))
    approximation = _approximation(incumbent, index, least[index], most[index], solver)
    approximation.tangents[0].cut(relaxation.counts[index])
    yield building + 1e-3

    columns = np.arange(len(index))
    while True:
        start = None
        if incumbent.counts is not None:
            yield Wait(pivot_work(approximation.master.form) * min(10 * len(index), 20 * approximation.nodes))
            start = incumbent.counts[index]
            approximation.learn(0, start)
            approximation.master.narrow(columns, most=_box(incumbent, relaxation)[1][index])
        gap = min(max(incumbent.gap, (incumbent.loss - incumbent.bound) / 5) / 4, LOOSEST_GAP)
        entries = approximation.master.entries
        answer, work = approximation.solve(gap, stop, start=start, feasible=start is not None)
        if answer.values is not None:
            incumbent.offer_sparse(index, answer.values[columns])
            if not approximation.learn(0, answer.values[columns]):
                if answer.bound >= answer.values[approximation.places[0].variance] * (1 - 2 * gap - 1e-6):
                    approximation.exclude(answer.values)  # tangents can teach no more about this design
                else:
                    approximation.nodes *= 2
        if answer.bound > 0:
            incumbent.prove(min(math.log(answer.bound), incumbent.cutoff))
        yield work + 3e-6 * (approximation.master.entries - entries)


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
        return solve_checked(form, Limits(seconds=seconds, nodes=10 * NODES)).infeasible

    if constraint_set.size <= MAX_CANDIDATES and impossible(constraint_set):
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
