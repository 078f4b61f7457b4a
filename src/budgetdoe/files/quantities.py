"""Numbers as people type them: one, or a column of them."""

from __future__ import annotations

import math

from budgetdoe.columns.quantities import parse
from budgetdoe.columns.values import numbers
from budgetdoe.errors import InputError

__all__ = ["numbers", "quantity"]


def quantity(value: str | float, name: str = "the quantity") -> float:
    """One finite number, from a number or from text such as "1.3B". The decimal mark is the point.

    Args:
        value: The number or the text.
        name: What an error calls it.

    Returns:
        A float.

    Examples:
        >>> bd.files.quantity("1.3B"), bd.files.quantity("5%")
        (1300000000.0, 0.05)
    """
    result = parse(str(value))
    if result is None or not math.isfinite(result):
        raise InputError(
            f"{name} is {value!r:.60}, which is not a finite number. Write it like 1300000, 1.3e6 or 1.3M."
        )
    return result
