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

from budgetdoe.accelerators.newton import Relaxation, moving_candidates, narrowed, newton_step
from budgetdoe.accelerators.work import Wait
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.inputs import Array

MAX_CANDIDATES = 5000  # left after removal by reduced cost
MAX_STORED = 10_000_000  # nodes times candidates; past it the search goes depth first
STEPS = 8  # Newton steps at a node; one is usually enough


class Node(NamedTuple):
    bound: float
    order: int
    least: Array
    most: Array
    counts: Array  # the parent's relaxed design, with its tangent and duals
    tangent: Tangent
    duals: Array


class Branching:
    def __init__(self, incumbent: Incumbent, relaxation: Relaxation) -> None:
        self.incumbent, self.relaxation = incumbent, relaxation
        self.order = itertools.count()
        self.work = 0.0

    def search(self) -> Iterator[float]:
        """Yields reckoned seconds until the gap is closed."""
        incumbent, relaxation, compiled = self.incumbent, self.relaxation, self.incumbent.compiled
        while True:
            least, most = relaxation.narrowed(incumbent.cutoff)
            if np.count_nonzero(most) <= MAX_CANDIDATES:
                break
            yield Wait(0.05)  # a better incumbent may yet remove enough
        self.index = index = np.union1d(most.nonzero()[0], [0])
        self.polytope = compiled.polytope.take(index)
        self.criterion = compiled.criterion.take(index).padded(1e-6 if compiled.criterion.partial else 1e-10)
        self.extra = max(self.criterion.width, 8)
        self.step_cost = self.criterion.overhead + len(index) * (4e-8 + 5e-11 * self.criterion.row_cost)
        counts = relaxation.counts[index]
        tangent = self.criterion.padded(1e-4).tangent(counts)
        heap = [Node(incumbent.bound, 0, least[index], most[index], counts, tangent, relaxation.prices.duals)]
        while heap and heap[0].bound < incumbent.cutoff:
            incumbent.prove(heap[0].bound)
            stack = [heapq.heappop(heap)]
            while stack:
                self.work = 0.0
                for child in self._children(stack.pop()):
                    if len(heap) * len(index) < MAX_STORED:
                        heapq.heappush(heap, child)
                    else:
                        stack.append(child)
                yield self.work + 8e-5
        incumbent.prove(incumbent.cutoff)

    def _children(self, node: Node) -> list[Node]:
        """Bound a node, and split it unless the bound or a whole design closes it."""
        base, cutoff = self.polytope, self.incumbent.cutoff
        polytope = Polytope(base.matrix, base.lower, base.upper, node.least, node.most, base.main)
        bound, _, least, most, counts, tangent, duals = node
        if (least == most).all():
            self.incumbent.offer_sparse(self.index, least)
            return []
        for attempt in range(STEPS):
            step = self._step(polytope, counts, tangent, duals)
            if step is None:
                self.work += 2e-3
                if (vertex := best_vertex(polytope, tangent.scores)) is None:
                    return []
                step = vertex.counts, vertex.prices.duals
            target, duals = step
            counts, tangent = self._toward(counts, tangent, target, 0.3 if attempt == 0 else 0.02)
            prices = polytope.price(tangent.scores, duals)
            bound = max(bound, tangent.bound(prices.ceiling))
            if bound >= cutoff:
                return []
            if counts is target and tangent.loss - bound <= 20 * (cutoff - tangent.loss):
                break  # a feasible point beats the cutoff, so more steps cannot close this node
        least, most = narrowed(polytope, tangent, prices, cutoff)
        fractional = ((np.abs(target - target.round()) > 1e-6) & (least < most)).nonzero()[0]
        if len(fractional):
            choice = fractional[self._damage(fractional, target, tangent).argmax()]
        else:
            self.incumbent.offer_sparse(self.index, target.round())
            if bound >= self.incumbent.cutoff:
                return []
            choice = ((least < most) * (1 + (target > least))).argmax()
        if least[choice] == most[choice]:
            return [Node(bound, next(self.order), least, most, counts, tangent, duals)]
        split = min(max(math.floor(target[choice] + 1e-9), least[choice]), most[choice] - 1)
        below, above = most.copy(), least.copy()
        below[choice], above[choice] = split, split + 1
        return [Node(bound, next(self.order), *box, counts, tangent, duals) for box in ((least, below), (above, most))]

    def _damage(self, fractional: Array, counts: Array, tangent: Tangent) -> Array:
        """What rounding each count would cost by the quadratic model, once the others have adapted to it."""
        hessian, part = tangent.hessian(fractional), counts[fractional] % 1
        hessian.flat[:: len(fractional) + 1] = 1.02 * np.abs(hessian.diagonal()) + 1e-30
        give = np.linalg.inv(hessian)
        freedom = give.diagonal()
        if self.polytope.main is not None:  # and they adapt only within the main row
            cost = self.polytope.matrix[self.polytope.main, fractional]
            pull = give @ cost
            freedom = freedom - pull**2 / max(pull @ cost, 1e-300)
        return part * (1 - part) / np.maximum(freedom, 1e-9 * np.abs(give.diagonal()))

    def _step(self, polytope: Polytope, counts: Array, tangent: Tangent, duals: Array) -> tuple[Array, Array] | None:
        moving = moving_candidates(polytope, counts, tangent.scores, duals, self.extra, -np.inf)
        self.work += self.step_cost + 2e-10 * len(moving) ** 3
        return newton_step(tangent, polytope, counts, moving, 1e-5) if len(moving) else None

    def _toward(self, counts: Array, tangent: Tangent, target: Array, allowed: float) -> tuple[Array, Tangent]:
        """As far toward `target` as keeps the loss from leaping, as it does near a singular design."""
        trial = target
        for _ in range(4):
            try:
                found = self.criterion.tangent(trial)
                if found.loss <= max(tangent.loss, self.incumbent.cutoff) + allowed:
                    return trial, found
            except np.linalg.LinAlgError:
                pass
            trial = counts + 0.7 * (trial - counts)
        return counts, tangent
