"""The variance of a two-level design (n, k), and lower bounds on it over boxes of such pairs.

Count cost in smallest runs. Then m = n − k runs cost 1, and k have log cost at most c = log((B − m)/k). The variance is

    V = the least of (u − a)²/m + u²/k over u ≥ b/c,

with (a, b) = (0, 1) for the slope of the line and (1, T) for its height at log compute T. V is convex in (m, k, c)
and falls with each, and c is concave but for its term −log k. So a tangent of V, with the chord of log k across a box,
is a plane below V throughout that box.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from budgetdoe.inputs import Array

REAL = np.longdouble  # at a budget of 1e9, neighbouring pairs agree to 17 digits
TIE = 16 * np.finfo(REAL).eps
MAX_OPEN = 500  # boxes refined at once; only a ridge of equally good pairs needs more, and it then weakens the bound


@dataclass(frozen=True)
class PairVariance:
    """V for a budget B and a target T (None for the slope), over the pairs with m in a given range.

    A box is a row: least n, most n, least k, most k.
    """

    budget: float
    target: float | None
    fewest_small: int
    most_small: float = math.inf

    @property
    def most_at_target(self) -> int:
        """The most runs a design can have with no small one: they must all be made at the target."""
        return 0 if self.target is None else math.floor(self.budget * math.exp(-self.target) * (1 + 1e-14))

    def log_cost(self, n: Array, k: Array) -> Array:
        """Of a big run. Once the mean log cost has reached the target, spending more does harm."""
        c = np.log1p((self.budget - n) / k)
        return c if self.target is None else np.minimum(c, self.target * n / k)

    def at(self, n: Array, k: Array) -> Array:
        value = self._tangent(n - k, k, self.log_cost(n, k))[0]
        return np.where((n > k) | (n <= self.most_at_target), value, math.inf)

    def plane(self, boxes: Array) -> tuple[Array, Array, Array]:
        """Below V in each box: the height at the box's least n and k, and the slopes along n and along k."""
        n0, n1, k0, k1 = boxes.T
        k = (k0 + k1) / 2
        n = np.maximum((n0 + n1) / 2, k + np.minimum(n1 - k0, 0.25))  # off the edge m = 0, where V may be infinite
        value, by_m, by_k, by_c = self._tangent(n - k, k, self.log_cost(n, k))
        by_m = by_m - by_c / (self.budget - n + k)
        chord = np.log1p((k1 - k0) / k0) / np.maximum(k1 - k0, 1)
        height = value + by_m * (n0 - n + k - k0) + by_k * (k0 - k) + by_c * np.log1p((k - k0) / k0)
        return height, by_m, by_k - by_m - by_c * chord

    def floor(self, boxes: Array) -> Array:
        """Below V in each box: the plane's lowest corner, or V with m, k and c all at their largest."""
        n0, n1, k0, k1 = boxes.T
        height, by_n, by_k = self.plane(boxes)
        corner = height + np.minimum(by_n, 0) * (n1 - n0) + np.minimum(by_k, 0) * (k1 - k0)
        m, c = np.minimum(n1 - k0, self.most_small), np.log1p((self.budget - n0) / k0)
        return np.maximum(corner, self._tangent(m, k1, c)[0])

    def box(self, fewest: float, most: float, fewest_big: float, most_big: float) -> Array:
        return self._trimmed(np.array([[fewest, most, fewest_big, most_big]], dtype=REAL))

    def halves(self, boxes: Array) -> Array:
        """Each box of several pairs, cut across the side along which V bends more."""
        n0, n1, k0, k1 = boxes.T
        n, k = (n0 + n1) / 2, (k0 + k1) / 2
        m = n - k + 1
        side = np.where((n1 - n0) / np.minimum(m, self.budget - n) > (k1 - k0) / np.minimum(m, k), 0, 2)
        rows, low, high = np.arange(len(boxes)), boxes.copy(), boxes.copy()
        low[rows, side + 1] = np.floor(np.where(side, k, n))
        high[rows, side] = low[rows, side + 1] + 1
        return self._trimmed(np.vstack([low, high]))

    def cover(self, boxes: Array) -> tuple[Array, Array]:
        """Halve `boxes` until none can hold a better pair than the best seen. Returns that pair, and the boxes."""
        best, pair, closed = REAL(math.inf), boxes[0, [1, 2]], []
        if self.target is not None and (n := min(boxes[0, 1], self.most_at_target)) >= boxes[0, 0]:
            best, pair = 1 / REAL(n), np.array([n, n], dtype=REAL)  # the cheapest of all designs with V = 1/n
        while len(boxes):
            n, k = np.ceil(boxes[:, :2].mean(axis=1)), np.floor(boxes[:, 2:].mean(axis=1))
            values, floors = self.at(n, k), self.floor(boxes)
            if values.min() < best * (1 - TIE):
                best, pair = values.min(), np.array([n, k])[:, values.argmin()]
            promising = (floors < best * (1 - TIE)) & ~single(boxes)
            promising[np.argsort(floors)[MAX_OPEN:]] = False
            closed.append(boxes[~promising & np.isfinite(floors)])
            boxes = self.halves(boxes[promising])
        return pair, np.vstack(closed)

    def _trimmed(self, boxes: Array) -> Array:
        boxes[:, 0] = np.maximum(boxes[:, 0], boxes[:, 2] + self.fewest_small)
        boxes[:, 3] = np.minimum(boxes[:, 3], boxes[:, 1] - self.fewest_small)
        boxes[:, 1] = np.minimum(boxes[:, 1], boxes[:, 3] + self.most_small)
        boxes[:, 2] = np.maximum(boxes[:, 2], boxes[:, 0] - self.most_small)
        return boxes

    def _tangent(self, m: Array, k: Array, c: Array) -> tuple[Array, Array, Array, Array]:
        """V and its derivatives by m, k and c. It is infinite with no small run and the target out of reach."""
        a, u = (0, 1 / c) if self.target is None else (1, np.maximum(self.target / c, k / (m + k)))
        big = u / k  # each run's weight in the estimate, up to its sign
        small = np.where(m > 0, (u - a) / np.where(m > 0, m, 1), -big)
        value = np.where((m > 0) | (u <= a + 1e-9), m * small**2 + k * big**2, math.inf)
        return value, -(small**2), -(big**2), -2 * np.maximum(small + big, 0) * u / c


def single(boxes: Array) -> Array:
    """Whether each box holds just one pair."""
    return (boxes[:, 0] == boxes[:, 1]) & (boxes[:, 2] == boxes[:, 3])
