"""Whether the losses of finished runs behave as those of one scaling law do."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from budgetdoe.columns import checks, trends
from budgetdoe.columns.names import how_to_name, is_named
from budgetdoe.columns.progress import LEARNING_RATE
from budgetdoe.columns.reading import FINAL, Reading
from budgetdoe.columns.roles import SIZES
from budgetdoe.columns.values import numbers
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array


def check_losses(runs: pd.DataFrame, reading: Reading, *, keep: Collection[str], any_units: bool) -> Reading:
    """Refuse an accuracy, and what may be a perplexity. The reading gains a warning for each lesser doubt."""
    sizes = {role: runs[role].to_numpy() for role in SIZES if role in runs}
    amounts = trends.amounts_of(sizes)
    if any_units:  # the user's own amount is the first column to keep
        amounts += [numbers(runs, name) for name in runs.filter(list(keep)[:1]).select_dtypes("number")]
    if not amounts:
        return reading
    loss = runs["loss"].to_numpy()
    origin = reading.roles["loss"]
    as_it_is = how_to_name("loss", f"{origin.removeprefix(FINAL)}*1")
    warnings = []
    if "loss" not in reading.stated and trends.rises_with_scale(loss, amounts):
        rising = (
            f"The loss ({origin}) rises with scale, as an accuracy does. Forecast an accuracy with --metric NAME (in "
            f"Python, metric=), under a name other than loss. If it is a loss, say {as_it_is}."
        )
        if not any_units:
            raise InputError(f"{reading.source}: {rising}")
        warnings.append(rising)
    is_settled = any_units or "loss" in (*keep, *reading.stated) or "log(" in origin
    is_perplexity = checks.perplexity_verdict(loss, sizes) if "flops" in sizes and not is_settled else False
    if is_perplexity is None:
        raise InputError(
            f"{reading.source}: The loss ({origin}) is high and falls steeply, as a perplexity does. If it is one, "
            'name the column perplexity, or give --law perplexity (in Python, law="perplexity"). '
            f"If it is not, say {as_it_is}."
        )
    if is_perplexity:
        warnings.append("The losses are taken to be perplexities, being as high and as steep.")
    for name, gap in trends.pooled_groups(loss, amounts, runs.filter(reading.ignored)):
        warnings.append(
            f"The runs are pooled over {name!r}, although its groups differ in loss by {np.expm1(gap):.1%}. "
            f'Fit them apart with --by "{name}" (in Python, by="{name}").'
        )
    for name in (name for name in reading.ignored if is_named(name, LEARNING_RATE) and _is_swept(runs, name, sizes)):
        warnings.append(
            f"Runs of one size and length differ in {name!r}, and the fit takes that for noise. "
            f'To fit its best value, give --tune "{name}" (in Python, tune="{name}").'
        )
    return replace(reading, warnings=tuple(warnings), is_perplexity=is_perplexity)


def _is_swept(runs: pd.DataFrame, name: str, sizes: Mapping[str, Array]) -> bool:
    """Whether a column takes three values or more at one scale, which is enough to seek its best."""
    return bool(sizes) and name in runs and runs[name].groupby(list(sizes.values())).nunique().max() >= 3
