"""Forecasting tasks made from published studies and from simulated laws, for scaling_constants.py."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from budgetdoe import scaling
from budgetdoe.scaling import backtesting, outcomes

SETTINGS = ["params", "tokens", "flops"]
NOT_SWEEPS = {"chinchilla_all245", "gemstones_checkpoints", "muennighoff_all", "olmo_targets", "regmix"}
RIVALS = [("gadre", "loss"), ("porian", "loss"), ("kempner", "c4_loss"), ("kempner", "code_loss")]
CHANCE = dict.fromkeys(["hellaswag", "arc_easy", "arc_challenge", "openbookqa", "sciq"], 0.25)
CHANCE |= {"piqa": 0.5, "winogrande": 0.5, "csqa": 0.2, "socialiqa": 1 / 3, "lambada_openai": 0.0}
EXACT = "simulated, noise alone"
# Simulated laws: the ranges of the mean exponent, of the coupling k and of the slope in compute.
FAMILIES = {
    "additive": ((0.25, 0.38), (1, 1), (0.04, 0.058)),
    "steep": ((0.33, 0.46), (0.4, 0.7), (0.035, 0.06)),
    "low floor": ((0.1, 0.2), (0.15, 0.6), (0.04, 0.06)),
    "fast": ((0.18, 0.34), (0.3, 0.9), (0.04, 0.08)),
}


class Task(NamedTuple):
    """Forecast the `hidden` runs from those `seen`; or, given a budget, from what a plan buys among them."""

    study: str
    kind: str
    seen: pd.DataFrame
    hidden: pd.DataFrame
    budget: float | None = None


def published_sweeps(folder):
    """Each table of runs, with its study: the first word of its name."""
    for path in sorted(folder.glob("runs/*.csv")):
        if path.stem not in NOT_SWEEPS:
            yield path.stem.split("_")[0], pd.read_csv(path)[[*SETTINGS, "loss"]]


def simulated_sweeps(seed, count):
    """A quarter are a law plus noise. The rest also stray from it, in a way of their own: waves and a size effect."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        family, ranges = list(FAMILIES.items())[index % 4]
        exponent, k, slope = (rng.uniform(*each) for each in ranges)
        params = np.repeat(10 ** rng.uniform(7.2, 8.2) * 1.6 ** np.arange(9), 6)
        tokens = params * np.tile(5 * 2.0 ** np.arange(6), 9) * rng.uniform(1, 1.5)
        place = np.log([params / 1e9, tokens / 2e10])
        gap, balance = exponent * rng.normal([0, -0.3], [0.15, 0.8]) / 2
        terms = np.array([[balance], [-balance]]) - np.array([[exponent + gap], [exponent - gap]]) * place
        share = min(2 * slope / exponent, 0.99)
        loss = 2.5 * (1 - share + share * (np.exp(terms / k).sum(axis=0) / (2 * np.cosh(balance / k))) ** k)
        waves = np.cos(rng.normal(0, 0.4, (2, 8, 2)) @ place + rng.uniform(0, 2 * np.pi, (2, 8, 1))).sum(axis=1) / 2
        parts = [waves[0], (waves[1] + 0.5) * np.minimum((1e9 / tokens) ** 0.7, 3), np.repeat(rng.normal(size=9), 6)]
        exact = index % 16 >= 12
        stray = 0 if exact else rng.lognormal(np.log([0.006, 0.02, 0.002]), 0.7) @ parts
        loss *= np.exp(stray + rng.lognormal(np.log(0.002), 0.6) * rng.normal(size=len(loss)))
        runs = pd.DataFrame({"params": params, "tokens": tokens, "flops": 6 * params * tokens, "loss": loss})
        yield EXACT if exact else f"simulated, {family}", runs


def extrapolations(study, runs):
    """Hide the top of a sweep, cut at three heights, and keep all the runs that are 10, 30 or 100 times cheaper."""
    usual = runs[(runs.tokens / runs.params).between(1, 10_000)]
    for top in {usual.flops[usual.flops <= usual.flops.max() / cut].max() for cut in (1, 4, 16)}:
        hidden = usual[usual.flops.between(top / 2, top)]
        middling = hidden[(hidden.tokens / hidden.params).between(*backtesting.USUAL_RATIOS)]
        for reach in (10, 30, 100):
            seen = runs[runs.flops <= 1.001 * top / reach]
            if len(seen) >= 4 and seen.flops.max() >= 8 * seen.flops.min():
                yield Task(study, "all cheaper runs", seen, middling if len(middling) else hidden)


def purchases(study, runs):
    """Hide the top of a sweep, and give a plan a budget to spend on the runs that are 10 or 100 times cheaper."""
    usual = runs[(runs.tokens / runs.params).between(*backtesting.USUAL_RATIOS)]
    top = usual.flops.max()
    for reach in (10, 100):
        pool = runs[runs.flops <= 1.001 * top / reach]
        for budget in np.array(backtesting.BUDGETS) * top / reach:
            if backtesting.leaves_a_choice(pool.flops, budget):
                yield Task(study, "planned runs", pool, usual[usual.flops >= top / 2], budget)


