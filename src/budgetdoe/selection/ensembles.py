"""Sample, then optimise: posterior samples as the minimisers of randomly perturbed training losses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError, SolverFailed
from budgetdoe.inputs import Array, check_size, number, unknown, whole
from budgetdoe.posterior import Span
from budgetdoe.selection.linear import linear_model, noise_levels
from budgetdoe.selection.sequential import innovations

MAX_STEPS = 100_000  # of gradient descent, after any one point


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Members that learnt the points one at a time, from `ensemble`.

    Attributes:
        predictions: For each member (rows), its prediction of each point before it saw that point.
        weights: For each member, its posterior sample after all the points.
        steps: For each point, the gradient steps taken after it was added.

    Examples:
        >>> members = bd.selection.ensemble([[1, 0], [1, 1], [1, 2]], [0, 1, 2], noise_sd=0.1, members=5)
        >>> members.predictions.shape, members.weights.shape
        ((5, 3), (5, 2))
    """

    predictions: Array
    weights: Array
    steps: Array


def ensemble(
    X: ArrayLike,
    y: ArrayLike,
    *,
    prior_sd: ArrayLike | None = None,
    noise_sd: ArrayLike,
    members: int = 10,
    method: str = "exact",
    tolerance: float = 1e-6,
    seed: int = 0,
) -> Ensemble:
    """Each member draws w₀ from the prior and ỹ = y + noise, then minimises ‖ỹ − Xw‖²/σ² + ‖w − w₀‖²/τ².

    Args:
        X: A row of regressors for each observation.
        y: The observations.
        prior_sd: τ, as for `log_evidence`.
        noise_sd: σ. With 0 the members interpolate, staying as near w₀ as they can, which needs independent rows.
        members: Their number.
        method: "exact" factorises. "descent" reaches each minimiser by gradient descent from the last, and raises
            `SolverFailed` past 100,000 steps.
        tolerance: How near descent must come, in prior standard deviations.
        seed: It gives both methods the same draws.

    Returns:
        An `Ensemble`.

    Examples:
        >>> members = bd.selection.ensemble([[1, 0], [1, 1], [1, 2]], [1, 3, 5], noise_sd=0.01, members=100)
        >>> members.weights.mean(axis=0).round(1).tolist()
        [1.0, 2.0]
    """
    if method not in ("exact", "descent"):
        raise unknown("method", method, ("exact", "descent"))
    rows, values, sd = linear_model(X, y, prior_sd)
    noise = noise_levels(noise_sd, len(values), or_zero=True)
    noisy = bool(noise.any())
    units = (noise_levels(noise, len(values)) if noisy else np.ones(len(values)))[:, None]
    features = rows * sd / units  # now the prior is isotropic, which descent without noise needs
    if not noisy and (rank := Span(features.T).rank) < len(values):
        raise InputError(
            f"without noise the features must fit any y, but they have rank {rank} at {len(values)} points. "
            "Give a positive noise_sd, or more features."
        )
    random, count = np.random.default_rng(whole(seed, "seed")), whole(members, "members", at_least=1)
    check_size(count, sum(rows.shape), "the members' predictions and weights", "Ask for fewer members")
    start = random.standard_normal((len(sd), count))
    targets = values[:, None] / units + noisy * random.standard_normal((len(values), count))
    unexplained = targets - features @ start
    if method == "exact":
        residual, moved = (_ridge if noisy else _interpolate)(features, unexplained)
        steps = np.zeros(len(values), dtype=int)
    else:
        residual, moved, steps = _descend(features, unexplained, noisy, number(tolerance, "tolerance", above=0))
    return Ensemble(((targets - residual) * units).T, (start + moved).T * sd, steps)


def _ridge(features: Array, targets: Array) -> tuple[Array, Array]:
    count, size = features.shape
    residual, _ = innovations(features, targets, np.ones(size), np.ones(count))
    if size > count:  # the shortest solution of [X, I](w, e) = y, which needs only `count` reflections
        basis, root = np.linalg.qr(np.vstack([features.T, np.eye(count)]))
        return residual, basis[:size] @ np.linalg.solve(root.T, targets)
    basis, root = np.linalg.qr(np.vstack([features, np.eye(size)]))
    return residual, np.linalg.solve(root, basis[:count].T @ targets)


def _interpolate(features: Array, targets: Array) -> tuple[Array, Array]:
    """Each point adds one direction to the span of the rows, and fixes the weights along it."""
    basis, root = np.linalg.qr(features.T)
    moves = np.linalg.solve(root.T, targets)
    return root.diagonal()[:, None] * moves, basis @ moves


def _descend(features: Array, targets: Array, noisy: bool, tolerance: float) -> tuple[Array, Array, Array]:
    # Every gradient lies in the span of the rows, so in this basis the first i points move only the first i weights.
    basis, root = np.linalg.qr(features.T)
    size = len(root)
    hessian, pull = noisy * np.eye(size), np.zeros((size, targets.shape[1]))
    weights, residual, steps = np.zeros_like(pull), np.empty_like(targets), np.zeros(len(targets), dtype=int)
    for point, (row, target) in enumerate(zip(root.T, targets, strict=True)):
        residual[point] = target - row @ weights
        hessian += np.outer(row, row)
        pull += np.outer(row, target)
        seen = slice(point + 1)
        steps[point] = _minimise(hessian[seen, seen], pull[seen], weights[seen], tolerance)
    return residual, basis @ weights, steps


def _minimise(hessian: Array, pull: Array, weights: Array, tolerance: float) -> int:
    """Descend on ½wᵀHw − pullᵀw in place, with the best fixed step. The distance left is at most ‖gradient‖/λmin."""
    curvatures = np.linalg.eigvalsh(hessian)
    least, most = curvatures.min(initial=np.inf), curvatures.max(initial=0)
    for step in range(MAX_STEPS):
        gradient = hessian @ weights - pull
        if np.sqrt((gradient**2).sum(axis=0).max()) <= tolerance * least:
            return step
        weights -= 2 / (least + most) * gradient
    raise SolverFailed(
        f"gradient descent had not converged after {MAX_STEPS:,} steps: the curvature ranges from {least:.1e} to "
        f'{most:.1e}. Use method="exact", or a larger tolerance.'
    )
