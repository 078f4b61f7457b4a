"""D and Ds: the volume of the confidence ellipsoid, by the determinant of the targets' covariance."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dsyevd

from budgetdoe.criteria.base import OnTerms, ResolvedCriterion
from budgetdoe.criteria.compiled import CONVEX_LOSS, Duals, Tangent
from budgetdoe.criteria.moves import determinant_ratios, products
from budgetdoe.criteria.rows import flat
from budgetdoe.criteria.single import Frame, SingleCriterion
from budgetdoe.inputs import Array, number

EIGENVALUE_ROUNDING = 1e-15  # the error of a computed eigenvalue, as a share of the largest


class DOptimal(OnTerms):
    """The volume of the confidence ellipsoid. With `terms` this is Ds-optimality.

    Args:
        terms: Those that count, as for `AOptimal`. The rest are nuisance.

    Examples:
        >>> criterion = bd.DOptimal(["x"])
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x", criterion=criterion, constraints=[bd.RunCount(12)])
        >>> bd.solve(problem).counts.tolist()
        [6, 0, 6]
    """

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
    knows_rank = True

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
            cross *= cross
            cross *= self.count
            return cross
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

    def with_rank(self, least: Array, most: Array, by_omission: bool) -> SingleCriterion:
        added_ranks = self.ranks() * (least < most)
        free = np.flatnonzero(added_ranks)
        once_each = (
            (most - least)[free].max(initial=0) == 1 and self.rows.shape[1] == 1 and self.count == len(self.base)
        )
        if by_omission and not once_each:
            return self
        before = self.root_before(least)
        rows = self.white(free) @ before.T
        gain = 0.0
        gain_by_run = 0.0
        if once_each and (by_omission or len(free) <= self.count):
            # The gain in log det is that of the chosen block of this covariance of the readings.
            covariance = rows[:, 0] @ rows[:, 0].T + np.eye(len(free))
            gain, gain_by_run, factor = _shifted_factor(covariance, by_omission)
            rows = factor[:, None]
        all_rows = np.zeros((len(least), *rows.shape[1:]))
        all_rows[free] = rows
        return self.recast(
            RankAwareDeterminant,
            rows=all_rows,
            whitened=True,
            nuisance=len(self.base) - self.count,
            origin=most if by_omission else least,
            sign=-1 if by_omission else 1,
            added_ranks=added_ranks,
            gain_by_run=gain_by_run * added_ranks,
            loss_at_origin=self._loss(before) - gain / self.count,
        )

    def _loss(self, inverse_root: Array) -> float:
        return 2 / self.count * np.log(inverse_root.diagonal()[-self.count :]).sum() + self.constant


class RankAwareDeterminant(Determinant):
    """A lower bound on the loss for whole runs: the factorisation bound of Nikolov, and of Li and Xie.

    Moves y from `origin` gain log det(I + S), where S is the information of y `rows` with the nuisance taken out. For
    whole runs of rank s, S has at most s eigenvalues that are not zero. So its small eigenvalues may be gathered into
    equal ones, as many as make s in all, which gains less. That gain is concave in y.
    """

    decomposes = True
    nuisance: int  # the first columns of `rows`
    origin: Array
    sign: int  # -1 if the moves are runs left out
    added_ranks: Array  # by each move
    gain_by_run: Array  # the part of the gain that is linear in the moves
    loss_at_origin: float

    def take(self, index: Array) -> SingleCriterion:
        left_out = np.ones(len(self.origin), dtype=bool)
        left_out[index] = False
        assert not self.origin[left_out].any(), "every candidate that the origin runs must be kept"
        vectors = {name: getattr(self, name)[index] for name in ("origin", "added_ranks", "gain_by_run")}
        return super().take(index).replaced(**vectors)

    def tangent(self, counts: Array, duals: Duals | None = None) -> Tangent:
        moves = (self.sign * (counts - self.origin)).clip(0)
        values, along, shared = self._spectrum(moves)
        rank = self.added_ranks @ moves
        large, level = _gathered(values, rank)
        rates = 1 / (1 + np.maximum(values, level))
        gain_by_rank = math.log1p(level) - level / (1 + level)
        by_run = self.gain_by_run + gain_by_rank * self.added_ranks
        gain = (np.log1p(values[:large]) - gain_by_rank).sum() + values[large:].sum() / (1 + level) + by_run @ moves
        gain += EIGENVALUE_ROUNDING * values[0] * len(values)
        scores = (along**2 @ rates).sum(axis=1) + by_run
        scores *= self.sign / self.count

        def hessian(index: Array) -> Array:
            rows = flat(along[index])
            matrix = _spectral_curvature(rows, values, rates, large)
            if self.nuisance:
                matrix += 2 * (flat(shared[index]) @ flat(shared[index]).T) * ((rows * rates) @ rows.T)
            matrix = self.over_outputs(matrix)
            if level:  # the gathered eigenvalues move together
                pull = (along[index, :, large:] ** 2).sum(axis=(1, 2)) - level * self.added_ranks[index]
                matrix += np.outer(pull, pull / (rank - large) / (1 + level) ** 2)
            return matrix / self.count

        loss = self.loss_at_origin - gain / self.count + self.shift
        return Tangent(loss, 1 - scores @ (self.origin + self.sign * moves), scores, hessian, convexity=CONVEX_LOSS)

    def _spectrum(self, moves: Array) -> tuple[Array, Array, Array]:
        """The falling eigenvalues of S, each candidate along their directions, and its whitened nuisance part."""
        support = moves.nonzero()[0]
        made = flat(self.rows[support] * np.sqrt(moves[support])[:, None, None])
        rows = flat(self.rows)
        shared = rows[:, : self.nuisance]
        if self.nuisance:
            prior = np.eye(self.nuisance, made.shape[1])
            first, made = np.split(np.linalg.qr(np.vstack([prior, made]), mode="r"), [self.nuisance])
            shared = solve_triangular(first[:, : self.nuisance], shared.T, trans="T", check_finite=False).T
            rows = rows[:, self.nuisance :] - shared @ first[:, self.nuisance :]
            made = made[:, self.nuisance :]
        values, vectors, _ = dsyevd(made.T @ made)
        shape = (*self.rows.shape[:2], -1)
        along = rows @ np.ascontiguousarray(vectors[:, ::-1])
        return values[::-1].clip(0), along.reshape(shape), shared.reshape(*shape[:2], self.nuisance)


def _shifted_factor(covariance: Array, by_omission: bool) -> tuple[float, float, Array]:
    """a, b and F such that a block of s rows has log det a + bs + log det(I + FFᵀ), with F on the rows moved.

    Taking out the least eigenvalue makes FFᵀ as small as it can be. A block's determinant is also the whole one times
    that of the inverse's block on the rows omitted.
    """
    values, vectors, _ = dsyevd(covariance)
    values = values.clip(1) + EIGENVALUE_ROUNDING * values[-1]
    whole = np.log(values).sum() if by_omission else 0.0
    values = 1 / values if by_omission else values
    return whole, math.log(values.min()), vectors * np.sqrt(values / values.min() - 1)


def _gathered(values: Array, rank: float) -> tuple[int, float]:
    """How many of the falling `values` stay as they are, and the level of the equal ones that replace the rest."""
    if not 0 < rank < len(values):
        return len(values), 0.0
    places = math.ceil(rank)
    levels = values[::-1].cumsum()[::-1][:places] / (rank - np.arange(places))
    large = int((levels >= values[:places]).argmax())
    return large, levels[large]


def _spectral_curvature(rows: Array, values: Array, rates: Array, large: int) -> Array:
    """Minus the Hessian of the gain at a fixed level, from the divided differences of its `rates` in the `values`."""
    high = rows[:, :large]
    matrix = (high * rates[:large]) @ high.T
    matrix *= matrix
    if 0 < large < len(values):
        differences = (rates[large:] - rates[:large, None]) / (values[:large, None] - values[large:]).clip(1e-200)
        pairs = (high[:, :, None] * rows[:, None, large:] * np.sqrt(2 * differences)).reshape(len(rows), -1)
        matrix += pairs @ pairs.T
    return matrix


def determinant_changes(count: int, gone: Array, come: Array) -> Array:
    """The change in the mean log eigenvalue of the covariance of the last `count` coordinates."""
    ratio = determinant_ratios(products(gone, come))
    if count < len(come):  # divide by the change in the determinant of the nuisance block
        ratio /= determinant_ratios(products(gone[:-count], come[:-count]))
    np.log(ratio, out=ratio)
    ratio *= -1 / count
    return ratio
