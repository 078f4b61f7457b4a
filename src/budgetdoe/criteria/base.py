"""What every criterion declares: linear targets, and a size for their covariance."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from budgetdoe.criteria.combined import CombinedCriterion
from budgetdoe.criteria.single import CompiledCriterion, Frame, SingleCriterion
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, number, unknown

Terms = Sequence[str | int] | str | None
AgainstBest = Callable[[CompiledCriterion], CompiledCriterion]  # shifts a loss so that the best relaxed design has 0


class Model(Protocol):
    """What a criterion may ask of a problem."""

    @property
    def candidates(self) -> Any: ...

    @property
    def parameters(self) -> tuple[str, ...]: ...

    @property
    def rows(self) -> Array: ...

    def gradient(self, points: Any = None) -> Array: ...


@dataclass(frozen=True, eq=False)
class ResolvedCriterion:
    """A criterion checked against a problem. It has either `targets`, or `parts` and their `weights`."""

    criterion: Criterion
    targets: Array | None = None  # draws, targets, parameters with nuisance
    parts: tuple[ResolvedCriterion, ...] = ()
    weights: tuple[float, ...] = ()

    def all_targets(self) -> list[Array]:
        if self.targets is not None:
            return [self.targets]
        return [targets for part in self.parts for targets in part.all_targets()]

    def compile(self, frames: Sequence[Frame], against_best: AgainstBest) -> CompiledCriterion:
        return self.criterion.compile(self, frames, against_best)

    def value(self, loss: float) -> tuple[float, float]:
        """`Design.value` at a loss, and its derivative with respect to the loss."""
        return self.criterion.value(self, loss)

    def loss(self, value: object) -> float:
        """The loss that a `Design.value` stands for."""
        return self.criterion.loss(self, value)


class Criterion:
    """Base of all criteria. To write one, subclass `CustomCriterion`."""

    meaning: ClassVar[str] = "criterion value"
    smooth: ClassVar[bool] = True

    def targets(self, problem: Model) -> Array:
        """The combinations of the parameters that matter, one a row. A leading axis may run over the draws."""
        return np.eye(len(problem.parameters))

    def resolve(self, problem: Model) -> ResolvedCriterion:
        targets = finite(self.targets(problem), "the criterion's targets")
        parameters = len(problem.parameters)
        if targets.ndim < 2 or not targets.any():
            raise InputError("the criterion has no target. Name a term, or give a non-zero coefficient or weight.")
        if targets.shape[-1] != parameters:
            raise InputError(
                f"the criterion's targets have {targets.shape[-1]} entries. Give one for all {parameters} parameters."
            )
        if nuisance := problem.rows.shape[-1] - parameters:
            targets = np.concatenate([targets, np.zeros((*targets.shape[:-1], nuisance))], axis=-1)
        return ResolvedCriterion(self, np.broadcast_to(targets, (len(problem.rows), *targets.shape[-2:])))

    def single(self, frame: Frame, targets: Array) -> SingleCriterion:
        """The criterion for one draw of the parameters."""
        raise InputError(f"{type(self).__name__} does not say how to size a covariance. Subclass CustomCriterion.")

    def compile(
        self, resolved: ResolvedCriterion, frames: Sequence[Frame], against_best: AgainstBest
    ) -> CompiledCriterion:
        """The mean over the draws."""
        assert resolved.targets is not None
        draws = [self.single(frame, targets) for frame, targets in zip(frames, resolved.targets, strict=True)]
        if len(draws) == 1:
            return draws[0]
        return CombinedCriterion(draws, np.full(len(draws), 1 / len(draws)), draws[0].power)

    def value(self, resolved: ResolvedCriterion, loss: float) -> tuple[float, float]:
        return math.exp(loss), math.exp(loss)

    def loss(self, resolved: ResolvedCriterion, value: object) -> float:
        return math.log(number(value, "the required value", above=0))


@dataclass(frozen=True, eq=False)
class OnTerms(Criterion):
    """A criterion on all the parameters, or on those named or numbered in `terms`."""

    terms: Terms = None

    def targets(self, problem: Model) -> Array:
        identity = np.eye(len(problem.parameters))
        if self.terms is None:
            return identity
        terms = [self.terms] if np.ndim(self.terms) == 0 else self.terms
        return identity[sorted({index for term in terms for index in _positions(term, problem.parameters)})]


def target_of(vector: Any, problem: Model) -> Array:
    """One linear target, from a vector or from {term: coefficient}."""
    if not hasattr(vector, "items"):
        return finite(vector, "the criterion's vector", ndim=1)
    row = np.zeros(len(problem.parameters))
    for term, coefficient in vector.items():
        row[_positions(term, problem.parameters)] = finite(coefficient, f"the coefficient of {term}", ndim=0)
    return row


def linear_targets(matrix: Any, problem: Model) -> Array:
    """Several, from a matrix with one a row, a table, or a list of {term: coefficient}."""
    rows = matrix.to_dict("records") if hasattr(matrix, "columns") else matrix
    if isinstance(rows, Sequence) and all(isinstance(row, Mapping) for row in rows):
        return np.array([target_of(row, problem) for row in rows])
    return np.atleast_2d(finite(rows, "the criterion's matrix"))


def _positions(term: object, names: Sequence[str]) -> list[int]:
    """The parameter with this name or number, or all the contrasts of a categorical factor."""
    if isinstance(term, int | np.integer) and 0 <= term < len(names):
        return [int(term)]
    wanted = str(term).replace(" ", "")
    known = [name.replace(" ", "") for name in names]
    if wanted in known:
        return [known.index(wanted)]
    contrasts = [index for index, name in enumerate(known) if name.startswith(f"{wanted}[") and "]:" not in name]
    if not contrasts:
        raise unknown("term", term, names)
    return contrasts
