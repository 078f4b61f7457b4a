"""The answer: which runs to make, how good they are, and how far they can be from the best."""

from __future__ import annotations

import html
import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.posterior import Posterior
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.labels import label_of, numbered, unnumbered
from budgetdoe.problem.spacing import TOUCHING, MinDistance

SHOWN_ROWS = 60
SHOWN_OF_ONE_NAME = 12


class Usage(NamedTuple):
    """How much of a constraint is used. `limit` is the nearer of its two sides.

    For relaxed designs, `gain` is the change in the design's value for each unit added to the limit.
    """

    used: float
    limit: float
    sense: Literal["<=", ">=", "=="]
    gain: float | None = None


def condensed(usage: dict[str, Usage]) -> dict[str, Usage]:
    """A constraint of many rows, named `name (2)` and so on, is shown by the one nearest its limit."""
    families: dict[str, list[str]] = {}
    for name in usage:
        families.setdefault(unnumbered(name), []).append(name)
    shown: dict[str, Usage] = {}
    for family, names in families.items():
        if len(names) > SHOWN_OF_ONE_NAME:
            shown[f"{family} (tightest of {len(names):,})"] = min((usage[name] for name in names), key=_slack)
        else:
            shown |= {name: usage[name] for name in names}
    return shown


def _slack(use: Usage) -> float:
    room = use.limit - use.used
    return {"<=": room, ">=": -room, "==": -abs(room)}[use.sense]


