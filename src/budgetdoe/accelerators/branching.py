"""Proofs for whole runs: branch on the relaxation, best bound first.

A node is closed only by a tangent and row prices computed here, so an inexact or failed QP costs time, never truth.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.bounding import Root
from budgetdoe.accelerators.steps import moving_candidates, narrowed, newton_step
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array

FRACTIONAL = 1e-6  # a count further than this from a whole number is not one


class Node(NamedTuple):
    bound: float
    order: int
    least: Array
    most: Array
    counts: Array  # the parent's relaxed design, with its duals
    duals: Array
    tangent: Tangent | None  # the parent's too, unless the criterion changes with the limits


class Branching:
    """Branches on the root's tightest form. One that counts rank is made anew at each node, which tightens it."""

    def __init__(self, incumbent: Incumbent, root: Root) -> None:
        self.incumbent = incumbent
        self.root = root
        self.order = itertools.count()
        self.seconds = 0.0
        self.step_seconds: dict[tuple[int, int], float] = {}

    def search(self) -> Iterator[float]:
        """Yields reckoned seconds until the gap is closed."""
        incumbent = self.incumbent
        relaxation = self.root.tightest
        while True:
            least, most = relaxation.narrowed(incumbent.cutoff)
            if np.count_nonzero(most) <= tuning.BRANCHING_CANDIDATES:
                break
            yield work.Wait(tuning.RETRY)
        index = self.index = np.union1d(most.nonzero()[0], [0])
        self.further = np.flatnonzero(index >= incumbent.compiled.problem.candidate_count)  # indicators and the total
        criterion = self.root.form.criterion.take(index)
        criterion = criterion.guarded(tuning.SINGULAR_NODE_PAD if criterion.partial else tuning.NODE_PAD)
        self.form = self.root.form._replace(criterion=criterion, polytope=relaxation.polytope.take(index))
        self.extra = tuning.NODE_ENTERING if self.form.counts_rank else max(criterion.width, tuning.NODE_ENTERING)
        counts = relaxation.counts[index]
        tangent = None if self.form.counts_rank else criterion.guarded(tuning.START_PAD).tangent(counts)
        heap = [Node(incumbent.bound, 0, least[index], most[index], counts, relaxation.prices.duals, tangent)]
        node_cells = len(index) + criterion.width**2 / 2 * (tangent is not None)
        while heap and heap[0].bound < incumbent.cutoff:
            incumbent.prove(heap[0].bound)
            stack = [heapq.heappop(heap)]
            while stack:
                self.seconds = work.CALLS / 2
                for child in self._children(stack.pop()):
                    if len(heap) * node_cells < tuning.STORED_CELLS:
                        heapq.heappush(heap, child)
                    else:
                        stack.append(child)
                yield self.seconds
        incumbent.prove(incumbent.cutoff)

    def _children(self, node: Node) -> list[Node]:
        """Bound a node, and split it unless the bound or a whole design closes it."""
        bound, _, least, most, counts, duals, tangent = node
        if (least == most).all():
            self._offer(least)
            return []
        cutoff = self.incumbent.cutoff
        rows = self.form.polytope
        polytope = Polytope(rows.matrix, rows.lower, rows.upper, least, most, rows.main)
        criterion = self.form.within(least, most)
        if tangent is None:
            counts = counts.clip(least, most)
            tangent = criterion.tangent(counts)
            self.seconds += 2 * work.tangent(criterion, len(counts))
            if tangent.bound(polytope.price(tangent.scores, duals).ceiling) >= cutoff:
                return []
        for attempt in range(tuning.NODE_STEPS):
            step = self._step(criterion, polytope, counts, tangent, duals)
            if step is None:
                return []
            target, duals = step
            highest = max(tangent.loss, cutoff) + (tuning.LATER_RISE if attempt else tuning.FIRST_RISE)
            counts, tangent = _toward(criterion, counts, target, highest) or (counts, tangent)
            prices = polytope.price(tangent.scores, duals)
            bound = max(bound, tangent.bound(prices.ceiling))
            if bound >= cutoff:
                return []
            if counts is target and tangent.loss - bound <= tuning.SETTLED * (cutoff - tangent.loss):
                break  # a feasible point beats the cutoff, so more steps cannot close this node
        least, most = narrowed(polytope, tangent, prices, cutoff)
        fractional = ((np.abs(target - target.round()) > FRACTIONAL) & (least < most)).nonzero()[0]
        if len(fractional):
            choice = fractional[self._damage(fractional, target, tangent).argmax()]
        else:
            self._offer(target.round())
            if bound >= self.incumbent.cutoff:
                return []
            choice = ((least < most) * (1 + (target > least))).argmax()
        inherited = None if self.form.counts_rank else tangent
        if least[choice] == most[choice]:
            return [Node(bound, next(self.order), least, most, counts, duals, inherited)]
        below = most.copy()
        below[choice] = min(max(math.floor(target[choice] + 1e-9), least[choice]), most[choice] - 1)
        above = least.copy()
        above[choice] = below[choice] + 1
        boxes = (least, below), (above, most)
        return [Node(bound, next(self.order), low, high, counts, duals, inherited) for low, high in boxes]

    def _offer(self, counts: Array) -> None:
        size = self.incumbent.compiled.problem.candidate_count
        runs = self.index < size  # the rest are indicators and the total
        self.incumbent.offer_sparse(self.index[runs], counts[runs])
        self.seconds += work.rescoring(self.form.criterion, size)

    def _damage(self, fractional: Array, counts: Array, tangent: Tangent) -> Array:
        """What rounding each count would cost by the quadratic model, once the others have adapted to it."""
        part = counts[fractional] % 1
        if len(self.further) and fractional[-1] >= self.further[0]:
            # Runs can adapt to any share of an indicator, or to any total, so those come first.
            return (fractional >= self.further[0]) * part * (1 - part)
        hessian = tangent.hessian(fractional)
        hessian.flat[:: len(fractional) + 1] = (1 + tuning.DAMAGE_RIDGE) * np.abs(hessian.diagonal()) + 1e-30
        give = np.linalg.inv(hessian)
        freedom = give.diagonal()
        if self.form.polytope.main is not None:  # and they adapt only within the main row
            cost = self.form.polytope.cost[fractional]
            pull = give @ cost
            freedom = freedom - pull**2 / max(float(pull @ cost), 1e-300)
        return part * (1 - part) / np.maximum(freedom, 1e-9 * np.abs(give.diagonal()))

    def _step(
        self, criterion: CompiledCriterion, polytope: Polytope, counts: Array, tangent: Tangent, duals: Array
    ) -> tuple[Array, Array] | None:
        """Where a Newton step leads, or failing that the best vertex, with the duals. None if the node is empty."""
        moving = moving_candidates(polytope, counts, tangent.scores, duals, self.extra, -np.inf)
        if len(self.further):  # they may have no appeal of their own, and yet hold the runs back
            moving = np.union1d(moving, self.further[polytope.least[self.further] < polytope.most[self.further]])
        size = len(moving), next(criterion.singles()).rows.shape[2]
        if size not in self.step_seconds:  # reckoning anew would take a twentieth of a small step
            self.step_seconds[size] = work.newton_step(criterion, len(counts), len(moving))
        self.seconds += self.step_seconds[size]
        if len(moving) and (step := newton_step(tangent, polytope, counts, moving, tuning.NODE_RIDGE)):
            return step
        self.seconds += work.linear_program(polytope)
        vertex = best_vertex(polytope, tangent.scores)
        return vertex and (vertex.counts, vertex.prices.duals)


def _toward(criterion: CompiledCriterion, counts: Array, target: Array, highest: float) -> tuple[Array, Tangent] | None:
    """As far toward `target` as keeps the loss below `highest`. Near a singular design it leaps."""
    for _ in range(4):
        try:
            if (found := criterion.tangent(target)).loss <= highest:
                return target, found
        except np.linalg.LinAlgError:
            pass
        target = counts + tuning.BACKTRACK * (target - counts)
    return None
