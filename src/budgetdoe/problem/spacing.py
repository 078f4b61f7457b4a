"""A least distance between runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, as_names, per_row, positive
from budgetdoe.problem.constraints import Named
from budgetdoe.problem.kernels import coordinates, groups_within
from budgetdoe.problem.linear import Bounds, Entries, Row, Runs, Total

MAX_PAIRS = 5_000_000  # of candidates that shut each other out
TOUCHING = 1 - 1e-9  # runs this share of the distance apart are far enough, so that 0.3 - 0.2 passes for 0.1


@dataclass(frozen=True, eq=False)
class MinDistance(Named):
    """Any two runs are at least `distance` apart, measured `over` one column or several.

    Args:
        over: A column or columns.
        distance: One number, or one for each column, which makes the room round a run an ellipse.
        within: Columns, such as a subject, that two runs must agree on before they need to keep apart.
        name: Its label in messages and in `Design.usage`, which gives the distance between the two nearest runs.

    Examples:
        >>> limits = [bd.RunCount(4), bd.MinDistance("t", 2)]
        >>> bd.solve(bd.Problem(bd.grid(t=range(11)), "t", constraints=limits)).runs["t"].tolist()
        [0, 2, 8, 10]
    """

    over: str | Sequence[str]
    distance: ArrayLike
    within: str | Sequence[str] = ()

    def __call__(self, runs: Runs) -> Iterator[Row | Bounds]:
        """A run at a candidate shuts out the later ones near it. Otherwise those hold at most one run in each cell."""
        from scipy.spatial import KDTree

        points = self._points(runs.table)
        order = np.lexsort(points.T[::-1])
        points = points[order]
        tree = KDTree(points)
        if (pairs := (tree.count_neighbors(tree, TOUCHING) - runs.size) // 2) > MAX_PAIRS:
            raise InputError(
                f"{pairs:,} pairs of candidates are too near, past the limit of {MAX_PAIRS:,}. List fewer."
            )
        yield runs.each(at_most=1)
        cell = TOUCHING / math.sqrt(len(as_names(self.over)))  # any two points of a cell this wide are too near
        exclusive: set[int] = set()  # the latest candidates that a row limits to one run in all
        for here, point in enumerate(points):
            near = np.array(tree.query_ball_point(point, TOUCHING))
            later = near[near > here]
            if not len(later) or exclusive.issuperset([here, *later]):
                continue
            cells = len(set(map(tuple, ((points[later] - point) // cell).tolist())))
            exclusive = {here, *later} if cells == 1 else exclusive
            places = order[np.append(later, here)]
            weights = np.append(np.ones(len(later)), cells)
            yield Total(Entries(np.sort(places), weights[np.argsort(places)], runs.size)) <= cells

    def margins(self, table: pd.DataFrame) -> Array:
        """Between each two of these runs, by what share of the distance they are further apart than they must be."""
        from scipy.spatial.distance import cdist

        points = self._points(table)
        return cdist(points, points) - (1 + TOUCHING) / 2  # rounding then cannot bring them too near

    def nearest(self, runs: pd.DataFrame) -> tuple[float, float]:
        """How far apart the two nearest runs are, and must be. With several distances, both are in units of those."""
        from scipy.spatial import KDTree

        groups = pd.DataFrame(self._points(runs)).groupby(0)
        least = min((KDTree(points).query(points, k=2)[0][:, 1].min() for _, points in groups), default=math.inf)
        unit = float(np.ravel(self.distance)[0]) if np.size(self.distance) == 1 else 1.0
        return float(least) * unit, unit

    def scaled(self, share: float) -> MinDistance:
        return replace(self, distance=share * np.asarray(self.distance))

    def _points(self, table: pd.DataFrame) -> Array:
        """In units of the distance, after a coordinate that puts the groups out of each other's reach."""
        distance = positive(per_row(self.distance, len(as_names(self.over)), "the distance"), "the distance")
        return np.column_stack([2 * groups_within(table, self.within), coordinates(table, self.over) / distance])
