"""How real runs stray from any law: a smooth misfit among the runs, noise, and a drift beyond the runs.

Plan and fit share this model. Both expand the correlated parts in a `Basis`, which makes them more parameters with a
standard normal prior.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.scaling.formulas import overfitting
from budgetdoe.scaling.tables import TRUNK, USUAL_COMPUTE, Columns

DRIFT_LENGTH = 12.0  # e-folds. Over a far shorter reach, the drift is a slope that wanders: it grows as reach^1.5
RATIO_STRETCH = 1.7  # the misfit changes this much faster with tokens a parameter than with compute
DRIFT_ACROSS = 0.3  # the drift changes far more slowly with tokens a parameter than the misfit does
RIPPLE_LENGTH = 0.5  # e-folds
GROUP_EFFECT = 0.5  # of an architecture or a trunk, in misfits
# Small models, short runs and runs with few tokens for their size have not yet settled on the law.
SETTLED_PARAMS = 8e6
SETTLED_TOKENS = 4e8
SETTLED_RATIO = 5.0
SETTLING = 1.5  # the power at which that misfit fades
STARVED = 2.0  # misfits for each e-fold that a run lies below the settled ratio
OVERFIT = 30.0  # misfits for each unit of `overfitting`


class Sites(NamedTuple):
    """Runs as the misfit sees them. Each has a row of every array.

    `place` is in e-folds. `heights` has a column for each further smooth process, with its size at the run in misfits.
    `groups` has a column for the architecture and one for the trunk; NaN belongs to no group. `recipe` is a number.
    """

    place: Array
    heights: Array
    groups: Array
    recipe: Array

    def take(self, rows: Any) -> Sites:
        return Sites(*(np.asarray(part[rows]) for part in self))

    @property
    def smooth(self) -> Sites:
        """The same places, without any architecture or trunk."""
        return self._replace(groups=self.groups * np.nan)

    @property
    def column(self) -> Sites:
        """Shaped so that a covariance with other sites is a matrix."""
        return self.take(np.s_[:, None])


Covariance = Callable[[Sites, Sites], Array]


def _matern(a: Sites, b: Sites, length: float | Array) -> Array:
    distance = np.sqrt(3 * (((a.place - b.place) / length) ** 2).sum(axis=-1))
    return (1 + distance) * np.exp(-distance)


def _shared(a: Sites, b: Sites, own: Array | None) -> Array | float:
    """The factor on a covariance that adds each recipe's own copy of the process."""
    return 1.0 if own is None else 1 + (a.recipe == b.recipe) * own[a.recipe] ** 2


