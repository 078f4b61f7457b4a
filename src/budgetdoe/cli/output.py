"""Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import argparse
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from budgetdoe import files


def report(arguments: argparse.Namespace, data: Mapping[str, Any], text: object) -> None:
    """Print `data` (which may hold arrays and tables) as strict JSON under `--json`, and `text` otherwise."""
    print(files.json_text(data) if arguments.json else _printable(str(text)))


def note(text: str) -> None:
    print(_printable(text), file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that shows one changing line in a terminal, and nothing in a pipe or a log."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            line = _printable(text)[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")


def _printable(text: str) -> str:
    """Control characters from users' files are shown, not sent to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)
