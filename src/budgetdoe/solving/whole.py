"""Designs in whole runs: exchange finds them, and branching or the Pyomo model proves them."""

from __future__ import annotations

from collections.abc import Iterator

from budgetdoe.problem.design import Design
from budgetdoe.search.branching import Branching
from budgetdoe.search.incumbent import Incumbent
from budgetdoe.search.newton import Relaxation
from budgetdoe.search.schedule import search


def solve_whole(incumbent: Incumbent, *, plain: bool) -> Design:
    program = incumbent.program
    branches = not (plain or program.floors or len(program.problem.rules.groups)) and program.objective.smooth

    def prove(incumbent: Incumbent, relaxation: Relaxation) -> Iterator[float]:
        if branches and incumbent.counts is not None:
            return Branching(incumbent, relaxation).search()
        from budgetdoe.builders import outer  # HiGHS is also the better at finding a first feasible design

        return outer.prove(incumbent, relaxation)

    search(incumbent, prove)
    if incumbent.counts is None:
        from budgetdoe.builders.outer import no_design

        raise no_design(incumbent, [])
    return incumbent.design()
