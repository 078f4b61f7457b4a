"""Column names as people write them, and what they say about their values."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from budgetdoe.errors import InputError

# Patterns over a name's `words`.
PERPLEXITY = "(ppl|perplexity)"
LOSS = f"(loss|nll|cross ?entropy|bpb|bpc|bits per (byte|char|character)|{PERPLEXITY})"
TRAINING = "train(ing)?"
HELD_OUT = "(validation|valid|val|evaluation|eval|dev)"
ABOUT_A_LOSS = "(scale|scaler|weight|aux|z|std|sd|fn|function|type|vs iterations)"
ANY_LOSS = rf"(?!.*\b{ABOUT_A_LOSS}\b).*\b({TRAINING}|{HELD_OUT}|test)?{LOSS}\b.*"


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """A column name as lower-case words: "eval/FinalLoss" gives "eval final loss"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", str(name)))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_named(name: str, pattern: str) -> bool:
    """Whether the words of `name` are just what `pattern` describes."""
    return re.fullmatch(pattern, words(name)) is not None


def is_perplexity(name: str) -> bool:
    return is_named(name, rf"(?!.*\b(log|ln)\b).*\b{PERPLEXITY}\b.*")


def folded(name: str) -> str:
    return re.sub(r"[\s_./-]", "", str(name)).casefold()


def plain_label(label: object) -> str:
    """A label without what typing varies by accident, other than capitals: wide letters, spaces, a closing point."""
    return " ".join(unicodedata.normalize("NFKC", str(label)).split()).rstrip(".")


def spelling(known: Collection[str], name: str) -> str | None:
    """The one of the `known` names that is `name`, letter case and punctuation apart."""
    alike = [name] if name in known else [other for other in known if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def making_way(names: Iterable[str]) -> dict[str, str]:
    """The changes that free these `names` for other columns: a column that has one becomes `original_<name>`."""
    return {name: f"original_{name}" for name in names}


def renaming(columns: Mapping[str, str]) -> dict[str, str]:
    """The changes that give each of the `columns` its wanted name. One that had that name makes way."""
    changes: dict[str, str] = {}
    for new, old in columns.items():
        if changes.setdefault(old, new) != new:
            raise InputError(f"column {old!r} cannot be both {changes[old]} and {new}. Name another for one.")
    return making_way(columns) | changes


def mentioned(formula: str) -> list[str]:
    """The words of a formula or an expression that may name columns."""
    return [word.strip("`") for word in re.findall(r"`[^`]+`|\b[^\W\d]\w*+(?!\s*\()", formula)]


def how_to_name(role: str, column: str) -> str:
    """What to type to give `role` to `column`, for a message."""
    return how_to_name_all({role: column})


def how_to_name_all(columns: Mapping[str, str]) -> str:
    options = " ".join(f'--column {role}="{column}"' for role, column in columns.items())
    pairs = ", ".join(f'"{role}": "{column}"' for role, column in columns.items())
    return f"{options} (in Python, columns={{{pairs}}})"
