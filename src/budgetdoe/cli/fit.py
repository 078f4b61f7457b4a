"""`budgetdoe fit`: from finished runs, or a saved fit, to forecasts."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from budgetdoe import files, plots, reports, scaling
from budgetdoe.cli import options, output, reading, sweeps
from budgetdoe.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

LIMITS = ("unique_tokens", "max_params", "max_tokens", "served_tokens", "cost", "given")
OF_CHOICES = ("ranges", "within")
DRAWS = 1000  # of each forecast, for --draws


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, number = parser.add_argument, options.quantity
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "runs", nargs="*", default=[], help="tables with loss, and with flops, params and tokens, or --x"
    )
    source.add_argument("--load", metavar="FILE", help="a fit written by --save, in place of the runs")
    add("--at", type=sweeps.run_values, action="append", default=[], metavar="N,D|AMOUNT", help="forecast this run")
    add("--at-file", metavar="FILE", help="forecast each row of this table")
    add("--optimal", type=number, action="append", metavar="FLOPS", help="the best size for this compute")
    add("--loss", type=number, action="append", help="the compute that reaches this loss")
    sweeps.add_level(parser)
    add("--method", choices=("bayes", "huber"), help="huber is the published fit, with a bootstrap")
    add("--save", type=options.Destination, metavar="FILE", help="write the fit to a .json file")
    add("--draws", type=options.Destination, metavar="FILE", help="write 1,000 joint draws of the forecasts to a table")
    add = parser.add_argument_group("recipes, settings and scores").add_argument
    add("--by", metavar="COLUMN", help="the column of recipes, each of which is compared with the first")
    add("--contrast", type=sweeps.names, action="append", metavar="NEW,OLD", help="compare these two instead")
    add("--tune", type=sweeps.names, metavar="lr,batch", help="columns that have a best value")
    add("--metric", type=sweeps.names, metavar="NAME,...", help="benchmark scores to forecast")
    add("--chance", type=sweeps.quantities, metavar="X,...", help="the score of a guesser, for all or for each")
    add("--losses", type=sweeps.names, metavar="NAME,...", help="further losses to forecast")
    add = parser.add_argument_group("limits on --optimal").add_argument
    add("--unique-tokens", type=number, metavar="U", help="the data that exists")
    add("--max-params", type=number, metavar="N", help="the largest model")
    add("--max-tokens", type=number, metavar="D", help="the longest run")
    add("--served-tokens", type=number, metavar="T", help="tokens to be served, which the budget also pays for")
    add("--cost", metavar="FORMULA", help="what a run costs, in the unit of --optimal")
    add("--given", type=sweeps.assignments, metavar="NAME=X,...", help="hold these columns of the law")
    add("--ranges", type=sweeps.ranges, metavar="NAME=LOW:HIGH,...", help="seek the others' best values within these")
    add("--within", type=number, metavar="0.25%", help="how near the best loss counts as nearly as good")
    sweeps.add_shared(parser, out="the forecasts", plot="the fit, its decisions and the residuals")
    options.add_report(parser)


def run(arguments: argparse.Namespace) -> None:
    from budgetdoe.scaling import answers

    fitted = _fit(arguments)
    asked = _asked(arguments, fitted)
    if not asked and (arguments.out or arguments.draws or arguments.contrast):
        raise InputError("--out, --draws and --contrast need runs to forecast. Ask for some with --at or --at-file.")
    if not arguments.optimal and _given(arguments, LIMITS):
        raise InputError("limits apply to the best size. Ask for one with --optimal.")
    found = _answers(arguments, fitted, asked)
    _write(arguments, fitted, found)
    text = fitted.describe(arguments.level, answers.texts(found, arguments.level, arguments.within))
    output.report(arguments, found | fitted.summary(arguments.level), text)


def _asked(arguments: argparse.Namespace, fitted: scaling.Fit | scaling.Outcomes) -> list[Any]:
    """The runs to forecast. Any results that their file holds are kept, as `actual`."""
    asked: list[Any] = [sweeps.setting(values, "--at", fitted.law.amount or "flops") for values in arguments.at]
    if arguments.at_file:
        names = {"loss": "actual"} | {name: f"actual_{name}" for name in fitted.options.outcomes}
        rows = reading.more_runs(arguments, arguments.at_file, by=fitted.options.by, **fitted.options.table_rules())
        asked.append(rows.rename(columns=names))
    return asked


def _answers(
    arguments: argparse.Namespace, fitted: scaling.Fit | scaling.Outcomes, asked: list[Any]
) -> dict[str, pd.DataFrame]:
    """A table for each kind of question, which is empty if none was put."""
    import pandas as pd

    level, choices = arguments.level, _given(arguments, OF_CHOICES)
    is_open = [any(name not in rows for name in fitted.law.choices) for rows in asked]
    best = {i: _of_loss(fitted).best(rows, level, **choices) for i, rows in enumerate(asked) if is_open[i]}
    found = {
        "best": list(best.values()),
        "forecasts": [
            fitted.predict(fitted.law.runs(best[i]) if is_open[i] else rows, level) for i, rows in enumerate(asked)
        ],
        "contrasts": [
            _of_loss(fitted).contrast(rows, new, old, level).assign(new=new, old=old)
            for new, old in _pairs(arguments, fitted)
            for rows in asked
        ],
        "optimal": [
            _of_loss(fitted).optimal(budget, level, **choices, **_given(arguments, LIMITS))
            for budget in arguments.optimal or []
        ],
        "compute": [_of_loss(fitted).compute_for(arguments.loss, level)] if arguments.loss else [],
    }
    if isinstance(fitted, scaling.Outcomes):
        found["optimal"] = [
            fitted.predict(rows.drop(columns=["loss", "lower", "upper"]), level) for rows in found["optimal"]
        ]
    return {name: pd.concat([pd.DataFrame(), *tables], ignore_index=True) for name, tables in found.items()}


def _given(arguments: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _fit(arguments: argparse.Namespace) -> scaling.Fit | scaling.Outcomes:
    asked = sweeps.asked(arguments)
    if arguments.runs:
        return scaling.fit(sweeps.results(arguments), method=arguments.method or "bayes", seed=arguments.seed, **asked)
    if any(asked.values()) or arguments.method:
        raise InputError("a saved fit keeps its law, columns and method. To change them, give the runs, not --load.")
    fitted = scaling.from_dict(files.read_json(arguments.load, kind="fit"))
    arguments.saved_readings = [fitted.reading] if fitted.reading else []
    return fitted


def _of_loss(fitted: scaling.Fit | scaling.Outcomes) -> scaling.Fit:
    found = fitted.loss if isinstance(fitted, scaling.Outcomes) else fitted
    if found is None:
        raise InputError("that question is about the loss, and these runs have only scores. Add the loss column.")
    return found


def _pairs(arguments: argparse.Namespace, fitted: scaling.Fit | scaling.Outcomes) -> list[list[str]]:
    """The recipes to be contrasted: those asked for, or else each with the first."""
    if any(len(pair) != 2 for pair in arguments.contrast or []):
        raise InputError("--contrast takes two recipes, as in NEW,OLD. Repeat it for further pairs.")
    labels = fitted.law.recipes.labels if fitted.law.recipes else ()
    return arguments.contrast or [[new, labels[0]] for new in labels[1:]]


def _draws(fitted: scaling.Fit | scaling.Outcomes, runs: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each draw of each run, with a column for each outcome."""
    drawn = fitted.draws(runs, DRAWS, seed=seed)
    by_outcome = drawn if isinstance(drawn, dict) else {"loss": drawn}
    rows = runs.iloc[list(range(len(runs))) * DRAWS].assign(draw=[i for i in range(DRAWS) for _ in runs.index])
    return rows.assign(**{f"drawn_{name}": values.ravel() for name, values in by_outcome.items()})


def _write(arguments: argparse.Namespace, fitted: scaling.Fit | scaling.Outcomes, found: dict[str, Any]) -> None:
    forecasts = found["forecasts"]
    if arguments.save:
        output.write_json(arguments, scaling.to_dict(fitted), arguments.save, kind="fit")
    if arguments.out:
        output.write_table(arguments, forecasts.rename(columns={"loss": "forecast"}), arguments.out)
    if arguments.draws:
        output.write_table(arguments, _draws(fitted, fitted.law.runs(forecasts), arguments.seed), arguments.draws)
    if arguments.plot:
        marked = {name: found[name] if len(found[name]) else None for name in ("forecasts", "optimal", "best")}
        output.write_figure(arguments, plots.scaling.fit(fitted, level=arguments.level, **marked), arguments.plot)
    if arguments.report:
        output.write_report(arguments, reports.of_fit(fitted, arguments.level, **found))
