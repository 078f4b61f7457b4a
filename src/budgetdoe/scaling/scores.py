"""A benchmark score as a function of the loss: chance, then an S-curve up to a ceiling.

It is a law like any other, with a misfit and a drift, whose one column is the loss and whose value is the score.
Recipes may differ in what a loss is worth, as corpora do, so each has a lead along the curve.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, number
from budgetdoe.scaling.constants import ScoreConstants
from budgetdoe.scaling.formulas import one_by_one, stacked
from budgetdoe.scaling.inference import Observations, infer
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.misfit import Misfit
from budgetdoe.scaling.mixture import Mixture, Moments
from budgetdoe.scaling.priors import Belief, Family
from budgetdoe.scaling.tables import Columns, take

LOG_LOSS = "log loss"
RECIPE = "recipe"  # each run's position among the recipes, or 0
UNIT = 0.05  # of log loss, which counts as an e-fold for the misfit: about what an e-fold of compute gains
# How far up its S-curve a score is at the best run, as a logit. A family for each keeps the linearisation honest.
STAGES = (-0.5, -6.5, -5.0, -3.5, -2.0, 1.0, 2.5)
UNSEEN_STAGE = -4.5  # the furthest that a score could have come without showing it
SUDDEN = 3.0  # times as steep as usual: a score that is still at chance may yet rise abruptly
TAKE_OFF = 45.0  # logits for each unit of log loss: about the most abrupt rise that is allowed for
TAKE_OFF_EVERY = 10  # one in so many draws of a score at chance rises like that, so that a 90% range shows it
LEAD_SPREAD = 1.0  # logits by which one recipe may be ahead of the others at the same loss
CURVE_POINTS = 200  # losses at which a curve is drawn, and between which it is interpolated
CLEAR = 0.03  # of the range above chance: a smaller rise over the runs is no sign of learning


@dataclass(frozen=True, eq=False)
class Score:
    """The posterior of the score `name`, which lies between 0 and `full`, and is `chance` for a guesser."""

    name: str
    chance: float
    full: float
    posterior: Mixture
    notes: tuple[str, ...]
    least_log_loss: float

    @classmethod
    def of(cls, name: str, chance: float, scores: Array, runs: Columns, constants: ScoreConstants) -> Score:
        """From each run's score and its `LOG_LOSS` and `RECIPE`. A `chance` above 1 means percentages.

        A score or a log loss may be NaN.
        """
        log_loss = runs[LOG_LOSS]
        full = 100.0 if number(chance, f"the chance of {name}", at_least=0) > 1 else 1.0
        if chance >= full:
            raise InputError(f"the chance of {name} must be below {full:g}. Give a guesser's score, such as 0.25.")
        if (outside := (scores < 0) | (scores > full)).any():
            raise InputError(
                f"{name} must lie between 0 and {full:g}, but row {outside.argmax()} has {scores[outside][0]:g}. "
                "Divide percentages by 100. For a loss, use losses (--losses)."
            )
        if not (known := np.isfinite(scores) & np.isfinite(log_loss)).any():
            raise InputError(f"no finished run has a {name}. Fill in that column.")
        if scores[known].max() < chance / 2:
            raise InputError(f"every {name} is far below the chance of {chance:g}. Give the two in the same unit.")
        recipes = np.arange(runs[RECIPE].max() + 1)
        for own in known & (runs[RECIPE] == recipes[:, None]):
            _check_rising(name, chance, scores[own], log_loss[own], full)
        columns, observed = take(runs, known), scores[known] / full
        law = _law(chance / full, float(log_loss[known].min()), len(recipes), constants)
        priors = law.priors()
        start = priors.means[0]
        mixture = infer(Observations(law, priors, columns, observed), start, np.ones(len(observed)))[0]
        expected = mixture.expected(columns)
        at_chance = expected.max() - chance / full < CLEAR * (1 - chance / full) and np.ptp(expected) < CLEAR
        note = f"{name} is still at chance in these runs, so they cannot tell when it will rise. Add larger runs."
        return cls(name, chance, full, mixture, (note,) * bool(at_chance), float(log_loss[known].min()))

    def interval(self, log_loss: Array, recipe: Array, level: float) -> Array:
        """Rows of forecast, lower and upper, from rows of equally likely values of the log loss."""
        each = [self.posterior.forecast({LOG_LOSS: values, RECIPE: recipe}) for values in log_loss]
        centres, weights, means, sds = zip(*each, strict=True)
        pooled = Moments(np.mean(centres, axis=0), np.hstack(weights) / len(each), np.vstack(means), np.vstack(sds))
        band = pooled.interval(level)
        if self.notes:  # nothing rules out that it takes off just past the runs
            band[2] = np.maximum(band[2], self._taking_off(log_loss.min(axis=0)))
        return self.full * np.clip(band, 0, 1)

    def draws(self, log_loss: Array, recipe: Array, seed: int) -> Array:
        """Joint draws of the score: each row of log losses is read off its own draw of the curve."""
        grid = np.linspace(log_loss.min(), log_loss.max() + UNIT, CURVE_POINTS)
        recipes, of_run = np.unique(recipe, return_inverse=True)
        grids = {LOG_LOSS: np.tile(grid, len(recipes)), RECIPE: np.repeat(recipes, len(grid))}
        curves = self.posterior.draws(grids, len(log_loss), seed, smooth=True)
        # The recipes' curves lie end to end, so a place along them gives both the loss and the recipe.
        places = np.interp(log_loss, grid, np.arange(len(grid))) + of_run * len(grid)
        along = np.arange(curves.shape[1])
        drawn = np.array([np.interp(row, along, curve) for row, curve in zip(places, curves, strict=True)])
        if self.notes:
            sudden = slice(TAKE_OFF_EVERY - 1, None, TAKE_OFF_EVERY)
            drawn[sudden] = np.maximum(drawn[sudden], self._taking_off(log_loss[sudden]))
        return self.full * np.clip(drawn, 0, 1)

    def _taking_off(self, log_loss: Array) -> Array:
        """The share of the full score that is reached if it rises abruptly just past the runs."""
        from scipy.special import expit

        risen = expit(TAKE_OFF * (self.least_log_loss - log_loss) + UNSEEN_STAGE)
        return self.chance / self.full + (1 - self.chance / self.full) * risen


def _check_rising(name: str, chance: float, scores: Array, log_loss: Array, full: float) -> None:
    if len(scores) < 4 or np.ptp(log_loss) == 0:
        return
    (slope, _), covariance = np.polyfit(log_loss, scores, 1, cov=True)
    # Scores a little below chance may dip before they rise.
    is_clear = slope > 4 * np.sqrt(covariance[0, 0]) and slope * np.ptp(log_loss) > CLEAR * full
    if is_clear and scores.max() > chance + 0.1 * full:
        raise InputError(
            f"{name} falls as the runs grow, but a metric must rise. Give 1 − {name}, or use losses (--losses)."
        )


def _law(chance: float, best: float, recipes: int, constants: ScoreConstants) -> Law:
    leads = [f"lead[{code}]" for code in range(recipes) if recipes > 1]

    def beliefs(stage: float, steepness: float) -> list[Belief]:
        return [
            Belief("how far the score has come", {"stage": 1}, stage, 0.8),
            Belief("how fast it rises", {"steepness": 1}, math.log(steepness), constants.steepness_spread),
            Belief("its ceiling", {"headroom": 1}, math.log(constants.headroom), 0.7),
            Belief("its floor", {"floor": 1}, chance, constants.floor_spread * (1 - chance)),
            *(Belief("", {lead: 1}, 0.0, LEAD_SPREAD) for lead in leads),
        ]

    families = tuple(Family(1.0, beliefs(stage, constants.steepness)) for stage in STAGES)
    families += tuple(Family(0.25, beliefs(stage, SUDDEN * constants.steepness)) for stage in STAGES if stage < -4)
    misfit = Misfit(constants.misfit, constants.noise, constants.drift, units={LOG_LOSS: UNIT}).scaled(1 - chance)
    if leads:  # half of the variance is each recipe's own
        halved = replace(misfit, size=misfit.size / 2**0.5, drift=misfit.drift / 2**0.5)
        misfit = replace(halved, recipe=RECIPE, own_misfit=np.ones(recipes), own_drift=np.ones(recipes))
    formula = "floor + (1 - floor) / (1 + headroom) / (1 + exp(-stage) * (loss / least loss)^steepness)"
    parameters, logged = ("stage", "steepness", "headroom", "floor", *leads), frozenset({"steepness", "headroom"})
    return Law("score", formula, parameters, (LOG_LOSS,), partial(_function, best), families, misfit, logged)


def _function(best: float, parameters: Array, columns: Columns) -> tuple[Array, Array]:
    from scipy.special import expit

    stage, log_steepness, log_headroom, floor = one_by_one(parameters[..., :4])
    leads = parameters[..., 4:]
    is_own = columns[RECIPE][:, None] == np.arange(leads.shape[-1])
    climb = np.exp(np.minimum(log_steepness, 30)) * (best - columns[LOG_LOSS])
    risen, ceiling = expit(stage + climb + leads @ is_own.T), expit(-log_headroom)
    gain = (1 - floor) * ceiling * risen
    by_stage = gain * (1 - risen)
    shared = stacked(by_stage, by_stage * climb, -gain * (1 - ceiling), 1 - ceiling * risen)
    return floor + gain, np.concatenate([shared, by_stage[..., None] * is_own], axis=-1)
