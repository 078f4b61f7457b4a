"""The best checked design so far, and the best bound."""

from __future__ import annotations

import math

import numpy as np

from budgetdoe.compiled.certify import certify, violations
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.inputs import Array
from budgetdoe.problem.design import Design

TIE = 1e-12  # a loss must fall by more than this to count as better
GAP_MARGIN = 0.999  # proofs aim just inside the gap, so that rounding cannot leave them outside it


class Incumbent:
    """Searches `offer` it designs and `prove` bounds. It is `closed` once the two are within `gap`."""

    def __init__(self, compiled: CompiledProblem, gap: float) -> None:
        self.compiled = compiled
        self.gap = gap
        self.counts: Array | None = None
        self.loss = math.inf
        self.bound = -math.inf
        self.feasible = False  # whether any design has met the constraints, estimable or not

    def offer(self, counts: Array) -> None:
        """Keep `counts` if they are feasible and better."""
        if violations(self.compiled, counts):
            return
        self.feasible = True
        loss = self.compiled.criterion.rescore(counts)
        if loss < self.loss - TIE:
            self.counts = counts
            self.loss = loss

    def offer_sparse(self, index: Array, counts: Array) -> None:
        """Offer a design that runs only the candidates `index`."""
        full = np.zeros(self.compiled.problem.candidate_count)
        full[index] = counts
        self.offer(full)

    def prove(self, bound: float) -> None:
        self.bound = max(self.bound, bound)

    @property
    def cutoff(self) -> float:
        """A design matters only if its loss is below this."""
        return self.loss + math.log1p(-GAP_MARGIN * self.gap)

    @property
    def closed(self) -> bool:
        return self.bound >= self.cutoff

    def standing(self) -> tuple[float, float]:
        """The value and the efficiency bound so far."""
        if self.counts is None:
            return math.nan, 0.0
        return self.compiled.problem.resolved.value(self.loss)[0], math.exp(min(self.bound - self.loss, 0))

    def design(self, duals: Array | None = None) -> Design:
        assert self.counts is not None
        return certify(self.compiled, self.counts, self.bound, self.gap, duals)
