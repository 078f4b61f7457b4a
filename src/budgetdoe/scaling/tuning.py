"""A law with tuned columns, such as the learning rate and the batch: a bowl in their logs, centred on power laws.

Runs far up the bowl's sides are the least like it, and some diverge, so their noise is larger.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, positive
from budgetdoe.scaling.constants import TuningConstants
from budgetdoe.scaling.edges import Edge
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.priors import Belief
from budgetdoe.scaling.screening import first_fit
from budgetdoe.scaling.tables import Columns

# Published power laws for the best learning rate and batch disagree, but mostly on these sides of zero.
USUAL_POWERS = {r"\blr\b|learning": {"params": -0.35}, "batch": {"params": 0.1, "tokens": 0.45}}
POWER_SPREAD = 0.3
EDGE_SPREAD = 0.3  # e-folds
LEAST_RANGE = 0.05  # e-folds over which a tuned column must vary


@dataclass(frozen=True, eq=False)
class Bowl:
    """½‖Rᵀu‖², where u is the log of the tuned columns over their best values, and R is lower triangular.

    After the law's own, the parameters are: for each tuned column, the log of its best value at the `middle` of the
    law's columns and a power of each of those; the log of R's diagonal; and R's other entries over their row's.
    """

    law: Law
    names: tuple[str, ...]
    middle: Array
    constants: TuningConstants

    def scales(self, columns: Columns) -> Array:
        """The regressors of the best values, one row a run."""
        logs = np.log(np.column_stack([columns[name] for name in _scale_columns(self.law)])) - self.middle
        return np.column_stack([np.ones(len(logs)), logs])

    def parts(self, parameters: Array) -> tuple[Array, Array]:
        """The powers, as (..., tuned, regressors), and R."""
        count, lead = len(self.names), parameters.shape[:-1]
        ends = len(self.law.parameters) + np.cumsum([0, count * (1 + len(self.middle)), count])
        _, powers, diagonal, others = np.split(parameters[..., : self.count], ends, axis=-1)
        root = np.tile(np.eye(count), (*lead, 1, 1))
        root[..., *np.triu_indices(count, 1)[::-1]] = others
        return powers.reshape(*lead, count, -1), root * np.exp(np.minimum(diagonal, 30))[..., None]

    def centre(self, parameters: Array, columns: Columns) -> Array:
        """The logs of the best values, as (..., runs, tuned)."""
        return self.scales(columns) @ self.parts(parameters)[0].swapaxes(-1, -2)

    def _climb(self, parameters: Array, columns: Columns) -> tuple[Array, Array, Array]:
        """u, Rᵀu, and the bowl's slope in u."""
        root = self.parts(parameters)[1]
        logs = np.log(np.column_stack([positive(columns[name], name) for name in self.names]))
        offsets = logs - self.centre(parameters, columns)
        whitened = offsets @ root
        return offsets, whitened, whitened @ root.swapaxes(-1, -2)

    def function(self, parameters: Array, columns: Columns) -> tuple[Array, Array]:
        value, slopes = self.law.function(parameters[..., : len(self.law.parameters)], columns)
        offsets, whitened, uphill = self._climb(parameters, columns)
        by_powers = (-uphill[..., None] * self.scales(columns)[:, None]).reshape(*value.shape, -1)
        column, row = np.triu_indices(len(self.names), 1)
        diagonal = np.diagonal(self.parts(parameters)[1], axis1=-1, axis2=-2)[..., None, :]
        by_others = (offsets * diagonal)[..., row] * whitened[..., column]
        gradient = np.concatenate([slopes, by_powers, offsets * uphill, by_others], axis=-1)
        return value + (whitened**2).sum(axis=-1) / 2, gradient

    def noise(self, parameters: Array, columns: Columns) -> Array:
        height = (self._climb(parameters, columns)[1] ** 2).sum(axis=-1) / 2
        return 1 + (height / self.constants.rim) ** 2

    def wobble(self, parameters: Array, index: int, columns: Columns) -> Array:
        """The misfit, in misfits, that comes of one best value straying from its power law."""
        uphill = self._climb(parameters, columns)[2][:, index]
        return self.constants.wobble * uphill / self.law.misfit.size

    def edges(self, estimate: Array, healthy: Columns, diverged: Columns) -> dict[str, Edge]:
        """For each tuned column that diverges before it is at its best: the highest safe value, as a power law."""
        scales = np.vstack([self.scales(healthy), self.scales(diverged)]).round(2)
        failed = pd.Series(np.arange(len(scales)) >= len(healthy[self.names[0]]))
        found: dict[str, Edge] = {}
        for name, centre in zip(self.names, self.parts(estimate)[0], strict=True):
            values = pd.Series(np.append(healthy[name], diverged[name]))
            rows, safe, steps = [], [], []
            for scale, members in failed.groupby(list(scales.T)):
                holds = members.groupby(values).mean() < 0.5
                if holds.any() and not holds.iloc[-1]:
                    rows.append(scale)
                    last = np.flatnonzero(holds)[-1]
                    safe.append(np.log(holds.index[last]))
                    steps.append(np.log(holds.index[last + 1]) - safe[-1])
            if rows and np.mean(np.array(rows) @ centre - safe) > 0:
                # Each edge is known to about a step of the grid, and the powers as well as any others.
                usual = np.array([0, *(_usual_power(name, each) for each in _scale_columns(self.law))])
                prior = np.eye(len(usual))[1:] * EDGE_SPREAD / POWER_SPREAD
                regressors = np.vstack([rows, prior])
                powers = np.linalg.lstsq(regressors, np.append(safe, prior @ usual))[0]
                # It is an edge only if healthy runs stop there, and most of the diverged ones are past it.
                excess = np.log(values) - scales @ powers
                if excess[~failed].quantile(0.98) < 2 * EDGE_SPREAD and excess[failed].median() > 0:
                    covariance = EDGE_SPREAD**2 * np.linalg.inv(regressors.T @ regressors)
                    found[name] = Edge(self.scales, powers, covariance, float(np.median(steps)))
        return found

    @property
    def count(self) -> int:
        """Of the parameters, the law's included."""
        tuned = len(self.names)
        return len(self.law.parameters) + tuned * (1 + len(self.middle)) + tuned * (tuned + 1) // 2


