"""A problem over a region, made ready to score designs at any of its points."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import RELAXED_ROUNDING, ROUNDING
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.regions import Region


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

    def __init__(self, region: Region, compiled: CompiledProblem) -> None:
        """`compiled` is the problem on the points that the region lists first."""
        self.region = region
        self.compiled = compiled
        self.problem = compiled.problem

    def listed(self, points: Array) -> Problem:
        """The problem with these points as its candidates."""
        return replace(self.problem, candidates=self.region.table(points))

    def rows(self, points: Array) -> Array:
        table = self.region.table(points)
        problem = self.problem
        return Problem(table, problem.response, noise_sd=problem.noise_sd).rows if len(table) else problem.rows[:, :0]

    def criterion(self, rows: Array, of: CompiledCriterion | None = None) -> CompiledCriterion:
        """The problem's loss, or another, with `rows` as the candidates."""
        draws = itertools.cycle(rows)  # the single criteria run through the draws in order

        def moved(single: SingleCriterion) -> SingleCriterion:
            own = next(draws)
            return single.replaced(frame=single.frame._replace(rows=own), rows=own @ single.whitening, whitened=True)

        return (of or self.compiled.criterion).changed(moved)

    def compiled_at(self, points: Array) -> CompiledProblem:
        """The loss and the constraints on these points, which must include the region's start. Not for solving."""
        problem = replace(self.problem, candidates=self.region.table(points), criterion="A")
        floors = {name: self.criterion(problem.rows, floor) for name, floor in self.compiled.floors.items()}
        return replace(self.compiled, problem=problem, criterion=self.criterion(problem.rows), floors=floors)

    def loss(self, design: Support) -> float:
        return self.criterion(self.rows(design.points)).rescore(design.counts)

    def allows(self, design: Support) -> bool:
        """Whether a design is inside the region and meets every constraint."""
        counts = np.append(np.zeros(len(self.region.start)), design.counts)
        floors = self.compiled.floors.values()
        tolerance = ROUNDING if self.compiled.integer else RELAXED_ROUNDING
        return (
            bool(self.region.contains(design.points).all())
            and not self.region.constraint_set(self.problem, design.points).broken(counts, tolerance)
            and all(self.criterion(self.rows(design.points), floor).rescore(design.counts) <= 0 for floor in floors)
        )
