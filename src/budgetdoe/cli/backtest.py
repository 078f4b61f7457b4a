"""`budgetdoe backtest`: how well a sweep's smaller runs would have forecast its largest."""

from __future__ import annotations

import argparse

from budgetdoe import plots, scaling
from budgetdoe.cli import output, sweeps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", help="tables with loss, and with flops, params and tokens, or --x")
    add("--reach", type=sweeps.quantities, metavar="X,X,...", help="how far to extrapolate (default 3,10,30,100,300)")
    sweeps.add_level(parser)
    sweeps.add_shared(parser, out="each forecast", plot="the errors against the reach")


def run(arguments: argparse.Namespace) -> None:
    runs = sweeps.results(arguments)
    reaches = {"reaches": arguments.reach} if arguments.reach else {}
    with output.progress() as show:
        counter = sweeps.counter(show, "replay")
        result = scaling.backtest(
            runs,
            sweeps.law(arguments),
            x=arguments.x,
            level=arguments.level,
            seed=arguments.seed,
            progress=counter,
            **reaches,
        )
    if arguments.out:
        output.write_table(arguments, result.forecasts.rename(columns={"loss": "forecast"}), arguments.out)
    if arguments.plot:
        output.write_figure(arguments, plots.scaling.backtest(result), arguments.plot)
    data = {"level": result.level, "by_reach": result.by_reach, "plans": result.plans, "forecasts": result.forecasts}
    output.report(arguments, data, result)
