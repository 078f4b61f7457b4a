"""`budgetdoe backtest`: how well a sweep's smaller runs would have forecast its largest."""

from __future__ import annotations

import argparse

from budgetdoe import files, plots, scaling
from budgetdoe.cli import sweeps
from budgetdoe.cli.output import progress, report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", help="a table with loss, and with flops or params and tokens")
    add("--reach", type=sweeps.quantities, metavar="X,X,...", help="how far to extrapolate (default 3,10,30,100,300)")
    sweeps.add_level(parser)
    sweeps.add_shared(parser, out="each forecast", plot="the errors against the reach")


def run(arguments: argparse.Namespace) -> None:
    runs, law = sweeps.read_results(arguments), sweeps.law(arguments)
    reaches = {"reaches": arguments.reach} if arguments.reach else {}
    with progress() as show:
        counter = sweeps.counter(show, "replay")
        result = scaling.backtest(runs, law, level=arguments.level, seed=arguments.seed, progress=counter, **reaches)
    if arguments.out:
        files.write_table(result.forecasts.rename(columns={"loss": "forecast"}), arguments.out)
    if arguments.plot:
        plots.save(plots.scaling.backtest(result), arguments.plot)
    data = {"level": result.level, "by_reach": result.by_reach, "plans": result.plans, "forecasts": result.forecasts}
    report(arguments, data, result)
