"""What is believed of a law's parameters before any run: one of a few families of sweeps, which the runs choose among.

Sweeps agree on how fast the loss falls with compute far better than on an exponent or a floor: a small exponent goes
with a low floor. So the beliefs are about that slope and the exponent, and the floor follows from the two.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from budgetdoe.scaling.constants import SweepConstants

# Beliefs are stated for a run in the middle of published sweeps: 1e9 parameters on 2e10 tokens.
LOG_SIZE, LOG_DATA, LOG_COMPUTE = math.log(1e9), math.log(2e10), math.log(1.2e20)
USUAL_LOSS = 2.8  # in nats, which matters only to the law for perplexities
TILT_SPREAD = 0.1  # the standard deviation of the tilt, as a share of it


class Belief(NamedTuple):
    """Σ weight · parameter ~ N(mean, sd²). An sd of 0 makes it exact.

    If the runs say little about it, a note says so in the words `about`, unless those are blank.
    """

    about: str
    weights: Mapping[str, float]
    mean: float
    sd: float


class Family(NamedTuple):
    """One prior, with its `chance`. Its sds are multiplied by `width`, and the usual misfit by `misfit`."""

    chance: float
    beliefs: Sequence[Belief]
    width: float = 1.0
    misfit: float = 1.0


class Trend(NamedTuple):
    """The middle and the spreads of a family. Balance and coupling are in exponents, which keeps an isoFLOP's shape."""

    slope: float
    exponent: float
    balance: float  # the log of the size term over the data term
    coupling: float
    tilt: float = 0.0
    slope_spread: float = 0.13  # the standard deviation, as a share of the slope
    coupling_spread: float = 0.3

    @property
    def untilted(self) -> Trend:
        """The trend without a tilt that has the same slope, and flattens as fast."""
        flattening = self.slope - self.tilt
        bend = flattening * (self.exponent / 2 - flattening)
        spread = self.slope_spread * flattening / self.slope
        return self._replace(exponent=2 * (self.slope + bend / self.slope), tilt=0.0, slope_spread=spread)


def families(believe: Callable[[Trend], list[Belief]], constants: SweepConstants) -> tuple[Family, ...]:
    """The usual family first. Most others expect little misfit, so that runs must keep close to them to be believed."""
    usual = Trend(constants.slope, constants.exponent, math.log(constants.balance), constants.coupling, constants.tilt)
    additive = Trend(0.05, 0.32, -0.3, 1 / 0.32, coupling_spread=0.05)  # as Hoffmann et al. found
    low_floor = Trend(0.05, 0.14, -0.3, 2.4, slope_spread=0.2)  # near what Kaplan et al. found
    steep = Trend(0.046, 0.42, -0.3, 1.6, slope_spread=0.25)
    between = Trend(0.047, 0.245, -0.65, 1.95, slope_spread=0.1)
    return (
        Family(0.7, believe(usual)),
        Family(0.1, believe(usual), width=2.5),
        Family(0.15, believe(additive), misfit=0.04),
        Family(0.06, believe(low_floor), misfit=0.5),
        Family(0.08, believe(steep), misfit=2.5),
        Family(0.04, believe(between), width=5.0, misfit=0.4),
    )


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
        Belief("the exponent and the floor", exponent, trend.exponent, trend.exponent / 4),
    ]


def line(trend: Trend) -> list[Belief]:
    return [
        Belief("the loss's unit", {"A": 1, "alpha": -LOG_COMPUTE}, 1.0, 3.0),
        Belief("the exponent", {"alpha": 1}, trend.slope, 0.02),
    ]


def power(trend: Trend) -> list[Belief]:
    return _fall(trend.untilted, {"A": 1, "alpha": -LOG_COMPUTE}, 0.0, {"alpha": 2})


_TERMS = {"A": 0.5, "B": 0.5, "alpha": -LOG_SIZE / 2, "beta": -LOG_DATA / 2}  # the mean log of the two terms
_MEAN_EXPONENT = {"alpha": 0.5, "beta": 0.5}


def _split(trend: Trend, gap: float = 0.15) -> list[Belief]:
    balance = {"A": 1, "B": -1, "alpha": -LOG_SIZE, "beta": LOG_DATA}
    return [
        Belief("the balance of size and data", balance, trend.balance * trend.exponent, 0.8 * trend.exponent),
        Belief("the gap between alpha and beta", {"alpha": 1, "beta": -1}, 0.0, gap * trend.exponent),
    ]


def chinchilla(trend: Trend) -> list[Belief]:
    return [*_fall(trend.untilted, _TERMS, math.log(2), _MEAN_EXPONENT), *_split(trend.untilted)]


def tied(trend: Trend) -> list[Belief]:
    return [*chinchilla(trend)[:3], *_split(trend.untilted, gap=0.0)]


def coupled(trend: Trend) -> list[Belief]:
    trend = trend.untilted
    k = trend.coupling * trend.exponent
    added = k * math.log(2)  # to the mean log of two equal terms by their coupled sum; it is linearised in log k
    fall = _fall(trend, {**_TERMS, "k": added}, added * (1 - math.log(k)), _MEAN_EXPONENT)
    return [*fall, *_split(trend), Belief("the coupling k", {"k": 1}, math.log(k), trend.coupling_spread)]


def tilted(trend: Trend) -> list[Belief]:
    flattening = trend._replace(slope=trend.slope - trend.tilt, tilt=0.0)
    # No sweep of small runs can show the tilt, so it has no note.
    return [*coupled(flattening), Belief("", {"gamma": 1}, trend.tilt, TILT_SPREAD * trend.tilt)]


def perplexity(trend: Trend) -> list[Belief]:
    """The coupled term is no longer in the unit of E, but is the reducible loss in nats."""
    unit, slope, *others = coupled(trend)
    log_floor = math.log(USUAL_LOSS * (1 - 2 * trend.slope / trend.untilted.exponent))
    return [unit, Belief(slope.about, {**slope.weights, "E": 0}, slope.mean + log_floor, 2 * slope.sd), *others]


def data_constrained(trend: Trend) -> list[Belief]:
    return [
        *tilted(trend),
        Belief("the decay of excess parameters R_N", {"R_N": 1}, math.log(10), 1.5),
        Belief("the decay of repeated tokens R_D", {"R_D": 1}, math.log(15), 1.0),
        Belief("the overfitting omega", {"omega": 1}, 0.2, 0.15),
    ]


def near(guess: Mapping[str, float]) -> tuple[Family, ...]:
    """For a user's own law, of which no trend says anything. A positive guess is held as its log."""
    beliefs = [
        Belief(name, {name: 1}, *((math.log(value), 2.0) if value > 0 else (value, 2 * max(1, -value))))
        for name, value in guess.items()
    ]
    return Family(0.8, beliefs), Family(0.2, beliefs, width=3.0)
