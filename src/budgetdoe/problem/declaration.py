"""The problem that a user declares, checked once at the door."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.criteria.base import Criterion, ResolvedCriterion
from budgetdoe.criteria.efficiencies import resolve_for_efficiency
from budgetdoe.criteria.letters import as_criterion
from budgetdoe.errors import InputError
from budgetdoe.inputs import MAX_PARAMETERS, Array, column, finite
from budgetdoe.posterior import Prior
from budgetdoe.problem.constraint_set import ConstraintSet, compile_constraints
from budgetdoe.problem.constraints import Constraint
from budgetdoe.problem.information import Information
from budgetdoe.problem.linear import Runs
from budgetdoe.problem.noise import Noise, over_noise
from budgetdoe.problem.regressors import BoundResponse, Linearise, Regressors
from budgetdoe.problem.spacing import MinDistance

MAX_COPIED = 2_000_000  # numbers; a larger matrix is shared with the caller, and checked for changes instead


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Which runs are possible, what they measure, what should be learnt, and under which limits.

    A problem is immutable, and is checked when it is declared. `dataclasses.replace` makes a variant.

    Args:
        candidates: A table or a `Region`, with a `response`. Or a matrix with a row of regressors for each run, or an
            `Information`.
        response: What a run measures: a formula, a function from a table to its regressors, `Nonlinear`, `GLM` or
            another response. Without one, the columns are the regressors.
        criterion: "A", "D", "E", "G", "I" or a criterion object. By default it is D with a response, since that design
            does not depend on the factors' units or origins, and A without.
        constraints: The limits. None is implicit: runs may repeat, and something must limit their number.
        prior: A `Prior` or a covariance matrix. By default nothing is known.
        completed: Past runs in the candidates' form, on or off the list. They add information, and no constraint counts
            them.
        noise_sd: The standard deviation of a run's error: a number, one for each candidate, or a column's name. With a
            vector, each completed run must repeat a candidate.
        noise_covariance: For errors that go together: a matrix over the candidates, a `Kernel`, or a function of a
            table. `noise_sd` multiplies those errors.

    Examples:
        >>> table = bd.grid(dose=[0, 2]).eval("cost = 10 + 5 * dose")
        >>> problem = bd.Problem(table, "dose", constraints=[bd.Budget("cost", 200)])
        >>> problem.parameters
        ('Intercept', 'dose')
        >>> problem.table
           dose  cost
        0     0    10
        1     2    20
    """

    candidates: Any
    response: Any = None
    _: KW_ONLY
    criterion: Criterion | str | None = None
    constraints: Sequence[Constraint] = ()
    prior: Prior | ArrayLike | None = None
    completed: Any = None
    noise_sd: ArrayLike = 1.0
    noise_covariance: ArrayLike | Callable[[pd.DataFrame], ArrayLike] | None = None

    regressors: Regressors = field(init=False)
    rows: Array = field(init=False)  # the regressors over their noise, as (draws, candidates, outputs, parameters)
    known: Array = field(init=False)  # the prior and the completed runs as such rows: (draws, rows, parameters)
    noise: Noise = field(init=False)
    constraint_set: ConstraintSet = field(init=False)
    resolved: ResolvedCriterion = field(init=False)
    floors: dict[str, ResolvedCriterion] = field(init=False)  # the criterion of each MinEfficiency
    _linearise: Linearise | None = field(init=False)
    _checksum: str = field(init=False)

    def __post_init__(self) -> None:
        keep = self.__dict__.update
        default = "A" if self.response is None else "D"
        constraints = self.constraints if isinstance(self.constraints, Iterable) else [self.constraints]
        keep(criterion=as_criterion(default if self.criterion is None else self.criterion), _linearise=None)
        keep(candidates=_own(self.candidates, "candidates"), constraints=tuple(constraints))
        if self.completed is not None:
            keep(completed=_own(self.completed, "completed", may_be_empty=True))
        if isinstance(self.candidates, Information):  # its own response, on a table that only numbers the candidates
            if self.response is not None:
                raise InputError("Information takes the place of a response. Pass a table with it, or it alone.")
            keep(response=self.candidates, candidates=pd.DataFrame({"candidate": range(len(self.candidates))}))
        if hasattr(self.candidates, "listed"):
            keep(candidates=self.candidates.suited_to(self))
        if self.response is not None:
            from budgetdoe.problem.responses import as_response

            if isinstance(self.candidates, np.ndarray):
                raise InputError("a response needs a table with named columns. Pass a DataFrame, or no response.")
            keep(_linearise=as_response(self.response).bind(self.table))
        self._define_rows()
        keep(resolved=as_criterion(self.criterion or default).resolve(self), _checksum=_checksum(self.candidates))
        required = self.constraint_set.efficiencies
        keep(floors={name: resolve_for_efficiency(floor.criterion, self) for name, floor in required.items()})
        if (self.floors or self.resolved.parts) and self.constraint_set.indicator_count:
            raise InputError(
                "efficiencies are measured against a relaxed design, which constraints on `runs.any` do not have. "
                "Use one plain criterion with them, or LOptimal for a weighted sum of variances."
            )
        if hasattr(self.candidates, "listed"):
            self.candidates.check(self)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The candidates as a table. The columns of a matrix are called x0, x1, ..."""
        if isinstance(self.candidates, np.ndarray):
            return pd.DataFrame(self.candidates, columns=self.parameters, copy=False)
        return self.candidates if isinstance(self.candidates, pd.DataFrame) else self.candidates.listed()

    @property
    def candidate_count(self) -> int:
        return self.rows.shape[1]

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters' names, without nuisance effects."""
        return self.regressors.parameters

    @property
    def spacings(self) -> list[MinDistance]:
        """The constraints between pairs of runs."""
        return [constraint for constraint in self.constraints if isinstance(constraint, MinDistance)]

    @property
    def untied_constraints(self) -> list[Constraint]:
        return [constraint for constraint in self.constraints if not isinstance(constraint, MinDistance)]

    @property
    def ties_runs(self) -> bool:
        """Whether a run's worth, or whether it is allowed, depends on how near it is to the others."""
        return self.noise_covariance is not None or bool(self.spacings)

    @property
    def bound_response(self) -> BoundResponse | None:
        """The response for a problem with other candidates and the same parameters."""
        return self._linearise and BoundResponse(self.response, self._linearise)

    def gradient(self, points: Any = None) -> Array:
        """How the mean moves with each parameter. For a linear model these are the regressors.

        Args:
            points: Runs in the candidates' form. By default, the candidates.

        Returns:
            An array of shape (draws, points, outputs, parameters).

        Examples:
            >>> bd.Problem({"x": [0, 1, 2]}, "x + x**2").gradient({"x": [3]}).tolist()
            [[[[1.0, 3.0, 9.0]]]]
        """
        found = self.regressors if points is None else self._regressors(_own(points, "points"), "points")
        return found.gradient[..., : len(self.parameters)]

    def prior_rows(self, regressors: Regressors) -> Array:
        """The prior as observations of unit noise, then one for each nuisance effect of `regressors`."""
        root = np.empty((0, len(self.parameters)))
        if self.prior is not None:
            root = (self.prior if isinstance(self.prior, Prior) else Prior(covariance=self.prior)).root(root.shape[1])
        if nuisance := regressors.nuisance_sd:
            effects = np.eye(len(regressors.names))[-len(nuisance) :] / np.array(nuisance)[:, None]
            root = np.vstack([np.pad(root, ((0, 0), (0, len(nuisance)))), effects])
        return root

    def check_unchanged(self) -> None:
        if self._checksum != _checksum(self.candidates):
            raise InputError("the candidates' matrix has changed since the problem was declared. Declare it again.")

    def __repr__(self) -> str:
        return (
            f"<Problem: {self.candidate_count:,} candidates, {len(self.parameters)} parameters, "
            f"{type(self.criterion).__name__}, {len(self.constraints)} constraints>"
        )

    def _regressors(self, runs: Any, name: str) -> Regressors:
        if isinstance(runs, Information):
            draws, _, _, size = runs.regressors.gradient.shape
            if size != len(self.regressors.names) or draws not in (1, len(self.regressors.gradient)):
                raise InputError(
                    f"{name} has {size} parameters and {draws} draws. Give as many as the candidates have."
                )
            return runs.regressors
        is_table = isinstance(runs, pd.DataFrame)
        if self._linearise:
            if not is_table:
                raise InputError(f"{name} must be a table with the candidates' columns. Pass a DataFrame or a dict.")
            return self._linearise(runs)
        if not is_table:
            names = tuple(f"x{index}" for index in range(runs.shape[1]))
            matrix = runs
        else:
            # Without a response, every column but the noise is a regressor.
            noise = self.noise_sd if isinstance(self.noise_sd, str) else None
            wanted = [label for label in (runs if name == "candidates" else self.table).columns if label != noise]
            names = tuple(map(str, wanted))
            matrix = np.column_stack([finite(column(runs, label), f"column {label!r} of {name}") for label in wanted])
        if name != "candidates" and len(names) != len(self.parameters):
            raise InputError(f"{name} has {len(names)} columns. Give one for all {len(self.parameters)} parameters.")
        return Regressors(names, matrix[None, :, None, :], linear=True)

    def _define_rows(self) -> None:
        """The regressors, the constraints, and the rows of the candidates and of what is known."""
        keep = self.__dict__.update
        listed = self.candidates if isinstance(self.candidates, np.ndarray) else self.table
        regressors = self._regressors(listed, "candidates")
        if not 0 < len(regressors.names) <= MAX_PARAMETERS:
            raise InputError(f"the model has {len(regressors.names):,} parameters. Use 1 to {MAX_PARAMETERS:,}.")
        keep(regressors=regressors, noise=Noise(self.noise_sd, self.noise_covariance, listed, regressors))
        noise_sd = self.noise.sd_of(listed, regressors)
        past = None
        if self.completed is not None and len(self.completed):
            past = self._regressors(self.completed, "completed")
            if np.isnan(past.gradient).any():
                raise InputError(
                    "the completed runs do not say which block each was in. Give them the block columns too."
                )
            past_sd = self.noise.sd_of(self.completed, past)
        errors = self.noise.errors(self.completed, past)
        constraints: Sequence[Constraint] = [*self.constraints, errors] if errors else self.constraints
        keep(constraint_set=compile_constraints(constraints, Runs(len(listed), lambda: self.table, listed)))
        if errors:
            repeats = self.constraint_set.box.upper.max()
            keep(regressors=errors.added_to(regressors, noise_sd, slice(len(listed)), repeats))
            past = past and errors.added_to(past, past_sd, slice(len(listed), None), repeats)
        keep(rows=over_noise(self.regressors, noise_sd))
        draws, _, _, size = self.rows.shape
        prior = self.prior_rows(self.regressors)
        keep(known=np.broadcast_to(prior, (draws, *prior.shape)))
        if past:
            made = over_noise(past, past_sd).reshape(len(past.gradient), -1, size)
            keep(known=np.concatenate([self.known, np.broadcast_to(made, (draws, *made.shape[1:]))], axis=1))


