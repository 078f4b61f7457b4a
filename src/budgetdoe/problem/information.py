"""Any model at all, given by the information that one run adds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import MAX_PARAMETERS, Array, as_names, finite
from budgetdoe.problem.regressors import Linearise, Regressors

# As shares of a matrix's own diagonal:
TYPED = 1e-5  # the asymmetry or negative eigenvalue that six printed digits can leave
ROUNDED = 1e-14  # times the number of parameters, the eigenvalue that is only rounding
CANCELLED = 1e-10  # a diagonal entry below this share of its largest in any run is no scale to judge rounding by


@dataclass(frozen=True, eq=False, repr=False)
class Information:
    """The Fisher information of one run at each candidate, with shape (candidates, parameters, parameters).

    Give it to `Problem` in place of the candidates, or as the response of a table that describes them.

    Args:
        matrices: Symmetric and positive semidefinite. A leading axis may run over draws of the parameters. It may also
            be a function from a table of runs to their matrices, which serves for any runs and for a `Region`.
        names: The parameters' names, by default x0, x1 and so on.

    Examples:
        >>> matrices = bd.Information([[[1, 0], [0, 0]], [[0, 0], [0, 4]]], names=["a", "b"])
        >>> bd.solve(bd.Problem(matrices, criterion="A", constraints=[bd.RunCount(6)])).counts.tolist()
        [4, 2]
    """

    matrices: ArrayLike | Callable[[pd.DataFrame], ArrayLike]
    names: Sequence[str] | None = None
    _listed: Regressors | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if not callable(self.matrices):
            object.__setattr__(self, "_listed", from_information(self.matrices, self.names, fewest_rows=True))

    @property
    def regressors(self) -> Regressors:
        """A square root of each of the listed matrices."""
        if self._listed is None:
            raise InputError("Information given as a function needs runs. Pass a table, and it as the response.")
        return self._listed

    def __len__(self) -> int:
        return self.regressors.gradient.shape[1]

    def __repr__(self) -> str:
        return "<Information>" if self._listed is None else f"<Information of {len(self):,} runs>"

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        if self._listed is None:
            return self._computed
        if len(self) != len(candidates):
            raise InputError(f"Information has {len(self)} matrices. Give one for all {len(candidates)} candidates.")
        return partial(self._looked_up, candidates)

    def _computed(self, table: pd.DataFrame) -> Regressors:
        assert callable(self.matrices)
        found = from_information(self.matrices(table.copy(deep=False)), self.names)
        if found.gradient.shape[1] != len(table):
            raise InputError(
                f"Information gave {found.gradient.shape[1]} matrices for {len(table)} runs. Give one each."
            )
        return found

    def _looked_up(self, candidates: pd.DataFrame, table: pd.DataFrame) -> Regressors:
        if table.equals(candidates):
            return self.regressors
        remedy = "Give other runs as an Information of their own, or give the matrices as a function of the table."
        known = pd.MultiIndex.from_frame(candidates)
        if known.has_duplicates or not set(candidates.columns) <= set(table.columns):
            raise InputError(f"the runs' columns do not say which matrix of the Information each has. {remedy}")
        places = known.get_indexer(pd.MultiIndex.from_frame(table[candidates.columns]))
        if (places < 0).any():
            raise InputError(f"run {places.argmin()} is no candidate, so Information has no matrix for it. {remedy}")
        return _as_regressors(self.regressors.names, self.regressors.gradient[:, places])


def from_information(matrices: ArrayLike, names: Sequence[str] | None, *, fewest_rows: bool = False) -> Regressors:
    """Rows R for each matrix M, with RᵀR = M. They vary smoothly with M unless the `fewest_rows` are asked for."""
    stack = finite(matrices, "Information's matrices")
    if stack.ndim not in (3, 4) or stack.shape[-1] != stack.shape[-2] or not stack.size:
        raise InputError(
            f"Information's matrices have shape {stack.shape}. Give a square matrix for each candidate, as "
            "(candidates, parameters, parameters), with any draws on an axis before those."
        )
    stack = stack.reshape(-1, *stack.shape[-3:])
    size = stack.shape[-1]
    if size > MAX_PARAMETERS:
        raise InputError(f"Information's matrices have {size:,} parameters. Use 1 to {MAX_PARAMETERS:,}.")
    labels = [f"x{index}" for index in range(size)] if names is None else list(map(str, as_names(names)))
    if len(labels) != size or len(set(labels)) != size:
        raise InputError(f"Information has {len(set(labels))} different names. Give one for all {size} parameters.")

    variances = np.abs(stack.diagonal(axis1=2, axis2=3))
    scale = np.sqrt(np.maximum(variances, CANCELLED * variances.max(axis=1, keepdims=True)))
    scale[scale == 0] = 1
    scaled = stack / scale[..., None] / scale[..., None, :]
    asymmetry = np.abs(scaled - scaled.swapaxes(2, 3)).max(axis=(2, 3))
    _refuse(asymmetry > TYPED, "symmetric. Check it, or average it with its transpose")
    values, vectors = np.linalg.eigh(scaled)
    _refuse(values[..., 0] < -TYPED, "positive semidefinite. Give the expected information, which always is")
    noise = np.maximum(ROUNDED * size * values[..., -1:], -2 * values[..., :1])
    values = np.where(values > noise, values, 0)
    rows = (vectors * np.sqrt(values)[..., None, :]).swapaxes(2, 3)
    rank = max(np.count_nonzero(values, axis=2).max(), 1)
    rows = rows[:, :, -rank:] if fewest_rows else vectors @ rows
    return _as_regressors(tuple(labels), rows * (scale * (variances > 0))[..., None, :])


def _as_regressors(names: tuple[str, ...], rows: Array) -> Regressors:
    return Regressors(names, rows, known_noise=True, only_information=True)


def _refuse(faulty: Array, need: str) -> None:
    if faulty.any():
        draw, run = np.argwhere(faulty)[0]
        where = f"{run} of draw {draw}" if len(faulty) > 1 else run
        raise InputError(f"Information's matrix {where} (counting from 0) is not {need}.")
