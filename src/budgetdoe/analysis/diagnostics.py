"""How good is this design? Its standard errors, power, correlations and efficiencies."""

from __future__ import annotations

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.analysis.degrees_of_freedom import degrees_of_freedom
from budgetdoe.analysis.terms import per_term
from budgetdoe.criteria.base import Criterion
from budgetdoe.errors import InputError, NotEstimable
from budgetdoe.inputs import Array, as_counts, number
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import SHOWN_ROWS, Design, as_design
from budgetdoe.problem.relisting import pinned, relisted
from budgetdoe.solving.preparing import prepare
from budgetdoe.solving.routes import evaluate

SHOWN_TERMS = 12  # up to which the whole correlation matrix is printed


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """`terms` has each parameter's standard error, degrees of freedom and power. `efficiencies` are lower bounds."""

    terms: pd.DataFrame
    correlation: pd.DataFrame
    efficiencies: pd.Series
    alpha: float

    def _sections(self) -> dict[str, pd.DataFrame]:
        sections = {f"Estimates, and the power of a two-sided test at {100 * self.alpha:g}%": self.terms}
        if len(self.efficiencies):  # rounded down, as they are guarantees
            bounds = np.floor(self.efficiencies.to_frame("at least").T * 1e4 + 1e-3) / 1e4
            sections["Efficiency against the best relaxed design under the same constraints"] = bounds
        if len(self.terms) <= SHOWN_TERMS:
            return sections | {"Correlation of the estimates": self.correlation.round(2) + 0}
        first, second = np.triu_indices(len(self.terms), 1)
        values = self.correlation.to_numpy()[first, second]
        kept = np.argsort(-np.abs(values), kind="stable")[:SHOWN_TERMS]
        pairs = {"with": self.terms.index[second[kept]], "correlation": values[kept].round(2) + 0}
        strongest = pd.DataFrame(pairs, self.terms.index[first[kept]])
        return sections | {"Strongest correlations of the estimates": strongest}

    def __str__(self) -> str:
        return "\n\n".join(f"{title}\n{table.to_string(**_STYLE)}" for title, table in self._sections().items())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = (f"<p>{html.escape(title)}</p>{table.to_html(**_STYLE)}" for title, table in self._sections().items())
        return f'<div class="tex2jax_ignore">{"".join(parts)}</div>'


_STYLE: dict[str, Any] = {"max_rows": SHOWN_ROWS, "float_format": "{:.4g}".format, "na_rep": "-"}


def diagnose(
    design: Design,
    *,
    effects: Mapping[str, float] | ArrayLike = 1.0,
    alpha: float = 0.05,
    criteria: Sequence[Criterion | str] = ("D", "A", "I"),
) -> Diagnostics:
    """Diagnose any design, from `solve` or `evaluate`.

    Power is that of the test that a parameter is zero when it is really `effects`: a number, a vector or
    {term: size}. Over several draws of the response's parameters, variances and power are averaged.
    """
    problem, names = as_design(design).problem, pd.Index(design.problem.parameters)
    sizes = per_term(effects, problem, "effects")
    if number(alpha, "alpha", above=0) >= 1:
        raise InputError(f"alpha is a probability below 1, not {alpha:g}. Write 5% as 0.05.")
    errors = np.sqrt(design.covariance.diagonal())
    df = np.array([degrees_of_freedom(design, draw) for draw in range(len(problem.rows))])
    df[:, np.isinf(errors)] = np.nan
    by_draw = np.array([np.linalg.norm(posterior.span.whitening, axis=1) for posterior in design.posteriors])
    with np.errstate(divide="ignore", invalid="ignore"):  # what is not estimable has neither power nor correlation
        power = _power(np.abs(sizes) / by_draw[:, : len(names)], df, alpha).mean(axis=0)
        correlation = design.covariance / errors / errors[:, None]
    terms = {"standard_error": errors, "df": df.mean(axis=0), "effect": sizes, "power": power}
    asked = [criteria] if isinstance(criteria, Criterion | str) else criteria
    labels = [criterion if isinstance(criterion, str) else type(criterion).__name__ for criterion in asked]
    efficiencies = pd.Series([_efficiency(design, criterion) for criterion in asked], labels, dtype=float)
    return Diagnostics(pd.DataFrame(terms, names), pd.DataFrame(correlation, names, names), efficiencies, alpha)


def _power(shift: Array, df: Array, alpha: float) -> Array:
    """Of the two-sided t test, as the tail of its square: a noncentral F, which is precise where t is not."""
    from scipy.special import chdtri, chndtr, fdtri, ncfdtr

    df, square = np.where(df > 0, df, np.nan), shift.clip(max=1e4) ** 2
    normal = 1 - chndtr(chdtri(1, alpha), 1, square)
    missed = ncfdtr(1, df, square, fdtri(1, df, 1 - alpha))
    # With 30 standard errors to spare, the series fails only because its sum underflows.
    return np.where(df > 1e8, normal, 1 - np.where(np.isnan(missed) & (shift > 30) & (df >= 1), 0, missed))


def _under(design: Design, criterion: Criterion | str) -> Problem:
    """The design's problem with another criterion, which predicts over the region if the design came from one."""
    region = getattr(design, "region", None)
    return replace(design.problem, criterion=criterion if region is None else pinned(criterion, region))


def _efficiency(design: Design, criterion: Criterion | str) -> float:
    problem = _under(design, criterion)
    try:
        return math.nan if design.violations else evaluate(problem, design.counts).efficiency_bound
    except NotEstimable:
        return 0.0


def relative_efficiency(
    design: Design, reference: Design | ArrayLike, criterion: Criterion | str | None = None
) -> float:
    """How many copies of `reference` match the precision of `design`, if nothing else is known.

    Both are scored under the model of `design`, and by default its criterion. `reference` is a design, on any
    candidates with the same columns, or counts.
    """
    problem = other = as_design(design).problem if criterion is None else _under(as_design(design), criterion)
    if isinstance(reference, Design):
        if not reference.problem.table.equals(problem.table):
            other = _moved(problem, reference.problem.candidates)
        reference = reference.counts
    counts = as_counts(reference, other.candidate_count, "reference")
    ours, theirs = _loss(problem, design.counts), _loss(other, counts)
    if ours == theirs == math.inf:
        raise NotEstimable("neither design determines the criterion's targets. Compare them under another criterion.")
    return math.exp(theirs - ours)


def _moved(problem: Problem, candidates: object) -> Problem:
    """The same model and targets on other candidates."""
    if np.ndim(problem.noise_sd) or problem.resolved.targets is None:
        raise InputError(
            "noise given as a vector, Weighted and WorstCase are tied to one list of candidates. "
            "Put the runs of both designs on one list, and `evaluate` them there."
        )
    return relisted(problem, candidates, constraints=())


def _loss(problem: Problem, counts: Array) -> float:
    if problem.resolved.targets is not None:  # only an efficiency depends on the constraints
        problem = replace(problem, constraints=())
    try:
        return prepare(problem, integer=False, limited=False).criterion.rescore(counts)
    except NotEstimable:
        return math.inf
