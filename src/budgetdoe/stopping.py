"""When a search ends: at a small enough gap, after so much work, by the clock, or on Ctrl-C."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator

from budgetdoe.errors import InputError
from budgetdoe.inputs import number

WHOLE_GAP = 1e-4
RELAXED_GAP = 1e-6
LEAST_GAP = 1e-9  # what double precision can certify
DEFAULT_WORK = 2.0  # reckoned seconds of search at an effort of 1
FINAL_CHECK = 0.02  # the share of a time limit that is kept for checking the answer


class StopRule:
    """The limits on one search. Its clock starts when it is made.

    Work is reckoned from the sizes of the steps, not read from the clock, so that a seed fixes the answer. It ends
    the search only when there is no time limit, unless `most_work` is given.
    """

    def __init__(
        self, gap: float, time_limit: float | None = None, effort: float = 1.0, *, most_work: float | None = None
    ) -> None:
        self.gap = max(number(gap, "gap", at_least=0), LEAST_GAP)
        if self.gap >= 1:
            raise InputError(f"gap must be below 1, not {self.gap:g}. Write 1% as 0.01.")
        self.time_limit = None if time_limit is None else number(time_limit, "time_limit", above=0)
        self.effort = number(effort, "effort", above=0)
        if most_work is None:
            most_work = DEFAULT_WORK * self.effort if self.time_limit is None else math.inf
        self.most_work = most_work
        self.work = 0.0
        self._started = time.perf_counter()
        self._outer: StopRule | None = None
        self._interrupted = False

    def nested(
        self,
        *,
        gap: float | None = None,
        time_limit: float | None = None,
        effort: float | None = None,
        most_work: float | None = None,
    ) -> StopRule:
        """The rule for a search within this one. It ends no later by the clock, and Ctrl-C ends both."""
        inner = StopRule(self.gap if gap is None else gap, effort=effort or self.effort)
        if self.time_limit is not None:
            time_limit = min(time_limit or math.inf, self.time_limit - self.elapsed)
        if time_limit is not None:
            inner.time_limit = max(time_limit, 1e-6)
            inner.most_work = math.inf
        if most_work is not None:
            inner.most_work = most_work
        inner._outer = self
        return inner

    @property
    def is_nested(self) -> bool:
        return self._outer is not None

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @property
    def remaining(self) -> float | None:
        """Seconds left for searching. None without a time limit."""
        return None if self.time_limit is None else (1 - FINAL_CHECK) * self.time_limit - self.elapsed

    @property
    def interrupted(self) -> bool:
        return self._outer.interrupted if self._outer else self._interrupted

    @property
    def late(self) -> bool:
        """Whether the time is up, or Ctrl-C has been pressed."""
        remaining = self.remaining
        return self.interrupted or (remaining is not None and remaining <= 0)

    @property
    def spent(self) -> bool:
        return self.late or self.work >= self.most_work

    def charge(self, work: float) -> None:
        self.work += work

    @contextlib.contextmanager
    def catching_ctrl_c(self) -> Iterator[None]:
        """Ctrl-C leaves the block, and makes this rule late along with all those that it is nested with."""
        try:
            yield
        except KeyboardInterrupt:
            outermost = self
            while outermost._outer:
                outermost = outermost._outer
            outermost._interrupted = True

    def raise_if_interrupted(self) -> None:
        """For a search that has nothing to show."""
        if self.interrupted:
            raise KeyboardInterrupt


def gap_or_default(gap: float | None, *, integer: bool) -> float:
    if gap is None:
        return WHOLE_GAP if integer else RELAXED_GAP
    return gap