def tuned_law(
    law: Law, names: tuple[str, ...], columns: Columns, log_loss: Array | None, constants: TuningConstants
) -> Law:
    """`law` plus a bowl in these columns of the runs. Without losses, the middle of the runs is the first guess."""
    logs = pd.DataFrame({name: np.log(positive(columns[name], name)) for name in names})
    for name in names:
        if np.ptp(logs[name]) < LEAST_RANGE:
            raise InputError(f"{name} never varies, so the runs cannot say what is best. Vary it, or do not tune it.")
    scales = np.log(np.column_stack([positive(columns[name], name) for name in _scale_columns(law)]))
    if log_loss is None:
        rows, spread = logs.index.to_numpy(), np.maximum(0.6 * logs.std(), 0.3)
    else:
        rows = pd.Series(log_loss).groupby(list(scales.round(2).T)).idxmin().to_numpy()
        spread = pd.Series(1.0, names)
    bowl = Bowl(law, names, scales[rows].mean(axis=0), constants)
    beliefs = _beliefs(law, logs.loc[rows].mean(), spread, constants)
    logged = law.logged | {f"best_{name}" for name in names} | {f"steepness[{name}]" for name in names}
    tuned = replace(law.extended(f"bowl[{', '.join(names)}]", bowl.function, beliefs), bowl=bowl, logged=logged)
    return with_wobble(tuned, tuned.prior()[0] if log_loss is None else first_fit(tuned, columns, log_loss))


def with_wobble(law: Law, estimate: Array) -> Law:
    """A tuned law whose best values may stray from their power laws, for a bowl near `estimate`."""
    bowl = law.bowl
    assert isinstance(bowl, Bowl)
    wobbles = [partial(bowl.wobble, estimate, index) for index in range(len(bowl.names))]
    return replace(law, misfit=replace(law.misfit, further=(*bowl.law.misfit.further, *wobbles), drifting=len(wobbles)))


def _scale_columns(law: Law) -> list[str]:
    return ["params", "tokens"] if law.has_sizes else list(law.columns[:1])


def _usual_power(name: str, scale: str) -> float:
    words = re.sub(r"[\W_]", " ", name.lower())
    return next((powers for pattern, powers in USUAL_POWERS.items() if re.search(pattern, words)), {}).get(scale, 0.0)


def _beliefs(law: Law, centre: pd.Series, spread: pd.Series, constants: TuningConstants) -> list[Belief]:
    beliefs = []
    for name in map(str, centre.index):
        beliefs.append(Belief(f"the best {name}", {f"best_{name}": 1}, centre[name], spread[name]))
        for scale in _scale_columns(law):
            about = f"how the best {name} moves with {scale}"
            beliefs.append(Belief(about, {f"power[{name}, {scale}]": 1}, _usual_power(name, scale), POWER_SPREAD))
    steepness = math.log(constants.curvature) / 2
    beliefs += [Belief(f"how much {name} matters", {f"steepness[{name}]": 1}, steepness, 0.4) for name in centre.index]
    pairs = combinations(centre.index, 2)
    return beliefs + [Belief(f"how {a} and {b} interact", {f"twist[{a}, {b}]": 1}, 0.0, 0.5) for a, b in pairs]
