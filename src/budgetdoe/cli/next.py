"""budgetdoe next PROBLEM.toml SHEET.csv ..."""

from __future__ import annotations

import argparse
import os

import budgetdoe
from budgetdoe.cli import options, output, reading, solve
from budgetdoe.errors import InputError

EXAMPLE = """\
example:
  budgetdoe solve problem.toml --sheet first.csv
  (make the runs, and type their results into the last column)
  budgetdoe next problem.toml first.csv --sheet second.csv

The file's constraints apply to each batch by itself. Name every sheet so far."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLE
    parser.add_argument("problem", metavar="PROBLEM.toml", help="the problem file")
    parser.add_argument("filled", nargs="+", metavar="SHEET.csv", help="run sheets with their results filled in")
    parser.add_argument("--estimates-only", action="store_true", help="design no further batch")
    options.add_columns(parser, example="y=yield")
    solve.add_design_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from budgetdoe.files.results import read_results

    declared = solve.read(arguments)
    chosen = solve.search_options(arguments, declared)
    if arguments.estimates_only and (arguments.sheet or arguments.out or arguments.plot or arguments.report):
        raise InputError("--estimates-only designs no batch to write. Leave it out, or ask for no files.")
    paths = [os.path.realpath(path) for path in (*declared.inputs, *arguments.filled)]
    sheets = []
    for path in arguments.filled:
        if paths.count(os.path.realpath(path)) > 1:
            raise InputError(f"{path} is named twice, here or in the problem file, so its runs would count twice.")
        sheet, how = read_results(path, declared, arguments.columns)
        reading.tell(arguments, how)
        sheets.append(sheet)
    estimates = budgetdoe.estimate(declared.problem, sheets, seed=chosen.get("seed", 0))
    if arguments.estimates_only:
        output.report(arguments, {"estimates": estimates.summary()}, estimates)
    else:
        solve.solve_and_report(arguments, estimates.problem, chosen, estimates)
