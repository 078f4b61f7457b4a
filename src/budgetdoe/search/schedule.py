"""Share the work between finding designs and proving them.

Shares depend on the work done and never on the time left, so a longer search passes through the same designs as a
shorter one and cannot end with a worse.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator

from budgetdoe.search.diagnosis import check_affordable
from budgetdoe.search.exchange import Exchange
from budgetdoe.search.incumbent import Incumbent
from budgetdoe.search.newton import Relaxation


class Wait(float):
    """Yielded by a prover whose next step will take this long. It is resumed once its share covers that."""


Prover = Callable[[Incumbent, Relaxation], Iterator[float]]
HEAD_START = 0.01  # reckoned seconds of exchange before any proof


def search(incumbent: Incumbent, prover: Prover, *, eager: bool = False) -> None:
    """Improve the incumbent and its bound until they meet, the work or the time is spent, or Ctrl-C is pressed.

    An `eager` prover gets most of the work from the start.
    """
    program = incumbent.program
    relaxation = Relaxation(program.objective.smoothed(), program.polytope)
    if not relaxation.start():
        raise program.infeasible()
    incumbent.prove(relaxation.bound)
    with contextlib.suppress(KeyboardInterrupt):
        _alternate(incumbent, relaxation, prover, eager)
        return
    if incumbent.counts is None:
        raise KeyboardInterrupt


def _alternate(incumbent: Incumbent, relaxation: Relaxation, prover: Prover, eager: bool) -> None:
    program, exchange = incumbent.program, Exchange(incumbent, relaxation)
    relaxing = _relaxing(incumbent, relaxation)
    for work in relaxing:  # a rough relaxation is enough to start from
        incumbent.charge(work)
        if incumbent.work > HEAD_START or incumbent.spent:
            break
    walks, proofs = exchange.walks(), None
    walked, proved, due, root = 0.0, HEAD_START, 0.0, -math.inf
    stranded = False  # the walks have had their chance to find a first design
    while not incumbent.closed and not (incumbent.spent and (incumbent.counts is not None or _hopeless(incumbent))):
        if incumbent.counts is None and exchange.finished and walked > HEAD_START and not stranded:
            check_affordable(program.problem, program.objective, program.polytope)
            stranded = True
        # Proving gets most of the work once it looks able to finish, or once the walks keep finding the same value.
        closing = proofs is not None and incumbent.bound - root > 0.3 * (incumbent.loss - root)
        share = 0.7 if exchange.repeats >= 2 else 0.25 if proofs is None else 0.1
        if eager or closing or incumbent.counts is None:
            share = 0.88 if stranded or incumbent.counts is not None else 0
        if walked * share <= max(proved, due) * (1 - share):
            work = next(walks)
            walked += work
        else:
            work = next(relaxing, 0.0)
            if not work:
                if proofs is None:
                    proofs, root = prover(incumbent, relaxation), incumbent.bound
                work = next(proofs, Wait(math.inf))
            if isinstance(work, Wait):
                due, work = max(proved, due) + work, 0.0
            proved += work
        incumbent.charge(work)


def _hopeless(incumbent: Incumbent) -> bool:
    """With no design yet, a search goes a little past its limit."""
    return (
        incumbent.work > 0.1
        if incumbent.settings.time_limit
        else incumbent.work > 10 * max(incumbent.settings.effort, 1)
    )


def _relaxing(incumbent: Incumbent, relaxation: Relaxation) -> Iterator[float]:
    for work in relaxation.improve(min(incumbent.settings.gap / 10, 1e-5)):
        incumbent.prove(relaxation.bound)
        yield work
        if relaxation.loss - relaxation.bound < min(
            (incumbent.loss - incumbent.bound) / 50, 2e-3 * (incumbent.loss < math.inf)
        ):
            return
    incumbent.prove(relaxation.bound)
