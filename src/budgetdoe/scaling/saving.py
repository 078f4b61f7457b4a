"""A fit as plain data, and back. The runs and the options are kept, and loading fits them again."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.columns import Reading
from budgetdoe.errors import InputError
from budgetdoe.scaling import tables
from budgetdoe.scaling.fitting import fit_read
from budgetdoe.scaling.forecast import Fit
from budgetdoe.scaling.laws import Law, as_law, expression_law
from budgetdoe.scaling.options import Options
from budgetdoe.scaling.outcomes import Outcomes

MODEL_VERSION = 3  # raise it with any change to the laws, the priors or the misfit: those alter saved fits' forecasts
PAIRED = ("fixed", "metrics")  # the options that are pairs of a name and a number
REFITTED = (
    "This fit was saved by an earlier release, whose intervals were too narrow far from the runs. Its runs have been "
    "fitted again, so its forecasts differ from those that it gave then."
)


def to_dict(fitted: Fit | Outcomes) -> dict[str, Any]:
    """Lists, numbers and text, which `json` or `files.write_json(..., kind="fit")` can write.

    Args:
        fitted: From `fit`.

    Returns:
        A dictionary, for `from_dict`.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> sorted(bd.scaling.to_dict(bd.scaling.fit(runs)))
        ['law', 'model_version', 'options', 'parameters', 'reading', 'runs']
    """
    options = {each.name: getattr(fitted.options, each.name) for each in fields(Options)}
    law = options.pop("law")
    table = fitted.law.runs(fitted.table, tables.TRUNK, "loss", *fitted.options.outcomes).astype(object)
    return {
        "model_version": MODEL_VERSION,
        "law": law and {"name": law.name, "formula": law.formula, "guess": law.guess, "fixed": dict(law.fixed)},
        "options": options | {name: dict(options[name]) for name in PAIRED},
        "reading": fitted.reading and fitted.reading.record(),
        "parameters": fitted.parameters if isinstance(fitted, Fit) else None,
        "runs": table.where(table.notna(), None).mask(table == np.inf, "inf").to_dict("list"),  # JSON has no infinity
    }


def from_dict(data: Mapping[str, Any]) -> Any:
    """The fit that `to_dict` described. If this release forecasts differently, it warns, and says so in `notes`.

    Args:
        data: From `to_dict` or `files.read_json`.

    Returns:
        A `Fit`, or `Outcomes`.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> fitted = bd.scaling.fit(runs)
        >>> bd.scaling.from_dict(bd.scaling.to_dict(fitted)).parameters == fitted.parameters
        True
    """
    version = data.get("model_version") if isinstance(data, Mapping) else None
    if version not in range(1, MODEL_VERSION + 1):
        raise InputError(
            f"the fit has model version {version}, and this release reads up to {MODEL_VERSION}. "
            "Upgrade budgetdoe, or fit the runs again."
        )
    try:
        law = data["law"] and _law(data["law"])
        saved: dict[str, Any] = _options_of_version_1(data, law) if version == 1 else dict(data["options"])
        saved |= {name: list(saved[name].items()) for name in PAIRED if name in saved}
        saved = {name: tuple(each) if isinstance(each, list) else each for name, each in saved.items()}
        options = Options(law, **saved)
        table = tables.as_table(pd.DataFrame(data["runs"]), "the saved runs")
        table = table.assign(
            **{name: tables.numbers(table, name) for name in ("loss", *options.outcomes) if name in table}
        )
        if "status" in table:  # which alone told version 1's infinite losses from its blanks
            table.loc[table["loss"].isna() & (table["status"] == "diverged"), "loss"] = np.inf
        fitted = fit_read(table, options, Reading.of(data["reading"]) if data.get("reading") else None)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, AssertionError) as error:
        raise InputError(f"the saved fit is damaged ({error!r:.100}). Fit the runs again.") from None
    if version == MODEL_VERSION or options.method == "huber":
        return fitted
    warnings.warn(REFITTED, stacklevel=2)
    return replace(fitted, notes=(REFITTED, *fitted.notes)) if isinstance(fitted, Fit) else fitted


def _law(described: Mapping[str, Any]) -> Law:
    law = expression_law(described["formula"], described["guess"]) if described["guess"] else as_law(described["name"])
    return law.fix(**described["fixed"])


def _options_of_version_1(data: Mapping[str, Any], law: Law) -> dict[str, Any]:
    """It kept its priors in place of `prior_scale`, which is how much wider the narrowest is than the law's own."""
    state = data["state"]
    if data["method"] == "huber":
        return {"method": "huber", "resamples": state["resamples"], "seed": state["seed"]}
    for belief in law.families[0].beliefs[: len(law.parameters) if law.guess else 1]:  # those that have not changed
        row = law.row(belief.weights)
        if (usual := np.linalg.norm(row @ law.prior()[1])) > 0:
            widths = [np.linalg.norm(row[: len(each["root"])] @ each["root"]) for each in state["branches"]]
            return {"prior_scale": float(f"{min(widths) / usual:.2g}")}
    return {}
