"""A fit as plain data, and back. The posterior itself is kept, so nothing is fitted again on loading."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.scaling import tables
from budgetdoe.scaling.averaging import Averaged, Linearised
from budgetdoe.scaling.forecast import Fit
from budgetdoe.scaling.huber import Bootstrap
from budgetdoe.scaling.laws import as_law, expression_law
from budgetdoe.scaling.misfit import Basis, Sites

MODEL_VERSION = 1  # raise it with any change to the laws or the misfit, which would alter a saved fit's forecasts


def to_dict(fitted: Fit) -> dict[str, Any]:
    """Lists, numbers and text, which `json` or `files.write_json(..., kind="fit")` can write."""
    belief, law = fitted.belief, fitted.law
    if isinstance(belief, Averaged):
        arrays = belief.linear._asdict() | belief.basis.anchors._asdict()
        arrays |= {"mixing": belief.basis.mixing, "sizes": belief.sizes, "weights": belief.weights}
    else:
        arrays = {"mode": belief.mode, "resamples": belief.resamples, "seed": belief.seed}
    kept = dict.fromkeys([*tables.SETTINGS, *law.columns, "trunk", "loss", "status", "weight"])
    table = fitted.table.filter(list(kept)).astype(object)
    return {
        "model_version": MODEL_VERSION,
        "law": {"name": law.name, "formula": law.formula, "guess": law.guess, "fixed": dict(law.fixed)},
        "method": fitted.method,
        "parameters": fitted.parameters,
        "notes": list(fitted.notes),
        "log_evidence": fitted.log_evidence,
        "objective": fitted.objective,
        "runs": table.where(table.notna(), None).to_dict("list"),
        "state": {name: np.asarray(value).tolist() for name, value in (arrays | {"spread": fitted.spread}).items()},
    }


def from_dict(data: Mapping[str, Any]) -> Fit:
    """The fit that `to_dict` described."""
    version = data.get("model_version") if isinstance(data, Mapping) else None
    if version != MODEL_VERSION:
        raise InputError(f"the fit has model version {version}, and this release reads {MODEL_VERSION}. Fit it again.")
    try:
        described, table = data["law"], tables.as_table(pd.DataFrame(data["runs"]), "the saved runs")
        law = expression_law(described["formula"], described["guess"]) if described["guess"] else described["name"]
        law = as_law(law).fix(**described["fixed"])
        state = {name: np.array(value, dtype=float) for name, value in data["state"].items()}
        belief: Averaged | Bootstrap
        if data["method"] == "bayes":
            basis = Basis(Sites(*(state[name] for name in Sites._fields)), state["mixing"])
            linear = Linearised(*(state[name] for name in Linearised._fields))
            belief = Averaged(law, linear, basis, state["sizes"], state["weights"])
        else:
            resampling = data["state"]["resamples"], data["state"]["seed"]
            belief = Bootstrap(law, *tables.results(table, law.columns), state["mode"], *resampling)
        fitted = Fit(belief, table, state["spread"], tuple(data["notes"]), data["log_evidence"], data["objective"])
        fitted.predict(table[table["status"] == "used"].head(1))
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"the saved fit is damaged ({error!r:.100}). Fit the runs again.") from None
    return fitted
