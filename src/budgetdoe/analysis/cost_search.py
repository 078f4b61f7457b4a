"""The least budget at which some design has a loss within a target.

The best loss never rises with the budget. So a budget whose bound misses the target is a lower bound on the cost,
and any design that meets the target is an upper bound.
"""

from __future__ import annotations

import contextlib
import math
from abc import ABC, abstractmethod
from collections import deque
from functools import cache

import numpy as np

from budgetdoe.accelerators.newton import relax
from budgetdoe.accelerators.starts import trimmed
from budgetdoe.analysis.spending import Spending
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.errors import BudgetDoeError, Infeasible, NotEstimable, SolverFailed
from budgetdoe.inputs import Array
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Options
from budgetdoe.solving.preparing import prepare
from budgetdoe.solving.relaxed import bound_relaxed, solve_relaxed
from budgetdoe.solving.whole import solve_whole
from budgetdoe.stopping import DEFAULT_WORK

TIE = 1e-11  # a loss this far above the target differs from it by rounding only
MARGIN = 1e-8  # and a bound must clear the target by this much to prove anything
LARGEST_RISE = 50  # the logarithm of the largest factor by which a budget or a precision is scaled
RELAXED_SHARE = 0.25  # of the time that is left, for each relaxed solve
STARTS = 4  # the latest designs in whole runs, from which the search at the next budget starts
GLANCE = 0.06  # the share of a solve's work that each budget gets while the range is being narrowed


class Decision(Incumbent):
    """A search that asks only whether any design meets `target`, which prunes far more than seeking the best."""

    target = -math.inf

    @property
    def cutoff(self) -> float:
        return self.target + MARGIN

    @property
    def closed(self) -> bool:
        return self.loss <= self.target + TIE or super().closed


class BudgetSearch(ABC):
    """The least budget that `reaches` a target, to within the share `gap`. Designs and scaling plans share it.

    The cheapest answer so far has this `cost`, and nothing that costs less than `bound` meets the target.
    Costs are multiples of any `grain`. `failure` is why the last budget did not do.
    """

    def __init__(self, gap: float, grain: float = 0.0) -> None:
        self.gap = gap
        self.grain = grain
        self.cost = math.inf
        self.bound = 0.0
        self.failure: BudgetDoeError = SolverFailed("the search found no design. Give it a longer time_limit.")

    @abstractmethod
    def reaches(self, limit: float) -> bool:
        """Whether a search within `limit` meets the target. If it does, `cost` is at most `limit` afterwards."""

    def narrow(self, limit: float, stride: float, ceiling: float) -> None:
        """Stride up from `limit` until the target is met, then halve the range that is left, on a log scale."""
        low = self.bound
        while not self.reaches(limit):
            if limit >= ceiling:
                raise self.failure
            low, limit = limit, min(self._on_grain(limit + stride), ceiling)
            stride *= 3
        while self._open and low < (middle := self._between(low)) < self._just_below:
            if not self.reaches(middle):
                low = middle
                if not self.reaches(self._just_below):  # often the answer in hand is the cheapest
                    break

    def _between(self, low: float) -> float:
        return self._on_grain(math.sqrt(low * self.cost) if low else self.cost / 4)

    @property
    def _open(self) -> bool:
        return self.bound < self.cost * (1 - self.gap)

    @property
    def _just_below(self) -> float:
        return self._on_grain(self.cost * (1 - 0.999 * self.gap))

    def _on_grain(self, limit: float) -> float:
        return self.grain * math.floor(limit / self.grain * (1 + 1e-13)) if self.grain else limit


