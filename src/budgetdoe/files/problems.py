"""Problem files: a `Problem` declared in TOML. Keys are the constructors' own arguments, and nothing is run as code."""

from __future__ import annotations

import inspect
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from budgetdoe.columns.names import mentioned
from budgetdoe.criteria import determinant, efficiencies, eigenvalue, largest_variance, trace
from budgetdoe.disk import FilePath, read_text
from budgetdoe.errors import InputError
from budgetdoe.files.documents import check_version
from budgetdoe.files.keys import Readers, check_keys, construct, expect, numeric, read_arguments, within
from budgetdoe.files.layouts import LAYOUTS, as_region, derive, one_row_a_run
from budgetdoe.files.tables import read_table, refuse_spoilt
from budgetdoe.inputs import unknown
from budgetdoe.posterior import Prior
from budgetdoe.problem import constraints, responses
from budgetdoe.problem.blocks import Blocks, SplitPlots
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.linear import Runs

MAX_BYTES = 10_000_000

# The classes that `type = "..."` may name.
TYPES: dict[str, list[type]] = {
    "response": [responses.Nonlinear, responses.GLM, responses.MultiResponse, Blocks, SplitPlots],
    "criterion": [
        trace.AOptimal,
        determinant.DOptimal,
        eigenvalue.EOptimal,
        largest_variance.GOptimal,
        trace.IOptimal,
        trace.COptimal,
        trace.LOptimal,
        efficiencies.WorstCase,
        efficiencies.Weighted,
    ],
    "constraint": [
        constraints.RunCount,
        constraints.Budget,
        constraints.MaxRepeats,
        constraints.Required,
        constraints.Quota,
        constraints.LinearConstraint,
        constraints.MaxLevels,
        constraints.MinBatch,
        constraints.OneOf,
        constraints.MinEfficiency,
    ],
}


@dataclass(frozen=True, eq=False)
class ProblemFile:
    """`options` are arguments for `solve`, `inputs` the files read, and `factors` the columns that the problem uses.

    `where` is the condition that a table of candidates was cut by, if any.
    """

    problem: Problem
    options: dict[str, Any]
    inputs: tuple[Path, ...]
    factors: tuple[str, ...]
    derived: Mapping[str, Expression]
    where: Any


def read_problem(path: FilePath) -> ProblemFile:
    """The problem that a TOML file declares. Tables that it names are found relative to it."""
    text = read_text(path, MAX_BYTES)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that; text and 1.3B go in quotes.") from None
    check_version(numeric(document.pop("version", None)), path)
    with within(path):
        return _Reader(Path(path)).read(document)


