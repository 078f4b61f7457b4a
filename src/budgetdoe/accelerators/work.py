"""The work model: what each step of a search is reckoned to take.

A search yields the seconds that its last step is reckoned to take, from the step's size and not from the clock, so
that a seed fixes its path. The rates were measured on one core of an AMD EPYC. Nothing here can make an answer or a
bound wrong: a poor value only costs time or leaves a wider gap.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from budgetdoe.compiled.polytope import Polytope
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion

if TYPE_CHECKING:
    from budgetdoe.backends.highs import Answer
    from budgetdoe.backends.matrix_form import MatrixForm


class Wait(float):
    """Yielded by a prover whose next step will take this long. It is resumed once its share covers that."""


# ---- Rates, in seconds

CALLS = 1e-4  # the few dozen NumPy calls of one small step
PRODUCT = 3e-11  # one multiplication within a product of matrices
ELEMENT = 1e-9  # one elementwise operation on one number
EIGEN = 8e-10  # times the cube of the order, for an eigendecomposition
EIGEN_SQUARE = 4e-8  # and times its square, which is the larger part below order 50
ACTIVE_SET = 3e-10  # times the cube of the variables, for a QP on DAQP or a step of SLSQP
USER_CALL = 1e-5  # one call to a user's criterion
ROUNDING_ONE = 2e-6  # one fractional count
LP_START = 1e-3  # setting up HiGHS
LP_CELL = 3e-6  # each row or column of a linear program
DECLARE = 1e-3  # evaluating a response and the constraints at new points


# ---- Steps, in seconds


def factorising(single: SingleCriterion) -> float:
    """The information of a design, its inverse, and the slope of one criterion there."""
    width = single.rows.shape[2]
    return CALLS / 3 + 3 * PRODUCT * width**3 + single.decomposes * (EIGEN * width**3 + EIGEN_SQUARE * width**2)


def tangent(criterion: CompiledCriterion, candidates: int, support: int = 0) -> float:
    """One tangent, and pricing it."""
    fixed = sum(
        factorising(single) + 2 * PRODUCT * single.judged_at * len(single.base) ** 2 for single in criterion.singles()
    )
    return fixed + 10 * ELEMENT * candidates + PRODUCT * (candidates + support) * criterion.row_cost


def hessian(criterion: CompiledCriterion, candidates: int) -> float:
    total = 0.0
    for single in criterion.singles():
        rows = candidates * single.rows.shape[1]
        depth = 2 * single.rows.shape[2] + single.judged_at / 2
        total += (
            CALLS / 3
            + rows**2 * (6 * ELEMENT + PRODUCT * depth)
            + 3 * ELEMENT * rows * single.judged_at
            + single.calls_user * 5 * USER_CALL * rows
        )
    return total


def newton_step(criterion: CompiledCriterion, candidates: int, moving: int) -> float:
    """A Hessian, a QP, and the tangent at its answer."""
    return CALLS + hessian(criterion, moving) + ACTIVE_SET * moving**3 + tangent(criterion, candidates, moving)


def barrier_step(criterion: CompiledCriterion, moving: int) -> float:
    """A Hessian, its Cholesky factor, and about three tangents."""
    return 3 * CALLS + hessian(criterion, moving) + PRODUCT * moving**3 / 4 + 3 * tangent(criterion, moving, moving)


def projection(polytope: Polytope, evaluations: int) -> float:
    cells = polytope.matrix.size + 4 * len(polytope.most) + 20 * len(polytope.lower)
    return evaluations * (CALLS + 3 * ELEMENT * cells)


def linear_program(polytope: Polytope) -> float:
    rows = len(polytope.lower)
    return LP_START + LP_CELL * (rows + min(len(polytope.most), 500 + 4 * rows)) + 10 * ELEMENT * polytope.matrix.size


def polish_step(criterion: CompiledCriterion, probes: int, variables: int) -> float:
    """One evaluation for SLSQP, at the design's points and beside them."""
    return DECLARE + tangent(criterion, probes) + 20 * ELEMENT * probes * criterion.width + ACTIVE_SET * variables**3


def relaxed_round(points: int) -> float:
    """Listing the neighbours of a relaxed design's points in a region, and solving again."""
    return 25 * DECLARE + ELEMENT * points**3


def sweep_start(criterion: CompiledCriterion, candidates: int) -> float:
    """Listing the neighbours for one sweep of coordinate exchange."""
    return 3 * DECLARE + candidates * (3 * ELEMENT * criterion.width + PRODUCT * criterion.row_cost)


