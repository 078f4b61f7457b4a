"""What a response tells the design: how its mean moves with each parameter, and how noisy it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from budgetdoe.inputs import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Regressors:
    """A response linearised at the rows of a table.

    `gradient` has shape (draws, runs, outputs, parameters): one draw for each guess of a nonlinear model's
    parameters, and one output for each independent measurement that a run yields. `noise_sd` broadcasts against
    (draws, runs, outputs) and multiplies the problem's own.

    The last `len(nuisance_sd)` parameters are nuisance, such as block effects. They have these prior standard
    deviations (infinite for flat), and no criterion or prediction includes them.
    """

    names: tuple[str, ...]
    gradient: Array
    noise_sd: Array = field(default_factory=lambda: np.ones((1, 1, 1)))
    nuisance_sd: tuple[float, ...] = ()


Linearise = Callable[["pd.DataFrame"], Regressors]


@runtime_checkable
class Response(Protocol):
    def bind(self, candidates: pd.DataFrame) -> Linearise:
        """Learn any coding, such as a factor's levels, from the candidates. The result applies it to any table."""


@dataclass(frozen=True)
class Coded:
    """`response` with the coding that it has already learnt, whichever candidates it is given."""

    response: object
    linearise: Linearise

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        return self.linearise
