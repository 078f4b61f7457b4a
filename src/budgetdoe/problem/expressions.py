"""Mathematics typed as text: parsed to a tree of known operations, never run as code, and differentiated exactly."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, unknown

if TYPE_CHECKING:
    import pandas as pd

MAX_LENGTH = 10_000  # characters
MAX_DEPTH = 200  # operations applied one on top of another; each + of a sum counts

Values: TypeAlias = "Mapping[str, Any] | pd.DataFrame"


class Operation(NamedTuple):
    """`apply` takes `arity` arguments. `slopes` takes them and the result, and gives the derivative for each."""

    arity: int
    apply: Callable[..., Array]
    slopes: Callable[..., tuple[Any, ...]] | None = None  # None for a step function


def _times(a: Array, b: Array) -> Array:
    """a·b with 0·∞ = 0, which is the limit where a dose of 0 or an overflowing exp meets the chain rule."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _expit(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


FUNCTIONS = {
    "exp": Operation(1, np.exp, lambda x, y: (y,)),
    "expm1": Operation(1, np.expm1, lambda x, y: (np.exp(x),)),
    "log": Operation(1, np.log, lambda x, y: (1 / x,)),
    "ln": Operation(1, np.log, lambda x, y: (1 / x,)),
    "log2": Operation(1, np.log2, lambda x, y: (1 / x / math.log(2),)),
    "log10": Operation(1, np.log10, lambda x, y: (1 / x / math.log(10),)),
    "log1p": Operation(1, np.log1p, lambda x, y: (1 / (1 + x),)),
    "sqrt": Operation(1, np.sqrt, lambda x, y: (0.5 / y,)),
    "abs": Operation(1, np.abs, lambda x, y: (np.sign(x),)),
    "sin": Operation(1, np.sin, lambda x, y: (np.cos(x),)),
    "cos": Operation(1, np.cos, lambda x, y: (-np.sin(x),)),
    "tan": Operation(1, np.tan, lambda x, y: (1 + y * y,)),
    "arcsin": Operation(1, np.arcsin, lambda x, y: (1 / np.sqrt((1 - x) * (1 + x)),)),
    "arccos": Operation(1, np.arccos, lambda x, y: (-1 / np.sqrt((1 - x) * (1 + x)),)),
    "arctan": Operation(1, np.arctan, lambda x, y: (1 / (1 + x * x),)),
    "sinh": Operation(1, np.sinh, lambda x, y: (np.cosh(x),)),
    "cosh": Operation(1, np.cosh, lambda x, y: (np.sinh(x),)),
    "tanh": Operation(1, np.tanh, lambda x, y: (np.cosh(x) ** -2,)),
    "expit": Operation(1, _expit, lambda x, y: (y * _expit(-x),)),
    "logit": Operation(1, lambda x: np.log(x / (1 - x)), lambda x, y: (1 / x / (1 - x),)),
    "floor": Operation(1, np.floor),
    "ceil": Operation(1, np.ceil),
    "min": Operation(2, np.minimum, lambda a, b, y: (a <= b, a > b)),
    "max": Operation(2, np.maximum, lambda a, b, y: (a >= b, a < b)),
    "where": Operation(3, np.where, lambda test, a, b, y: (0.0, test != 0, test == 0)),
}
_EQUAL, _UNEQUAL = Operation(2, np.equal), Operation(2, np.not_equal)
_OPERATORS: dict[type, Operation] = {
    ast.Add: Operation(2, np.add, lambda a, b, y: (1.0, 1.0)),
    ast.Sub: Operation(2, np.subtract, lambda a, b, y: (1.0, -1.0)),
    ast.Mult: Operation(2, np.multiply, lambda a, b, y: (b, a)),
    ast.Div: Operation(2, np.divide, lambda a, b, y: (1 / b, -y / b)),
    ast.Mod: Operation(2, np.mod, lambda a, b, y: (1.0, -(a // b))),
    ast.Pow: Operation(2, np.power, lambda a, b, y: (_times(b, a ** (b - 1)), _times(y, np.log(a)))),
    ast.USub: Operation(1, np.negative, lambda x, y: (-1.0,)),
    ast.UAdd: Operation(1, np.positive, lambda x, y: (1.0,)),
    ast.Not: Operation(1, np.logical_not),
    ast.And: Operation(2, np.logical_and),
    ast.Or: Operation(2, np.logical_or),
    ast.Lt: Operation(2, np.less),
    ast.LtE: Operation(2, np.less_equal),
    ast.Gt: Operation(2, np.greater),
    ast.GtE: Operation(2, np.greater_equal),
    ast.Eq: _EQUAL,
    ast.NotEq: _UNEQUAL,
}
_SPELLINGS = {"^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "~": "not", "−": "-", "×": "*"}
_SPELLINGS |= {"≤": "<=", "≥": ">="} | {word: word for word in ("and", "or", "not", "in")}
_TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")|(?P<quoted>`[^`]+`)|(?P<number>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"""
    r"|(?:(?:np|numpy|math)\.)?(?P<name>[^\W\d]\w*)|(?P<symbol>\*\*|&&|\|\||[<>=!]=|[-+*/%<>()\[\],^&|~−×≤≥])|\S"
)


class Applied(NamedTuple):
    operation: Operation
    arguments: tuple[Node, ...]


Node: TypeAlias = "Applied | str | Array"  # an operation, a name or a constant


class _Parser:
    """Python's parser sees only operators, brackets and placeholders, so `lambda` is a name like any other."""

    def __init__(self, text: str) -> None:
        self.leaves: dict[str, str | Array] = {}
        self.names: dict[str, None] = {}
        source = " ".join(map(self._token, _TOKEN.finditer(text)))
        try:
            tree = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise InputError("check its brackets and operators, and write products with *, as in 2*x.") from None
        self.root = self._node(tree, 0)

    def _token(self, match: re.Match[str]) -> str:
        kind, token = match.lastgroup, match.group(match.lastgroup or 0)
        leaf: str | Array
        if kind is None:
            remedy = "Compare with ==." if token == "=" else "Put `backticks` round a column name that has it."
            raise InputError(f"{token!r} has no meaning here. {remedy}")
        if kind == "symbol" or token in _SPELLINGS:
            return _SPELLINGS.get(token, token)
        if kind == "number":
            leaf = np.array(float(token.replace("_", "")))
        elif kind == "text":
            leaf = np.array(token[1:-1])
        elif token in ("True", "False"):
            leaf = np.array(token == "True")
        else:
            leaf = token.strip("`")
        key = f"_{len(self.leaves)}"
        self.leaves[key] = leaf
        return key

    def _node(self, tree: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise InputError(f"it is more than {MAX_DEPTH} operations deep. Compute part of it as a column.")

        def applied(operation: Operation, *parts: ast.expr) -> Node:
            return Applied(operation, tuple(self._node(part, depth + 1) for part in parts))

        def compared(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
            if type(operator) in _OPERATORS:
                return applied(_OPERATORS[type(operator)], left, right)
            if not (isinstance(right, ast.List | ast.Tuple) and right.elts and isinstance(left, ast.Name)):
                raise InputError("`in` takes a name and a list, as in x in [1, 2].")
            found = _joined(ast.Or, [applied(_EQUAL, left, item) for item in right.elts])
            return found if isinstance(operator, ast.In) else Applied(_OPERATORS[ast.Not], (found,))

        match tree:
            case ast.Name(key):
                leaf = self.leaves[key]
                if isinstance(leaf, str) and leaf != "pi":
                    self.names[leaf] = None
                return leaf
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return applied(_OPERATORS[type(operator)], left, right)
            case ast.UnaryOp(sign, operand):
                return applied(_OPERATORS[type(sign)], operand)
            case ast.BoolOp(connective, parts):
                return _joined(type(connective), [self._node(part, depth + 1) for part in parts])
            case ast.Compare(left, operators, rights):
                if any(isinstance(inner, ast.Compare) for middle in rights[:-1] for inner in ast.walk(middle)):
                    raise InputError("it nests comparisons inside a chain of them. Join them with `and`.")
                return _joined(ast.And, list(map(compared, [left, *rights], operators, rights)))
            case ast.Call(ast.Name(key), arguments, []) if isinstance(name := self.leaves[key], str):
                if name not in FUNCTIONS:
                    raise unknown("function", name, FUNCTIONS)
                if len(arguments) != FUNCTIONS[name].arity:
                    raise InputError(f"{name} takes {FUNCTIONS[name].arity} argument(s), not {len(arguments)}.")
                return applied(FUNCTIONS[name], *arguments)
        raise InputError("only arithmetic, comparisons and the usual functions are allowed. Write products with *.")


def _joined(connective: type, parts: list[Node]) -> Node:
    """`and` or `or` over the parts, as a balanced tree so that a long list is not a deep one."""
    if len(parts) == 1:
        return parts[0]
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    return Applied(_OPERATORS[connective], tuple(_joined(connective, half) for half in halves))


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
        if all(is_text) and node.operation in (_EQUAL, _UNEQUAL):
            return np.asarray(node.operation.apply(*arguments)), {}
        culprit = node.arguments[is_text.index(True)]
        raise InputError(f"{str(culprit)!r} is text, which can only be compared with other text, by == or !=.")
    arguments = tuple(argument.astype(float, copy=False) for argument in arguments)
    result = np.asarray(node.operation.apply(*arguments))
    derivatives: dict[str, Array] = {}
    if node.operation.slopes and any(inner):
        for slope, partials in zip(node.operation.slopes(*arguments, result), inner, strict=True):
            for name, partial in partials.items():
                derivatives[name] = derivatives.get(name, 0.0) + _times(slope, partial)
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


@dataclass(frozen=True)
class Expression:
    """Arithmetic, powers (`**` or `^`), `FUNCTIONS`, `pi`, comparisons, `in`, `and`, `or` and `not`.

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
            parser = _Parser(self.text)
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
