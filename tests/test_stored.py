"""Files written at each format version open whole. They are never written again; a new version adds a folder.

The losses in them are simulated.
"""

from pathlib import Path

import pytest

import budgetdoe as bd
from budgetdoe import files, scaling

V1 = Path(__file__).parent / "stored" / "v1"


@pytest.mark.parametrize(
    ("name", "forecast"),
    [("bayes.json", [2.178443447, 2.099077606, 2.254898798]), ("huber.json", [2.267544761, 2.155468799, 2.375458321])],
)
def test_a_saved_fit_forecasts_as_it_did_when_saved(name, forecast):
    fitted = scaling.from_dict(files.read_json(V1 / name, kind="fit"))
    found = fitted.predict({"params": 7e9, "tokens": 2e12})
    assert list(found[["loss", "lower", "upper"]].iloc[0]) == pytest.approx(forecast, rel=1e-5)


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
