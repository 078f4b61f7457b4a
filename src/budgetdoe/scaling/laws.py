"""A law: a formula for log loss, what is believed of its parameters before any run, and how runs stray from it.

Parameters that must be positive are held as logarithms, so that every belief is a Gaussian on a linear combination.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, column, number, unknown
from budgetdoe.posterior import Span
from budgetdoe.problem.expressions import Expression
from budgetdoe.scaling import formulas, priors, tables
from budgetdoe.scaling.constants import SweepConstants
from budgetdoe.scaling.misfit import Misfit
from budgetdoe.scaling.priors import Belief, Family
from budgetdoe.scaling.tables import SYMBOLS, Columns

DEFAULT = "tilted"


class Priors(NamedTuple):
    """Under prior k the parameters are means[k] + roots[k]·z, with z standard normal. The usual prior is first."""

    means: Array
    roots: Array
    chances: Array
    misfits: Array


class Recipes(NamedTuple):
    """The `column` that says which recipe a run followed, and the recipes' `labels`."""

    column: str
    labels: tuple[str, ...]

    def codes(self, cells: pd.Series) -> Array:
        """Each cell's position among the labels."""
        codes = pd.Index(self.labels).get_indexer(labels := tables.labels(cells))
        if (codes < 0).any():
            raise unknown(self.column, labels[codes.argmin()], self.labels)
        return codes.astype(float)


