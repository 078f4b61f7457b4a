"""The laws: a formula for log loss, and what is believed of its parameters before any run.

Parameters that must be positive are held as logarithms, so that every belief is a Gaussian on a linear combination.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, number, unknown
from budgetdoe.posterior import Span
from budgetdoe.problem.expressions import Expression
from budgetdoe.scaling import beliefs
from budgetdoe.scaling.beliefs import Belief, Trend
from budgetdoe.scaling.tables import USUAL_RATIO, Columns

SYMBOLS = {"N": "params", "D": "tokens", "C": "flops", "U": "unique_tokens"}


@dataclass(frozen=True, eq=False)
class Law:
    """A scaling law over `columns` of a table of runs.

    `function` takes parameters of shape (..., count) and the columns, and gives log loss of shape (..., runs) and its
    gradient of shape (..., runs, count). `scales` are the parameters proportional to the loss's unit. `believe`
    gives the beliefs about the parameters in sweeps that follow a `trend`.
    """

    name: str
    formula: str
    parameters: tuple[str, ...]
    columns: tuple[str, ...]
    function: Callable[[Array, Columns], tuple[Array, Array]] = field(repr=False)
    believe: Callable[[Trend], list[Belief]] = field(repr=False)
    logged: frozenset[str] = field(repr=False)
    scales: frozenset[str] = field(default=frozenset(), repr=False)
    guess: Mapping[str, float] | None = None
    fixed: Mapping[str, float] = field(default_factory=dict)
    trend: Trend = field(default=Trend(), repr=False)

    def fix(self, **values: float) -> Law:
        """The same law with these parameters held at these values."""
        for name, value in values.items():
            if name not in self.parameters:
                raise unknown("parameter", name, self.parameters)
            values[name] = number(value, name, above=0 if name in self.logged else -math.inf)
        return replace(self, fixed={**self.fixed, **values})

    @property
    def beliefs(self) -> list[Belief]:
        return self.believe(self.trend)

    @property
    def splits_compute(self) -> bool:
        """Whether size and data settle the loss, so that each amount of compute has a best size."""
        return {"params", "tokens"} <= set(self.columns) <= set(SYMBOLS.values())

    def natural(self, held: Array) -> Array:
        """Parameters in the formula's units, from the form in which they are held."""
        logged = np.array([name in self.logged for name in self.parameters])
        return np.where(logged, np.exp(np.clip(held, -700, 700)), held)

    def row(self, weights: Mapping[str, float]) -> Array:
        return np.array([weights.get(name, 0.0) for name in self.parameters])

    @cached_property
    def _free_prior(self) -> tuple[Array, Array]:
        root = np.linalg.inv([self.row(belief.weights) for belief in self.beliefs])
        sd = np.array([belief.sd for belief in self.beliefs])
        return root @ [belief.mean for belief in self.beliefs], (root * sd)[:, sd > 0]

    def prior(self, columns: Columns | None = None, log_loss: Array | None = None) -> tuple[Array, Array]:
        """Mean m and root S: the parameters are m + Sz with z standard normal. Runs, if given, set the loss's unit."""
        mean, root = self._free_prior
        if columns is not None and log_loss is not None and self.scales:
            unit = np.quantile(log_loss - self.function(mean, columns)[0], 0.25)  # below any diverged runs
            mean = mean + unit * self.row(dict.fromkeys(self.scales, 1.0))
        if not self.fixed:
            return mean, root
        held = [self.parameters.index(name) for name in self.fixed]
        values = [math.log(value) if name in self.logged else value for name, value in self.fixed.items()]
        mean = mean + root @ np.linalg.lstsq(root[held], values - mean[held])[0]
        if not np.allclose(mean[held], values):
            raise InputError(f"the {self.name} law cannot have {dict(self.fixed)}. Fix fewer, or choose another law.")
        span = Span(root[held])
        root = root @ np.linalg.qr((span.free / span.scale).T)[0]
        root[held] = 0
        if not root.size:
            raise InputError("every parameter of the law is fixed. Leave at least one to be fitted.")
        return mean, root


def _each(parameters: Array) -> Array:
    """The parameters one by one, each shaped to broadcast against the runs."""
    return np.moveaxis(parameters, -1, 0)[..., None]


def _add(first: Array, second: Array) -> tuple[Array, Array]:
    """log(e^first + e^second), and the second's share of that sum."""
    ratio = np.exp(np.minimum(second - first, 300))
    return np.maximum(first + np.log1p(ratio), second), ratio / (1 + ratio)


def _gradient(*slopes: Array) -> Array:
    return np.moveaxis(np.stack(np.broadcast_arrays(*slopes), axis=-2), -2, -1)


