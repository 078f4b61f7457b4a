"""Outer approximation: solve the Pyomo model, add the tangents at its answer, and solve again."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.core as pyo

from budgetdoe.builders.highs import Milp, linear_rows
from budgetdoe.builders.integer import Criterion, define_counts, define_rules, weighted_sum
from budgetdoe.errors import BudgetDoeError, Infeasible, InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.linear import Bounds, Row
from budgetdoe.problem.rules import Rules
from budgetdoe.search import diagnosis
from budgetdoe.search.branching import narrowed
from budgetdoe.search.incumbent import Incumbent, Settings
from budgetdoe.search.newton import Relaxation
from budgetdoe.search.polytope import make_polytope
from budgetdoe.search.program import Program, prepare
from budgetdoe.search.schedule import search
from budgetdoe.search.terms import flat

MAX_CANDIDATES = 20_000  # left after removal by reduced cost, for a model that users did not ask for


def solve_model(model: Any, problem: Problem, settings: Settings) -> Design:
    """Solve a model that users may have added to."""
    rules, foreign = _users_rules(model, problem.rules.box)
    program = prepare(replace(problem, constraints=[*problem.constraints, lambda runs: rules]), integer=True)
    define_rules(model, problem.rules, program.polytope.most)
    incumbent = Incumbent(program, settings)
    if foreign:  # only the solver can tell whether a design meets rows with the user's own variables
        incumbent.admits = _admitter(model, settings)
    index = np.arange(problem.rules.size)
    search(incumbent, lambda incumbent, relaxation: _approximate(model, index, incumbent, relaxation))
    if incumbent.counts is None:
        raise no_design(incumbent, foreign)
    for variable, count in zip(model.counts.values(), incumbent.counts, strict=True):
        variable.set_value(round(count))
    _admitter(model, settings)(incumbent.counts)  # so that every variable holds the answer
    return incumbent.design()


def prove(incumbent: Incumbent, relaxation: Relaxation) -> Iterator[float]:
    """Outer approximation on a private model, without the candidates that reduced costs rule out."""
    program = incumbent.program
    while True:
        least, most = narrowed(program.polytope, relaxation.tangent, relaxation.prices, incumbent.cutoff)
        if incumbent.counts is not None:
            least, most = np.minimum(least, incumbent.counts), np.maximum(most, incumbent.counts)
        if np.count_nonzero(most) <= MAX_CANDIDATES:
            break
        yield 0.05  # a better incumbent may yet remove enough
    index, rules = np.union1d(most.nonzero()[0], [0]), program.problem.rules
    box = {"narrowed": Bounds(least[index], most[index])}
    part = replace(rules, matrix=rules.matrix[:, index], groups=rules.groups[:, index], bounds=box)
    yield from _approximate(_feasibility_model(part, most[index]), index, incumbent, relaxation)


def _approximate(model: Any, index: Array, incumbent: Incumbent, relaxation: Relaxation) -> Iterator[float]:
    settings, variables = incumbent.settings, list(model.counts.values())
    criterion, milp = Criterion(model, incumbent.program, index), Milp(model, settings.solver)
    criterion.cut(relaxation.counts[index])
    seen: set[bytes] = set()
    nodes = 200
    while True:
        if incumbent.counts is not None:
            start = incumbent.counts[index]
            if start.tobytes() not in seen:
                seen.add(start.tobytes())
                criterion.cut(start)
            for variable, count in zip(variables, start, strict=True):
                variable.set_value(round(count), skip_validation=True)
        gap = min(max(settings.gap, (incumbent.loss - incumbent.bound) / 5) / 4, 0.02)
        outcome = milp.solve(gap=gap, time_limit=settings.remaining, node_limit=nodes)
        if outcome.interrupted:
            raise KeyboardInterrupt
        bound = (
            math.inf if outcome.infeasible else -math.inf if outcome.bound is None else criterion.loss(outcome.bound)
        )
        if outcome.found:
            counts = np.array([variable.value for variable in variables], dtype=float)
            incumbent.offer_sparse(index, counts, admitted=True)
            if counts.tobytes() not in seen:
                seen.add(counts.tobytes())
                criterion.cut(counts)
                _require_new_direction(criterion.block, variables, counts, index, incumbent.program)
            elif (
                outcome.bound is not None
                and outcome.objective - outcome.bound <= 2 * gap * abs(outcome.objective) + 1e-6
            ):
                _exclude(criterion.block, variables, counts, criterion.most)  # tangents can teach no more about it
            else:
                nodes *= 2
        else:
            nodes *= 2
        incumbent.prove(min(bound, incumbent.cutoff))  # the model leaves out only designs that are no better than that
        yield 0.01 + len(criterion.block.cuts) * len(index) * (3e-6 + 2e-8 * nodes)


def _require_new_direction(block: Any, variables: list[Any], counts: Array, index: Array, program: Program) -> None:
    """Where a design leaves a target undetermined, every useful one has a run outside its span."""
    full = np.bincount(index, counts, program.problem.rules.size)
    for term in program.objective.terms():
        if not (span := term.span(full)).determines(term.wanted).all():
            inside = span.determines(flat(term.frame.rows[index])).reshape(len(index), -1).all(axis=1)
            block.cuts.add(weighted_sum(1.0 * ~inside, variables) >= 1)


def _exclude(block: Any, variables: list[Any], counts: Array, most: Array) -> None:
    """Every other design has more runs in all, or fewer at some candidate."""
    support = counts.nonzero()[0]
    ways = [block.loss.add() for _ in range(len(support) + 1)]
    for way in ways:
        way.domain = pyo.Binary
    block.cuts.add(sum(ways) >= 1)
    block.cuts.add(weighted_sum(np.ones(len(counts)), variables) >= (counts.sum() + 1) * ways[-1])
    for index, way in zip(support, ways, strict=False):
        block.cuts.add(variables[index] <= most[index] - (most[index] - counts[index] + 1) * way)


def _feasibility_model(rules: Rules, most: Array) -> Any:
    model = pyo.ConcreteModel()
    define_counts(model, rules)
    define_rules(model, rules, most)
    return model


def no_design(incumbent: Incumbent, foreign: list[str]) -> BudgetDoeError:
    """The reason why a search found nothing."""

    def impossible(rules: Rules) -> bool:
        model = _feasibility_model(rules, make_polytope(rules, integer=True).most)
        model.objective = pyo.Objective(expr=0 * model.counts[0])
        return Milp(model).solve(gap=0, node_limit=2000).infeasible

    rules = incumbent.program.problem.rules
    if not incumbent.feasible and rules.size <= MAX_CANDIDATES and impossible(rules):
        return diagnosis.conflict(rules, impossible, integer=True)
    others = [*incumbent.program.floors, *foreign]
    if incumbent.bound == math.inf and others and not incumbent.feasible:
        return Infeasible(
            f"no design in whole runs meets {', '.join(others[:12])} and the other constraints. Loosen one."
        )
    return diagnosis.nothing_found(proved=incumbent.bound == math.inf)


def _users_rules(model: Any, stated: Bounds) -> tuple[list[Row | Bounds], list[str]]:
    """What users added on the counts alone, as ordinary rows, and the names of rows with other variables."""
    ours = [model.rules, model.criterion]
    if any(
        goal.parent_block() is not model.criterion for goal in model.component_data_objects(pyo.Objective, active=True)
    ):
        raise InputError("the model has an objective of your own. Remove it, and declare the goal as the criterion.")
    place, size = {id(variable): index for index, variable in model.counts.items()}, len(model.counts)
    added = model.component_data_objects(pyo.Constraint, active=True)
    limits = np.array([(v.value, v.value) if v.fixed else v.bounds for v in model.counts.values()], dtype=float)
    box = Bounds(np.nan_to_num(limits[:, 0]), np.nan_to_num(limits[:, 1], nan=np.inf), "bounds on counts")
    same = np.array_equal(box.lower, stated.lower) and np.array_equal(box.upper, stated.upper)
    rules: list[Row | Bounds] = [] if same else [box]
    foreign = [variable.name for variable in model.used.values() if variable.fixed]
    for row in linear_rows(rule for rule in added if not any(rule.parent_block() is block for block in ours)):
        if all(id(variable) in place for variable in row.variables):
            coefficients = np.bincount([place[id(variable)] for variable in row.variables], row.coefficients, size)
            rules.append(Row(1.0 * coefficients, (), row.lower, row.upper, row.name))
        else:
            foreign.append(row.name)
    return rules, foreign


def _admitter(model: Any, settings: Settings) -> Any:
    """A function that says whether the model's other variables can be set to suit some counts."""
    milp = Milp(model, settings.solver)

    def admits(counts: Array) -> bool:
        block = model.trial = pyo.Block()
        block.fixed = pyo.Constraint(model.counts.index_set(), rule=lambda _, i: model.counts[i] == counts[i])
        block.objective = pyo.Objective(expr=0 * model.counts[0])
        model.criterion.deactivate()
        try:
            return milp.solve(gap=0, node_limit=1000).found
        finally:
            model.del_component(block)
            model.criterion.activate()

    return admits