class _Reader:
    def __init__(self, path: Path) -> None:
        self.inputs = [path]
        self.names: set[str] = set()
        self.derived: dict[str, Expression] = {}
        self.listed = pd.DataFrame()
        self.condition: Any = None
        self.blocks: Blocks | None = None
        # Arguments that are more than numbers and names, wherever they occur.
        self.readers: Readers = {
            "candidates": self.candidates,
            "completed": self.completed,
            **dict.fromkeys(("points", "earlier"), self.table),
            "prior": lambda given: construct(Prior, given) if isinstance(given, dict) else numeric(given),
            "where": self.where,
            "groups": _each(self.where),
            "constraints": _each(partial(self.typed, "constraint")),
            **dict.fromkeys(("response", "formula"), self.response),
            "mean": lambda given: self.response(given) if isinstance(given, str) else given,
            "responses": _each(self.response),
            "criterion": self.criterion,
            "criteria": _each(self.criterion),
            **dict.fromkeys(("parameters", "coefficients"), self.guesses),
        }

    def read(self, document: dict[str, Any]) -> ProblemFile:
        options = {}
        if "solve" in document:
            from budgetdoe.solving.routes import solve

            with within("solve"):
                options = read_arguments(solve, document["solve"], {}, skip=("problem", "progress"))
        keys = inspect.signature(Problem).parameters
        check_keys(document, [*keys, "solve"], required=["candidates"])
        # Each part may refer to those before it in Problem's own order: the candidates, the response, then the rest.
        document = {key: document[key] for key in keys if key in document}
        self.names = set(_mentions(document)) - set(_declared(document))
        problem = construct(Problem, document, self.readers)
        used = self.names | self.derived.keys() if problem.response is not None else problem.table.columns
        factors = tuple(name for name in problem.table.columns if name in used)
        return ProblemFile(problem, options, tuple(self.inputs), factors, self.derived, self.condition)

    def typed(self, kind: str, given: Any) -> Any:
        """An instance of the class that `type` names, whatever its letter case and underscores."""
        known: dict[str, Callable[..., Any]] = {cls.__name__: cls for cls in TYPES[kind]}
        if kind == "constraint":
            known["BlockSize"] = self.block_size
        arguments = dict(expect(given, dict, f'a table such as {{type = "{next(iter(known))}", ...}}'))
        if "type" not in arguments:
            raise InputError(f"the key 'type' is missing. Choose from: {', '.join(known)}.")
        wanted = re.sub(r"[ _-]", "", str(written := arguments.pop("type"))).lower()
        for name, constructor in known.items():
            if wanted in (name.lower(), name.lower().removesuffix("optimal")):
                built = construct(constructor, arguments, self.readers)
                self.blocks = built if isinstance(built, Blocks) else self.blocks
                return built
        raise unknown(kind, written, known)

    def block_size(self, exactly: int | None = None, at_most: int | None = None) -> constraints.Constraint:
        if self.blocks is None:
            raise InputError('BlockSize needs blocks. Give the response type = "Blocks" or "SplitPlots".')
        return self.blocks.size(exactly, at_most=at_most)

    def response(self, given: Any) -> Any:
        if isinstance(given, list):
            return _each(self.response)(given)
        if not isinstance(given, str):
            return self.typed("response", given)
        refuse_spoilt(self.listed, given)
        return given

    def criterion(self, given: Any) -> Any:
        return given if isinstance(given, str) else self.typed("criterion", given)

    def guesses(self, given: Any) -> Any:
        return self.file(given) if isinstance(given, str) else numeric(given)

    def where(self, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        numbers = self.listed.select_dtypes("number").columns
        return {name: numeric(value) if name in numbers else value for name, value in given.items()}

    def candidates(self, given: Any) -> Any:
        derived = given.get("derived", {}) if isinstance(given, dict) else {}
        with within("derived"):
            self.derived = {name: Expression(text) for name, text in expect(derived, dict, "name = 'formula'").items()}
        if isinstance(given, dict) and given.keys() & {"region", "mixture"}:
            region = as_region(given)
            self.listed = region.listed()
            return region
        table = self.table(given, first=True)
        if isinstance(table, pd.DataFrame):
            self.listed = table
        return table

    def completed(self, given: Any) -> Any:
        table = self.table(given)
        return one_row_a_run(table, self.listed.columns) if isinstance(table, pd.DataFrame) else table

    def table(self, given: Any, *, first: bool = False) -> Any:
        """A file's name, a list of rows, a matrix, columns of the candidates, or a table that says which it is."""
        if isinstance(given, list) and given and isinstance(given[0], list):
            return numeric(given)
        if not isinstance(given, dict):
            given = {"file" if isinstance(given, str) else "rows": given}
        elif given and given.keys() <= set(self.listed.columns):
            given = {"columns": given}
        layouts: Readers = {"file": partial(self.file, rename=given.get("rename", {})), **LAYOUTS}
        check_keys(given, [*layouts, "where", *["rename"] * ("file" in given), *["derived", "region"] * first])
        if len(chosen := [key for key in layouts if key in given]) != 1:
            raise InputError(f"give exactly one of: {', '.join(layouts)}.")
        with within(chosen[0]):
            table = layouts[chosen[0]](given[chosen[0]])
        with within("derived"):
            table = derive(table, self.derived, strict=first)
        with within("where"):
            if "where" in given:
                self.listed = table if first else self.listed
                condition = self.where(given["where"])
                self.condition = condition if first else self.condition
                table = table[Runs(len(table), lambda: table).mask(condition)]
                if table.empty:
                    raise InputError("no row meets this condition. Loosen it.")
        return table.reset_index(drop=True)

    def file(self, name: Any, rename: Any = None) -> pd.DataFrame:
        self.inputs.append(self.inputs[0].parent / expect(name, str, "a file's name in quotes"))
        return read_table(self.inputs[-1], rename, names=self.names if self.listed.empty else self.listed.columns)


def _each(reader: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    def read(given: Any) -> list[Any]:
        results = []
        for place, item in enumerate(expect(given, list, "a list, or repeat a [[heading]] in double brackets"), 1):
            with within(f"entry {place}"):
                results.append(reader(item))
        return results

    return read


def _mentions(node: Any, key: str = "") -> Iterator[str]:
    """Every word of the file that may be a column's name."""
    if key in ("type", "name", "family", "file", "rename", "grid", "rows", "columns"):
        return
    if isinstance(node, dict):
        yield from node if key in ("where", "groups") else ()
        for inner, value in node.items():
            yield from _mentions(value, inner)
    elif isinstance(node, list):
        for item in node:
            yield from _mentions(item, key)
    elif isinstance(node, str) and not key.startswith("criteri"):
        yield node
        yield from mentioned(node)


def _declared(node: Any) -> Iterator[str]:
    """The names of parameters and derived columns, which no column of a file should be mistaken for."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node if isinstance(node, list) else ()):
        yield from value if key in ("parameters", "derived") and isinstance(value, dict) else _declared(value)
