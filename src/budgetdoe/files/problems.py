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

import budgetdoe
from budgetdoe.columns.names import mentioned
from budgetdoe.columns.reading import Reading, counted
from budgetdoe.criteria.base import Criterion
from budgetdoe.disk import FilePath, read_text
from budgetdoe.errors import InputError
from budgetdoe.files.counts import one_row_a_run
from budgetdoe.files.documents import check_version
from budgetdoe.files.layouts import Candidates, Table, as_region, derive
from budgetdoe.files.levels import refuse_false_levels, refuse_twin_levels
from budgetdoe.files.schema import PLAIN, Kinds, checked, construct, list_of, numeric, read_arguments, read_by, within
from budgetdoe.files.tables import read_table, reading_of
from budgetdoe.files.versions import VERSIONS, Current
from budgetdoe.inputs import unknown
from budgetdoe.posterior import Prior
from budgetdoe.problem.blocks import Blocks
from budgetdoe.problem.constraints import Constraint
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.kernels import Kernel
from budgetdoe.problem.linear import Runs
from budgetdoe.problem.regressors import Response
from budgetdoe.problem.sets import Sets

MAX_BYTES = 10_000_000

# `type = "..."` may name any class of the package's public names that is of the kind wanted.
IS_KIND: dict[str, Callable[[type], bool]] = {
    "response": lambda cls: issubclass(cls, Response),
    "criterion": lambda cls: issubclass(cls, Criterion),
    "constraint": lambda cls: "runs" in inspect.signature(cls.__call__).parameters,
    "kernel": lambda cls: issubclass(cls, Kernel),
}


@dataclass(frozen=True, eq=False)
class ProblemFile:
    """What a problem file declares, as `read_problem` gives it.

    Attributes:
        problem: The `Problem`.
        options: The file's arguments for `solve`.
        inputs: The paths of the file and of every table that it names.
        factors: The candidates' columns that the problem uses.
        derived: The formula of each derived column.
        where: The condition that the table of candidates was cut by, or None.
        readings: How each file was read.

    Examples:
        >>> declared = bd.files.read_problem("models/dose_response.toml")
        >>> [path.name for path in declared.inputs]
        ['dose_response.toml', 'dose_response_pilot.csv']
        >>> declared.factors
        ('dose', 'sd')
    """

    problem: Problem
    options: dict[str, Any]
    inputs: tuple[Path, ...]
    factors: tuple[str, ...]
    derived: Mapping[str, Expression]
    where: Any
    readings: tuple[Reading, ...]


def read_problem(path: FilePath) -> ProblemFile:
    """The problem that a TOML file declares. Tables that it names are found relative to it.

    Args:
        path: The file.

    Returns:
        A `ProblemFile`.

    Examples:
        >>> declared = bd.files.read_problem("models/dose_response.toml")
        >>> int(bd.solve(declared.problem, **declared.options).counts.sum())
        12
    """
    text = read_text(path, MAX_BYTES)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that; text and 1.3B go in quotes.") from None
    check_version(version := numeric(document.pop("version", None)), path, newest=max(VERSIONS))
    with within(path):
        return _Reader(Path(path), VERSIONS[version]()).read(document)


def built_in(kind: str, name: str) -> type | None:
    """The class of this public `name`, if it is a `kind` that can be made. Nothing else is imported."""
    member = getattr(budgetdoe, name) if name[0].isupper() else None
    return member if isinstance(member, type) and IS_KIND[kind](member) and not inspect.isabstract(member) else None


