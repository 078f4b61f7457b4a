"""The alias matrix: how far each term that the model leaves out would bias each estimate."""

from __future__ import annotations

import numpy as np
import pandas as pd

from budgetdoe.analysis.power import coded_effects
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.posterior import Span
from budgetdoe.problem.aliasing import lacking
from budgetdoe.problem.design import Design
from budgetdoe.problem.formulas import Formula
from budgetdoe.problem.terms import Terms

MAX_DEFAULT_TERMS = 20  # main effects, beyond which their interactions are worked out only on request


def alias_matrix(design: Design, terms: str | None) -> pd.DataFrame:
    """A row for each coded effect and a column for each coded term left out, averaged over any draws.

    By default those are the response's potential terms, or else the interactions of two of its main effects.
    """
    problem = design.problem
    regressors = problem.regressors
    model = regressors.formulas.get("")
    has_formula = model is not None and not regressors.only_information
    if terms is not None and not has_formula:
        raise InputError("aliases are worked out for one response with a formula. Diagnose each response by itself.")
    left_out = np.isin(regressors.names, regressors.potential)
    rows = np.array([design.all_rows(draw) for draw in range(len(design.rows))])
    names = list(regressors.potential)
    columns = rows[..., left_out]
    if model is not None and has_formula and (text := terms or ("" if names else _interactions(model))):
        names, columns = _weighted_columns(design, model, Formula(text).terms(model.candidates), rows)
    if not names:
        return pd.DataFrame(index=pd.Index(problem.parameters))
    effects = np.pad(coded_effects(problem), ((0, 0), (0, (~left_out).sum() - len(problem.parameters))))
    biases = []
    for fitted, omitted in zip(rows[..., ~left_out], columns, strict=True):
        span = Span(fitted)
        bias = effects @ span.whitening @ np.linalg.lstsq(fitted @ span.whitening, omitted)[0]
        biases.append(np.where(span.determines(effects)[:, None], bias, np.nan))
    return pd.DataFrame(np.mean(biases, axis=0).round(12) + 0, problem.parameters, names)


def _interactions(model: Terms) -> str:
    """A formula of the model's main effects and their pairs, if they are few."""
    mains = [term[0] for term in model.products if len(term) == 1 and len(term[0].variables) == 1]
    first = {factor.variables[0]: factor for factor in reversed(mains)}  # x, and not its square as well
    factors = [factor for factor in mains if first[factor.variables[0]] is factor]
    if len(factors) < 2 or sum(len(factor.names) for factor in factors) > MAX_DEFAULT_TERMS:
        return ""
    words = [f"`{factor.label}`" if factor.label in factor.variables else factor.label for factor in factors]
    return f"({' + '.join(words)})**2"


def _weighted_columns(design: Design, model: Terms, terms: Terms, rows: Array) -> tuple[list[str], Array]:
    """The terms that the model lacks, at every row, with the weight that the row gives the model's own terms."""
    problem = design.problem
    kept = lacking(terms, [model])
    tables = [problem.completed] if problem.completed is not None and len(problem.completed) else []
    tables.append(problem.table.iloc[np.flatnonzero(design.counts)])
    own = np.vstack([model.matrix(table) for table in tables])
    first = rows.shape[1] - len(own)  # after the priors
    weights = (rows[:, first:, : own.shape[1]] * own).sum(axis=2) / np.maximum((own**2).sum(axis=1), 1e-300)
    columns = weights[..., None] * np.vstack([terms.coded(table)[:, kept] for table in tables])
    return [terms.names[index] for index in kept], np.pad(columns, ((0, 0), (first, 0), (0, 0)))
