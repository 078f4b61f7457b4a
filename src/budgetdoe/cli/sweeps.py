"""What the scaling-law commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from budgetdoe import scaling
from budgetdoe.cli import options, reading
from budgetdoe.cli.options import quantity
from budgetdoe.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from budgetdoe.scaling.options import Options


def quantities(text: str) -> list[float]:
    """The argument type of numbers separated by commas."""
    return [quantity(part) for part in text.split(",")]


def assignments(text: str) -> dict[str, float]:
    """The argument type of NAME=NUMBER pairs separated by commas."""
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(name.strip() and value for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=NUMBER,NAME=NUMBER.")
    return {name.strip(): quantity(value) for name, _, value in pairs}


def names(text: str) -> list[str]:
    """The argument type of names separated by commas."""
    return [name.strip() for name in text.split(",")]


def ranges(text: str) -> dict[str, tuple[float, ...] | None]:
    """The argument type of names separated by commas, each with an optional =LOW:HIGH."""
    pairs = [part.partition("=") for part in names(text)]
    return {name.strip(): tuple(map(quantity, ends.split(":"))) if ends else None for name, _, ends in pairs}


def run_values(text: str) -> list[float] | dict[str, float]:
    """The argument type of one run: an amount, a size and tokens, or NAME=NUMBER pairs."""
    return assignments(text) if "=" in text else quantities(text)


def setting(values: list[float] | dict[str, float], option: str, amount: str = "flops") -> dict[str, float]:
    """The run that `run_values` gave, by column. A single number is so much of `amount`."""
    if isinstance(values, dict):
        return values
    if len(values) > 2:
        raise InputError(f"{option} takes FLOPs, or a size and tokens such as 7B,2T. Repeat it for further runs.")
    return dict(zip([amount] if len(values) == 1 else ["params", "tokens"], values, strict=True))


def add_shared(parser: argparse.ArgumentParser, *, out: str, plot: str) -> None:
    """The law, and the usual options. `out` and `plot` say what the command writes and draws."""
    add = parser.add_argument_group("the law").add_argument
    add("--law", help="tilted (default), coupled, chinchilla, tied, power, ..., or a formula with --guess")
    add("--x", metavar="COLUMN", help="the one amount that any error falls with, in place of size and tokens")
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


def asked(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that say what is fitted, as `scaling.fit` names them. A command may lack some."""
    given = {name: getattr(arguments, name, None) for name in ("x", "by", "tune", "metric", "chance", "losses")}
    return {"law": law(arguments)} | {name: value for name, value in given.items() if value is not None}


def table_rules(arguments: argparse.Namespace, *kept: str) -> dict[str, Any]:
    """How the command's files are to be read, given what it fits."""
    from budgetdoe.scaling.options import Options

    return Options.of(**asked(arguments)).table_rules(*kept)


def results(arguments: argparse.Namespace) -> pd.DataFrame:
    """The runs to be fitted, which need a loss unless other outcomes are named."""
    from budgetdoe.scaling.options import Options

    required = () if asked(arguments).keys() & {"metric", "losses"} else ("loss",)
    table = reading.runs(arguments, arguments.runs, required=required, **table_rules(arguments))
    amend_readings(arguments, Options.of(**asked(arguments)).read(table, None)[2])
    return table


def amend_readings(arguments: argparse.Namespace, settled: Options) -> None:
    """Keep the lines on how the files were read true, now that these options have found the amount in them."""
    arguments.readings = [settled.amended(each) for each in arguments.readings]


def counter(show: Callable[[str], None], what: str) -> Callable[[int, int], None]:
    return lambda done, total: show(f"{what} {done} of {total}")


def text(table: pd.DataFrame) -> str:
    from budgetdoe.scaling import display

    return display.text(table)