class _Reader:
    def __init__(self, path: Path, version: Current) -> None:
        self.path = path
        self.version = version
        self.files: list[tuple[Path, pd.DataFrame, Mapping[str, str]]] = []
        self.names: set[str] = set()
        self.also_used: list[str] = []  # columns of parameters and of counts
        self.derived: dict[str, Expression] = {}
        self.listed = pd.DataFrame()
        self.condition: Any = None
        self.blocks: Blocks | None = None
        criterion = read_by(self.criterion)
        self.kinds: Kinds = {
            **PLAIN,
            "Where": read_by(self.where),
            "Criterion | str": criterion,
            "Sequence[Criterion | str]": list_of(criterion),
            "Sequence[Constraint]": list_of(read_by(partial(self.typed, "constraint"))),
            "candidates": read_by(self.candidates),
            "completed": read_by(self.completed),
            "criterion": criterion,
            "prior": read_by(lambda given: construct(Prior, given) if isinstance(given, dict) else numeric(given)),
            "noise_covariance": read_by(self.noise_covariance),
            "mean": read_by(self.mathematics),
            "responses": list_of(read_by(self.response)),
            **dict.fromkeys(("response", "formula"), read_by(self.response)),
            **dict.fromkeys(("points", "earlier"), read_by(self.table)),
            **dict.fromkeys(("parameters", "coefficients"), read_by(self.guesses)),
        }

    def read(self, document: dict[str, Any]) -> ProblemFile:
        document = self.version.defaults() | document
        self.names = set(_mentions(document)) - set(_declared(document))
        # Each part may refer to those before it in Problem's own order: the candidates, the response, then the rest.
        arguments = read_arguments(Problem, document, self.kinds, also={"solve": read_by(_solve_options)})
        options = arguments.pop("solve", {})
        problem = Problem(**arguments)
        used = self.names | self.derived.keys() if problem.response is not None else problem.table.columns
        # A member of a set has the factor `price` in a column such as price_2.
        member = r"_\d+$" if isinstance(problem.candidates, Sets) else ""
        factors = tuple(name for name in problem.table.columns if name in used or re.sub(member, "", name) in used)
        with self.version.checking_levels():
            refuse_twin_levels(self.listed, factors)
        needed = [*used, *factors, *self.also_used]
        readings = [reading_of(table, path, needed, renamed) for path, table, renamed in self.files]
        found = counted(len(problem.table), "candidate")
        own = Reading(str(self.path), "a problem file", found, warnings=tuple(dict.fromkeys(self.version.warnings)))
        inputs = (self.path, *(path for path, _, _ in self.files))
        return ProblemFile(problem, options, inputs, factors, self.derived, self.condition, (own, *readings))

    def typed(self, kind: str, given: Any) -> Any:
        """An instance of the class that `type` names, whatever its letter case and underscores."""
        own: dict[str, Callable[..., Any]] = {"BlockSize": self.block_size} if kind == "constraint" else {}
        written = given.get("type") if isinstance(given, dict) else None
        wanted = re.sub(r"[ _-]", "", str(written)).lower()
        for name in [*own, *dir(budgetdoe)]:
            is_meant = wanted in (name.lower(), name.lower().removesuffix("optimal"))
            if is_meant and (constructor := own.get(name) or built_in(kind, name)):
                built = construct(constructor, {key: given[key] for key in given if key != "type"}, self.kinds)
                self.blocks = built if isinstance(built, Blocks) else self.blocks
                return built
        known = [*(name for name in dir(budgetdoe) if built_in(kind, name)), *own]
        if not isinstance(given, dict):
            raise InputError(f'found {given!r:.60}. Give a table such as {{type = "{known[0]}", ...}}.')
        if written is None:
            raise InputError(f"the key 'type' is missing. Choose from: {', '.join(known)}.")
        raise unknown(kind, written, known)

    def block_size(self, exactly: int | None = None, at_most: int | None = None) -> Constraint:
        if self.blocks is None:
            raise InputError('BlockSize needs blocks. Give the response type = "Blocks" or "SplitPlots".')
        return self.blocks.size(exactly, at_most=at_most)

    def response(self, given: Any) -> Any:
        if isinstance(given, list):
            return list(map(self.response, given))
        if not isinstance(given, str):
            return self.typed("response", given)
        return self.version.formula(self.mathematics(given))

    def mathematics(self, given: Any) -> Any:
        """A formula or a mean, whose columns must not be text by mistake."""
        with self.version.checking_levels():
            refuse_false_levels(self.listed, str(given))
        return given

    def criterion(self, given: Any) -> Any:
        return given if isinstance(given, str) else self.typed("criterion", given)

    def noise_covariance(self, given: Any) -> Any:
        return self.typed("kernel", given) if isinstance(given, dict) else numeric(given)

    def guesses(self, given: Any) -> Any:
        if not isinstance(given, str):
            return numeric(given)
        draws = self.file(given, {})
        self.also_used += list(draws.columns)
        return draws

    def where(self, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        numbers = self.listed.select_dtypes("number").columns
        return {name: numeric(value) if name in numbers else value for name, value in given.items()}

    def candidates(self, given: Any) -> Any:
        if isinstance(given, dict) and "matrices" in given:
            return self.typed("response", given)
        derived = checked(Candidates, {"derived": given.get("derived", {})}).derived if isinstance(given, dict) else {}
        with within("derived"):
            self.derived = {name: Expression(text) for name, text in derived.items()}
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
        if not isinstance(table, pd.DataFrame):
            return table
        count = self.version.count_column(table, self.listed.columns)
        self.also_used += [count] if count else []
        return one_row_a_run(table, count)

    def table(self, given: Any, *, first: bool = False) -> Any:
        """A file's name, a list of rows, a matrix, columns of the candidates, or a table that says which it is."""
        if isinstance(given, list) and given and isinstance(given[0], list):
            return numeric(given)
        if not isinstance(given, dict):
            given = {"file" if isinstance(given, str) else "rows": given}
        elif given and given.keys() <= set(self.listed.columns):
            given = {"columns": given}
        keys = checked(Candidates if first else Table, given)
        with within(keys.layout):
            table = keys.typed_out() if keys.file is None else self.file(keys.file, keys.rename)
        with within("derived"):
            table = derive(table, self.derived, strict=first)
        with within("where"):
            if keys.where is not None:
                self.listed = table if first else self.listed
                condition = self.where(keys.where)
                self.condition = condition if first else self.condition
                table = table[Runs(len(table), lambda: table).mask(condition)]
                if table.empty:
                    raise InputError("no row meets this condition. Loosen it.")
        return table.reset_index(drop=True)

    def file(self, name: str, rename: Mapping[str, str]) -> pd.DataFrame:
        path = self.path.parent / name
        table = read_table(path, rename, names=self.names if self.listed.empty else self.listed.columns)
        self.files.append((path, table, rename))
        return table


def _solve_options(given: Any) -> dict[str, Any]:
    return read_arguments(budgetdoe.solve, given, skip=("problem", "progress"))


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
