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

from budgetdoe.analysis.aliases import alias_matrix
from budgetdoe.analysis.power import power_tables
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
    """`terms` has each parameter's standard error and the power of its t test, and `factors` that of the F test for
    each term with a categorical factor. `aliases` is the alias matrix. `efficiencies` are lower bounds.
    """

    terms: pd.DataFrame
    correlation: pd.DataFrame
    efficiencies: pd.Series
    alpha: float
    factors: pd.DataFrame
    aliases: pd.DataFrame

    def _sections(self) -> dict[str, pd.DataFrame]:
        coded = " of each coded effect" if "coded_error" in self.terms else ""
        sections = {f"Estimates, and the power of a two-sided test{coded} at {100 * self.alpha:g}%": self.terms}
        if len(several := self.factors[self.factors["contrasts"] > 1]):
            sections["Power of the F test for a whole factor"] = several
        if len(self.efficiencies):  # rounded down, as they are guarantees
            bounds = np.floor(self.efficiencies.to_frame("at least").T * 1e4 + 1e-3) / 1e4
            sections["Efficiency against the best relaxed design under the same constraints"] = bounds
        if len(self.terms) <= SHOWN_TERMS:
            sections["Correlation of the estimates"] = self.correlation.round(2) + 0
        else:
            pairs = self.correlation.where(~np.tri(len(self.terms), dtype=bool))
            sections["Strongest correlations of the estimates"] = _strongest(pairs, "correlation")
        if max(self.aliases.shape) > SHOWN_TERMS and self.aliases.size:
            sections["Strongest aliases with terms left out"] = _strongest(self.aliases, "bias")
        elif self.aliases.size:
            sections["Bias of each coded effect from a unit of each term left out"] = self.aliases.round(2) + 0
        return sections

    def __str__(self) -> str:
        return "\n\n".join(f"{title}\n{table.to_string(**_STYLE)}" for title, table in self._sections().items())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = (f"<p>{html.escape(title)}</p>{table.to_html(**_STYLE)}" for title, table in self._sections().items())
        return f'<div class="tex2jax_ignore">{"".join(parts)}</div>'


_STYLE: dict[str, Any] = {"max_rows": SHOWN_ROWS, "float_format": "{:.4g}".format, "na_rep": "-"}


def _strongest(matrix: pd.DataFrame, name: str) -> pd.DataFrame:
    values = matrix.to_numpy()
    kept = np.argsort(-np.abs(values), axis=None, kind="stable")[:SHOWN_TERMS]
    rows, columns = np.unravel_index(kept, values.shape)
    return pd.DataFrame({"with": matrix.columns[columns], name: values[rows, columns].round(2) + 0}, matrix.index[rows])


def diagnose(
    design: Design,
    *,
    effects: Mapping[str, Any] | ArrayLike | None = None,
    coded: bool | None = None,
    alpha: float = 0.05,
    criteria: Sequence[Criterion | str] = ("D", "A", "I"),
    aliases: str | None = None,
) -> Diagnostics:
    """Diagnose any design, from `solve` or `evaluate`.

    Over several draws of the response's parameters, variances and power are averaged.

    Args:
        design: The design.
        effects: The true effects, at which power is worked out: a number, a vector or {term: size}. A categorical
            factor may have a size for each level. By default every coded effect is 1.
        coded: Whether `effects` are for factors that run from -1 to 1, and not in the parameters' own units.
        alpha: The level of the two-sided tests.
        criteria: Those to give efficiencies for.
        aliases: A formula of the terms that the model may be missing.

    Returns:
        Tables. `terms` has each parameter's `standard_error`, `df`, `effect` and `power`, and for coded effects their
        `coded_error`. `factors` has the F test of each categorical term. `correlation` is that of the estimates,
        `aliases` is the alias matrix, and `efficiencies` are lower bounds.

    Examples:
        >>> design = bd.evaluate(bd.Problem(bd.grid(x=[-1, 0, 1]), "x + x**2"), [3, 3, 3])
        >>> bd.diagnose(design, effects=1.5).terms[["standard_error", "power"]].round(2)
                   standard_error  power
        Intercept            0.58   0.59
        x                    0.41   0.86
        x**2                 0.71   0.43
    """
    names = pd.Index(as_design(design).problem.parameters)
    if number(alpha, "alpha", above=0) >= 1:
        raise InputError(f"alpha is a probability below 1, not {alpha:g}. Write 5% as 0.05.")
    coded = bool(design.problem.regressors.formulas) and (effects is None if coded is None else coded)
    terms, factors = power_tables(design, 1.0 if effects is None else effects, alpha, coded=coded)
    errors = terms["standard_error"].to_numpy()
    with np.errstate(invalid="ignore"):  # what is not estimable has no correlation
        correlation = pd.DataFrame(design.covariance / errors / errors[:, None], names, names)
    asked = [criteria] if isinstance(criteria, Criterion | str) else criteria
    labels = [criterion if isinstance(criterion, str) else type(criterion).__name__ for criterion in asked]
    efficiencies = pd.Series([_efficiency(design, criterion) for criterion in asked], labels, dtype=float)
    return Diagnostics(terms, correlation, efficiencies, alpha, factors, alias_matrix(design, aliases))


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

    Args:
        design: The design, under whose model and noise both are scored.
        reference: A design on any candidates with the same columns, or counts.
        criterion: By default, that of `design`.

    Returns:
        The efficiency, which is above 1 if `design` is the better.

    Examples:
        >>> problem = bd.Problem(bd.grid(x=[-1, 0, 1]), "x")
        >>> ends = bd.evaluate(problem, [3, 0, 3])
        >>> round(bd.relative_efficiency(ends, [2, 2, 2]), 3)
        1.225
    """
    problem = other = as_design(design).problem if criterion is None else _under(as_design(design), criterion)
    if isinstance(reference, Design):
        if not reference.problem.table.equals(problem.table):
            other = _moved(problem, reference.problem.candidates)
        reference = reference.counts
    counts = as_counts(reference, other.candidate_count, "reference")
    ours = _loss(problem, design.counts)
    theirs = _loss(other, counts)
    if ours == theirs == math.inf:
        raise NotEstimable("neither design determines the criterion's targets. Compare them under another criterion.")
    return math.exp(theirs - ours)


def _moved(problem: Problem, candidates: object) -> Problem:
    """The same model and targets on other candidates."""
    if np.ndim(problem.noise_sd) or np.ndim(problem.noise.covariance) or problem.resolved.targets is None:
        raise InputError(
            "noise given for each candidate, Weighted and WorstCase are tied to one list of candidates. "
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
