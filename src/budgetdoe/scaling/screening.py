"""A first, robust fit of the law alone, which finds the runs that diverged."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.scaling.inference import Observations, Scatter
from budgetdoe.scaling.laws import Law, Priors
from budgetdoe.scaling.misfit import Misfit
from budgetdoe.scaling.tables import Columns

DIVERGED = 0.12  # a run diverged if it lies this far above the law in log loss, and far outside the others' scatter
AGREEMENT = 0.2  # replicates agree if they differ by less than this share of their distance from the law
ROUNDS = 6
WIDTH = 3.0  # of the first fit's prior, over the usual one
SURPRISE_LENGTH = 0.1  # e-folds around agreeing replicates within which the law is not believed


class Screened(NamedTuple):
    """First guesses of the parameters and of each run's weight, which is 0 if it diverged.

    `law` has a misfit that can follow replicates that agree with one another and not with it.
    """

    law: Law
    parameters: Array
    trust: Array


def first_fit(law: Law, columns: Columns, observed: Array) -> Array:
    """The parameters of the robust fit."""
    return _robust(Observations(law, law.priors(columns, observed), columns, observed))[0]


def _robust(data: Observations) -> tuple[Array, Array, Array]:
    """Parameters, residuals and each run's scatter. The fit gives way to runs below it sooner than to runs above."""
    law, priors, columns, _ = data
    data = data._replace(priors=Priors(*(part[:1] for part in priors._replace(roots=WIDTH * priors.roots))))
    z, one = np.zeros((1, priors.roots.shape[2])), np.ones(1)
    if not np.isfinite(data.rows(z)).all():
        raise InputError(f"{law.formula} is not a positive number at every run with this guess. Change the guess.")
    heights = np.linalg.norm(law.misfit.sites(columns).heights, axis=1)
    least = min(law.misfit.size, 2 * law.misfit.noise)
    for remaining in reversed(range(ROUNDS + 1)):
        parameters, residual = data.parameters(z)[0], data.rows(z)[0, :, -1]
        shape = np.hypot(heights, law.noise(parameters, columns) - 1)
        # An estimate of the standard deviation that holds even if most runs diverged.
        scatter = max(2.6 * float(np.quantile(abs(residual / shape), 0.3)), least) * shape
        if remaining:
            sd = np.hypot(scatter, residual / np.where(residual > 0, 1.5, 4))
            z = data.modes(z, Scatter.of(np.empty((len(sd), 0)), sd), one, one)
    return parameters, residual, scatter


def screen(data: Observations) -> Screened:
    """Runs that lie well above the robust fit get little trust, or none."""
    law, _, columns, observed = data
    parameters, residual, scatter = _robust(data)
    sites = law.misfit.sites(columns)
    suspect = residual > 3 * scatter
    if sites.place.shape[1] == 1:  # a curve may have any shape, so long as it does not jump up
        suspect &= _rises(sites.place[:, 0], observed) > 3 * scatter
    confirmed = (abs(residual) > 3 * scatter) & _replicated(law, columns, residual)
    confirmed &= law.bowl is None  # past the rim of a bowl every seed diverges, and says nothing of the best
    if confirmed.any():
        places, first = np.unique(sites.place[confirmed], axis=0, return_index=True)
        # The fit may find the misfit elsewhere to be far below the usual, so the allowance here is generous.
        surprise = partial(_near, law.misfit, places, 100 * abs(residual[confirmed][first]) / law.misfit.size)
        law = replace(law, misfit=replace(law.misfit, further=(*law.misfit.further, surprise)))
    # On the side of a bowl the scatter is large, but that is no excuse for a run far above it.
    diverged = residual > np.maximum(DIVERGED, 6 * scatter / law.noise(parameters, columns))
    suspect |= diverged & (law.bowl is not None)
    doubt = np.where(diverged, 0, (law.misfit.noise / np.maximum(residual, scatter)) ** 2)
    return Screened(law, parameters, np.where(suspect & ~confirmed, doubt, 1))


def _rises(place: Array, observed: Array) -> Array:
    """How far each run lies above the lowest of those that are no larger."""
    order = np.lexsort((observed, place))
    return (observed[order] - np.minimum.accumulate(observed[order]))[order.argsort()]


def _replicated(law: Law, columns: Columns, residual: Array) -> Array:
    """Which runs agree with another run of the same settings."""
    runs = pd.Series(residual).sort_values()
    same = runs.groupby([columns[name][runs.index] for name in law.inputs])
    nearest = np.fmin(same.diff(), -same.diff(-1)).sort_index().to_numpy()
    return nearest < AGREEMENT * abs(residual)


def _near(misfit: Misfit, places: Array, heights: Array, columns: Columns) -> Array:
    from scipy.spatial import KDTree

    distance, nearest = KDTree(places).query(misfit.place(columns))
    return heights[nearest] * np.exp(-((distance / SURPRISE_LENGTH) ** 2))
