"""Training speed: the sum over training losses, and the agreement between gradients that makes it fall."""

from __future__ import annotations

import math
from typing import NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size, finite, number, whole


def sum_over_losses(losses: ArrayLike, *, last: int | None = None, decay: float = 1.0) -> Array:
    """Σ decay^(T−t) lossₜ along the last axis, over all T epochs or only the `last` ones. Lower is better.

    A run with a loss among those that is not finite has diverged, and scores infinity.

    Args:
        losses: Those of each epoch, for one run or for several.
        last: How many epochs count. By default, all.
        decay: 1 gives the plain sum.

    Returns:
        The score of each run.

    Examples:
        >>> bd.selection.sum_over_losses([[3, 2, 1], [2, 2, 2]], last=2).tolist()
        [3.0, 4.0]
    """
    try:
        values = np.atleast_1d(np.asarray(losses, dtype=float))
    except (TypeError, ValueError):
        raise InputError("losses must be numbers, as many for each run. rank_runs takes unequal lengths.") from None
    if not values.shape[-1]:
        raise InputError("there are no losses to sum. Record at least one.")
    if (decay := number(decay, "decay", above=0)) > 1:
        raise InputError(f"decay must be at most 1, not {decay:g}. Try 0.9.")
    if last is not None:
        values = values[..., -whole(last, "last", at_least=1) :]
    weights = decay ** np.arange(values.shape[-1])[::-1]
    usable = np.isfinite(values)
    return np.where(usable.all(axis=-1), np.where(usable, values, 0) @ weights, np.inf)[()]


class TrainingSpeed:
    """Keeps the sum over training losses inside any training loop, in one number for each epoch.

    Examples:
        >>> speed = bd.selection.TrainingSpeed()
        >>> for epoch in ([3.0, 2.0], [1.5, 1.0]):
        ...     for loss in epoch:
        ...         speed.add(loss)
        ...     speed.end_epoch()
        >>> speed.total, speed.last(), speed.discounted(0.5)
        (7.5, 2.5, 5.0)
    """

    def __init__(self) -> None:
        self._epochs: list[float] = []
        self._open = False

    def add(self, loss: SupportsFloat) -> None:
        """Record a minibatch's loss.

        Args:
            loss: As computed before the step on that minibatch.
        """
        try:
            value = float(loss)
        except (TypeError, ValueError):
            raise InputError(f"a loss must be one number, not {loss!r:.60}. Pass the minibatch's mean.") from None
        self._epochs.append(value + self._epochs.pop() if self._open else value)
        self._open = True

    def end_epoch(self) -> None:
        """Close the epoch, so that the next loss starts a new one."""
        self._open = False

    @property
    def total(self) -> float:
        """The sum of all the losses so far."""
        return float(sum_over_losses(self._epochs))

    def last(self, epochs: int = 1) -> float:
        """Score the run by its latest epochs.

        Args:
            epochs: How many count, including one that is under way.

        Returns:
            The sum of their losses.
        """
        return float(sum_over_losses(self._epochs, last=epochs))

    def discounted(self, decay: float) -> float:
        """Score the run with less weight on older epochs.

        Args:
            decay: An epoch's weight is this to the power of its age.

        Returns:
            The weighted sum of the losses.
        """
        return float(sum_over_losses(self._epochs, decay=decay))


class Agreement(NamedTuple):
    """`change[i, j]` is the first-order change in batch j's loss after a step on batch i.

    `transfer` is the mean fall in one batch's loss after a step on another, and `cosine` the mean cosine between them.
    """

    change: Array
    transfer: float
    cosine: float


def gradient_agreement(gradients: ArrayLike, *, learning_rate: float) -> Agreement:
    """How far a step on one minibatch helps the others: −α gᵢ·gⱼ, from one flattened gradient a row.

    Args:
        gradients: A row for each minibatch.
        learning_rate: α.

    Returns:
        That matrix, the mean fall in other batches' losses, and the mean cosine.

    Examples:
        >>> matrix, fall, cosine = bd.selection.gradient_agreement([[1, 0], [1, 1]], learning_rate=0.1)
        >>> round(fall, 3), round(cosine, 3)
        (0.1, 0.707)
    """
    rows = finite(gradients, "gradients", ndim=2)
    if len(rows) < 2:
        raise InputError("agreement needs the gradients of at least two minibatches. Give one a row.")
    check_size(len(rows), len(rows), "the agreements", "Give fewer minibatches, one a row")
    change = -number(learning_rate, "learning_rate", above=0) * (rows @ rows.T)
    lengths = np.sqrt(-change.diagonal())
    lengths[lengths == 0] = math.inf
    others = ~np.eye(len(rows), dtype=bool)
    cosines = -change / np.outer(lengths, lengths)
    return Agreement(change, float(-change[others].mean()), float(cosines[others].mean()))
