"""Relaxed designs: Newton steps, each a QP for DAQP, on a working set of the most promising candidates."""

from __future__ import annotations

import math
from collections.abc import Iterator

import daqp
import numpy as np
from scipy.linalg import qr

from budgetdoe.compiled.polytope import Polytope, Prices, top
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.criteria.single import CompiledCriterion
from budgetdoe.inputs import Array

WORKING_SET = 100  # candidates kept for each parameter
MAX_PASSES, MAX_STEPS = 200, 100


def newton_step(
    tangent: Tangent, polytope: Polytope, counts: Array, moving: Array, ridge: float
) -> tuple[Array, Array] | None:
    """The feasible point that minimises the quadratic model when only `moving` change, and the rows' duals.

    `ridge` damps the step where the Hessian is singular, as on symmetric grids. It does not move the optimum.
    """
    hessian = tangent.hessian(moving)
    here, least, most = counts[moving], polytope.least[moving], polytope.most[moving]
    unit = np.maximum(np.sqrt(np.abs(hessian.diagonal())), 1e-4 / np.maximum(most, here))
    hessian /= unit
    hessian /= unit[:, None]
    hessian.flat[:: len(moving) + 1] += ridge
    matrix, spent = polytope.matrix[:, moving] / unit, polytope.matrix @ counts
    sizes = np.abs(matrix).max(axis=1, initial=0)
    sizes = np.where(sizes, sizes, np.abs(spent) + 1e-200)
    upper = np.concatenate([(most - here) * unit, (polytope.upper - spent) / sizes])
    lower = np.concatenate([(least - here) * unit, (polytope.lower - spent) / sizes])
    sense = np.zeros(len(upper), dtype=np.intc)
    sense[len(moving) :] = 5 * (polytope.lower == polytope.upper)  # DAQP's flag for an equality
    gradient = tangent.scores[moving] / -unit
    step, _, status, info = daqp.solve(
        hessian,
        gradient,
        matrix / sizes[:, None],
        upper,
        lower,
        sense,
        primal_tol=1e-11,
        eps_prox=0,
        cycle_tol=1000,
        iter_limit=20 * len(upper),
    )
    if status < 1:
        return None
    duals, target = info["lam"], counts.copy()
    at = duals[: len(moving)]
    target[moving] = np.where(at < 0, least, np.where(at > 0, most, (here + step / unit).clip(least, most)))
    return target, duals[len(moving) :] / sizes


def appeal(polytope: Polytope, scores: Array, duals: Array) -> Array:
    """Each candidate's score less its price, relative to the larger: positive where more runs would help."""
    price = duals @ polytope.matrix
    wish = scores - price
    np.maximum(np.abs(price, out=price), scores, out=price)
    price += 1e-200
    wish /= price
    return wish


def moving_candidates(
    polytope: Polytope, counts: Array, scores: Array, duals: Array, extra: int, above: float
) -> Array:
    """Those not at a limit, and at each limit the `extra` that most want to leave it. `above` is the least appeal."""
    wish, room = appeal(polytope, scores, duals), polytope.least < polytope.most
    empty, full = counts == polytope.least, counts == polytope.most
    entering, leaving = (empty & room).nonzero()[0], (full & room).nonzero()[0]
    entering = entering[top(wish[entering], extra)]
    if len(leaving):  # under tight caps a run can enter only as another leaves
        leaving = leaving[top(-wish[leaving], extra)]
    else:
        entering = entering[wish[entering] > above]
    return np.concatenate([(~(empty | full)).nonzero()[0], entering, leaving])


def narrowed(polytope: Polytope, tangent: Tangent, prices: Prices, cutoff: float) -> tuple[Array, Array]:
    """Limits on each whole count outside which its reduced cost alone lifts the bound to `cutoff`."""
    slack = max(tangent.offset + prices.ceiling - math.exp(min(tangent.loss - cutoff, 700)), 0) + 1e-12
    reach = np.floor(slack / np.maximum(np.abs(prices.reduced), 1e-100))
    least = np.where(prices.reduced > 0, np.maximum(polytope.least, polytope.most - reach), polytope.least)
    return least, np.where(prices.reduced < 0, np.minimum(polytope.most, polytope.least + reach), polytope.most)


