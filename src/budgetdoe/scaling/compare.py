"""Forms of scaling law on one sweep, compared by their evidence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.scaling import tables
from budgetdoe.scaling.fitting import fit
from budgetdoe.scaling.laws import LAWS, Law, as_law
from budgetdoe.selection.comparison import PRIOR_SCALES, Comparison, cheapest, named, tabulate

FEWEST_RUNS = 4


def compare_laws(
    runs: Any, laws: Sequence[str | Law] | Mapping[str, str | Law] | None = None, *, cheap: float = 0.5
) -> Comparison:
    """The evidence of each law for the finished runs, and for the dearer runs given the `cheap` share of them.

    The second measures extrapolation, which is what a law is for. Each law is fitted as by `fit`, misfit included,
    so the evidence is a Laplace approximation. By default, every built-in law that suits the runs is compared.
    """
    table = tables.as_table(runs, "runs")
    done = tables.finished(table)
    if done.sum() < FEWEST_RUNS:
        raise InputError(f"{done.sum()} runs have a loss, and comparing laws needs {FEWEST_RUNS}. Add finished runs.")
    given = cheapest(tables.read(table, ["flops"], done)["flops"], cheap)
    table = table[done]
    if laws is None:
        usual = fit(table).law
        allowed = [law for law in LAWS.values() if set(law.columns) <= {*usual.columns, "flops"}]
        laws = [law for law in allowed if law.name != "perplexity" or usual.name == "perplexity"]
    rows = []
    for name, choice in named(laws).items():
        law = as_law(choice)
        for scale in PRIOR_SCALES:
            whole, early = np.array([fit(part, law, prior_scale=scale).log_evidence for part in (table, table[given])])
            rows.append((name, scale, law.prior()[1].shape[1], whole, whole - early))
    return tabulate(rows, given)
