"""From files and folders to the tables in them, each read by its own tracker's reader."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from budgetdoe.columns.names import folded, is_named
from budgetdoe.columns.progress import is_planned_length
from budgetdoe.columns.reading import Reading
from budgetdoe.columns.roles import CURVES, NAMES, SIZES, VALUE, Choices, MissingColumn, Roles, present
from budgetdoe.disk import FilePath
from budgetdoe.errors import InputError
from budgetdoe.files import formats
from budgetdoe.files.tables import as_table, named
from budgetdoe.files.trackers import csv_loggers, hugging_face, mlflow, tensorboard, weights_and_biases
from budgetdoe.files.trackers.source import Source, log_table
from budgetdoe.inputs import abridged

Paths = FilePath | Iterable[FilePath]
PlainReader = Callable[[pd.DataFrame, Path, str], Source]

JSON_READERS = (hugging_face.read_state, tensorboard.read_json)
CELL_READERS = (
    tensorboard.read_csv,
    mlflow.read_chart,
    weights_and_biases.read_project,
    weights_and_biases.read_chart,
    csv_loggers.read_lightning,
    csv_loggers.read_keras,
)
TABLES = {".csv", ".tsv", ".parquet", ".xlsx", *formats.JSON}  # what is read of a folder
MAX_FILES = 10_000
_SAYS_NOTHING = r"(/checkpoint-\d+)?/trainer_state$|/metrics$"  # in a run's name


class Opened(NamedTuple):
    """A table with the `reading` of it so far, and the roles that are `given` for it by the user or by its layout."""

    table: pd.DataFrame
    reading: Reading
    given: Choices
    is_log: bool


def read_sources(
    paths: Paths, given: Choices, plain: PlainReader, keep: Collection[str] = (), labels: Collection[str] = ()
) -> list[Opened]:
    """The tables at `paths`. One that is no tracker's goes to `plain`, with its run's name in case it holds only one.

    A folder's other files are passed over: those that are no tables, and those in which `plain` misses a column.
    The columns `labels` stay text.
    """
    listed = as_paths(paths)
    found = list({os.path.realpath(path): path for each in listed for path in files_in(each)}.values())
    name = described(listed)
    if not found:
        raise InputError(
            f"{name or 'the list'} holds no table or log as CSV, TSV, JSON, Parquet or xlsx. Event files, .wandb files "
            "and databases are not read: download or export their scalars."
        )
    if len(found) > MAX_FILES:
        raise InputError(f"{name} holds {len(found):,} tables or logs, and the limit is {MAX_FILES:,}. Give fewer.")
    sources: dict[Path, Source] = {}
    skipped = []
    for path, run in zip(found, _run_names(found), strict=True):
        try:
            source = mlflow.read_run(path) if path.is_dir() else _read(path, run, given, plain, labels)
        except MissingColumn as error:
            if path in listed:
                raise
            skipped.append((path, error))
        else:
            sources |= {path: _with_settings(source, path, given, keep, labels)} if source else {}
    if not sources:
        raise skipped[0][1] if skipped else InputError(f"{listed[0]} holds no run that has logged anything.")
    opened = [_opened(alike, given, name if len(alike) > 1 else None) for alike in _alike(sources)]
    notes = (f"Passed over {abridged([str(path) for path, _ in skipped], 3)}.",) if skipped else ()
    return [each._replace(reading=replace(each.reading, notes=notes)) for each in opened]


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def described(paths: Paths) -> str:
    """What a reading calls these files and folders."""
    return abridged(list(map(str, as_paths(paths))), 3)


def files_in(path: Path) -> Iterator[Path]:
    """`path` if it is a file or an MLflow run, and else all such below it."""
    if not path.is_dir() or mlflow.is_run(path):
        yield path
    elif state := hugging_face.latest_state(path):
        yield state
    else:
        for inner in sorted(path.iterdir()):
            is_wanted = not inner.is_symlink() if inner.is_dir() else inner.suffix.lower() in TABLES
            if is_wanted and not inner.name.startswith((".", "~$")):
                yield from files_in(inner)


def _run_names(paths: Sequence[Path]) -> list[str]:
    """For files of one run each, the parts of their paths that tell them apart."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    stems = [re.sub(_SAYS_NOTHING, "", path.with_suffix("").as_posix()) for path in whole]
    if len(set(stems)) < len(stems):
        stems = [path.as_posix() for path in whole]
    parts = [stem.split("/") for stem in stems]
    while True:
        endings = Counter(each[-1] for each in parts if len(each) > 1 and not re.search("loss|-tag-", each[-1]))
        shorter = [each[:-1] if endings[each[-1]] > 1 else each for each in parts]
        if shorter == parts or len(set(map(tuple, shorter))) < len(parts):
            break
        parts = shorter
    while min(map(len, parts)) > 1 and len({each[0] for each in parts}) == 1:
        parts = [each[1:] for each in parts]
    return ["/".join(each) for each in parts]


