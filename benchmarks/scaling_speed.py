"""CPU seconds of fits and plans on simulated runs: python benchmarks/scaling_speed.py [CHINCHILLA.csv]"""

import sys
import time

import numpy as np
import pandas as pd

from budgetdoe import scaling


def simulated(count):
    rng = np.random.default_rng(count)
    params = np.exp(rng.uniform(np.log(2e7), np.log(5e9), count))
    tokens = params * np.exp(rng.uniform(np.log(3), np.log(300), count))
    loss = (1.69 + 406.4 / params**0.34 + 410.7 / tokens**0.28) * np.exp(0.005 * rng.standard_normal(count))
    return pd.DataFrame({"params": params, "tokens": tokens, "loss": loss})


def timed(name, work):
    """The best of three, which leaves imports out."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    print(f"{name:45} {min(seconds):8.3f}", flush=True)


if __name__ == "__main__":
    for count in (250, 5_000, 50_000):
        runs = simulated(count)
        timed(f"default fit, {count:,} runs", lambda runs=runs: scaling.fit(runs))
    fitted, many = scaling.fit(simulated(250)), simulated(5_000)
    timed("forecast 5,000 runs", lambda: fitted.predict(many))
    runs = pd.read_csv(sys.argv[1]) if len(sys.argv) > 1 else simulated(240)
    timed(f"Huber fit, {len(runs)} runs", lambda: scaling.fit(runs, method="huber"))
    timed("the same with 1,000 resamples", lambda: scaling.fit(runs, method="huber").intervals())
    runs, at = simulated(2_000), (7e9, 2e12)
    recipes = runs.assign(recipe=np.resize(list("ABCD"), len(runs)))
    timed("fit and contrast, 2,000 runs of 4 recipes", lambda: scaling.fit(recipes, by="recipe").contrast(at, "B", "A"))
    settings = np.random.default_rng(0).normal(size=(2, len(runs)))
    tuned = runs.assign(lr=2e-3 * np.exp(settings[0]), batch=200 * np.exp(settings[1]))
    tuned["loss"] *= np.exp(0.005 * (settings**2).sum(axis=0))
    timed("fit and best lr and batch, 2,000 runs", lambda: scaling.fit(tuned, tune=["lr", "batch"]).best(at))
    both = tuned.assign(recipe=recipes.recipe)
    timed("the same for each of 4 recipes", lambda: scaling.fit(both, by="recipe", tune=["lr", "batch"]).best(at))
    scored = runs.eval("quiz = 0.25 + 0.6 / (1 + (loss / 2.6) ** 8)")
    timed("fit and forecast a score, 2,000 runs", lambda: scaling.fit(scored, metric="quiz", chance=0.25).predict(at))
    timed("fit one amount, 2,000 runs", lambda: scaling.fit(runs[["tokens", "loss"]], x="tokens"))
    timed("best size", lambda: fitted.optimal(1e23))
    timed("plan for two recipes", lambda: scaling.plan(1e21, at, recipes=["A", "B"]))
    ranges = {"lr": (1e-4, 1e-2), "batch": (32, 2048)}
    timed("plan for lr and batch", lambda: scaling.plan(1e21, at, tune=ranges))
    timed("plan for two recipes, each tuned", lambda: scaling.plan(1e21, at, recipes=["A", "B"], tune=ranges))
    timed("default plan", lambda: scaling.plan(1e21, 1e23))
    timed("default plan with shared trunks", lambda: scaling.plan(1e21, 1e23, cooldown=0.2))
    for count in (2_000, 20_000):
        candidates = simulated(count).drop(columns="loss")
        timed(f"plan over {count:,} candidates", lambda rows=candidates: scaling.plan(1e21, 1e23, rows))
    rows = simulated(2_000).drop(columns="loss")
    timed("plan over 2,000 sizes, of which at most 5", lambda: scaling.plan(1e21, 1e23, rows, max_sizes=5))
