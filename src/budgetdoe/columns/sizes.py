"""The columns for params, tokens and flops. Any two give the third, and so each can be checked against the others."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from budgetdoe.columns import checks
from budgetdoe.columns.checks import FLOPS_PER_PARAMETER_AND_TOKEN, Sizes
from budgetdoe.columns.names import how_to_name, how_to_name_all, is_named
from budgetdoe.columns.reading import Reading
from budgetdoe.columns.roles import SIZES, Choice, Roles
from budgetdoe.columns.values import has_numbers, numbers
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array

FORMULAS = {"params": "flops / (6 × tokens)", "tokens": "flops / (6 × params)", "flops": "6 × params × tokens"}
SURELY_FLOPS = 1e15  # no count of hours or anything else is this large
_LABELS = r".*\b(seed|id|index|run|replicate|timestamp|column 1|unnamed 0)\b.*"


def find_sizes(roles: Roles, *, any_units: bool) -> tuple[dict[str, Choice], dict[str, Array]]:
    """The columns for those of `SIZES` that the table has, and their values in full."""
    chosen = {}
    for role in SIZES:
        least = 0 if any_units else checks.LEAST_MEDIAN[role]

        def is_plausible(choice: Choice, least: float = least) -> bool:
            values = roles.table[choice.column]
            if choice.column.lower() in SIZES or values.dtype.kind not in "iuf":
                return True
            is_setting = choice.unit > 1 and values.nunique() == 1  # as Optuna calls a setting m "params_m"
            return not is_setting and bool(values.median() * choice.unit >= least)

        found = roles.find(role, is_plausible)
        if found and (not found.is_weak or has_numbers(roles.table[found.column])):
            chosen[role] = found
    if len(chosen) == 1 and "flops" not in chosen:  # a lone n is the user's own amount
        chosen = {role: choice for role, choice in chosen.items() if not choice.is_weak}
    sizes = {role: numbers(roles.table, choice.column, is_count=True) * choice.unit for role, choice in chosen.items()}
    if any_units:
        return chosen, sizes
    if len(sizes) == len(SIZES) and _is_doubted(sizes):
        for role in SIZES[::-1]:  # one weak name may be something else, as d is a width
            others = {other: values for other, values in sizes.items() if other != role}
            can_only_be_flops = role == "flops" and (sizes[role] > SURELY_FLOPS).any()
            if chosen[role].is_weak and not can_only_be_flops and not _is_doubted(others):
                sizes = others
                break
    chosen = {role: chosen[role] for role in sizes}
    if sizes.keys() == {"params", "tokens"} and "tokens" not in roles.given:
        _refuse_size_of_data(roles, chosen["tokens"].column, sizes)
    absent = [role for role in SIZES if role not in sizes]
    if sizes and {"params", "tokens"} & set(absent) and not roles.given.keys() & absent:
        refuse = _refuse_factors_of_flops if "flops" in sizes else _refuse_second_amount
        refuse(roles, sizes, absent, _unnamed(roles, chosen))
    return chosen, sizes


def completed(sizes: Sizes) -> dict[str, Array]:
    """All three sizes, if two are known. Blanks are filled at the table's own FLOPs for each parameter and token."""
    if len(sizes) < 2:
        return dict(sizes)
    params, tokens, flops = (sizes.get(role, np.nan) for role in SIZES)
    with np.errstate(all="ignore"):
        known = np.ravel(np.divide(flops, params * tokens))
        rate = np.median(known[known > 0]) if (known > 0).any() else FLOPS_PER_PARAMETER_AND_TOKEN
        implied = np.divide(flops, rate * tokens), np.divide(flops, rate * params), rate * params * tokens
    given = params, tokens, flops
    return {role: np.where(np.isnan(own), other, own) for role, own, other in zip(SIZES, given, implied, strict=True)}