def _plain(cell: object) -> object:
    if cell is None or cell is pd.NA:
        return None
    return cell if isinstance(cell, str | int | float) else str(cell)


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """How often to make each run. It comes from `solve` or `evaluate`, which check the counts and score them.

    Attributes:
        problem: The problem that it answers.
        counts: The number of runs at each candidate.
        value: The criterion, computed again from the counts.
        efficiency_bound: The design's efficiency is at least this, among the designs in `scope`.
        status: "optimal" within the gap that was asked for, else "feasible". Only `evaluate` can give "infeasible".
        usage: For each constraint, by name: `used`, `limit`, `sense` and, for fractions of runs, `gain`.
        violations: The names of the constraints that it breaks.
        scope: The designs that the bound compares it with.

    Examples:
        >>> design = bd.solve(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(4)]))
        >>> design.runs
           x  count
        0 -1      2
        2  1      2
        >>> design.covariance.diagonal().round(3).tolist()
        [0.25, 0.25]
        >>> design.posterior.predict([[1, 0]]).sd.round(3).tolist(), len(design.posteriors)
        ([0.5], 1)
        >>> design.summary()["runs"]
        [{'x': -1, 'count': 2}, {'x': 1, 'count': 2}]
    """

    problem: Problem
    counts: Array
    value: float
    efficiency_bound: float
    status: Literal["optimal", "feasible", "infeasible"]
    usage: dict[str, Usage]
    violations: tuple[str, ...] = ()
    scope: str = "all designs on the listed candidates"

    def __post_init__(self) -> None:
        """Take what was chosen now, as a large matrix is shared with the caller and may change."""
        self.rows, self._chosen_regressors  # noqa: B018
        if self.problem.spacings and not (self.counts % 1).any():
            self._gather_spacings()

    def _gather_spacings(self) -> None:
        """A `MinDistance` is a row for each candidate to the search, but one limit on a distance to the user."""
        sources = self.problem.constraint_set.sources
        usage = {name: use for name, use in self.usage.items() if not isinstance(sources.get(name), MinDistance)}
        violations = [name for name in self.violations if not isinstance(sources.get(name), MinDistance)]
        runs = self.problem.table.iloc[np.repeat(np.arange(len(self.counts)), self.counts.clip(max=2).astype(int))]
        for spacing in self.problem.spacings:
            names = (numbered(label_of(spacing), number) for number in itertools.count(1))
            name = next(name for name in names if name not in usage)
            usage[name] = Usage(*spacing.nearest(runs), ">=")
            if usage[name].used <= TOUCHING * usage[name].limit:
                violations.append(name)
        object.__setattr__(self, "usage", usage)
        object.__setattr__(self, "violations", tuple(violations))

    @cached_property
    def rows(self) -> Array:
        """Those of the problem for the chosen candidates, weighted by their counts."""
        support = np.flatnonzero(self.counts > 0)
        return self.problem.rows[:, support] * np.sqrt(self.counts[support])[:, None, None]

    @cached_property
    def _chosen_regressors(self) -> Array | None:
        candidates = self.problem.candidates
        return candidates[np.flatnonzero(self.counts > 0)] if isinstance(candidates, np.ndarray) else None

    @property
    def runs(self) -> pd.DataFrame:
        """The chosen rows of the candidates, with their counts in a last column."""
        support = np.flatnonzero(self.counts > 0)
        if self._chosen_regressors is None:
            chosen = self.problem.table.iloc[support]
        else:
            chosen = pd.DataFrame(self._chosen_regressors, support, self.problem.parameters)
        name = "count"
        while name in chosen.columns:
            name = f"run_{name}"
        return chosen.assign(**{name: self.counts[support]})

    @cached_property
    def posteriors(self) -> tuple[Posterior, ...]:
        """The posterior after these runs, nuisance effects last, for each draw of the response's parameters."""
        return tuple(Posterior(self.all_rows(draw)) for draw in range(len(self.rows)))

    def all_rows(self, draw: int) -> Array:
        """R with RᵀR the information under one draw: the problem's known rows, then those of these runs."""
        return np.vstack([self.problem.known[draw], self.rows[draw].reshape(-1, self.rows.shape[-1])])

    @property
    def posterior(self) -> Posterior:
        """The `Posterior` after these runs, whose variances alone mean anything. With several draws, the first."""
        return self.posteriors[0]

    @cached_property
    def covariance(self) -> Array:
        """The parameters' covariance, averaged over any draws. One that is not estimable has infinite variance."""
        size = len(self.problem.parameters)
        total = np.zeros((size, size))
        for posterior in self.posteriors:
            root = posterior.span.whitening[:size]
            free = ~posterior.span.determines(np.eye(size, posterior.size))
            total += np.where(free | free[:, None], np.where(np.eye(size), np.inf, np.nan), root @ root.T)
        return total / len(self.posteriors)

    def summary(self) -> dict[str, Any]:
        """The design as plain data, such as JSON can hold.

        Returns:
            A dictionary of the attributes and the `runs`. `candidates` gives each run's position among the candidates.
        """
        return {
            "status": self.status,
            "criterion": self.problem.resolved.criterion.meaning,
            "value": self.value,
            "efficiency_bound": self.efficiency_bound,
            "scope": self.scope,
            "violations": list(self.violations),
            "usage": {name: usage._asdict() for name, usage in self.usage.items()},
            "candidates": np.flatnonzero(self.counts > 0).tolist(),
            "runs": [{str(key): _plain(cell) for key, cell in run.items()} for run in self.runs.to_dict("records")],
        }

    def __str__(self) -> str:
        tables = [self.runs, self._usage_table()]
        texts = [table.to_string(max_rows=SHOWN_ROWS, float_format="{:.6g}".format) for table in tables if len(table)]
        return "\n\n".join(["\n".join(self._headlines()), *texts])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        headlines = "<br>".join(map(html.escape, self._headlines()))
        tables = [self.runs, self._usage_table()]
        texts = [table.to_html(max_rows=SHOWN_ROWS, float_format="{:.6g}".format) for table in tables if len(table)]
        return f'<div class="tex2jax_ignore"><p>{headlines}</p>{"".join(texts)}</div>'

    def _headlines(self) -> list[str]:
        kind = "design" if self.counts.dtype.kind == "i" else "relaxed design"
        percent = math.floor(self.efficiency_bound * 1e6) / 1e4  # rounded down, as it is a guarantee
        bound = f"efficiency bound: at least {percent:g}% of the best of {self.scope}"
        runs = "1 run" if f"{self.counts.sum():.8g}" == "1" else f"{self.counts.sum():,.8g} runs"
        return [
            f"{self.status.capitalize()} {kind}: {runs} at {np.count_nonzero(self.counts):,} "
            f"of {len(self.counts):,} candidates",
            f"{self.problem.resolved.criterion.meaning}: {self.value:.7g}",
            f"breaks: {', '.join(self.violations)}" if self.violations else bound,
        ]

    def _usage_table(self) -> pd.DataFrame:
        rows = {
            name: {"used": f"{use.used:.6g}", "limit": f"{use.sense} {use.limit:.6g}"}
            | ({} if use.gain is None else {"one more unit changes the value by": f"{use.gain + 0:+.4g}"})
            for name, use in condensed(self.usage).items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").fillna("")


def as_design(design: object) -> Design:
    if not isinstance(design, Design):
        raise InputError(f"expected a Design, not a {type(design).__name__}. Get one from `solve` or `evaluate`.")
    design.problem.check_unchanged()
    return design
