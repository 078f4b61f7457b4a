import json
import math
from pathlib import Path

import pytest

from budgetdoe.cli import main

MODELS = Path(__file__).parents[2] / "models"
LINE = """
version = 1
candidates.grid.x = [-1, -0.5, 0, 0.5, 1]
response = "1 + x"
criterion = "D"
constraints = [{type = "RunCount", n = 4}]
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    monkeypatch.chdir(tmp_path)
    Path("line.toml").write_text(LINE)
    return run


@pytest.mark.parametrize(
    ("model", "out"), [("training_runs", "a.csv"), ("baking_days", "a.xlsx"), ("logistic_threshold", "a.jsonl")]
)
def test_what_solve_wrote_scores_the_same(run, model, out):
    solved = run("solve", MODELS / f"{model}.toml", "--out", out, "--gap", "1%")
    scored = run("evaluate", MODELS / f"{model}.toml", out)
    assert (scored["candidates"], scored["violations"]) == (solved["candidates"], [])
    assert scored["value"] == pytest.approx(solved["value"], rel=1e-12)


def test_a_list_of_runs_off_the_grid_is_scored_as_it_stands(run):
    Path("mine.csv").write_text("X\n-1\n-0.3\n0.3\n1\n")
    scored = run("evaluate", "line.toml", "mine.csv")
    assert scored["value"] == pytest.approx(math.log(4 * 2.18))
    assert scored["efficiency_bound"] == pytest.approx(math.sqrt(4 * 2.18 / 16), rel=1e-4)
    assert scored["added_candidates"] == 2


def test_a_continuous_region_is_solved_and_scored_alike(run):
    region = "candidates.region.x = {from = -1, to = 1}"
    cubic = LINE.replace("candidates.grid.x = [-1, -0.5, 0, 0.5, 1]", region).replace("1 + x", "poly(x, 3)")
    Path("D.toml").write_text(cubic)
    levels = sorted(row["x"] for row in run("solve", "D.toml", "--relaxed")["runs"])
    assert levels == pytest.approx([-1, -(5**-0.5), 5**-0.5, 1], abs=1e-4)
    Path("I.toml").write_text(cubic.replace('"D"', '"I"'))
    solved = run("solve", "I.toml", "--relaxed", "--out", "a.csv")
    assert run("evaluate", "I.toml", "a.csv")["value"] == pytest.approx(solved["value"], rel=1e-9)


def test_broken_constraints_are_named(run):
    Path("mine.csv").write_text("x,count\n-1,5\n1,5\n")
    scored = run("evaluate", "line.toml", "mine.csv")
    assert (scored["status"], scored["violations"]) == ("infeasible", ["runs"])
    assert scored["value"] == pytest.approx(math.log(100))


@pytest.mark.parametrize(
    "candidates",
    [
        'candidates = {grid.x = [-1, 0, 0.5, 1], where = "x <= 0.5"}',
        'candidates = {region.x = {from = -1, to = 1}, where = "x <= 0.5"}',
        "candidates = {grid.x = [-1, -0.123, 0.5, 1], where.x = [-1, -0.123, 0.5]}",
        "candidates.region.x = {from = -1, to = 0.5}",
    ],
)
def test_a_run_that_the_candidates_rule_out_is_a_violation(run, candidates):
    Path("cut.toml").write_text(LINE.replace("candidates.grid.x = [-1, -0.5, 0, 0.5, 1]", candidates))
    Path("inside.csv").write_text("x\n-1\n-0.123\n0.5\n0.5\n")
    Path("outside.csv").write_text("x\n-1\n-1\n1\n1\n")
    assert run("evaluate", "cut.toml", "inside.csv")["violations"] == []
    scored = run("evaluate", "cut.toml", "outside.csv")
    assert (scored["status"], scored["violations"]) == ("infeasible", ["runs outside the candidates' limits"])
    assert scored["value"] == pytest.approx(math.log(16))
