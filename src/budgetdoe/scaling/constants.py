"""The constants that were learnt from published studies. benchmarks/scaling_constants.py reproduces them.

Those of tuning were read off the one study that there is. Sizes are standard deviations of log loss.
"""

from __future__ import annotations

from typing import NamedTuple


class SweepConstants(NamedTuple):
    """Of language-model sweeps, at 1e9 parameters and 2e10 tokens."""

    slope: float = 0.048  # the fall in log loss for each e-fold of compute
    tilt: float = 0.025  # the part of that slope which never flattens
    exponent: float = 0.32  # the mean of alpha and beta
    balance: float = 0.82  # the size term over the data term is this to the power of the exponent
    coupling: float = 1.8  # k over the exponent
    misfit: float = 0.0029
    small: float = 46.0  # the misfit of the smallest runs, in misfits
    noise: float = 0.0019
    drift: float = 0.054
    tempering: float = 0.42  # the power to which the evidence for each family of priors is raised


class CurveConstants(NamedTuple):
    """Of an error against one amount. Sizes are for a curve whose log falls by 0.2 for each e-fold of the amount."""

    exponent: float = 0.34
    reducible: float = 0.2  # the error above the floor at the largest amount, over the floor
    misfit: float = 0.18
    ripple: float = 0.032  # the misfit that changes within half an e-fold, in misfits
    early: float = 1.0  # the further misfit for each e-fold far below the largest amount, in misfits
    noise: float = 0.015
    jitter: float = 0.01  # the noise of new points, however smooth the known ones are
    drift: float = 0.094


class RecipeConstants(NamedTuple):
    """Of a recipe's gap from the others. Each of the others grows with that gap plus `least_gap`."""

    least_gap: float = 0.015
    slope: float = 4.6  # the change in the gap, and in that change, for each unit that log loss falls
    lean: float = 0.23  # the change in the gap for each e-fold of tokens a parameter
    misfit: float = 8.4  # the recipe's own misfit, in shared misfits
    drift: float = 0.59
    drift_power: float = 0.45  # that drift grows with the misfit that the runs show, to this power


class TuningConstants(NamedTuple):
    """Of the bowl that log loss makes in the logs of a learning rate and a batch."""

    curvature: float = 0.011  # twice the rise one e-fold from the best value
    rim: float = 0.008  # the rise at which the noise has doubled
    wobble: float = 0.2  # the e-folds by which a best value strays from its power law


class ScoreConstants(NamedTuple):
    """Of a benchmark score against log loss. Sizes are shares of the range above chance."""

    steepness: float = 7.9  # the logits gained for each unit that log loss falls
    steepness_spread: float = 0.35  # in e-folds
    headroom: float = 0.3  # the part of the range that is never reached, over the part that is
    floor_spread: float = 0.039  # of the lowest score about chance
    misfit: float = 0.01
    noise: float = 0.01
    drift: float = 0.039
