"""Columns of text that a model would wrongly take as so many levels."""

from __future__ import annotations

import re
from collections.abc import Iterable

import pandas as pd

from budgetdoe.columns.names import mentioned, plain_label
from budgetdoe.columns.quantities import is_number
from budgetdoe.columns.values import SAMPLE, numbers
from budgetdoe.errors import InputError

# A unit stands after a space, or has a sign of its own, or is a common one. Labels such as 2a and 1st have none.
_UNIT = (
    r"\s[^\W\d]\S*|\s?[°º℃℉µμΩ€£$‰].*|[a-z]+/\w+"
    r"|[cfhlnsvw]|hrs?|hours?|mins?|secs?|days?|[mnk][gmlsvw]|[ckn]m|[kmg]?(hz|pa)|bar|psi|rpm|pp[mb]|[kmgt]i?b|d"
)
_MEASURE = re.compile(rf"[$€£]\s?(?P<price>.+)|(?P<amount>[-+−]?[\d.,]+)(?:{_UNIT})", re.IGNORECASE)


class FalseLevels(InputError):
    """A column's text can be read as levels, but was probably not meant so."""


def refuse_false_levels(table: pd.DataFrame, formula: str) -> None:
    """Refuse a column of `formula` that is text only for its units, or for a few typos. C(name) asks for levels."""
    for name in table.columns.intersection(mentioned(re.sub(r"\bC\([^),]*", "", formula))):
        if table[name].dtype.kind in "biuf":
            continue
        cells = [str(cell) for cell in table[name].dropna().unique()[:SAMPLE]]
        amounts = {cell: amount for cell in cells if not is_number(cell) and (amount := _amount(cell))}
        if 2 * (len(amounts) + sum(map(is_number, cells))) > len(cells):
            for cell, amount in amounts.items():
                raise FalseLevels(
                    f"column {name!r} holds {cell!r}, a number with a unit. Write {amount}, with one unit for the "
                    f"whole column, or write C({name}) in the formula if its values are only labels."
                )
            numbers(table, name)


def _amount(cell: str) -> str | None:
    match = _MEASURE.fullmatch(cell)
    return amount if match and is_number(amount := match["price"] or match["amount"]) else None


def refuse_twin_levels(table: pd.DataFrame, names: Iterable[str]) -> None:
    """Refuse levels that differ only in capitals or spaces, such as North and north. Codes such as AA and Aa differ."""
    for name in table.select_dtypes(exclude=["number", "bool"]).columns.intersection(list(names)):
        first: dict[str, str] = {}
        for level in map(str, table[name].dropna().unique()):
            plain = plain_label(level)
            is_word = len(plain) > 2 and plain in (plain.lower(), plain.upper(), plain.title(), plain.capitalize())
            twin = first.setdefault(plain.casefold() if is_word else plain, level)
            if twin != level:
                raise FalseLevels(
                    f"column {name!r} has the levels {twin!r} and {level!r}. Spell them alike, or tell them apart."
                )
