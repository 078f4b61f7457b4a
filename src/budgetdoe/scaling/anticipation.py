"""What runs would teach before their losses are known: the fit's model, made linear and given fixed sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.posterior import Posterior, Prior, triangle
from budgetdoe.problem.regressors import Linearise, Regressors
from budgetdoe.scaling import tables
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.misfit import Basis, Misfit, Sites
from budgetdoe.scaling.mixture import NOISE_WIDENING, Mixture
from budgetdoe.scaling.tables import Columns
from budgetdoe.scaling.targets import Aim
from budgetdoe.scaling.tuning import with_wobble

# A first plan fears more than the fit's usual sizes: their priors are heavy-tailed, so their mean squares are larger.
PLANNED_NOISE = 1.5  # a factor on the noise
PLANNED_WIDTH = 1.5  # a factor on the spread of the law's prior
GUESSES = 7  # of where the best tuned values lie


@dataclass(frozen=True, eq=False)
class Anticipation:
    """The law linearised at `estimate`, with the `root` of its prior and fixed sizes of `misfit` and `noise`."""

    law: Law
    estimate: Array
    root: Array
    misfit: float
    noise: float

    @classmethod
    def before_any_run(cls, law: Law) -> tuple[Anticipation, ...]:
        estimate, root = law.prior()
        return cls(law, estimate, PLANNED_WIDTH * root, law.misfit.size, PLANNED_NOISE * law.misfit.noise)._guesses(
            root
        )

    @classmethod
    def after(cls, mixture: Mixture) -> tuple[Anticipation, ...]:
        """Finished runs replace the first guesses."""
        law, parts, (misfit, noise) = mixture.law, mixture.components, mixture.components.sizes
        root = law.priors().roots[mixture.likeliest]
        noise = max(NOISE_WIDENING * noise, law.misfit.noise)
        anticipation = cls(law, mixture.estimate, PLANNED_WIDTH * root[:, root.any(axis=0)], misfit, noise)
        return anticipation._guesses(parts.root[parts.weight.argmax()])

    def _guesses(self, doubt: Array) -> tuple[Anticipation, ...]:
        """A run teaches most near the best tuned values, so a plan must allow for their being elsewhere."""
        if not self.law.tuned:
            return (self,)
        of_centre = [name.startswith(("best_", "power[")) for name in self.law.parameters]
        signs = np.random.default_rng(0).choice([-1, 1], (GUESSES // 2, doubt.shape[1]))
        moves = signs @ doubt.T * of_centre
        estimates = self.estimate + np.vstack([0 * moves[:1], moves, -moves])
        return tuple(replace(self, law=with_wobble(self.law, each), estimate=each) for each in estimates)


@dataclass(frozen=True, eq=False)
class Guesses:
    """A `Response` with a draw for each guess. Its parameters, the law's and then the misfit's, are standard normal."""

    each: Sequence[LawWithMisfit]

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        return self.regressors

    def regressors(self, runs: pd.DataFrame) -> Regressors:
        table = tables.as_table(runs, "runs")
        rows, noise = zip(*(guess.rows(table) for guess in self.each), strict=True)
        gradient, of_law = _stacked(rows), self.each[0].anticipation.root.shape[1]
        names = [f"law_{i}" for i in range(of_law)] + [f"misfit_{i}" for i in range(gradient.shape[-1] - of_law)]
        return Regressors(tuple(names), gradient[:, :, None, :], np.array(noise)[..., None])

    def targets(self) -> Array:
        """Rows whose summed variance is the aim's mean squared error, apart from a floor that no run lowers."""
        rows = _stacked([guess.targets()[0] for guess in self.each])
        return rows[0] if len(rows) == 1 else rows

    def variance(self, runs: Sequence[pd.DataFrame]) -> float:
        """The mean squared error to expect on the aim after all these runs."""
        return float(np.mean([guess.variance(runs) for guess in self.each]))


def _stacked(matrices: Sequence[Array]) -> Array:
    """Guesses may differ in how many features they need."""
    width = max(matrix.shape[1] for matrix in matrices)
    return np.array([np.pad(matrix, ((0, 0), (0, width - matrix.shape[1]))) for matrix in matrices])


@dataclass(frozen=True, eq=False)
class LawWithMisfit:
    """One guess as a linear model. Misfit and drift have at most so many `features`, placed to suit the `runs`."""

    anticipation: Anticipation
    aim: Aim
    runs: tuple[pd.DataFrame, ...]
    features: int

    def rows(self, runs: pd.DataFrame) -> tuple[Array, Array]:
        """Each run's regressors, and its noise. What the features leave out joins the noise."""
        law, estimate = self.anticipation.law, self.anticipation.estimate
        columns = law.read(runs)
        sites = self._misfit.sites(columns)
        rows, features = self._regressors(columns, sites)
        left = np.maximum(self._covariance(sites, sites) - (features**2).sum(axis=1), 0)
        return rows, np.sqrt((self.anticipation.noise * law.noise(estimate, columns)) ** 2 + left)

    def targets(self) -> tuple[Array, float]:
        """The aim's rows, and the floor."""
        aim = self.aim
        if aim.points is None:
            return np.pad(aim.parameters @ self.anticipation.root, ((0, 0), (0, len(self._basis.mixing)))), 0.0
        if aim.weights is None:
            rows, noise = self.rows(aim.points)
            return triangle(rows / math.sqrt(len(rows))), float(np.mean(noise**2))
        columns = self.anticipation.law.read(aim.points)
        sites = self._misfit.sites(columns).smooth
        rows, features = self._regressors(columns, sites)
        left = self._covariance(sites.column, sites) - features @ features.T
        return aim.weights @ rows, max(float(np.trace(aim.weights @ left @ aim.weights.T)), 0)

    def variance(self, runs: Sequence[pd.DataFrame]) -> float:
        rows, noise = (np.concatenate(parts) for parts in zip(*map(self.rows, runs), strict=True))
        targets, floor = self.targets()
        return Posterior(rows, prior=Prior(sd=1.0), noise_sd=noise).expected_error(X=targets).variance + floor

    def _regressors(self, columns: Columns, sites: Sites) -> tuple[Array, Array]:
        """All the regressors, and those of them that are features."""
        law = self.anticipation.law
        slopes, features = law.function(self.anticipation.estimate, columns)[1], self._basis.features(sites)
        if not np.isfinite(slopes).all():
            raise InputError(f"{law.formula} is not a positive number at every run with this guess. Change the guess.")
        return np.hstack([slopes @ self.anticipation.root, features]), features

    @cached_property
    def _columns(self) -> dict[str, Array]:
        each = [self.anticipation.law.read(table) for table in (self.aim.points, *self.runs) if table is not None]
        return {name: np.concatenate([columns[name] for columns in each]) for name in each[0]}

    @cached_property
    def _misfit(self) -> Misfit:
        return self.anticipation.law.over(self._columns).misfit

    def _covariance(self, a: Sites, b: Sites) -> Array:
        misfit = self.anticipation.misfit**2 * self._misfit.covariance(a, b)
        return misfit + self._misfit.drift**2 * self._misfit.drift_covariance(a, b)

    @cached_property
    def _basis(self) -> Basis:
        """What the features leave out matters least for the runs that stray most."""
        sites = self._misfit.sites(self._columns)
        scale = self.anticipation.noise**2 * np.sqrt((sites.heights**2).sum(axis=1))
        return Basis.covering(self._covariance, sites, self.features, 1e-3 * scale)