def as_problem(problem: object) -> Problem:
    if not isinstance(problem, Problem):
        raise InputError(f"expected a Problem, not a {type(problem).__name__}. Declare one with budgetdoe.Problem.")
    return problem


def _checksum(runs: Any) -> str:
    """Products of neighbours, which change with the order of the rows too. Rounded, as sums differ by machine."""
    if not isinstance(runs, np.ndarray) or runs.size <= MAX_COPIED:
        return ""
    with np.errstate(all="ignore"):
        return f"{runs.ravel()[1:] @ runs.ravel()[:-1]:.9e}"


def _own(runs: Any, name: str, *, may_be_empty: bool = False) -> Any:
    """A private copy of a table or a matrix. A region is immutable already, as is an `Information`."""
    if hasattr(runs, "listed") or isinstance(runs, Information):
        return runs
    is_records = isinstance(runs, list) and runs and isinstance(runs[0], Mapping)
    if is_records or isinstance(runs, Mapping | pd.DataFrame | pd.Series):
        one_row = isinstance(runs, Mapping) and not any(np.ndim(value) for value in runs.values())
        try:
            runs = pd.DataFrame([runs] if one_row else runs).copy()
        except ValueError as error:
            raise InputError(f"{name} is not a table ({error}). Give every column the same length.") from None
        if runs.columns.has_duplicates:
            repeated = runs.columns[runs.columns.duplicated()][0]
            raise InputError(f"{name} has two columns called {repeated!r}. Rename one.")
    else:
        runs = finite(runs.toarray() if hasattr(runs, "toarray") else runs, name)
        runs = finite(runs, name, ndim=2) if runs.ndim != 2 and runs.size else runs
        runs = np.array(runs, order="C", copy=True if runs.size <= MAX_COPIED else None).view()
        runs.flags.writeable = False
    if not runs.size and not may_be_empty:
        raise InputError(f"{name} has no {'columns' if len(runs) else 'rows'}. Give at least one.")
    return runs
