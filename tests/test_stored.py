"""Files written at each format version open whole. They are never written again; a new version adds a folder.

The losses in them are simulated.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe import files, scaling

V1 = Path(__file__).parent / "stored" / "v1"


AT = {"params": 7e9, "tokens": 2e12}


def test_a_saved_huber_fit_forecasts_as_it_did_when_saved():
    found = scaling.from_dict(files.read_json(V1 / "huber.json", kind="fit")).predict(AT)
    assert list(found[["loss", "lower", "upper"]].iloc[0]) == pytest.approx([2.2675448, 2.1554688, 2.3754583], rel=1e-4)


@pytest.mark.parametrize("prior_scale", [1, 3])
def test_a_saved_default_fit_is_fitted_again_and_says_so(prior_scale):
    saved = files.read_json(V1 / "bayes.json", kind="fit")
    for branch in saved["state"]["branches"]:
        branch["root"] = prior_scale * np.array(branch["root"])
    with pytest.warns(UserWarning, match="its forecasts differ"):
        fitted = scaling.from_dict(saved)
    anew = scaling.fit(
        pd.DataFrame(saved["runs"]).drop(columns=["status", "weight"]), "coupled", prior_scale=prior_scale
    )
    pd.testing.assert_frame_equal(fitted.predict(AT), anew.predict(AT))
    assert "its forecasts differ" in fitted.notes[0] and len(fitted.table) == 8
    assert 2.099 < fitted.predict(AT).loss[0] < 2.255  # its interval when it was saved


def test_a_filled_plan_keeps_every_run():
    runs = files.read_runs(V1 / "plan.csv")
    assert len(runs) == 8
    assert list(runs[["params", "tokens", "flops", "loss"]].iloc[-1]) == [6e8, 1.2e10, 4.32e19, 2.7167]


def test_a_problem_file_declares_the_same_problem():
    problem = files.read_problem(V1 / "problem.toml").problem
    assert (len(problem.table), len(problem.parameters)) == (24, 10)
    design = bd.evaluate(problem, [1] * 24)
    assert design.usage["cost"][:2] == (problem.table["cost"].sum(), 1100)
    assert design.usage["centre run"].used == 1
