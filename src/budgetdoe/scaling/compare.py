"""Forms of scaling law on one sweep, compared by their evidence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.scaling import tables
from budgetdoe.scaling.fitting import fit_table
from budgetdoe.scaling.laws import LAWS, Law, as_law
from budgetdoe.scaling.options import Options
from budgetdoe.selection.comparison import PRIOR_SCALES, Comparison, cheapest, named, tabulate

FEWEST_RUNS = 4


def compare_laws(
    runs: Any,
    laws: Sequence[str | Law] | Mapping[str, str | Law] | None = None,
    *,
    cheap: float = 0.5,
    columns: Mapping[str, str] | None = None,
) -> Comparison:
    """The evidence of each law for the finished runs, and for the dearer runs given the `cheap` share of them.

    The second measures extrapolation, which is what a law is for. Each law is fitted as by `fit`, misfit included, so
    the evidence is a Laplace approximation.

    Args:
        runs: As for `fit`.
        laws: Names or `Law` objects. By default, every built-in law that suits the runs.
        cheap: The share of the runs to condition on.
        columns: As for `fit`.

    Returns:
        A `Comparison`.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> comparison = bd.scaling.compare_laws(runs, ["line", "chinchilla"])
        >>> comparison.best
        'chinchilla'
    """
    chosen = None if laws is None else {name: as_law(law) for name, law in named(laws).items()}
    table, _, usual = Options(next(iter((chosen or {}).values()), None)).read(runs, columns)
    done = tables.finished(table)
    if done.sum() < FEWEST_RUNS:
        raise InputError(f"{done.sum()} runs have a loss, and comparing laws needs {FEWEST_RUNS}. Add finished runs.")
    given = cheapest(tables.read(table, ["flops"], done)["flops"], cheap)
    table = table[done]
    if chosen is None:
        known = {*usual.columns, "flops"}
        chosen = {name: law for name, law in LAWS.items() if set(law.columns) <= known}
        if usual.law is not LAWS["perplexity"]:
            chosen.pop("perplexity", None)
    rows = []
    for name, law in chosen.items():
        for scale in PRIOR_SCALES:
            options = Options(law, prior_scale=scale)
            whole, early = np.array([fit_table(part, options).log_evidence for part in (table, table[given])])
            rows.append((name, scale, law.prior()[1].shape[1], whole, whole - early))
    return tabulate(rows, given)