class Relaxation:
    """The best relaxed design so far, and the best bound. `improve` does a little more work at each iteration."""

    def __init__(self, criterion: CompiledCriterion, polytope: Polytope) -> None:
        self.criterion, self.polytope = criterion, polytope
        self.counts = np.zeros(len(polytope.most))
        self.pad = 1.0  # the first tangent is that of the reference design
        self.loss, self.bound = math.inf, -math.inf
        self.tangent = criterion.padded(self.pad).tangent(self.counts)
        self.prices = polytope.price(self.tangent.scores, np.zeros(len(polytope.lower)))
        self.duals = self.prices.duals
        self.extra = max(2 * criterion.width, 16)
        self.work = np.arange(0)

    def start(self) -> bool:
        """Find a feasible design. False if there is none."""
        polytope, criterion = self.polytope, self.criterion.padded(1.0)
        self.bound = self.tangent.bound(self.prices.ceiling)
        self.work = self._working_set()
        spread = self._spread()
        self.counts[polytope.least > 0] = polytope.least[polytope.least > 0]
        for _ in range(2):
            work = np.union1d(spread, np.flatnonzero(self.counts > 0))
            part, counts = polytope.take(work), self.counts[work]
            between = counts % part.most.clip(1e-200) > 0
            moving = np.flatnonzero((np.isin(work, spread) | between) & (part.least < part.most))
            if len(moving) and (step := newton_step(criterion.take(work).tangent(counts), part, counts, moving, 1e-3)):
                self.counts[work], self.duals = step
                if step[1].any():  # else no row binds yet, so the design needs many more candidates
                    break
            if (vertex := best_vertex(polytope, self.tangent.scores)) is None:
                return False
            self.counts, self.duals = vertex.counts, vertex.prices.duals
        self.pad = 0.1
        return True

    def _spread(self) -> Array:
        """Promising candidates that span the parameters, by pivoted QR."""
        room = self.polytope.most[self.work] - self.polytope.least[self.work]
        rows = next(self.criterion.singles()).white(self.work) * np.sqrt(room)[:, None, None]
        columns = rows.reshape(len(rows), -1).T
        order = qr(columns, mode="r", pivoting=True, check_finite=False)[1]
        return self.work[np.union1d(order[: len(columns)], top(self.tangent.scores[self.work] * room, self.extra // 2))]

    def improve(self, gap: float) -> Iterator[float]:
        """Yields the seconds that each piece of work is reckoned to take, until within `gap` or stuck."""
        polytope, stuck, size = self.polytope, 0, len(self.counts)
        work, tolerance = np.union1d(self.work, np.flatnonzero(self.counts > 0)), 0.05
        left = math.inf
        for _ in range(MAX_PASSES):
            yield from self._descend(work, gap / 1000 if len(work) == size else tolerance, gap)
            previous, self.tangent = self.loss, self.criterion.padded(self.pad).tangent(self.counts)
            self.prices = polytope.price(self.tangent.scores, self.duals)
            self.loss = self.tangent.loss - math.log(max(1 - self.tangent.padding, 1e-100))  # at least, with no pad
            self.bound = max(self.bound, self.tangent.bound(self.prices.ceiling))
            # The design's own gap, so that anyone can confirm it from the equivalence theorem.
            before, left = left, self.loss - self.tangent.bound(self.prices.ceiling)
            stuck = stuck + 1 if left > 0.9 * before and self.loss > previous - 0.1 * gap else 0
            if left <= gap or stuck > 3:
                return
            yield 1e-4 + size * (1e-8 + 3e-11 * self.criterion.row_cost)
            work, tolerance = self._working_set(), max(gap / 2, min(left, tolerance) ** 2 / 2, left / 1000)

    def narrowed(self, cutoff: float) -> tuple[Array, Array]:
        return narrowed(self.polytope, self.tangent, self.prices, cutoff)

    def _working_set(self) -> Array:
        count = max(WORKING_SET * self.criterion.width, 4 * self.extra, 1000)
        if len(self.counts) <= 2 * count:
            return np.arange(len(self.counts))
        wish = appeal(self.polytope, self.tangent.scores, self.prices.duals)
        wish[self.polytope.most == 0] = -np.inf
        support = np.flatnonzero(self.counts > 0)
        wish[support] = np.inf
        return np.sort(top(wish, count + len(support)))

    def _descend(self, work: Array, tolerance: float, gap: float) -> Iterator[float]:
        """Newton steps on the working set."""
        polytope, part, counts = self.polytope.take(work), self.criterion.take(work), self.counts[work]
        criterion = part.padded(self.pad)
        tangent, ridge = criterion.tangent(counts), 1.0
        for _ in range(MAX_STEPS):
            prices = polytope.price(tangent.scores, self.duals)
            left = tangent.offset + tangent.padding + prices.ceiling - 1
            if len(work) == len(self.counts):
                self.bound = max(self.bound, tangent.bound(prices.ceiling))
            if self.pad and (smaller := self._smaller_pad(part, counts, tangent, left, gap)) is not None:
                self.pad, criterion = smaller, part.padded(smaller)
                tangent = criterion.tangent(counts)
                continue
            if left <= tolerance:
                return
            moving = moving_candidates(polytope, counts, tangent.scores, self.duals, self.extra, -0.05)
            step = newton_step(tangent, polytope, counts, moving, ridge * min(max(left / 30, 1e-9), 3e-3))
            found = step and _line_search(criterion, counts, tangent, step[0])
            if not step or not found:
                if (ridge := ridge * 100) > 1e6:
                    return
                continue
            flipped = np.count_nonzero(np.abs(step[0] - counts) >= (polytope.most - polytope.least).clip(1e-200))
            self.extra = max(self.extra, min(int(flipped), 30))  # under tight caps, many must change places
            counts, tangent = found
            self.counts[work], self.duals = counts, step[1]
            yield 1e-4 + criterion.overhead + 3e-11 * len(work) * criterion.row_cost + 3e-10 * len(moving) ** 3

    def _smaller_pad(
        self, part: CompiledCriterion, counts: Array, tangent: Tangent, left: float, gap: float
    ) -> float | None:
        """The pad goes as soon as the design is safely regular, and otherwise shrinks as the design settles."""
        spectra = np.concatenate([np.linalg.eigvalsh(single.information(counts)) for single in part.singles()])
        if not part.partial and spectra.min() > max(self.pad / 10, 1e-13 * spectra.max()):
            return 0.0
        can_shrink = self.pad > 1e-13 * max(spectra.max(), 1)
        return self.pad / 10 if can_shrink and tangent.padding > max(left, gap / 10) else None


def _line_search(
    criterion: CompiledCriterion, counts: Array, tangent: Tangent, target: Array
) -> tuple[Array, Tangent] | None:
    slope, length = tangent.scores @ (target - counts), 1.0
    while length > 1e-4:
        trial = target if length == 1 else counts + length * (target - counts)
        try:
            found = criterion.tangent(trial)
            if found.loss <= tangent.loss - 0.05 * length * slope + 1e-12:
                return trial, found
        except np.linalg.LinAlgError:
            pass
        length *= 0.5
    return None


def relax(criterion: CompiledCriterion, polytope: Polytope, gap: float) -> Relaxation | None:
    """Run to the end. None if the polytope is empty."""
    relaxation = Relaxation(criterion, polytope)
    if not relaxation.start():
        return None
    for _ in relaxation.improve(gap):
        pass
    return relaxation
