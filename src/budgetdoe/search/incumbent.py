"""What every search shares: the best checked design so far, the best bound, and the clock."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, number, whole
from budgetdoe.problem.design import Design
from budgetdoe.search.certify import certify, value_of, violations
from budgetdoe.search.polytope import snap
from budgetdoe.search.program import Program

WORK = 2.0  # reckoned seconds of search when there is no time limit
WHOLE_GAP, RELAXED_GAP = 1e-4, 1e-6


def gap_or_default(gap: float | None, *, integer: bool) -> float:
    if gap is None:
        return WHOLE_GAP if integer else RELAXED_GAP
    return gap


class Progress(NamedTuple):
    """The best design so far. `value` is NaN until there is one."""

    value: float
    efficiency_bound: float
    seconds: float


@dataclass(frozen=True)
class Settings:
    """The options of one solve. Its clock starts when they are made."""

    gap: float
    time_limit: float | None = None
    seed: int = 0
    solver: str | None = None
    progress: Callable[[Progress], object] | None = None
    effort: float = 1.0
    started: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        gap = max(number(self.gap, "gap", at_least=0), 1e-9)  # what double precision can certify
        if gap >= 1:
            raise InputError(f"gap must be below 1, not {gap:g}. Write 1% as 0.01.")
        if self.progress is not None and not callable(self.progress):
            raise InputError("progress must be a function of one argument, such as `print`.")
        limit = None if self.time_limit is None else number(self.time_limit, "time_limit", above=0)
        effort = number(self.effort, "effort", above=0)
        self.__dict__.update(gap=gap, time_limit=limit, effort=effort, seed=whole(self.seed, "seed"))

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    @property
    def remaining(self) -> float | None:
        """Seconds left, less a little for the final check. None without a time limit."""
        return None if self.time_limit is None else 0.98 * self.time_limit - self.elapsed


class Incumbent:
    """Work is counted in reckoned seconds, not by the clock, so that a seed fixes the path of the search."""

    def __init__(self, program: Program, settings: Settings) -> None:
        self.program, self.settings = program, settings
        self.counts: Array | None = None
        self.loss, self.bound = math.inf, -math.inf
        self.feasible = False  # whether any design has met the constraints, estimable or not
        self.admits: Callable[[Array], bool] | None = None  # a further test, for rules that only a model knows
        self.work = 0.0
        self._reported = -math.inf

    def offer(self, counts: Array, *, admitted: bool = False) -> None:
        """Keep `counts` if they are feasible and better."""
        if violations(self.program, counts):
            return
        loss = self.program.objective.rescore(counts)
        better = loss < self.loss - 1e-12
        if self.admits and not admitted:
            self.work += 0.005 * better
            if not (better and self.admits(counts)):
                return
        self.feasible = True
        if better:
            self.counts, self.loss = counts, loss

    def offer_sparse(self, index: Array, counts: Array, *, admitted: bool = False) -> None:
        full = np.zeros(self.program.problem.rules.size)
        full[index] = counts
        self.offer(full, admitted=admitted)

    def offer_relaxed(
        self, counts: Array, *, dusty: bool, allowed: Callable[[Array], bool] = lambda counts: True
    ) -> None:
        """Offer a solver's answer without its tolerances, and without dust on unused candidates if that is free."""
        polytope, support = self.program.polytope, np.flatnonzero(counts > 0)
        least, most, values = polytope.least[support], polytope.most[support], counts[support]
        shares, previous = (values - least) / np.maximum(most - least, 1e-200), None
        for dust in (1e-6, 1e-8, 0) if dusty else (0,):
            swept = np.where(shares < dust * shares.max(initial=0), least, np.where(shares > 1 - dust, most, values))
            if previous is None or (swept != previous).any():
                tidy = snap(polytope, support, previous := swept)
                needed = self.loss - self.settings.gap / 20
                if allowed(tidy) and (self.counts is None or self.program.objective.rescore(tidy) < needed):
                    self.offer(tidy)

    def prove(self, bound: float) -> None:
        self.bound = max(self.bound, bound)

    @property
    def cutoff(self) -> float:
        """A design matters only if its loss is below this."""
        return self.loss + math.log1p(-0.999 * self.settings.gap)

    @property
    def closed(self) -> bool:
        return self.bound >= self.cutoff

    @property
    def late(self) -> bool:
        remaining = self.settings.remaining
        return remaining is not None and remaining <= 0

    @property
    def spent(self) -> bool:
        return self.late if self.settings.time_limit else self.work >= WORK * self.settings.effort

    def charge(self, work: float) -> None:
        self.work += work
        if self.settings.progress and self.settings.elapsed >= self._reported + 0.1:
            self.report()

    def report(self) -> None:
        self._reported = self.settings.elapsed
        if self.settings.progress:
            found = self.counts is not None
            value = value_of(self.program, self.loss)[0] if found else math.nan
            efficiency = math.exp(min(self.bound - self.loss, 0)) if found else 0
            self.settings.progress(Progress(value, efficiency, self._reported))

    def design(self, duals: Array | None = None) -> Design:
        assert self.counts is not None
        self.report()
        return certify(self.program, self.counts, self.bound, self.settings.gap, duals)
