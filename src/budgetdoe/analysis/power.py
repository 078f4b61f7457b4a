"""The power of a t test for each parameter, and of an F test for each term with a categorical factor."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.analysis.degrees_of_freedom import degrees_of_freedom
from budgetdoe.analysis.terms import per_term
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, unknown
from budgetdoe.posterior import Span
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design

NORMAL_DF = 1e8  # beyond which a t test is a z test
SURE_SHIFT = 30  # standard errors, beyond which the series for a miss fails only because its sum underflows


class Factor(NamedTuple):
    """A term with categorical factors: its parameters' places, and for each factor its columns at each level."""

    places: list[int]
    levels: list[pd.DataFrame]


def coded_effects(problem: Problem) -> Array:
    """The matrix that turns the parameters into coded effects. Those of no formula stay as they are."""
    matrix = np.eye(len(problem.parameters))
    places = {name: place for place, name in enumerate(problem.parameters)}
    for prefix, terms in problem.regressors.formulas.items():
        own = [index for index, name in enumerate(terms.names) if prefix + name in places]
        theirs = [places[prefix + terms.names[index]] for index in own]
        matrix[np.ix_(theirs, theirs)] = terms.coded_effects()[np.ix_(own, own)]
    return matrix


def power_tables(design: Design, effects: Any, alpha: float, *, coded: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each parameter, and one for each categorical term. Both are averaged over any draws."""
    problem = design.problem
    factors = dict(_factors(problem, coded))
    sizes, by_level = _sizes(effects, problem, factors)
    to_tested = coded_effects(problem) if coded else np.eye(len(sizes))
    contrasts = {label: _differences(factor) for label, factor in factors.items()}
    targets = [to_tested, *(contrasts[label] @ to_tested[factor.places] for label, factor in factors.items())]
    ends = np.cumsum([len(part) for part in targets])[:-1]
    stacked = np.pad(np.vstack(targets), ((0, 0), (0, len(problem.regressors.nuisance_sd))))
    of_terms = []
    of_factors = []
    for draw, posterior in enumerate(design.posteriors):
        estimable = posterior.span.determines(stacked)
        roots = np.split(stacked @ posterior.span.whitening, ends)
        df = np.split(np.where(estimable, degrees_of_freedom(design, draw, stacked), np.nan), ends)
        variances = np.where(estimable[: len(sizes)], (roots[0] ** 2).sum(axis=1), np.inf)
        of_terms.append([variances, df[0], _power(sizes**2 / variances, 1, df[0], alpha)])
        tests = []
        for (label, factor), root, own_df in zip(factors.items(), roots[1:], df[1:], strict=True):
            in_pairs = coded and label not in by_level and not np.ptp(sizes[factor.places])
            shift = _shift(root, factor, sizes[factor.places], in_pairs) if not np.isnan(own_df).any() else np.nan
            with np.errstate(divide="ignore"):
                error_df = 1 / np.mean(1 / own_df)
            tests.append([len(root), error_df, float(_power(np.array(shift), len(root), error_df, alpha))])
        of_factors.append(np.reshape(tests, (-1, 3)))
    variances, df, power = np.mean(of_terms, axis=0)
    columns = {"standard_error": np.sqrt(design.covariance.diagonal()), "coded_error": np.sqrt(variances)}
    terms = pd.DataFrame(columns | {"df": df, "effect": sizes, "power": power}, pd.Index(problem.parameters))
    whole = pd.DataFrame(np.mean(of_factors, axis=0), list(factors), ["contrasts", "df", "power"])
    return terms.drop(columns=[] if coded else "coded_error"), whole.astype({"contrasts": int})


def _factors(problem: Problem, coded: bool) -> Iterator[tuple[str, Factor]]:
    places = {name: place for place, name in enumerate(problem.parameters)}
    for prefix, terms in problem.regressors.formulas.items():
        for term in terms.categorical(coded=coded):
            if min(map(len, term.levels)) > 1:
                yield prefix + term.label, Factor([places[prefix + name] for name in term.names], term.levels)


def _sizes(effects: Any, problem: Problem, factors: dict[str, Factor]) -> tuple[Array, set[str]]:
    """One effect for each parameter, and the factors whose effects were given level by level."""
    if not hasattr(effects, "items"):
        return per_term(effects, problem, "effects"), set()
    by_name: dict[object, object] = {}
    by_level = set()
    for label, given in effects.items():
        if np.ndim(given) or hasattr(given, "items"):
            if label not in factors:
                raise unknown("categorical factor", label, factors)
            by_level.add(label)
            by_name.update(zip(factors[label].places, _coefficients(label, given, factors[label]), strict=True))
        else:
            by_name.update(dict.fromkeys(factors[label].places if label in factors else [label], given))
    return per_term(by_name, problem, "effects"), by_level


def _coefficients(label: str, given: Any, factor: Factor) -> Array:
    """The parameters that give a factor's levels these effects, apart from a constant that the intercept takes."""
    if len(factor.levels) > 1:
        raise InputError(f"{label} is an interaction of factors. Give its effect as one number, or by parameter.")
    levels = factor.levels[0]
    if hasattr(given, "items"):
        for level in set(given.keys()) - set(levels.index):
            raise unknown(f"level of {label}", level, levels.index)
        given = [given.get(level, 0) for level in levels.index]
    effects = finite(given, f"the effects of {label}", ndim=1)
    if len(effects) != len(levels):
        raise InputError(
            f"{label} has {len(effects)} effects. Give one for each of: {', '.join(map(str, levels.index))}."
        )
    columns = levels.to_numpy()
    with_constant = np.column_stack([columns, np.ones(len(levels))]) if columns.shape[1] < len(levels) else columns
    return np.linalg.solve(with_constant, effects)[: columns.shape[1]]


def _against_first(count: int) -> Array:
    """Each later level minus the first."""
    return np.hstack([-np.ones((count - 1, 1)), np.eye(count - 1)])


def _differences(factor: Factor) -> Array:
    """Combinations of the term's parameters that are all zero when its levels do not differ."""
    return reduce(np.kron, [_against_first(len(levels)) @ levels.to_numpy() for levels in factor.levels])


def _shift(root: Array, factor: Factor, sizes: Array, in_pairs: bool) -> float:
    """The F test's noncentrality, given a root of the covariance of the differences.

    `in_pairs` puts one level of each factor at +size and one at -size, and takes the pairs hardest to tell apart.
    """
    whitening = Span(root.T).whitening
    if not in_pairs:
        return float(np.sum((_differences(factor) @ sizes @ whitening) ** 2))
    counts = [len(levels) for levels in factor.levels]
    by_cell = reduce(np.kron, map(_against_first, counts)).T @ whitening
    form = (by_cell @ by_cell.T).reshape(counts * 2)
    for done, count in enumerate(counts):  # turn this factor's two axes into a last one, over its pairs of levels
        form = np.moveaxis(form, (0, len(counts) - done), (-2, -1))
        first, second = np.triu_indices(count, 1)
        form = form[..., first, first] + form[..., second, second] - form[..., first, second] - form[..., second, first]
    return float(sizes[0] ** 2 * form.min())


def _power(shift: Array, contrasts: int, df: Array, alpha: float) -> Array:
    """Of an F test whose noncentrality is `shift`. A two-sided t test is that of its square."""
    from scipy.special import chdtri, chndtr, fdtri, ncfdtr

    df = np.where(df > 0, df, np.nan)
    shift = shift.clip(max=1e8)
    normal = 1 - chndtr(chdtri(contrasts, alpha), contrasts, shift)
    missed = ncfdtr(contrasts, df, shift, fdtri(contrasts, df, 1 - alpha))
    is_sure = np.isnan(missed) & (shift > SURE_SHIFT**2) & (df >= 1)
    return np.where(df > NORMAL_DF, normal, 1 - np.where(is_sure, 0, missed))
