"""Tabu walks for main effects at two levels. A move flips one factor in one run, and many walks move at once.

With hardly more runs than factors, the best designs are rare and far apart, so what counts is the number of moves.
A flip changes one sign, so all flips are scored from one product of matrices, and no candidate is looked at.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from budgetdoe.accelerators import tuning, work
from budgetdoe.criteria.moves import Products, determinant_ratios, trace_ratios
from budgetdoe.criteria.single import SingleCriterion
from budgetdoe.inputs import Array

GAIN = 2e-5  # the least fall in the loss that is not the rounding of single precision
BARRED = np.float32(1e3)  # added to the merit of a move that may not be made


class Flips:
    """A run is a 1 followed by a sign for each factor, and its whitened regressors are that times `coding`.

    After `run`, `best` is the least loss on any of the walks, and `best_signs` has it, as runs by factors.
    """

    def __init__(self, criterion: SingleCriterion, coding: Array, runs: int, random: np.random.Generator) -> None:
        self.criterion = criterion
        self.coding = coding
        self.random = random
        self.cells = runs * len(coding)
        self.shape = (max(tuning.FLIP_CELLS // self.cells, 1), runs, len(coding))
        self.walks = np.arange(self.shape[0])
        targets = np.linalg.pinv(coding.T) @ criterion.targets
        self.weights = (targets @ targets.T / np.vdot(targets, targets)).astype(np.float32)  # of a trace, on the signs

    def run(self) -> Iterator[float]:
        """One round of walks from random designs. Yields reckoned seconds."""
        random = self.random
        signs = random.choice(np.array([-1, 1], dtype=np.float32), self.shape)
        signs[:, :, 0] = 1
        barred = np.zeros(self.shape, dtype=np.float32)  # the move until which a sign may not flip
        barred[:, :, 0] = np.inf
        tenures = self.cells * np.geomspace(*tuning.FLIP_TENURE, len(signs))
        best = np.full(len(signs), np.inf)
        best_signs = signs.copy()
        for first in range(0, tuning.FLIP_MOVES, tuning.FRESH_FLIPS):
            # A random design is often singular, so the first moves are made under a large pad, and set no record.
            losses, inverses = self._scored(signs, tuning.WALK_PAD if first else tuning.FIRST_FLIP_PAD)
            best = best if first > tuning.FRESH_FLIPS else losses.copy()
            bars = 2 + tenures * random.uniform(*tuning.FLIP_BAR, (tuning.FRESH_FLIPS, len(signs)))
            for move, bar in enumerate(bars, first):
                with np.errstate(all="ignore"):  # a walk that is still singular is lost until it is next scored
                    run, factor, change = self._best_flips(signs, inverses, barred > move, best - losses - GAIN)
                    self._flip(signs, inverses, run, factor)
                    losses += change
                barred[self.walks, run, factor] = move + bar
                improved = (losses < best - GAIN).nonzero()[0]
                best[improved] = losses[improved]
                best_signs[improved] = signs[improved]
            yield work.flips(tuning.FRESH_FLIPS, signs.size, self.criterion.power)
        losses = self._scored(best_signs, tuning.WALK_PAD)[0]
        self.best = losses.min()
        self.best_signs = best_signs[losses.argmin(), :, 1:]

    def _scored(self, signs: Array, pad: float) -> tuple[Array, Array]:
        """Each design's loss, and M⁻¹ as a quadratic form in the signs."""
        criterion = self.criterion
        information = self.coding.T @ (signs.mT @ signs) @ self.coding
        inverses = np.linalg.inv(information + criterion.base + pad * np.eye(len(criterion.base)))
        losses = criterion.sizes(criterion.targets.T @ inverses @ criterion.targets) + criterion.shift
        return losses, (self.coding @ inverses @ self.coding.T).astype(np.float32)

    def _best_flips(self, signs: Array, inverses: Array, barred: Array, to_best: Array) -> tuple[Array, Array, Array]:
        """For each walk: the run, the factor, and the change in the loss. A bar yields to a change below `to_best`."""
        variances = _products(signs, inverses)
        ratios = determinant_ratios(variances)
        if self.criterion.power:
            root = inverses @ self.weights
            spread = _products(signs, root @ inverses / np.einsum("wii->w", root)[:, None, None])
            sizes = trace_ratios(variances, spread, ratios)
            exponent = 1
        else:
            sizes = 1 / ratios
            exponent = len(self.criterion.base)
        barred &= sizes > np.exp(exponent * to_best).astype(np.float32)[:, None, None]
        barred |= ratios < tuning.LEAST_FLIP_RATIO
        merits = np.abs(sizes) + BARRED * barred
        run, factor = np.divmod(merits[:, :, 1:].reshape(len(signs), -1).argmin(axis=1), len(self.coding) - 1)
        return run, factor + 1, np.log(sizes[self.walks, run, factor + 1]) / exponent

    def _flip(self, signs: Array, inverses: Array, run: Array, factor: Array) -> None:
        """Add the new run and drop the old one, by Sherman and Morrison."""
        old = signs[self.walks, run]
        signs[self.walks, run, factor] *= -1
        for row, weight in ((signs[self.walks, run], 1), (old, -1)):
            pull = np.einsum("wij,wj->wi", inverses, row)
            inverses -= np.einsum("wi,wj->wij", pull, pull / (weight + np.einsum("wi,wi->w", pull, row))[:, None])


def _products(signs: Array, form: Array) -> Products:
    """A quadratic form between each run and that run with each of its signs flipped."""
    along = signs @ form
    gone = np.einsum("wij,wij->wi", along, signs)[:, :, None]
    along *= signs
    along *= -2
    cross = along + gone
    along += cross
    along += 4 * np.einsum("wii->wi", form)[:, None]
    return Products(gone, along, cross)