class Tuned(Protocol):
    """What a law knows of the columns that it tunes."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def remark(self) -> str: ...

    def noise(self, parameters: Array, columns: Columns) -> Array: ...

    def unvaried(self, columns: Columns) -> list[str]: ...

    def centre(self, parameters: Array, columns: Columns) -> Array: ...

    def parts(self, parameters: Array) -> tuple[Array, Array]: ...


@dataclass(frozen=True, eq=False)
class Law:
    """A scaling law. `LAWS` holds the built-in ones, and `expression_law` makes your own.

    Attributes:
        name: Its key in `LAWS`, or "custom".
        formula: The loss, as text.
        parameters: The names of its parameters.
        columns: The columns of a table of runs that it uses.
        fixed: The parameters that are held, with their values.

    Examples:
        >>> law = bd.scaling.LAWS["chinchilla"].fix(E=1.8)
        >>> law.formula, law.fixed
        ('E + A/N^alpha + B/D^beta', {'E': 1.8})
    """

    name: str
    formula: str
    parameters: tuple[str, ...]
    columns: tuple[str, ...]
    function: Callable[[Array, Columns], tuple[Array, Array]] = field(repr=False)
    families: tuple[Family, ...] = field(repr=False)
    misfit: Misfit = field(repr=False)
    logged: frozenset[str] = field(repr=False)
    scales: frozenset[str] = field(default=frozenset(), repr=False)
    tempering: float = field(default=1.0, repr=False)
    guess: Mapping[str, float] | None = None
    fixed: Mapping[str, float] = field(default_factory=dict)
    base: Law | None = field(default=None, repr=False)  # without any bowl or recipes
    bowl: Tuned | None = field(default=None, repr=False)
    recipes: Recipes | None = field(default=None, repr=False)

    def extended(self, factor: str, function: Callable[..., tuple[Array, Array]], beliefs: Sequence[Belief]) -> Law:
        """The law times a `factor`, with one more parameter for each belief. Every family holds those alike."""
        families = tuple(
            family._replace(beliefs=[*family.beliefs, *(each._replace(sd=each.sd / family.width) for each in beliefs)])
            for family in self.families
        )
        parameters = (*self.parameters, *(name for belief in beliefs for name in belief.weights))
        formula = f"({self.formula}) * {factor}"
        return replace(
            self, formula=formula, parameters=parameters, function=function, families=families, base=self.base or self
        )

    @property
    def tuned(self) -> tuple[str, ...]:
        return () if self.bowl is None else self.bowl.names

    @property
    def recipe_count(self) -> int:
        return len(self.recipes.labels) if self.recipes else 1

    def recipe_codes(self, columns: Columns) -> Array:
        """Each run's position among the recipes. Without recipes, that is 0."""
        codes = columns[self.recipes.column] if self.recipes else np.zeros(len(columns[self.columns[0]]))
        return codes.astype(int)

    @property
    def choices(self) -> tuple[str, ...]:
        """The columns whose best value can be asked for at a given scale."""
        own = () if self.amount else (name for name in self.columns if name not in SYMBOLS.values())
        return (*own, *self.tuned)

    def runs(self, table: pd.DataFrame, *others: str) -> pd.DataFrame:
        """The columns of a table that say which runs these are, and any `others`."""
        return table.filter(list(dict.fromkeys([*tables.names(table), *tables.SETTINGS, *self.inputs, *others])))

    @property
    def inputs(self) -> tuple[str, ...]:
        """Every column that a run's loss depends on."""
        return (*self.columns, *self.tuned, *([self.recipes.column] if self.recipes else []))

    def fix(self, **values: float) -> Law:
        """Hold some parameters at given values.

        Args:
            **values: The value of each, by name.

        Returns:
            A new `Law`.
        """
        for name, value in values.items():
            if name not in self.parameters:
                raise unknown("parameter", name, self.parameters)
            values[name] = number(value, name, above=0 if name in self.logged else -math.inf)
        return replace(self, fixed={**self.fixed, **values})

    def over(self, columns: Columns) -> Law:
        """The same law, with its misfit measured in units that suit these runs."""
        return replace(self, misfit=self.misfit.over({name: columns[name] for name in self.columns}))

    def read(self, table: pd.DataFrame, rows: Array | None = None) -> dict[str, Array]:
        """What the law and its misfit need of a table, checked, at `rows` (a mask)."""
        trunks = tables.trunks(table)
        return self.settings(table, rows) | {tables.TRUNK: trunks if rows is None else trunks[rows]}

    def settings(self, table: pd.DataFrame, rows: Array | None = None) -> dict[str, Array]:
        """The columns in which two runs must agree to be replicates."""
        settings = tables.read(table, (*self.columns, *self.tuned), rows)
        if self.recipes:
            cells = column(table, self.recipes.column)
            settings[self.recipes.column] = self.recipes.codes(cells if rows is None else cells[rows])
        return settings

    def noise(self, parameters: Array, columns: Columns) -> Array:
        """Each run's noise, relative to the usual."""
        return np.ones(len(columns[self.columns[0]])) if self.bowl is None else self.bowl.noise(parameters, columns)

    @property
    def has_sizes(self) -> bool:
        return {"params", "tokens"} <= set(self.columns)

    @property
    def splits_compute(self) -> bool:
        """Whether size and data settle the loss, so that each amount of compute has a best size."""
        return self.has_sizes and set(self.columns) <= set(SYMBOLS.values())

    @property
    def amount(self) -> str | None:
        """The one column from which the loss follows, if there is one: at the best size, that is `flops`."""
        return "flops" if self.splits_compute else self.columns[0] if len(self.columns) == 1 else None

    @property
    def across(self) -> str:
        """The column along which runs are scaled up, and curves are drawn."""
        return self.amount or ("flops" if self.has_sizes else self.columns[0])

    def natural(self, held: Array) -> Array:
        """Parameters in the formula's units, from the form in which they are held."""
        logged = np.array([name in self.logged for name in self.parameters])
        return np.where(logged, np.exp(np.clip(held, -700, 700)), held)

    def row(self, weights: Mapping[str, float]) -> Array:
        return np.array([weights.get(name, 0.0) for name in self.parameters])

    def prior(self, columns: Columns | None = None, log_loss: Array | None = None) -> tuple[Array, Array]:
        """The mean and the root of the usual prior. Runs, if given, set the loss's unit."""
        means, roots, *_ = self.priors(columns, log_loss)
        return means[0], roots[0][:, roots[0].any(axis=0)]

    def priors(self, columns: Columns | None = None, log_loss: Array | None = None) -> Priors:
        """The prior of each family that allows the fixed values. Runs, if given, set the loss's unit."""
        means, roots, chances, misfits = self._free_priors
        if columns is not None and log_loss is not None and self.scales:
            unit = np.quantile(log_loss - self.function(means, columns)[0], 0.25, axis=1)  # below any diverged runs
            means = means + np.outer(unit, self.row(dict.fromkeys(self.scales, 1.0)))
        if not self.fixed:
            return Priors(means, roots, chances, misfits)
        held = [self.parameters.index(name) for name in self.fixed]
        values = np.array([math.log(value) if name in self.logged else value for name, value in self.fixed.items()])
        means, roots = map(np.array, zip(*map(partial(_given, held, values), means, roots), strict=True))
        possible = np.isclose(means[:, held], values).all(axis=1)
        if not possible[0]:
            raise InputError(f"the {self.name} law cannot have {dict(self.fixed)}. Fix fewer, or choose another law.")
        if not roots[0].any():
            raise InputError("every parameter of the law is fixed. Leave at least one to be fitted.")
        return Priors(means[possible], roots[possible], chances[possible], misfits[possible])

    @cached_property
    def _free_priors(self) -> Priors:
        chances, beliefs, widths, misfits = zip(*self.families, strict=True)
        inverses = np.linalg.inv([[self.row(belief.weights) for belief in each] for each in beliefs])
        centres, sds = np.array([[belief[2:] for belief in each] for each in beliefs]).transpose(2, 0, 1)
        roots = inverses * (sds * np.array(widths)[:, None])[:, None]
        return Priors((inverses @ centres[..., None])[..., 0], roots, np.array(chances), np.array(misfits))


