"""Linear models as formulas. formulaic expands the terms and picks full-rank codings, but never evaluates anything."""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import MAX_PARAMETERS
from budgetdoe.problem.expressions import MAX_LENGTH
from budgetdoe.problem.factors import Factor
from budgetdoe.problem.regressors import Linearise, Regressors, check_finite
from budgetdoe.problem.terms import Terms

MAX_PRODUCTS = 50_000  # multiplied out while expanding a formula


@dataclass(frozen=True)
class Formula:
    """`"a + b + a:b + I(a**2) + C(oven)"`, with an intercept unless it says `0 +`. A left-hand side is only a label.

    `x**2` is the square of x, `(a + b)**2` is `a + b + a:b`, and `quadratic(a, b)` is the full quadratic.
    The columns are formulaic's. `version_1` gives those of problem files of that version: an interaction runs through
    its last factor's columns fastest, and a spline keeps every column, numbered from one.
    """

    text: str
    version_1: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip() or len(self.text) > MAX_LENGTH:
            raise InputError(f"a formula must be text of 1 to {MAX_LENGTH} characters, such as '1 + x + x**2'.")

    @property
    def label(self) -> str:
        return self.text.partition("~")[0].strip() if "~" in self.text else ""

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        return partial(_linearise, self.terms(candidates), self.label)

    def terms(self, candidates: pd.DataFrame) -> Terms:
        """The formula's columns, with levels, knots and centres learnt from the candidates."""
        import formulaic

        factors: dict[str, Factor] = {}
        try:
            formula = _expand(self.text, factors, set(candidates.select_dtypes(["object", "string", "category"])))
        except (formulaic.errors.FormulaicError, RecursionError, KeyError, StopIteration):
            raise InputError(
                f"cannot read the formula {self.text[:200]!r}. Check its operators and brackets."
            ) from None
        for factor in factors.values():
            factor.whole_basis = self.version_1
        columns = cache(lambda key, reduced: factors[key].columns(candidates, reduced))
        with np.errstate(all="ignore"):
            spanning = {key: factor.spans_intercept(candidates) for key, factor in factors.items()}
            products = [[columns(*factor) for factor in term] for term in _full_rank_terms(formula, spanning)]
        size = sum(math.prod(len(factor.names) for factor in term) for term in products)
        if not 0 < size <= MAX_PARAMETERS:
            raise InputError(f"the formula has {size} parameters. Give it between 1 and {MAX_PARAMETERS}.")
        return Terms(products, candidates, first_fastest=not self.version_1)


def _linearise(terms: Terms, label: str, table: pd.DataFrame) -> Regressors:
    rows = terms.matrix(table)[None, :, None, :]
    labels = (label,) if label else ()
    return check_finite(Regressors(terms.names, rows, linear=True, labels=labels, formulas={"": terms}), table)


def _full_rank_terms(formula: Any, spanning: dict[str, bool]) -> list[list[tuple[str, bool]]]:
    """Each term's factors, and whether each loses a column to an earlier term.

    formulaic decides that from which factors span the intercept. With two levels standing in for each of those, it
    names a column `f[T.1]` where f is reduced, and two columns `f[0]` and `f[1]` where it is not.
    """
    stand_ins = {key: pd.Categorical([0, 1]) if spans else [0.0, 1.0] for key, spans in spanning.items()}
    names = formula.get_model_matrix(pd.DataFrame(stand_ins, index=[0, 1]), context={}).columns
    return [
        [(key, bool(reduced)) for key, reduced in re.findall(r"(f\d+)(\[T)?", name)]
        for name in names
        if "[0]" not in name
    ]


