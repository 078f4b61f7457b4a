"""A problem on other candidates, which measures designs as before."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from budgetdoe.problem.constraints import MinEfficiency
from budgetdoe.problem.criteria import Criterion, GOptimal, IOptimal, Weighted, WorstCase, as_criterion
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.regions import Region


def relisted(problem: Problem, candidates: Any, constraints: Any = None) -> Problem:
    """The parameters and the points to predict at stay those of `problem`, as by default do the constraints."""
    return replace(
        problem,
        candidates=candidates,
        response=problem.coded_response,
        criterion=_pinned(problem.criterion, problem),
        constraints=[
            replace(rule, criterion=_pinned(rule.criterion, problem)) if isinstance(rule, MinEfficiency) else rule
            for rule in (problem.constraints if constraints is None else constraints)
        ],
    )


def _pinned(criterion: Criterion | str, problem: Problem) -> Criterion:
    """The criterion, naming its points wherever it would take them from the candidates."""
    region = problem.candidates
    match criterion := as_criterion(criterion):
        case IOptimal(points=None) if isinstance(region, Region) and not region.is_listed:
            points, weights = region.spread()
            return replace(criterion, points=region.table(points), weights=weights)
        case IOptimal(points=None) | GOptimal(points=None):
            return replace(criterion, points=problem.table if isinstance(region, Region) else region)
        case WorstCase():
            return replace(criterion, criterion=_pinned(criterion.criterion, problem))
        case Weighted():
            return replace(criterion, criteria=[_pinned(part, problem) for part in criterion.criteria])
    return criterion
