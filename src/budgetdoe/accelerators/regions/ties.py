"""A landscape whose runs are tied to each other, by a least distance or by correlated errors.

A run then has no worth of its own. But a whole design does have one set of rows, once the correlation is taken out
of them. So each design is scored as if it were one candidate with as many outputs as it has runs.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.accelerators.regions.landscape import Landscape, Support
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.regions import Region


def untied(problem: Problem) -> Problem:
    """The problem without its ties. Completed runs that are correlated with the new ones go as well."""
    completed = problem.completed if problem.noise_covariance is None else None
    return replace(problem, constraints=problem.untied_constraints, noise_covariance=None, completed=completed)


def loosened(problem: Problem, share: float) -> Problem:
    """The problem with this share of every least distance."""
    spacings = [spacing.scaled(share) for spacing in problem.spacings]
    return replace(problem, constraints=[*problem.untied_constraints, *spacings])


class TiedLandscape(Landscape):
    def __init__(self, region: Region, compiled: CompiledProblem, tied: Problem) -> None:
        """`compiled` is `untied(tied)`."""
        super().__init__(region, compiled)
        self.tied = tied
        self.kernel: Any = tied.noise_covariance
        self.past = [tied.completed] if self.kernel and tied.completed is not None and len(tied.completed) else []
        self.past_rows = [Problem(table, tied.response, noise_sd=tied.noise_sd).rows for table in self.past]

    def listed(self, points: Array) -> Problem:
        return replace(self.tied, candidates=self.region.table(points))

    def loss(self, design: Support) -> float:
        try:
            rows = self._design_rows(design.points, np.arange(len(design.points))[None], design.counts)
        except np.linalg.LinAlgError:  # two runs at one site
            return np.inf
        return self.criterion(rows).rescore(np.ones(1))

    def allows(self, design: Support) -> bool:
        table = self.region.table(np.repeat(design.points, design.counts.astype(int), axis=0))
        others = ~np.eye(len(table), dtype=bool)
        return super().allows(design) and all((each.margins(table)[others] >= 0).all() for each in self.tied.spacings)

    def probed(self, probes: Array, counts: Array) -> tuple[Array, Array, Array]:
        weights = np.eye(1, len(probes))[0]
        rows = self._design_rows(probes, _with_each_probe(len(probes), len(counts)), counts)
        return rows, weights, np.ones(len(counts))

    def pair_margins(self, probes: Array, size: int) -> Array:
        designs = _with_each_probe(len(probes), size)
        first, second = np.triu_indices(size, 1)
        table = self.region.table(probes)
        margins = [each.margins(table)[designs[:, first], designs[:, second]].T for each in self.tied.spacings]
        return np.vstack([super().pair_margins(probes, size), *margins])

    def _design_rows(self, points: Array, designs: Array, counts: Array) -> Array:
        """As (draws, designs, rows, parameters). Each design is a row of places among the points."""
        rows = np.concatenate([*self.past_rows, self.rows(points)], axis=1)
        done = rows.shape[1] - len(points)
        runs = np.repeat(designs, counts.astype(int), axis=1) + done
        runs = np.hstack([np.tile(np.arange(done), (len(runs), 1)), runs])
        stacked = rows[:, runs].reshape(len(rows), len(runs), -1, rows.shape[-1])
        if self.kernel is None:
            return stacked
        covariance = np.asarray(self.kernel(pd.concat([*self.past, self.region.table(points)], join="inner")))
        among = covariance[runs[:, :, None], runs[:, None]]
        repeats = (runs[:, :, None] == runs[:, None]) & ~np.eye(runs.shape[1], dtype=bool)
        among[repeats] *= 1 - getattr(self.kernel, "nugget", 0)
        return np.linalg.solve(np.linalg.cholesky(among), stacked)


def _with_each_probe(probes: int, size: int) -> Array:
    """For each probe, the design with that probe in place of the point that it is beside."""
    places = np.arange(probes)[:, None]
    return np.where(places % size == np.arange(size), places, np.arange(size))
