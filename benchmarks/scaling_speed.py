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
    timed("default plan", lambda: scaling.plan(1e21, 1e23))
    timed("default plan with shared trunks", lambda: scaling.plan(1e21, 1e23, cooldown=0.2))
    for count in (2_000, 20_000):
        candidates = simulated(count).drop(columns="loss")
        timed(f"plan over {count:,} candidates", lambda rows=candidates: scaling.plan(1e21, 1e23, rows))
    rows = simulated(2_000).drop(columns="loss")
    timed("plan over 2,000 sizes, of which at most 5", lambda: scaling.plan(1e21, 1e23, rows, max_sizes=5))
