"""Which of a table's columns plays each role, going by the user's word and then by the columns' names."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import pandas as pd

from budgetdoe.columns.names import (
    ANY_LOSS,
    HELD_OUT,
    LOSS,
    PERPLEXITY,
    TRAINING,
    how_to_name,
    is_perplexity,
    spelling,
    words,
)
from budgetdoe.columns.quantities import POWERS, parse
from budgetdoe.columns.values import has_numbers
from budgetdoe.errors import InputError
from budgetdoe.inputs import abridged, unknown

Choices = Mapping[str, str | None]
SIZES = ("params", "tokens", "flops")
CURVES = ("train_loss", "val_loss")
VALUE = "value"  # the column of a log that has one metric a row
UNNAMED = "unlabelled curves"  # the metric of those of which a log does not say what they measure

_COUNT = (
    "(n|num|number of|total|model|train|training|trainable|trained|consumed|processed|cumulative|seen|input"
    "|non embedding|active)"
)
_LOSS_ONLY = f"(?={ANY_LOSS}$)"


class Names(NamedTuple):
    """Patterns over a name's words, tried in turn until one matches. A `weak` one needs the values to agree."""

    strong: tuple[str, ...]
    weak: tuple[str, ...] = ()


NAMES = {
    "params": Names((rf"({_COUNT} ?)*param(eter)?s?( count| total)?|model size",), ("n|size",)),
    "tokens": Names(
        (rf"({_COUNT} ?)*tok(en)?s?( count| seen| trained| total| processed| consumed)?|data(set)? size",), ("d",)
    ),
    "flops": Names(
        (rf"({_COUNT} ?)*(flops?|flos|compute flops?)( count| budget)?",), (rf"({_COUNT} ?)*compute( budget)?", "c")
    ),
    "loss": Names((ANY_LOSS,), ("l",)),
    "state": Names(
        (
            "(run |job |trial )?(state|status)",
            "(attributes|info|sys|slurm|task|train|training|exit|final) (state|status)",
            "(is |sys )?(finished|completed?|done|crashed|failed|diverged)",
            "success|succeeded",
            "outcome",
            "result",
        )
    ),
    "run": Names(
        ("run", "(run|display|dir) ?name", "name", "run (id|uuid)", "trial( name| id)?"),
        ("(exp|experiment|model|config|job|arch|architecture|wandb|wandb run)( name| id)?", "id"),
    ),
    "step": Names(
        ("(train |trainer )?global ?step", "step", "(train |trainer )step", "iter|iteration", "(train )?epoch"),
        ("(train |trainer )?(global ?)?steps", "iters|iterations", "epochs", rf"({_COUNT} )*tokens( seen)?|batch"),
    ),
    "train_loss": Names(
        (
            f"{TRAINING} ?loss|loss {TRAINING}",
            "loss",
            f"({TRAINING} )?(epoch loss|loss epoch)",
            f"{_LOSS_ONLY}{TRAINING} (.* )?{LOSS}( .*)?",
            f"(batch |lm )?{LOSS}( step)?",
        ),
        (UNNAMED, VALUE),
    ),
    "val_loss": Names(
        (
            f"{HELD_OUT} ?loss|loss {HELD_OUT}",
            f"{HELD_OUT} (epoch loss|loss epoch)",
            f"{_LOSS_ONLY}((.* )?{HELD_OUT} (.* )?{LOSS}( .*)?|{LOSS} {HELD_OUT})",
            f"test ?{LOSS}|{LOSS} test",
        )
    ),
    "metric": Names(("metric( name)?|key|tag|split|phase",)),
}
_SHARED = {"run", "step", "trunk"}  # whose column may play another role too, as tokens may be the step
_NUMERIC = {*SIZES, *CURVES, "loss", "step"}


class MissingColumn(InputError):
    """A table has no column for a role that is needed."""


class Choice(NamedTuple):
    """A role's column, whose values are in units of `unit`. The user may have `stated` that unit."""

    column: str
    unit: float = 1.0
    is_weak: bool = False
    is_stated: bool = False

    def __str__(self) -> str:
        logarithm = f"log({self.column})" if is_perplexity(self.column) else str(self.column)
        return logarithm if self.unit == 1 else f"{logarithm} × {self.unit:.3g}".replace("e+0", "e").replace("e+", "e")