def refuse_doubt(sizes: Sizes, loss: Array | None, reading: Reading) -> None:
    """Refuse counts that seem to be in millions, billions or the like, and show how to state their unit."""
    if (doubt := checks.doubt_sizes(sizes, reading.derived, reading.stated, loss)) is None:
        return
    units = {}
    for role, factor in doubt.factors.items():
        column, _, named_unit = reading.roles[role].partition(" or ")[0].partition(" × ")
        thousands = round(np.log(factor * float(named_unit or 1)) / np.log(1000))
        units[role] = column, thousands
    origins = " and ".join(f"{role} = {reading.roles[role]}" for role in units)
    remedies = {role: f"{name}*1e{3 * power}" for role, (name, power) in units.items() if power > 0}
    stating = f", or state the unit, as in {how_to_name_all(remedies)}" if remedies else ""
    role, (column, _) = next(iter(units.items()))
    raise InputError(
        f"{reading.source}: with {origins}, {doubt.reason}. "
        f"If the counts are right as they stand, say {how_to_name(role, f'{column}*1')}. "
        f"Give every count in full if they are not{stating}. "
        f"If the column is something else, say --column {role}=none."
    )


def _is_doubted(sizes: Sizes) -> bool:
    return checks.doubt_sizes(completed(sizes), set(SIZES) - sizes.keys(), ()) is not None


def _unnamed(roles: Roles, chosen: dict[str, Choice]) -> dict[str, Array]:
    """The columns of numbers that may hold a size under some other name."""
    taken = {choice.column for choice in chosen.values()} | {*roles.could_be("loss"), *roles.could_be("flops")}
    names = [name for name in roles.free if name not in taken and not is_named(name, _LABELS)]
    return {name: numbers(roles.table, name) for name in names if roles.table[name].dtype.kind in "iuf"}


def _refuse_size_of_data(roles: Roles, column: str, sizes: Sizes) -> None:
    """Refuse a data set's size as the tokens trained on, where runs of one model on it differ in length."""
    for name in roles.could_be("step") if is_named(column, ".*data(set)? size.*") else ():
        if (roles.table[name].groupby([sizes["params"], sizes["tokens"]]).nunique() > 1).mean() > 0.5:
            raise InputError(
                f"{roles.source}: runs with the same {column!r} differ in {name!r}, so it may not be the tokens that "
                f"they trained on. Add a column of tokens, or if it is one, say {how_to_name('tokens', column)}."
            )


def _refuse_second_amount(roles: Roles, sizes: Sizes, absent: list[str], others: Mapping[str, Array]) -> None:
    """Refuse to go by one size alone where another column has the values of the other, or varies widely within it."""
    ((role, known),) = sizes.items()
    for name, values in others.items():
        if (values > 0).all() and np.ptp(values) > 0:
            within = pd.Series(values).groupby(known)
            if (within.max() >= 3 * within.min()).mean() > 0.5 or not _is_doubted({role: known, absent[0]: values}):
                raise InputError(
                    f"{roles.source} has no {absent[0]} column by name, but its runs also differ in {name!r}. If that "
                    f"is the one, say {how_to_name(absent[0], name)}. To go by {role} alone, say --x {role}."
                )


def _refuse_factors_of_flops(roles: Roles, sizes: Sizes, absent: list[str], others: Mapping[str, Array]) -> None:
    """Refuse to do without a size, or to derive it, where a column of another name seems to hold it."""
    with np.errstate(all="ignore"):
        product = sizes["flops"] / FLOPS_PER_PARAMETER_AND_TOKEN / sizes.get("params", sizes.get("tokens", 1))
    if (found := checks.unnamed_factors(product, others, len(absent))) is None:
        return
    names, proportion = found
    if len(absent) == 1:
        # Steps are in proportion to tokens too, but are far fewer. A column that equals the derived one is harmless.
        thousands = np.log(proportion) / np.log(1000)
        is_alike = abs(thousands) < 0.5 or names[0] in roles.could_be(absent[0])
        if not is_alike or abs(thousands - round(thousands)) < 0.002:
            return
    raise InputError(
        f"{roles.source} has no {' or '.join(absent)} column by name, but its flops are in step with "
        f"{' × '.join(map(str, names))}. Say which is which, as in {how_to_name(absent[0], names[0])}, "
        f"or do without by --column {absent[0]}=none."
    )