def _line(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    height, alpha = _each(parameters)
    compute = np.log(columns["flops"])
    value = height - alpha * compute
    return value, _gradient(np.ones_like(value), -compute)


def _power(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    floor, height, alpha = _each(parameters)
    compute = np.log(columns["flops"])
    value, share = _add(floor, height - alpha * compute)
    return value, _gradient(1 - share, share, -share * compute)


def _two_terms(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    """Chinchilla, or the coupled law if a sixth parameter gives log k."""
    floor, a, b, alpha, beta, *coupling = _each(parameters)
    size, data = np.log(columns["params"]), np.log(columns["tokens"])
    k = np.exp(np.clip(coupling[0], -30, 30)) if coupling else 1.0
    first, second = (a - alpha * size) / k, (b - beta * data) / k
    both, of_data = _add(first, second)
    value, share = _add(floor, k * both)
    by_data = share * of_data
    by_size = share - by_data
    by_coupling = [k * (share * both - by_size * first - by_data * second)] if coupling else []
    return value, _gradient(1 - share, by_size, by_data, -by_size * size, -by_data * data, *by_coupling)


def _perplexity(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    """The exponential of a coupled law, whose floor moves into the factor E."""
    without_floor = np.concatenate([np.full_like(parameters[..., :1], -250), parameters[..., 1:]], axis=-1)
    log_reducible, slopes = _two_terms(without_floor, columns)
    reducible = np.exp(np.minimum(log_reducible, 30))
    slopes = slopes * reducible[..., None]
    slopes[..., 0] = 1
    return parameters[..., :1] + reducible, slopes


def _data_constrained(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    """Repeated tokens, and parameters beyond those the unique tokens can feed, lose value exponentially."""
    *_, alpha, beta, _, size_decay, data_decay = _each(parameters)
    unique = columns["unique_tokens"]

    def effective(total: Array, fresh: Array, log_decay: Array) -> tuple[Array, Array]:
        """fresh·(1 + R(1 − e^(−repeats/R))), and the slope of its log in log R."""
        decay, repeats = np.exp(np.clip(log_decay, -30, 30)), total / fresh - 1
        gain = -decay * np.expm1(-repeats / decay)
        return fresh * (1 + gain), (gain - repeats * np.exp(-repeats / decay)) / (1 + gain)

    size, size_slope = effective(columns["params"], np.minimum(columns["params"], unique / USUAL_RATIO), size_decay)
    data, data_slope = effective(columns["tokens"], unique, data_decay)
    value, slopes = _two_terms(parameters[..., :6], {"params": size, "tokens": data})
    decays = _gradient(-alpha * slopes[..., 1] * size_slope, -beta * slopes[..., 2] * data_slope)
    return value, np.concatenate([slopes, decays], axis=-1)


def _built_in(
    name: str, formula: str, function: Callable[..., tuple[Array, Array]], believe: Callable[[Trend], list[Belief]]
) -> Law:
    used = {parameter for belief in believe(Trend()) for parameter in belief.weights}
    parameters = tuple(each for each in ("E", "A", "B", "alpha", "beta", "k", "R_N", "R_D") if each in used)
    columns: tuple[str, ...] = ("params", "tokens") if "beta" in used else ("flops",)
    columns += ("unique_tokens",) if "R_D" in used else ()
    logged = frozenset(used - {"alpha", "beta"})
    scales = frozenset({"E"} if function is _perplexity else used & {"E", "A", "B"})
    return Law(name, formula, parameters, columns, function, believe, logged, scales)


_CHINCHILLA, _COUPLED = "E + A/N^alpha + B/D^beta", "((A/N^alpha)^(1/k) + (B/D^beta)^(1/k))^k"
_REPEATED = _COUPLED.replace("N", "N'").replace("D", "D'")

LAWS: Mapping[str, Law] = {
    law.name: law
    for law in (
        _built_in("line", "A/C^alpha", _line, beliefs.line),
        _built_in("power", "E + A/C^alpha", _power, beliefs.power),
        _built_in("tied", _CHINCHILLA, _two_terms, beliefs.tied),
        _built_in("chinchilla", _CHINCHILLA, _two_terms, beliefs.chinchilla),
        _built_in("coupled", f"E + {_COUPLED}", _two_terms, beliefs.coupled),
        _built_in("perplexity", f"E * exp({_COUPLED})", _perplexity, beliefs.perplexity),
        _built_in("data_constrained", f"E + {_REPEATED}", _data_constrained, beliefs.data_constrained),
    )
}


def _evaluate(
    expression: Expression, guess: Mapping[str, float], parameters: Array, columns: Columns
) -> tuple[Array, Array]:
    shape = (*parameters.shape[:-1], len(next(iter(columns.values()))))
    values = {name: columns[SYMBOLS.get(name, name)] for name in expression.names if name not in guess}
    with np.errstate(all="ignore"):
        for (name, start), held in zip(guess.items(), _each(parameters), strict=True):
            values[name] = np.exp(held) if start > 0 else held
        values = {name: np.broadcast_to(value, shape).ravel() for name, value in values.items()}
        loss = expression.evaluate(values)
        chain = np.column_stack([(values[name] if start > 0 else 1) / loss for name, start in guess.items()])
        return np.log(loss).reshape(shape), (expression.gradient(values, list(guess)) * chain).reshape(*shape, -1)


def expression_law(formula: str, guess: Mapping[str, float]) -> Law:
    """A law from a formula for the loss. Names not in `guess` are columns; N, D, C and U stand for the usual ones.

    A parameter guessed positive stays positive, and is believed to be within a factor of e² of its guess (one sd).
    Any other is believed to be within 2·max(1, |guess|).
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
    function = partial(_evaluate, expression, guess)
    return Law("custom", formula, tuple(guess), columns, function, partial(beliefs.near, guess), logged, guess=guess)


def as_law(law: str | Law) -> Law:
    if isinstance(law, Law):
        return law
    if not isinstance(law, str) or law not in LAWS:
        raise unknown("law", law, LAWS)
    return LAWS[law]
