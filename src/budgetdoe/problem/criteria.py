"""What a design should make small. A criterion names linear targets, and a size for their covariance."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_order, finite, per_row, positive, unknown

if TYPE_CHECKING:
    from budgetdoe.problem.declaration import Problem

Terms = Sequence[str | int] | str | None


class Criterion:
    """Base of all criteria. To write one, subclass `CustomCriterion`."""

    meaning: ClassVar[str] = "criterion value"
    smooth: ClassVar[bool] = True

    def targets(self, problem: Problem) -> Array:
        """The combinations of the parameters that matter, one a row. A leading axis may run over the draws."""
        return np.eye(len(problem.parameters))


@dataclass(frozen=True, eq=False)
class OnTerms(Criterion):
    """A criterion on all the parameters, or on those named or numbered in `terms`."""

    terms: Terms = None

    def targets(self, problem: Problem) -> Array:
        identity = np.eye(len(problem.parameters))
        if self.terms is None:
            return identity
        terms = [self.terms] if np.ndim(self.terms) == 0 else self.terms
        return identity[sorted({index for term in terms for index in _positions(term, problem.parameters)})]


class AOptimal(OnTerms):
    """The summed variance of the parameters."""

    meaning = "summed variance of the parameters"


class DOptimal(OnTerms):
    """The volume of the confidence ellipsoid. With `terms` this is Ds-optimality."""

    meaning = "log det of the information"


class EOptimal(OnTerms):
    """The largest variance of any unit-length combination of the parameters."""

    meaning = "largest eigenvalue of the covariance"
    smooth = False


@dataclass(frozen=True, eq=False)
class GOptimal(Criterion):
    """The largest prediction variance over `points`, by default the candidates."""

    points: Any = None
    meaning = "largest prediction variance"
    smooth = False

    def targets(self, problem: Problem) -> Array:
        gradient = problem.gradient(self.points)
        return gradient.reshape(len(gradient), -1, gradient.shape[-1])


@dataclass(frozen=True, eq=False)
class IOptimal(Criterion):
    """The mean prediction variance over `points`, by default the candidates."""

    points: Any = None
    weights: ArrayLike | None = None
    meaning = "mean prediction variance"

    def targets(self, problem: Problem) -> Array:
        gradient = problem.gradient(self.points)
        check_order(self.weights, problem.candidates if self.points is None else self.points, "weights")
        weights = per_row(1 if self.weights is None else self.weights, gradient.shape[1], "weights")
        total = positive(weights, "weights", or_zero=True).sum() or 1
        return (gradient * np.sqrt(weights / total)[:, None, None]).reshape(len(gradient), -1, gradient.shape[-1])


@dataclass(frozen=True, eq=False)
class LOptimal(Criterion):
    """The summed variance of linear targets: a matrix with one a row, or a list of {term: coefficient}."""

    matrix: Any
    meaning = "summed variance of the targets"

    def targets(self, problem: Problem) -> Array:
        rows = self.matrix.to_dict("records") if hasattr(self.matrix, "columns") else self.matrix
        if isinstance(rows, Sequence) and all(isinstance(row, Mapping) for row in rows):
            return np.array([COptimal(row).targets(problem)[0] for row in rows])
        return np.atleast_2d(finite(rows, "the criterion's matrix"))


@dataclass(frozen=True, eq=False)
class COptimal(Criterion):
    """The variance of one linear target: a vector, or {term: coefficient}."""

    vector: ArrayLike | Mapping[str, float]
    meaning = "variance of the target"

    def targets(self, problem: Problem) -> Array:
        if not hasattr(self.vector, "items"):
            return finite(self.vector, "the criterion's vector", ndim=1)[None]
        row = np.zeros((1, len(problem.parameters)))
        for term, coefficient in self.vector.items():
            row[0, _positions(term, problem.parameters)] = finite(coefficient, f"the coefficient of {term}", ndim=0)
        return row


class CustomCriterion(Criterion, ABC):
    """A size of the targets' covariance, defined by the user.

    The size must double when the covariance does, grow with it, and have a reciprocal that is concave in the
    information. Every convex size with the first two properties has the third.
    """

    @abstractmethod
    def size(self, covariance: Array) -> float: ...

    @abstractmethod
    def gradient(self, covariance: Array) -> Array:
        """The derivative of `size` with respect to each entry of the covariance."""

    def expression(self, covariance: Any) -> Any:
        """`size` as a convex cvxpy expression. Only the cvxpy model needs it."""
        raise InputError(f"{type(self).__name__} has no cvxpy form. Define `expression`; only relaxed solves need it.")


@dataclass(frozen=True, eq=False)
class WorstCase(Criterion):
    """The least efficiency over the response's parameter draws, each against the best relaxed design for it."""

    criterion: Criterion | str = "D"
    meaning = "worst-case efficiency"
    smooth = False


@dataclass(frozen=True, eq=False)
class Weighted(Criterion):
    """A weighted mean of criteria, each divided by its own best relaxed value so that units do not matter."""

    criteria: Sequence[Criterion | str]
    weights: ArrayLike = 1.0
    meaning = "weighted harmonic mean of the efficiencies"


LETTERS = {"A": AOptimal, "D": DOptimal, "E": EOptimal, "G": GOptimal, "I": IOptimal}
NEED_ARGUMENTS = {"C": "COptimal(vector)", "L": "LOptimal(matrix)", "DS": "DOptimal(terms)"}


def as_criterion(criterion: Criterion | str) -> Criterion:
    if isinstance(criterion, Criterion):
        return criterion
    letter = str(criterion).strip().upper()
    if letter in NEED_ARGUMENTS:
        raise InputError(f"criterion {criterion!r} needs to know its targets. Use {NEED_ARGUMENTS[letter]}.")
    if letter not in LETTERS:
        raise unknown("criterion", criterion, LETTERS)
    return LETTERS[letter]()


def _positions(term: object, names: Sequence[str]) -> list[int]:
    """The parameter with this name or number, or all the contrasts of a categorical factor."""
    if isinstance(term, int | np.integer) and 0 <= term < len(names):
        return [int(term)]
    wanted, known = str(term).replace(" ", ""), [name.replace(" ", "") for name in names]
    if wanted in known:
        return [known.index(wanted)]
    contrasts = [index for index, name in enumerate(known) if name.startswith(f"{wanted}[") and "]:" not in name]
    if not contrasts:
        raise unknown("term", term, names)
    return contrasts
