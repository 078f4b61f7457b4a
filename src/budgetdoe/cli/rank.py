"""budgetdoe rank: order runs by their learning curves, and say which to continue."""

from __future__ import annotations

import argparse
from typing import Any

from budgetdoe.cli import options, output, reading

EXAMPLES = """\
examples:
  budgetdoe rank curves.csv
  budgetdoe rank curves.csv --horizon 100 --budget 400
  budgetdoe rank history.csv --keep 3 --column val_loss=eval/loss

A long log has columns run, step, train_loss and, if you have it, val_loss. A wide log has a column for each run."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    steps: dict[str, Any] = {"type": options.quantity, "metavar": "STEPS"}
    parser.add_argument("curves", nargs="+", help="logs of losses, or folders of them")
    parser.add_argument("--budget", **steps, help="how many more steps there are to spend, over all runs")
    parser.add_argument("--keep", type=int, metavar="N", help="continue at most this many runs")
    parser.add_argument("--horizon", **steps, help="the step at which a run finishes (default: the longest run's last)")
    parser.add_argument("--at", **steps, help="the step at which to compare (default: the last that the runs share)")
    parser.add_argument(
        "--score",
        choices=["validation", "last", "sum", "discounted"],
        help="validation loss (the default, if logged), or the latest, summed or discounted training loss",
    )
    parser.add_argument("--decay", type=float, default=0.9, help="discount for each logged step (default: 0.9)")
    options.add_columns(parser, "val_loss=eval/loss")
    options.add_out(parser, "the ranking")
    options.add_plot(parser, "the curves")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from budgetdoe import columns, files, plots, selection

    curves = files.read_curves(arguments.curves, arguments.columns)
    reading.tell(arguments, columns.Reading.carried_by(curves))
    choices = {name: getattr(arguments, name) for name in ("score", "at", "budget", "keep", "horizon", "decay")}
    ranking = selection.rank_runs(curves, **choices)
    if arguments.out:
        output.write_table(arguments, ranking.table, arguments.out)
    if arguments.plot:
        output.write_figure(arguments, plots.selection.ranking(ranking, curves), arguments.plot)
    output.report(arguments, ranking.summary(), ranking)
