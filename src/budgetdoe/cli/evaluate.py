"""budgetdoe evaluate PROBLEM.toml DESIGN.csv"""

from __future__ import annotations

import argparse

import budgetdoe
from budgetdoe.cli import options, output, reading, solve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM.toml", help="the problem file")
    parser.add_argument("design", metavar="DESIGN.csv", help='a table with a row for each run, or a "count" column')
    options.add_columns(parser, example="count=replicates")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from budgetdoe.files.designs import match_design

    declared = solve.read(arguments)
    problem, counts, own = match_design(arguments.design, declared, arguments.columns)
    reading.tell(arguments, own)
    design = budgetdoe.evaluate(problem, counts)
    added = len(problem.table) - len(declared.problem.table)
    remark = f"\n\nSettings that were not among the candidates, and were added to them: {added}" if added else ""
    output.report(arguments, design.summary() | {"added_candidates": added}, f"{design}{remark}")
