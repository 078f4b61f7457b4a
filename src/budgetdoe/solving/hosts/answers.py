"""From designs, or from values of the integer variables, to checked answers of the host."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.outer import Approximation
from budgetdoe.accelerators.tangents import Place
from budgetdoe.backends.highs import Answer
from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.compiled.polytope import top
from budgetdoe.compiled.repair import repairs
from budgetdoe.formulations.estimator import NoForm
from budgetdoe.inputs import Array
from budgetdoe.solving.hosts.completion import completed, nearest, with_design_fixed
from budgetdoe.solving.hosts.host import Standing
from budgetdoe.solving.hosts.stage import Stage
from budgetdoe.solving.options import Options

if TYPE_CHECKING:
    from budgetdoe.solving.hosts.conic import ConicAnswer


class Answers:
    """Offers what it finds to `standing`, and teaches the master the tangents and cuts that it meets on the way."""

    def __init__(self, stage: Stage, standing: Standing, approximation: Approximation, options: Options) -> None:
        self.stage = stage
        self.standing = standing
        self.approximation = approximation
        self.stop = options.stop
        self.conic_solver = None if stage.form.integer.any() else options.solver
        self.parts = stage.host.parts
        self.seen = [
            place.compiled.polytope.least > 0 for place in stage.places
        ]  # the candidates that have been in use
        self._attempts: Counter[bytes] = Counter()

    @property
    def ceiling(self) -> float:
        """Only answers below this matter. Without integers, the bound must come from duals and not from a refusal."""
        return min(self.stage.ceiling, self.standing.cutoff if self.stage.form.integer.any() else math.inf)

    def learn(self, number: int, counts: Array, *, whole: bool = True) -> None:
        """Note a design, and add its cuts to the master unless they would make that slow."""
        self.seen[number] |= counts > 0
        if len(counts) * self.parts[number].compiled.criterion.width > tuning.MOST_CUT_ENTRIES:
            return
        if whole:
            self.approximation.learn(number, counts)
        else:
            self.approximation.tangents[number].cut(counts)

    def notice(self, answer: Answer) -> None:
        """Note the candidates that the master uses, and those that it nearly does."""
        assert answer.values is not None
        form = self.approximation.master.form
        for part, seen in zip(self.parts, self.seen, strict=True):
            seen |= answer.values[part.counts] > 0
            if answer.duals is not None and not part.integer:
                reduced = (form.costs - answer.duals[: len(form.lower)] @ form.matrix[: len(answer.duals)])[part.counts]
                seen[top(-reduced * form.most[part.counts], 2 * part.compiled.criterion.width)] = True

    def settle(self, x: Array, *, or_nearest: bool = False) -> bool:
        """Whether the designs in `x` are part of a feasible answer. If not, the nearest that may be are tried."""
        if self._complete(x)[0]:
            return True
        if or_nearest and (near := nearest(self.stage, x, self.stop)) is not None:
            self._complete(near)
        return False

    def bound_with(self, x: Array) -> float:
        """Settle the designs in `x`, and return a bound on every answer that has them."""
        self.standing.offer(x)
        return self._complete(x)[1]

    def bound_cones(self) -> None:
        """Give the master enough cuts on the host's cones to be bounded."""
        if self.stage.form.cones:
            self._solve_conic(self.approximation.master.form, [])

    def optimise(self, x: Array) -> None:
        """Find the best fractions of runs with the integer variables as in `x`, by the criteria's cvxpy forms."""
        form, relaxed = self._with_integers_fixed(x), []
        for number, (part, place) in enumerate(zip(self.parts, self.stage.places, strict=True)):
            if not part.integer:
                taken = self.seen[number] | (len(part.counts) <= tuning.WHOLE_MODEL or bool(form.cones))
                form = form.changed_at(part.counts[~taken], most=0)
                relaxed.append((number, place._replace(candidates=np.flatnonzero(taken))))
        key = form.least.tobytes() + form.most.tobytes()
        if form.curves or (form.least > form.most).any() or self._attempts[key] >= tuning.CONIC_ATTEMPTS:
            return
        self._attempts[key] += 1
        try:
            found = self._solve_conic(form, [place for _, place in relaxed], self._attempts[key] - 1)
        except NoForm:  # the master's tangents must do alone
            self._attempts[key] = tuning.CONIC_ATTEMPTS
            return
        for (number, _), own, floors in zip(relaxed, found.tangents, found.floors, strict=True):
            for plane in own:
                self.approximation.tangents[number].envelop(plane)
            for plane in floors:
                self.approximation.tangents[number].require(plane)
        if found.x is not None:
            self._offer_tidied(found.x)

    def _offer_tidied(self, x: Array) -> None:
        """Without the solver's specks on unused candidates, unless that costs a real part of the gap."""
        relaxed = [place for place in self.stage.places if not place.compiled.integer]
        ways = [list(repairs(place.compiled.polytope, x[place.counts])) for place in relaxed]
        raw = self.stage.form.objective(x)
        for boldness in range(max(map(len, ways))):
            tidy = x.copy()
            for place, own in zip(relaxed, ways, strict=True):
                tidy[place.counts] = own[min(boldness, len(own) - 1)]
            feasible = self.standing.offer(tidy) or self.settle(tidy)
            if feasible and self.standing.objective <= raw + self.standing.gap / 4 * abs(raw):
                return
        self.standing.offer(x)

    def _complete(self, x: Array) -> tuple[bool, float]:
        answer = completed(self.stage, x, self.stop)
        if answer.values is None:
            return False, answer.bound
        feasible = self.standing.offer(answer.values)
        if self.stage.form.cones:
            form = self._with_integers_fixed(answer.values)
            for part in self.parts:
                form = with_design_fixed(form, part, answer.values)
            found = self._solve_conic(form, []).x
            feasible |= found is not None and self.standing.offer(found)
        return feasible, answer.bound

    def _with_integers_fixed(self, x: Array) -> MatrixForm:
        form = self.stage.form
        for part in self.parts:
            form = with_design_fixed(form, part, x) if part.integer else form
        return form.fixed(form.integer, x[: form.width][form.integer])

    def _solve_conic(self, form: MatrixForm, places: list[Place], attempt: int = 0) -> ConicAnswer:
        from budgetdoe.solving.hosts.conic import solve_conic

        found = solve_conic(form, places, self.conic_solver, self.stop.remaining, attempt)
        self.stop.charge(20 * work.LP_START + sum(work.conic_program(place.compiled.criterion) for place in places))
        cuts = found.cuts[:, : self.stage.form.width]
        self.stage.form = self.stage.form.with_rows(cuts, found.lower)
        self.approximation.master.add_rows(cuts, found.lower)
        return found
