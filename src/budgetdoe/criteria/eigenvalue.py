"""E: the variance in the worst direction, which is the largest eigenvalue of the targets' covariance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from budgetdoe.criteria.base import OnTerms
from budgetdoe.criteria.compiled import Duals, Tangent
from budgetdoe.criteria.maximum import SoftMaximum
from budgetdoe.criteria.rows import flat
from budgetdoe.criteria.single import CompiledCriterion, Frame, SingleCriterion, shortest_targets, trace_curvature
from budgetdoe.criteria.trace import Trace
from budgetdoe.inputs import Array

SHARPNESS = 3  # the guide to moves weights each direction by this power of its standard deviation


class EOptimal(OnTerms):
    """The largest variance of any unit-length combination of the parameters.

    Args:
        terms: Those that count, as for `AOptimal`.

    Examples:
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x + x**2", criterion=bd.EOptimal(), constraints=[bd.RunCount(10)])
        >>> bd.solve(problem).counts.tolist()
        [2, 6, 2]
    """

    meaning = "largest eigenvalue of the covariance"
    smooth = False

    def single(self, frame: Frame, targets: Array) -> SingleCriterion:
        return Eigenvalue(frame, shortest_targets(targets, frame.scale))


class Eigenvalue(SingleCriterion):
    """E."""

    smooth = False
    decomposes = True

    def softened(self, softness: float) -> CompiledCriterion:
        return self.recast(SoftEigenvalue, softness=softness)

    def smoothed(self) -> CompiledCriterion:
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
        root = vectors * (values / values[0]) ** SHARPNESS
        return 2 * math.log(values[0]), root / np.linalg.norm(root)

    def polar(self, root: Array, hint: Any) -> float:
        return float(np.vdot(root, root))


class SoftEigenvalue(Eigenvalue):
    """E with a tangent that weights all the directions, the worst ones most."""

    smooth = True
    softness: float

    def tangent(self, counts: Array, duals: Duals | None = None) -> Tangent:
        inverse_root = self.inverse_root(counts)
        vectors, values, _ = np.linalg.svd(inverse_root @ self.targets, full_matrices=False)
        soft = SoftMaximum(values**2, self.softness)
        factor = inverse_root.T @ (vectors * (values * np.sqrt(soft.rates)))

        def hessian(index: Array) -> Array:
            rows = flat(self.white(index))
            projected = rows @ factor
            cross = projected @ projected.T
            matrix = trace_curvature(inverse_root, rows, cross)
            matrix += soft.curvature(projected**2, np.square(cross, out=cross))
            return self.over_outputs(matrix)

        return self.plane(soft.loss, factor, hessian)._replace(softening=soft.softening)
