"""How real runs stray from any law: a smooth misfit, an effect of each architecture and trunk, and noise.

Plan and fit share this model. Both expand the correlated part in a `Basis`, which makes it more parameters with a
standard normal prior. The constants are explained, and tested on left-out studies, in docs/scaling-accuracy.md.
"""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.inputs import Array
from budgetdoe.scaling.tables import Columns, split

MISFIT, NOISE = 0.005, 0.002  # their usual standard deviations, in log loss
LEAST_MISFIT = 0.006  # allowed for away from the runs, however well they follow the law
LENGTH = 4.0  # e-folds of size or data over which the misfit changes
SHARED = np.array([0.5, 0.4])  # the effect of an architecture and of a trunk, in misfits
SMALL, STARVED = 20.0, 1.5  # the further misfit of runs far below the first two of these, and below the third
MATURE_PARAMS, MATURE_TOKENS, MATURE_RATIO = 1e7, 7e8, 5.0
IMMATURE_NOISE = 0.15  # how much of that further misfit carries over to the noise


class Sites(NamedTuple):
    """Runs as the misfit sees them.

    `immaturity` has a column for being small and one for being starved of tokens. `groups` has a column for size and
    one for trunk; NaN belongs to no group.
    """

    place: Array
    immaturity: Array
    groups: Array

    def take(self, rows: Any) -> Sites:
        return Sites(*(np.asarray(part[rows]) for part in self))

    @property
    def smooth(self) -> Sites:
        """The same places, without any architecture or trunk."""
        return self._replace(groups=self.groups * np.nan)

    @property
    def noise(self) -> Array:
        """Each run's noise, relative to a mature run's."""
        return np.sqrt(1 + IMMATURE_NOISE**2 * (self.immaturity**2).sum(axis=-1))


def spread_of(columns: Columns) -> Array:
    """The unit of each column: 0 for e-folds where it is positive, and otherwise its standard deviation."""
    return np.array([0.0 if values.min() > 0 else values.std() or 1.0 for values in columns.values()])


def trunks(table: pd.DataFrame) -> Array:
    """A number for each run's `trunk`, the same in every table, or NaN where it has none."""
    if "trunk" not in table:
        return np.full(len(table), np.nan)
    codes, labels = pd.factorize(table["trunk"])
    return np.array([*(zlib.crc32(str(label).removesuffix(".0").encode()) for label in labels), np.nan])[codes]


def locate(columns: Columns, spread: Array, trunk: Array | None = None) -> Sites:
    axes = {
        name: values / unit if unit else np.log(np.maximum(values, np.finfo(float).tiny))
        for (name, values), unit in zip(columns.items(), spread, strict=True)
    }
    if "unique_tokens" in axes and "tokens" in axes:
        axes["unique_tokens"] = axes["tokens"] - axes["unique_tokens"]  # log epochs, which is 0 without repeats
    if "flops" in axes:
        axes["flops"] = axes["flops"] / 2**0.5  # as far as log params and log tokens move together
    place = np.column_stack(list(axes.values()))
    nothing = np.full(len(place), np.nan)
    groups = np.column_stack([columns.get("params", nothing), nothing if trunk is None else trunk])
    run = {**(split(columns["flops"]) if "flops" in columns else {}), **columns}
    if not {"params", "tokens"} <= set(run):
        return Sites(place, np.zeros((len(place), 2)), groups)
    # Small models, short runs and runs with few tokens for their size have not yet settled on the law.
    small = (MATURE_PARAMS / run["params"] + MATURE_TOKENS / run["tokens"]) ** 2
    starved = np.log1p(MATURE_RATIO * run["params"] / run["tokens"])
    return Sites(place, np.column_stack([SMALL * small / (1 + small), STARVED * starved]), groups)


def covariance(a: Sites, b: Sites) -> Array:
    """Between paired sites, in misfits².

    There are three independent Matérn 3/2 processes. Two of them fade as runs mature, so they are not extrapolated.
    """
    distance = np.sqrt(3 * ((a.place - b.place) ** 2).sum(axis=-1)) / LENGTH
    height = 1 + a.immaturity[..., 0] * b.immaturity[..., 0] + a.immaturity[..., 1] * b.immaturity[..., 1]
    return height * (1 + distance) * np.exp(-distance) + (a.groups == b.groups) @ SHARED**2


class Basis(NamedTuple):
    """Features φ with φ(a)·φ(b) close to `covariance(a, b)`, and equal to it where either is an anchor."""

    anchors: Sites
    mixing: Array

    @classmethod
    def covering(cls, sites: Sites, most: int, tolerance: float) -> Basis:
        """Pivoted Cholesky: anchor where most is left beside the noise, until that is within `tolerance` everywhere."""
        left, scale = covariance(sites, sites), sites.noise**2
        factor = np.zeros((min(most, len(left)), len(left)))
        pivots: list[int] = []
        for rank in range(len(factor)):
            pivot = int((left / scale).argmax())
            if pivots and left[pivot] <= tolerance * scale[pivot]:
                break
            factor[rank] = covariance(sites, sites.take(pivot)) - factor[:rank, pivot] @ factor[:rank]
            factor[rank] /= np.sqrt(left[pivot])
            left = left - factor[rank] ** 2
            pivots.append(pivot)
        return cls(sites.take(pivots), np.linalg.inv(factor[: len(pivots), pivots]))

    def features(self, sites: Sites) -> Array:
        return covariance(sites.take(np.s_[:, None]), self.anchors) @ self.mixing
