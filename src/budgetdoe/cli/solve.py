"""budgetdoe solve PROBLEM.toml"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import budgetdoe
from budgetdoe import files, plots, reports
from budgetdoe.cli import options, output, reading
from budgetdoe.errors import InputError

if TYPE_CHECKING:
    from budgetdoe.files.problems import ProblemFile
    from budgetdoe.problem.declaration import Problem

EXAMPLE = """\
A problem file, at its smallest:

  version = 2
  candidates.grid.x = {from = -1, to = 1, count = 21}
  response = "1 + x + x**2"
  criterion = "D"
  constraints = [{type = "RunCount", n = 9}]

Options given here override the file's [solve] table."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLE
    parser.add_argument("problem", metavar="PROBLEM.toml", help="the problem file")
    add_design_options(parser)


def add_design_options(parser: argparse.ArgumentParser) -> None:
    """How to search, and what to write."""
    options.add_out(parser, "the runs and their counts")
    sheet = "write one row for each run, in a random order that keeps blocks and whole plots together"
    parser.add_argument("--sheet", type=options.Destination, metavar="FILE", help=sheet)
    steps = "round the sheet's settings to multiples of STEP: all its ranges, or one column; may be repeated"
    parser.add_argument("--round-to", action="append", type=_step, metavar="[COLUMN=]STEP", help=steps)
    options.add_plot(parser, "the runs")
    options.add_report(parser)
    options.add_json(parser)
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--relaxed", dest="integer", action="store_const", const=False, help="allow fractions of runs")
    kind.add_argument(
        "--integer",
        dest="integer",
        action="store_const",
        const=True,
        help="whole runs (the default, but not with cvxpy)",
    )
    parser.add_argument("--method", choices=("auto", "cvxpy", "pyomo"), help="the route to the answer (default: auto)")
    parser.add_argument("--gap", type=options.quantity, help="stop once the efficiency bound is 1 - GAP, as in 1%%")
    parser.add_argument("--time-limit", type=options.quantity, metavar="SECONDS", help="return the best design by then")
    parser.add_argument("--effort", type=options.quantity, help="scale the work done without a time limit (default: 1)")
    parser.add_argument("--solver", metavar="NAME", help="an installed cvxpy or Pyomo solver")
    options.add_seed(parser, default=None)


def _step(text: str) -> tuple[str, float]:
    name, _, step = text.rpartition("=")
    return name.strip(), options.quantity(step)


def run(arguments: argparse.Namespace) -> None:
    declared = read(arguments)
    solve_and_report(arguments, declared.problem, search_options(arguments, declared))


def read(arguments: argparse.Namespace) -> ProblemFile:
    declared = files.read_problem(arguments.problem)
    arguments.inputs += declared.inputs
    for each in declared.readings:
        reading.tell(arguments, each)
    return declared


def search_options(arguments: argparse.Namespace, declared: ProblemFile) -> dict[str, Any]:
    """The arguments for `solve`, once those for the sheet have been checked too."""
    names = ("integer", "method", "gap", "time_limit", "effort", "solver", "seed")
    chosen = declared.options | {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if arguments.sheet and not chosen.get("integer", chosen.get("method") != "cvxpy"):
        raise InputError("a relaxed design has no run sheet. Use --integer, or --out in place of --sheet.")
    if arguments.round_to and not arguments.sheet:
        raise InputError("--round-to rounds the settings on a run sheet. Give --sheet too.")
    if "" in (steps := dict(arguments.round_to or ())) and len(steps) > 1:
        raise InputError("--round-to takes one step for all, or COLUMN=STEP for each. Name every column.")
    return chosen


def solve_and_report(
    arguments: argparse.Namespace, problem: Problem, chosen: Mapping[str, Any], estimates: Any = None
) -> None:
    """Solve with the `chosen` options, write the files asked for, and print any estimates and the design."""
    with output.progress() as show:

        def progress(state: Any) -> None:
            show(f"{state.seconds:.0f} s: value {state.value:.7g}, efficiency at least {state.efficiency_bound:.4%}")

        show(f"solving over {len(problem.table):,} candidates")
        design = budgetdoe.solve(problem, progress=progress, **chosen)
    try:
        if arguments.out:
            output.write_table(arguments, design.runs, arguments.out)
        sheet = None
        if arguments.sheet:
            steps = dict(arguments.round_to or ())
            sheet = budgetdoe.run_sheet(design, seed=chosen.get("seed", 0), round_to=steps.get("", steps or None))
            output.write_table(arguments, sheet, arguments.sheet)
        if arguments.plot:
            output.write_figure(arguments, plots.designs.design(design), arguments.plot)
        if arguments.report:
            output.write_report(arguments, reports.of_design(design, sheet=sheet, estimates=estimates))
    finally:  # a long solve is not lost to a file that cannot be written
        if estimates is None:
            output.report(arguments, design.summary(), design)
        else:
            output.report(arguments, {"estimates": estimates.summary(), **design.summary()}, f"{estimates}\n\n{design}")