class CostSearch(BudgetSearch):
    """The search for one problem, whose relaxation gives a start and a proof. `counts` meet the target at `cost`."""

    def __init__(self, spending: Spending, target: float, options: Options, *, integer: bool) -> None:
        super().__init__(options.stop.gap, spending.grain if integer else 0.0)
        self.spending = spending
        self.options = options
        self.integer = integer
        self.stop = options.stop
        self.target = target if integer else target - TIE  # fractions can always afford to be clear of rounding
        self.counts: Array | None = None
        # The latest relaxed design, for each unit of cost.
        self.proportions = np.zeros(spending.problem.candidate_count)
        self.starts: deque[Array] = deque(maxlen=STARTS)
        self.work = 0.0
        self.glance = GLANCE * DEFAULT_WORK * options.stop.effort
        self.surplus = cache(self._surplus)

    def run(self) -> Design:
        with self.stop.catching_ctrl_c():
            root = self._relaxed_root()
            if self.integer:
                first = min(max(self._on_grain(root * 1.003), self.bound), self.spending.ceiling)
                self.narrow(first, max(0.01 * root, self.grain) or self.spending.prices[0], self.spending.ceiling)
                self._undercut()
            return self._best_at_cost()
        if self.counts is None:
            raise KeyboardInterrupt
        return self._best_at_cost()

    def _past(self, share: float) -> bool:
        """Whether this share of any time limit is gone."""
        return self.stop.elapsed >= share * (self.stop.time_limit or math.inf)

    def _relaxed_root(self) -> float:
        """The budget at which fractions of runs just meet the target. Precision is concave in it, and often linear."""
        from scipy.optimize import brentq

        if self.surplus(0.0) >= 0:
            return 0.0
        ceiling, prices = self.spending.ceiling, self.spending.prices
        low, high, growth = 0.0, min(len(self.spending.problem.parameters) * prices[-1], ceiling), 2.0
        is_scaled = self.spending.proportional and self.surplus(high) > -1 and 0 < self.bound < ceiling
        if is_scaled and (self.integer or not super()._open):
            return self.bound
        while (surplus := self.surplus(high)) < 0:
            if high >= ceiling:
                if self.integer and self.bound < ceiling:  # a tie, which whole runs may yet meet
                    return ceiling
                raise self.failure
            low, high, growth = high, min(growth * high / (1 + surplus or 1), ceiling), growth**2
        # Whole runs need only a rough root, and most of any time limit for themselves.
        step, share = (max(self.stop.gap, 1e-3) / 4, 0.25) if self.integer else (self.stop.gap / 4, 0.45)

        def until_late(limit: float) -> float:
            return 0 if low < limit < high and self._past(share) else self.surplus(limit)

        root = float(brentq(until_late, low, high, xtol=1e-300, rtol=step, disp=False))
        # The root itself is too close to call, so step away from it until each side is settled.
        while step < 1 and not self._past(2 * share):
            if self.bound < root * (1 - step):
                self.surplus(root * (1 - step))
            if not self.integer and self.cost > root * (1 + step):
                self.surplus(root * (1 + step))
            step *= 4
        return root

    def _surplus(self, limit: float) -> float:
        """The precision of the best relaxed design within `limit`, over that required, less one."""
        gap = max(self.stop.gap / 20, 1e-5 * self.integer)
        try:
            problem = self.spending.within(limit)
            if self.integer and problem.constraint_set.indicator_count:  # indicators relax to a bound, with no design
                compiled = prepare(problem, integer=True)
                if (relaxation := relax(compiled.criterion.smoothed(), compiled.polytope, gap)) is None:
                    raise compiled.infeasible()
                loss = bound = relaxation.bound - MARGIN
            else:
                compiled = prepare(problem, integer=False)
                share = None if (left := self.stop.remaining) is None else RELAXED_SHARE * left
                bound_relaxed(found := Incumbent(compiled, gap), Options(self.stop.nested(gap=gap, time_limit=share)))
                loss, bound = found.loss, found.bound
                if found.counts is not None and limit:
                    self.proportions = found.counts / limit
                if not self.integer and loss <= self.target:
                    self._keep(found.counts)
                if not self.integer and self.spending.proportional and found.counts is not None:
                    self._keep_scaled(found.counts, loss)
        except (Infeasible, NotEstimable, SolverFailed) as error:
            self._refused(limit, error)
            return -1.0
        self._missed(limit, compiled, bound)
        if self.spending.proportional or (self.spending.shrinks and bound >= self.target + MARGIN):
            # A design for k times the budget, shrunk to fit this one, has at most k times the size.
            self._too_little(
                min(limit * math.exp(min(bound - self.target - MARGIN, LARGEST_RISE)), self.spending.ceiling)
            )
        return math.expm1(min(self.target - loss, LARGEST_RISE))

    def reaches(self, limit: float) -> bool:
        return self._decide(limit, self.glance if limit < self.spending.ceiling else DEFAULT_WORK * self.stop.effort)

    def _decide(self, limit: float, allowance: float) -> bool:
        """Whether a search for whole runs within `limit` meets the target."""
        options = self.options.nested(most_work=allowance)
        try:
            decision = Decision(prepare(self.spending.within(limit), integer=True), self.stop.gap)
            decision.target = self.target
            polytope = decision.compiled.polytope
            decision.offer(np.floor(self.proportions * limit).clip(polytope.least, polytope.most))
            for counts in self.starts:
                decision.offer(trimmed(decision.compiled.criterion, polytope, counts))
            with contextlib.suppress(SolverFailed):
                solve_whole(decision, options)
        except (Infeasible, NotEstimable) as error:
            self._refused(limit, error)
            return False
        self.work += options.stop.work + 0.01
        if decision.counts is not None:
            self.starts.append(decision.counts)
        if decision.loss <= self.target + TIE:
            self._keep(decision.counts)
            return True
        self._missed(limit, decision.compiled, decision.bound)
        self.stop.raise_if_interrupted()
        return False

    def _undercut(self) -> None:
        """Look hard for anything cheaper. Proving that there is nothing closes the gap."""
        end = math.inf if self.stop.time_limit else self.work + DEFAULT_WORK * self.stop.effort / 2
        while self._open and self.work < end and self._decide(self._just_below, end - self.work):
            pass

    @property
    def _open(self) -> bool:
        return super()._open and not self._past(0.98)

    def _best_at_cost(self) -> Design:
        """The cheapest counts, or more precise ones for the same money."""
        assert self.counts is not None
        found = Incumbent(prepare(self.spending.within(self.cost), integer=self.integer), self.stop.gap)
        found.offer(self.counts)
        return (solve_whole if self.integer else solve_relaxed)(found, self.options.nested(most_work=self.glance))

    def _keep(self, counts: Array | None) -> None:
        if counts is not None and (cost := self.spending.cost(counts)) < self.cost:
            self.counts, self.cost = counts, cost

    def _keep_scaled(self, counts: Array, loss: float) -> None:
        """Where precision is in proportion to the runs, some multiple of any design just meets the target."""
        if abs(self.target - loss) < LARGEST_RISE:
            scaled = counts * math.exp(loss - self.target)
            if self.spending.cost(scaled) <= self.spending.ceiling:
                self._keep(scaled)

    def _missed(self, limit: float, compiled: CompiledProblem, bound: float) -> None:
        where = f"even with {self.spending.name} up to {limit:.6g}"
        if bound >= self.target + MARGIN:
            resolved = compiled.problem.resolved
            best = f"{resolved.criterion.meaning} cannot be better than {resolved.value(bound)[0]:.6g}"
            remedy = "Ask for less precision, or loosen the other constraints."
            self._refused(limit, Infeasible(f"no design is that precise: {where}, the {best}. {remedy}"))
        else:
            remedy = "Give a longer time_limit, or ask for less precision."
            self.failure = SolverFailed(f"found no design that precise {where}, but did not rule one out. {remedy}")

    def _refused(self, limit: float, error: BudgetDoeError) -> None:
        self.failure = error
        if not isinstance(error, SolverFailed):
            self._too_little(limit)

    def _too_little(self, limit: float) -> None:
        self.bound = max(self.bound, self._on_grain(limit) + self.grain)
