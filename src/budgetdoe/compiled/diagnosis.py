"""Say why a problem has no answer: which terms depend on each other, or which constraints conflict."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from budgetdoe.compiled.polytope import Polytope, make_polytope
from budgetdoe.compiled.vertices import best_vertex, most_runs
from budgetdoe.criteria.rows import flat
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.errors import BudgetDoeError, Infeasible, InputError, NotEstimable, SolverFailed
from budgetdoe.inputs import Array, abridged
from budgetdoe.posterior import Span
from budgetdoe.problem.constraint_set import ConstraintSet
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.matrices import row_of

PLENTY = 1e12  # runs: stands in for a missing limit while looking for a conflict
EXPLAINED_ROWS = 20  # the most limits that are compared with the cost of the cheapest estimable design


def is_empty(constraint_set: ConstraintSet, *, integer: bool) -> bool:
    polytope = make_polytope(constraint_set, integer=integer)
    polytope = replace(polytope, most=np.where(polytope.most < np.inf, polytope.most, PLENTY), main=None)
    return best_vertex(polytope, np.zeros(constraint_set.size)) is None


def conflict(
    constraint_set: ConstraintSet, impossible: Callable[[ConstraintSet], bool], *, integer: bool
) -> Infeasible:
    """Names constraints that cannot hold together, leaving out each one without which they still cannot."""
    needed = [*constraint_set.names, *constraint_set.bounds]
    chunk = max(len(needed) // 8, 1)
    for step in sorted({chunk, 1}, reverse=True) if len(needed) < 400 else [chunk]:
        for start in reversed(range(0, len(needed), step)):
            rest = needed[:start] + needed[start + step :]
            if impossible(constraint_set.only(rest)):
                needed = rest
    described = abridged([_describe(constraint_set, name) for name in needed], 12)
    kind = "design in whole runs" if integer else "design"
    return Infeasible(f"no {kind} meets these constraints together: {described}. Loosen or remove one of them.")


def _describe(constraint_set: ConstraintSet, name: str) -> str:
    if name not in constraint_set.names:
        return name
    row = constraint_set.names.index(name)
    low = constraint_set.lower[row]
    high = constraint_set.upper[row]
    if low == high:
        return f"{name} (exactly {low:g})"
    sides = [f"{words} {side + 0:g}" for words, side in (("at least", low), ("at most", high)) if np.isfinite(side)]
    return f"{name} ({' and '.join(sides)})"


def unlimited(problem: Problem, most: Array) -> InputError:
    free = np.flatnonzero(most == np.inf)
    which = "the number of runs" if len(free) == len(most) else f"the runs of candidate {free[0]}, which costs nothing"
    return InputError(f"there is no limit on {which}. Add a linear constraint such as RunCount, Budget or MaxRepeats.")


def dependence(span: Span, names: Sequence[str], who: str, remedy: str) -> NotEstimable:
    """Names the terms that are combinations of earlier ones."""
    free = span.free.copy()
    relations: list[tuple[int, Array]] = []
    for index in reversed(range(len(names))):  # Gaussian elimination from the last term
        if len(free) and np.abs(free[:, index]).max() > 1e-6:
            pivot = np.abs(free[:, index]).argmax()
            relation = free[pivot] / free[pivot, index]
            free = np.delete(free, pivot, axis=0)
            free -= np.outer(free[:, index], relation)
            relations = [(term, other - other[index] * relation) for term, other in relations] + [(index, relation)]
    texts = []
    for index, relation in relations[:-6:-1]:
        others = [other for other in np.flatnonzero(np.abs(relation) > 1e-7).tolist() if other != index]
        weights = -relation * span.scale[index] / span.scale
        sum_of = " ".join(f"{weights[other]:+.4g} {names[other]}" for other in others[:8]) + " ..." * (len(others) > 8)
        sum_of = sum_of.replace("+1 ", "+").replace("-1 ", "-").replace(" +", " + ").replace(" -", " - ")
        texts.append(f"{names[index]} equals {sum_of.removeprefix('+') or 0}")
    return NotEstimable(
        f"{who} determine {span.rank} of {len(names)} parameters (rank {span.rank} of {len(names)}): "
        f"at every one, {'; '.join(texts)}{'; ...' * (len(relations) > 5)}. {remedy}"
    )


def _needed(problem: Problem, directions: int) -> str:
    missing = -(-directions // problem.rows.shape[2])
    return "one more run is" if missing == 1 else f"{missing} more runs are"


def check_estimable(problem: Problem, counts: Array) -> None:
    """Raise unless these runs determine the criterion's targets."""
    for draw, rows in enumerate(problem.rows):
        span = Span(np.vstack([problem.known[draw], flat(rows[counts > 0])]))
        if not all(span.determines(targets[draw]).all() for targets in problem.resolved.all_targets()):
            remedy = f"To determine them all, {_needed(problem, len(span.free))} needed."
            raise dependence(span, problem.regressors.names, "these runs", remedy)