def bought(task, law):
    """The task with only the runs that its plan buys, and the error that the plan promised."""
    if task.budget is None:
        return task, np.nan
    plan = scaling.plan(task.budget, task.hidden[SETTINGS], task.seen[SETTINGS], law=law)
    return task._replace(seen=task.seen[plan.counts > 0], budget=None), plan.error


def sweep_tasks(folder):
    for study, runs in published_sweeps(folder):
        yield from extrapolations(study, runs)
        yield from purchases(study, runs)


def simulated_tasks(seed, count, *, exact):
    """Two plans for each sweep. Laws with noise alone are included if `exact`."""
    for kind, runs in simulated_sweeps(seed, count):
        if kind == EXACT and not exact:
            continue
        tasks = list(purchases("simulated", runs))
        yield from (task._replace(kind=kind) for task in (tasks[0], tasks[-1]))


def curve_tasks(folder):
    """The published splits; then checkpoints against tokens, final losses against size, and simulated power laws."""

    def task(study, kind, x, loss, seen):
        curve = pd.DataFrame({"x": np.asarray(x, float), "loss": np.asarray(loss)})
        return Task(study, kind, curve[np.asarray(seen)], curve[~np.asarray(seen)])

    points = pd.concat(pd.read_csv(path, dtype={"model": str}) for path in folder.glob("series/*.csv"))
    for (domain, *_), curve in points.groupby(["domain", "task", "model"]):
        yield task(domain, "vision" if domain == "IC" else "language", curve.x, curve.y, curve.train == 1)
    for _, run in list(pd.read_csv(folder / "runs/gemstones_checkpoints.csv").groupby("trunk"))[::3]:
        yield task("gemstones", "checkpoints", run.tokens, run.loss, run.tokens <= run.tokens.max() / 4)
    for _, runs in published_sweeps(folder):
        best = runs.loc[runs.groupby(np.log(runs.flops).round()).loss.idxmin()]
        if (seen := best.flops < best.flops.max() / 9).sum() >= 4:
            yield task("frontiers", "frontiers", best.flops, best.loss, seen)
    rng, x = np.random.default_rng(0), np.geomspace(1e3, 1e6, 10)
    for _ in range(24):
        reducible = np.exp(rng.uniform(-1.5, 4)) * (x / 1e5) ** -rng.uniform(0.1, 0.6)
        yield task("simulated", "simulated", x, (1 + reducible) * rng.lognormal(0, rng.uniform(0, 0.02), 10), x < 2e5)


def recipe_tasks(folder):
    """Two corpora of one study, with the runs that both made at the top hidden. Of many such tasks, every third."""
    for study, column in RIVALS:
        tables = [pd.read_csv(path) for path in sorted(folder.glob(f"runs/{study}_*.csv"))]
        tables = [table[SETTINGS].assign(loss=table[column]).dropna() for table in tables]
        for number, (old, new) in enumerate(combinations(tables, 2)):
            apart = abs(np.log(old[SETTINGS[:2]].to_numpy()[:, None] / new[SETTINGS[:2]].to_numpy())).max(axis=2)
            pairs = old.assign(difference=np.log(new.loss.to_numpy()[apart.argmin(axis=1)] / old.loss))
            pairs = pairs[(apart.min(axis=1) < 0.03) & (pairs.tokens >= 5 * pairs.params)]
            both, top = pd.concat([old.assign(recipe="A"), new.assign(recipe="B")]), pairs.flops.max()
            for reach in (10, 30, 100) if len(tables) <= 3 else [(10, 30, 100)[number % 3]]:
                yield Task(
                    study, f"{study}, {column}", both[both.flops <= 1.001 * top / reach], pairs[pairs.flops >= top / 2]
                )


def score_tasks(folder):
    """Each benchmark of each family, from the runs 8 times cheaper than the largest, with the forecast loss."""
    for path in sorted(folder.glob("benchmarks/*.csv")):
        for _, runs in pd.read_csv(path).groupby("family"):
            seen, hidden = runs[runs.flops <= runs.flops.max() / 8], runs[runs.flops >= runs.flops.max() / 3]
            for name in (name for name in CHANCE if name in runs):
                fitted = scaling.fit(seen.filter([*SETTINGS, "loss", name]), metric=name, chance=CHANCE[name])
                log_loss = np.log(seen.loss) if "loss" in seen else outcomes.usual_log_loss(fitted.law, seen)
                known = pd.DataFrame({"score": seen[name], "log_loss": log_loss, "chance": CHANCE[name]})
                wanted = pd.DataFrame({"score": hidden[name], "log_losses": list(fitted.log_losses(hidden).T)})
                yield Task(path.stem, "scores", known, wanted)
