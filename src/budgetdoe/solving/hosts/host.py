"""A host model as arrays, and the best checked answer to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.backends.units import admits
from budgetdoe.compiled.certify import violations
from budgetdoe.compiled.incumbent import GAP_MARGIN
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.formulations.rows import members
from budgetdoe.inputs import Array
from budgetdoe.solving.preparing import prepare

CANCELLING = 1e-3  # an objective near zero has its gap measured against this share of the size of its terms


@dataclass(frozen=True, eq=False)
class Part:
    """A design in a host: its problem under its own constraints alone, and the columns of its variables."""

    compiled: CompiledProblem
    counts: Array
    used: Array
    variance: int

    @classmethod
    def within(cls, form: MatrixForm, compiled: CompiledProblem, counts: Array, used: Array, variance: int) -> Part:
        """Its runs are whole if the model's variables are, whatever the part was built for."""
        if (integer := bool(form.integer[counts].all())) != compiled.integer:
            compiled = prepare(compiled.problem, integer=integer, limited=False, like=compiled)
        return cls(compiled, counts, used, int(variance))

    @property
    def integer(self) -> bool:
        return self.compiled.integer

    def variance_at(self, x: Array) -> float:
        """Computed from the counts. It is infinite if they leave a target undetermined."""
        return math.exp(self.compiled.criterion.rescore(x[self.counts]))


@dataclass(frozen=True, eq=False)
class Host:
    """`form` holds everything but the parts' own constraints.

    `nonlinear_objective` scores an answer on the user's own model, if that is not linear. It is infinite for one that
    breaks a cone.
    """

    form: MatrixForm
    parts: Sequence[Part]
    nonlinear_objective: Callable[[Array], float] | None = None

    @classmethod
    def of(
        cls, form: MatrixForm, parts: Sequence[Part], nonlinear_objective: Callable[[Array], float] | None = None
    ) -> Host:
        """With what is known of each variance: it is not negative, and has a usual size."""
        for part in parts:
            usual = math.exp(part.compiled.criterion.typical_loss())
            form = form.changed_at(part.variance, least=max(form.least[part.variance], 0), units=usual)
        return cls(form, parts, nonlinear_objective)

    @property
    def variances(self) -> Array:
        return np.array([part.variance for part in self.parts], dtype=int)

    @property
    def spending(self) -> Array:
        """The objective's costs on everything but the variances."""
        return self.form.changed_at(self.variances, costs=0).costs

    @property
    def minimises_one_variance(self) -> bool:
        """Whether the host's objective is just the criterion of its only design."""
        return len(self.parts) == 1 and self.form.costs[self.parts[0].variance] > 0 and not self.spending.any()


class Standing:
    """The best answer that has passed every check, and the best bound."""

    def __init__(self, host: Host, gap: float) -> None:
        self.host = host
        self.gap = gap
        self.x: Array | None = None
        self.objective = math.inf
        self.bound = -math.inf
        self._scale = 0.0  # of the objective, for the gap

    def offer(self, x: Array) -> bool:
        """Whether `x` is feasible once its variances and indicators are computed from its counts. Kept if better."""
        form = self.host.form
        x = form.rounded(x[: form.width])
        for part in self.host.parts:
            x[part.variance] = part.variance_at(x)
            x[part.used] = members(part.compiled.problem.constraint_set) @ x[part.counts] > 0
            if x[part.variance] == math.inf or violations(part.compiled, x[part.counts]):
                return False
        form.raise_heights(x)
        objective = (self.host.nonlinear_objective or form.objective)(x) if admits(form, x) else math.inf
        if not objective < math.inf:
            return False
        if objective < self.objective:
            self.x = x
            self.objective = objective
            self._scale = max(abs(self.objective), CANCELLING * float(np.abs(form.costs) @ np.abs(x)))
        return True

    def prove(self, bound: float) -> None:
        self.bound = max(self.bound, bound)

    @property
    def cutoff(self) -> float:
        """An answer matters only if its objective is below this."""
        return self.objective - GAP_MARGIN * self.gap * self._scale

    @property
    def closed(self) -> bool:
        return self.x is not None and self.bound >= self.objective - self.gap * self._scale

    @property
    def gap_left(self) -> float:
        if self.x is None or not self._scale:
            return 0.0 if self.closed else math.inf
        return max(self.objective - self.bound, 0) / self._scale

    def progress(self) -> tuple[float, float]:
        """The value of the first design, or else the objective, and one less the gap."""
        if self.x is None or not self.host.parts:
            return math.nan if self.x is None else self.objective, max(1 - self.gap_left, 0)
        part = self.host.parts[0]
        return part.compiled.problem.resolved.value(math.log(self.x[part.variance]))[0], max(1 - self.gap_left, 0)
