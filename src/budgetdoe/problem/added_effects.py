"""A response plus nuisance effects that add to its mean, or to its linear predictor if it has one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.regressors import Linearise, Regressors
from budgetdoe.problem.responses import as_response


@dataclass(frozen=True, eq=False)
class AddedEffects(ABC):
    """A response says where such effects belong by a method `wrap_predictor`. Without one they add to its mean."""

    response: object

    @abstractmethod
    def bind_effects(self, candidates: pd.DataFrame) -> Callable[[pd.DataFrame], Regressors]:
        """The effects alone, as a linear model all of whose parameters are nuisance."""

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        response = self._innermost()
        if response is not self:
            return as_response(response).bind(candidates)
        return partial(self._linearise, as_response(self.response).bind(candidates), self.bind_effects(candidates))

    def _innermost(self) -> object:
        """This, moved inside the response as far as that has a predictor to wrap."""
        response = as_response(self.response)
        inner = response._innermost() if isinstance(response, AddedEffects) else response
        if hasattr(inner, "wrap_predictor"):
            return inner.wrap_predictor(lambda predictor: replace(self, response=predictor))
        return self

    def _linearise(
        self, inner: Linearise, added: Linearise, table: pd.DataFrame, guess: Array | None = None
    ) -> Regressors:
        effects = added(table)
        size = len(effects.names)
        found = inner(table) if guess is None else inner(table, guess[:, : guess.shape[1] - size])
        draws, _, outputs, own_size = found.gradient.shape
        if outputs > 1 or found.only_information:
            raise InputError(
                f"{type(self).__name__} adds to one mean, and so cannot wrap information or this response of several "
                "outputs. Wrap each output, or put the effects in the model itself."
            )
        if guess is not None:
            shifts = guess[:, own_size:] @ effects.gradient[0, :, 0].T
            found = replace(found, guess=guess, mean=found.mean + shifts[:, :, None])
        elif found.guess is not None:
            found = replace(found, guess=np.pad(found.guess, ((0, 0), (0, size))))
        return replace(
            found,
            names=found.names + effects.names,
            gradient=np.concatenate([found.gradient, np.tile(effects.gradient, (draws, 1, 1, 1))], axis=3),
            nuisance_sd=found.nuisance_sd + effects.nuisance_sd,
            groups=found.groups + effects.groups,
            potential=found.potential + effects.potential,
        )
