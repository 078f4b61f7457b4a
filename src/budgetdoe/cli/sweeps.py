"""What the scaling-law commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from budgetdoe import files, scaling
from budgetdoe.cli import options
from budgetdoe.cli.options import quantity
from budgetdoe.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def quantities(text: str) -> list[float]:
    """The argument type of numbers separated by commas."""
    return [quantity(part) for part in text.split(",")]


def assignments(text: str) -> dict[str, float]:
    """The argument type of NAME=NUMBER pairs separated by commas."""
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(name.strip() and value for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=NUMBER,NAME=NUMBER.")
    return {name.strip(): quantity(value) for name, _, value in pairs}


def setting(values: list[float], option: str) -> dict[str, float]:
    if len(values) > 2:
        raise InputError(f"{option} takes FLOPs, or a size and tokens such as 7B,2T. Repeat it for further runs.")
    return dict(zip(["flops"] if len(values) == 1 else ["params", "tokens"], values, strict=True))


def add_shared(parser: argparse.ArgumentParser, *, out: str, plot: str) -> None:
    """The law, and the usual options. `out` and `plot` say what the command writes and draws."""
    add = parser.add_argument_group("the law").add_argument
    add("--law", help="coupled (default), chinchilla, tied, data_constrained, power, line, or a formula with --guess")
    add("--guess", type=assignments, metavar="NAME=X,...", help="the parameters of a formula, with starting values")
    add("--fix", type=assignments, metavar="NAME=X,...", help="hold parameters of the --law at these values")
    options.add_columns(parser)
    options.add_out(parser, out)
    options.add_plot(parser, plot)
    options.add_seed(parser)
    options.add_json(parser)


def add_level(parser: argparse.ArgumentParser) -> None:
    meaning = "the chance that an interval is meant to have"
    parser.add_argument("--level", type=quantity, default=0.9, metavar="90%", help=meaning)


def law(arguments: argparse.Namespace) -> scaling.Law | None:
    from budgetdoe.scaling.laws import as_law

    if arguments.law is None:
        if arguments.guess or arguments.fix:
            raise InputError("--guess and --fix describe a --law. Name one, as in --law chinchilla.")
        return None
    chosen = scaling.expression_law(arguments.law, arguments.guess) if arguments.guess else as_law(arguments.law)
    return chosen.fix(**(arguments.fix or {}))


def read_results(arguments: argparse.Namespace) -> pd.DataFrame:
    return files.read_runs(
        arguments.runs, arguments.columns, required=("loss",) if arguments.guess else ("flops", "loss")
    )


def read_more(path: str, arguments: argparse.Namespace) -> pd.DataFrame:
    """A table that need not have losses. One `--column` serves all of a command's files, so it may lack that one."""
    from budgetdoe.columns.names import spelling

    columns = dict(arguments.columns)
    if "loss" in columns and not spelling(files.read_table(path).columns, columns["loss"]):
        del columns["loss"]
    return files.read_runs(path, columns, required=())


def counter(show: Callable[[str], None], what: str) -> Callable[[int, int], None]:
    return lambda done, total: show(f"{what} {done} of {total}")


def text(table: pd.DataFrame) -> str:
    from budgetdoe.scaling import display

    return display.text(table)
