"""Rival models of one response, by evidence, by evidence given the cheap runs, and under other priors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, abridged, column, finite, number
from budgetdoe.posterior import Span
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.responses import as_response
from budgetdoe.selection.evidence import log_evidence, model_probabilities
from budgetdoe.selection.linear import magnitude
from budgetdoe.selection.outliers import outliers

PRIOR_SCALES = (1 / 3, 1.0, 3.0, 10.0)
CLOSE = 3.0  # a Bayes factor below this decides nothing
MEASURES = {"log_evidence": "evidence", "conditional": "evidence given the cheap runs"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Models weighed by their evidence, from `compare` or `scaling.compare_laws`.

    Attributes:
        sensitivity: A row for each `model` and `prior_scale`, with its number of `parameters`, its `log_evidence` and
            `conditional`. The last is the log evidence of the other runs given the cheap ones, and is absent if
            there are none.
        runs: The number of runs that were used.
        cheap: How many of them are cheap.
        left_out: The response of each run that no model comes near, by its row, counted from 1.

    Examples:
        >>> table = {"x": [1, 2, 3, 4, 5, 6], "y": [1.1, 3.9, 9.2, 15.8, 25.1, 36.0]}
        >>> result = bd.selection.compare(table, "y", ["x", "x + x**2"])
        >>> result.best, result.measures, result.summary()["runs"]
        ('x + x**2', ['log_evidence'], 6)
        >>> result.table[["model", "probability"]].round(3)
              model  probability
        0  x + x**2        0.987
        1         x        0.013
        >>> result.by_prior("log_evidence").loc["x"].round(1).tolist()
        [-0.6, -4.3, -3.7, -2.6]
        >>> print(result.verdicts[0])
        By evidence, 'x + x**2' leads 'x' by a factor of 77.1. It wins at every prior width.
    """

    sensitivity: pd.DataFrame
    runs: int
    cheap: int
    left_out: dict[int, float] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """The models under the usual prior, best first, with the probability that each measure gives them."""
        table = self.sensitivity[self.sensitivity["prior_scale"] == 1].drop(columns="prior_scale")
        table.insert(3, "probability", model_probabilities(table["log_evidence"]))
        if self.cheap:
            table["conditional_probability"] = model_probabilities(table["conditional"])
        return table.sort_values("log_evidence", ascending=False, kind="stable", ignore_index=True)

    @property
    def best(self) -> str:
        """The name of the model with the largest evidence."""
        return str(self.table["model"].iloc[0])

    @property
    def measures(self) -> list[str]:
        """The measures that there are: "log_evidence" and, if some runs are cheap, "conditional"."""
        return [name for name in MEASURES if name in self.sensitivity]

    def by_prior(self, measure: str) -> pd.DataFrame:
        """How the comparison depends on the prior's width.

        Args:
            measure: One of `measures`.

        Returns:
            Each model's log Bayes factor against the best, with a row for each model and a column for each prior scale.
        """
        values = self.sensitivity.pivot(index="model", columns="prior_scale", values=measure).loc[self.table["model"]]
        return values - values.max()

    @property
    def verdicts(self) -> list[str]:
        """For each measure: the winner, by how much, and whether the prior decided."""
        lines = []
        for measure in self.measures:
            factors = self.by_prior(measure)
            (first, _), (second, gap) = factors[1.0].nlargest(2).items()
            ratio = f"{np.exp(-gap):.3g}" if gap > -14 else "over a million"
            close = ", which is too close to call" if -gap < np.log(CLOSE) else ""
            winners = factors.idxmax().rename("×{:.2g}".format)
            wins = winners.groupby(winners)
            others = [f"{name!r} wins at {'/'.join(at.index)}" for name, at in wins if name != first]
            prior = f"The prior's width matters: {', '.join(others)}" if others else "It wins at every prior width"
            lines.append(f"By {MEASURES[measure]}, {first!r} leads {second!r} by a factor of {ratio}{close}. {prior}.")
        return lines

    def summary(self) -> dict[str, Any]:
        """Everything about the comparison, for `files.write_json`.

        Returns:
            A dictionary of the attributes, `best`, `verdicts` and, as `models`, the `table`.
        """
        counts = {"best": self.best, "runs": self.runs, "cheap": self.cheap, "left_out": self.left_out}
        return {**counts, "models": self.table, "sensitivity": self.sensitivity, "verdicts": self.verdicts}

    def __repr__(self) -> str:
        cheap = f", {self.cheap} of them cheap" if self.cheap else ""
        parts = [f"{len(self.table)} models on {self.runs} runs{cheap}."]
        if self.left_out:
            listed = [f"row {row} ({value:g})" for row, value in self.left_out.items()]
            parts[0] += f"\nLeft out, as no model comes near their response ({len(listed)}): {abridged(listed, 8)}."
        parts.append(self.table.to_string(index=False, float_format="{:.3f}".format))
        for measure in self.measures:
            factors = self.by_prior(measure).rename(columns="×{:.2g}".format).rename_axis(index=None, columns=None)
            title = f"Log Bayes factor against the best, by {MEASURES[measure]}, as the prior widens:"
            parts.append(f"{title}\n{factors.to_string(float_format='{:.1f}'.format)}")
        return "\n\n".join([*parts, "\n".join(self.verdicts)])


