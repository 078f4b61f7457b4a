"""A simulated sweep without noise, and logs that end in it."""

import numpy as np
import pandas as pd

NAMES = ["params", "tokens", "flops", "loss"]


def law(params, tokens):
    return 1.82 + 478 / params**0.347 + 2144 / tokens**0.367


def sweep():
    params, ratio = (each.ravel() for each in np.meshgrid([2e7, 5e7, 1e8, 2e8, 5e8, 1e9], [5, 10, 20, 40, 80]))
    tokens = params * ratio
    return pd.DataFrame({"params": params, "tokens": tokens, "flops": 6 * params * tokens, "loss": law(params, tokens)})


def sweep_log(steps=8):
    """Each run of the sweep, logged at even steps on the way to its final loss."""
    log = sweep().drop(columns="flops").assign(run=[f"run-{each}" for each in range(30)])
    log = log.merge(pd.DataFrame({"_step": np.arange(1, steps + 1)}), how="cross")
    tokens = log["tokens"] * log["_step"] / steps
    return log.assign(tokens=tokens, loss=law(log["params"], tokens))


def assert_is_sweep(runs, expected=None):
    np.testing.assert_allclose(runs[NAMES], (sweep() if expected is None else expected)[NAMES], rtol=1e-9)
