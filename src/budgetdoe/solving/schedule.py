"""Share the work between finding designs and proving them.

Each side is a generator that yields the seconds its last step is reckoned to take, from its size and not from the
clock. Shares depend on that work alone, so a seed fixes the path, and a longer search passes through the same designs
as a shorter one and cannot end with a worse.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from budgetdoe.accelerators.exchange import Exchange
from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.accelerators.work import Wait
from budgetdoe.backends.threads import one_thread
from budgetdoe.compiled.diagnosis import check_affordable
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.solving.options import Options

Prover = Callable[[Incumbent, Relaxation], Iterator[float]]
HEAD_START = 0.01  # reckoned seconds, for a rough relaxation and then for the exchange, before any proof


@one_thread()
def search(
    incumbent: Incumbent, prover: Prover, options: Options, *, eager: bool = False, persist: bool = True
) -> None:
    """Improve the incumbent and its bound until they meet, or the stop rule ends the search.

    An `eager` prover gets most of the work from the start. One that is to `persist` goes on for a while past
    the limit if it has no design.
    """
    with options.stop.catching_ctrl_c():
        _Schedule(incumbent, prover, options, eager, persist).run()
    if incumbent.counts is None:
        options.stop.raise_if_interrupted()


class _Schedule:
    def __init__(self, incumbent: Incumbent, prover: Prover, options: Options, eager: bool, persist: bool) -> None:
        self.incumbent = incumbent
        self.prover = prover
        self.eager = eager
        self.persist = persist
        self.stop = options.stop
        self.reporter = options.reporter
        self.relaxation = Relaxation(incumbent.compiled.criterion.smoothed(), incumbent.compiled.polytope)
        self.exchange = Exchange(incumbent, self.relaxation, options.seed)
        self.root: float | None = None  # the bound when the relaxation was finished and the prover took over
        self.proved = 0.0  # work on the bound
        self.walks_found_nothing = False  # the walks have had their chance to find a first design

    def run(self) -> None:
        incumbent, compiled = self.incumbent, self.incumbent.compiled
        if not self.relaxation.start():
            raise compiled.infeasible()
        incumbent.prove(self.relaxation.bound)
        relaxing = self._relaxing()
        while self.stop.work < HEAD_START and not self.stop.spent and (work := next(relaxing, 0.0)):
            self._charge(work)
        walks, proofs = self.exchange.walks(), self._proving(relaxing)
        walked, due = 0.0, 0.0
        while not self._over():
            if (
                incumbent.counts is None
                and self.exchange.finished
                and walked > HEAD_START
                and not self.walks_found_nothing
            ):
                check_affordable(compiled.problem, compiled.criterion, compiled.polytope)
                self.walks_found_nothing = True
            share = self._share() if walked > HEAD_START else 0.0
            if walked * share <= max(self.proved, due) * (1 - share):
                walked += (work := next(walks))
            elif isinstance(work := next(proofs, Wait(math.inf)), Wait):
                due, work = max(self.proved, due) + work, 0.0
            else:
                self.proved += work
            self._charge(work)

    def _charge(self, work: float) -> None:
        self.stop.charge(work)
        self.reporter.report(self.incumbent.standing)

    def _over(self) -> bool:
        incumbent, stop = self.incumbent, self.stop
        grace = 0.1 if stop.time_limit else 5 * max(stop.effort, 1)
        if incumbent.counts is None and self.persist and stop.work < grace:
            return incumbent.closed  # with nothing to show, go on past the limit for a while
        return incumbent.closed or stop.spent

    def _share(self) -> float:
        """The part of the work that goes to the bound."""
        incumbent = self.incumbent
        if incumbent.counts is None:
            return 0.88 if self.walks_found_nothing else 0.0
        if self.root is None:  # with many runs for each parameter, rounding a better relaxation is the quickest gain
            return 0.8 if self.eager or incumbent.counts.sum() > 6 * incumbent.compiled.criterion.width else 0.12
        closed = (incumbent.bound - self.root) / (incumbent.loss - self.root)
        settled = self.exchange.repeats >= 2  # the walks keep finding one value
        if self.eager or closed > (0.05 if settled else 0.3):
            return 0.97 if self.exchange.repeats >= 10 else 0.88
        return 0.5 if self.proved < 5 * HEAD_START else 0.3 if settled else 0.1

    def _relaxing(self) -> Iterator[float]:
        """Until the relaxation's own gap is small beside the incumbent's."""
        incumbent, relaxation = self.incumbent, self.relaxation
        for work in relaxation.improve(min(incumbent.gap / 10, 1e-5)):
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
