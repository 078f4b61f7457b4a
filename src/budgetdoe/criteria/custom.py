"""A size of the covariance that the user defines."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from budgetdoe.criteria.base import Criterion, Model, ResolvedCriterion
from budgetdoe.criteria.single import Frame, SingleCriterion, matrix_root
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite

DIFFERENCE = 1e-6  # the relative step of a finite difference


class CustomCriterion(Criterion, ABC):
    """A criterion of your own: subclass this, and say how large the targets' covariance is.

    The size must double when the covariance does, grow with it, and have a reciprocal that is concave in the
    information. Every convex size with the first two properties has the third.

    Examples:
        >>> import numpy as np
        >>> class SummedVariance(bd.CustomCriterion):
        ...     def size(self, covariance):
        ...         return np.trace(covariance)
        ...     def gradient(self, covariance):
        ...         return np.eye(len(covariance))
        ...     def expression(self, covariance):
        ...         return covariance[0, 0] + covariance[1, 1]
        >>> mine = SummedVariance()
        >>> bd.solve(bd.Problem({"x": [-1, 0, 1]}, "x", criterion=mine, constraints=[bd.RunCount(4)])).counts.tolist()
        [2, 0, 2]
        >>> covariance = np.diag([1.0, 2.0])
        >>> print(mine.size(covariance), mine.expression(covariance), mine.gradient(covariance).tolist())
        3.0 3.0 [[1.0, 0.0], [0.0, 1.0]]
    """

    @abstractmethod
    def size(self, covariance: Array) -> float:
        """The number to make small, which you must define.

        Args:
            covariance: That of the targets.

        Returns:
            Its size.
        """

    @abstractmethod
    def gradient(self, covariance: Array) -> Array:
        """The derivative of `size`, which you must define.

        Args:
            covariance: That of the targets.

        Returns:
            A matrix of the same shape, with the derivative with respect to each entry.
        """

    def expression(self, covariance: Any) -> Any:
        """`size` for cvxpy. Only relaxed designs that go through cvxpy need it.

        Args:
            covariance: That of the targets, as a cvxpy expression.

        Returns:
            A convex cvxpy expression, or by default None.
        """
        return None

    def resolve(self, problem: Model) -> ResolvedCriterion:
        resolved = super().resolve(problem)
        _spot_check(self, resolved.all_targets()[0].shape[1])
        return resolved

    def single(self, frame: Frame, targets: Array) -> SingleCriterion:
        return Custom(frame, targets, self)


class Custom(SingleCriterion):
    calls_user = True

    def __init__(self, frame: Frame, wanted: Array, declared: CustomCriterion) -> None:
        super().__init__(frame, wanted)
        self.declared = declared
        self.smooth = declared.smooth

    def size(self, root: Array) -> float:
        return math.log(self.declared.size(root.T @ root))

    def sizes(self, covariances: Array) -> Array:
        with np.errstate(invalid="ignore"):  # rounding leaves some singular designs with negative variances
            values = np.log([self.declared.size(covariance) for covariance in covariances])
        return np.nan_to_num(values, nan=1e3)

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        return self.size(root), inverse_root.T @ root @ matrix_root(self._log_gradient(root.T @ root))

    def curvature(self, inverse_root: Array, rows: Array, projected: Array) -> Array:
        root = inverse_root @ self.targets
        white = rows @ inverse_root.T
        covariance = root.T @ root
        moves = white @ root
        here = self._log_gradient(covariance)
        steps = DIFFERENCE / np.maximum((white**2).sum(axis=1), 1e-100)
        bends = [
            ((moves @ (self._log_gradient(covariance + step * np.outer(move, move)) - here)) * moves).sum(axis=1) / step
            for move, step in zip(moves, steps, strict=True)
        ]
        factor = matrix_root(2 * (white @ white.T) * (projected @ projected.T) + bends)
        return factor @ factor.T

    def _log_gradient(self, covariance: Array) -> Array:
        return np.asarray(self.declared.gradient(covariance)) / self.declared.size(covariance)


def _spot_check(criterion: CustomCriterion, size: int) -> None:
    """The bounds rest on the tangents of 1/size lying above it. Try that at a few covariances."""
    random = np.random.default_rng(0)
    name = type(criterion).__name__
    for _ in range(10):
        here, there = (root @ root.T / size for root in random.standard_normal((2, size, 2 * size)))
        value = criterion.size(here)
        slope = finite(criterion.gradient(here), f"{name}.gradient", ndim=2)
        if not (value > 0 and np.isclose(criterion.size(2 * here), 2 * value, rtol=1e-6, atol=0)):
            raise InputError(f"{name}.size must be positive and double when the covariance does. Take a suitable root.")
        change = (criterion.size(here + DIFFERENCE * there) - criterion.size(here - DIFFERENCE * there)) / (
            2 * DIFFERENCE
        )
        if slope.shape != here.shape or not np.isclose((slope * there).sum(), change, rtol=1e-4, atol=1e-8 * value):
            raise InputError(f"{name}.gradient is not the derivative of its size. Correct one of them.")
        tangent = np.trace(slope @ here @ np.linalg.solve(there, here)) / value**2
        if tangent * criterion.size(there) < 1 - 1e-6 or np.linalg.eigvalsh(slope + slope.T)[0] < -1e-8 * slope.trace():
            raise InputError(
                f"{name}.size has no valid bound. Use a size that is convex and grows with the covariance."
            )
