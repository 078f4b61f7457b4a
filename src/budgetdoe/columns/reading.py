"""The record of how a table was read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from budgetdoe.inputs import abridged

FINAL = "each run's last "  # stands before the curve from which a log's losses were taken
SHOWN = 8  # of the ignored columns, in the line; the record holds them all


@dataclass(frozen=True)
class Reading:
    """How a table was read. Printed, it is the line that the commands show.

    Attributes:
        source: The files or the folder, or a name for a table that was passed in Python.
        layout: Such as "a table", "a log" or a tracker's name.
        found: What it held, such as "30 runs".
        files: Every file that was read.
        roles: Each role's column, or the formula that gave it.
        derived: The roles that were worked out from the others.
        stated: The roles whose unit the user stated, which is then not doubted.
        state_columns: The columns that showed how the runs ended.
        ignored: The columns that have no role.
        notes: What was done to the rows.
        warnings: What may spoil an answer.
        is_perplexity: Whether the loss column plainly holds perplexities.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> reading = bd.columns.Reading.carried_by(runs)
        >>> reading.found
        '35 runs'
        >>> reading.record()["layout"]
        'a table'
    """

    source: str
    layout: str = "a table"
    found: str = ""
    files: tuple[str, ...] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    derived: tuple[str, ...] = ()
    stated: tuple[str, ...] = ()
    state_columns: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    is_perplexity: bool = False

    def __str__(self) -> str:
        roles = ", ".join(role if role == column else f"{role} = {column}" for role, column in self.roles.items())
        parts = [f"Read {self.source} ({self.layout}) as {self.found}{roles and ': '}{roles}.", *self.notes]
        if self.ignored:
            parts.append(f"Ignored: {abridged(self.ignored, SHOWN).removesuffix('.')}.")
        return " ".join([*parts, *self.warnings])

    def record(self) -> dict[str, Any]:
        """The reading as `--json` and saved fits hold it.

        Returns:
            A dictionary of JSON's own types.
        """
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Reading:
        """The reading that `record` gave."""
        known = {each.name: record[each.name] for each in fields(cls) if each.name in record}
        values: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in known.items()}
        return cls(**values)

    @classmethod
    def joined(cls, readings: Sequence[Reading]) -> Reading:
        """One reading of several tables that were put together."""
        roles = _distinct(role for each in readings for role in each.roles)
        lists: dict[str, Any] = {
            name: _distinct(item for each in readings for item in getattr(each, name))
            for name in ("files", "derived", "stated", "state_columns", "ignored", "notes")
        }
        return cls(
            abridged(_distinct(each.source for each in readings), 3),
            "; ".join(_distinct(each.layout for each in readings)),
            roles={
                role: " or ".join(_distinct(each.roles[role] for each in readings if role in each.roles))
                for role in roles
            },
            **lists,
        )

    def attach(self, table: pd.DataFrame) -> pd.DataFrame:
        """`table`, which now carries this reading to whatever takes it next."""
        table.attrs = {"reading": self.record()}
        return table

    @classmethod
    def carried_by(cls, table: object) -> Reading | None:
        """The reading that `read_runs` or `read_curves` attached to a table.

        Args:
            table: The table.

        Returns:
            The `Reading`, or None if the table has none.
        """
        record = getattr(table, "attrs", {}).get("reading")
        return cls.of(record) if isinstance(record, dict) and "source" in record else None


def counted(number: int, thing: str) -> str:
    """Such as "1 run" and "1,200 runs"."""
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _distinct(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))
