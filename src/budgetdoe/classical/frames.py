"""The best designs when every row must have unit length."""

from __future__ import annotations

import heapq
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import MAX_WHOLE_RUNS, Array, check_size, finite, whole


def tight_frame(runs: int, size: int) -> Array:
    """`runs` unit rows in `size` dimensions with XᵀX = (n/d)I, and so the least expected squared error, σ²d²/n.

    The columns are the cosines and sines of the lowest frequencies: whole ones, with a constant, if d is odd, and
    half-whole ones if d is even. Their sums and differences are whole and below n, which makes them orthogonal.

    Args:
        runs: The number of rows, n.
        size: Their length, d, which is at most n.

    Returns:
        The matrix X.

    Examples:
        >>> frame = bd.tight_frame(10, 2)
        >>> abs(frame.T @ frame).round(9)
        array([[5., 0.],
               [0., 5.]])
    """
    runs, size = whole(runs, "runs", at_least=1), whole(size, "size", at_least=1)
    if runs < size:
        raise InputError(f"{runs} runs cannot determine {size} parameters. Ask for at least {size} runs.")
    check_size(runs, size, "the frame", "Repeat the rows of a smaller frame, which is as good")
    odd = size % 2
    angles = np.outer(np.arange(runs), np.arange(1 + odd, size, 2)) % (2 * runs) * (math.pi / runs)
    frame = np.full((runs, size), math.sqrt(0.5))
    frame[:, odd::2], frame[:, odd + 1 :: 2] = np.cos(angles), np.sin(angles)
    frame *= math.sqrt(2 / size)
    return frame


class QueryDesign(NamedTuple):
    """The best runs for predicting at one query q.

    Attributes:
        rows: The unit rows at which runs are made.
        counts: The number of runs at each row.
        variance: That of the estimate of q·w, in units of the noise variance.

    Examples:
        >>> design = bd.classical.query_design([3, 4], 10)
        >>> design.rows.tolist(), design.counts.tolist(), design.variance
        ([[0.6, 0.8]], [10], 2.5)
    """

    rows: Array
    counts: Array
    variance: float


def query_design(query: ArrayLike, runs: int, *, axes: bool = False, integer: bool = True) -> QueryDesign:
    """The best unit rows for predicting at one `query` q: all along q, with variance σ²‖q‖²/n.

    With rows held to the `axes`, the counts go as |qᵢ|. That gives σ²‖q‖₁²/n if they need not be `integer`.

    Args:
        query: The vector q.
        runs: The number of runs, n.
        axes: Whether every row must lie along an axis.
        integer: Whether the counts are whole.

    Returns:
        A `QueryDesign`.

    Examples:
        >>> design = bd.classical.query_design([3, 4], 14, axes=True)
        >>> design.counts.tolist(), round(design.variance, 2)
        ([6, 8], 3.5)
    """
    q, runs = finite(query, "query", ndim=1), whole(runs, "runs", at_least=1)
    used = np.flatnonzero(q)
    if not len(used):
        raise InputError("query is zero, so its value is known without any run. Give the point to predict at.")
    if not axes:
        length = math.hypot(*q)
        return QueryDesign(q[None] / length, np.array([runs]), length * length / runs)
    check_size(len(used), len(q), "the rows", "Leave out the query's least coordinates")
    sizes = np.abs(q[used])
    counts = _apportion(sizes / sizes.sum(), runs) if integer else runs * sizes / sizes.sum()
    rows = np.zeros((len(used), len(q)))
    rows[np.arange(len(used)), used] = 1
    return QueryDesign(rows, counts, float(sizes @ (sizes / counts)))


def _apportion(shares: Array, runs: int) -> Array:
    """Whole counts that minimise Σ share²/count. The sum is separable and convex, so greedy steps are exact."""
    if runs < len(shares):
        raise InputError(f"the query uses {len(shares)} axes, and each needs a run. Ask for at least that many.")
    if runs > MAX_WHOLE_RUNS:
        raise InputError(f"{runs:.3g} whole runs are past the limit of {MAX_WHOLE_RUNS:.0e}. Use integer=False.")
    counts = np.maximum(1, np.floor((runs - len(shares)) * shares)).astype(int)  # no optimal count is lower

    def step(axis: int) -> tuple[float, int]:
        return -(shares[axis] ** 2) / counts[axis] / (counts[axis] + 1), axis

    steps = sorted(map(step, range(len(shares))))
    for _ in range(runs - counts.sum()):
        counts[axis := steps[0][1]] += 1
        heapq.heapreplace(steps, step(axis))
    return counts