def sweep_visit(criterion: CompiledCriterion, candidates: int) -> float:
    """Choosing one point's move."""
    return 1.2 * CALLS * (1 + len(list(criterion.singles()))) + 7 * PRODUCT * candidates * criterion.row_cost


def region_scale(criterion: CompiledCriterion) -> float:
    """The reckoned seconds that the search of a region gets at an effort of 1."""
    return min(max((criterion.width / 40) ** 2, 1), 10)


def conic_program(criterion: CompiledCriterion) -> float:
    """A relaxed design through cvxpy and Clarabel."""
    return sum(0.03 + 20 * ELEMENT * len(single.base) ** 5 for single in criterion.singles())


def rescoring(criterion: CompiledCriterion, candidates: int) -> float:
    """Checking a design that is offered."""
    return 2 * CALLS + 5 * ELEMENT * candidates + 6 * sum(map(factorising, criterion.singles()))


def move_table(criterion: CompiledCriterion, leaving: int, candidates: int) -> float:
    """The change in the loss for each move."""
    total = 0.0
    for single in criterion.singles():
        width = len(single.base)
        by_candidate = leaving * (2.5 * ELEMENT + PRODUCT * width) + PRODUCT * width**2 * (width > 40)
        if single.judged_at:  # each move is also judged at the points that it would make worst
            total += leaving * ELEMENT * (8 * min(single.judged_at, 3000) + 15 * candidates)
        total += CALLS / 6 + factorising(single) + single.rows.shape[1] * candidates * by_candidate
    return total


def flips(moves: int, signs: int, power: float) -> float:
    """So many moves of walks that hold so many signs in all. A trace, of power 1, takes a second table."""
    return moves * (CALLS / 2 + 6 * ELEMENT * signs) * (1 + power / 2)


def stacked_steps(steps: int, designs: int, candidates: int, width: int) -> float:
    """Multiplicative steps on a stack of small designs."""
    return steps * (CALLS / 2 + designs * ELEMENT * (500 + 20 * width**2 + candidates * (5 + 1.5 * width)))


def exact_moves(criterion: CompiledCriterion, moves: int) -> float:
    """The loss after each of a few moves, where the table of changes is only a guide."""
    return moves * sum(
        3e-6
        + 50 * ELEMENT * len(single.base) ** 2
        + EIGEN * len(single.base) ** 3 / 4
        + single.calls_user * USER_CALL
        + ELEMENT * min(single.judged_at, 3000) * len(single.base) / 2
        for single in criterion.singles()
    )


def penalty_table(rows: int, touched: float, leaving: int, candidates: int, indicators: int) -> float:
    """The violation after each move, where a run has a coefficient in `touched` of the rows."""
    if not rows:
        return 0.0
    by_candidate = 6 * ELEMENT * (leaving * (touched + bool(indicators)) + rows * (1 + bool(indicators)) / 2)
    return CALLS / 3 * (1 + bool(indicators)) + candidates * (by_candidate + PRODUCT * rows * (leaving + indicators))


def mixed_integer_program(form: MatrixForm, answer: Answer) -> float:
    """One solve. Solvers by name report no work, so theirs is read from the clock."""
    entries = form.matrix.nnz
    setting_up = (
        2 * LP_START
        + 300 * ELEMENT * entries
        + bool(answer.checks) * (CALLS * (form.least < form.most).sum() + LP_CELL * entries) / 2
    )
    searching = answer.pivots * (1e-5 + ELEMENT * entries / 2) + answer.checks * (4 * CALLS + 40 * ELEMENT * entries)
    return answer.seconds or setting_up + searching


def checks_within(form: MatrixForm, seconds: float) -> float:
    """How many checks of its limits HiGHS makes in about this long, if the nodes are hard."""
    return seconds / (2 * LP_START + 120 * ELEMENT * form.matrix.nnz)


def pyomo_rules(criterion: CompiledCriterion, candidates: int) -> float:
    """Writing a problem's constraints in Pyomo, reading them, and adding the first tangents."""
    return LP_START + 1e-5 * candidates * criterion.width


def cuts(entries: int) -> float:
    return LP_CELL * entries


def projecting(form: MatrixForm, numbers: int) -> float:
    """Projecting a host onto a design whose regressors are so many `numbers`, and compiling that problem."""
    return 4 * DECLARE + 200 * ELEMENT * form.matrix.nnz + 20 * ELEMENT * numbers
