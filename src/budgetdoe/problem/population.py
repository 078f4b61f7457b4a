"""Population models: each subject has its own parameters, and a run is one subject sampled on a schedule.

The model is linearised in the random effects (the first-order approximation). A subject's samples then have the
covariance V = Σ variance × part, with a part for each random effect and each kind of error. The typical values get
the information JᵀV⁻¹J, two variances get tr(V⁻¹ part V⁻¹ part′) / 2, and the two blocks are independent.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, as_names, check_size, number, unknown, whole
from budgetdoe.problem.information import from_information
from budgetdoe.problem.regressors import Linearise, Regressors
from budgetdoe.problem.responses import as_response
from budgetdoe.problem.sets import Members


@dataclass(frozen=True, eq=False)
class Population:
    """A model of one sample, whose parameters vary between subjects. All the variances are parameters too.

    The candidates are schedules: `Sets` of times, or a table with columns such as t_1 and t_2.

    Args:
        response: The mean of one sample: a `Nonlinear` model, with one guess or draws, or a formula.
        variances: Of the independent random effects, by parameter. A subject's parameter is the typical one times
            exp(effect).
        additive: A sample's error has the variance `additive` + `proportional` × mean².
        proportional: See `additive`.
        normal: The parameters to which the effect is added instead, as it is to all those of a formula.
        subjects: How many subjects a run stands for. With `RunCount(1)` they all follow one schedule.

    Examples:
        >>> decay = bd.Nonlinear("peak * exp(-rate * t)", {"peak": 10, "rate": 0.5})
        >>> subjects = bd.Population(decay, {"rate": 0.1}, additive=0.25)
        >>> problem = bd.Problem(bd.Sets(2, t=[0, 2, 8]), subjects, constraints=[bd.RunCount(20)])
        >>> problem.parameters
        ('peak', 'rate', 'variance[rate]', 'variance[additive]')
        >>> bd.solve(problem).runs
           t_1  t_2  count
        0    0    2     20
    """

    response: object
    variances: Mapping[str, float]
    _: KW_ONLY
    additive: float = 0.0
    proportional: float = 0.0
    normal: str | Sequence[str] = ()
    subjects: int = 1

    def __post_init__(self) -> None:
        as_response(self.response)
        if not hasattr(self.variances, "items"):
            raise InputError("give the variances between subjects by parameter, as in {'clearance': 0.07}.")
        variances = {
            name: number(value, f"the variance of {name!r}", above=0) for name, value in self.variances.items()
        }
        object.__setattr__(self, "variances", variances)
        if not self._errors:
            raise InputError("the samples have no error. Give an `additive` variance, a `proportional` one, or both.")
        whole(self.subjects, "subjects", at_least=1)

    @property
    def _errors(self) -> dict[str, float]:
        given = {"additive": self.additive, "proportional": self.proportional}
        return {kind: value for kind, value in given.items() if number(value, f"the {kind} variance", at_least=0)}

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        members = Members.of(candidates, "t_1 and t_2 for two samples")
        samples = members.stacked(candidates)[0]
        model = as_response(self.response).bind(samples)
        found = model(samples.iloc[:1])
        has_mean = found.linear or found.mean is not None
        if not has_mean or found.gradient.shape[2] > 1 or found.nuisance_sd or found.has_known_noise.any():
            raise InputError("a Population takes one measured response. Give a Nonlinear model or a formula.")
        if found.linear and self.proportional:
            raise InputError("a proportional error needs a guess of the mean. Write the response as Nonlinear.")
        for name in {*self.variances, *as_names(self.normal)} - set(found.names):
            raise unknown("parameter", name, found.names)
        return partial(self._linearise, members, model)

    def _linearise(self, members: Members, model: Linearise, table: pd.DataFrame) -> Regressors:
        samples, filled = members.stacked(table)
        found = model(samples)
        variances = {**self.variances, **self._errors}
        size = len(found.names)
        shape = (len(found.gradient), *filled.shape)  # draws, runs, samples
        check_size(math.prod(shape), members.size * len(variances), "the samples' covariances", "Use fewer of them")
        slopes = np.zeros((*shape, size))
        slopes[:, filled] = found.gradient[:, :, 0]
        parts = self._parts(found, slopes, filled)
        covariance = np.tensordot(list(variances.values()), parts, 1) + _diagonal(~filled)  # a blank measures nothing
        try:
            whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        except np.linalg.LinAlgError:
            raise InputError(
                "a sample has no error where the mean is 0, and so would tell everything. "
                "Add an `additive` variance, or keep the samples away from such times."
            ) from None
        slopes = whitening @ slopes
        parts = np.moveaxis(whitening @ parts @ whitening.swapaxes(2, 3), 0, 2).reshape(*shape[:2], len(parts), -1)
        information = np.zeros((*shape[:2], size + len(variances), size + len(variances)))
        information[..., :size, :size] = slopes.swapaxes(2, 3) @ slopes
        information[..., size:, size:] = parts @ parts.swapaxes(2, 3) / 2
        names = [*found.names, *(f"variance[{name}]" for name in variances)]
        labels = tuple(f"{(*found.labels, 'y')[0]}_{number}" for number in range(1, members.size + 1))
        return replace(from_information(self.subjects * information, names), labels=labels)

    def _parts(self, found: Regressors, slopes: Array, filled: Array) -> Array:
        """What a unit of each variance adds to the covariance of a subject's samples."""
        parts = []
        for name in self.variances:
            place = found.names.index(name)
            shift = slopes[..., place]
            if found.guess is not None and name not in as_names(self.normal):
                shift = shift * found.guess[:, place, None, None]
            parts.append(shift[..., None] * shift[..., None, :])
        for kind in self._errors:
            squares = np.zeros(slopes.shape[:3])
            squares[:, filled] = 1 if kind == "additive" or found.mean is None else found.mean[:, :, 0] ** 2
            parts.append(_diagonal(squares))
        return np.array(parts)


def _diagonal(values: Array) -> Array:
    return values[..., None] * np.eye(values.shape[-1])
