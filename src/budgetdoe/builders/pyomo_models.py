"""The design problem in whole runs as a whole Pyomo model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyomo.core as pyo

from budgetdoe.builders.export import write_model
from budgetdoe.builders.pyomo_parts import define_part, parts_of
from budgetdoe.builders.solving import solve_model
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Progress
from budgetdoe.stopping import WHOLE_GAP


def pyomo_model(problem: Problem) -> PyomoModel:
    """The problem in whole runs as an unsolved Pyomo model that minimises the variance.

    Args:
        problem: Over listed candidates. It need not limit the runs, if constraints that you add do.

    Returns:
        The model, which has the components of a `PyomoPart` and an `objective`.
    """
    model = pyo.ConcreteModel("design")
    define_part(model, problem, integer=True)
    model.objective = pyo.Objective(expr=model.variance)
    return PyomoModel(model, model.counts)


@dataclass(frozen=True, eq=False)
class PyomoModel:
    """`model` is an ordinary unsolved `ConcreteModel`. Add constraints and variables to it, then `solve`."""

    model: Any
    counts: Any

    def solve(
        self,
        *,
        gap: float = WHOLE_GAP,
        time_limit: float | None = None,
        seed: int = 0,
        solver: str | None = None,
        progress: Callable[[Progress], object] | None = None,
        effort: float = 1.0,
    ) -> Design:
        """The design that `solve_model` finds for the model, or for the outermost model that it has been put in.

        The arguments are those of `budgetdoe.solve`.

        Returns:
            A checked `Design`.
        """
        outermost = self.model.model()
        result = solve_model(outermost, gap, time_limit, seed=seed, solver=solver, progress=progress, effort=effort)
        return result.designs[[block is self.model for block in parts_of(outermost)].index(True)]

    def write(self, path: str | Path, *, relaxation: bool = False) -> None:
        """Save the model as .lp, .mps or .nl. See `write_model`."""
        write_model(self.model.model(), path, relaxation=relaxation)
