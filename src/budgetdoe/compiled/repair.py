"""A solver's relaxed counts without its tolerances: inside every limit, and with no specks on unused candidates."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import Polytope
from budgetdoe.inputs import Array
from budgetdoe.problem.matrices import row_sizes, shortest_solution

SPECKS = (1e-6, 1e-8, 0)  # counts below these shares of the largest are tried as zero, the boldest first
INSET = 1e-14  # the share of a limit that is left unspent, so that rounding cannot overspend it
LAST_DIGIT = 2.3e-16  # the share of a total within which further passes only shuffle its rounding error
PASSES = 6


def offer_relaxed(incumbent: Incumbent, counts: Array, *, sweep_specks: bool) -> None:
    """Offer the tidiest repair of `counts`, unless keeping more specks gains a real part of the gap."""
    criterion = incumbent.compiled.criterion
    for tidy in repairs(incumbent.compiled.polytope, counts, SPECKS if sweep_specks else (0,)):
        if incumbent.counts is None or criterion.rescore(tidy) < incumbent.loss - incumbent.gap / 20:
            incumbent.offer(tidy)


def repairs(polytope: Polytope, counts: Array, specks: tuple[float, ...] = SPECKS) -> Iterator[Array]:
    """`counts` moved inside the polytope, once for each distinct way of sweeping up the specks."""
    support = np.flatnonzero(counts > 0)
    least = polytope.least[support]
    most = polytope.most[support]
    values = counts[support]
    shares = (values - least) / np.maximum(most - least, 1e-200)
    previous = None
    for speck in specks:
        swept = np.where(shares < speck * shares.max(initial=0), least, np.where(shares > 1 - speck, most, values))
        if previous is None or (swept != previous).any():
            yield snap(polytope, support, swept)
        previous = swept


def snap(polytope: Polytope, support: Array, values: Array) -> Array:
    """Remove a solver's tolerance from relaxed counts by the least relative change, leaving limits just unspent."""
    part = polytope.take(support)
    counts = np.zeros(len(polytope.most))
    values = values.clip(part.least, part.most)
    scale = abs(part.matrix) @ values
    inset = np.where(part.lower < part.upper, INSET, 0) * scale
    near_enough = np.maximum(inset / 2, LAST_DIGIT * scale)
    held = np.zeros(len(inset), dtype=bool)
    for _ in range(PASSES):
        spent = part.matrix @ values
        excess = spent - np.minimum(np.maximum(spent, part.lower + inset), part.upper - inset)
        held |= excess != 0
        freedom = np.sqrt(np.minimum(values - part.least, part.most - values))
        if not (held.any() and len(values)) or (np.abs(excess) <= near_enough).all():
            break
        matrix = part.matrix[np.flatnonzero(held)] * freedom
        sizes = row_sizes(matrix)
        sizes[sizes == 0] = np.inf  # no count that is free to move can mend such a row
        move = shortest_solution(matrix / sizes[:, None], excess[held] / sizes)
        values = (values - freedom * move).clip(part.least, part.most)
    counts[support] = values
    return counts
