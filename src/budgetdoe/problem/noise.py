"""The noise of any runs, from what a problem declares for its candidates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_order, column, per_row, positive
from budgetdoe.problem.correlation import CorrelatedErrors
from budgetdoe.problem.regressors import Regressors


@dataclass(frozen=True, eq=False)
class Noise:
    """`sd` and `covariance` as they were declared, for these candidates: a table or a matrix."""

    sd: Any
    covariance: Any
    candidates: Any
    regressors: Regressors

    def sd_of(self, runs: Any, regressors: Regressors) -> Array:
        """For the candidates, or for completed runs."""
        noise = self.sd
        name = "noise_sd" if runs is self.candidates else "noise_sd of the completed runs"
        if isinstance(noise, str):
            if not isinstance(runs, pd.DataFrame):
                raise InputError(f"noise_sd names the column {noise!r}, but a matrix has none. Pass a table.")
            name = f"{name} (column {noise!r})"
            noise = column(runs, noise)
        elif np.ndim(noise) and runs is not self.candidates:
            listed = np.asarray(noise, dtype=float)
            remedy = "Put the noise in a column of both tables, and pass its name."
            return listed[self._locate(runs, regressors, listed, "noise_sd", remedy)]
        check_order(noise, runs, name)
        return positive(per_row(noise, len(runs), name), name)

    def covariance_of(self, runs: pd.DataFrame, regressors: Regressors) -> Array | None:
        """Between the errors of completed runs, before `sd` multiplies them. None if they are independent."""
        if self.covariance is None or callable(self.covariance):
            return self.covariance and np.asarray(self.covariance(runs))
        places = self._sites(runs, regressors)
        return np.asarray(self.covariance)[np.ix_(places, places)]

    def errors(self, completed: Any, regressors: Regressors | None) -> CorrelatedErrors | None:
        """Over the candidates and any completed runs, whose `regressors` are given. None if they are independent."""
        if self.covariance is None:
            return None
        if callable(self.covariance):
            tables = [self.candidates, completed] if regressors else [self.candidates]
            names = getattr(self.candidates, "columns", self.regressors.names)
            tables = [runs if isinstance(runs, pd.DataFrame) else pd.DataFrame(runs, columns=names) for runs in tables]
            return CorrelatedErrors.of_kernel(self.covariance, tables)
        check_order(self.covariance, self.candidates, "noise_covariance")
        repeated = self._sites(completed, regressors) if regressors else []
        return CorrelatedErrors.of_matrix(self.covariance, len(self.candidates), repeated)

    def _sites(self, runs: Any, regressors: Regressors) -> list[int]:
        remedy = "Use a Kernel, which reads the columns of any run."
        return self._locate(runs, regressors, np.arange(len(self.candidates)), "noise_covariance", remedy)

    def _locate(self, runs: Any, regressors: Regressors, noise: Array, name: str, remedy: str) -> list[int]:
        """The candidate that each completed run repeats, which says what its `noise` was."""
        places = []
        listed = self.regressors.gradient[0]
        shared = [label for label in getattr(runs, "columns", ()) if label in getattr(self.candidates, "columns", ())]
        for index, row in enumerate(regressors.gradient[0]):
            same = np.zeros(len(listed), dtype=bool)
            if row.shape == listed.shape[1:]:
                same = np.isclose(listed, row, rtol=1e-9, atol=0).all(axis=(1, 2))
            for label in shared if len(set(noise[same])) > 1 else ():  # columns outside the model can settle a tie
                equal = same & (self.candidates[label] == runs[label].iloc[index]).to_numpy()
                same = equal if equal.any() else same
            if len(set(noise[same])) != 1:
                raise InputError(
                    f"{name} is given for each candidate, which does not settle the noise of completed run {index}. "
                    + remedy
                )
            places.append(int(same.argmax()))
        return places


def over_noise(regressors: Regressors, noise_sd: Array) -> Array:
    """The rows whose squares are the information."""
    if (noise_sd == 1).all() and (regressors.noise_sd == 1).all():
        return np.ascontiguousarray(regressors.gradient)
    return np.ascontiguousarray(regressors.gradient / (regressors.noise_sd * noise_sd[:, None])[..., None])
