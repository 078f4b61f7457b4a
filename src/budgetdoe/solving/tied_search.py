"""The search of a region for whole runs that must keep apart, or whose errors are correlated."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from budgetdoe.accelerators import tuning
from budgetdoe.accelerators.regions.landscape import Landscape, Support
from budgetdoe.accelerators.regions.polish import merged, polish
from budgetdoe.accelerators.regions.ties import TiedLandscape, loosened, untied
from budgetdoe.compiled.diagnosis import nothing_found
from budgetdoe.errors import BudgetDoeError, InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.solving.preparing import prepare
from budgetdoe.solving.region_search import WholeSearch


class TiedSearch(WholeSearch):
    """One point's worth depends on the others, so they all move at once."""

    def _landscape(self, listed: Problem) -> Landscape:
        return TiedLandscape(self.region, prepare(untied(listed), integer=True), listed)

    def design(self) -> Design:
        """Each round solves on a list and polishes the answer, whose points then join the list.

        A grid wastes room between runs, and may have too little. So every other round lets them come a little nearer
        on the list, for the polish to move apart.
        """
        landscape = self.landscape
        points = self.region.start
        fallback = failure = best = None
        with self.stop.catching_ctrl_c():
            for number in range(max(2, round(tuning.TIED_ROUNDS * self.stop.effort))):
                if best and (self.late() or number >= tuning.TIED_ROUNDS * self.stop.effort):
                    break
                try:
                    design, found = self._on(points, number)
                except BudgetDoeError as error:
                    failure = failure or error
                    continue
                fallback = design if number == 0 else fallback
                polished = polish(landscape, found, self.late)[0] or found
                for offer in filter(landscape.allows, (found, polished, merged(landscape, polished))):
                    if not best or landscape.loss(offer) <= landscape.loss(best) + 1e-9:
                        best = offer
                        points = self._in_place_of_nearest(best.points)
        with contextlib.suppress(InputError):  # the points may now be too alike for their correlation to be factored
            fallback = (best and self._bounded(best, points)) or fallback
        if fallback is None:
            raise failure or nothing_found(proved=False)
        return fallback

    def _on(self, points: Array, round_number: int) -> tuple[Design, Support]:
        before = self.stop.elapsed
        left = self.stop.remaining
        limit = left and max(left / (tuning.TIED_ROUNDS + 1), 0.01)
        options = self.options.nested(time_limit=limit, most_work=None if limit else tuning.TIED_LIST_WORK)
        options = replace(options, seed=options.seed + round_number)
        problem = self.landscape.listed(points)
        if round_number % 2:
            problem = loosened(problem, tuning.LOOSENED)
        design = self.solve(problem, options, integer=True)
        self.slowest = max(self.slowest, self.stop.elapsed - before)
        return design, Support.of(points, design.counts.astype(float))

    def _in_place_of_nearest(self, points: Array) -> Array:
        """The region's start with these points in it. Near twins would make a correlation nearly singular."""
        start = self.region.start
        offsets = (start - points[:, None]) / (self.region.upper - self.region.lower).clip(1e-300)
        nearest = np.linalg.norm(offsets, axis=2).argmin(axis=1)
        return np.unique(np.vstack([np.delete(start, nearest, axis=0), points]), axis=0)
