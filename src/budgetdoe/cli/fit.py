"""`budgetdoe fit`: from finished runs, or a saved fit, to forecasts."""

from __future__ import annotations

import argparse
from typing import Any

from budgetdoe import files, plots, scaling
from budgetdoe.cli import options, sweeps
from budgetdoe.cli.output import report
from budgetdoe.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("runs", nargs="?", help="a table with loss, and with flops or params and tokens")
    source.add_argument("--load", metavar="FILE", help="a fit written by --save, in place of the runs")
    add("--at", type=sweeps.quantities, action="append", default=[], metavar="N,D|FLOPS", help="forecast this run")
    add("--at-file", metavar="FILE", help="forecast each row of this table")
    add("--optimal", type=options.quantity, action="append", metavar="FLOPS", help="the best size for this compute")
    add("--loss", type=options.quantity, action="append", help="the compute that reaches this loss")
    sweeps.add_level(parser)
    add("--method", choices=("bayes", "huber"), help="huber is the published fit, with a bootstrap")
    add("--save", type=options.Destination, metavar="FILE", help="write the fit to a .json file")
    sweeps.add_shared(parser, out="the forecasts", plot="the fit, its forecast band and the residuals")


def run(arguments: argparse.Namespace) -> None:
    import pandas as pd

    fitted, level = _fit(arguments), arguments.level
    asked: list[Any] = [sweeps.setting(values, "--at") for values in arguments.at]
    if arguments.at_file:
        asked.append(sweeps.read_more(arguments.at_file, arguments).rename(columns={"loss": "actual"}))
    if arguments.out and not asked:
        raise InputError("--out writes forecasts. Ask for some with --at or --at-file, or keep the fit with --save.")
    forecasts = pd.concat([pd.DataFrame(), *(fitted.predict(rows, level) for rows in asked)], ignore_index=True)
    answers = {
        "forecasts": ("Forecasts", forecasts),
        "optimal": ("Best size", fitted.optimal(arguments.optimal, level) if arguments.optimal else []),
        "compute": ("Compute needed", fitted.compute_for(arguments.loss, level) if arguments.loss else []),
    }
    if arguments.save:
        files.write_json(scaling.to_dict(fitted), arguments.save, kind="fit")
    if arguments.out:
        files.write_table(forecasts.rename(columns={"loss": "forecast"}), arguments.out)
    if arguments.plot:
        plots.save(plots.scaling.fit(fitted, forecasts if asked else None, level), arguments.plot)
    texts = [f"{title} ({level:.0%} intervals)\n{sweeps.text(rows)}" for title, rows in answers.values() if len(rows)]
    data = {key: rows for key, (_, rows) in answers.items()} | fitted.summary(level)
    report(arguments, data, "\n\n".join([fitted.describe(level), *texts]))


def _fit(arguments: argparse.Namespace) -> scaling.Fit:
    law = sweeps.law(arguments)
    if arguments.runs:
        return scaling.fit(sweeps.read_results(arguments), law, method=arguments.method or "bayes", seed=arguments.seed)
    if law or arguments.method:
        raise InputError("a saved fit keeps its law and method. To change them, give the runs in place of --load.")
    return scaling.from_dict(files.read_json(arguments.load, kind="fit"))
