"""A host's binaries that switch candidates on, seen as indicators of the design.

If y = 0 leaves no room for a run at any of some candidates, then y >= [any of them is run]. Wherever a larger y costs
something, as a set-up cost or a limit on the sites does, the indicator can stand in for it. The exchange search can
then open and close sites by itself. The same holds for 1 − y.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from budgetdoe.backends.matrix_form import ROUNDING, MatrixForm, reach
from budgetdoe.inputs import Array
from budgetdoe.problem.linear import Entries, Row, Subset
from budgetdoe.solving.hosts.host import Part


def rows_with_indicators(form: MatrixForm, part: Part) -> tuple[list[Row], MatrixForm]:
    """The sides of rows in which a binary can be replaced by an indicator, and the form without those sides."""
    binary = form.integer & (form.least == 0) & (form.most == 1)
    binary[part.counts] = False
    if not (binary.any() and part.integer) or part.compiled.best_losses:  # efficiencies cannot go with indicators
        return [], form
    # Each side of a row as: signed · x <= limit. `room` is what is left for the counts when all else is at its least.
    signed = sparse.vstack([form.matrix, -form.matrix], format="csr")
    others = form.fixed(part.counts, 0)
    with np.errstate(invalid="ignore"):
        room = np.append(form.upper, -form.lower) - reach(signed, others.least, others.most)[0]
    on_counts, on_binaries = sparse.csr_array(signed[:, part.counts]), sparse.csr_array(signed[:, binary])
    shut = _shut_candidates(on_counts, on_binaries, room, form.least[part.counts], form.most[part.counts])

    rows, replaced = [], np.zeros(len(room), dtype=bool)
    linked = np.isin(np.arange(on_binaries.shape[1]), [column for column, _ in shut])
    for row in np.flatnonzero(np.isfinite(room) & (abs(on_binaries) @ linked > 0)):
        own, counts = on_binaries[[row]], on_counts[[row]]
        # A weight above zero is paid when the binary is 1, which any run among those that 0 would shut requires.
        paid = [((column, weight < 0), abs(weight)) for column, weight in zip(own.indices, own.data, strict=True)]
        if indicators := tuple((shut[key], weight) for key, weight in paid if key in shut):
            order = counts.indices.argsort()
            coefficients = Entries(counts.indices[order], counts.data[order], len(part.counts))
            rows.append(Row(coefficients, indicators, -math.inf, room[row], "the model"))
            replaced[row] = True
    upper_sides, lower_sides = np.split(replaced, 2)
    lower, upper = np.where(lower_sides, -math.inf, form.lower), np.where(upper_sides, math.inf, form.upper)
    return rows, replace(form, lower=lower, upper=upper)


def _shut_candidates(
    on_counts: sparse.csr_array, on_binaries: sparse.csr_array, room: Array, least: Array, most: Array
) -> dict[tuple[int, bool], Subset]:
    """For a binary and a value of it, the candidates for which some row with no other binary then has no room."""
    found: dict[tuple[int, bool], list[Array]] = {}
    left = room - reach(on_counts, least, most)[0]
    for row in np.flatnonzero((np.diff(on_binaries.indptr) == 1) & (np.diff(on_counts.indptr) > 0) & np.isfinite(left)):
        column, weight = on_binaries.indices[on_binaries.indptr[row]], on_binaries.data[on_binaries.indptr[row]]
        entries = slice(*on_counts.indptr[row : row + 2])
        candidates, costs = on_counts.indices[entries], on_counts.data[entries]
        too_dear = (
            (costs > left[row] - abs(weight) + ROUNDING * abs(room[row])) & (costs > 0) & (least[candidates] == 0)
        )
        if too_dear.any():
            found.setdefault((column, weight > 0), []).append(candidates[too_dear])
    return {key: Subset(np.unique(np.concatenate(places))) for key, places in found.items()}
