"""What runs cost, alone and as cooldown branches of shared trunks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, number, per_row, positive
from budgetdoe.problem.constraints import Budget, Constraint
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.linear import Row, Runs
from budgetdoe.scaling import tables

Cost = str | Callable[[pd.DataFrame], ArrayLike]

LEAST_THROUGHPUT = 1e9


def gpu_hours(throughput: float) -> str:
    """The formula for a run's GPU-hours, at this many FLOPs a second on each GPU."""
    if number(throughput, "the throughput") < LEAST_THROUGHPUT:
        raise InputError(
            f"the throughput is in FLOPs a second on one GPU, not {throughput:g}. Write 400 TFLOP/s as 4e14."
        )
    return f"flops / {3600 * float(throughput)!r}"


@dataclass(frozen=True, eq=False)
class Pricing:
    """`cost` is a column, a formula of columns or a function of the table. `overhead` is added to every run.

    With `cooldown`, runs of one trunk share all but that last share of their training, which is paid for once.
    """

    cost: Cost
    overhead: float
    cooldown: float | None
    variants: tuple[str, ...] = ()  # columns in which runs of one size must agree to share a trunk

    def __post_init__(self) -> None:
        number(self.overhead, "the overhead", at_least=0)
        if self.cooldown is not None and number(self.cooldown, "the cooldown", at_least=0) > 1:
            raise InputError(f"the cooldown is a share of a run, not {self.cooldown:g}. Write 20% as 0.2.")
        if not isinstance(self.cost, str) and not callable(self.cost):
            raise InputError("the cost must be a column's name, a formula or a function. Put the costs in a column.")

    def alone(self, runs: pd.DataFrame) -> Array:
        """What each run would cost if it were the only one."""
        if callable(self.cost):
            cost = self.cost(runs.copy())
        elif self.cost in runs:
            cost = tables.numbers(runs, self.cost)
        else:
            names = {symbol: runs[name] for symbol, name in tables.SYMBOLS.items() if name in runs}
            cost = Expression(self.cost).evaluate({**names, **{str(name): runs[name] for name in runs}})
        return positive(per_row(cost, len(runs), "the cost"), "the cost", or_zero=True) + self.overhead

    def with_trunks(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Unless a `trunk` column says otherwise, all cooldowns of one size branch from one trunk."""
        if self.cooldown is None or "trunk" in runs:
            return runs
        sizes = [f"trunk-{size:.0f}" for size in tables.read(runs, ["params"])["params"]]
        variants = [tables.labels(runs[name]) for name in self.variants]
        return runs.assign(trunk=["-".join(parts) for parts in zip(sizes, *variants, strict=True)])

    def _parts(self, runs: pd.DataFrame) -> tuple[Array, Array, Array]:
        """Each run's own cost, the cost of the trunk up to its branch, and that trunk."""
        alone, trunk = self.alone(runs), tables.trunks(runs)
        shared = (alone - self.overhead) * (0 if self.cooldown is None else 1 - self.cooldown) * ~np.isnan(trunk)
        return alone - shared, shared, trunk

    def total(self, runs: pd.DataFrame) -> float:
        own, shared, trunk = self._parts(runs)
        return float(own.sum() + (pd.Series(shared).groupby(trunk).max().sum() if shared.any() else 0))

    def budget(self, candidates: pd.DataFrame, limit: float) -> Constraint:
        own, shared, trunk = self._parts(candidates)
        return SharedTrunks(own, shared, trunk, limit) if shared.any() else Budget(own, limit, name="budget")


@dataclass(frozen=True, eq=False)
class SharedTrunks:
    """A budget in which each stretch of a trunk is paid for once, if any run branches at or after its end."""

    own: Array
    shared: Array
    trunk: Array
    limit: float

    def __call__(self, runs: Runs) -> Row:
        spent = runs.total(self.own)
        for trunk in np.unique(self.trunk[self.shared > 0]):
            members = self.trunk == trunk
            ends = np.unique(self.shared[members])
            for end, stretch in zip(ends, np.diff(ends, prepend=0), strict=True):
                spent += stretch * runs.any(members & (self.shared >= end))
        return (spent <= self.limit).named("budget")
