"""Outer approximation: solve the Pyomo model, add the tangents at its answer, and solve again."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.core as pyo

from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.accelerators.work import Wait
from budgetdoe.builders.integer import PAD, Tangents, constrained_counts
from budgetdoe.builders.plumbing.components import new_block, weighted_sum
from budgetdoe.builders.plumbing.milp import Milp
from budgetdoe.compiled import diagnosis
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import make_polytope, top
from budgetdoe.errors import BudgetDoeError, Infeasible
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ConstraintSet
from budgetdoe.problem.linear import Bounds
from budgetdoe.stopping import StopRule

MAX_CANDIDATES = 20_000  # left after removal by reduced cost, for a model that the user did not ask for
MAX_COUNT = 1e9  # HiGHS can crash on integers with wider ranges, so those keep the relaxation's bound
SMALL = 80  # candidates up to which extra cuts save more solves than they slow
GUARD = 10.0  # seconds for one solve when there is no time limit, since HiGHS has no other limit on its root node
NODES = 200  # for the first solves; doubled whenever a solve teaches nothing


class Approximation:
    """Every cut is valid for all designs better than the incumbent, so the model's bound is the problem's."""

    def __init__(
        self, model: Any, index: Array, incumbent: Incumbent, stop: StopRule, solver: str | None = None
    ) -> None:
        self.stop = stop
        self.model, self.incumbent, self.variables = model, incumbent, list(model.counts.values())
        self.tangents = Tangents(model, incumbent.compiled, index)
        self.milp = Milp(model, solver)
        self.removed = 0
        self.seen: set[bytes] = set()
        excluded = new_block(model, "excluded")
        excluded.rows, excluded.ways = pyo.ConstraintList(), pyo.VarList(domain=pyo.Binary)

    def load(self, counts: Array) -> None:
        """Make a design the model's values, and so the solver's warm start."""
        self.learn(counts[self.tangents.index])
        for variable, count in zip(self.variables, counts[self.tangents.index].tolist(), strict=True):
            variable.set_value(round(count), skip_validation=True)
        for variable, group in zip(
            self.model.used.values(), self.incumbent.compiled.problem.constraint_set.indicators, strict=True
        ):
            if not variable.fixed:
                variable.set_value(int(counts[group].any()))

    def learn(self, counts: Array) -> bool:
        """Add the cuts at a design. False if they are there already."""
        if counts.tobytes() in self.seen:
            return False
        self.seen.add(counts.tobytes())
        index, compiled, leaving = self.tangents.index, self.incumbent.compiled, counts.nonzero()[0]
        if len(leaving) and len(index) - self.removed <= SMALL:  # the solver's next answers tend to be neighbours
            changes = compiled.criterion.take(index).padded(PAD).exchanges(counts, leaving)[1]
            changes[np.arange(len(leaving)), leaving] = np.inf
            for source, target in zip(*np.unravel_index(top(-changes.ravel(), 3), changes.shape), strict=True):
                self.tangents.cut(counts + np.bincount([leaving[source], target], [-1, 1], len(counts)))
        self.tangents.cut(counts)
        for term in compiled.criterion.singles():
            if (needed := term.missing(np.bincount(index, counts, compiled.problem.candidate_count))) is not None:
                self.tangents.block.cuts.add(weighted_sum(needed[index], self.variables) >= 1)
        return True

    def exclude(self, counts: Array) -> None:
        """Every other design has more runs in all, or fewer at some candidate."""
        block, most, support = self.model.excluded, self.tangents.most, counts.nonzero()[0]
        ways = [block.ways.add() for _ in range(len(support) + 1)]
        block.rows.add(sum(ways) >= 1)
        block.rows.add(weighted_sum(np.ones(len(counts)), self.variables) >= (counts.sum() + 1) * ways[-1])
        for index, way in zip(support, ways, strict=False):
            block.rows.add(self.variables[index] <= most[index] - (most[index] - counts[index] + 1) * way)

    def narrow(self, relaxation: Relaxation) -> None:
        """Forbid the candidates that reduced costs rule out."""
        incumbent, index = self.incumbent, self.tangents.index
        most = _box(incumbent, relaxation)[1][index]
        if (removed := int(np.count_nonzero(most == 0))) > self.removed:
            self.model.excluded.rows.add(weighted_sum(np.where(most == 0, 1.0, 0.0), self.variables) <= 0)
            self.removed = removed

    def solves(self, relaxation: Relaxation) -> Iterator[float]:
        """Yields the reckoned seconds of each solve."""
        incumbent, tangents, nodes = self.incumbent, self.tangents, NODES
        settings = self.stop
        tangents.cut(relaxation.counts[tangents.index])
        while tangents.most.max() <= MAX_COUNT:
            entries, cuts = tangents.entries, len(tangents.block.cuts)
            per_pivot = 4e-5 + 5e-9 * (entries + 10 * len(self.variables)) + 1e-7 * cuts
            if incumbent.counts is not None:
                yield Wait(per_pivot * min(10 * len(self.variables), 20 * nodes))
                self.load(incumbent.counts)
                self.narrow(relaxation)
            gap = min(max(settings.gap, (incumbent.loss - incumbent.bound) / 5) / 4, 0.02)
            started, guard = time.perf_counter(), GUARD * max(settings.effort, 1)
            limit = guard if settings.remaining is None else settings.remaining
            outcome = self.milp.solve(gap=gap, time_limit=limit, node_limit=nodes, heuristics=incumbent.counts is None)
            if outcome.objective is None:
                nodes *= 2
            else:
                counts = np.array([variable.value for variable in self.variables], dtype=float)
                incumbent.offer_sparse(tangents.index, counts)
                left = math.inf if outcome.bound is None else outcome.objective - outcome.bound
                if not self.learn(counts):
                    if left <= 2 * gap * abs(outcome.objective) + 1e-6:  # tangents can teach no more about this design
                        self.exclude(counts)
                    else:
                        nodes *= 2
            if outcome.interrupted:
                raise KeyboardInterrupt
            if outcome.infeasible or outcome.bound is not None:
                bound = math.inf if outcome.bound is None or outcome.infeasible else tangents.loss(outcome.bound)
                incumbent.prove(min(bound, incumbent.cutoff))
            building = 3e-6 * (tangents.entries - entries) + 2e-4 * (len(tangents.block.cuts) - cuts)
            solving = 0.005 + per_pivot * (outcome.pivots or 100)
            yield building + (guard if time.perf_counter() - started >= guard else solving)


def _box(incumbent: Incumbent, relaxation: Relaxation) -> tuple[Array, Array]:
    """Limits on the counts that hold the incumbent and every better design."""
    least, most = relaxation.narrowed(incumbent.cutoff)
    best = least if incumbent.counts is None else incumbent.counts
    return np.minimum(least, best), np.maximum(most, best)


def prove(incumbent: Incumbent, relaxation: Relaxation, stop: StopRule) -> Iterator[float]:
    """Outer approximation on a private model, without the candidates that reduced costs rule out."""
    compiled, constraint_set = incumbent.compiled, incumbent.compiled.problem.constraint_set
    while True:
        least, most = _box(incumbent, relaxation)
        if (left := np.count_nonzero(most)) <= MAX_CANDIDATES:
            break
        yield Wait(0.05)  # a better incumbent may yet remove enough
    index = np.union1d(most.nonzero()[0], [0])
    box = {"narrowed": Bounds(least[index], most[index])}
    part = replace(
        constraint_set,
        matrix=constraint_set.matrix[:, index],
        indicators=constraint_set.indicators[:, index],
        bounds=box,
    )
    building = 1e-5 * left * compiled.criterion.width
    yield Wait(building * (incumbent.counts is not None))
    approximation = Approximation(constrained_counts(part, most[index]), index, incumbent, stop)
    yield building + 1e-3
    yield from approximation.solves(relaxation)


def no_design(incumbent: Incumbent, foreign: list[str], stop: StopRule) -> BudgetDoeError:
    """The reason why a search found nothing. `foreign` names rules that only the user's model holds."""
    remaining = stop.remaining
    deadline = time.perf_counter() + (GUARD / 2 if remaining is None else max(remaining, 0.1))

    def impossible(constraint_set: ConstraintSet) -> bool:
        most = make_polytope(constraint_set, integer=True).most
        if most.max(initial=0, where=most < np.inf) > MAX_COUNT or (left := deadline - time.perf_counter()) <= 0:
            return False
        model = constrained_counts(constraint_set, most)
        model.objective = pyo.Objective(expr=0 * model.counts[0])
        return Milp(model).solve(gap=0, time_limit=left, node_limit=2000).infeasible

    constraint_set, proved = incumbent.compiled.problem.constraint_set, incumbent.bound == math.inf
    if not incumbent.feasible and constraint_set.size <= MAX_CANDIDATES and impossible(constraint_set):
        return diagnosis.conflict(constraint_set, impossible, integer=True)
    if proved and not incumbent.feasible and (others := [*incumbent.compiled.floors, *foreign]):
        return Infeasible(
            f"no design in whole runs meets {', '.join(others[:12])} and the other constraints. Loosen one."
        )
    return diagnosis.nothing_found(proved=proved)
