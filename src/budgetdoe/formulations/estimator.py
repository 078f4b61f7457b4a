"""What the forms of a criterion are made of, and the value that each of their variables takes at a design.

Whole runs use the Gauss–Markov theorem. With F the regressors and K the targets, any weights Y with FᵀY = K give an
unbiased estimate of the targets from the runs' means. Its covariance is Σ yᵢyᵢᵀ/nᵢ, and the least is KᵀM⁻¹K.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from budgetdoe.criteria.determinant import Determinant
from budgetdoe.criteria.rows import flat
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion, matrix_root
from budgetdoe.inputs import Array

MAX_CONE_TERMS = 20_000_000  # candidates times parameters times targets, past which no cones are written
MAX_POINT_CONES = 50_000  # the same for G, which has a cone for each candidate and point
# Solvers let ‖y‖² <= tn be broken by 1e-6, which would let an unused candidate take a weight of 1e-3.
CONE_SCALE = 1e2


class NoForm(Exception):
    """The criterion cannot be written in this way."""


class Estimator:
    """One criterion, with its size multiplied by exp(`shift`). The `targets` are scaled to do that."""

    def __init__(self, single: SingleCriterion, shift: float) -> None:
        self.single = single
        self.shift = single.shift + shift
        self.targets = single.targets * math.exp(self.shift / 2)
        self.candidates, self.outputs, self.parameters = len(single.rows), single.rows.shape[1], len(single.base)

    def __deepcopy__(self, memo: Any) -> Estimator:
        return self  # it never changes, so copies of a model can share it

    @cached_property
    def rows(self) -> Array:
        """F: a row for each output of each candidate, then what is known already, as rows that are run once."""
        if self.candidates * self.outputs * self.targets.size > MAX_CONE_TERMS:
            raise NoForm
        known = matrix_root(self.single.base).T
        return np.vstack([flat(self.single.white(np.arange(self.candidates))), known[known.any(axis=1)]])

    @property
    def known(self) -> int:
        """How many of the rows are known already."""
        return len(self.rows) - self.candidates * self.outputs

    def covariance(self, counts: Array) -> Array:
        """KᵀM⁻¹K."""
        return self.targets.T @ self._solved(counts)

    def size(self, counts: Array) -> float:
        return math.exp(self.single.rescore(counts) - self.single.shift + self.shift)

    def weights(self, counts: Array) -> Array:
        """The best Y."""
        return self._runs(counts)[:, None] * (self.rows @ self._solved(counts))

    def contributions(self, counts: Array, combinations: Array | None = None) -> Array:
        """(yᵢ·x)²/nᵢ for each row i, and each column x of `combinations`."""
        fitted = self.rows @ self._solved(counts)
        return self._runs(counts)[:, None] * (fitted if combinations is None else fitted @ combinations) ** 2

    def triangle(self, counts: Array) -> Array:
        """J, lower triangular: its diagonal holds each target's precision when the earlier ones are known."""
        root = np.linalg.cholesky(np.linalg.inv(self.covariance(counts)))
        return root * root.diagonal()

    # A determinant's own variables, in Sagnol and Harman's form.

    def pivot_weights(self, counts: Array) -> Array:
        return self.weights(counts) @ self.triangle(counts)

    def pivot_contributions(self, counts: Array) -> Array:
        return self.contributions(counts, self.triangle(counts))

    def summed_contributions(self, counts: Array) -> Array:
        return self.contributions(counts).sum(axis=1)

    def _runs(self, counts: Array) -> Array:
        return np.append(np.repeat(counts, self.outputs), np.ones(self.known))

    def _solved(self, counts: Array) -> Array:
        return np.linalg.pinv(self.single.information(counts), hermitian=True) @ self.targets


def determinants(criterion: CompiledCriterion) -> list[Estimator]:
    """For each draw of a D criterion: its estimator, with targets whose covariance has a determinant near one."""
    singles = [single for single in criterion.singles() if isinstance(single, Determinant)]
    return [Estimator(single, single.constant - single.typical_loss()) for single in singles]
