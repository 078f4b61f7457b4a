"""A, I, L and c: a sum of variances, which is the trace of the targets' covariance."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from budgetdoe.criteria.base import Criterion, Model, OnTerms, linear_targets, target_of
from budgetdoe.criteria.compiled import CONVEX_SIZE, Duals, Tangent
from budgetdoe.criteria.rows import flat
from budgetdoe.criteria.single import Frame, SingleCriterion, shortest_targets, trace_curvature
from budgetdoe.inputs import Array, check_order, per_row, positive

CAP_SHARPNESS = 60  # the power of the smooth minimum of a variance and its cap; the bound gives up about its reciprocal
CAP_STEPS = 60  # of the search for the cap, which needs about eight


class SummedVariance(Criterion):
    def single(self, frame: Frame, targets: Array) -> SingleCriterion:
        return Trace(frame, shortest_targets(targets, frame.scale))


class AOptimal(OnTerms, SummedVariance):
    """The summed variance of the parameters.

    Args:
        terms: Those that count: names, positions, or a categorical factor's name for all its contrasts. By default,
            all.

    Examples:
        >>> criterion = bd.AOptimal(["x**2"])
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x + x**2", criterion=criterion, constraints=[bd.RunCount(12)])
        >>> bd.solve(problem).counts.tolist()
        [3, 6, 3]
    """

    meaning = "summed variance of the parameters"


@dataclass(frozen=True, eq=False)
class IOptimal(SummedVariance):
    """The mean prediction variance over `points`, by default the candidates.

    Args:
        points: Where to predict, in the candidates' form.
        weights: One for each point. By default they count equally.

    Examples:
        >>> beyond = bd.IOptimal({"x": [2, 3, 4]})
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x", criterion=beyond, constraints=[bd.RunCount(12)])
        >>> bd.solve(problem).counts.tolist()
        [4, 0, 8]
    """

    points: Any = None
    weights: ArrayLike | None = None
    meaning = "mean prediction variance"

    def targets(self, problem: Model) -> Array:
        gradient = problem.gradient(self.points)
        check_order(self.weights, problem.candidates if self.points is None else self.points, "weights")
        weights = per_row(1 if self.weights is None else self.weights, gradient.shape[1], "weights")
        total = positive(weights, "weights", or_zero=True).sum() or 1
        return (gradient * np.sqrt(weights / total)[:, None, None]).reshape(len(gradient), -1, gradient.shape[-1])


@dataclass(frozen=True, eq=False)
class LOptimal(SummedVariance):
    """The summed variance of linear targets: a matrix with one a row, or a list of {term: coefficient}.

    Args:
        matrix: The targets.

    Examples:
        >>> gains = bd.LOptimal([{"dose[T.high]": 1}, {"dose[T.low]": 1}])  # each against the control
        >>> doses = {"dose": ["control", "high", "low"]}
        >>> bd.solve(bd.Problem(doses, "dose", criterion=gains, constraints=[bd.RunCount(17)])).counts.tolist()
        [7, 5, 5]
    """

    matrix: Any
    meaning = "summed variance of the targets"

    def targets(self, problem: Model) -> Array:
        return linear_targets(self.matrix, problem)


@dataclass(frozen=True, eq=False)
class COptimal(SummedVariance):
    """The variance of one linear target: a vector, or {term: coefficient}.

    Args:
        vector: The coefficient of each parameter in the target.

    Examples:
        >>> at_three = bd.COptimal({"Intercept": 1, "x": 3})  # the line's height at x = 3
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x", criterion=at_three, constraints=[bd.RunCount(12)])
        >>> bd.solve(problem).counts.tolist()
        [4, 0, 8]
    """

    vector: ArrayLike | Mapping[str, float]
    meaning = "variance of the target"

    def targets(self, problem: Model) -> Array:
        return target_of(self.vector, problem)[None]


class Trace(SingleCriterion):
    """A, I, c and L."""

    closed_form = True
    knows_rank = True

    def size(self, root: Array) -> float:
        return math.log(np.vdot(root, root))

    def sizes(self, covariances: Array) -> Array:
        return np.log(np.abs(np.einsum("...ii", covariances)))

    def slope(self, inverse_root: Array) -> tuple[float, Array]:
        loss, root = self.guide(inverse_root)
        return loss, inverse_root.T @ root

    def guide(self, inverse_root: Array) -> tuple[float, Array]:
        root = inverse_root @ self.targets
        trace = np.vdot(root, root)
        return math.log(trace), root / math.sqrt(trace)

    def polar(self, root: Array, hint: Any) -> float:
        return np.linalg.svd(root, compute_uv=False).sum() ** 2

    def pieces(self, counts: Array) -> list[Tangent]:
        """The variance of each target."""
        inverse_root = self.inverse_root(counts)
        roots = inverse_root @ self.targets
        return [self.plane(self.size(root), inverse_root.T @ root[:, None] / np.linalg.norm(root)) for root in roots.T]

    def with_rank(self, least: Array, most: Array, by_omission: bool) -> SingleCriterion:
        if by_omission:
            return self
        before = self.root_before(least)
        vectors, values, _ = np.linalg.svd(before @ self.targets, full_matrices=False)
        ranks = self.ranks()
        return self.recast(
            RankAwareTrace,
            directions=solve_triangular(before, vectors, lower=True, check_finite=False),
            variances=np.maximum(values**2, 1e-100 * values[0] ** 2),
            added_ranks=ranks,
            certain_rank=ranks @ least,
        )


class RankAwareTrace(Trace):
    """A lower bound on the trace for whole runs.

    Before the uncertain runs, the trace is a sum of `variances` wⱼ along orthogonal `directions`. The runs remove a
    share dⱼ of each, and runs of rank s have Σ dⱼ <= s. So for any cap μ and any cⱼ <= min(wⱼ, μ) the trace is at least
    Σ wⱼ(1 − dⱼ) + Σ cⱼdⱼ − μs, which is convex in the counts. Each tangent takes the best cap; 0 gives the plain trace.
    """

    directions: Array
    variances: Array
    added_ranks: Array  # by a run of each candidate
    certain_rank: float  # of the runs that `variances` allow for

    def take(self, index: Array) -> SingleCriterion:
        return super().take(index).replaced(added_ranks=self.added_ranks[index])

    def tangent(self, counts: Array, duals: Duals | None = None) -> Tangent:
        inverse_root = self.inverse_root(counts)
        roots = inverse_root @ self.directions
        left = np.einsum("ij,ij->j", roots, roots)
        removed = (1 - left).clip(0)
        rank = self.added_ranks @ counts - self.certain_rank
        cap = _best_cap(self.variances, removed, rank)
        capped, rates, bends = _smooth_minimum(self.variances, cap)
        kept = (self.variances - capped).clip(0)
        size = kept @ left + capped.sum() - cap * rank
        gains = inverse_root.T @ roots
        factor = gains * np.sqrt(kept / size)

        def hessian(index: Array) -> Array:
            rows = flat(self.white(index))
            along = rows @ gains
            projected = along * np.sqrt(kept / size)
            matrix = self.over_outputs(trace_curvature(inverse_root, rows, projected @ projected.T))
            if (stiffness := bends @ removed) > 1e-9 * rank > 0:  # the best cap moves with the counts
                pull = (along**2 @ rates).reshape(len(index), -1).sum(axis=1) - self.added_ranks[index]
                matrix += np.outer(pull, pull * (cap / stiffness / size))
            return matrix

        plane = self.plane(math.log(size), factor, hessian)
        scores = plane.scores + cap / size * self.added_ranks
        offset = 1 - plane.padding - scores @ counts
        return plane._replace(offset=offset, scores=scores, convexity=CONVEX_SIZE, factor=None)


def _smooth_minimum(variances: Array, cap: float) -> tuple[Array, Array, Array]:
    """Just under min(variance, cap); its slope in the cap; and minus the slope of that in the cap's logarithm."""
    if not cap:
        return 0 * variances, 0 * variances, 0 * variances
    depth = np.logaddexp(0, CAP_SHARPNESS * np.log(cap / variances))
    shares = np.exp(-depth / CAP_SHARPNESS)
    rates = shares * np.exp(-depth)
    return cap * shares, rates, -(CAP_SHARPNESS + 1) * rates * np.expm1(-depth)


def _best_cap(variances: Array, removed: Array, rank: float) -> float:
    """The cap above which the shares removed from the variances, which fall, add up to the rank."""
    totals = removed.cumsum()
    if totals[-1] <= rank or rank <= 0:
        return 0.0
    low = math.log(variances[-1]) - 1
    high = math.log(variances[0]) + 1
    level = math.log(variances[totals.searchsorted(rank)])
    for _ in range(CAP_STEPS):  # Newton's method, kept within a shrinking bracket
        _, rates, bends = _smooth_minimum(variances, math.exp(level))
        surplus = rates @ removed - rank
        if abs(surplus) < 1e-9 * rank:
            break
        low, high = (level, high) if surplus > 0 else (low, level)
        level += surplus / max(bends @ removed, 1e-100)
        if not low < level < high:
            level = (low + high) / 2
    return math.exp(level)
