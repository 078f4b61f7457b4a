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

    Examples:
        >>> import pyomo.environ as pyo
        >>> built = bd.builders.pyomo_model(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(6)]))
        >>> built.model.centre = pyo.Constraint(expr=built.counts[1] >= 2)
        >>> built.solve().counts.tolist()
        [2, 2, 2]
    """
    model = pyo.ConcreteModel("design")
    define_part(model, problem, integer=True)
    model.objective = pyo.Objective(expr=model.variance)
    return PyomoModel(model, model.counts)


@dataclass(frozen=True, eq=False)
class PyomoModel:
    """A design in whole runs as a whole Pyomo model, from `pyomo_model`.

    Attributes:
        model: An ordinary unsolved `ConcreteModel`. Add constraints and variables to it, then `solve`.
        counts: The variable for the runs at each candidate, by position.

    Examples:
        >>> built = bd.builders.pyomo_model(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(6)]))
        >>> built.write("design.lp")
        >>> built.solve().counts.tolist()
        [3, 0, 3]
    """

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
        """Solve the model by `solve_model`. If it has been put in another model, the outermost one is solved.

        Args:
            gap: As for `solve_model`.
            time_limit: In seconds.
            seed: For the search's random choices.
            solver: A Pyomo solver to use in place of HiGHS.
            progress: As for `solve_model`.
            effort: Scales the fixed amount of work.

        Returns:
            A checked `Design`.
        """
        outermost = self.model.model()
        result = solve_model(outermost, gap, time_limit, seed=seed, solver=solver, progress=progress, effort=effort)
        return result.designs[[block is self.model for block in parts_of(outermost)].index(True)]

    def write(self, path: str | Path, *, relaxation: bool = False, overwrite: bool = False) -> None:
        """Save the model for another solver, as `write_model` does.

        Args:
            path: A name that ends in .lp, .mps or .nl.
            relaxation: Whether to write a linear relaxation in place of the exact problem.
            overwrite: Whether to replace a file that is not budgetdoe's own untouched output.
        """
        write_model(self.model.model(), path, relaxation=relaxation, overwrite=overwrite)
