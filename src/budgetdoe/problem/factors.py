"""One factor of a formula, such as `x`, `log(x)`, `C(oven)` or `poly(x, 3)`, as named columns of numbers."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError, NotEstimable
from budgetdoe.inputs import Array, column, finite, unknown
from budgetdoe.problem.expressions import Expression, Power
from budgetdoe.problem.terms import Columns

MAX_LEVELS = 1000  # of a categorical factor
MAX_DEGREE = 100  # and degrees of freedom, of a polynomial or a spline
SPLINES = ("bs", "cr", "cc")
BASES = ("poly", *SPLINES, "center", "scale")
CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly")


def levels_of(values: pd.Series) -> pd.Index:
    """The levels that occur, sorted; a pandas Categorical keeps its own order."""
    levels = pd.Categorical(values).remove_unused_categories().categories
    if len(levels) > MAX_LEVELS:
        raise InputError(f"{values.name!r} has {len(levels)} levels, past the limit of {MAX_LEVELS}. Group them.")
    return levels


def level_codes(values: pd.Series, levels: pd.Index) -> Array:
    """Each row's place among the levels."""
    codes = levels.get_indexer(values)
    if (codes < 0).any():
        row = int(codes.argmin())
        if pd.isna(values.iloc[row]):
            raise InputError(f"{values.name!r} is missing at row {row}. Fill it in, or remove that row.")
        raise unknown(f"level of {values.name!r} at row {row}:", str(values.iloc[row]), levels)
    return codes


