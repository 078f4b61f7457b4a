"""The operations that an expression may use, and the parser that turns text into a tree of them and nothing else."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, unknown

MAX_DEPTH = 200  # operations applied one on top of another; each + of a sum counts


class Operation(NamedTuple):
    """`apply` takes `arity` arguments. `slopes` takes them and the result, and gives the derivative for each."""

    arity: int
    apply: Callable[..., Array]
    slopes: Callable[..., tuple[Any, ...]] | None = None  # None for a step function


def times(a: Array, b: Array) -> Array:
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
EQUAL = Operation(2, np.equal)
UNEQUAL = Operation(2, np.not_equal)
_OPERATORS: dict[type, Operation] = {
    ast.Add: Operation(2, np.add, lambda a, b, y: (1.0, 1.0)),
    ast.Sub: Operation(2, np.subtract, lambda a, b, y: (1.0, -1.0)),
    ast.Mult: Operation(2, np.multiply, lambda a, b, y: (b, a)),
    ast.Div: Operation(2, np.divide, lambda a, b, y: (1 / b, -y / b)),
    ast.Mod: Operation(2, np.mod, lambda a, b, y: (1.0, -(a // b))),
    ast.Pow: Operation(2, np.power, lambda a, b, y: (times(b, a ** (b - 1)), times(y, np.log(a)))),
    ast.USub: Operation(1, np.negative, lambda x, y: (-1.0,)),
    ast.UAdd: Operation(1, np.positive, lambda x, y: (1.0,)),
    ast.Not: Operation(1, np.logical_not),
    ast.And: Operation(2, np.logical_and),
    ast.Or: Operation(2, np.logical_or),
    ast.Lt: Operation(2, np.less),
    ast.LtE: Operation(2, np.less_equal),
    ast.Gt: Operation(2, np.greater),
    ast.GtE: Operation(2, np.greater_equal),
    ast.Eq: EQUAL,
    ast.NotEq: UNEQUAL,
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


class Parser:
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
        kind = match.lastgroup
        token = match.group(match.lastgroup or 0)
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
            found = _joined(ast.Or, [applied(EQUAL, left, item) for item in right.elts])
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


def renamed(text: str, names: Mapping[str, str]) -> str:
    """An expression with other names in place of these."""

    def token(match: re.Match[str]) -> str:
        name = match[0].strip("`")
        return f"`{names[name]}`" if match.lastgroup in ("name", "quoted") and name in names else match[0]

    return _TOKEN.sub(token, text)


def _joined(connective: type, parts: list[Node]) -> Node:
    """`and` or `or` over the parts, as a balanced tree so that a long list is not a deep one."""
    if len(parts) == 1:
        return parts[0]
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    return Applied(_OPERATORS[connective], tuple(_joined(connective, half) for half in halves))
