"""Options and argument types that the commands share."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import Any

from budgetdoe import files
from budgetdoe.disk import FilePath, check_destination
from budgetdoe.errors import InputError


class Destination(str):
    """The argument type of a file to write. Before any work starts, it is checked not to be one of the inputs."""


def quantity(text: str) -> float:
    """The argument type of a number such as 1.3B or 1e21."""
    try:
        return files.quantity(text, "the value")
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")


def add_out(parser: argparse.ArgumentParser, what: str) -> None:
    text = f"write {what} to a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file"
    parser.add_argument("--out", type=Destination, metavar="FILE", help=text)


def add_plot(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--plot", type=Destination, metavar="FILE", help=f"draw {what} in a .png, .svg or .pdf file")


def add_report(parser: argparse.ArgumentParser) -> None:
    text = "write one page for a reader who does not code: the question, the answer, figures and tables"
    parser.add_argument("--report", type=Destination, metavar="FILE.html", help=text)


def add_seed(parser: argparse.ArgumentParser, default: int | None = 0) -> None:
    parser.add_argument("--seed", type=int, default=default, metavar="N", help="the same seed gives the same answer")


def add_columns(parser: argparse.ArgumentParser, example: str = "loss=eval/loss") -> None:
    """`--column`, which fills `arguments.columns` for `files.read_runs` and `files.read_table`."""
    text = f"which of the file's columns to use for a name, as in {example}; may be repeated"
    parser.add_argument("--column", action=_Pairs, dest="columns", default={}, metavar="NAME=COLUMN", help=text)


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    """`--overwrite`, for a command that writes files."""
    if any(action.type is Destination for action in parser._actions):
        parser.add_argument("--overwrite", action="store_true", help="replace output files even if they were edited")


def check_destinations(arguments: argparse.Namespace) -> list[FilePath]:
    """Refuse outputs that cannot be written or that are inputs, and give whatever may be an input."""
    given = [item for value in vars(arguments).values() for item in (value if isinstance(value, list) else [value])]
    outputs = [item for item in given if isinstance(item, Destination)]
    inputs: list[FilePath] = [item for item in given if isinstance(item, str) and not isinstance(item, Destination)]
    for path in outputs:
        check_destination(path, inputs)
    if len({os.path.realpath(str(path)) for path in outputs}) < len(outputs):
        raise InputError("two outputs have the same file name. Give each its own.")
    return inputs


class _Pairs(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: object, text: str | Sequence[Any] | None, _: object = None
    ) -> None:
        name, _, value = (part.strip() for part in str(text).partition("="))
        if not (name and value):
            raise argparse.ArgumentError(self, f"{text!r} is not of the form {self.metavar}.")
        setattr(namespace, self.dest, {**getattr(namespace, self.dest), name: value})
