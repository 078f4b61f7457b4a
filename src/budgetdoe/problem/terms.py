"""A formula's terms as columns of numbers: in the factors' own units, and coded to run from -1 to 1."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.inputs import Array
from budgetdoe.problem.expressions import Power

SPANNED = 1e-10  # a column is a combination of others if no more than this share of it lies outside their span


class Columns(NamedTuple):
    """The columns of one factor of a formula, for any table."""

    label: str
    names: list[str]
    variables: tuple[str, ...]  # the table's columns that it reads
    values: Callable[[pd.DataFrame], Array]
    powers: Callable[[pd.DataFrame], list[Power]]  # whose product the values are, up to units and lower powers
    levels: pd.DataFrame | None = None  # of a categorical factor: the values at each level


class Scale(NamedTuple):
    """A coded value is (value - centre) / width."""

    centre: Array | float
    width: Array


class CategoricalTerm(NamedTuple):
    """A categorical factor or an interaction with one: its parameters' names, and each factor's columns by level."""

    label: str
    names: tuple[str, ...]
    levels: list[pd.DataFrame]  # with the factor that varies slowest among the names first


@dataclass(frozen=True, eq=False)
class Terms:
    """Each term is a product of factors. Its columns run through those of the first factor fastest, or the last."""

    products: list[list[Columns]]
    candidates: pd.DataFrame
    first_fastest: bool

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for term in self.products for name in self._names(term))

    @property
    def variables(self) -> list[str]:
        """The columns of the candidates that the formula reads."""
        return list(dict.fromkeys(name for term in self.products for factor in term for name in factor.variables))

    def matrix(self, table: pd.DataFrame) -> Array:
        """A row for each run and a column for each name."""
        return self._multiplied(lambda factor: factor.values(table), len(table))

    def coded(self, table: pd.DataFrame) -> Array:
        """The same model, with each factor running from -1 to 1 over the candidates."""
        return self._coded(self._scales, table)

    def coded_effects(self) -> Array:
        """The matrix that turns the parameters into those of the coded model."""
        sample = self._sample
        return np.linalg.lstsq(self.coded(sample), self.matrix(sample))[0]

    def categorical(self, *, coded: bool) -> Iterator[CategoricalTerm]:
        """The terms that hold a categorical factor, and otherwise only factors of one column."""
        for term in self.products:
            factors = [factor for factor in self._slowest_first(term) if factor.levels is not None]
            if factors and math.prod(len(factor.names) for factor in factors) == len(names := self._names(term)):
                levels = [pd.DataFrame(factor.levels) for factor in factors]
                if coded:
                    widths = [self._scales[factor.powers(self._sample)[0].key].width for factor in factors]
                    levels = [values / width for values, width in zip(levels, widths, strict=True)]
                yield CategoricalTerm(":".join(factor.label for factor in term), names, levels)

    def _slowest_first(self, factors: Sequence[Columns]) -> Sequence[Columns]:
        return factors[::-1] if self.first_fastest else factors

    def _names(self, term: list[Columns]) -> tuple[str, ...]:
        combinations = itertools.product(*(factor.names for factor in self._slowest_first(term)))
        return tuple(":".join(parts[::-1] if self.first_fastest else parts) or "Intercept" for parts in combinations)

    def _multiplied(self, values: Callable[[Columns], Array], runs: int) -> Array:
        factors = {id(factor): factor for term in self.products for factor in term}
        columns = cache(lambda key: np.ascontiguousarray(values(factors[key]).T))
        matrix = np.empty((len(self.names), runs))
        with np.errstate(all="ignore"):
            products = (
                parts
                for term in self.products
                for parts in itertools.product(*(columns(id(factor)) for factor in self._slowest_first(term)))
            )
            for index, parts in enumerate(products):
                matrix[index] = reduce(np.multiply, parts) if parts else 1.0
        return matrix.T

    def _coded(self, scales: dict[Hashable, Scale], table: pd.DataFrame) -> Array:
        return self._multiplied(partial(_coded_factor, scales, table), len(table))

    @cached_property
    def _sample(self) -> pd.DataFrame:
        return mixed_sample([self])

    @cached_property
    def _scales(self) -> dict[Hashable, Scale]:
        """A factor keeps its origin where moving it would change the model, as in `0 + x` or a mixture."""
        centred: dict[Hashable, Scale] = {}
        scales: dict[Hashable, Scale] = {}
        for factor in {id(factor): factor for term in self.products for factor in term}.values():
            for key, values, _ in factor.powers(self.candidates):
                low = values.min(axis=0)
                high = values.max(axis=0)
                centre = (low + high) / 2 if factor.levels is None else factor.levels.to_numpy().mean(axis=0)
                centred[key] = Scale(centre, np.where(high > low, (high - low) / 2, 1))
                scales[key] = Scale(0.0, np.where(values.any(axis=0), np.maximum(high, -low), 1))
        if self._is_same_model(centred):
            return centred
        for key, scale in centred.items():
            if self._is_same_model(scales | {key: scale}):
                scales[key] = scale
        return scales

    def _is_same_model(self, scales: dict[Hashable, Scale]) -> bool:
        return bool(spanned(self.matrix(self._sample), self._coded(scales, self._sample)).all())


def mixed_sample(formulas: Sequence[Terms]) -> pd.DataFrame:
    """The candidates' values in random combinations, among which terms depend on each other only by algebra."""
    random = np.random.default_rng(0)
    size = 2 * sum(len(terms.names) for terms in formulas) + 200
    distinct = {name: np.asarray(terms.candidates[name].unique()) for terms in formulas for name in terms.variables}
    columns = {
        name: random.permutation(np.resize(random.permutation(values), size)) for name, values in distinct.items()
    }
    sample = pd.DataFrame(columns, index=range(size))
    return sample[np.isfinite(np.hstack([terms.matrix(sample) for terms in formulas])).all(axis=1)]


def spanned(columns: Array, by: Array) -> Array:
    """Whether each of `columns` is a combination of the columns of `by`."""
    outside = columns - by @ np.linalg.lstsq(by, columns)[0]
    return np.abs(outside).max(axis=0) <= SPANNED * np.abs(columns).max(axis=0)


def _coded_factor(scales: dict[Hashable, Scale], table: pd.DataFrame, factor: Columns) -> Array:
    product = np.ones((len(table), 1))
    for key, values, exponent in factor.powers(table):
        product = product * ((values - scales[key].centre) / scales[key].width) ** exponent
    return product
