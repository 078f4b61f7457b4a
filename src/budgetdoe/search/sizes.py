"""The sizes of a covariance: its trace, determinant, largest eigenvalue, largest variance, or the user's own.

Between runs f and g, G = fᵀM⁻¹g and H = fᵀYYᵀg. Every Hessian is 2G∘H plus the curvature of the size itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.posterior import Span, triangle
from budgetdoe.problem import criteria
from budgetdoe.search.moves import determinant_changes
from budgetdoe.search.objective import Objective, Tangent
from budgetdoe.search.terms import Frame, Term, matrix_root

SHARPNESS = 2  # the guide to a largest variance weights each variance by this power of it
SAMPLE = 1500


class Trace(Term):
    """A, I, c and L."""

    closed_form = True

    def size(self, root: Array) -> float:
        return math.log(np.vdot(root, root))

    def sizes(self, covariances: Array) -> Array:
        return np.log(np.abs(np.einsum("...ii", covariances)))

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        loss, root = self.guide(inverse_root)
        return loss, inverse_root.T @ root

    def guide(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        trace = np.vdot(root, root)
        return math.log(trace), root / math.sqrt(trace)

    def polar(self, root: Array, hint: Any) -> float:
        return np.linalg.svd(root, compute_uv=False).sum() ** 2

    def pieces(self, counts: Array) -> list[Tangent]:
        """The variance of each target."""
        inverse_root = self.inverse_root(counts)
        roots = inverse_root @ self.targets
        return [self.plane(self.size(root), inverse_root.T @ root[:, None] / np.linalg.norm(root)) for root in roots.T]


class Determinant(Term):
    """D and Ds: the geometric mean of the eigenvalues. The coordinates put the k targets last."""

    power = 0.0
    closed_form = True

    def __init__(self, frame: Frame, wanted: Array) -> None:
        self.count = len(wanted)
        basis, triangle = np.linalg.qr((wanted @ frame.whitening).T, mode="complete")
        super().__init__(frame._replace(whitening=frame.whitening @ basis[:, ::-1]), wanted)
        self.targets = np.eye(len(basis))[:, -self.count :]
        self.constant = 2 * np.log(np.abs(triangle.diagonal())).mean()  # of that change of targets

    def size(self, root: Array) -> float:
        return 2 * np.log(np.abs(np.linalg.qr(root)[1].diagonal())).mean()

    def sizes(self, covariances: Array) -> Array:
        return np.linalg.slogdet(covariances)[1] / self.count + self.constant

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        return self._loss(inverse_root), inverse_root[-self.count :].T / math.sqrt(self.count)

    def curvature(self, inverse_root: Array, rows: Array, projected: Array) -> Array:
        cross = projected @ projected.T
        if self.count == len(inverse_root):
            return self.count * cross * cross
        white = rows @ inverse_root.T
        return (2 * white @ white.T - self.count * cross) * cross

    def polar(self, root: Array, hint: Any) -> float:
        sign, log_determinant = np.linalg.slogdet(root.T @ root)
        return sign * self.count * math.exp(log_determinant / self.count + self.constant)

    def pieces(self, counts: Array) -> list[Tangent]:
        """Each Cholesky pivot, which is concave in M. Their losses are averaged."""
        rows = self.inverse_root(counts)[-self.count :]
        pivots = rows[:, -self.count :].diagonal()
        return [self.plane(2 * math.log(p) + self.constant, row[:, None]) for p, row in zip(pivots, rows, strict=True)]

    def mover(self, inverse_root: Array) -> tuple[float, Callable[[Array, Array], Array]]:
        if self.rows.shape[1] > 1:
            return super().mover(inverse_root)
        return self._loss(inverse_root), partial(determinant_changes, self.count)

    def _loss(self, inverse_root: Array) -> float:
        return 2 / self.count * np.log(inverse_root.diagonal()[-self.count :]).sum() + self.constant


class Eigenvalue(Term):
    """E."""

    smooth = False

    def smoothed(self) -> Objective:
        """The mean eigenvalue."""
        return Trace(self.frame, self.wanted / math.sqrt(len(self.wanted))).replaced(shift=self.shift)

    def size(self, root: Array) -> float:
        return 2 * math.log(np.linalg.norm(root, 2))

    def sizes(self, covariances: Array) -> Array:
        return np.log(np.abs(np.linalg.eigvalsh(covariances)).max(axis=-1))

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        vectors, values, _ = np.linalg.svd(inverse_root @ self.targets, full_matrices=False)
        return 2 * math.log(values[0]), inverse_root.T @ vectors[:, :1]

    def guide(self, inverse_root: Array) -> tuple[float, Array]:
        vectors, values, _ = np.linalg.svd(inverse_root @ self.targets, full_matrices=False)
        root = vectors * (values / values[0]) ** (1 + SHARPNESS)
        return 2 * math.log(values[0]), root / np.linalg.norm(root)

    def polar(self, root: Array, hint: Any) -> float:
        return float(np.vdot(root, root))


class LargestVariance(Term):
    """G. Each row of `points` combines the targets into one prediction."""

    smooth = False

    def __init__(self, frame: Frame, wanted: Array, points: Array) -> None:
        super().__init__(frame, wanted)
        self.points = points
        self.sample = points  # those that moves are judged on: the farthest out, and a spread of the rest
        if len(points) > 2 * SAMPLE:
            farthest = np.linalg.norm(points, axis=1).argsort()[-SAMPLE:]
            self.sample = points[np.union1d(farthest, np.linspace(0, len(points) - 1, SAMPLE).astype(int))]

    def smoothed(self) -> Objective:
        """The mean variance."""
        mean = _mean_root(self.points, np.ones(len(self.points)))
        return Trace(self.frame, mean.T @ self.wanted).replaced(shift=self.shift)

    @property
    def after_cost(self) -> float:
        return super().after_cost + 5e-6 + 1e-9 * self.sample.size

    def worst(self, counts: Array, count: int) -> Array:
        """The positions of the points that a design predicts worst."""
        return _variances(self.points, self.inverse_root(counts) @ self.targets).argsort()[-count:]

    def size(self, root: Array) -> float:
        return math.log(_variances(self.points, root).max())

    def sizes(self, covariances: Array) -> Array:
        return np.log([np.abs(np.einsum("ij,ij->i", self.sample @ c, self.sample)).max() for c in covariances])

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        worst = root @ self.points[_variances(self.points, root).argmax()]
        return math.log(worst @ worst), inverse_root.T @ worst[:, None] / np.linalg.norm(worst)

    def guide(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        variances = _variances(self.sample, root)
        root = root @ _mean_root(self.sample, (variances / variances.max()) ** (2 * SHARPNESS))
        return math.log(variances.max()), root / np.linalg.norm(root)

    def polar(self, root: Array, hint: Any) -> float:
        """The largest variance is at least any weighted mean of variances. `hint` gives points and their weights."""
        return np.linalg.svd(root @ _mean_root(hint[0], hint[1].clip(0)), compute_uv=False).sum() ** 2


def _variances(points: Array, root: Array) -> Array:
    projected = root @ points.T
    return np.einsum("ij,ij->j", projected, projected)


def _mean_root(points: Array, weights: Array) -> Array:
    return matrix_root((points.T * (weights / weights.sum())) @ points)


class Custom(Term):
    step_cost = 2e-3

    def __init__(self, frame: Frame, wanted: Array, criterion: criteria.CustomCriterion) -> None:
        super().__init__(frame, wanted)
        self.criterion, self.smooth = criterion, criterion.smooth

    @property
    def after_cost(self) -> float:
        return super().after_cost + 1e-5

    def size(self, root: Array) -> float:
        return math.log(self.criterion.size(root.T @ root))

    def sizes(self, covariances: Array) -> Array:
        with np.errstate(invalid="ignore"):  # rounding leaves some singular designs with negative variances
            values = np.log([self.criterion.size(covariance) for covariance in covariances])
        return np.nan_to_num(values, nan=1e3)

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        return self.size(root), inverse_root.T @ root @ matrix_root(self._log_gradient(root.T @ root))

    def curvature(self, inverse_root: Array, rows: Array, projected: Array) -> Array:
        root, white = inverse_root @ self.targets, rows @ inverse_root.T
        covariance, moves = root.T @ root, white @ root
        here, steps = self._log_gradient(covariance), 1e-6 / np.maximum((white**2).sum(axis=1), 1e-100)
        bends = [
            ((moves @ (self._log_gradient(covariance + step * np.outer(move, move)) - here)) * moves).sum(axis=1) / step
            for move, step in zip(moves, steps, strict=True)
        ]
        factor = matrix_root(2 * (white @ white.T) * (projected @ projected.T) + bends)
        return factor @ factor.T

    def _log_gradient(self, covariance: Array) -> Array:
        return np.asarray(self.criterion.gradient(covariance)) / self.criterion.size(covariance)


def make_term(criterion: criteria.Criterion, frame: Frame, targets: Array) -> Term:
    if isinstance(criterion, criteria.DOptimal):
        return Determinant(frame, targets)
    if isinstance(criterion, criteria.CustomCriterion):
        return Custom(frame, targets, criterion)
    # The other sizes need only a square root of targetsᵀtargets, with no more rows than parameters.
    if isinstance(criterion, criteria.GOptimal):
        points = targets @ Span(targets, frame.scale).whitening
        longest = np.linalg.norm(points, axis=1).max()
        return LargestVariance(frame, longest * points.T @ targets, points / longest)
    wanted = targets[targets.any(axis=1)] if len(targets) <= targets.shape[1] else _compressed(targets, frame.scale)
    return (Eigenvalue if isinstance(criterion, criteria.EOptimal) else Trace)(frame, wanted)


def _compressed(targets: Array, scale: Array) -> Array:
    root = triangle(targets)
    return (root @ Span(root, scale).whitening).T @ root
