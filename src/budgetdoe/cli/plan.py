"""`budgetdoe plan`: from a budget and a target to the runs to launch."""

from __future__ import annotations

import argparse
import dataclasses
import shlex
from typing import Any

from budgetdoe import plots, reports, scaling
from budgetdoe.cli import options, output, reading, sweeps
from budgetdoe.errors import InputError

PASSED_ON = (
    "x by recipes gap tune throughput sizes cost overhead cooldown "
    "max_runs max_sizes max_repeats max_run_cost max_tokens params_range ratio_range"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    number, numbers = options.quantity, sweeps.quantities
    add = parser.add_argument
    add("--budget", type=number, help="what all the runs may cost, in FLOPs or the unit of --cost")
    add(
        "--target",
        type=sweeps.run_values,
        action="append",
        metavar="FLOPS|N,D",
        help="the run to forecast; may be repeated",
    )
    add("--for", dest="aim", metavar="WHAT", default="loss", help="loss (default), size, allocation, alpha or beta")
    add("--error", type=number, metavar="1%", help="find the smallest budget with this expected error")
    add("--detect", type=number, metavar="1%", help="find the smallest budget that detects this gap between recipes")
    add("--curve", action="store_true", help="also give the expected error against the budget")
    add(
        "--completed",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="runs already made, with or without their losses",
    )
    add("--score", metavar="FILE", help="a plan of your own, to set beside ours")
    add = parser.add_argument_group("what is to be decided").add_argument
    add("--recipes", type=sweeps.names, metavar="A,B,...", help="find the gaps between these recipes at the target")
    add("--by", metavar="COLUMN", help="the column that holds the recipes (default: recipe)")
    add("--gap", type=number, metavar="2%", help="the gap that you expect between them")
    add("--tune", type=sweeps.ranges, metavar="NAME=LOW:HIGH,...", help="find the best values of these columns")
    add = parser.add_argument_group("what may be run").add_argument
    shapes = "real transformers, with batch and steps; settings as in vocabulary=32000,context=4096,gated=1"
    add("--shapes", type=sweeps.assignments, nargs="?", const={}, metavar="NAME=X,...", help=shapes)
    add("--candidates", metavar="FILE", help="a table of the possible runs")
    add("--sizes", type=numbers, metavar="N,N,...", help="your model sizes, as in 70M,160M,410M,1B")
    add("--params-range", type=numbers, metavar="LOW,HIGH", help="limits on the model size")
    add("--ratio-range", type=numbers, metavar="LOW,HIGH", help="limits on the tokens a parameter (default 5,160)")
    add("--max-tokens", type=number, metavar="D", help="the data that is available")
    add("--max-run-cost", type=number, metavar="COST", help="of the largest run (default 50%% of the budget)")
    add("--max-runs", type=int, metavar="N", help="default 16, or no limit with --candidates")
    add("--max-sizes", type=int, metavar="N", help="the number of distinct model sizes")
    add("--max-repeats", type=int, metavar="N", help="the number of seeds of one run (default 1)")
    add = parser.add_argument_group("what runs cost").add_argument
    add("--throughput", type=number, metavar="400T", help="FLOPs a second on one GPU, which makes costs GPU-hours")
    add("--cost", metavar="FORMULA", help='a column or a formula, as in "flops / 1e18 + 2"')
    add("--overhead", type=number, metavar="COST", help="added to every run")
    add("--cooldown", type=number, metavar="20%", help="branch cooldowns of this length from one trunk a size")
    sweeps.add_shared(parser, out="the runs, with a blank loss column,", plot="the runs and any budget curve")
    options.add_report(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.budget is None and arguments.error is None and arguments.detect is None:
        raise InputError("give a --budget, or an --error or a gap to --detect to find one for.")
    if arguments.error is not None and arguments.detect is not None:
        raise InputError("give either --error or --detect, not both.")
    if arguments.recipes and not arguments.by:
        arguments.by = "recipe"

    rules = sweeps.table_rules(arguments, *([arguments.cost] if arguments.cost not in (None, "flops") else []))

    def read(path: str | None) -> Any:
        return None if path is None else reading.more_runs(arguments, path, **rules)

    given = {name: value for name in PASSED_ON.split() if (value := getattr(arguments, name)) is not None}
    start = (
        arguments.budget
        if arguments.budget is not None
        else 1e3
        if arguments.cost or arguments.throughput or arguments.x
        else 1e20
    )
    sweep = scaling.Sweep(
        start,
        _target(arguments),
        read(arguments.candidates),
        arguments.completed and reading.runs(arguments, arguments.completed, required=(), **rules),
        law=sweeps.law(arguments),
        shapes=arguments.shapes is not None and _transformer(arguments.shapes),
        **given,
    )
    own = read(arguments.score)
    sweeps.amend_readings(arguments, sweep.start.options)
    with output.progress() as show:
        show("planning")
        if arguments.detect is not None:
            plan = scaling.plan_for_gap(sweep, arguments.detect, seed=arguments.seed)
        elif arguments.error is None:
            plan = scaling.Plan.of(sweep, seed=arguments.seed)
        else:
            plan = scaling.plan_for_error(sweep, arguments.error, seed=arguments.seed)
        curve = None
        if arguments.curve:
            curve = scaling.budget_curve(plan.sweep, seed=arguments.seed, progress=sweeps.counter(show, "budget"))
    if own is not None:
        plan.comparison.loc["your plan"] = sweep.score(own)
    data, text = plan.summary(), str(plan)
    if curve is not None:
        data, text = data | {"curve": curve}, f"{text}\n\n{sweeps.text(curve)}"
    if arguments.out:
        output.write_table(arguments, plan.sheet, arguments.out)
    if arguments.plot:
        output.write_figure(arguments, plots.scaling.plan(plan, curve), arguments.plot)
    if arguments.report:
        output.write_report(arguments, reports.of_plan(plan, curve))
    output.report(arguments, data, text)
    if arguments.out:
        rounds = shlex.join(map(str, [*(arguments.completed or ()), arguments.out]))
        output.note(f"Wrote {arguments.out}. Fill in its loss column, then run: budgetdoe fit {rounds}{_flags(plan)}")


def _flags(plan: scaling.Plan) -> str:
    """What the fit of this plan's runs must be told."""
    fitting = plan.sweep.start.options
    given = {"x": fitting.x, "by": fitting.by, "tune": ",".join(fitting.tune)}
    return "".join(f" --{name} {shlex.quote(value)}" for name, value in given.items() if value)


def _transformer(settings: dict[str, Any]) -> scaling.Transformer:
    from budgetdoe.inputs import unknown

    known = [each.name for each in dataclasses.fields(scaling.Transformer)]
    for name in settings.keys() - known:
        raise unknown("setting of --shapes", name, known)
    return scaling.Transformer(**settings)


def _target(arguments: argparse.Namespace) -> Any:
    if arguments.aim not in ("loss", "size"):
        return scaling.Exponent(arguments.aim)
    if not arguments.target:
        raise InputError("give a --target: compute such as 1e23, or a size and tokens such as 7B,2T.")
    if arguments.aim == "loss" and all(isinstance(each, list) and len(each) == 1 for each in arguments.target):
        return arguments.target  # amounts, of whichever column the law needs
    rows = [sweeps.setting(values, "--target") for values in arguments.target]
    if len({tuple(row) for row in rows}) > 1:
        raise InputError("give every --target in the same form: all as FLOPs, or all as N,D.")
    if arguments.aim == "loss":
        return rows
    if len(rows) > 1 or "flops" not in rows[0]:
        raise InputError("--for size takes one --target, in FLOPs.")
    return scaling.OptimalSize(rows[0]["flops"])
