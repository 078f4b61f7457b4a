"""How real runs stray from any law: a smooth misfit, an effect of each architecture and trunk, and noise.

Plan and fit share this model. Both expand the correlated part in a `Basis`, which makes it more parameters with a
standard normal prior.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.inputs import Array
from budgetdoe.scaling.laws import LOG_DATA, LOG_SIZE
from budgetdoe.scaling.tables import Columns, split


@dataclass(frozen=True)
class Assumptions:
    """What is expected of a sweep before it is run. Sizes are standard deviations of log loss at the reference run."""

    misfit: float = 0.012  # the smooth departure from the law
    noise: float = 0.003  # from one run to the next
    length: float = 4.0  # over which the misfit changes, in e-folds of size or data
    architecture: float = 0.1  # shared by runs of one size or trunk, as a share of the misfit
    small: float = 1.0
    undertrained: float = 1.0
    knee: float = 5.0
    noise_power: float = 1.0


USUAL = Assumptions()


class Sites(NamedTuple):
    """Runs as the misfit sees them. `groups` has a column for size and one for trunk; NaN belongs to no group."""

    place: Array
    amplitude: Array
    groups: Array

    def take(self, rows: object) -> Sites:
        return Sites(*(np.asarray(part[rows]) for part in self))


def locate(columns: Columns, spread: Array, trunk: Array | None = None) -> Sites:
    """`spread` is the unit of each column: 0 for e-folds, as for all that count parameters, tokens or FLOPs."""
    place = np.column_stack(
        [
            values / unit if unit else np.log(np.maximum(values, np.finfo(float).tiny))
            for values, unit in zip(columns.values(), spread, strict=True)
        ]
    )
    nothing = np.full(len(place), np.nan)
    groups = np.column_stack([columns.get("params", nothing), nothing if trunk is None else trunk])
    if "params" in columns and "tokens" in columns:
        return Sites(place, _amplitude(columns), groups)
    if "flops" in columns:
        return Sites(place / 2**0.5, _amplitude(split(columns["flops"])), groups)
    return Sites(place, np.ones(len(place)), groups)


def spread_of(columns: Columns) -> Array:
    """Positive columns are measured in e-folds, and others by their standard deviation."""
    return np.array([0.0 if values.min() > 0 else values.std() or 1.0 for values in columns.values()])


def _amplitude(columns: Columns) -> Array:
    """Runs stray more where more of the loss is reducible, and where they have few tokens for their size."""
    size, data = np.log(columns["params"]) - LOG_SIZE, np.log(columns["tokens"]) - LOG_DATA
    reducible = (np.exp(-0.3 * size) + np.exp(-0.3 * data)) / 4
    share = 3 * reducible / (1 + reducible)
    starved = np.log1p(USUAL.knee * columns["params"] / columns["tokens"])
    return share**USUAL.small * (1 + USUAL.undertrained * starved)


def noise_shape(sites: Sites) -> Array:
    return sites.amplitude**USUAL.noise_power


def covariance(a: Sites, b: Sites) -> Array:
    """Between paired sites, for a misfit of size 1: a Matérn 3/2 process, plus the effects they share."""
    distance = np.sqrt(3 * ((a.place - b.place) ** 2).sum(axis=-1)) / USUAL.length
    shared = (a.groups == b.groups).sum(axis=-1)
    return a.amplitude * b.amplitude * ((1 + distance) * np.exp(-distance) + USUAL.architecture**2 * shared)


class Basis(NamedTuple):
    """Features φ with φ(a)·φ(b) close to `covariance(a, b)`, and equal to it where either is an anchor."""

    anchors: Sites
    mixing: Array

    @classmethod
    def covering(cls, sites: Sites, most: int, tolerance: float | Array) -> Basis:
        """Pivoted Cholesky: anchor where most variance is left, until it is within `tolerance` everywhere."""
        left = covariance(sites, sites)
        factor = np.zeros((min(most, len(left)), len(left)))
        pivots: list[int] = []
        for rank in range(len(factor)):
            pivot = int((left / tolerance).argmax())
            if pivots and (left <= tolerance).all():
                break
            factor[rank] = covariance(sites, sites.take(pivot)) - factor[:rank, pivot] @ factor[:rank]
            factor[rank] /= np.sqrt(left[pivot])
            left = left - factor[rank] ** 2
            pivots.append(pivot)
        return cls(sites.take(pivots), np.linalg.inv(factor[: len(pivots), pivots]))

    def features(self, sites: Sites) -> Array:
        return covariance(sites.take(np.s_[:, None]), self.anchors) @ self.mixing


def trunks(table: pd.DataFrame) -> Array:
    """A number for each run's `trunk`, or NaN where it has none."""
    if "trunk" not in table:
        return np.full(len(table), np.nan)
    codes = pd.factorize(table["trunk"])[0]
    return np.where(codes < 0, np.nan, codes)
