"""One criterion on one information matrix M, in coordinates where a typical design has M = I.

Between runs f and g, G = fᵀM⁻¹g and H = fᵀYYᵀg. Every Hessian is 2G∘H plus the curvature of the size itself.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrcon, dtrtri

from budgetdoe.criteria.compiled import CriterionTree, Duals, Tangent
from budgetdoe.criteria.moves import trace_changes
from budgetdoe.criteria.rows import BLOCK, flat, rows_in_block, squared_norms
from budgetdoe.inputs import Array
from budgetdoe.posterior import Span, triangle

ANCHOR = 1e-10  # the least whitened information, in every direction, of a prior that keeps any design regular
RANK_PAD = 1e-6  # stands in for a flat prior in the bounds that count rank; less would lose their digits
CLEARLY_REGULAR = 1e-8  # a reciprocal condition number that is far from any doubt about the rank
SINGLE_PRECISION_MOVES = 4000  # in a table of moves, from which single precision saves time
SINGLE_PRECISION_ROOT = 10  # the largest whitened standard deviation at which it is safe
Kind = TypeVar("Kind", bound="SingleCriterion")


class Frame(NamedTuple):
    """The regressors of one parameter draw in the user's units, and their whitening."""

    rows: Array  # candidates, outputs, parameters
    known: Array
    whitening: Array
    scale: Array  # of each column


