"""What runs would teach before their losses are known: the fit's model, made linear and given fixed sizes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.posterior import Posterior, Prior, triangle
from budgetdoe.problem.regressors import Linearise, Regressors
from budgetdoe.scaling import misfit, tables
from budgetdoe.scaling.averaging import Averaged, typical
from budgetdoe.scaling.bayes import MAX_FEATURES
from budgetdoe.scaling.fitting import fit
from budgetdoe.scaling.laws import LAWS, Law
from budgetdoe.scaling.misfit import Basis
from budgetdoe.scaling.targets import Aim, as_aim

# A plan fears more than the fit's usual sizes: their priors are heavy-tailed, so their mean squares are larger.
PLANNED_MISFIT, PLANNED_NOISE, PLANNED_WIDTH = 1.3, 2.0, 1.3  # factors on the misfit, the noise and the law's prior


@dataclass(frozen=True, eq=False)
class Outlook:
    """The law linearised at `estimate`, with the `root` of its prior, `sizes` of misfit and noise, and runs `done`."""

    law: Law
    estimate: Array
    root: Array
    sizes: Array
    aim: Aim
    done: pd.DataFrame | None

    @classmethod
    def of(cls, law: Law | None, target: Any, completed: pd.DataFrame | None) -> Outlook:
        """Completed runs with losses also update the guesses. Those that diverged or did not finish are left out."""
        if completed is None or "loss" not in completed or not tables.finished(completed).any():
            law = law or LAWS["coupled"]
            estimate, root = law.prior()
            sizes = np.array([PLANNED_MISFIT * misfit.MISFIT, PLANNED_NOISE * misfit.NOISE])
        else:
            fitted = fit(completed, law)
            assert isinstance(fitted.belief, Averaged)
            belief = fitted.belief
            law, estimate, root = belief.law, belief.estimate, belief.branches[0].linear.root
            sizes = np.maximum(typical(belief.sizes, belief.weights), [misfit.LEAST_MISFIT, misfit.NOISE])
            completed = completed[(fitted.table["status"] == "used").to_numpy()]
        return cls(law, estimate, PLANNED_WIDTH * root, sizes, as_aim(target, law, estimate), completed)

    def response(self, runs: pd.DataFrame, most: int, tolerance: float) -> LawWithMisfit:
        """A response with at most `most` features. Misfit below `tolerance` noise variances joins the noise."""
        parts = [part for part in (runs, self.done, self.aim.points) if part is not None]
        read = [tables.read(part, self.law.columns) for part in parts]
        columns = {name: np.concatenate([each[name] for each in read]) for name in self.law.columns}
        spread = misfit.spread_of(columns)
        sites = misfit.locate(columns, spread, np.concatenate([misfit.trunks(part) for part in parts]))
        return LawWithMisfit(
            self, spread, Basis.covering(sites, most, tolerance * (self.sizes[1] / self.sizes[0]) ** 2)
        )

    def error(self, runs: pd.DataFrame) -> float:
        """The root mean square error to expect on the target after `runs`, one a row, and those already done."""
        response = self.response(runs, MAX_FEATURES, 1e-3)
        made = [response.rows(part) for part in (runs, self.done) if part is not None]
        rows, noise = (np.concatenate(parts) for parts in zip(*made, strict=True))
        targets, floor = response.targets()
        return math.sqrt(
            Posterior(rows, prior=Prior(sd=1.0), noise_sd=noise).expected_error(X=targets).variance + floor
        )


@dataclass(frozen=True, eq=False)
class LawWithMisfit:
    """A `Response` whose parameters, first the law's and then the misfit's, all have a standard normal prior."""

    outlook: Outlook
    spread: Array
    basis: Basis

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        return self.regressors

    def regressors(self, runs: pd.DataFrame) -> Regressors:
        rows, noise = self.rows(tables.as_table(runs, "runs"))
        features = len(self.basis.mixing)
        names = [f"law_{i}" for i in range(rows.shape[1] - features)] + [f"misfit_{i}" for i in range(features)]
        return Regressors(tuple(names), rows[None, :, None, :], noise[None, :, None])

    def rows(self, runs: pd.DataFrame, *, smooth: bool = False) -> tuple[Array, Array]:
        """Each run's regressors and noise. `smooth` asks for the surface itself, without architecture or noise."""
        law, (size, noise) = self.outlook.law, self.outlook.sizes
        columns = tables.read(runs, law.columns)
        sites = misfit.locate(columns, self.spread, misfit.trunks(runs))
        if smooth:
            sites, noise = sites.smooth, 0.0
        slopes, features = law.function(self.outlook.estimate, columns)[1], self.basis.features(sites)
        if not np.isfinite(slopes).all():
            raise InputError(f"{law.formula} is not a positive number at every run with this guess. Change the guess.")
        left = np.maximum(misfit.covariance(sites, sites) - (features**2).sum(axis=1), 0)
        return np.hstack([slopes @ self.outlook.root, size * features]), np.hypot(
            noise * sites.noise, size * np.sqrt(left)
        )

    def targets(self) -> tuple[Array, float]:
        """Rows whose summed variance is the target's mean squared error, apart from a floor that no run lowers."""
        aim = self.outlook.aim
        if aim.points is None:
            return np.pad(aim.parameters @ self.outlook.root, ((0, 0), (0, len(self.basis.mixing)))), 0.0
        rows, noise = self.rows(aim.points, smooth=aim.weights is not None)
        if aim.weights is not None:
            return aim.weights @ rows, float((aim.weights**2 @ noise**2).sum())
        return triangle(rows / math.sqrt(len(rows))), float(np.mean(noise**2))
