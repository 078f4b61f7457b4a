"""Numbers as people type them: 1.3B, 2T, 1.1E+07, 1,300,000, 5%."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from budgetdoe.columns.names import words
from budgetdoe.errors import InputError

POWERS = {"": 0, "%": -2, "k": 3, "m": 6, "b": 9, "bn": 9, "g": 9, "t": 12}
POWERS |= {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}

# Words of a column's name which show that it counts things, so that K, M, G and T in it are no physical units.
_COUNTED = re.compile(
    r"param|token|flop|\b(toks?|compute|model|data|dataset|batch|vocab\w*|context|seq\w*|steps|iter\w*|samples|examples"
    r"|rows|count|num|number|cost|price|budget)\b|^(\w+ )*step$"
)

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


def unit_doubt(name: str, cells: Iterable[object]) -> InputError | None:
    """The error for a column whose suffix may be a unit: 300K in kelvins, 5m in metres, 2M in moles a litre.

    There is no doubt if the name says that it counts, or if suffixes are mixed as units would not be: 350M and 1.3B.
    """
    if _COUNTED.search(words(name)):
        return None
    matches = (re.search(r"[\d.] ?([A-Za-z]+)$", str(cell).strip()) for cell in cells)
    found = {match[1]: match.string for match in matches if match}
    suffixes = {suffix.lower() for suffix in found}
    is_size = words(name) in ("n", "d", "size") and all(map(str.isupper, found))  # metres and grams are lower case
    if is_size or suffixes not in ({"k"}, {"m"}, {"g"}, {"t"}, {"g", "t"}):
        return None
    suffix, cell = next(iter(found.items()))
    bare = cell.removesuffix(suffix).strip()
    return InputError(
        f"{cell!r} in column {name!r} could end in a unit or in a multiplier. "
        f"Write {bare} if {suffix} is a unit, or {bare}e{POWERS[suffix.lower()]} if it is not."
    )