class SingleCriterion(CriterionTree["SingleCriterion"]):
    """A size of C = KᵀM⁻¹K, with K the `targets`. Subclasses say which size; they see C as a root B, BᵀB = C."""

    power = 1.0
    smooth = True
    closed_form = False  # whether `exchanges` is exact for runs with one output
    calls_user = False  # whether sizes come from the user's code, one at a time
    decomposes = False  # whether a tangent takes an eigendecomposition
    knows_rank = False  # whether `with_rank` can give anything but this criterion

    def __init__(self, frame: Frame, wanted: Array) -> None:
        self.frame = frame
        self.wanted = wanted
        self.targets = (wanted @ frame.whitening).T
        known = frame.known @ frame.whitening
        self.base = known.T @ known
        self.anchored = len(known) >= len(self.base) and np.linalg.eigvalsh(self.base)[0] > ANCHOR
        self.pad = 0.0
        self.shift = 0.0
        self._float32: tuple[Any, Any] = None, None  # some rows, and their copy in single precision
        self.rows = frame.rows
        self.whitening = frame.whitening
        self.whitened = False  # a large matrix is whitened on the fly, never copied
        if frame.rows.size <= BLOCK * max(8, len(self.base)):  # the wider it is, the more whitening again would cost
            self.rows = self._whiten(frame.rows)
            self.whitened = True

    @abstractmethod
    def size(self, root: Array) -> float:
        """The logarithm of the size, given a root of the covariance of `wanted`."""

    @abstractmethod
    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        """Given R with RᵀR = M⁻¹: the log size, and Y such that its gradient in M is -YYᵀ."""

    def curvature(self, inverse_root: Array, rows: Array, projected: Array) -> Array:
        """The Hessian between the runs `rows`, where `projected` is rows @ Y. This is that of tr(ZC), Z fixed."""
        cross = projected @ projected.T
        scores = cross.diagonal()
        hessian = trace_curvature(inverse_root, rows, cross)
        hessian -= scores[:, None] * scores
        return hessian

    @abstractmethod
    def sizes(self, covariances: Array) -> Array:
        """The log size of each of a stack of covariances of the `targets`."""

    def polar(self, root: Array, hint: Any) -> float:
        """A number that size(C) × tr(NM) never falls below, given a root of KᵀNK. Zero if none is known."""
        return 0.0

    def pieces(self, counts: Array) -> list[Tangent]:
        """Tangents of parts whose losses add (power 0) or whose sizes add (power 1) to the whole."""
        return [self.tangent(counts)]

    def with_rank(self, least: Array, most: Array, by_omission: bool) -> SingleCriterion:
        """What `rank_aware` gives for one criterion."""
        return self

    def watching(self, counts: Array, batch: int) -> SingleCriterion:
        """For a maximum over many points: that over the `batch` worst for these counts, and any watched before."""
        return self

    @property
    def judged_at(self) -> int:
        """The number of points over which the size is a maximum."""
        return 0

    @property
    def is_trace_or_determinant(self) -> bool:
        """Whether this is a trace, or the determinant for all the parameters, and each run has one output."""
        return self.exact and (self.power == 1 or self.targets.shape[1] == len(self.base))

    def singles(self) -> Iterator[SingleCriterion]:
        yield self

    def changed(self, change: Callable[[SingleCriterion], SingleCriterion]) -> CompiledCriterion:
        return change(self)

    def replaced(self, **values: Any) -> Self:
        return self.recast(type(self), **values)

    def recast(self, kind: type[Kind], **values: Any) -> Kind:
        """A criterion of another kind, with the same attributes but for `values`."""
        single = object.__new__(kind)
        single.__dict__.update(self.__dict__, **values)
        return single

    def white(self, index: Array) -> Array:
        rows = self.rows.take(index, axis=0)
        return rows if self.whitened else self._whiten(rows)

    def _whiten(self, rows: Array) -> Array:
        return (flat(rows) @ self.whitening).reshape(*rows.shape[:2], len(self.base))

    def take(self, index: Array) -> SingleCriterion:
        rows = self.white(index)
        rows[index < 0] = 0
        return self.replaced(rows=rows, whitened=True)

    def information(self, counts: Array) -> Array:
        support = (counts > 0).nonzero()[0]
        rows = flat(self.white(support) * np.sqrt(counts[support])[:, None, None])
        information = rows.T @ rows
        information += self.base
        if self.pad:
            information.flat[:: len(information) + 1] += self.pad
        return information

    def inverse_root(self, counts: Array) -> Array:
        """The lower triangular R with RᵀR = M⁻¹."""
        factor, failed = dpotrf(self.information(counts), lower=1)
        if failed:
            raise np.linalg.LinAlgError("singular information")
        return dtrtri(factor, lower=1, overwrite_c=1)[0]

    def root_before(self, least: Array) -> Array:
        """`inverse_root` for the runs that are certain, with RANK_PAD in place of any prior that is missing."""
        return self.replaced(pad=0.0 if self.anchored else RANK_PAD).inverse_root(least)

    def ranks(self) -> Array:
        """The most that one run of each candidate can add to the rank of the information."""
        return self.rows.any(axis=2).sum(axis=1).astype(float)

    def observed(self, counts: Array) -> Array:
        """Rows whose Gram matrix is a design's information, from the user's own regressors."""
        support = np.flatnonzero(counts > 0)
        return np.vstack([self.frame.known, flat(self.frame.rows[support] * np.sqrt(counts[support])[:, None, None])])

    def missing(self, counts: Array) -> Array | None:
        """If a design leaves a target undetermined: 1 for each candidate outside its span, one of which is needed."""
        span = Span(self.observed(counts), self.frame.scale)
        if span.determines(self.wanted).all():
            return None
        return np.where(span.determines(flat(self.frame.rows)).reshape(len(counts), -1).all(axis=1), 0.0, 1.0)

    def rescore(self, counts: Array) -> float:
        root = triangle(self.observed(counts))
        scaled = root / self.frame.scale
        if len(root) == root.shape[1] and dtrcon(scaled)[0] > CLEARLY_REGULAR:  # which saves a slow SVD
            return self.size(((self.wanted / self.frame.scale) @ dtrtri(scaled)[0]).T) + self.shift
        span = Span(root, self.frame.scale, leading=self.frame.known)
        if not span.determines(self.wanted).all():
            return math.inf
        return self.size((self.wanted @ span.whitening).T) + self.shift

    def tangent(self, counts: Array, duals: Duals | None = None) -> Tangent:
        if duals is not None:
            multiplier, hint = duals[self]
            factor = matrix_root(multiplier)
            mass = self.mass(counts, duals)
            polar = self.polar(factor.T @ self.targets, hint)
            return self.plane(math.log(polar / mass) if polar > 0 else -math.inf, factor / math.sqrt(mass))
        inverse_root = self.inverse_root(counts)
        loss, factor = self.slope(inverse_root)

        def hessian(index: Array) -> Array:
            rows = flat(self.white(index))
            return self.over_outputs(self.curvature(inverse_root, rows, rows @ factor))

        return self.plane(loss, factor, hessian)

    def over_outputs(self, matrix: Array) -> Array:
        """A Hessian between candidates, from one between their outputs."""
        outputs = self.rows.shape[1]
        return matrix if outputs == 1 else matrix.reshape(-1, outputs, len(matrix) // outputs, outputs).sum(axis=(1, 3))

    def mass(self, counts: Array, duals: Duals) -> float:
        factor = matrix_root(duals[self][0])
        return max(float(np.vdot(factor, self.information(counts) @ factor)), 1e-200)

    def plane(self, loss: float, factor: Array, hessian: Any = None) -> Tangent:
        """The tangent whose scores are ‖fᵀ factor‖²."""
        padding = self.pad and self.pad * np.vdot(factor, factor)
        offset = np.vdot(factor, self.base @ factor)
        scores = squared_norms(flat(self.rows), factor if self.whitened else self.whitening @ factor)
        if self.rows.shape[1] > 1:
            scores = scores.reshape(self.rows.shape[:2]).sum(axis=1)
        return Tangent(loss + self.shift, offset, scores, hessian, padding, factor=factor)

    def guide(self, inverse_root: Array) -> tuple[float, Array]:
        """The log size, and B of unit norm such that the size moves much as tr(BᵀR M'⁻¹ RᵀB) does nearby."""
        loss, factor = self.slope(inverse_root)
        return loss, np.linalg.solve(inverse_root.T, factor)

    def mover(self, inverse_root: Array) -> tuple[float, Callable[[Array, Array], Array]]:
        """The log size, and a formula from `moves` for its changes."""
        loss, root = self.guide(inverse_root)
        return loss, partial(trace_changes, root)

    def exchanges(self, counts: Array, leaving: Array) -> tuple[float, Array]:
        """With several outputs, the sum of what moving each alone would do."""
        inverse_root = self.inverse_root(counts)
        loss, formula = self.mover(inverse_root)
        columns = self.rows.transpose(1, 2, 0)
        # Single precision ranks a large table of moves twice as fast, and is safe away from singular designs.
        is_large = len(leaving) * len(self.rows) > SINGLE_PRECISION_MOVES
        if is_large and not self.partial and inverse_root.diagonal().max() < SINGLE_PRECISION_ROOT:
            if self._float32[0] is not self.rows:
                self._float32 = self.rows, np.ascontiguousarray(columns, dtype=np.float32)
            columns = self._float32[1]
            inverse_root = inverse_root.astype(np.float32)
        changes = np.zeros((len(leaving), len(self.rows)), columns.dtype)
        step = rows_in_block(len(leaving))
        for output in columns:
            gone = inverse_root @ output[:, leaving]
            for start in range(0, len(self.rows), step):
                changes[:, start : start + step] += formula(gone, inverse_root @ output[:, start : start + step])
        return loss + self.shift, changes

    def after(self, counts: Array, sources: Array, targets: Array) -> Array:
        gone = self.rows[sources]
        come = self.rows[targets]
        information = self.information(counts) - gone.swapaxes(1, 2) @ gone + come.swapaxes(1, 2) @ come
        return self.sizes(self.targets.T @ np.linalg.solve(information, self.targets)) + self.shift


CompiledCriterion = CriterionTree[SingleCriterion]


def trace_curvature(inverse_root: Array, rows: Array, cross: Array) -> Array:
    """2G∘H, the Hessian of tr(ZC) with Z fixed, where `cross` is H."""
    white = rows @ inverse_root.T
    hessian = white @ white.T
    hessian *= cross
    hessian *= 2
    return hessian


def matrix_root(matrix: Array) -> Array:
    """Y with YYᵀ the positive semidefinite part of a matrix."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return vectors * np.sqrt(values.clip(0))


def shortest_targets(targets: Array, scale: Array) -> Array:
    """A square root of targetsᵀtargets with no more rows than parameters, which is all that most sizes need."""
    if len(targets) <= targets.shape[1]:
        return targets[targets.any(axis=1)]
    root = triangle(targets)
    return (root @ Span(root, scale).whitening).T @ root
