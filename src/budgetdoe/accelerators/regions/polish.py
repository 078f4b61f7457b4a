"""Move a design's points off any grid, all at once, to a local optimum. SciPy's SLSQP takes the steps.

The loss falls with a point's count at the rate of its score, so its slope in the point's position is minus the
count times the slope of the score. The slope of a constraint's coefficient gives that of its row in the same way.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.regions.landscape import Landscape, Support
from budgetdoe.inputs import Array
from budgetdoe.problem.matrices import dense

DIFFERENCE = 1e-5  # of a factor's scale
MERGED = 0.1  # points nearer than this share of their scale in every factor are one
INSET = 1e-10  # by which limits are tightened, so that the solver's tolerance stays inside them
PAD = 1e-12  # on the information, for the steps that pass through a singular design
LEAST_SHARE = 0.03  # the root of the share of the runs below which a point's variables are scaled no further


def scales(landscape: Landscape, points: Array) -> Array:
    """How far each factor of each point must move to change its regressors by their own size. Zero for levels."""
    region = landscape.region
    result = np.zeros(points.shape)
    width = (region.upper - region.lower)[region.continuous]
    probes, spans = _probes(landscape, points, np.broadcast_to(1e-8 * width, (len(points), len(width))))
    rows = landscape.criterion(landscape.rows(probes)).singles()
    white = np.hstack([single.rows.reshape(len(probes), -1) for single in rows])
    white = white.reshape(len(probes) // len(points), len(points), -1)
    slopes = np.linalg.norm(white[1::2] - white[2::2], axis=2).T / spans
    typical = np.linalg.norm(white[0]) / math.sqrt(len(points))
    result[:, region.continuous] = np.clip(typical / np.maximum(slopes, 1e-200), 1e-9 * width, width)
    return result


def _probes(landscape: Landscape, points: Array, steps: Array) -> tuple[Array, Array]:
    """The points, then each continuous factor moved up and down within its range; and the distance between the two."""
    region = landscape.region
    factors = np.flatnonzero(region.continuous)
    steps = np.maximum(steps, 16 * np.spacing(np.abs(points[:, factors])))  # in a narrow range far from zero
    shifts = np.eye(points.shape[1])[factors, None] * steps.T[:, :, None]
    up, down = ((points + sign * shifts).clip(region.lower, region.upper) for sign in (1, -1))
    return np.vstack([points, *np.stack([up, down], axis=1).reshape(-1, *points.shape)]), (up - down).sum(axis=2).T


def near(points: Array, scale: Array, others: Array, radius: float) -> Array:
    """Whether each of `others` lies within `radius` scales of each of `points`."""
    reaches = zip(points, radius * scale, strict=True)
    return np.array([(np.abs(others - point) <= reach).all(axis=1) for point, reach in reaches])


def merged(landscape: Landscape, design: Support) -> Support:
    """A grid splits a point's runs among its nearest neighbours. Put them back at their mean."""
    if not (len(design.points) and landscape.region.continuous.any()):
        return design
    close = near(design.points, scales(landscape, design.points), design.points, MERGED)
    points = design.points.copy()
    left = design.counts > 1e-9 * design.counts.max()
    counts = design.counts * left
    for first in np.argsort(-counts, kind="stable"):
        if left[first]:
            twins = left & close[first] & close[:, first]
            mean = points[first] + counts[twins] @ (points[twins] - points[first]) / counts[twins].sum()
            points[twins] = mean if landscape.region.contains(mean[None])[0] else points[first]
            left &= ~twins
    return Support.of(points, counts)


class _Linearised(NamedTuple):
    values: Array  # the loss, the constraints' rows, and the margins of every pair and every point
    slopes: Array
    estimate: float  # of the loss without softening, from below


