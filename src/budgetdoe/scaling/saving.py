"""A fit as plain data, and back. The posterior itself is kept, so nothing is fitted again on loading."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.scaling import tables
from budgetdoe.scaling.averaging import Averaged, Branch, Linearised
from budgetdoe.scaling.forecast import Fit
from budgetdoe.scaling.huber import Bootstrap
from budgetdoe.scaling.laws import as_law, expression_law
from budgetdoe.scaling.misfit import Basis, Sites

MODEL_VERSION = 1  # a change to the laws or the misfit would alter saved fits' forecasts: raise it, and migrate them


def to_dict(fitted: Fit) -> dict[str, Any]:
    """Lists, numbers and text, which `json` or `files.write_json(..., kind="fit")` can write."""
    belief, law = fitted.belief, fitted.law
    if isinstance(belief, Averaged):
        branches = [each.linear._asdict() | {"sizes": each.sizes, "weights": each.weights} for each in belief.branches]
        state = _lists(belief.basis.anchors._asdict() | {"mixing": belief.basis.mixing})
        state["branches"] = [_lists(branch) for branch in branches]
    else:
        state = _lists({"mode": belief.mode, "resamples": belief.resamples, "seed": belief.seed})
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
        "state": state | _lists({"spread": fitted.spread}),
    }


def _lists(arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in arrays.items()}


def _arrays(lists: Mapping[str, Any], *names: str) -> list[Array]:
    return [np.array(lists[name], dtype=float) for name in names]


def from_dict(data: Mapping[str, Any]) -> Fit:
    """The fit that `to_dict` described."""
    version = data.get("model_version") if isinstance(data, Mapping) else None
    if version != MODEL_VERSION:
        raise InputError(f"the fit has model version {version}, and this release reads {MODEL_VERSION}. Fit it again.")
    try:
        described, table = data["law"], tables.as_table(pd.DataFrame(data["runs"]), "the saved runs")
        law = expression_law(described["formula"], described["guess"]) if described["guess"] else described["name"]
        law = as_law(law).fix(**described["fixed"])
        state = data["state"]
        belief: Averaged | Bootstrap
        if data["method"] == "bayes":
            basis = Basis(Sites(*_arrays(state, *Sites._fields)), *_arrays(state, "mixing"))
            branches = (
                Branch(Linearised(*_arrays(each, *Linearised._fields)), *_arrays(each, "sizes", "weights"))
                for each in state["branches"]
            )
            belief = Averaged(law, basis, tuple(branches))
        else:
            (mode,) = _arrays(state, "mode")
            belief = Bootstrap(law, *tables.results(table, law.columns), mode, state["resamples"], state["seed"])
        (spread,) = _arrays(state, "spread")
        fitted = Fit(belief, table, spread, tuple(data["notes"]), data["log_evidence"], data["objective"])
        fitted.predict(table[table["status"] == "used"].head(1))
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"the saved fit is damaged ({error!r:.100}). Fit the runs again.") from None
    return fitted
