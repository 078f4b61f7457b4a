"""The edge past which a tuned column makes runs diverge."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.scaling.tables import Columns


@dataclass(frozen=True, eq=False)
class Edge:
    """The log of the last value that trains is linear in the `scales` of a run, with these `powers`.

    `covariance` is that of the powers. The first value that diverged is `step` e-folds higher.
    """

    scales: Callable[[Columns], Array]
    powers: Array
    covariance: Array
    step: float

    def safe(self, columns: Columns) -> Array:
        """The highest value at which each of these runs is expected to train."""
        return np.exp(self.scales(columns) @ self.powers)

    def interval(self, columns: Columns, level: float) -> tuple[Array, Array]:
        """From the last value that trains to the first that diverges, widened by the doubt about the powers."""
        scales = self.scales(columns)
        spread = np.sqrt((scales @ self.covariance * scales).sum(axis=1))
        doubt = NormalDist().inv_cdf((1 + level) / 2) * spread
        return self.safe(columns) * np.exp(-doubt), self.safe(columns) * np.exp(self.step + doubt)
