"""Designs over a region, by whichever search suits the problem."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from budgetdoe.errors import Infeasible, NotEstimable
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.relisting import RegionDesign, relisted
from budgetdoe.solving.options import Options
from budgetdoe.solving.region_search import RelaxedSearch, WholeSearch
from budgetdoe.solving.tied_search import TiedSearch


def solve_region(problem: Problem, solve: Callable[..., Design], options: Options, *, integer: bool) -> Design:
    """`solve` takes a problem over a plain table. The design's `problem` lists the points that its bound covers."""
    if problem.candidates.is_listed:
        return replace(
            solve(replace(problem, candidates=problem.table), options, integer=integer),
            scope="all designs in the region",
        )
    try:
        if not problem.ties_runs:
            design = (WholeSearch if integer else RelaxedSearch)(problem, solve, options).design()
        elif integer:
            design = TiedSearch(problem, solve, options).design()
        else:  # fractions of runs are then only a bound
            design = solve(relisted(problem, problem.table), options, integer=False)
    except (Infeasible, NotEstimable) as error:
        raise type(error)(f"among {len(problem.table):,} points spread over the region, {error}") from None
    scope = f"all designs on these {len(design.counts):,} points, not of the whole region"
    found = design.problem, design.counts, design.value, design.efficiency_bound, design.status, design.usage
    return RegionDesign(*found, scope=scope, region=problem.candidates)
