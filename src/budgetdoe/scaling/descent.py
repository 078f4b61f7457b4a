"""Damped Newton descent on many small problems at once: the starts of a fit, or the resamples of a bootstrap."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from budgetdoe.inputs import Array

Local = Callable[[Array, Array], tuple[Array, ...]]


def descend(local: Local, starts: Array, *, tolerance: float, steps: int = 200) -> tuple[Array, Array]:
    """Minimisers and costs, one for each row of `starts`.

    `local(points, rows)` gives the cost, gradient, Hessian and damping metric of those rows' problems. A row stops when
    its step promises less than `tolerance`. A step to where the cost is not finite is refused like any other bad one.
    """
    points, rows = starts.copy(), np.arange(len(starts))
    damping = np.ones(len(starts))
    with np.errstate(all="ignore"):
        state = local(points, rows)
        cost, gradient, hessian, metric = state
        for _ in range(steps):
            system = hessian[rows] + damping[rows, None, None] * metric[rows]
            step = np.linalg.solve(system, -gradient[rows, :, None])[..., 0]
            going = -(step * gradient[rows]).sum(axis=1) > tolerance
            rows, step = rows[going], step[going]
            if not len(rows):
                break
            trial = local(points[rows] + step, rows)
            better = (trial[0] < cost[rows]) & np.isfinite(trial[2]).all(axis=(1, 2))
            points[rows[better]] += step[better]
            for kept, new in zip(state, trial, strict=True):
                kept[rows[better]] = new[better]
            damping[rows] = np.maximum(damping[rows] * np.where(better, 1 / 4, 6), 1e-9)
    return points, cost