def _given(held: list[int], values: Array, mean: Array, root: Array) -> tuple[Array, Array]:
    """A prior, given that the parameters `held` have these values. Its root is padded with zeros to the same shape."""
    used = root[:, root.any(axis=0)]
    mean = mean + used @ np.linalg.lstsq(used[held], values - mean[held])[0]
    span = Span(used[held])
    left = used @ np.linalg.qr((span.free / span.scale).T)[0]
    left[held] = 0
    return mean, np.pad(left, ((0, 0), (0, root.shape[1] - left.shape[1])))


_CHINCHILLA, _COUPLED = "E + A/N^alpha + B/D^beta", "((A/N^alpha)^(1/k) + (B/D^beta)^(1/k))^k"
_TILTED = f"(E + {_COUPLED}) / (N*D/2e19)^gamma"
_BUILT_IN = {
    "line": ("A/C^alpha", formulas.line, priors.line),
    "power": ("E + A/C^alpha", formulas.power, priors.power),
    "tied": (_CHINCHILLA, formulas.two_terms, priors.tied),
    "chinchilla": (_CHINCHILLA, formulas.two_terms, priors.chinchilla),
    "coupled": (f"E + {_COUPLED}", formulas.two_terms, priors.coupled),
    "tilted": (_TILTED, formulas.tilted, priors.tilted),
    "perplexity": (f"E * exp({_COUPLED})", formulas.perplexity, priors.perplexity),
    "data_constrained": (
        _TILTED.replace("N", "N'").replace("D", "D'") + " * O^omega",
        formulas.data_constrained,
        priors.data_constrained,
    ),
}


def built_in(name: str, constants: SweepConstants) -> Law:
    """The law of this name, with the priors and the misfit that `constants` describe."""
    formula, function, believe = _BUILT_IN[name]
    families = priors.families(believe, constants)
    used = {parameter for belief in families[0].beliefs for parameter in belief.weights}
    parameters = tuple(
        each for each in ("E", "A", "B", "alpha", "beta", "k", "gamma", "R_N", "R_D", "omega") if each in used
    )
    columns: tuple[str, ...] = ("params", "tokens") if "beta" in used else ("flops",)
    columns += ("unique_tokens",) if "R_D" in used else ()
    misfit = Misfit(constants.misfit, constants.noise, constants.drift, small=constants.small)
    scales = used & {"E", "A", "B"}
    if name == "perplexity":  # whose log is a loss in nats
        misfit, scales = misfit.scaled(priors.USUAL_LOSS), {"E"}
    logged = frozenset(used - {"alpha", "beta", "gamma", "omega"})
    return Law(
        name, formula, parameters, columns, function, families, misfit, logged, frozenset(scales), constants.tempering
    )


LAWS: Mapping[str, Law] = {name: built_in(name, SweepConstants()) for name in _BUILT_IN}


def expression_law(formula: str, guess: Mapping[str, float]) -> Law:
    """A law from a formula for the loss. Names not in `guess` are columns; N, D, C and U stand for the usual ones.

    A parameter guessed positive stays positive, and is believed to be within a factor of e² of its guess (one sd).
    Any other is believed to be within 2·max(1, |guess|).

    Args:
        formula: The loss, as an expression.
        guess: A value for each parameter.

    Returns:
        A `Law`, for `plan` and `fit`.

    Examples:
        >>> law = bd.scaling.expression_law("E + A / C^a", {"E": 2, "A": 500, "a": 0.15})
        >>> law.parameters, law.columns
        (('E', 'A', 'a'), ('flops',))
    """
    expression = Expression(formula)
    guess = {name: number(value, f"the guess for {name}") for name, value in guess.items()}
    for name in guess:
        if name not in expression.names:
            raise unknown("parameter", name, expression.names)
    columns = tuple(dict.fromkeys(SYMBOLS.get(name, name) for name in expression.names if name not in guess))
    if not guess or not columns:
        raise InputError(f"{formula!r} needs a parameter, named in the guess, and a column, not named in it.")
    logged = frozenset(name for name, value in guess.items() if value > 0)
    function = partial(formulas.from_expression, expression, guess)
    misfit = LAWS[DEFAULT].misfit
    return Law("custom", formula, tuple(guess), columns, function, priors.near(guess), misfit, logged, guess=guess)


def as_law(law: str | Law) -> Law:
    if isinstance(law, Law):
        return law
    if not isinstance(law, str) or law not in LAWS:
        raise unknown("law", law, LAWS)
    return LAWS[law]