def _expand(text: str, factors: dict[str, Factor], categorical: set[Any]) -> Any:
    """The formula with each factor replaced by a key of `factors`, so that formulaic sees only names and operators."""
    import formulaic
    from formulaic.parser import DefaultFormulaParser

    source = _keyed(text, factors, {}, categorical)
    if _products(DefaultFormulaParser().get_ast(source)) > MAX_PRODUCTS:
        raise InputError(f"the formula expands to more than {MAX_PRODUCTS:,} products. Use lower-order interactions.")
    formula = formulaic.Formula(source)
    if len(formula) > MAX_PARAMETERS:
        raise InputError(f"the formula has {len(formula)} terms, past the limit of {MAX_PARAMETERS}. Use fewer.")
    return formula


def _keyed(text: str, factors: dict[str, Factor], keys: dict[tuple[str, float], str], categorical: set[Any]) -> str:
    from formulaic.parser.algos import tokenize

    tokens = [(token.kind.value, token.token) for token in tokenize(text)]
    for index, (kind, word) in enumerate(tokens):
        if kind == "operator" and word.startswith("~"):
            tokens = [(kind, word[1:]), *tokens[index + 1 :]]
            break
    words: list[str] = []
    while tokens:
        kind, word = tokens.pop(0)
        if kind == "python" and (inner := re.fullmatch(r"quadratic\((.*)\)", word, re.DOTALL)):
            parts = [part.strip() for part in inner[1].split(",")]
            if len(parts) > 60 or "quadratic(" in inner[1]:
                raise InputError("quadratic takes a list of at most 60 factors, as in quadratic(a, b, c).")
            numeric = [part for part in parts if part.strip("`") not in categorical and not part.startswith("C(")]
            both = [*parts, *map(":".join, itertools.combinations(parts, 2)), *(f"I({part}**2)" for part in numeric)]
            word = f"({_keyed(' + '.join(both), factors, keys, categorical)})"
        elif word == ".":
            raise InputError("a formula cannot use '.', which would take in costs and labels. Name the factors.")
        elif kind in ("name", "python"):
            name = word
            source = f"`{word}`" if kind == "name" else word
            power = 1.0
            if len(tokens) > 1 and tokens[0][1] in ("**", "^") and re.fullmatch(r"\d+\.?\d*", tokens[1][1]):
                name = f"{word}{tokens[0][1]}{tokens[1][1]}"
                power = float(tokens[1][1])
                del tokens[:2]
            word = keys.setdefault((source if kind == "name" else "".join(source.split()), power), f"f{len(keys)}")
            factors.setdefault(word, Factor(name, source, power))
            if words[-2:] in ([word, "*"], [word, ":"]):
                raise InputError(f"in a formula, {name} times itself is just {name}. Write {name}**2 for the square.")
        elif kind == "value":
            is_order = words[-2:] in ([")", "**"], [")", "^"]) and re.fullmatch("[1-9]", word)
            beside = {*words[-1:], *(following for _, following in tokens[:1])}
            is_intercept = word in ("0", "1") and not beside & {"/", "*", "**", "^"}
            if not (is_order or is_intercept):
                raise InputError(f"cannot use {word} there in a formula. Put arithmetic inside I(), as in I(1/x).")
        elif set(word) - set("+-*/:^()"):
            raise InputError(f"{word!r} has no meaning in a formula. Use I() for arithmetic, and Blocks for blocks.")
        words.append(word)
    return " ".join(words)


def _products(node: Any) -> int:
    """An upper bound on the products that expanding a parsed formula takes."""
    total = 0
    while hasattr(node, "operator") and node.operator.symbol in "+-":  # a long sum is a loop, not a recursion
        total += sum(map(_products, node.args[1:]))
        node = node.args[0]
    if not hasattr(node, "operator"):
        return total + 1
    left, right = map(_products, node.args)
    if node.operator.symbol in ("**", "^"):
        if left == 1 or hasattr(node.args[1], "operator"):
            raise InputError("a power of a bracket in a formula means interactions. For arithmetic, put it inside I().")
        size = left ** int(node.args[1].token)
    else:
        size = left * right + (0 if node.operator.symbol == ":" else left + right)
    return total + min(size, MAX_PRODUCTS + 1)
