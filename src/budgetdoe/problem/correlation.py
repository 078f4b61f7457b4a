"""Errors that are correlated between runs, as latent effects with a prior.

The correlation between sites is FFᵀ + tI. So a run's error is its site's row of F times effects that are standard
normal, plus independent noise of variance t. Information then adds up over the runs, as every solver needs. That is
exact for any t up to the least eigenvalue while no site is run twice, and bounds are tightest at the largest t.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import MAX_PARAMETERS, Array, group_numbers
from budgetdoe.posterior import checked_spectrum
from budgetdoe.problem.linear import Bounds, Row, Runs
from budgetdoe.problem.regressors import Regressors

LEAST_EIGENVALUE = 1e-10  # of the correlation, below which some errors would fix others to within rounding
ONCE = "one run at a site, as noise_covariance has no nugget"


@dataclass(frozen=True, eq=False)
class CorrelatedErrors:
    """`sites` has the site of each candidate, then of each completed run."""

    sites: Array
    candidates: int
    nugget: float
    sd: Array  # of each site
    values: Array  # the eigenvalues of the sites' correlation, least first
    vectors: Array

    @classmethod
    def of_matrix(cls, matrix: object, candidates: int, repeated: list[int]) -> CorrelatedErrors:
        """Each candidate is a site, and the completed runs were at the candidates `repeated`."""
        _check_sites(candidates)
        return cls._checked(matrix, np.append(np.arange(candidates), repeated).astype(int), candidates, 0.0)

    @classmethod
    def of_kernel(cls, kernel: Any, tables: list[pd.DataFrame]) -> CorrelatedErrors:
        """Over the candidates and any completed runs. A kernel may name the `columns` it reads, and have a `nugget`."""
        both = pd.concat(tables, join="inner", ignore_index=True)
        sites = group_numbers(both, getattr(kernel, "columns", both.columns))
        first = np.unique(sites, return_index=True)[1]
        _check_sites(len(first))
        return cls._checked(kernel(both.iloc[first]), sites, len(tables[0]), getattr(kernel, "nugget", 0.0))

    @classmethod
    def _checked(cls, matrix: object, sites: Array, candidates: int, nugget: float) -> CorrelatedErrors:
        values, vectors, sd = checked_spectrum(matrix, sites.max() + 1, "noise_covariance", "candidates")
        if values[0] < LEAST_EIGENVALUE:
            raise InputError(
                "noise_covariance is not positive definite: some errors would fix others exactly. "
                "Add a nugget, which is a little variance on the diagonal, or use sites that are further apart."
            )
        if not nugget and np.bincount(sites[candidates:]).max(initial=0) > 1:
            raise InputError("two completed runs share a site, so they had the same error. Use a Kernel with a nugget.")
        return cls(sites, candidates, nugget, sd, values, vectors)

    def __call__(self, runs: Runs) -> Iterator[Row | Bounds]:
        """The constraint that no site is run twice, where that would only repeat its error."""
        if self.nugget:
            return
        own, taken = np.split(self.sites, [self.candidates])
        yield replace(runs.each(at_most=1.0 * ~np.isin(own, taken)), name=ONCE)
        for site in np.flatnonzero(np.bincount(own) > 1):
            yield (runs.total(where=own == site) <= 1).named(ONCE)

    def added_to(self, regressors: Regressors, noise_sd: Array, runs: slice, most_repeats: float) -> Regressors:
        """The regressors of these of the runs with the latent effects last, and with only their independent noise."""
        if regressors.only_information or regressors.gradient.shape[2] > 1:
            raise InputError("noise_covariance is for one measurement a run. Leave it out, or design for one response.")
        may_repeat = most_repeats > 1 or len(self.sites) > len(self.values)
        independent = self.nugget if self.nugget and may_repeat else self.values[0]
        kept = self.values - independent > 1e-12 * independent
        sites = self.sites[runs]
        loadings = self.vectors[sites][:, kept] * np.sqrt(self.values[kept] - independent)
        sd = regressors.noise_sd * self.sd[sites, None]
        effects = (sd * noise_sd[:, None])[..., None] * loadings[:, None]
        effects = np.broadcast_to(effects, (*regressors.gradient.shape[:3], kept.sum()))
        names = tuple(f"correlated error {number}" for number in range(kept.sum()))
        return replace(
            regressors,
            names=regressors.names + names,
            gradient=np.concatenate([regressors.gradient, effects], axis=3),
            noise_sd=sd * np.sqrt(independent),
            nuisance_sd=regressors.nuisance_sd + (1.0,) * len(names),
            known_noise=bool(regressors.has_known_noise[0]),
            errors=names,
        )


def _check_sites(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise InputError(f"noise_covariance covers {count:,} sites, past the limit of {MAX_PARAMETERS:,}. Use fewer.")
