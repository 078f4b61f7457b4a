"""budgetdoe compare: formulas on a table, or scaling laws on a sweep, by their evidence."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from budgetdoe.cli import options, output, reading
from budgetdoe.errors import InputError

if TYPE_CHECKING:
    from budgetdoe.selection import Comparison

EXAMPLES = """\
examples:
  budgetdoe compare runs.csv
  budgetdoe compare runs.csv --law chinchilla --law coupled
  budgetdoe compare data.csv --model "y ~ x" --model "y ~ x + x**2" --cost hours
  budgetdoe compare data.csv --response y --features a,b --features a,b,c

Without --model or --features, the file is a sweep of training runs and scaling laws are compared."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("table", help="a table with one row for each run")
    parser.add_argument("--law", action="append", metavar="NAME", help="a scaling law (default: all that apply)")
    parser.add_argument("--model", action="append", default=[], metavar="FORMULA", help="a linear model; repeat it")
    parser.add_argument(
        "--features", action="append", default=[], metavar="A,B", help="a linear model of these columns"
    )
    parser.add_argument("--response", metavar="Y", help="the column or expression that the linear models predict")
    parser.add_argument("--cost", metavar="COLUMN", help="for linear models, the column that says which runs are cheap")
    parser.add_argument(
        "--cheap", type=options.quantity, metavar="SHARE", help="the share that is cheap (default: 0.5)"
    )
    options.add_columns(parser)
    options.add_out(parser, "the comparison")
    options.add_plot(parser, "the evidence against the prior's width")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from budgetdoe import plots, scaling

    cheap = 0.5 if arguments.cheap is None else arguments.cheap
    if arguments.model or arguments.features:
        comparison = _linear_models(arguments, cheap)
    elif arguments.response or arguments.cost:
        raise InputError("--response and --cost go with linear models. Give each model with --model or --features.")
    else:
        runs = reading.runs(arguments, arguments.table, keep=["loss"] if arguments.law else [])
        comparison = scaling.compare_laws(runs, arguments.law, cheap=cheap)
    if arguments.out:
        output.write_table(arguments, comparison.table, arguments.out)
    if arguments.plot:
        output.write_figure(arguments, plots.selection.comparison(comparison), arguments.plot)
    output.report(arguments, comparison.summary(), comparison)


def _linear_models(arguments: argparse.Namespace, cheap: float) -> Comparison:
    from budgetdoe import files, selection
    from budgetdoe.columns.names import mentioned
    from budgetdoe.files.levels import refuse_false_levels, refuse_twin_levels
    from budgetdoe.files.tables import reading_of
    from budgetdoe.problem.responses import Formula

    if arguments.law:
        raise InputError("laws and linear models have different priors and noise. Compare each kind on its own.")
    if arguments.cheap is not None and not arguments.cost:
        raise InputError("--cheap needs to know what each run costs. Name that column with --cost.")
    responses = {arguments.response, *(Formula(text).label for text in arguments.model)} - {None, ""}
    if len(responses) != 1:
        raise InputError('the models must predict one and the same response. Write "y ~ x", or give --response y.')
    features = [[name.strip() for name in text.split(",") if name.strip()] for text in arguments.features]
    columns = [*(name for listed in features for name in listed), *responses, arguments.cost or ""]
    text = " + ".join([*responses, *arguments.model, *(f"`{name}`" for name in columns if name)])
    used = mentioned(text)
    table = files.read_table(arguments.table, arguments.columns, names=used)
    refuse_false_levels(table, text)
    refuse_twin_levels(table, used)
    reading.tell(arguments, reading_of(table, arguments.table, used, arguments.columns))
    return selection.compare(table, responses.pop(), [*arguments.model, *features], cost=arguments.cost, cheap=cheap)
