"""What a caller asks of one solve."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from budgetdoe.errors import InputError
from budgetdoe.inputs import whole
from budgetdoe.stopping import StopRule

INTERVAL = 0.1  # seconds between reports


class Progress(NamedTuple):
    """What the `progress` function of `solve` is told about the best design so far.

    Attributes:
        value: Its criterion, which is NaN until there is a design.
        efficiency_bound: Its efficiency is at least this.
        seconds: The time since the search began.

    Examples:
        >>> reports = []
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x", criterion="A", constraints=[bd.RunCount(4)])
        >>> design = bd.solve(problem, progress=reports.append)
        >>> round(reports[-1].value, 3), round(reports[-1].efficiency_bound, 3)
        (0.5, 1.0)
    """

    value: float
    efficiency_bound: float
    seconds: float


class Reporter:
    """Tells `listener` how a search stands, on the clock of `stop`."""

    def __init__(self, listener: Callable[[Progress], object] | None = None, stop: StopRule | None = None) -> None:
        if listener is not None and not callable(listener):
            raise InputError("progress must be a function of one argument, such as `print`.")
        self.listener = listener
        self._stop = stop
        self._reported = -math.inf

    def report(self, standing: Callable[[], tuple[float, float]], *, final: bool = False) -> None:
        """`standing` gives the value and its efficiency bound. It is called only when a report is due."""
        if self.listener and self._stop and (final or self._stop.elapsed >= self._reported + INTERVAL):
            self._reported = self._stop.elapsed
            self.listener(Progress(*standing(), self._reported))


@dataclass(frozen=True)
class Options:
    stop: StopRule
    seed: int = 0
    solver: str | None = None
    reporter: Reporter = field(default_factory=Reporter)

    @classmethod
    def checked(
        cls,
        gap: float,
        time_limit: float | None = None,
        seed: int = 0,
        solver: str | None = None,
        progress: Callable[[Progress], object] | None = None,
        effort: float = 1.0,
    ) -> Options:
        """From the arguments of `solve`."""
        stop = StopRule(gap, time_limit, effort)
        return cls(stop, whole(seed, "seed"), solver, Reporter(progress, stop))

    def nested(self, *, quiet: bool = False, **limits: Any) -> Options:
        """For a search within this one, with the limits of `StopRule.nested`. A `quiet` one reports no progress."""
        return replace(self, stop=self.stop.nested(**limits), reporter=Reporter() if quiet else self.reporter)
