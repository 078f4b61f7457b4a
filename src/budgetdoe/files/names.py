"""Column names as people write them, and what they say about their values."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array

PERPLEXITY = "(ppl|perplexity)"
LOSS = f"(loss|nll|cross entropy|{PERPLEXITY})"


def words(name: str) -> str:
    """A column name as lower-case words: "eval/FinalLoss" gives "eval final loss"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).casefold()))


def folded(name: str) -> str:
    return re.sub(r"[\s_./-]", "", name).casefold()


def spelling(known: Collection[str], name: str) -> str | None:
    """The one of the `known` names that is `name`, letter case and punctuation apart."""
    alike = [name] if name in known else [other for other in known if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def mentioned(formula: str) -> list[str]:
    """The words of a formula or an expression that may name columns."""
    return [word.strip("`") for word in re.findall(r"`[^`]+`|\b[^\W\d]\w*+(?!\s*\()", formula)]


def only(found: Sequence[str], name: str, path: object) -> str | None:
    """The column that was `found` for `name`, if any. Several are an error."""
    if len(found) > 1:
        raise InputError(
            f"{path} has several columns that could be the {name}: {', '.join(found)}. "
            f'Choose one with --column {name}="{found[0]}" (in Python, columns={{"{name}": "{found[0]}"}}).'
        )
    return found[0] if found else None


def missing(known: Collection[str], name: str, path: object) -> InputError:
    return InputError(
        f"{path} has no {name} column among: {', '.join(list(known)[:30])}. "
        f'Add one, or name it with --column {name}=NAME (in Python, columns={{"{name}": "NAME"}}).'
    )


def as_loss(values: Array, name: str) -> Array:
    """The logarithm of a column that is named as a perplexity, with zero as not logged; any other as it is."""
    if not re.search(rf"\b{PERPLEXITY}\b", words(name)) or re.search(r"\b(log|ln)\b", words(name)):
        return values
    values = np.where(values == 0, np.nan, values)
    if (values < 1).any():
        raise InputError(f"column {name!r} has {np.nanmin(values):g}, but a perplexity is at least 1. Correct it.")
    return np.log(values)