@dataclass(frozen=True, eq=False)
class Misfit:
    """The usual `size` of the misfit and of the `noise`, which the runs revise, and the `drift`, which they do not.

    In misfits, `small` is the misfit of the smallest language models, and `ripple` one that changes quickly.
    `jitter` is the least noise of a new run.
    `units` has the unit of each column: 0 for e-folds. Each of `further` gives heights of more processes.
    The last `drifting` of those are part of the drift too, at the usual size.
    With a `recipe` column, each recipe also has a misfit and a drift of its own, in units of the shared ones.
    That drift grows with the misfit that the runs show, to the power `own_power`.
    """

    size: float
    noise: float
    drift: float
    length: float = 4.0
    small: float = 0.0
    ripple: float = 0.0
    jitter: float = 0.0
    units: Mapping[str, float] = field(default_factory=dict)
    further: tuple[Callable[[Columns], Array], ...] = ()
    drifting: int = 0
    recipe: str | None = None
    own_misfit: Array | None = None
    own_drift: Array | None = None
    own_power: float = 0.0

    def over(self, columns: Columns) -> Misfit:
        """For runs like these. A column is measured in e-folds if it is positive, else in standard deviations."""
        units = {name: 0.0 if values.min() > 0 else values.std() or 1.0 for name, values in columns.items()}
        return replace(self, units=units)

    def scaled(self, factor: float) -> Misfit:
        sizes = {name: factor * getattr(self, name) for name in ("size", "noise", "drift", "jitter")}
        return replace(self, **sizes)

    def after_runs(self, size: float) -> Misfit:
        """For runs whose misfit was found to have this size."""
        if self.own_drift is None:
            return self
        return replace(self, own_drift=self.own_drift * (size / self.size) ** self.own_power)

    def place(self, columns: Columns) -> Array:
        axes = {
            name: columns[name] / unit if unit else np.log(np.maximum(columns[name], np.finfo(float).tiny))
            for name, unit in self.units.items()
        }
        if "unique_tokens" in axes and "tokens" in axes:
            axes["unique_tokens"] = axes["tokens"] - axes["unique_tokens"]  # log epochs, which is 0 without repeats
        if "flops" in axes and self.small:
            axes["flops"] = axes["flops"] / 2**0.5  # as far as log params and log tokens move together
        if "params" in axes and "tokens" in axes:
            size, data = axes["params"], axes["tokens"]
            axes |= {"params": (data + size) / 2**0.5, "tokens": RATIO_STRETCH * (data - size) / 2**0.5}
        return np.column_stack(list(axes.values()))

    def sites(self, columns: Columns) -> Sites:
        place = self.place(columns)
        nothing = np.full(len(place), np.nan)
        heights = [np.ones(len(place)), *self._unsettled(columns), *(each(columns) for each in self.further)]
        architecture = columns.get("params", nothing) if len(self.units) > 1 else nothing
        groups = np.column_stack([architecture, columns.get(TRUNK, nothing)])
        recipe = np.zeros(len(place)) if self.recipe is None else columns[self.recipe]
        return Sites(place, np.column_stack(heights), groups, recipe.astype(int))

    def _unsettled(self, columns: Columns) -> list[Array]:
        """Processes that fade as runs grow, so that what small runs get wrong is not extrapolated."""
        run = {**(USUAL_COMPUTE.split(columns["flops"]) if "flops" in columns else {}), **columns}
        if not self.small or "params" not in run or "tokens" not in run:
            return []
        size, data, unique = run["params"], run["tokens"], run.get("unique_tokens", run["tokens"])
        smallness = (SETTLED_PARAMS / size + SETTLED_TOKENS / data) ** SETTLING
        return [
            self.small * smallness / (1 + smallness),
            STARVED * np.log1p(SETTLED_RATIO * size / data),
            OVERFIT * overfitting(size, data, unique),
        ]

    def covariance(self, a: Sites, b: Sites) -> Array:
        """Of the misfit at paired sites, in misfits²: independent Matérn 3/2 processes, and the groups' effects."""
        smooth = np.einsum("...i,...i", a.heights, b.heights) * _matern(a, b, self.length)
        if self.ripple:
            smooth += self.ripple**2 * _matern(a, b, RIPPLE_LENGTH)
        return (smooth + GROUP_EFFECT**2 * (a.groups == b.groups).sum(axis=-1)) * _shared(a, b, self.own_misfit)

    def drift_covariance(self, a: Sites, b: Sites) -> Array:
        """Of the drift at paired sites, in drifts²."""
        across = [name == "tokens" and "params" in self.units for name in self.units]
        drift = _matern(a, b, DRIFT_LENGTH / np.where(across, DRIFT_ACROSS, 1)) * _shared(a, b, self.own_drift)
        if not self.drifting:
            return drift
        heights = (a.heights[..., -self.drifting :] * b.heights[..., -self.drifting :]).sum(axis=-1)
        return drift + (self.size / self.drift) ** 2 * heights * _matern(a, b, self.length)


class Basis(NamedTuple):
    """Features φ with φ(a)·φ(b) close to `covariance(a, b)`, and equal to it where either is an anchor."""

    covariance: Covariance
    anchors: Sites
    mixing: Array

    @classmethod
    def covering(cls, covariance: Covariance, sites: Sites, most: int, tolerance: float | Array) -> Basis:
        """Pivoted Cholesky: anchor where most variance is left, until that is within `tolerance` everywhere."""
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
        return cls(covariance, sites.take(pivots), np.linalg.inv(factor[: len(pivots), pivots]))

    def features(self, sites: Sites) -> Array:
        return self.covariance(sites.column, self.anchors) @ self.mixing
