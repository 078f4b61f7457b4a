"""What is believed of a law's parameters before any run. docs/scaling-accuracy.md says how the numbers were chosen.

Sweeps agree on how fast the loss falls with compute far better than on an exponent or a floor: a small exponent goes
with a low floor. So the beliefs are about that slope and the exponent, and the floor follows from the two.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

# Beliefs are stated for a run in the middle of published sweeps: 1e9 parameters on 2e10 tokens.
LOG_SIZE, LOG_DATA, LOG_COMPUTE = math.log(1e9), math.log(2e10), math.log(1.2e20)
USUAL_LOSS = 2.8  # in nats, which matters only to the law for perplexities


class Belief(NamedTuple):
    """Σ weight · parameter ~ N(mean, sd²). An sd of 0 makes it exact."""

    about: str
    weights: Mapping[str, float]
    mean: float
    sd: float


class Trend(NamedTuple):
    """A family of sweeps. Balance and coupling are in exponents, which keeps the shape of an isoFLOP curve."""

    slope: float = 0.047  # the fall in log loss for each e-fold of compute
    slope_spread: float = 0.1  # its standard deviation, as a share of it
    exponent: float = 0.245  # the mean of alpha and beta, which is twice the exponent of compute
    exponent_spread: float = 0.25
    balance: float = -0.65  # the log of the size term over the data term
    coupling: float = 1.95  # k

    @property
    def floorless(self) -> Trend:
        """The same slope with little or no floor, as Kaplan et al. found."""
        return self._replace(slope_spread=2.5 * self.slope_spread, exponent=2.6 * self.slope)


def _fall(trend: Trend, reducible: Mapping[str, float], offset: float, exponent: Mapping[str, float]) -> list[Belief]:
    """The unit, the slope and the exponent, given the weights that make the exponent and log(loss − E) − offset.

    With g half the exponent, slope = g·(loss − E)/loss. So log((loss − E)/E) = log(slope/(g − slope)), linearised here.
    """
    room = trend.exponent / 2 - trend.slope
    lever = trend.exponent / (2 * room)
    weights = {**reducible, "E": -1} | {name: reducible[name] + part / (2 * room) for name, part in exponent.items()}
    mean = math.log(trend.slope / room) - offset + lever
    return [
        Belief("the loss's unit", {"E": 1}, 0.6, 3.0),
        Belief("the slope in compute", weights, mean, lever * trend.slope_spread),
        Belief("the exponent and the floor", exponent, trend.exponent, trend.exponent * trend.exponent_spread),
    ]


def line(trend: Trend) -> list[Belief]:
    return [
        Belief("the loss's unit", {"A": 1, "alpha": -LOG_COMPUTE}, 1.0, 3.0),
        Belief("the exponent", {"alpha": 1}, trend.slope, 0.02),
    ]


def power(trend: Trend) -> list[Belief]:
    return _fall(trend, {"A": 1, "alpha": -LOG_COMPUTE}, 0.0, {"alpha": 2})


_TERMS = {"A": 0.5, "B": 0.5, "alpha": -LOG_SIZE / 2, "beta": -LOG_DATA / 2}  # the mean log of the two terms
_MEAN_EXPONENT = {"alpha": 0.5, "beta": 0.5}


def _split(trend: Trend, gap: float = 0.2) -> list[Belief]:
    balance = {"A": 1, "B": -1, "alpha": -LOG_SIZE, "beta": LOG_DATA}
    return [
        Belief("the balance of size and data", balance, trend.balance * trend.exponent, 0.8 * trend.exponent),
        Belief("the gap between alpha and beta", {"alpha": 1, "beta": -1}, 0.0, gap * trend.exponent),
    ]


def chinchilla(trend: Trend, gap: float = 0.2) -> list[Belief]:
    steeper = trend._replace(exponent=1.2 * trend.exponent)  # as the same runs are fitted without the coupling
    return [*_fall(steeper, _TERMS, math.log(2), _MEAN_EXPONENT), *_split(steeper, gap)]


def tied(trend: Trend) -> list[Belief]:
    return chinchilla(trend, gap=0.0)


def coupled(trend: Trend) -> list[Belief]:
    k = trend.coupling * trend.exponent
    added = k * math.log(2)  # to the mean log of two equal terms by their coupled sum; it is linearised in log k
    fall = _fall(trend, {**_TERMS, "k": added}, added * (1 - math.log(k)), _MEAN_EXPONENT)
    return [*fall, *_split(trend), Belief("the coupling k", {"k": 1}, math.log(k), 0.3)]


def perplexity(trend: Trend) -> list[Belief]:
    """The coupled term is no longer in the unit of E, but is the reducible loss in nats."""
    unit, slope, *others = coupled(trend)
    log_floor = math.log(USUAL_LOSS * (1 - 2 * trend.slope / trend.exponent))
    return [unit, Belief(slope.about, {**slope.weights, "E": 0}, slope.mean + log_floor, 2 * slope.sd), *others]


def data_constrained(trend: Trend) -> list[Belief]:
    return [
        *coupled(trend),
        Belief("the decay of excess parameters R_N", {"R_N": 1}, math.log(10), 1.5),
        Belief("the decay of repeated tokens R_D", {"R_D": 1}, math.log(15), 1.0),
    ]


def near(guess: Mapping[str, float], _: Trend) -> list[Belief]:
    """For a user's own law, of which no trend says anything. A positive guess is held as its log."""
    return [
        Belief(name, {name: 1}, *((math.log(value), 2.0) if value > 0 else (value, 2 * max(1, -value))))
        for name, value in guess.items()
    ]
