import json

import numpy as np
import pandas as pd
import pytest

from budgetdoe import files, scaling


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


@pytest.fixture
def reloaded():
    """A function that saves a fit as strict JSON and loads it."""
    return lambda fitted: scaling.from_dict(json.loads(files.json_text(scaling.to_dict(fitted))))


@pytest.fixture
def promise():
    """A function that gives losses for a plan's runs and log losses at `points`, drawn as the plan assumes."""

    def draws(planned, points, count, width=1.0):
        assumed, rng = planned.sweep.anticipations[0], np.random.default_rng(0)
        columns = assumed.law.read(pd.concat([planned.sheet, points]))
        misfit = assumed.law.over(columns).misfit
        sites, runs = misfit.sites(columns), len(planned.sheet)
        covariance = assumed.misfit**2 * misfit.covariance(sites.column, sites)
        covariance += misfit.drift**2 * misfit.drift_covariance(sites.column, sites)
        covariance += np.diag(assumed.noise * assumed.law.noise(assumed.estimate, columns)) ** 2
        for stray in rng.multivariate_normal(np.zeros(len(covariance)), covariance, count):
            moves = (
                width * assumed.root[:, 1:] @ rng.standard_normal(assumed.root.shape[1] - 1)
            )  # the first is the loss's unit
            # A recipe's level has a flat prior, but the plan expects a gap of about a tenth of that prior's width.
            parameters = assumed.estimate + moves * [0.1 if "level" in name else 1 for name in assumed.law.parameters]
            log_loss = assumed.law.function(parameters, columns)[0] + stray
            yield planned.sheet.assign(loss=np.exp(log_loss[:runs])), log_loss[runs:]

    return draws
