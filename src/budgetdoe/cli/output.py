"""Results go to standard output or to files, and everything else to standard error."""

from __future__ import annotations

import argparse
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from budgetdoe import files, plots, reports
from budgetdoe.disk import write_bytes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def report(arguments: argparse.Namespace, data: Mapping[str, Any], text: object) -> None:
    """Print `data` (which may hold arrays and tables) as strict JSON under `--json`, and `text` otherwise.

    One line for each input, on how it was read, goes first.
    """
    for reading in arguments.readings:
        note(str(reading))
    readings = [reading.record() for reading in (*arguments.saved_readings, *arguments.readings)]
    print(files.json_text({**data, "reading": readings}) if arguments.json else _printable(str(text)))


def write_table(arguments: argparse.Namespace, table: pd.DataFrame, path: str) -> None:
    """Write an answer of ours, which any later answer may replace as long as nobody has changed it."""
    from budgetdoe.files.sheets import encoded, filled

    write_bytes(encoded(table, path), path, inputs=arguments.inputs, overwrite=arguments.overwrite, holds=filled(table))


def write_figure(arguments: argparse.Namespace, figure: Figure, path: str) -> None:
    plots.save(figure, path, inputs=arguments.inputs, overwrite=arguments.overwrite)


def write_report(arguments: argparse.Namespace, report: reports.Report) -> None:
    """Write to `--report`, adding how each input was read."""
    whole = replace(report, readings=[*arguments.saved_readings, *arguments.readings])
    reports.save(whole, arguments.report, inputs=arguments.inputs, overwrite=arguments.overwrite)


def write_json(arguments: argparse.Namespace, data: Mapping[str, Any], path: str, *, kind: str) -> None:
    files.write_json(data, path, kind=kind, inputs=arguments.inputs, overwrite=arguments.overwrite)


def note(text: str) -> None:
    print(_printable(text), file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that shows one changing line in a terminal, and nothing in a pipe or a log."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            line = _printable(text)[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")


def _printable(text: str) -> str:
    """Control characters from users' files are shown, not sent to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)
