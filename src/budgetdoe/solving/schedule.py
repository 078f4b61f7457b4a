"""Share the work between finding designs and proving them.

Each side is a generator that yields the seconds its last step is reckoned to take, from its size and not from the
clock. Shares depend on that work alone, so a seed fixes the path, and a longer search passes through the same designs
as a shorter one and cannot end with a worse.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.bounding import Root
from budgetdoe.accelerators.exchange import Exchange
from budgetdoe.backends.threads import one_thread
from budgetdoe.compiled.diagnosis import check_affordable
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.solving.options import Options

Prover = Callable[[Root], Iterator[float]]


@one_thread()
def search(
    incumbent: Incumbent, prover: Prover, options: Options, *, eager: bool = False, persist: bool = True
) -> None:
    """Improve the incumbent and its bound until they meet, or the stop rule ends the search.

    An `eager` prover gets most of the work from the start. A search that is to `persist` goes on for a while past
    the limit if it has no design, and past the limit on work until its relaxations are solved.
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
        self.root = Root(incumbent, self.stop.effort)
        self.exchange = Exchange(incumbent, self.root.guide, options.seed)
        self.root_bound: float | None = None  # the bound when the prover took over from the relaxations
        self.proved = 0.0  # work on the bound
        self.walks_found_nothing = False  # the walks have had their chance to find a first design

    def run(self) -> None:
        self.root.start()
        relaxing = self.root.improve()
        for seconds in relaxing:  # one step in any case, since the start may be a poor design to round
            self._charge(seconds)
            if self.stop.work >= self.root.head_start or self.stop.spent:
                break
        proofs = self._proving(relaxing)  # kept to the end, since dropping it would close `relaxing` too
        try:
            self._take_turns(self.exchange.walks(), proofs)
        finally:
            self.exchange.finish()
        if self.persist and self.incumbent.counts is not None:
            for seconds in self.root.finish(relaxing):
                self._charge(seconds)
                if self.stop.late or self.incumbent.closed:
                    break

    def _take_turns(self, walks: Iterator[float], proofs: Iterator[float]) -> None:
        compiled = self.incumbent.compiled
        walked = 0.0
        due = 0.0  # the work that the bound must be entitled to before the prover's next step
        while not self._over():
            has_walked = walked > tuning.HEAD_START
            if self.incumbent.counts is None and self.exchange.finished and has_walked and not self.walks_found_nothing:
                check_affordable(compiled.problem, compiled.criterion, compiled.polytope)
                self.walks_found_nothing = True
            share = self._share() if has_walked else 0.0
            if walked * share <= max(self.proved, due) * (1 - share):
                walked += (seconds := next(walks))
            elif isinstance(seconds := next(proofs, work.Wait(math.inf)), work.Wait):
                due = max(self.proved, due) + seconds
                seconds = 0.0
            else:
                self.proved += seconds
            self._charge(seconds)

    def _charge(self, seconds: float) -> None:
        self.stop.charge(seconds)
        self.reporter.report(self.incumbent.standing)

    def _over(self) -> bool:
        stop = self.stop
        grace = tuning.TIMED_GRACE if stop.time_limit else tuning.GRACE * max(stop.effort, 1)
        has_had_no_chance = stop.work < grace or self.exchange.walk is None
        if self.incumbent.counts is None and self.persist and has_had_no_chance:
            return self.incumbent.closed
        return self.incumbent.closed or stop.spent

    def _share(self) -> float:
        """The part of the work that goes to the bound."""
        incumbent = self.incumbent
        if incumbent.counts is None:
            return tuning.SHARES["closing"] if self.walks_found_nothing else 0.0
        if self.root_bound is None:
            if self.eager or incumbent.counts.sum() > tuning.MANY_RUNS * incumbent.compiled.criterion.width:
                return tuning.SHARES["rounding"]
            return tuning.SHARES["uninformed" if self.root.is_uninformed else "relaxing"]
        closed = (incumbent.bound - self.root_bound) / (incumbent.loss - self.root_bound)
        settled = self.exchange.repeats >= tuning.SETTLED_WALKS
        is_promising = self.root.form.counts_rank and incumbent.loss - incumbent.bound < tuning.RANK_PROMISE
        if self.eager or is_promising or closed > (tuning.SETTLED_CLOSING if settled else tuning.CLOSING):
            return tuning.SHARES["certain" if self.exchange.repeats >= tuning.CERTAIN_WALKS else "closing"]
        return tuning.SHARES["trying" if self.proved < tuning.TRYING else "settled" if settled else "slow"]

    def _proving(self, relaxing: Iterator[float]) -> Iterator[float]:
        yield from relaxing
        self.root_bound = self.incumbent.bound
        yield 0.0  # the relaxations alone may have closed the gap
        yield from self.prover(self.root)
