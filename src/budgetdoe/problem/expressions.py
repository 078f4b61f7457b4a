"""Mathematics typed as text: parsed to a tree of known operations, never run as code, and differentiated exactly."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, unknown
from budgetdoe.problem.syntax import EQUAL, UNEQUAL, Applied, Node, Parser, times

if TYPE_CHECKING:
    import pandas as pd

MAX_LENGTH = 10_000  # characters

Values: TypeAlias = "Mapping[str, Any] | pd.DataFrame"


class Power(NamedTuple):
    """`values`, a column or several, to the power `exponent`. The same quantity has the same `key` in any term."""

    key: Hashable
    values: Array
    exponent: Array | float = 1


def _lookup(name: str, values: Values) -> Array:
    """A value as floats, booleans or text."""
    if name not in values:
        if name == "pi":
            return np.array(math.pi)
        raise unknown("name", name, values.keys())
    array = np.asarray(values[name])
    if array.dtype.kind == "O" and any(isinstance(item, str) for item in array.flat):
        return array.astype(str)
    if array.dtype.kind in "bU":
        return array
    try:
        if array.dtype.kind in "iufO":
            return array.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{name!r} holds neither real numbers nor text. Convert it, and fill its gaps.")


def _forward(node: Node, values: Mapping[str, Array], names: Sequence[str]) -> tuple[Array, dict[str, Array]]:
    """A node's value, and its derivative for each of `names` that it depends on."""
    if isinstance(node, str):
        return values[node], {node: np.array(1.0)} if node in names else {}
    if not isinstance(node, Applied):
        return node, {}
    arguments, inner = zip(*(_forward(argument, values, names) for argument in node.arguments), strict=True)
    is_text = [argument.dtype.kind == "U" for argument in arguments]
    if any(is_text):
        if all(is_text) and node.operation in (EQUAL, UNEQUAL):
            return np.asarray(node.operation.apply(*arguments)), {}
        culprit = node.arguments[is_text.index(True)]
        raise InputError(f"{str(culprit)!r} is text, which can only be compared with other text, by == or !=.")
    arguments = tuple(argument.astype(float, copy=False) for argument in arguments)
    result = np.asarray(node.operation.apply(*arguments))
    derivatives: dict[str, Array] = {}
    if node.operation.slopes and any(inner):
        for slope, partials in zip(node.operation.slopes(*arguments, result), inner, strict=True):
            for name, partial in partials.items():
                derivatives[name] = derivatives.get(name, 0.0) + times(slope, partial)
    return result, derivatives


def _margins(node: Node, values: Mapping[str, Array]) -> list[Array]:
    """Numbers that are all at least 0 just where a condition holds, and that vary smoothly across an inequality."""
    if isinstance(node, Applied):
        function = node.operation.apply
        if function in (np.logical_and, np.logical_or):
            left, right = (_margins(argument, values) for argument in node.arguments)
            if function is np.logical_and:
                return left + right
            return [np.fmax(reduce(np.minimum, left), reduce(np.minimum, right))]
        if function in (np.less, np.less_equal, np.greater, np.greater_equal):
            _forward(node, values, ())  # refuses text
            a, b = (_forward(argument, values, ())[0] * 1.0 for argument in node.arguments)
            rounding = np.nan_to_num(1e-15 * (abs(a) + abs(b)) + 1e-300, posinf=0)  # so that 0.1 + 0.2 <= 0.3
            excess = b - a if function in (np.less, np.less_equal) else a - b
            return [excess - rounding if function in (np.less, np.greater) else excess + rounding]
    holds = _forward(node, values, ())[0]
    if holds.dtype != bool:
        raise InputError("this is not a condition. Write one such as 'x + y <= 1'.")
    return [np.where(holds, 1.0, -1.0)]


def _key(node: Node) -> Hashable:
    if isinstance(node, Applied):
        return node.operation.apply.__name__, *map(_key, node.arguments)
    return node if isinstance(node, str) else (node.item(),)


