"""Linear cuts that hold a variable above a design's variance. They go on the solver's copy, never on the model.

At any design, P = offset + scores · counts is 1, and every design has size >= exp(loss) / P. That gives the cuts

    size >= exp(loss) (2 − P)        log size >= loss + 1 − P.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.criteria.combined import CombinedCriterion
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion
from budgetdoe.inputs import Array

PAD = 1e-6  # tangents are taken at a slightly padded design, so that singular ones give a finite cut
FLOOR_SLACK = 1e-9  # on a required efficiency
LEAST_SLOPE = 1e-9  # of a cut's largest. Solvers would zero smaller ones, which would make the cut false
LEVELS = 2.0 ** np.arange(-6, 6.5, 0.5)  # the values of P at which `envelop` touches the curve exp(loss) / P
LARGEST_LOG = 12.0  # of a size over the usual one, at which the exponential is touched

Sum = dict[int, float]  # a weight for each column


class GrowingForm:
    """A form that gains columns and rows one at a time."""

    def __init__(self, form: MatrixForm) -> None:
        self._form = form
        self._waiting: list[tuple[Array, Array, float]] = []
        self.entries = 0  # of all the rows added

    def columns(self, count: int, least: float = -math.inf, most: float = math.inf, *, integer: bool = False) -> Array:
        self._form, columns = self._form.with_columns(count, least, most, integer=integer)
        return columns

    def add(self, columns: ArrayLike, weights: ArrayLike, lower: float) -> None:
        """The row weights · x[columns] >= lower."""
        columns = np.asarray(columns)
        weights = np.broadcast_to(weights, columns.shape)
        self._waiting.append((columns[weights != 0], weights[weights != 0], lower))
        self.entries += len(self._waiting[-1][0])

    def add_rows(self, matrix: Any, lower: Array) -> None:
        self._form = self.form.with_rows(matrix, lower)

    def narrow(self, columns: Array | int, least: ArrayLike = -math.inf, most: ArrayLike = math.inf) -> None:
        least, most = np.maximum(self._form.least[columns], least), np.minimum(self._form.most[columns], most)
        self._form = self._form.changed_at(columns, least=least, most=most)

    @property
    def form(self) -> MatrixForm:
        if self._waiting:
            columns, weights, lower = zip(*self._waiting, strict=True)
            entries = np.concatenate(weights), np.concatenate(columns), np.cumsum([0, *map(len, columns)])
            rows = sparse.csr_array(entries, shape=(len(lower), self._form.width), dtype=float)
            self._form, self._waiting = self._form.with_rows(rows, lower), []
        return self._form


class Place(NamedTuple):
    """Where a design stands in a form: the columns of some `candidates`, and that of the variance."""

    compiled: CompiledProblem
    candidates: Array
    counts: Array
    variance: int


class _Piece(NamedTuple):
    """A part of the criterion, and the columns that its tangents hold up."""

    criterion: CompiledCriterion
    logarithm: bool  # whether the columns stand for the logarithm of its size
    split: bool  # whether it has a column for each target or pivot
    columns: Array
    least: Array  # of each column


class Tangents:
    """The cuts for one design's criterion, and for any efficiencies that it must reach."""

    def __init__(self, master: GrowingForm, place: Place) -> None:
        self.master = master
        self.place = place
        compiled = place.compiled
        self.most = compiled.polytope.most[place.candidates]
        self.pieces: list[_Piece] = []
        self.shift = compiled.criterion.typical_loss()
        self.criterion = compiled.criterion.take(place.candidates).shifted(-self.shift)

        self.total = self._define(self.criterion, self.criterion.power == 0)
        if self.criterion.power == 0:
            for level in LEVELS:
                self._touch_exponential(math.log(level))
        else:
            self._hold_variance(self.total, 1, 0)
        for floor in compiled.floors.values():
            total = self._define(floor.take(place.candidates), floor.power == 0)
            master.add(list(total), [-weight for weight in total.values()], -floor.power - FLOOR_SLACK)
        self.cut(np.zeros(len(place.candidates)), pad=1.0)

    def cut(self, counts: Array, pad: float = PAD) -> None:
        """Add the tangents at a design: one for each target of a trace, or each pivot of a determinant."""
        for piece in self.pieces:
            planes = _planes(piece.criterion.guarded(pad), counts, piece.split)
            for column, least, plane in zip(piece.columns, piece.least, planes, strict=True):
                unit = 1.0 if piece.logarithm else math.exp(plane.loss)
                constant = unit * ((plane.loss + 1 if piece.logarithm else 2) - plane.offset)
                # One whole run with a slope that makes the cut slack does as much as one with any larger slope.
                enough = max(constant - least, 0) if self.place.compiled.integer else math.inf
                slopes = _in_range(np.minimum(unit * plane.scores, enough), self.most)
                self.master.add(np.append(self.place.counts, column), np.append(slopes, 1), constant)
        if self.criterion.power == 0:
            self._touch_exponential(min(self.criterion.guarded(pad).tangent(counts).loss, LARGEST_LOG))

    def envelop(self, plane: Tangent) -> None:
        """Add variance >= exp(loss) / P at many values of P, which tells how it changes with the design's size."""
        (level,) = self.master.columns(1, least=0)
        self.master.add(np.append(self.place.counts, level), np.append(self._slopes(plane), -1), -plane.offset)
        for touched in LEVELS:
            self.master.add([self.place.variance, level], [math.exp(-plane.loss) * touched, 1 / touched], 2)

    def require(self, plane: Tangent) -> None:
        """Add that the loss of which this is a tangent is at most zero."""
        self.master.add(self.place.counts, self._slopes(plane), math.exp(plane.loss) - plane.offset - FLOOR_SLACK)

    def _slopes(self, plane: Tangent) -> Array:
        return _in_range(plane.scores[self.place.candidates], self.most)

    def _define(self, criterion: CompiledCriterion, logarithm: bool) -> Sum:
        """A sum that the cuts hold above the size, or above its logarithm."""
        is_sum = criterion.power == (0 if logarithm else 1)
        if isinstance(criterion, CombinedCriterion) and (is_sum or criterion.power == math.inf):
            parts = [self._define(part, logarithm) for part in criterion.parts]
            if is_sum:
                weighted = zip(criterion.weights.tolist(), parts, strict=True)
                return {column: share * weight for share, part in weighted for column, weight in part.items()}
            (worst,) = self.master.columns(1)
            for part in parts:
                self.master.add([worst, *part], [1, *(-weight for weight in part.values())], 0)
            return {worst: 1.0}
        planes = _planes(criterion.padded(1.0), np.zeros(len(self.most)), is_sum)
        least = np.array([plane.bound(float(plane.scores @ self.most)) if logarithm else 0.0 for plane in planes])
        columns = np.concatenate([self.master.columns(1, least=each) for each in least])
        self.pieces.append(_Piece(criterion, logarithm, is_sum, columns, least))
        return dict.fromkeys(columns.tolist(), 1 / len(columns) if logarithm else 1.0)

    def _touch_exponential(self, at: float) -> None:
        """size >= exp(at) (1 + log size − at)."""
        self._hold_variance(self.total, math.exp(at), math.exp(at) * (1 - at))

    def _hold_variance(self, total: Sum, slope: float, constant: float) -> None:
        weights = [math.exp(-self.shift), *(-slope * weight for weight in total.values())]
        self.master.add([self.place.variance, *total], weights, constant)


def _planes(criterion: CompiledCriterion, counts: Array, split: bool) -> list[Tangent]:
    return criterion.pieces(counts) if split and isinstance(criterion, SingleCriterion) else [criterion.tangent(counts)]


def _in_range(slopes: Array, most: Array) -> Array:
    """Rounding a tiny slope up only loosens a cut. It is left as it is where many runs would make that matter."""
    harmless = LEAST_SLOPE * (slopes * most).max() / np.where(most > 0, most, 1)
    least = np.minimum(10 * LEAST_SLOPE * slopes.max(), harmless)
    return np.where((slopes > 0) & (most > 0), np.maximum(slopes, least), 0)