class Factor:
    """A factor as typed. Its first argument is an `Expression` and the rest are literals, so it runs no code."""

    def __init__(self, name: str, source: str, power: float = 1) -> None:
        self.name = name
        self.power = power
        self.whole_basis = False  # whether a spline keeps every column, numbered from one
        self.transform = ""
        self.options = ast.Call(ast.Name("_"), [], [])
        call = re.fullmatch(r"(\w+)\((.*)\)", source, re.DOTALL)
        if call and call[1] in ("I", "C", *BASES):
            self.transform = call[1]
            source, options = _split_first(call[2])
            try:
                parsed = ast.parse(f"_({options})", mode="eval").body
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                parsed = None
            if not (isinstance(parsed, ast.Call) and isinstance(parsed.func, ast.Name)) or (options and call[1] == "I"):
                raise InputError(f"cannot read the arguments of {name}. Check its commas and brackets.")
            self.options = parsed
        self.expression = Expression(source)
        bare = self.expression.names and source.strip().strip("`") == self.expression.names[0]
        self.column = self.expression.names[0] if bare else None

    def is_categorical(self, candidates: pd.DataFrame) -> bool:
        for name in self.expression.names:
            column(candidates, name)
        if self.transform or self.column is None:
            return self.transform == "C"
        values = candidates[self.column].infer_objects()
        if pd.api.types.is_numeric_dtype(values) or isinstance(values.dtype, pd.CategoricalDtype):
            return isinstance(values.dtype, pd.CategoricalDtype)
        levels = pd.Series(values.dropna().unique())
        words = levels[pd.to_numeric(levels, errors="coerce").isna()]
        if 0 < len(words) < len(levels) / 2:
            raise InputError(
                f"{self.column!r} holds numbers, but also {words.iloc[0]!r}. "
                f"Correct that, or write C({self.name}) if its values are categories."
            )
        return True

    def spans_intercept(self, candidates: pd.DataFrame) -> bool:
        """Whether its columns add up to a constant, so that formulaic leaves one out after an intercept."""
        if self.is_categorical(candidates):
            return True
        if self.transform not in SPLINES or self.whole_basis:
            return False
        return len(self.columns(candidates, True).names) < len(self.columns(candidates, False).names)

    def columns(self, candidates: pd.DataFrame, reduced: bool) -> Columns:
        """Learn levels, knots or centres. `reduced` leaves out what an earlier term, such as the intercept, spans."""
        with self._explained():
            if self.is_categorical(candidates):
                return self._contrasts(candidates, reduced)
            if self.transform in BASES:
                return self._basis(candidates, reduced)
        return Columns(self.name, [self.name], self.expression.names, self._values, self._powers)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from formulaic.errors import FormulaicError

        try:
            yield
        except InputError:
            raise
        except (ArithmeticError, LookupError, TypeError, ValueError, RuntimeError, FormulaicError) as error:
            reason = str(error.__cause__ or error).rstrip(".")
            raise InputError(f"cannot compute {self.name}: {reason}. Check its arguments.") from None

    def _values(self, table: pd.DataFrame) -> Array:
        return self._numbers(table)[:, None] ** self.power

    def _powers(self, table: pd.DataFrame, degrees: Array | float = 1) -> list[Power]:
        if self.power % 1:
            return _whole(self.name, self._values, table)
        powers = self.expression.powers(table)
        return [power._replace(exponent=power.exponent * self.power * degrees) for power in powers]

    def _numbers(self, table: pd.DataFrame) -> Array:
        values = self.expression.evaluate(table)
        if values.dtype.kind == "U":
            raise InputError(f"{self.name} must hold numbers, but holds text. Convert it.")
        return values.astype(float, copy=False)

    def _labels(self, table: pd.DataFrame) -> pd.Series:
        if self.column is None:
            return pd.Series(self.expression.evaluate(table), name=self.name)
        return column(table, self.column)

    def _contrasts(self, candidates: pd.DataFrame, reduced: bool) -> Columns:
        from formulaic.transforms import ContrastsRegistry

        if self.power != 1:
            raise InputError(f"{self.name} is a power of a categorical factor. Remove that term.")
        given = [*self.options.args, *(keyword.value for keyword in self.options.keywords)]
        if len(given) > 1:
            raise InputError(f"{self.name} takes a factor and at most one coding, as in C(oven, contr.sum).")
        choice = given[0] if given else ast.Name("treatment")
        call = choice if isinstance(choice, ast.Call) else ast.Call(choice, [], [])
        kind = ast.unparse(call.func).removeprefix("contr.").lower()
        if kind not in CONTRASTS:
            raise unknown("coding", kind, [f"contr.{name}" for name in CONTRASTS])
        arguments, keywords = _literals(call)
        contrasts = getattr(ContrastsRegistry, kind)(*arguments, **keywords)
        levels = levels_of(self._labels(candidates))
        level_codes(self._labels(candidates), levels)
        if reduced and len(levels) < 2:  # keep its column, so that the rank check names the constant factor
            reduced = False
        matrix = contrasts.get_coding_matrix(list(levels), reduced_rank=reduced)
        template = contrasts.get_factor_format(list(levels), reduced_rank=reduced)
        names = [template.format(name=self.name, field=field) for field in matrix]
        rows = matrix.to_numpy(float)
        values = partial(self._contrast_rows, rows, levels)
        powers = partial(_whole, (self.name, reduced), values)
        return Columns(self.name, names, self.expression.names, values, powers, pd.DataFrame(rows, levels))

    def _contrast_rows(self, rows: Array, levels: pd.Index, table: pd.DataFrame) -> Array:
        return rows[level_codes(self._labels(table), levels)]

    def _basis(self, candidates: pd.DataFrame, reduced: bool) -> Columns:
        """formulaic learns the basis. It evaluates the formula that it is given, so no user's text goes in that."""
        import formulaic

        arguments, keywords = _literals(self.options)
        sizes = [*arguments[:1], keywords.get("df"), keywords.get("degree"), *arguments[2:3]]
        has_degree = self.transform in ("poly", *SPLINES)
        if has_degree and any(isinstance(size, int | float) and size > MAX_DEGREE for size in sizes):
            raise InputError(f"{self.name} is past the limit of {MAX_DEGREE} degrees. Use fewer.")
        text = f"{int(reduced)} + {self.transform}(x, *arguments, **keywords)"
        context = {"arguments": arguments, "keywords": keywords}
        data = self._argument(candidates)
        spec = formulaic.model_matrix(text, data, context=context, output="numpy", na_action="ignore").model_spec
        kept = spec.column_names[reduced:]
        if self.transform == "poly" and len(kept) >= (rank := data["x"].nunique()):
            # Orthogonalising would scale rounding error up into columns that look independent.
            raise NotEstimable(
                f"{self.name} needs {len(kept) + 1} levels, but has {rank}. Add levels or lower its degree."
            )
        suffixes = [f"[{k}]" if self.whole_basis else name.rpartition(")")[2] for k, name in enumerate(kept, 1)]
        names = [self.name + suffix for suffix in suffixes] if len(kept) > 1 else [self.name]
        values = partial(self._basis_values, spec, context, reduced)
        powers: Callable[[pd.DataFrame], list[Power]] = partial(_whole, (self.name, reduced), values)
        if not has_degree or keywords.get("raw") or arguments[1:] == [True]:  # plain powers of x
            powers = partial(self._powers, degrees=np.arange(1, len(kept) + 1))
        return Columns(self.name, names, self.expression.names, values, powers)

    def _argument(self, table: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"x": finite(self._numbers(table), self.expression.text)})

    def _basis_values(self, spec: Any, context: dict[str, Any], reduced: bool, table: pd.DataFrame) -> Array:
        with self._explained():
            matrix = np.asarray(spec.get_model_matrix(self._argument(table), context=context))
        return matrix[:, reduced:] ** self.power


def _whole(key: Hashable, values: Callable[[pd.DataFrame], Array], table: pd.DataFrame) -> list[Power]:
    """Columns that are no product of anything simpler."""
    return [Power(key, values(table))]


def _split_first(arguments: str) -> tuple[str, str]:
    """The text before and after the first comma that is outside brackets and quotes."""
    depth = 0
    for match in re.finditer(r"""'[^']*'|"[^"]*"|`[^`]*`|[][(),]""", arguments):
        depth += (match[0] in "([") - (match[0] in ")]")
        if match[0] == "," and not depth:
            return arguments[: match.start()], arguments[match.end() :]
    return arguments, ""


def _literals(call: ast.Call) -> tuple[Sequence[Any], dict[str, Any]]:
    try:
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        return [ast.literal_eval(argument) for argument in call.args], keywords
    except ValueError:
        raise ValueError("arguments after the first must be plain numbers, text or lists") from None
