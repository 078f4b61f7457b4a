"""What relaxations and branching share: which candidates to move, one Newton step, and what prices rule out."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import daqp
import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from budgetdoe.accelerators import tuning
from budgetdoe.compiled.polytope import Polytope, Prices, top
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.inputs import Array
from budgetdoe.problem.matrices import dense

EQUALITY = 5  # DAQP's flag for a row that must hold exactly
LEAST_CURVATURE = 1e-4  # the square root of what is assumed over a count's whole range, where the loss is flat
BLANK_CURVATURE = 0.3  # the same for a column that measures nothing, so that it does not dwarf the others in a row
QP_OPTIONS = {"primal_tol": 1e-11, "eps_prox": 0, "cycle_tol": 1000}
TINY = 1e-200  # added to a divisor that may be zero


class Iterate(NamedTuple):
    """A relaxed design on the way to the best, its tangent, the rows' duals, and the seconds reckoned for it."""

    counts: Array
    tangent: Tangent
    duals: Array
    seconds: float


def newton_step(
    tangent: Tangent, polytope: Polytope, counts: Array, moving: Array, ridge: float
) -> tuple[Array, Array] | None:
    """The feasible point that minimises the quadratic model when only `moving` change, and the rows' duals.

    `ridge` damps the step where the Hessian is singular, as on symmetric grids. It does not move the optimum.
    """
    hessian = tangent.hessian(moving)
    here = counts[moving]
    least = polytope.least[moving]
    most = polytope.most[moving]
    unit = np.sqrt(np.abs(hessian.diagonal()))
    least_curvature = LEAST_CURVATURE if unit.all() else np.where(unit, LEAST_CURVATURE, BLANK_CURVATURE)
    np.maximum(unit, least_curvature / np.maximum(most, here), out=unit)
    hessian /= unit
    hessian /= unit[:, None]
    hessian.flat[:: len(moving) + 1] += ridge
    matrix = dense(polytope.matrix[:, moving]) / unit
    spent = polytope.matrix @ counts
    sizes = np.abs(matrix).max(axis=1, initial=0)
    if not sizes.all():
        sizes = np.where(sizes, sizes, np.abs(spent) + TINY)
    matrix /= sizes[:, None]
    upper = np.concatenate([(most - here) * unit, (polytope.upper - spent) / sizes])
    lower = np.concatenate([(least - here) * unit, (polytope.lower - spent) / sizes])
    sense = np.zeros(len(upper), dtype=np.intc)
    sense[len(moving) :] = EQUALITY * (polytope.lower == polytope.upper)
    gradient = tangent.scores[moving] / -unit
    if (solved := _solve_qp(hessian, gradient, matrix, upper, lower, sense)) is None:
        return None
    step, multipliers = solved
    at_limit = multipliers[: len(moving)]
    target = counts.copy()
    step /= unit
    step += here
    step[at_limit > 0] = np.inf
    step[at_limit < 0] = -np.inf
    target[moving] = np.minimum(np.maximum(step, least), most)
    return target, multipliers[len(moving) :] / sizes


def _solve_qp(
    hessian: Array, gradient: Array, matrix: Array, upper: Array, lower: Array, sense: Array
) -> tuple[Array, Array] | None:
    """DAQP's answer and multipliers. The limits are those of the variables, then of the rows. Overwrites `hessian`."""
    solve = partial(daqp.solve, iter_limit=20 * len(upper), **QP_OPTIONS)
    if len(hessian) < tuning.WHITENED_QP:
        step, _, status, info = solve(hessian, gradient, matrix, upper, lower, sense)
        return (step, info["lam"]) if status > 0 else None
    # In coordinates where the Hessian is the identity, the answer is the feasible point nearest the free minimum.
    factor, failed = dpotrf(hessian.T, lower=1, overwrite_a=1)
    if failed:
        return None
    root = dtrtri(factor, lower=1, overwrite_c=1)[0].T
    rows = np.vstack([root, matrix @ root])
    free = rows @ (-gradient @ root)
    away, _, status, info = solve(None, None, rows, upper - free, lower - free, sense)
    return (free[: len(root)] + root @ away, info["lam"]) if status > 0 else None


def appeal(polytope: Polytope, scores: Array, duals: Array) -> Array:
    """Each candidate's score less its price, relative to the larger: positive where more runs would help."""
    price = polytope.charges(duals)
    wish = scores - price
    np.maximum(np.abs(price, out=price), scores, out=price)
    price += TINY
    wish /= price
    return wish


def moving_candidates(
    polytope: Polytope, counts: Array, scores: Array, duals: Array, extra: int, above: float
) -> Array:
    """Those not at a limit, and at each limit the `extra` that most want to leave it. `above` is the least appeal."""
    wish = appeal(polytope, scores, duals)
    empty = counts == polytope.least
    full = counts == polytope.most
    entering = (empty > full).nonzero()[0]
    entering = entering[top(wish[entering], extra)]
    leaving = (full > empty).nonzero()[0]
    if len(leaving):  # under tight caps a run can enter only as another leaves
        leaving = leaving[top(-wish[leaving], extra)]
    else:
        entering = entering[wish[entering] > above]
    return np.concatenate([(~(empty | full)).nonzero()[0], entering, leaving])


def narrowed(polytope: Polytope, tangent: Tangent, prices: Prices, cutoff: float) -> tuple[Array, Array]:
    """Limits on each whole count outside which its reduced cost alone lifts the bound to `cutoff`."""
    slack = max(prices.ceiling - tangent.ceiling(cutoff), 0) + 1e-12
    reach = np.floor(slack / np.maximum(np.abs(prices.reduced), 1e-100))
    least = np.where(prices.reduced > 0, np.maximum(polytope.least, polytope.most - reach), polytope.least)
    most = np.where(prices.reduced < 0, np.minimum(polytope.most, polytope.least + reach), polytope.most)
    return least, most
