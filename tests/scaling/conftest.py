import numpy as np
import pandas as pd
import pytest


def hoffmann(runs):
    return 1.69 + 406.4 / runs["params"] ** 0.34 + 410.7 / runs["tokens"] ** 0.28


def simulate(sizes=(3e7, 6e7, 1.2e8, 2.5e8, 5e8, 1e9), ratios=(5, 10, 20, 40, 80), noise=0.002, seed=0):
    params = np.repeat(sizes, len(ratios))
    runs = pd.DataFrame({"params": params, "tokens": params * np.tile(ratios, len(sizes))})
    scatter = np.exp(noise * np.random.default_rng(seed).standard_normal(len(runs)))
    return runs.assign(flops=6 * runs.params * runs.tokens, loss=hoffmann(runs) * scatter)


@pytest.fixture
def truth():
    return hoffmann


@pytest.fixture
def sweep():
    """A function that simulates a grid of runs from `truth`."""
    return simulate


@pytest.fixture
def large():
    return pd.DataFrame({"params": [7e9, 3e10], "tokens": [1.4e11, 6e11]})
