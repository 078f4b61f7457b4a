"""D and Ds: the volume of the confidence ellipsoid, by the determinant of the targets' covariance."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from budgetdoe.criteria.base import (
    OnTerms,
    ResolvedCriterion,
)
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.moves import leverages
from budgetdoe.criteria.single import Frame, SingleCriterion
from budgetdoe.inputs import Array, number


class DOptimal(OnTerms):
    """The volume of the confidence ellipsoid. With `terms` this is Ds-optimality."""

    meaning = "log det of the information"

    def single(self, frame: Frame, targets: Array) -> SingleCriterion:
        return Determinant(frame, targets)

    def value(self, resolved: ResolvedCriterion, loss: float) -> tuple[float, float]:
        count = _target_count(resolved)
        return 0 - count * float(loss), -count

    def loss(self, resolved: ResolvedCriterion, value: object) -> float:
        return -number(value, "the required value") / _target_count(resolved)


def _target_count(resolved: ResolvedCriterion) -> int:
    return resolved.all_targets()[0].shape[1]


class Determinant(SingleCriterion):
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


def _determinant_ratios(gone: Array, come: Array) -> Array:
    """det M after each move over det M now: (1 - G_out)(1 + G_in) + G²."""
    (left, added), ratio = leverages(gone, come), gone.T @ come
    ratio *= ratio
    ratio += left * added
    return ratio


def determinant_changes(count: int, gone: Array, come: Array) -> Array:
    """The change in the mean log eigenvalue of the covariance of the last `count` coordinates."""
    ratio = _determinant_ratios(gone, come)
    if count < len(come):  # divide by the change in the determinant of the nuisance block
        ratio /= _determinant_ratios(gone[:-count], come[:-count])
    np.log(ratio, out=ratio)
    ratio *= -1 / count
    return ratio
