"""Tables of candidates: every combination of levels, or every mixture in whole steps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import check_size, length, whole

TOO_MANY = "Use fewer levels, or a Region, which generates candidates as it needs them"


def distinct_levels(name: str, values: Any) -> pd.Index:
    """A factor's levels in the order given. One number or word is a factor held constant."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    if isinstance(values, set | frozenset):
        values = sorted(values, key=str)  # a set's own order changes from one process to the next
    if getattr(values, "ndim", 1) != 1 or not len(levels := pd.Index(values, tupleize_cols=False)):
        raise InputError(f"the levels of {name!r} must be a flat list with at least one value.")
    if levels.hasnans or not all(map(pd.api.types.is_scalar, levels if levels.dtype == object else ())):
        raise InputError(f"the levels of {name!r} include a missing value or a list. Give numbers or words.")
    return levels.unique()


def grid(**levels: Any) -> pd.DataFrame:
    """Every combination of the levels, with the last factor changing fastest.

    Args:
        **levels: The values of each factor.

    Returns:
        A DataFrame with a column for each factor.

    Examples:
        >>> bd.grid(x=[0, 1], oven=["gas", "wood"])
           x  oven
        0  0   gas
        1  0  wood
        2  1   gas
        3  1  wood
    """
    if not levels:
        raise InputError("a grid needs at least one factor, as in grid(x=[-1, 0, 1]).")
    check_size(math.prod(map(length, levels.values())), len(levels), "the grid", TOO_MANY)
    factors = [distinct_levels(name, values) for name, values in levels.items()]
    check_size(math.prod(map(len, factors)), len(levels), "the grid", TOO_MANY)  # generators have a length only here
    return pd.MultiIndex.from_product(factors, names=list(levels)).to_frame(index=False)


def simplex(names: Sequence[str], steps: int) -> pd.DataFrame:
    """Every mixture of the named parts whose shares are multiples of 1/steps.

    Args:
        names: The parts.
        steps: How many equal steps make the whole.

    Returns:
        A DataFrame with a column for each part, whose rows sum to 1.

    Examples:
        >>> bd.simplex(["web", "code"], 2)
           web  code
        0  1.0   0.0
        1  0.5   0.5
        2  0.0   1.0
    """
    parts = list(distinct_levels("the mixture", names))
    steps = whole(steps, "steps", at_least=1)
    if len(parts) < 2 or len(parts) != len(names):
        raise InputError(f"a mixture needs a list of two or more different names, not {names!r}.")
    slots = steps + len(parts) - 1
    bars = len(parts) - 1
    check_size(math.comb(slots, bars), len(parts), "the simplex", TOO_MANY)
    # Stars and bars: the gaps between the bars are the shares.
    places = np.fromiter(itertools.combinations(range(slots), bars), dtype=np.dtype((int, (bars,))))
    return pd.DataFrame((np.diff(places[::-1], prepend=-1, append=slots) - 1) / steps, columns=parts)