def too_few_runs(problem: Problem, rank: int, wanted: int, allowed: float) -> NotEstimable:
    size = len(problem.regressors.names)
    known = f"the completed runs and prior have rank {rank} of {size}" if rank else f"there are {size} parameters"
    return NotEstimable(
        f"{known}, and {_needed(problem, wanted - rank)} needed to determine the criterion's targets, but the "
        f"constraints allow {allowed:g}. Allow more runs, drop terms or add a prior."
    )


def check_affordable(problem: Problem, criterion: CompiledCriterion, polytope: Polytope) -> None:
    """Raise if some limit is below the cost of the cheapest runs that determine every parameter.

    Independent sets of rows form a matroid, so taking the cheapest new direction each time finds that cost.
    """
    single = next(criterion.singles())
    if single.anchored:
        return
    known = np.vstack([single.frame.known, flat(single.frame.rows[polytope.least > 0])])
    scale = single.frame.scale
    rank = Span(known, scale).rank
    wanted = Span(np.vstack([known, single.wanted / np.abs(single.wanted / scale).max()]), scale).rank
    runs = most_runs(polytope) - polytope.least.sum()
    if runs * single.rows.shape[1] < wanted - rank:
        raise too_few_runs(problem, rank, wanted, runs)
    if wanted < len(single.base) or single.rows.shape[1] > 1 or problem.constraint_set.indicator_count:
        return
    allowed = np.flatnonzero(polytope.most > 0)
    for row in polytope.packing[:EXPLAINED_ROWS]:
        cost = row_of(polytope.matrix, row)
        spent = cost @ polytope.least
        rows = flat(single.white(allowed))
        lengths = (rows**2).sum(axis=1)
        rows = rows @ np.linalg.svd(known @ single.whitening)[2][rank:].T if rank else rows
        for _ in range(rows.shape[1]):
            cheapest = np.where((rows**2).sum(axis=1) > 1e-24 * lengths, cost[allowed], np.inf).argmin()
            direction = rows[cheapest] / (np.linalg.norm(rows[cheapest]) or 1)
            rows = rows - np.outer(rows @ direction, direction)
            spent += cost[allowed[cheapest]]
        if spent > polytope.upper[row] * (1 + 1e-9):
            limit = _describe(problem.constraint_set, problem.constraint_set.names[row])
            raise NotEstimable(
                f"the cheapest runs that determine all {len(single.base)} parameters take {spent:g} of "
                f"{limit}. Raise that limit, drop terms or add a prior."
            )


def check_reachable(criterion: CompiledCriterion, polytope: Polytope, counts: Array) -> None:
    """Raise if no design determines the targets: widen the span of `counts` until the constraints allow no more."""
    shares = np.divide(1, polytope.most, out=np.zeros(len(counts)), where=polytope.most > 0)
    for single in criterion.singles():
        for _ in range(len(single.base)):
            needed = single.missing(counts)
            if needed is None or (vertex := best_vertex(polytope, needed * shares)) is None:
                break
            if vertex.prices.ceiling < 1e-10:
                raise nothing_found(proved=True)
            counts = counts + vertex.counts


def nothing_found(*, proved: bool) -> BudgetDoeError:
    if proved:
        return NotEstimable(
            "no design within the constraints determines the criterion's targets. Allow more runs, or add a prior."
        )
    return SolverFailed(
        "the search stopped before it found a design that meets the constraints and determines the targets. "
        "Give a longer time_limit, or loosen the constraints."
    )