def _read(path: Path, run: str, given: Choices, plain: PlainReader, labels: Collection[str]) -> Source:
    def is_label(name: str) -> bool:
        is_run = any(map(partial(is_named, name), NAMES["run"].strong))
        return is_run or _is_among(name, ("run", *labels), given)

    if path.suffix.lower() in formats.JSON:
        records = formats.read_records(path)
        for read_json in JSON_READERS:
            if source := read_json(list(records.values()), path, run):
                return source
        cells = named(formats.records_as_cells(records, path), path)
    else:
        cells = named(formats.read_cells(path, is_label), path)
    found = (read(cells, path, run) for read in CELL_READERS if len(cells))
    return next(filter(None, found), None) or plain(cells, path, run)


def _is_among(column: str, wanted: Collection[str], given: Choices) -> bool:
    """Whether a file's column is one of those `wanted`, by its own name or by the user's word."""
    return any(folded(column) == folded(given.get(name) or name) for name in wanted)


def _with_settings(
    source: Source, path: Path, given: Choices, keep: Collection[str], labels: Collection[str]
) -> Source:
    """A run may have hundreds of settings. Only its sizes, its length and those that the user names become columns."""
    settings = {name: value for name, value in source.settings.items() if value.strip()}
    roles = Roles(pd.DataFrame(columns=list(settings)), {}, str(path)) if settings else None
    wanted = {name: name for role in SIZES if roles for name in roles.could_be(role)}
    wanted |= {name: name for name in settings if is_planned_length(name)}
    for asked in (*keep, *(str(text).partition("*")[0] for text in given.values())):
        for name in settings:
            if folded(asked) in (folded(name), folded(name.partition(".")[2])):
                wanted[asked] = name
    if not (wanted := {new: old for new, old in wanted.items() if new not in source.table}):
        return source
    as_text = [name for name in wanted if _is_among(name, labels, given)]
    row = as_table(pd.DataFrame([{new: settings[old] for new, old in wanted.items()}]), path, as_text)
    return replace(source, table=source.table.merge(row, how="cross"))


def _alike(sources: dict[Path, Source]) -> Iterable[dict[Path, Source]]:
    """Logs with one metric a row go together, since a run's metrics may lie in several. Any other stands alone."""
    groups: dict[object, dict[Path, Source]] = {}
    for path, source in sources.items():
        is_part = source.is_log and VALUE in source.table
        groups.setdefault((source.layout, *source.roles.values()) if is_part else path, {})[path] = source
    return groups.values()


def _opened(sources: dict[Path, Source], given: Choices, name: str | None) -> Opened:
    path, first = next(iter(sources.items()))
    table = pd.concat([source.table for source in sources.values()], ignore_index=True)
    ignored = tuple(column for source in sources.values() for column in source.ignored)
    return Opened(
        table,
        Reading(name or str(path), first.layout, files=tuple(map(str, sources)), ignored=ignored),
        {**first.roles, **given},
        first.is_log,
    )


def plain_table(cells: pd.DataFrame, path: Path, given: Choices, labels: Collection[str] = ()) -> pd.DataFrame:
    """Runs 1.1 and 1.10 differ, and 7B is a name. A table with steps or states is a tracker's, so NaN is divergence."""
    roles = Roles(cells, present(given, cells.columns), str(path))
    sizes = roles.could_be("params")
    asked = [name for name in cells.columns if _is_among(name, labels, given)]
    labels = [name for name in (*roles.could_be("run"), *asked) if name not in sizes]
    if roles.could_be("state") or roles.steps():
        return log_table(cells, path, labels, [name for role in ("loss", *CURVES) for name in roles.could_be(role)])
    return as_table(cells, path, labels)
