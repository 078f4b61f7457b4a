"""Share the work between finding designs and proving them.

Each side is a generator that yields the seconds its last step is reckoned to take, from its size and not from the
clock. Shares depend on that work alone, so a seed fixes the path, and a longer search passes through the same designs
as a shorter one and cannot end with a worse.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from budgetdoe.search.diagnosis import check_affordable
from budgetdoe.search.exchange import Exchange
from budgetdoe.search.incumbent import Incumbent
from budgetdoe.search.newton import Relaxation
from budgetdoe.search.threads import one_thread


class Wait(float):
    """Yielded by a prover whose next step will take this long. It is resumed once its share covers that."""


Prover = Callable[[Incumbent, Relaxation], Iterator[float]]
HEAD_START = 0.01  # reckoned seconds, for a rough relaxation and then for the exchange, before any proof


@one_thread()
def search(incumbent: Incumbent, prover: Prover, *, eager: bool = False) -> None:
    """Improve the incumbent and its bound until they meet, the work or the time is spent, or Ctrl-C is pressed.

    An `eager` prover gets most of the work from the start.
    """
    try:
        _Schedule(incumbent, prover, eager).run()
    except KeyboardInterrupt:
        if incumbent.counts is None:
            raise


class _Schedule:
    def __init__(self, incumbent: Incumbent, prover: Prover, eager: bool) -> None:
        self.incumbent, self.prover, self.eager = incumbent, prover, eager
        self.relaxation = Relaxation(incumbent.program.objective.smoothed(), incumbent.program.polytope)
        self.exchange = Exchange(incumbent, self.relaxation)
        self.root: float | None = None  # the bound when the relaxation was finished and the prover took over
        self.proved = 0.0  # work on the bound
        self.stranded = False  # the walks have had their chance to find a first design

    def run(self) -> None:
        incumbent, program = self.incumbent, self.incumbent.program
        if not self.relaxation.start():
            raise program.infeasible()
        incumbent.prove(self.relaxation.bound)
        relaxing = self._relaxing()
        while incumbent.work < HEAD_START and not incumbent.spent and (work := next(relaxing, 0.0)):
            incumbent.charge(work)
        walks, proofs = self.exchange.walks(), self._proving(relaxing)
        walked, due = 0.0, 0.0
        while not self._over():
            if incumbent.counts is None and self.exchange.finished and walked > HEAD_START and not self.stranded:
                check_affordable(program.problem, program.objective, program.polytope)
                self.stranded = True
            share = self._share() if walked > HEAD_START else 0.0
            if walked * share <= max(self.proved, due) * (1 - share):
                walked += (work := next(walks))
            elif isinstance(work := next(proofs, Wait(math.inf)), Wait):
                due, work = max(self.proved, due) + work, 0.0
            else:
                self.proved += work
            incumbent.charge(work)

    def _over(self) -> bool:
        incumbent, settings = self.incumbent, self.incumbent.settings
        if incumbent.counts is None and incumbent.work < (0.1 if settings.time_limit else 5 * max(settings.effort, 1)):
            return incumbent.closed  # with nothing to show, go on past the limit for a while
        return incumbent.closed or incumbent.spent

    def _share(self) -> float:
        """The part of the work that goes to the bound."""
        incumbent = self.incumbent
        if incumbent.counts is None:
            return 0.88 if self.stranded else 0.0
        if self.root is None:  # with many runs for each parameter, rounding a better relaxation is the quickest gain
            return 0.8 if self.eager or incumbent.counts.sum() > 6 * incumbent.program.objective.width else 0.12
        closed = (incumbent.bound - self.root) / (incumbent.loss - self.root)
        settled = self.exchange.repeats >= 2  # the walks keep finding one value
        if self.eager or closed > (0.05 if settled else 0.3):
            return 0.97 if self.exchange.repeats >= 10 else 0.88
        return 0.5 if self.proved < 5 * HEAD_START else 0.3 if settled else 0.1

    def _relaxing(self) -> Iterator[float]:
        """Until the relaxation's own gap is small beside the incumbent's."""
        incumbent, relaxation = self.incumbent, self.relaxation
        for work in relaxation.improve(min(incumbent.settings.gap / 10, 1e-5)):
            incumbent.prove(relaxation.bound)
            yield work
            enough = min((incumbent.loss - incumbent.bound) / 50, 2e-3)
            if incumbent.counts is not None and relaxation.loss - relaxation.bound < enough:
                break
        incumbent.prove(relaxation.bound)

    def _proving(self, relaxing: Iterator[float]) -> Iterator[float]:
        yield from relaxing
        self.root = self.incumbent.bound
        yield 0.0  # the relaxation alone may have closed the gap
        yield from self.prover(self.incumbent, self.relaxation)
