"""Criteria by their letters."""

from __future__ import annotations

from budgetdoe.criteria.base import Criterion
from budgetdoe.criteria.determinant import DOptimal
from budgetdoe.criteria.eigenvalue import EOptimal
from budgetdoe.criteria.largest_variance import GOptimal
from budgetdoe.criteria.trace import AOptimal, IOptimal
from budgetdoe.errors import InputError
from budgetdoe.inputs import unknown

LETTERS = {"A": AOptimal, "D": DOptimal, "E": EOptimal, "G": GOptimal, "I": IOptimal}
NEED_ARGUMENTS = {"C": "COptimal(vector)", "L": "LOptimal(matrix)", "DS": "DOptimal(terms)"}


def as_criterion(criterion: Criterion | str) -> Criterion:
    if isinstance(criterion, Criterion):
        return criterion
    letter = str(criterion).strip().upper()
    if letter in NEED_ARGUMENTS:
        raise InputError(f"criterion {criterion!r} needs to know its targets. Use {NEED_ARGUMENTS[letter]}.")
    if letter not in LETTERS:
        raise unknown("criterion", criterion, LETTERS)
    return LETTERS[letter]()
