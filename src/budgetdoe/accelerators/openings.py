"""Which indicators to open, such as the sites that are worth their set-up costs.

A walk takes dozens of moves to learn what one other site is worth. Here a move opens, closes or swaps a whole
indicator, and all such moves are judged at once, each by a few multiplicative steps on its own relaxed design. The
judgement is rough, as it takes the budgets as one and leaves out other rows on the runs. It only suggests starts.
"""

from __future__ import annotations

import heapq
import math

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.compiled.polytope import TINY
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.criteria.single import SingleCriterion
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ConstraintSet
from budgetdoe.problem.matrices import dense, nonzeros, row_minima, row_sizes


def openings_of(compiled: CompiledProblem, random: np.random.Generator) -> Openings | None:
    """The search, if the indicators are small sets that do not overlap, and opening one uses something up."""
    constraint_set = compiled.problem.constraint_set
    criterion = compiled.criterion if compiled.criterion.smooth else compiled.criterion.smoothed()
    if not 0 < constraint_set.indicator_count <= tuning.OPENING_INDICATORS or compiled.polytope.least.any():
        return None
    if not (isinstance(criterion, SingleCriterion) and criterion.is_trace_or_determinant):
        return None
    budgets, limits = _kinds_of_rows(constraint_set)
    indicator, candidate, _ = nonzeros(constraint_set.indicators)
    groups = np.full(constraint_set.size, constraint_set.indicator_count)  # the last holds the candidates with none
    groups[candidate] = indicator
    is_simple = len(np.unique(candidate)) == len(candidate) and np.bincount(groups).max() <= tuning.OPENING_MEMBERS
    is_scarce = (row_minima(-constraint_set.indicator_matrix[np.append(budgets, limits)]) < 0).any()
    if is_simple and is_scarce and 0 < len(budgets) <= tuning.OPENING_ROWS and len(limits) <= tuning.MANY_ROWS:
        return Openings(compiled, criterion, groups, random)
    return None


def _kinds_of_rows(constraint_set: ConstraintSet) -> tuple[Array, Array]:
    """The rows that runs use up, and those on the indicators alone."""
    on_runs = row_sizes(constraint_set.matrix) > 0
    is_budget = (row_minima(constraint_set.matrix) >= 0) & (constraint_set.upper > 0) & (constraint_set.upper < np.inf)
    return np.flatnonzero(on_runs & is_budget), np.flatnonzero(~on_runs)


