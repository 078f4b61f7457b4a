"""What a problem file means, by its format version."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.files.counts import count_column
from budgetdoe.files.levels import FalseLevels
from budgetdoe.problem.formulas import Formula


class Current:
    """The newest version, which follows Python's defaults and refuses what is in doubt."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def defaults(self) -> dict[str, Any]:
        return {}

    def formula(self, text: str) -> Formula | str:
        return text

    def count_column(self, completed: pd.DataFrame, factors: Collection[str]) -> str | None:
        return count_column(completed, factors)

    @contextmanager
    def checking_levels(self) -> Iterator[None]:
        yield


class Version1(Current):
    """Each spelling of a text is a level, and few names count runs. A doubt about either is only a warning."""

    COUNTS = ("run_count", "count", "counts", "repeats", "replicates", "reps", "runs", "n")  # tried in turn

    def defaults(self) -> dict[str, Any]:
        return {"criterion": "A"}

    def formula(self, text: str) -> Formula | str:
        return Formula(text, version_1=True)

    def count_column(self, completed: pd.DataFrame, factors: Collection[str]) -> str | None:
        others = [name for name in completed.columns if name not in factors]
        found = next((name for wanted in self.COUNTS for name in others if name.casefold() == wanted), None)
        try:
            is_in_doubt = found != count_column(completed, factors)
        except InputError:
            is_in_doubt = True
        if is_in_doubt:
            meaning = f"as many runs as its {found!r} says" if found else "one run"
            self.warnings.append(
                f"In version 1, each completed row is {meaning}. If another column counts them, call it count."
            )
        return found

    @contextmanager
    def checking_levels(self) -> Iterator[None]:
        try:
            yield
        except FalseLevels as doubt:
            self.warnings.append(f"In version 1, each spelling is a level of its own, but {doubt}")


VERSIONS: dict[int, type[Current]] = {1: Version1, 2: Current}