def compare(
    table: Any, response: str, models: Sequence[Any] | Mapping[str, Any], *, cost: str | None = None, cheap: float = 0.5
) -> Comparison:
    """Compare linear models of `response`, a column or an expression such as "log(loss)", under unknown noise.

    Rows without a response are left out, and so are gross outliers under every model, such as runs that diverged. The
    prior expects a model's terms together to account for the variance of the response. It is the same for any two
    models with the same span, so neither units nor the way a formula is written affect the result.

    Args:
        table: The runs.
        response: A column, or an expression.
        models: Each is a formula, a list of columns, or a function from the table to its regressors.
        cost: The column that decides which runs are cheap. Without it there is no conditional evidence.
        cheap: The share of the runs to condition on.

    Returns:
        A `Comparison`.

    Examples:
        >>> table = {"x": [1, 2, 3, 4, 5, 6], "y": [1.1, 3.9, 9.2, 15.8, 25.1, 36.0]}
        >>> bd.selection.compare(table, "y", ["x", "x + x**2"]).best
        'x + x**2'
    """
    rivals = named(models)
    table = _as_table(table)
    outcome = Expression(f"`{response}`" if response in table else response)
    table = table[np.logical_and.reduce([column(table, name).notna() for name in outcome.names] or [False])]
    values = outcome.evaluate(table)
    sound = ~np.isin(values, [-np.inf, np.inf])
    y = finite(values[sound], response)
    if len(y) < 3 or not np.ptp(y):
        raise InputError(f"{response} must vary over at least 3 runs for models to be compared. Add runs.")
    regressors = {name: _regressors(model, table[sound]) for name, model in rivals.items()}
    kept = ~np.logical_and.reduce([outliers(matrix, y) for matrix in regressors.values()])
    sound[sound] = kept
    y = y[kept]
    costs = None if cost is None else finite(column(table, cost)[sound], cost)
    given = np.zeros(len(y), dtype=bool) if costs is None else cheapest(costs, cheap)
    rows = []
    for name, matrix in regressors.items():
        level, shape = _split(matrix[kept])
        features = np.column_stack([level * magnitude(y), shape * (y.std() if level.size else magnitude(y))])
        for scale in PRIOR_SCALES:
            sd = np.where(np.arange(features.shape[1]) < level.shape[1], 1, scale)
            whole = log_evidence(features, y, prior_sd=sd)
            later = log_evidence(features, y, prior_sd=sd, given=given) if given.any() else np.nan
            rows.append((name, scale, features.shape[1], whole, later))
    left_out = dict(zip((table.index[~sound] + 1).tolist(), values[~sound].tolist(), strict=True))
    return replace(tabulate(rows, given), left_out=left_out)


def tabulate(rows: list[tuple[Any, ...]], given: Array) -> Comparison:
    """From rows of model, prior scale, parameters, log evidence and the evidence conditional on the `given` runs."""
    table = pd.DataFrame(rows, columns=["model", "prior_scale", "parameters", *MEASURES])
    return Comparison(table.dropna(axis=1, how="all"), len(given), int(given.sum()))


def named(models: Iterable[Any] | Mapping[str, Any]) -> dict[str, Any]:
    """Two or more rivals, by name."""
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        several = isinstance(models, Iterable) and not isinstance(models, str)
        pairs = [(_name(model), model) for model in (models if several else [models])]
    if len(pairs) < 2 or len(dict(pairs)) < len(pairs):
        raise InputError(
            "a comparison needs two or more models with different names. List them, or name them in a dict."
        )
    return dict(pairs)


def cheapest(costs: Array, share: float) -> Array:
    """A mask of the cheapest `share` of the runs. Runs of equal cost stay together."""
    if number(share, "cheap", above=0) >= 1:
        raise InputError(f"cheap is a share of the runs, between 0 and 1, not {share:g}. Try 0.5.")
    if not np.ptp(costs):
        raise InputError("every run has the same cost, so none is cheap. Add runs at another cost, or give no cost.")
    return (costs <= np.quantile(costs, share, method="lower")) & (costs < costs.max())


def _as_table(table: Any) -> pd.DataFrame:
    try:
        return pd.DataFrame(table).reset_index(drop=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"table is not a table ({error}). Pass a DataFrame, or columns of one length.") from None


def _name(model: Any) -> str:
    if isinstance(model, list | tuple):
        return " + ".join(map(str, model)) or "1"
    labels = (getattr(model, key) for key in ("name", "text", "mean", "__name__") if hasattr(model, key))
    return str(next(labels, model))


def _regressors(model: Any, table: pd.DataFrame) -> Array:
    if isinstance(model, list | tuple):
        model = " + ".join(["1", *(f"`{name}`" for name in model)])
    found = as_response(model).bind(table)(table)
    if not found.is_one_matrix:
        raise InputError("compare takes linear models. Give formulas, or use scaling.compare_laws for nonlinear laws.")
    return found.gradient[0, :, 0]


def _split(regressors: Array) -> tuple[Array, Array]:
    """The constant column, if it is in the span, and an orthogonal basis of the rest whose mean squares sum to 1."""
    centred = regressors - regressors.mean(axis=0)
    centred[:, np.ptp(regressors, axis=0) <= 1e-13 * np.abs(regressors).max(axis=0)] = 0
    ones = np.ones((len(regressors), 1))
    whole = Span(regressors)
    if whole.rank < Span(np.hstack([ones, regressors])).rank:
        level = ones[:, :0]
        basis = regressors @ whole.whitening
    else:
        level = ones
        basis = centred @ Span(centred).whitening
    return level, basis * np.sqrt(len(basis) / max(basis.shape[1], 1))
