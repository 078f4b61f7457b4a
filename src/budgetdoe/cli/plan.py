"""`budgetdoe plan`: from a budget and a target to the runs to launch."""

from __future__ import annotations

import argparse
from typing import Any

from budgetdoe import files, plots, scaling
from budgetdoe.cli import options, sweeps
from budgetdoe.cli.output import note, progress, report
from budgetdoe.errors import InputError

PASSED_ON = (
    "sizes cost overhead cooldown max_runs max_sizes max_repeats max_run_cost max_tokens params_range ratio_range"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    number, numbers = options.quantity, sweeps.quantities
    add = parser.add_argument
    add("--budget", type=number, help="what all the runs may cost, in FLOPs or the unit of --cost")
    add("--target", type=numbers, action="append", metavar="FLOPS|N,D", help="the run to forecast; may be repeated")
    add("--for", dest="aim", metavar="WHAT", default="loss", help="loss (default), size, allocation, alpha or beta")
    add("--error", type=number, metavar="1%", help="find the smallest budget with this expected error")
    add("--curve", action="store_true", help="also give the expected error against the budget")
    add("--completed", metavar="FILE", help="runs already made, with or without their losses")
    add("--score", metavar="FILE", help="a plan of your own, to set beside ours")
    add = parser.add_argument_group("what may be run").add_argument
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
    add("--cost", metavar="FORMULA", help='a column or a formula, as in "flops / (4e14 * 3600)" for GPU-hours')
    add("--overhead", type=number, metavar="COST", help="added to every run")
    add("--cooldown", type=number, metavar="20%", help="branch cooldowns of this length from one trunk a size")
    sweeps.add_shared(parser, out="the runs, with a blank loss column,", plot="the runs and any budget curve")


def run(arguments: argparse.Namespace) -> None:
    if arguments.budget is None and arguments.error is None:
        raise InputError("give a --budget, or an --error to find one for.")

    def read(path: str | None) -> Any:
        return None if path is None else sweeps.read_more(path, arguments)

    given = {name: value for name in PASSED_ON.split() if (value := getattr(arguments, name)) is not None}
    start = arguments.budget if arguments.budget is not None else 1e3 if arguments.cost else 1e20
    sweep = scaling.Sweep(
        start,
        _target(arguments),
        read(arguments.candidates),
        arguments.completed and files.read_runs(arguments.completed, arguments.columns, required=()),
        law=sweeps.law(arguments),
        **given,
    )
    own = read(arguments.score)
    with progress() as show:
        show("planning")
        if arguments.error is None:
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
        files.write_table(plan.sheet, arguments.out)
    if arguments.plot:
        plots.save(plots.scaling.plan(plan, curve), arguments.plot)
    report(arguments, data, text)
    if arguments.out:
        note(f"Wrote {arguments.out}. Fill in its loss column, then run: budgetdoe fit {arguments.out}")


def _target(arguments: argparse.Namespace) -> Any:
    if arguments.aim not in ("loss", "size"):
        return scaling.Exponent(arguments.aim)
    if not arguments.target:
        raise InputError("give a --target: compute such as 1e23, or a size and tokens such as 7B,2T.")
    rows = [sweeps.setting(values, "--target") for values in arguments.target]
    if len({tuple(row) for row in rows}) > 1:
        raise InputError("give every --target in the same form: all as FLOPs, or all as N,D.")
    if arguments.aim == "loss":
        return rows
    if len(rows) > 1 or "flops" not in rows[0]:
        raise InputError("--for size takes one --target, in FLOPs.")
    return scaling.OptimalSize(rows[0]["flops"])