class Openings:
    """A tabu walk over choices of `groups`. The group -1 is a blank, which makes opening and closing swaps too."""

    def __init__(
        self, compiled: CompiledProblem, criterion: SingleCriterion, groups: Array, random: np.random.Generator
    ) -> None:
        constraint_set = compiled.problem.constraint_set
        self.criterion = criterion
        self.groups = groups
        self.random = random
        sizes = np.bincount(groups, minlength=constraint_set.indicator_count)
        self.members = np.full((len(sizes) + 1, sizes.max()), -1)  # of each group, filled out with blanks
        self.members[:-1][np.arange(sizes.max()) < sizes[:, None]] = groups.argsort(kind="stable")
        self.rows = criterion.white(self.members.ravel()).reshape(*self.members.shape, -1)
        self.most = compiled.polytope.most[self.members] * (self.members >= 0)

        budgets, limits = _kinds_of_rows(constraint_set)
        rows = np.append(budgets, limits)
        self.lower = np.append(np.full(len(budgets), -np.inf), constraint_set.lower[limits])
        self.upper = constraint_set.upper[rows]
        self.set_ups = np.zeros((len(self.members), len(rows)))
        self.set_ups[: constraint_set.indicator_count] = dense(constraint_set.indicator_matrix[rows]).T
        self.costs = dense(constraint_set.matrix[budgets]).T[self.members] / self.upper[: len(budgets)]

        self.open = np.arange(0)
        self.move = 0
        self.best = math.inf  # the least loss since the last restart
        self.improved = -math.inf  # the move that led to it
        self.judged: set[tuple[int, ...]] = set()
        self._waiting: list[tuple[float, tuple[int, ...], Array, Array]] = []

    def suggestion(self, cutoff: float) -> Array | None:
        """The best relaxed design that has not been suggested, if its loss is below `cutoff`."""
        if not self._waiting or self._waiting[0][0] >= cutoff:
            return None
        _, _, choice, counts = heapq.heappop(self._waiting)
        return np.bincount(self.members[choice].ravel().clip(0), counts.ravel(), len(self.groups))

    def step(self, best: Array) -> float:
        """One move. When stuck, it starts again from some of the groups of the `best` design. Returns the seconds."""
        if self.move - self.improved > tuning.OPENING_PATIENCE:
            self._restart(np.unique(self.groups[best > 0]))
        self.move += 1
        self.seconds = work.CALLS
        choices, counts, leaving, entering = self._neighbours()
        for steps, kept in tuning.OPENING_ROUNDS:
            if not len(choices):
                self.improved = -math.inf
                return self.seconds
            losses, counts = self._relaxed(choices, counts, steps)
            order = losses.argsort()[:kept]
            losses, choices, counts, leaving, entering = (
                values[order] for values in (losses, choices, counts, leaving, entering)
            )
        for loss, choice, design in zip(losses, choices, counts, strict=True):
            if (key := tuple(sorted(choice[choice >= 0].tolist()))) not in self.judged:
                self.judged.add(key)
                heapq.heappush(self._waiting, (loss, key, choice, design))
        self.open = choices[0][choices[0] >= 0]
        self.counts = counts[0][choices[0] >= 0]
        self.barred[leaving[0]] = self.move + self.random.uniform(*tuning.OPENING_BAR)
        self.barred[entering[0]] = self.move + self.random.uniform(*tuning.OPENING_STAY)
        self.barred[-1] = 0
        if losses[0] < self.best - tuning.OPENING_GAIN:
            self.best = losses[0]
            self.improved = self.move
        return self.seconds

    def _restart(self, used: Array) -> None:
        others = self.random.integers(len(self.members) - 1, size=len(used))
        share = self.random.random() if self.move else 0.0
        self.open = np.unique(np.where(self.random.random(len(used)) < share, others, used))
        self.counts = np.zeros(self.members[self.open].shape)
        self.barred = np.zeros(len(self.members))  # the move until which a group stays as it is
        self.best = math.inf
        self.improved = self.move

    def _neighbours(self) -> tuple[Array, Array, Array, Array]:
        """The choices one move away that the rows allow, the runs that they keep, and the groups out and in."""
        slots = np.append(self.open, -1)
        closed = np.append(np.setdiff1d(np.flatnonzero(self.barred[:-1] <= self.move), slots), -1)
        slot, entering = np.nonzero((self.barred[slots] <= self.move)[:, None] & (slots[:, None] != closed))
        most = max(tuning.OPENING_CELLS // self.rows[slots].size, 1)
        tried = self.random.permutation(len(slot))[:most]
        slot = slot[tried]
        entering = closed[entering[tried]]
        is_changed = slot[:, None] == np.arange(len(slots))
        choices = np.where(is_changed, entering[:, None], slots)
        counts = np.vstack([self.counts, self.most[-1]]) * ~is_changed[:, :, None]
        totals = self.set_ups[choices].sum(axis=1)
        allowed = ((totals >= self.lower) & (totals <= self.upper)).all(axis=1)
        return choices[allowed], counts[allowed], slots[slot[allowed]], entering[allowed]

    def _relaxed(self, choices: Array, counts: Array, steps: int) -> tuple[Array, Array]:
        """The loss and the design for each choice, after so many multiplicative steps from `counts`."""
        criterion = self.criterion
        most = self.most[choices].reshape(len(choices), -1)
        rows = self.rows[choices].reshape(*most.shape, -1)
        budgets = self.costs.shape[-1]
        left = 1 - self.set_ups[choices, :budgets].sum(axis=1) / self.upper[:budgets]
        costs = self.costs[choices].reshape(*most.shape, budgets) / left.clip(tuning.WALK_PAD)[:, None]
        prices = costs.sum(axis=2) + 1 / (tuning.FREE_RUNS * most + TINY)
        base = criterion.base + tuning.SINGULAR_WALK_PAD * (not criterion.anchored) * np.eye(len(criterion.base))

        # A group without runs gets an even share of the budgets, and every candidate a little, so that it can grow.
        shares = np.where(counts.any(axis=2, keepdims=True), tuning.OPENING_SEED, np.ones(counts.shape))
        counts = counts.reshape(most.shape) + shares.reshape(most.shape) / prices / most.shape[1]
        for step in range(steps + 1):
            counts = np.minimum(counts / ((counts[:, None] @ costs).max(axis=2) + TINY), most)
            inverses = np.linalg.inv((rows * counts[:, :, None]).mT @ rows + base)
            if step < steps:
                pulled = rows @ (inverses @ criterion.targets if criterion.power else inverses)
                gains = np.einsum("cij,cij->ci", pulled, pulled if criterion.power else rows).clip(0) / prices
                counts *= gains ** (tuning.OPENING_TRACE_STEP if criterion.power else 1)
        self.seconds += work.stacked_steps(steps + 1, *rows.shape)
        losses = criterion.sizes(criterion.targets.T @ inverses @ criterion.targets) + criterion.shift
        return losses, counts.reshape(*choices.shape, -1)
