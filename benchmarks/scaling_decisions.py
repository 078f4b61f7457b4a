"""Do plans for decisions keep their promises, and do the intervals cover? On simulated sweeps.

    python benchmarks/scaling_decisions.py [DECISION ...] [--count 200] [--seed 0]

Each decision is planned once. Its runs are then trained in many simulated worlds, fitted, and compared with the truth.
No world comes from the package's model. An exact world is a law plus noise. In a straying one, each curve also has
smooth waves of its own, which go on beyond the runs.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from budgetdoe import scaling

TARGET = pd.DataFrame({"params": [7e9], "tokens": [1.4e11]})
BUDGET = 1e21  # a sixth of the target's compute
TUNED = {"lr": (2.5e-4, 1.6e-2), "batch": (32, 2048)}
WAVES = 8
FREQUENCY = 0.4  # in radians for each e-fold of size or tokens
# The median heights of the waves. A world's are a factor of two either side: 1.6 times this in root mean square.
LOSS_WAVES = 0.006  # as in scaling_studies.py
GAP_WAVES = 0.002
BEST_WAVES = 0.075  # the best values of the one public grid lie 0.12 e-folds from their power laws
SCORE_WAVES = 0.01


def places(runs):
    return np.log(runs[["params", "tokens"]].to_numpy(float) / [1e9, 2e10])


@dataclass(frozen=True)
class Waves:
    """A smooth random function of size and tokens, whose standard deviation is about `height`."""

    height: float
    frequencies: np.ndarray
    phases: np.ndarray

    @classmethod
    def drawn(cls, rng, height):
        return cls(height * rng.lognormal(0, 0.7), rng.normal(0, FREQUENCY, (2, WAVES)), rng.uniform(0, 7, WAVES))

    def __call__(self, runs):
        return self.height * np.cos(places(runs) @ self.frequencies + self.phases).sum(axis=1) * (2 / WAVES) ** 0.5


@dataclass(frozen=True)
class Recipe:
    """A coupled law with waves, and a bowl in the learning rate and the batch."""

    exponents: np.ndarray
    terms: np.ndarray  # the logs of the size term and the data term, at 1e9 parameters and 2e10 tokens
    coupling: float
    waves: tuple[Waves, ...]
    best_powers: np.ndarray  # for each tuned column: the log of its best value there, and its two powers
    best_waves: tuple[Waves, ...]
    noise: float

    @classmethod
    def drawn(cls, rng, strays):
        exponents = rng.uniform(0.18, 0.38) * rng.lognormal(0, 0.08, 2)
        coupling = rng.uniform(0.4, 1)
        share = 2 * rng.uniform(0.04, 0.055) / exponents.mean()  # of the loss that is above the floor
        terms = np.log(share / (1 - share)) - coupling * np.log(2) + rng.normal(0, 0.1, 2)
        waves = (Waves.drawn(rng, LOSS_WAVES * strays),)
        return cls(exponents, terms, coupling, waves, *_best_values(rng, strays), rng.lognormal(np.log(0.002), 0.5))

    def rival(self, rng, strays):
        """It makes better or worse use of size and of tokens, has other exponents, and has other best values."""
        terms = self.terms - self.exponents * rng.normal(0, 0.4, 2)
        exponents = self.exponents * rng.lognormal(0, 0.05, 2)
        waves = (*self.waves, Waves.drawn(rng, GAP_WAVES * strays))
        return Recipe(exponents, terms, self.coupling, waves, *_best_values(rng, strays), self.noise)

    def log_loss(self, runs):
        """At the best learning rate and batch, without noise."""
        terms = (self.terms - self.exponents * places(runs)) / self.coupling
        law = np.log(1.8) + np.logaddexp(0, self.coupling * np.logaddexp(*terms.T))
        return law + sum(waves(runs) for waves in self.waves)

    def best(self, runs):
        logs = np.c_[np.ones(len(runs)), places(runs)] @ self.best_powers.T
        return np.exp(logs + np.column_stack([waves(runs) for waves in self.best_waves]))

    def regret(self, runs):
        rate, batch = np.log(runs[list(TUNED)].to_numpy() / self.best(runs)).T
        return 0.005 * (rate**2 + batch**2 - 0.8 * rate * batch)

    def trained(self, runs, rng):
        """Runs diverge at six times the best learning rate."""
        log_loss = self.log_loss(runs) + rng.normal(0, self.noise, len(runs))
        if "lr" in runs:
            log_loss = np.where(runs.lr < 6 * self.best(runs)[:, 0], log_loss + self.regret(runs), np.inf)
        return runs.assign(loss=np.exp(log_loss))


def _best_values(rng, strays):
    powers = rng.normal([[np.log(1.2e-3), -0.35, 0], [np.log(400), 0.1, 0.45]], [0.6, 0.25, 0.25])
    return powers, tuple(Waves.drawn(rng, BEST_WAVES * strays) for _ in TUNED)


def inside(found, name, truth):
    return found[f"{name}lower"] <= truth <= found[f"{name}upper"]


def size(plan, rng, strays):
    world = Recipe.drawn(rng, strays)
    found = scaling.fit(world.trained(plan.sheet, rng)).optimal(plan.sweep.target.flops).iloc[0]
    sizes = pd.DataFrame({"params": np.geomspace(1e8, 1e12, 400)})
    best = sizes.params[world.log_loss(sizes.assign(tokens=found.flops / 6 / sizes.params)).argmin()]
    return {"error": np.log(found.params / best), "best size": inside(found, "params_", best)}


def recipes(plan, rng, strays):
    old = Recipe.drawn(rng, strays)
    worlds = {"A": old, "B": old.rival(rng, strays)}
    runs = pd.concat(worlds[label].trained(part, rng) for label, part in plan.sheet.groupby("recipe"))
    found = scaling.fit(runs, by="recipe", tune=list(plan.sweep.tune)).contrast(TARGET, "B", "A").iloc[0]
    gap = (worlds["B"].log_loss(TARGET) - old.log_loss(TARGET))[0]
    steps = np.linspace(-6, 6, 241)
    larger = pd.DataFrame(np.exp(steps / 2)[:, None] * TARGET.to_numpy(), columns=TARGET.columns)
    multiplier = np.exp(steps[abs(old.log_loss(larger) - worlds["B"].log_loss(TARGET)).argmin()])
    return {
        "error": found.difference - gap,
        "gap": inside(found, "", gap + rng.normal(0, 2**0.5 * old.noise)),
        "multiplier": inside(found, "multiplier_", multiplier),
    }


def settings(plan, rng, strays):
    world = Recipe.drawn(rng, strays)
    found = scaling.fit(world.trained(plan.sheet, rng), tune=list(TUNED)).best(TARGET)
    best = dict(zip(TUNED, world.best(TARGET)[0], strict=True))
    covered = {f"best {name}": inside(found.iloc[0], f"{name}_", value) for name, value in best.items()}
    return {"error": world.regret(found)[0], **covered}


def score(plan, rng, strays):
    world = Recipe.drawn(rng, strays)
    middle = world.log_loss(TARGET)[0] + rng.uniform(0, 0.35)
    steepness = rng.lognormal(np.log(8), 0.35)
    gain = rng.uniform(0.45, 0.7)
    waves = Waves.drawn(rng, SCORE_WAVES * strays)
    runs = world.trained(pd.concat([plan.sheet, TARGET], ignore_index=True), rng)
    smooth = 0.25 + gain * expit(steepness * (middle - np.log(runs.loss))) + waves(runs)
    runs["quiz"] = np.clip(smooth + rng.normal(0, 0.007, len(runs)), 0, 1)
    found = scaling.fit(runs[:-1], metric="quiz", chance=0.25).predict(TARGET).iloc[0]
    actual = runs.iloc[-1]
    error = np.log(found.loss / actual.loss)
    return {"error": error, "loss": inside(found, "loss_", actual.loss), "score": inside(found, "", actual.quiz)}


# Each decision's trial, and what its plan is asked for.
DECISIONS = {
    "size": (size, {"target": scaling.OptimalSize(1e23)}),
    "recipes": (recipes, {"recipes": ["A", "B"]}),
    "settings": (settings, {"tune": TUNED}),
    "both": (recipes, {"recipes": ["A", "B"], "tune": TUNED}),
    "score": (score, {}),
}


def measure(name, count, seed):
    trial, asked = DECISIONS[name]
    plan = scaling.plan(BUDGET, **{"target": TARGET} | asked)
    for strays in (False, True):
        rng = np.random.default_rng(seed)
        found = pd.DataFrame([trial(plan, rng, strays) for _ in range(count)])
        errors = found.pop("error")
        obtained = errors.mean() if plan.sweep.aim.is_regret else np.sqrt(np.mean(errors**2))
        covered = ", ".join(f"{each} {share:.0%}" for each, share in found.mean().items())
        world = "straying" if strays else "exact"
        print(f"{name:9}{world:9} promised {plan.error:.2%}, obtained {obtained:.2%}; covered: {covered}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("decisions", nargs="*", default=list(DECISIONS), help=", ".join(DECISIONS))
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.decisions:
        measure(name, arguments.count, arguments.seed)
