"""What a constraint is called in messages and in `Design.usage`."""

from __future__ import annotations

import linecache
import re
import textwrap
from functools import lru_cache
from types import CodeType

LONGEST_LAMBDA = 70  # characters of its text


def label_of(constraint: object) -> str:
    """Its `name`, or else that of its function or class. A lambda has none, so it goes by its own text."""
    label = getattr(constraint, "name", None) or getattr(constraint, "__name__", type(constraint).__name__)
    if label == "<lambda>" and hasattr(constraint, "__code__"):
        return _body(constraint.__code__) or "constraint"
    return str(label)


def numbered(label: str, number: int) -> str:
    """The name of the first, second or a later row with one label."""
    return label if number == 1 else f"{label} ({number})"


def unnumbered(name: str) -> str:
    return re.sub(r" \(\d+\)$", "", name)


@lru_cache
def _body(code: CodeType) -> str | None:
    """The text of a lambda after its colon, if Python kept the source. `inspect` would give all of its line."""
    lines = linecache.getlines(code.co_filename)
    spans = [
        ((first, start), (last, end))
        for first, last, start, end in code.co_positions()
        if first and last and start is not None and end
    ]
    if not spans or "lambda" not in "".join(lines[code.co_firstlineno - 1 : code.co_firstlineno]):
        return None
    first, start = min(begins for begins, _ in spans)
    last, end = max(ends for _, ends in spans)
    before_last = "".join(lines[first - 1 : last - 1]).encode()  # columns count bytes
    text = "".join(lines[first - 1 : last]).encode()[start : len(before_last) + end]
    return textwrap.shorten(text.decode(errors="replace"), LONGEST_LAMBDA, placeholder=" ...")
