"""Solve a Pyomo design model to which users may have added constraints, bounds and variables of their own."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.core as pyo

from budgetdoe.builders.highs import Milp, linear_rows
from budgetdoe.builders.integer import define_rules
from budgetdoe.builders.outer import Approximation, no_design
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.linear import Bounds, Row
from budgetdoe.search.incumbent import Incumbent, Settings
from budgetdoe.search.program import Program, prepare
from budgetdoe.search.schedule import search


def refresh(model: Any, problem: Problem) -> tuple[Program, list[str]]:
    """Take in what users added, which may be what limits the counts. Also names the rules only the model holds."""
    rules, foreign = _additions(model, problem.rules.box)
    extended = replace(problem, constraints=[*problem.constraints, lambda runs: rules]) if rules else problem
    program = prepare(extended, integer=True)
    define_rules(model, problem.rules, program.polytope.most)
    return program, foreign


def solve_model(model: Any, problem: Problem, settings: Settings) -> Design:
    program, foreign = refresh(model, problem)
    incumbent = Incumbent(program, settings)
    approximation = Approximation(model, np.arange(problem.rules.size), incumbent)
    if foreign:  # only the solver can tell whether a design meets rows with the user's own variables
        incumbent.admits = partial(_admits, model, Milp(model, settings.solver))
    try:
        search(incumbent, lambda _, relaxation: approximation.solves(relaxation), eager=True)
    finally:
        model.del_component("excluded")
    if incumbent.counts is None:
        raise no_design(incumbent, foreign)
    approximation.load(incumbent.counts)
    approximation.tangents.cut(incumbent.counts)
    if incumbent.admits:
        incumbent.admits(incumbent.counts)  # so that the user's variables hold the answer too
    return incumbent.design()


def _additions(model: Any, stated: Bounds) -> tuple[list[Row | Bounds], list[str]]:
    """What users added on the counts alone, as ordinary rows, and the names of whatever involves other variables."""
    objectives = model.component_data_objects(pyo.Objective, active=True)
    if any(objective.parent_block() is not model.criterion for objective in objectives):
        raise InputError("the model has an objective of your own. Remove it, and declare the goal as the criterion.")
    limits = np.array([(v.value, v.value) if v.fixed else v.bounds for v in model.counts.values()], dtype=float)
    box = Bounds(
        np.nan_to_num(limits[:, 0]), np.where(np.isnan(limits[:, 1]), np.inf, limits[:, 1]), "bounds on counts"
    )
    unchanged = np.array_equal(box.lower, stated.lower) and np.array_equal(box.upper, stated.upper)
    rules: list[Row | Bounds] = [] if unchanged else [box]
    foreign = [variable.name for variable in model.used.values() if variable.fixed or variable.bounds != (0, 1)]
    place = {id(variable): index for index, variable in model.counts.items()}
    constraints = model.component_data_objects(pyo.Constraint, active=True)
    ours = id(model.rules), id(model.criterion)
    for row in linear_rows(constraint for constraint in constraints if id(constraint.parent_block()) not in ours):
        if all(id(variable) in place for variable in row.variables):
            coefficients = np.zeros(len(place))
            coefficients[[place[id(variable)] for variable in row.variables]] = row.coefficients
            rules.append(Row(coefficients, (), row.lower, row.upper, row.name))
        else:
            foreign.append(row.name)
    return rules, foreign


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