def _is_constant(node: Node) -> bool:
    if isinstance(node, Applied):
        return all(map(_is_constant, node.arguments))
    return not isinstance(node, str) or node == "pi"


def _powers(node: Node, exponent: float) -> list[tuple[Node, float]]:
    """A node as a product of whole powers, without the constants that only shift or scale them."""
    if _is_constant(node):
        return []
    if isinstance(node, Applied):
        function = node.operation.apply
        first = node.arguments[0]
        last = node.arguments[-1]
        is_shift = function in (np.add, np.subtract) and (_is_constant(first) or _is_constant(last))
        if is_shift or function in (np.multiply, np.negative) or (function is np.divide and _is_constant(last)):
            return [power for argument in node.arguments for power in _powers(argument, exponent)]
        if function is np.power and isinstance(last, np.ndarray) and last % 1 == 0:
            return _powers(first, exponent * float(last))
    return [(node, exponent)]


@dataclass(frozen=True)
class Expression:
    """Arithmetic, powers (`**` or `^`), the usual functions, `pi`, comparisons, `in`, `and`, `or` and `not`.

    A name that is not a plain word goes in backticks, and text in quotes. `names` lists the names it needs.
    """

    text: str
    names: tuple[str, ...] = field(init=False, repr=False, compare=False)
    _root: Node = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(f"an expression must be text, such as 'a*x/(b+x)', not {type(self.text).__name__}.")
        if len(self.text) > MAX_LENGTH:
            raise InputError(f"an expression may have {MAX_LENGTH} characters, not {len(self.text)}. Shorten it.")
        try:
            parser = Parser(self.text)
        except InputError as error:
            raise InputError(f"cannot read {self._quoted}: {error}") from None
        object.__setattr__(self, "names", tuple(parser.names))
        object.__setattr__(self, "_root", parser.root)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Expression, (self.text,)

    def evaluate(self, values: Values) -> Array:
        """Floats, or booleans for a condition; one for each row of a table. Where it is undefined it is NaN."""
        with self._given(values) as (arrays, shape):
            return np.array(np.broadcast_to(_forward(self._root, arrays, ())[0], shape))

    def gradient(self, values: Values, names: Sequence[str]) -> Array:
        """Derivatives for `names` along a last axis: shape (rows, len(names)). NaN where the value is."""
        with self._given(values) as (arrays, shape):
            value, derivatives = _forward(self._root, arrays, names)
        result = np.zeros((*(shape or (1,)), len(names)))
        for index, name in enumerate(names):
            result[..., index] = np.where(value == value, derivatives.get(name, 0.0), np.nan)
        return result

    def powers(self, values: Values) -> list[Power]:
        """The quantities that this is a product of: `3 * (x - 1)**2 * log(z)` has x squared, and log(z)."""
        with self._given(values) as (arrays, shape):
            return [
                Power(_key(node), np.broadcast_to(_forward(node, arrays, ())[0], shape)[:, None] * 1.0, exponent)
                for node, exponent in _powers(self._root, 1)
            ]

    def margins(self, values: Values) -> Array:
        """For a condition, how far each row is from breaking each of its parts: negative or NaN if it does."""
        with self._given(values) as (arrays, shape):
            return np.stack([np.broadcast_to(margin, shape) for margin in _margins(self._root, arrays)], axis=-1)

    @property
    def _quoted(self) -> str:
        return repr(self.text if len(self.text) <= 80 else self.text[:77] + "...")

    @contextmanager
    def _given(self, values: Values) -> Iterator[tuple[dict[str, Array], tuple[int, ...]]]:
        try:
            arrays = {name: _lookup(name, values) for name in (*self.names, "pi")}
            shapes = [array.shape for array in arrays.values()]
            try:
                shape = reduce(np.broadcast_shapes, shapes, (len(values),) if hasattr(values, "columns") else ())
            except ValueError:
                raise InputError("its names hold different numbers of values. Give each one for every row.") from None
            with np.errstate(all="ignore"):
                yield arrays, shape
        except InputError as error:
            raise InputError(f"in {self._quoted}: {error}") from None
