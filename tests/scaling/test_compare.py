import numpy as np
import pandas as pd
import pytest

from budgetdoe import InputError, scaling
from budgetdoe.scaling import compare_laws


def sweep(k):
    """Simulated from the coupled law, which is Chinchilla's at k = 1."""
    params, ratio = (axis.ravel() for axis in np.meshgrid(np.geomspace(2e7, 5e9, 7), np.geomspace(2, 600, 5)))
    loss = 1.7 + ((406 / params**0.34) ** (1 / k) + (410 / (params * ratio) ** 0.28) ** (1 / k)) ** k
    noise = np.exp(0.002 * np.random.default_rng(0).normal(size=len(loss)))
    return pd.DataFrame({"params": params, "tokens": params * ratio, "loss": loss * noise})


@pytest.mark.parametrize(
    ("k", "truth", "close"), [(1, "chinchilla", ["chinchilla", "coupled"]), (0.4, "coupled", ["coupled"])]
)
def test_the_law_that_made_the_runs_wins(k, truth, close):
    """Once the cheap runs have taught it k = 1, the coupled law extrapolates as well as Chinchilla's."""
    result = compare_laws(sweep(k), ["power", "chinchilla", "coupled"])
    factors = result.by_prior("conditional")[1.0]
    assert result.best == truth
    assert factors.index[factors > -1].tolist() == close and factors.drop(close).max() < -10
    assert result.table.set_index("model")["parameters"].to_dict() == {"power": 3, "chinchilla": 5, "coupled": 6}


def test_conditional_evidence_is_given_the_cheap_finished_runs():
    runs = sweep(1)
    cheap = runs.loc[(runs["params"] * runs["tokens"]).nsmallest(18).index]
    result = compare_laws(pd.concat([runs[:4].assign(loss=np.nan), runs]), ["chinchilla", "line"])
    whole, early = (scaling.fit(part, "chinchilla").log_evidence for part in (runs, cheap))
    assert (result.runs, result.cheap) == (35, 18)
    assert result.table["conditional"][0] == pytest.approx(whole - early, abs=0.01)


def test_by_default_only_laws_that_the_columns_allow_are_compared():
    flops = np.geomspace(1e16, 1e22, 12)
    assert compare_laws({"flops": flops, "loss": 1.7 + 1000 / flops**0.15}).table["model"].tolist() == ["power", "line"]


def test_bad_input_is_named():
    with pytest.raises(InputError, match="Did you mean 'chinchilla'"):
        compare_laws(sweep(1), ["chinchila", "line"])
    with pytest.raises(InputError, match="3 runs have a loss"):
        compare_laws(sweep(1)[:3])