class _Model:
    """The variables are each point's continuous factors over their scales, then, if they may vary, the counts."""

    def __init__(self, landscape: Landscape, design: Support, softness: float) -> None:
        self.landscape = landscape
        self.design = design
        self.softness = softness
        self.free = landscape.region.continuous
        self.scale = scales(landscape, design.points)[:, self.free]
        self.scale /= np.sqrt(design.counts / design.counts.sum())[:, None].clip(LEAST_SHARE)  # evens out the curvature
        self.units = np.empty(0) if landscape.compiled.integer else design.counts
        self.linearised = lru_cache(1)(self._linearised)

    def variables(self, points: Array | float, counts: Array | float) -> Array:
        positions = (np.broadcast_to(points, self.design.points.shape) - self.design.points)[:, self.free] / self.scale
        return np.append(positions, np.broadcast_to(counts, len(self.scale))[: len(self.units)] / self.units)

    def support(self, variables: Array) -> Support:
        points = self.design.points.copy()
        size = self.scale.size
        points[:, self.free] += variables[:size].reshape(self.scale.shape) * self.scale
        counts = variables[size:].clip(0) * self.units if len(self.units) else self.design.counts
        return Support(self.landscape.region.snap(points), counts)

    def _linearised(self, key: bytes) -> _Linearised:
        landscape = self.landscape
        region = landscape.region
        points, counts = self.support(np.frombuffer(key))
        probes, spans = _probes(landscape, points, DIFFERENCE * self.scale)
        weights = np.append(counts, np.zeros(len(probes) - len(counts)))
        skip = len(region.start)
        rows, row_weights, row_counts = landscape.probed(probes, counts)
        tangent = landscape.criterion(rows).softened(self.softness).guarded(PAD).tangent(row_weights)
        constraint_set = region.constraint_set(landscape.problem, probes)

        def slopes(values: Array) -> Array:
            """Of quantities given at every probe: (quantities, points, factors)."""
            values = values.reshape(len(values), len(probes) // len(points), len(points))
            return (values[:, 1::2] - values[:, 2::2]).swapaxes(1, 2) / spans * self.scale

        rates = np.vstack([-tangent.scores, dense(constraint_set.matrix[:, skip:])])
        multiples = np.vstack([row_counts, np.tile(counts, (len(rates) - 1, 1))])
        by_position = (slopes(rates) * multiples[:, :, None]).reshape(len(rates), -1)
        totals = np.hstack([by_position, rates[:, : len(self.units)] * self.units])
        margins = np.nan_to_num(
            np.vstack([region.margins(probes).T, probes[:, region.mixed].sum(axis=1) / region.total]), nan=-1
        )
        own = np.einsum("mpf,pq->mpqf", slopes(margins), np.eye(len(points))).reshape(-1, self.scale.size)
        pairs = landscape.pair_margins(probes, len(points))
        own = np.vstack([slopes(pairs).reshape(len(pairs), self.scale.size), own])
        values = [
            np.array([tangent.loss]),
            constraint_set.totals(np.pad(weights, (skip, 0)))[0],
            pairs[:, 0],
            margins[:, : len(points)].ravel(),
        ]
        return _Linearised(
            np.concatenate(values),
            np.vstack([totals, np.pad(own, ((0, 0), (0, len(self.units))))]),
            tangent.loss + tangent.softening,
        )


def polish(
    landscape: Landscape, design: Support, late: Callable[[], bool], rival: float = math.inf
) -> tuple[Support | None, float]:
    """A feasible local optimum near `design`, which need not be feasible, or None; and the reckoned seconds taken.

    A maximum is softened less and less, for as long as the design may yet get a loss below `rival`.
    """
    compiled = landscape.compiled
    factors = landscape.region.continuous.sum()
    variables = len(design.points) * (factors + (not compiled.integer))
    can_polish = compiled.criterion.softened(1.0).smooth and not compiled.floors
    if not (can_polish and factors and 0 < variables <= tuning.POLISH_VARIABLES) or late():
        return None, 0.0
    seconds = 0.0
    step = work.polish_step(compiled.criterion, len(design.points) * (2 * factors + 1), variables)
    for softness in (0.0,) if compiled.criterion.smooth else tuning.POLISH_SOFTNESS:
        model = _Model(landscape, design, softness)
        try:
            answer = _minimised(model, late)
            estimate = model.linearised(answer.tobytes()).estimate
        except np.linalg.LinAlgError:  # a step has made the design singular
            return None, seconds + model.linearised.cache_info().misses * step
        design = Support.of(*model.support(answer))
        seconds += model.linearised.cache_info().misses * step
        if estimate > rival or late():
            break
    found = _rounded(landscape, design)
    return found if landscape.allows(found) else None, seconds


def _minimised(model: _Model, late: Callable[[], bool]) -> Array:
    from scipy.optimize import minimize

    region = model.landscape.region
    constraint_set = model.landscape.problem.constraint_set
    size = len(model.design.points)
    start = model.variables(*model.design)
    first = model.linearised(start.tobytes())
    cuts = len(first.values) - 1 - len(constraint_set.lower) - size
    lower = np.concatenate([[-np.inf], constraint_set.lower, np.zeros(cuts), np.ones(size)])
    upper = np.concatenate([[np.inf], constraint_set.upper, np.full(cuts, np.inf), np.ones(size)])
    lengths = np.linalg.norm(first.slopes, axis=1)
    equal = lower == upper
    bounds = list(zip(model.variables(region.lower, 0), model.variables(region.upper, np.inf), strict=True))

    def constraint(kind: str, chosen: Array, limits: Array, sign: int) -> dict[str, object]:
        chosen = chosen & (lengths > 0) & np.isfinite(limits)
        inset = INSET * (kind == "ineq")
        factor = sign / lengths[chosen]
        return {
            "type": kind,
            "fun": lambda x: (model.linearised(x.tobytes()).values - limits)[chosen] * factor - inset,
            "jac": lambda x: model.linearised(x.tobytes()).slopes[chosen] * factor[:, None],
        }

    def stop(_: Array) -> None:
        if late():
            raise StopIteration

    return minimize(
        lambda x: model.linearised(x.tobytes()).values[0] - first.values[0],
        start,
        jac=lambda x: model.linearised(x.tobytes()).slopes[0].copy(),
        method="SLSQP",
        bounds=bounds,
        constraints=[
            constraint("eq", equal, lower, 1),
            constraint("ineq", ~equal, lower, 1),
            constraint("ineq", ~equal, upper, -1),
        ],
        callback=stop,
        options={"ftol": max(model.softness * tuning.POLISH_TOLERANCE, 1e-15), "maxiter": tuning.POLISH_STEPS},
    ).x


def _rounded(landscape: Landscape, design: Support) -> Support:
    """Without the digits that the solver could not settle, so that a centre point reads 0, if that breaks nothing."""
    region = landscape.region
    shift = 10 ** (6 - np.round(np.log10(np.where(region.continuous, scales(landscape, design.points), 1))))
    at_end = (design.points == region.lower) | (design.points == region.upper)
    points = np.where(at_end, design.points, np.round(design.points * shift) / shift + 0)
    largest = np.arange(len(points)), (points * region.mixed).argmax(axis=1)
    points[largest] += (region.total - points[:, region.mixed].sum(axis=1)) * region.mixed.any()
    inside = region.contains(points) & (region.snap(points) == points).all(axis=1)
    tidy = Support.of(np.where(inside[:, None], points, design.points), design.counts)
    return tidy if landscape.allows(tidy) else design
