"""A problem over a region, made ready to score designs at any of its points."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.regions import Region
from budgetdoe.problem.relisting import relisted
from budgetdoe.problem.rules import RELAXED_ROUNDING, ROUNDING
from budgetdoe.search.objective import Objective
from budgetdoe.search.program import Program, prepare
from budgetdoe.search.terms import Term


class Support(NamedTuple):
    """A design, as points of the region and the runs at each."""

    points: Array
    counts: Array

    @classmethod
    def of(cls, points: Array, counts: Array) -> Support:
        """Without the unused points, and with each of the rest once."""
        distinct, places = np.unique(points[counts > 0], axis=0, return_inverse=True)
        return cls(distinct, np.bincount(places.ravel(), counts[counts > 0], len(distinct)))


class Landscape:
    """The coding and the targets are fixed once, so that losses at different points can be compared."""

    def __init__(self, problem: Problem, *, integer: bool) -> None:
        self.region: Region = problem.candidates
        self.problem = relisted(problem, problem.table)
        self.program = prepare(self.problem, integer=integer)

    def listed(self, points: Array) -> Problem:
        """The problem with these points as its candidates."""
        return replace(self.problem, candidates=self.region.table(points))

    def rows(self, points: Array) -> Array:
        table, problem = self.region.table(points), self.problem
        return Problem(table, problem.response, noise_sd=problem.noise_sd).rows if len(table) else problem.rows[:, :0]

    def objective(self, rows: Array, of: Objective | None = None) -> Objective:
        """The problem's loss, or another, with `rows` as the candidates."""
        draws = itertools.cycle(rows)  # the terms of an objective run through the draws in order

        def moved(term: Term) -> Term:
            own = next(draws)
            return term.replaced(frame=term.frame._replace(rows=own), rows=own @ term.whitening, whitened=True)

        return (of or self.program.objective).changed(moved)

    def program_at(self, points: Array) -> Program:
        """The loss and the rules on these points, which must include the region's start. Not for solving."""
        problem = replace(self.problem, candidates=self.region.table(points), criterion="A")
        floors = {name: self.objective(problem.rows, floor) for name, floor in self.program.floors.items()}
        return replace(self.program, problem=problem, objective=self.objective(problem.rows), floors=floors)

    def loss(self, design: Support) -> float:
        return self.objective(self.rows(design.points)).rescore(design.counts)

    def allows(self, design: Support) -> bool:
        """Whether a design is inside the region and meets every constraint."""
        counts = np.append(np.zeros(len(self.region.start)), design.counts)
        floors, tolerance = self.program.floors.values(), ROUNDING if self.program.integer else RELAXED_ROUNDING
        return (
            bool(self.region.contains(design.points).all())
            and not self.region.rules(self.problem, design.points).broken(counts, tolerance)
            and all(self.objective(self.rows(design.points), floor).rescore(design.counts) <= 0 for floor in floors)
        )
