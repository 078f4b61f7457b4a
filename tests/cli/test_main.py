import argparse
import doctest
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from budgetdoe import Infeasible, InputError
from budgetdoe.cli import COMMANDS, main, options, output


@pytest.fixture
def command(monkeypatch):
    """Stand `run` in for the solve command, with the shared options."""

    def add_arguments(parser):
        parser.add_argument("source", nargs="?")
        parser.add_argument("--budget", type=options.quantity)
        options.add_out(parser, "it")
        options.add_json(parser)
        options.add_columns(parser)

    def call(run, *arguments):
        monkeypatch.setitem(sys.modules, "budgetdoe.cli.solve", SimpleNamespace(add_arguments=add_arguments, run=run))
        return main(["solve", *map(str, arguments)])

    return call


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    assert main([name, "--help"]) == 0
    assert "--json" in capsys.readouterr().out
    assert callable(importlib.import_module(f"budgetdoe.cli.{name}").run)


def test_help_imports_no_numerical_library():
    code = (
        "import sys; from budgetdoe.cli import COMMANDS, main\n"
        "for argv in [[], ['--version'], *([name, '--help'] for name in COMMANDS)]: assert main(argv) == 0\n"
        "assert 'numpy' not in sys.modules"
    )
    assert (
        "backtest" in subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout
    )


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (InputError("bad cell"), 2, "InputError: bad cell"),
        (Infeasible("too dear"), 1, "Infeasible: too dear"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (ZeroDivisionError("oops"), 1, "unexpected ZeroDivisionError: oops"),
    ],
)
def test_failures_are_one_message_and_a_status(command, capsys, error, status, words):
    def run(_):
        raise error

    assert command(run, "--json") == status
    out, err = capsys.readouterr()
    assert not out
    assert words in err
    assert "Traceback" not in err


def test_shared_options(command, capsys):
    def run(arguments):
        output.report(arguments, {"budget": arguments.budget, "value": float("inf"), **arguments.columns}, "")

    assert command(run, "--json", "--budget", "1.3B", "--column", "loss=eval/a=b", "--column", "params=N") == 0
    assert json.loads(capsys.readouterr().out) == {
        "budget": 1.3e9,
        "value": None,
        "loss": "eval/a=b",
        "params": "N",
        "reading": [],
    }
    assert command(run, "--budget", "lots") == command(run, "--column", "loss") == main(["slove"]) == 2
    assert "--budget: the value is 'lots'" in capsys.readouterr().err


def test_an_output_that_is_an_input_stops_the_command_before_it_starts(command, tmp_path, capsys):
    (tmp_path / "runs.csv").write_text("x\n1\n")
    assert command(pytest.fail, tmp_path / "runs.csv", "--out", tmp_path / ".." / tmp_path.name / "runs.csv") == 2
    assert "is an input" in capsys.readouterr().err


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_in_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with output.progress() as show:
        show("halfway")
    out, err = capsys.readouterr()
    assert (out, "halfway" in err, bool(err)) == ("", terminal, terminal)


def test_control_characters_are_shown_as_text(capsys):
    output.report(argparse.Namespace(json=False, readings=[], saved_readings=[]), {}, "a\x1b[31m\nb")
    assert capsys.readouterr().out == "a\\x1b[31m\nb\n"


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe differently")
def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "budgetdoe", "--help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


def test_the_example_in_the_docstring_prints_what_it_shows(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    example = doctest.DocTestParser().get_doctest(main.__doc__, {}, "main", None, None)
    assert doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example) == (0, 2)
