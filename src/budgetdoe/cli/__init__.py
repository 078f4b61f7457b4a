"""The command line. A command is a module here with `add_arguments(parser)` and `run(arguments)`.

Only the chosen command's module is imported, and it imports the library inside `run`, so that help is instant.
"""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from budgetdoe.cli.options import add_overwrite, check_destinations
from budgetdoe.cli.output import note
from budgetdoe.errors import BudgetDoeError, InputError

COMMANDS = {
    "plan": "choose the training runs that best forecast a larger model, within a budget",
    "fit": "fit a scaling law to finished runs, and forecast with intervals",
    "backtest": "measure forecast error and coverage on your own runs",
    "compare": "compare formulas or scaling laws by their evidence",
    "rank": "rank runs by their learning curves, and say which to stop",
    "solve": "find the best design for a problem file",
    "evaluate": "score any list of runs against a problem file",
    "next": "estimate a problem's parameters from filled run sheets, and design the next batch",
}

EXAMPLES = """\
examples:
  budgetdoe plan --budget 1e21 --target 1e23 --out plan.csv
  budgetdoe fit runs.csv --at 7B,2T
  budgetdoe solve problem.toml --out design.csv

Numbers may be written 1.3B, 2T or 1e21. Tables may be CSV, TSV, JSON Lines, Parquet or xlsx.
"budgetdoe COMMAND --help" lists a command's options."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, as `budgetdoe` does in a shell.

    Args:
        argv: The command and its options. The default is those of this program.

    Returns:
        The exit status: 0 on success, 2 for bad input, and 1 for any other failure.

    Examples:
        >>> from budgetdoe.cli import main
        >>> main(["solve", "models/dose_response.toml"])
        Optimal design: 12 runs at 3 of 13 candidates
        ...
        0
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            status = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except BudgetDoeError as error:
        note(f"budgetdoe: {type(error).__name__}: {error}")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        note("budgetdoe: interrupted.")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails as well
        return 141
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        note(f"budgetdoe: unexpected {type(error).__name__}: {error}\nSet PYTHONDEVMODE=1 to see where it arose.")
        return 1


def _run(argv: list[str]) -> int:
    layout = argparse.RawDescriptionHelpFormatter
    description = "Which experiments should I run, given what each one costs?"
    parser = argparse.ArgumentParser("budgetdoe", description=description, epilog=EXAMPLES, formatter_class=layout)
    parser.add_argument("--version", action="version", version=_version() if "--version" in argv else "")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        sentence = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=sentence, formatter_class=layout)
        if argv[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            add_overwrite(command)
    try:
        arguments = parser.parse_args(argv or ["--help"])
    except SystemExit as stop:
        return int(stop.code or 0)
    arguments.inputs = check_destinations(arguments)
    arguments.readings = []
    arguments.saved_readings = []  # which a saved fit brings with it, of tables that this command does not read
    module.run(arguments)
    return 0


def _version() -> str:
    from importlib.metadata import version

    return f"budgetdoe {version('budgetdoe')}"