class Roles:
    """The columns of `table`, which messages call `source`. The user has `given` some roles; `keep` get none."""

    def __init__(self, table: pd.DataFrame, given: Choices, source: str, keep: Collection[str] = ()) -> None:
        self.table = table
        self.source = source
        self.given = {role: self._given(role, text) for role, text in given.items()}
        spoken_for = {*keep, *(choice.column for role, choice in self.given.items() if choice and role not in _SHARED)}
        spoken_for -= {"loss", *SIZES} & set(keep)  # which keep the roles that they are named for
        self.free = [name for name in table.columns if name not in spoken_for]

    def find(self, role: str, prefer: Callable[[Choice], bool] | None = None) -> Choice | None:
        """The column for `role`, if any. Names are tried in turn, first among the columns whose values we `prefer`."""
        if role in self.given:
            return self.given[role]
        groups = [group for group in self._matches(role) if group]
        tests = [lambda choice: has_numbers(self.table[choice.column])] if role in _NUMERIC else []
        for test in [*tests, *filter(None, [prefer])] if sum(map(len, groups)) > 1 else ():
            groups = [kept for group in groups if (kept := list(filter(test, group)))] or groups
        found = self._distinct(groups[0]) if groups else []
        if len(found) > 1:
            raise InputError(
                f"{self.source} has several columns that could be the {role}: "
                f"{abridged([each.column for each in found], 20)}. "
                f"Choose one with {how_to_name(role, found[0].column)}."
            )
        return found[0] if found else None

    def could_be(self, role: str) -> list[str]:
        """Every column that is named for `role`, however faintly."""
        if role in self.given:
            return [choice.column for choice in [self.given[role]] if choice]
        return list(dict.fromkeys(choice.column for group in self._matches(role) for choice in group))

    def steps(self) -> list[str]:
        """Every column that is named for the step, other than the tokens."""
        return [name for name in self.could_be("step") if name not in self.could_be("tokens")]

    def missing(self, role: str) -> MissingColumn:
        return MissingColumn(
            f"{self.source} has no {role} column among: {abridged(list(map(str, self.table.columns)), 30)}. "
            f'Add one, or name it with --column {role}=NAME (in Python, columns={{"{role}": "NAME"}}).'
        )

    def _given(self, role: str, text: str | None) -> Choice | None:
        """A column's name, perhaps with its unit as in "tokens*1e9"; or "none"."""
        known = self.table.columns
        if text is not None and (found := spelling(known, text)) is not None:
            return Choice(found, _without_unit(found)[1] if role in SIZES else 1.0)
        if text is None or str(text).lower() == "none":
            return None
        name, _, factor = str(text).rpartition("*")
        if (found := spelling(known, name.strip())) is None or not (unit := parse(factor)):
            raise unknown("column", text, known)
        return Choice(found, unit, is_stated=True)

    def _matches(self, role: str) -> list[list[Choice]]:
        """The columns of each pattern in turn. A prefix such as "throughput/" or "params." may be passed over."""
        names = NAMES[role]
        stems = {name: _stems(name, role) for name in self.free}
        plain = [[Choice(name) for name in self.free if words(name) == role]] if role in (*SIZES, "loss") else []
        return plain + [
            [
                Choice(name, unit, is_weak=pattern in names.weak)
                for name, (spellings, unit) in stems.items()
                if any(re.fullmatch(pattern, stem) for stem in spellings)
            ]
            for pattern in (*names.strong, *names.weak)
        ]

    def _distinct(self, found: list[Choice]) -> list[Choice]:
        """Copies of one column are no choice, and neither is a perplexity beside its own loss."""
        losses = {words(each.column) for each in found if not is_perplexity(each.column)}
        return [
            each
            for place, each in enumerate(found)
            if not any(self.table[each.column].equals(self.table[other.column]) for other in found[:place])
            and not (is_perplexity(each.column) and re.sub(PERPLEXITY, "loss", words(each.column)) in losses)
        ]


def present(given: Choices, names: Collection[str]) -> Choices:
    """Those of the user's choices that are among these column `names`, or are "none". The rest may name metrics."""
    return {
        role: text
        for role, text in given.items()
        if str(text).lower() == "none"
        or any(spelling(names, each) for each in (str(text), str(text).rpartition("*")[0]))
    }


def _stems(name: str, role: str) -> tuple[set[str], float]:
    """The words that may show a column's role, and the unit that its name states.

    Points part the levels of a tracker's names, so the k of "params.k" is no unit, and "metrics.loss" is a loss.
    """
    if role not in SIZES:
        return {words(name), words(re.sub(r"^(metrics|summary|tags\.mlflow)\.", "", str(name)))}, 1.0
    whole, unit = _without_unit(name)
    return {whole, _without_unit(re.split(r"[/.]", str(name))[-1])[0]}, unit


def _without_unit(name: str) -> tuple[str, float]:
    """A name's words apart from a closing unit, and that unit's size: "Params (M)" gives "params" and 1e6."""
    name = str(name)
    match = re.fullmatch(rf"(.+?)(?: in)? (x ?)?(?P<unit>1e\d+|{'|'.join(filter(str.isalpha, POWERS))})s?", words(name))
    if not match or re.search(r"\.\w+$", name) or re.search(LOSS, match[1]):
        return words(name), 1.0
    if len(match[1]) == 1 and name[-1] not in ")]":  # d_k
        return words(name), 1.0
    return match[1], parse(match["unit"]) or 10.0 ** POWERS[match["unit"]]
