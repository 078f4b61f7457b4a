"""A problem over a region, made ready to score designs at any of its points."""

from __future__ import annotations

import copy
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
        """The loss and the constraints on the region's start followed by these points. Not for solving.

        The start is there only to keep every level in the constraints, so its rows are left at zero.
        """
        problem = copy.copy(self.problem)
        object.__setattr__(problem, "constraint_set", self.region.constraint_set(self.problem, points))
        rows = self.rows(points)

        def after_start(criterion: CompiledCriterion) -> CompiledCriterion:
            return self.criterion(rows, criterion).take(np.arange(-len(self.region.start), len(points)).clip(-1))

        floors = {name: after_start(floor) for name, floor in self.compiled.floors.items()}
        return replace(self.compiled, problem=problem, criterion=after_start(self.compiled.criterion), floors=floors)

    def probed(self, probes: Array, counts: Array) -> tuple[Array, Array, Array]:
        """Rows for a design's points and the probes beside them, the design's weights on those, and its counts.

        The slope of the loss in a point's position is minus its count here times the slope of those rows' scores.
        """
        return self.rows(probes), np.pad(counts, (0, len(probes) - len(counts))), counts

    def pair_margins(self, probes: Array, size: int) -> Array:
        """For each limit between two of `size` points, how far inside it the design is with each probe in its place."""
        return np.empty((0, len(probes)))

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
