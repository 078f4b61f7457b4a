"""Solve a Pyomo design model to which users may have added constraints, bounds and variables of their own."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.core as pyo

from budgetdoe.builders.integer import define_rules
from budgetdoe.builders.plumbing.components import own_rows
from budgetdoe.builders.plumbing.milp import Milp, check_components, linear_rows
from budgetdoe.builders.plumbing.outer import Approximation, no_design
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.linear import Bounds, Row
from budgetdoe.solving.options import Options
from budgetdoe.solving.preparing import prepare
from budgetdoe.solving.schedule import search


def refresh(model: Any, problem: Problem) -> tuple[CompiledProblem, list[str]]:
    """Take in what users added, which may be what limits the counts. Also names the rules only the model holds."""
    constraint_set, foreign = _additions(model, problem.constraint_set.box)
    extended = (
        replace(problem, constraints=[*problem.constraints, lambda runs: constraint_set]) if constraint_set else problem
    )
    compiled = prepare(extended, integer=True)
    define_rules(model, problem.constraint_set, compiled.polytope.most)
    model.own_rows = own_rows(model)
    return compiled, foreign


class _Admitting(Incumbent):
    admits: Any = None

    def offer(self, counts: Array) -> None:
        if not self.admits or (self.compiled.criterion.rescore(counts) < self.loss - 1e-12 and self.admits(counts)):
            super().offer(counts)


def solve_model(model: Any, problem: Problem, settings: Options) -> Design:
    compiled, foreign = refresh(model, problem)
    incumbent = _Admitting(compiled, settings.stop.gap)
    try:
        approximation = Approximation(
            model, np.arange(problem.candidate_count), incumbent, settings.stop, settings.solver
        )
        if foreign:  # only the solver can tell whether a design meets rows with the user's own variables
            incumbent.admits = partial(_admits, model, Milp(model, settings.solver))
        search(incumbent, lambda _, relaxation: approximation.solves(relaxation), settings, eager=True)
        if incumbent.counts is None:
            raise no_design(incumbent, foreign, settings.stop)
        approximation.load(incumbent.counts)
        approximation.tangents.cut(incumbent.counts)
    finally:
        model.del_component("excluded")
        model.own_rows = own_rows(model)
    if incumbent.admits:
        incumbent.admits(incumbent.counts)  # so that the user's variables hold the answer too
    return incumbent.design()


def _additions(model: Any, stated: Bounds) -> tuple[list[Row | Bounds], list[str]]:
    """What users added on the counts alone, as ordinary rows, and the names of whatever involves other variables."""
    check_components(model)
    if model.own_rows != own_rows(model):
        raise InputError(
            "model.rules and model.criterion are rebuilt at each solve, so changes to them would be lost. "
            "Add constraints to the model itself, and remove one by declaring the problem without it."
        )
    objectives = model.component_data_objects(pyo.Objective, active=True)
    if any(objective.parent_block() is not model.criterion for objective in objectives):
        raise InputError("the model has an objective of your own. Remove it, and declare the goal as the criterion.")
    least, most = np.array([_range(variable) for variable in model.counts.values()]).T
    box = Bounds(least.clip(0), most, "bounds on counts")
    unchanged = np.array_equal(box.lower, stated.lower) and np.array_equal(box.upper, stated.upper)
    constraint_set: list[Row | Bounds] = [] if unchanged else [box]
    foreign = [variable.name for variable in model.used.values() if variable.fixed or variable.bounds != (0, 1)]
    place = {id(variable): index for index, variable in model.counts.items()}
    constraints = model.component_data_objects(pyo.Constraint, active=True)
    ours = id(model.rules), id(model.criterion)
    for row in linear_rows(constraint for constraint in constraints if id(constraint.parent_block()) not in ours):
        # A row with other variables still limits the counts, through those variables' own bounds.
        coefficients, lower, upper = np.zeros(len(place)), row.lower, row.upper
        for variable, weight in zip(row.variables, row.coefficients.tolist(), strict=True):
            if id(variable) in place:
                coefficients[place[id(variable)]] = weight
            elif weight:
                reach = weight * _range(variable)
                lower, upper = lower - reach.max(), upper - reach.min()
        if any(id(variable) not in place for variable in row.variables):
            foreign.append(row.name)
        if row.name not in foreign[-1:] or (coefficients.any() and np.isfinite([lower, upper]).any()):
            constraint_set.append(Row(coefficients, (), lower, upper, row.name))
    return constraint_set, foreign


def _range(variable: Any) -> Array:
    least, most = (variable.value, variable.value) if variable.fixed else variable.bounds
    return np.array([-np.inf if least is None else least, np.inf if most is None else most], dtype=float)


def _admits(model: Any, milp: Milp, counts: Array) -> bool:
    """Whether the model's other variables can be set to suit these counts."""
    trial = model.trial = pyo.Block()
    trial.fixed = pyo.Constraint(model.counts.index_set(), rule=lambda _, i: model.counts[i] == counts[i])
    trial.objective = pyo.Objective(expr=0 * model.counts[0])
    model.criterion.deactivate()
    try:
        outcome = milp.solve(gap=0, node_limit=1000)
    finally:
        model.del_component(trial)
        model.criterion.activate()
    if outcome.interrupted:
        raise KeyboardInterrupt
    return outcome.found
