"""The edge past which a tuned column makes runs diverge."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from budgetdoe.inputs import Array
from budgetdoe.scaling.tables import Columns
from budgetdoe.scaling.tuning import POWER_SPREAD, Bowl, scale_columns, usual_power

EDGE_SPREAD = 0.3  # e-folds: about a step of a usual grid


@dataclass(frozen=True, eq=False)
class Edge:
    """The log of the last value that trains is linear in the `scales` of a run, with these `powers`.

    `covariance` is that of the powers. The first value that diverged is `step` e-folds higher.
    The edge `binds` if the loss is still improving there.
    """

    scales: Callable[[Columns], Array]
    powers: Array
    covariance: Array
    step: float
    binds: bool

    def safe(self, columns: Columns) -> Array:
        """The highest value at which each of these runs is expected to train."""
        return np.exp(self.scales(columns) @ self.powers)

    def interval(self, columns: Columns, level: float) -> tuple[Array, Array]:
        """From the last value that trains to the first that diverges, widened by the doubt about the powers."""
        scales = self.scales(columns)
        spread = np.sqrt((scales @ self.covariance * scales).sum(axis=1))
        doubt = NormalDist().inv_cdf((1 + level) / 2) * spread
        return self.safe(columns) * np.exp(-doubt), self.safe(columns) * np.exp(self.step + doubt)


def edges(bowl: Bowl, estimate: Array, runs: Columns, diverged: Array) -> dict[str, Edge]:
    """For each tuned column that makes these runs of one recipe diverge: where they do."""
    centres = bowl.centre(estimate, runs).T
    found = {name: _edge(bowl, name, runs, diverged, centre) for name, centre in zip(bowl.names, centres, strict=True)}
    return {name: edge for name, edge in found.items() if edge is not None}


def _edge(bowl: Bowl, name: str, runs: Columns, diverged: Array, centre: Array) -> Edge | None:
    scales = bowl.scales(runs).round(2)
    logs = np.log(runs[name])
    rows, safe, steps = [], [], []
    for _, members in pd.Series(diverged).groupby(list(scales.T)):
        trains = members.groupby(logs[members.index]).mean() < 0.5
        if trains.any() and not trains.iloc[-1]:
            last = np.flatnonzero(trains)[-1]
            rows.append(members.index[0])
            safe.append(trains.index[last])
            steps.append(trains.index[last + 1] - trains.index[last])
    if not rows:
        return None
    # Each edge is known to about a step of the grid, and the powers as well as any others.
    usual = np.array([0, *(usual_power(name, each) for each in scale_columns(bowl.law))])
    prior = np.eye(len(usual))[1:] * EDGE_SPREAD / POWER_SPREAD
    regressors = np.vstack([scales[rows], prior])
    powers = np.linalg.lstsq(regressors, np.append(safe, prior @ usual))[0]
    # It is an edge only if healthy runs stop there, and most of the diverged ones are past it.
    excess = logs - scales @ powers
    if np.quantile(excess[~diverged], 0.98) >= 2 * EDGE_SPREAD or np.median(excess[diverged]) <= 0:
        return None
    covariance = EDGE_SPREAD**2 * np.linalg.inv(regressors.T @ regressors)
    return Edge(bowl.scales, powers, covariance, float(np.median(steps)), bool(np.mean(centre[rows] - safe) > 0))
