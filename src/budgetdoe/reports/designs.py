"""The report on a design."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from budgetdoe.analysis.diagnostics import diagnose
from budgetdoe.analysis.sheet import run_sheet
from budgetdoe.columns.reading import counted
from budgetdoe.errors import InputError
from budgetdoe.inputs import abridged, number
from budgetdoe.plots import designs
from budgetdoe.plots.factors import factors, is_numeric, region_of
from budgetdoe.problem.design import Design, as_design, condensed
from budgetdoe.problem.labels import unnumbered
from budgetdoe.reports.page import MAX_ROWS, Report, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from budgetdoe.analysis.estimates import Estimates
    from budgetdoe.problem.declaration import Problem

# What each criterion is for, in everyday words. Any other is described by its `meaning`.
AIMS = {
    "DOptimal": "estimate the model's effects together as precisely as possible",
    "AOptimal": "estimate the model's effects with the smallest variance on average",
    "IOptimal": "predict the result with the smallest variance on average",
    "GOptimal": "predict the result as well as possible where that is hardest",
    "EOptimal": "estimate the least certain combination of the effects as precisely as possible",
    "COptimal": "estimate one chosen quantity as precisely as possible",
}
# What each constraint limits, likewise, if the user has not named it.
LIMITS = {
    "MaxLevels": "different levels used",
    "MaxRepeats": "repeats of one setting",
    "MinDistance": "distance between the nearest runs",
    "MinEfficiency": "efficiency for a second aim",
    "Quota": "quota",
    "Required": "runs at each required setting",
}
# How to read a parameter's name, by the mark in it.
NOTATION = {
    "**2": "x**2 is the curve in x",
    ":": "a:b is how the effect of a depends on b",
    "[T.": "f[T.b] is level b of f against its first level",
}
SENSES = {"<=": "at most", ">=": "at least", "==": "exactly"}
LISTED_LEVELS = 8  # of a factor, beyond which only its range is given


def of_design(
    design: Design, *, sheet: pd.DataFrame | None = None, estimates: Estimates | None = None, effect: float = 1.0
) -> Report:
    """Describe a design: what was asked, the runs, how good they are, and the sheet to work from.

    Args:
        design: From `solve` or `evaluate`.
        sheet: From `run_sheet`, so that the page shows the same order as your own copy. By default one is drawn up.
        estimates: From `estimate`, if the design follows an earlier batch.
        effect: The size of a coded effect that matters, for which power is given.

    Returns:
        A `Report`, for `save`.

    Examples:
        >>> design = bd.solve(bd.Problem(bd.grid(x=[-1, 0, 1]), "x", constraints=[bd.RunCount(4)]))
        >>> bd.reports.of_design(design).title
        'A design of 4 runs'
    """
    is_whole = not (as_design(design).counts % 1).any()
    if sheet is None and is_whole and design.counts.sum() <= MAX_ROWS:
        sheet = run_sheet(design)
    if sheet is None:
        work = Table("The runs", design.runs, "Each row is a setting, with the number of its runs in the last column.")
    else:
        note = "Make the runs in this order, and write each result in the blank column."
        if not all(sheet[name].isin(design.runs[name]).all() for name in factors(design) if name in sheet):
            note += " These settings are rounded, and the figures above are for the exact ones."
        work = Table("Run sheet", sheet, note)
    answer = list(_answer(design, is_whole))
    if estimates:
        note = f"From {counted(estimates.runs, 'run')}, with {100 * estimates.level:g}% intervals."
        answer.append(Table("The estimates so far", estimates.terms.rename_axis("parameter").reset_index(), note))
    diagnostics = diagnose(design, effects=number(effect, "effect", above=0), coded=True, criteria=())
    return Report(
        f"A design of {_runs(design)}",
        list(_question(design)),
        answer,
        list(_certainty(design, diagnostics.terms, effect)),
        dict(_figures(design, has_aliases=bool(diagnostics.aliases.size))),
        [work],
    )


def _runs(design: Design) -> str:
    total = f"{design.counts.sum():,.6g}"
    return "1 run" if total == "1" else f"{total} runs"


def _question(design: Design) -> Iterator[str | Table]:
    problem = design.problem
    criterion = problem.resolved.criterion
    aim = AIMS.get(type(criterion).__name__, f"give the best {criterion.meaning}")
    if (terms := getattr(criterion, "terms", None)) is not None:
        named = [term if isinstance(term, str) else problem.parameters[term] for term in np.array(terms, object).flat]
        aim += f", counting only {abridged(named, LISTED_LEVELS)}"
    yield f"Which runs, within the limits, {aim}?"
    yield f"The model has {counted(len(problem.parameters), 'parameter')}: {abridged(problem.parameters, 20)}."
    if problem.completed is not None and len(problem.completed):
        yield f"The design builds on {counted(len(problem.completed), 'completed run')}."
    names = factors(design)
    yield Table("What can be varied", pd.DataFrame({"factor": names, "values": [_values(design, n) for n in names]}))


def _values(design: Design, name: str) -> str:
    region, values = region_of(design), design.problem.table[name].drop_duplicates()
    if region and name not in region.levels:
        place = region.names.index(name)
        return f"any from {region.lower[place]:g} to {region.upper[place]:g}"
    if not is_numeric(values):
        return abridged(list(map(str, values)), LISTED_LEVELS)
    if len(values) > LISTED_LEVELS:
        return f"{len(values):,} from {values.min():g} to {values.max():g}"
    return ", ".join(f"{value:g}" for value in sorted(values))


def _answer(design: Design, is_whole: bool) -> Iterator[str | Table]:
    yield f"Make {_runs(design)} at {counted(len(design.runs), 'setting')}, as listed below."
    if not is_whole:
        yield "The counts are fractions, so read them as each setting's share of the effort."
    if design.usage:
        rows = [
            (_limit_name(design, name), f"{SENSES[use.sense]} {use.limit:.6g}", f"{use.used:.6g}")
            for name, use in condensed(design.usage).items()
        ]
        yield Table("The limits", pd.DataFrame(rows, columns=["limit", "allowed", "used"]))


def _limit_name(design: Design, name: str) -> str:
    if unnumbered(name) not in LIMITS:
        return name
    where = getattr(design.problem.constraint_set.sources.get(name), "where", None)
    return LIMITS[unnumbered(name)] + (f" where {where}" if isinstance(where, str) else "")


def _certainty(design: Design, terms: pd.DataFrame, effect: float) -> Iterator[str | Table]:
    if design.violations:
        yield f"These runs break the limits: {', '.join(design.violations)}."
    else:
        percent = math.floor(design.efficiency_bound * 1000) / 10  # rounded down, as it is a guarantee
        yield (
            f"These runs are at least {percent:g}% as efficient as the best of {design.scope}. That is a computed "
            "guarantee, and the true figure may be higher. For scale, runs that were 50% efficient would all have to "
            "be made twice to match the best."
        )
    yield (
        f"All of this assumes that the model is right, with {_noise(design.problem)}. To compare with other designs, "
        f"the {design.problem.resolved.criterion.meaning} is {design.value:.6g}."
    )
    shown = pd.DataFrame({"parameter": terms.index, "standard error": terms["standard_error"].map("{:.3g}".format)})
    note = "The standard error is the typical error to expect in an estimate."
    if "coded_error" in terms and terms["power"].notna().any():
        shown["power"] = terms["power"].map("{:.0%}".format, na_action="ignore")
        note += (
            f" Power is the chance that a test at the 5% level detects an effect of {effect:g}, with each factor"
            " scaled to run from −1 to 1."
        )
    if keys := [key for mark, key in NOTATION.items() if any(mark in name for name in terms.index)]:
        note += f" In the names, {'; '.join(keys)}."
    yield Table("The precision to expect", shown.replace("inf", "not estimated"), note)


def _noise(problem: Problem) -> str:
    """Standard errors and power scale with the noise, so its size is given wherever it is one number."""
    regressors = problem.regressors
    is_plain = regressors.linear and problem.noise_covariance is None and np.all(regressors.noise_sd == 1)
    if is_plain and regressors.gradient.shape[2] == 1 and isinstance(problem.noise_sd, Real):
        return f"a typical error of {problem.noise_sd:g} in one run's result"
    return "the noise and any guesses of its parameters as they were declared"


def _figures(design: Design, *, has_aliases: bool) -> Iterator[tuple[str, Figure]]:
    yield "The settings to run, each with its number of runs.", designs.design(design)
    if not design.problem.regressors.only_information:
        caption = "How well the result will be predicted, from the easiest settings on the left to the hardest."
        with suppress(InputError):  # a region can be too thin to have a volume to measure
            yield caption, designs.fraction_of_space(design)
    if has_aliases:
        caption = "How far an effect that the model leaves out would distort each estimate. White means not at all."
        yield caption, designs.aliases(design)
