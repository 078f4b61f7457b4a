"""Groups of runs that share an unwanted effect, which is a nuisance parameter: days, batches, whole plots."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, as_names, column, number
from budgetdoe.problem.added_effects import AddedEffects
from budgetdoe.problem.constraints import Budget, Constraint
from budgetdoe.problem.factors import level_codes, levels_of
from budgetdoe.problem.linear import Row, Runs, Values
from budgetdoe.problem.regressors import Group, Regressors
from budgetdoe.problem.responses import as_response


@dataclass(frozen=True, eq=False)
class Blocks(AddedEffects):
    """`response`, plus an effect for each level of the column or columns `by`.

    Args:
        response: Any response with one measured mean. In a GLM the effects act on the linear predictor.
        by: The column of block labels, or several, with a block for each combination.
        sd: That of random effects, in the units of `noise_sd`. Without it the effects are fixed and average to zero.
        earlier: The table of completed runs, if they were made in blocks that are no longer on offer.

    Examples:
        >>> days = bd.Blocks("x", by="day")
        >>> problem = bd.Problem(bd.grid(day=[1, 2], x=[-1, 0, 1]), days, constraints=[days.size(2)])
        >>> bd.solve(problem).runs
           day  x  count
        0    1 -1      1
        2    1  1      1
        3    2 -1      1
        5    2  1      1
        >>> days.columns
        ['day']
    """

    by: str | Sequence[str]
    _: KW_ONLY
    sd: float | None = None
    earlier: Any = None
    whole_plots: ClassVar[bool] = False

    def __post_init__(self) -> None:
        as_response(self.response)
        if not self.columns:
            raise InputError("`by` names no column. Name the one that labels the blocks.")
        if self.sd is not None:
            number(self.sd, "the sd of the blocks' effects", above=0)

    @property
    def columns(self) -> list[str]:
        """The columns that together say which block a run is in."""
        return as_names(self.by)

    def size(self, exactly: int | None = None, *, at_most: int | None = None) -> Constraint:
        """Limit the number of runs in every block.

        Args:
            exactly: The number that each block has. A whole plot may also have none.
            at_most: The most that it may have, in place of `exactly`.

        Returns:
            A constraint.
        """
        if (exactly is None) == (at_most is None):
            raise InputError("give the blocks either an exact size or at_most.")
        return BlockSize(self, exactly, at_most)

    def sized(self, runs: Runs, members: Any, exactly: int | None, at_most: int | None) -> Row:
        return runs.total(where=members).between(exactly, at_most if exactly is None else exactly)

    def bind_effects(self, candidates: pd.DataFrame) -> Callable[[pd.DataFrame], Regressors]:
        tables = [candidates] if self.earlier is None else [candidates, pd.DataFrame(self.earlier)]
        levels = levels_of(pd.concat(map(self._labels, tables)))
        # Fixed effects that sum to zero leave the intercept estimable, as the mean over the blocks.
        coding = np.eye(len(levels)) if self.sd else np.vstack([np.eye(len(levels) - 1), -np.ones(len(levels) - 1)])
        return partial(self._effects, levels, coding)

    def _effects(self, levels: pd.Index, coding: Array, table: pd.DataFrame) -> Regressors:
        names = tuple(f"{':'.join(self.columns)}[{level}]" for level in levels[: coding.shape[1]])
        effects = np.full((len(table), len(names)), np.nan)  # a point to predict at is in no block
        if all(name in table.columns for name in self.columns):
            effects = coding[self._codes(table, levels)]
        group = Group(tuple(self.columns), names, self.whole_plots)
        return Regressors(names, effects[None, :, None], nuisance_sd=(self.sd or np.inf,) * len(names), groups=(group,))

    def _labels(self, table: pd.DataFrame) -> pd.Series:
        parts = []
        for name in self.columns:
            levels = levels_of(column(table, name))
            words = [f"{level:.12g}" if isinstance(level, float) else str(level) for level in levels]  # 1.0 is 1
            parts.append(np.array(words, dtype=object)[level_codes(table[name], levels)])
        return pd.Series(sum((", " + part for part in parts[1:]), parts[0]), name=":".join(self.columns))

    def _codes(self, table: pd.DataFrame, levels: pd.Index) -> Any:
        labels = self._labels(table)
        if len(unseen := labels[~labels.isin(levels)]):
            raise InputError(
                f"no candidate is in the block {labels.name} = {unseen.iloc[0]}. "
                "If completed runs were made in it, pass their table as `earlier=` too."
            )
        return level_codes(labels, levels)


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitPlots(Blocks):
    """Whole plots, within which the `hard` factors cannot change. Each has a random effect of size `sd`.

    Args:
        response: As for `Blocks`.
        by: The column that numbers the plots on offer at each setting of the hard factors. The design picks which to
            use.
        sd: That of a plot's effect, in the units of `noise_sd`.
        earlier: As for `Blocks`.
        hard: The factors that are fixed within a plot.

    Examples:
        >>> bakes = bd.SplitPlots("oven + flour", by="bake", hard="oven", sd=2)
        >>> table = bd.grid(oven=[-1, 1], bake=[1, 2], flour=[-1, 1])
        >>> design = bd.solve(bd.Problem(table, bakes, constraints=[bakes.budget(20, per_plot=3)]))
        >>> design.runs.groupby(bakes.columns)["count"].sum().tolist()  # four plots of two runs
        [2, 2, 2, 2]
    """

    hard: str | Sequence[str]
    sd: float
    whole_plots = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sd is None:
            raise InputError("fixed plot effects would hide the hard factors. Give `sd`, or use Blocks.")

    @property
    def columns(self) -> list[str]:
        """The columns that together say which whole plot a run is in."""
        return [*as_names(self.hard), *as_names(self.by)]

    def budget(self, limit: float, *, per_plot: Values, per_run: Values = 1) -> Budget:
        """The constraint that the plots used and the runs made cost at most `limit`.

        Args:
            limit: The most that may be spent.
            per_plot: The cost of a plot: a number, or a column's name.
            per_run: The cost of a run, likewise.

        Returns:
            A constraint, which needs whole runs.
        """
        return Budget(per_run, limit, setup=per_plot, per=self.columns)

    def sized(self, runs: Runs, members: Any, exactly: int | None, at_most: int | None) -> Row:
        if exactly is None:
            return super().sized(runs, members, exactly, at_most)
        return runs.total(where=members) == exactly * runs.any(members)  # a plot may go unused


@dataclass(frozen=True, eq=False)
class BlockSize:
    blocks: Blocks
    exactly: int | None
    at_most: int | None

    def __call__(self, runs: Runs) -> Iterator[Row]:
        for label, members in runs.levels(self.blocks.columns).items():
            yield self.blocks.sized(runs, members, self.exactly, self.at_most).named(f"runs with {label}")
