"""The laws' formulas. Each gives log loss of shape (..., runs), and its gradient of shape (..., runs, parameters)."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.problem.expressions import Expression
from budgetdoe.scaling.priors import LOG_DATA, LOG_SIZE
from budgetdoe.scaling.tables import SYMBOLS, USUAL_RATIO, Columns

# Read off the runs of Muennighoff et al.: overfitting sets in as repeats × params / unique tokens nears the first
# number, and repeats past the second add little to it.
OVERFIT_ONSET, MOST_REPEATS = 250.0, 150.0


def one_by_one(parameters: Array) -> Array:
    """The parameters one by one, each shaped to broadcast against the runs."""
    return np.moveaxis(parameters, -1, 0)[..., None]


def log_sum(first: Array, second: Array) -> tuple[Array, Array]:
    """log(e^first + e^second), and the second's share of that sum."""
    ratio = np.exp(np.minimum(second - first, 300))
    return np.maximum(first + np.log1p(ratio), second), ratio / (1 + ratio)


def stacked(*slopes: Array) -> Array:
    return np.moveaxis(np.stack(np.broadcast_arrays(*slopes), axis=-2), -2, -1)


def line(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    height, alpha = one_by_one(parameters)
    compute = np.log(columns["flops"])
    value = height - alpha * compute
    return value, stacked(np.ones_like(value), -compute)


def power(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    floor, height, alpha = one_by_one(parameters)
    compute = np.log(columns["flops"])
    value, share = log_sum(floor, height - alpha * compute)
    return value, stacked(1 - share, share, -share * compute)


def two_terms(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    """Chinchilla, or the coupled law if a sixth parameter gives log k."""
    floor, a, b, alpha, beta, *coupling = one_by_one(parameters)
    size, data = np.log(columns["params"]), np.log(columns["tokens"])
    k = np.exp(np.clip(coupling[0], -30, 30)) if coupling else 1.0
    first, second = (a - alpha * size) / k, (b - beta * data) / k
    both, of_data = log_sum(first, second)
    value, share = log_sum(floor, k * both)
    by_data = share * of_data
    by_size = share - by_data
    by_coupling = [k * (share * both - by_size * first - by_data * second)] if coupling else []
    return value, stacked(1 - share, by_size, by_data, -by_size * size, -by_data * data, *by_coupling)


def tilted(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    """The coupled law times a small power of compute, so that the loss never quite stops falling."""
    value, slopes = two_terms(parameters[..., :6], columns)
    compute = np.log(columns["params"]) + np.log(columns["tokens"]) - LOG_SIZE - LOG_DATA
    by_tilt = np.broadcast_to(-compute, value.shape)[..., None]
    return value - parameters[..., 6:] * compute, np.concatenate([slopes, by_tilt], axis=-1)


def perplexity(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    """The exponential of a coupled law, whose floor moves into the factor E."""
    without_floor = np.concatenate([np.full_like(parameters[..., :1], -250), parameters[..., 1:]], axis=-1)
    log_reducible, slopes = two_terms(without_floor, columns)
    reducible = np.exp(np.minimum(log_reducible, 30))
    slopes = slopes * reducible[..., None]
    slopes[..., 0] = 1
    return parameters[..., :1] + reducible, slopes


def overfitting(params: Array, tokens: Array, unique: Array) -> Array:
    """The log of O, which grows once a model that is large for its unique tokens has seen them many times."""
    repeats = np.maximum(tokens / unique - 1, 0)
    return np.log1p((params / unique * repeats / (1 + repeats / MOST_REPEATS) / OVERFIT_ONSET) ** 2)


def data_constrained(parameters: Array, columns: Columns) -> tuple[Array, Array]:
    """Repeated tokens, and parameters beyond those the unique tokens can feed, lose value exponentially."""
    *_, alpha, beta, _, gamma, size_decay, data_decay, omega = one_by_one(parameters)
    unique = columns["unique_tokens"]

    def effective(total: Array, fresh: Array, log_decay: Array) -> tuple[Array, Array]:
        """fresh·(1 + R(1 − e^(−repeats/R))), and the slope of its log in log R."""
        decay, repeats = np.exp(np.clip(log_decay, -30, 30)), total / fresh - 1
        gain = -decay * np.expm1(-repeats / decay)
        return fresh * (1 + gain), (gain - repeats * np.exp(-repeats / decay)) / (1 + gain)

    size, size_slope = effective(columns["params"], np.minimum(columns["params"], unique / USUAL_RATIO), size_decay)
    data, data_slope = effective(columns["tokens"], unique, data_decay)
    value, slopes = tilted(parameters[..., :7], {"params": size, "tokens": data})
    by_size_decay = -(alpha * slopes[..., 1] + gamma) * size_slope
    by_data_decay = -(beta * slopes[..., 2] + gamma) * data_slope
    overfit = overfitting(columns["params"], columns["tokens"], unique)
    return value + omega * overfit, np.concatenate([slopes, stacked(by_size_decay, by_data_decay, overfit)], axis=-1)


def from_expression(
    expression: Expression, guess: Mapping[str, float], parameters: Array, columns: Columns
) -> tuple[Array, Array]:
    shape = (*parameters.shape[:-1], len(next(iter(columns.values()))))
    values = {name: columns[SYMBOLS.get(name, name)] for name in expression.names if name not in guess}
    with np.errstate(all="ignore"):
        for (name, start), held in zip(guess.items(), one_by_one(parameters), strict=True):
            values[name] = np.exp(held) if start > 0 else held
        values = {name: np.broadcast_to(value, shape).ravel() for name, value in values.items()}
        loss = expression.evaluate(values)
        chain = np.column_stack([(values[name] if start > 0 else 1) / loss for name, start in guess.items()])
        return np.log(loss).reshape(shape), (expression.gradient(values, list(guess)) * chain).reshape(*shape, -1)
