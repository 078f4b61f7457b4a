"""Numbers as people type them: 1.3B, 2T, 1.1E+07, 1,300,000, 5%."""

from __future__ import annotations

import math
import re
import unicodedata

from budgetdoe.errors import InputError

POWERS = {"": 0, "%": -2, "k": 3, "m": 6, "b": 9, "bn": 9, "g": 9, "t": 12}
POWERS |= {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}

# One pattern for each decimal mark. The other mark, a space or an apostrophe may group thousands.
_NUMBER = {
    mark: re.compile(
        rf"(?P<sign>[+-]?)(?=[{mark}]?\d)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?P<group>[{other} _'’])\d{{3}}(?:(?P=group)\d{{3}})*|\d*)"
        rf"(?:[{mark}](?P<fraction>\d*))?(?:e(?P<exponent>[+-]?\d{{1,4}}))? ?(?P<suffix>{'|'.join(POWERS)})",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def parse(text: str, mark: str = ".") -> float | None:
    """The number that `text` spells with this decimal mark, correctly rounded, or None."""
    text = text if text.isascii() else unicodedata.normalize("NFKC", re.sub("[⁰¹²³⁴-⁹]", "^", text)).replace("−", "-")
    match = _NUMBER[mark].fullmatch(text.strip().lower())
    if match is None:
        return None
    whole = match["whole"].replace(match["group"] or " ", "")
    power = int(match["exponent"] or 0) + POWERS[match["suffix"]]
    return float(f"{match['sign']}{whole}.{match['fraction'] or 0}e{power}")


def is_number(text: str) -> bool:
    """Whether `text` is a number under either decimal mark."""
    return any(parse(text, mark) is not None for mark in _NUMBER)


def quantity(value: str | float, name: str = "the quantity") -> float:
    """One finite number, from a number or from text such as "1.3B". The decimal mark is the point."""
    result = parse(str(value))
    if result is None or not math.isfinite(result):
        raise InputError(
            f"{name} is {value!r:.60}, which is not a finite number. Write it like 1300000, 1.3e6 or 1.3M."
        )
    return result
