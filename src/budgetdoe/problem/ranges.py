"""The factors of a region before any cut: ranges, levels and a mixture, and ways to place points among them.

A point is a row of numbers, one for each factor: a continuous factor's value, or the place of a listed level.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite
from budgetdoe.problem.grids import distinct_levels

MAX_LISTED = 100_000  # a grid of levels up to this size is listed in full
START = 2000  # about how many points the search starts from otherwise


class Ranges:
    def __init__(self, given: Mapping[str, Any], mixture: Sequence[str], total: float) -> None:
        """A factor `given` as a tuple is a continuous range. The parts named in `mixture` sum to `total`."""
        self.total = total
        self.names = tuple(given)
        self.levels = {name: distinct_levels(name, given[name]) for name in given if not isinstance(given[name], tuple)}
        places = {name: (0, len(levels) - 1) for name, levels in self.levels.items()}
        ranges = [places.get(name) or _range(name, given[name]) for name in given]
        self.lower, self.upper = np.array(ranges, dtype=float).T
        self.continuous = np.array([name not in self.levels for name in self.names])
        self.mixed = np.isin(self.names, list(mixture))
        lower = self.lower[self.mixed]
        upper = self.upper[self.mixed]
        if (self.mixed & ~self.continuous).any() or (lower < 0).any() or (upper > self.total).any():
            raise InputError(
                f"each part of a mixture takes a range within (0, {self.total:g}). "
                "For percentages give total=100, and for listed mixtures use simplex."
            )
        if self.mixed.any() and not lower.sum() / self.total + 1e-9 < 1 < upper.sum() / self.total - 1e-9:
            raise InputError(
                f"the mixture's ranges sum to between {lower.sum():g} and {upper.sum():g}, "
                f"which leaves no room round {self.total:g}. Widen them."
            )

    @property
    def is_listed(self) -> bool:
        """Whether `listed()` is the whole region."""
        return not self.continuous.any() and math.prod(map(len, self.levels.values())) <= MAX_LISTED

    def snap(self, points: Array) -> Array:
        """Within the ranges, and exactly at an end where only rounding keeps a value from it."""
        for end in (self.lower, self.upper):
            points = np.where(np.abs(points - end) <= 1e-13 * (self.upper - self.lower), end, points)
        return points.clip(self.lower, self.upper)

    def _place(self, cube: Array) -> tuple[Array, Array]:
        """Map the unit cube onto the ranges. Uniform points with these weights are uniform there."""
        width = self.upper - self.lower
        points = np.where(self.continuous, self.lower + cube * width, cube * (width + 1) // 1).clip(max=self.upper)
        weights = np.ones(len(cube))
        parts = sorted(np.flatnonzero(self.mixed), key=width.__getitem__)
        left = np.full(len(cube), self.total - self.lower[self.mixed].sum())
        for done, part in enumerate(parts, 1):
            # Of what is left, a uniform mixture gives this part a Beta(1, later) share; keep it within the ranges.
            later = len(parts) - done
            least = np.maximum(left - width[parts[done:]].sum(), 0)
            most = np.minimum(left, width[part])
            high, low = ((1 - share / np.maximum(left, 1e-300)) ** later for share in (least, most))
            share = left * (1 - (high - cube[:, part] * (high - low)) ** (1 / later)) if later else left
            weights *= high - low if later else 1
            points[:, part] = self.lower[part] + np.clip(share, least, most)
            left = left - np.clip(share, least, most)
        return self.snap(points), weights

    def _lattice(self, random: np.random.Generator, size: int) -> Array:
        """In the unit cube: each level, and an odd number of values of each range. A sample, if that is too many."""
        room = size / math.prod(map(len, self.levels.values()))
        values = 1 + 2 * int(np.clip(room ** (1 / max(1, self.continuous.sum())) / 2 + 1e-9, 1, 100))
        axes = [
            np.linspace(0, 1, values) if is_range else (np.arange(top + 1) + 0.5) / (top + 1)
            for is_range, top in zip(self.continuous, self.upper, strict=True)
        ]
        if self.is_listed or math.prod(map(len, axes)) <= 2 * START:
            return np.array(list(itertools.product(*axes)))
        cube = np.column_stack([random.choice(axis, START) for axis in axes])
        # Purely random points are all alike in cost. Draw half towards the low corner, the centre or the high corner.
        drawn = random.random(cube.shape) < random.uniform(-1, 1, (START, 1))
        return np.vstack([np.eye(len(axes)), np.where(drawn, random.choice([0, 0.5, 1], (START, 1)), cube)])

    def _blends(self, random: np.random.Generator) -> Array:
        """Mixtures with one, two or three parts in equal shares above their lower ends."""
        parts = np.flatnonzero(self.mixed)
        subsets = (chosen for count in (1, 2, 3) for chosen in itertools.combinations(parts, count))
        shares = [np.isin(range(len(self.names)), chosen) / len(chosen) for chosen in itertools.islice(subsets, START)]
        blends = self.lower + np.reshape(shares, (-1, len(self.names))) * (self.total - self.lower[self.mixed].sum())
        points = np.where(self.mixed, blends, self._place(random.random(blends.shape))[0])
        return points[(points <= self.upper).all(axis=1)]

    def _are_stuck(self, origins: Array, ends: Array) -> bool:
        return bool((np.abs(ends - origins) <= 1e-9 * (self.upper - self.lower)).all())

    def _on_the_same_face(self, origins: Array, goals: Array) -> Array:
        """`goals`, but with any factor that is at an end of its range, or at zero, left there."""
        held = (origins == self.lower) | (origins == self.upper) | (origins == 0)
        moves = np.where(held, 0, goals - origins)
        free = self.mixed & ~held
        moves -= free * (moves * free).sum(axis=1, keepdims=True) / free.sum(axis=1, keepdims=True).clip(1)
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where(moves == 0, 1, (np.where(moves > 0, self.upper, self.lower) - origins) / moves)
        return self.snap(origins + moves * room.min(axis=1, keepdims=True).clip(max=1))


def _range(name: str, ends: tuple[Any, ...]) -> tuple[float, float]:
    if len(ends) != 2 or any(isinstance(end, str) for end in ends):
        raise InputError(f"{name!r} is in round brackets, which mean (low, high). Put levels in square brackets.")
    low, high = finite(ends, f"the range of {name!r}", ndim=1)
    if not low < high:
        raise InputError(
            f"the range of {name!r} runs from {low:g} to {high:g}. Give the lower end first, or one level."
        )
    return low, high
