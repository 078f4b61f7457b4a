"""Degrees of freedom for each estimate, by Satterthwaite's approximation.

Write the runs and the random effects as one least-squares problem with orthonormal columns U, and Q = I - UUᵀ. An
unknown variance moves the errors' covariance by some E. The REML information between two is tr(QEQE′)/2, and an
estimate wᵀUᵀy has a variance v = wᵀw that moves by wᵀUᵀEUw. Then df = 2v²/var(v), which is exactly runs - parameters
with one variance, and exactly that of each stratum's error in a balanced split plot.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.problem.design import Design


def degrees_of_freedom(design: Design, draw: int, targets: Array) -> Array:
    """One for each target: infinite where the noise is known, and zero where the runs cannot estimate it."""
    whitening = design.posteriors[draw].span.whitening
    estimates = targets @ whitening
    rows, changes = _variances(design, draw)
    if not changes:
        return np.full(len(estimates), np.inf)
    sizes, moved = zip(*((size, change @ whitening) for size, change in changes), strict=True)
    outer = np.reshape(moved, (len(moved), -1))  # EU
    inner = (rows @ whitening).T @ np.array(moved)  # UᵀEU
    flat = inner.reshape(len(inner), -1)
    values, vectors = np.linalg.eigh((np.diag(sizes) - 2 * outer @ outer.T + flat @ flat.T) / 2)
    slopes = vectors.T @ ((estimates @ inner) * estimates).sum(axis=2)
    uncertainty = (slopes**2 / values.clip(1e-12)[:, None]).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        degrees = 2 * (estimates**2).sum(axis=1) ** 2 / uncertainty
    return np.where(degrees > 1e12, np.inf, degrees.round(6))


def _variances(design: Design, draw: int) -> tuple[Array, list[tuple[float, Array]]]:
    """The rows X, and tr(E²) and EX for each unknown: a variance, or a covariance between two outputs."""
    problem = design.problem
    outputs = problem.rows.shape[2]
    completed = 0 if problem.completed is None else len(problem.completed)
    rows = design.all_rows(draw)
    start = problem.known.shape[1] - completed * outputs  # after the prior and the nuisance effects
    regressors = problem.regressors
    nuisance = regressors.names[len(problem.parameters) :]

    def prior_rows(effects: Collection[str]) -> Array:
        members = np.zeros(len(rows), dtype=bool)
        members[start - len(nuisance) : start] = [name in effects for name in nuisance]
        return members

    changes = []
    errors = prior_rows({*regressors.errors, *regressors.potential})  # these share one unknown scale with the noise
    unknown = np.flatnonzero(~regressors.has_known_noise)
    for first, second in itertools.combinations_with_replacement(start + unknown, 2):
        change = rows * errors[:, None]
        change[first::outputs], change[second::outputs] = rows[second::outputs], rows[first::outputs]
        changes.append(((completed + design.counts.sum()) * len({first, second}) + errors.sum(), change))
    random = {name for name, sd in zip(nuisance, regressors.nuisance_sd, strict=True) if sd < np.inf}
    for group in regressors.groups:
        if (members := prior_rows(random.intersection(group.effects))).any():
            changes.append((members.sum(), rows * members[:, None]))
    return rows, changes
