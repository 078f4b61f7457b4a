import json

import pandas as pd
import pytest

from budgetdoe.cli import main


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answer(capsys, line):
    assert main([*line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_plan_filled_in_is_the_input_of_fit_and_of_the_next_round(capsys, tmp_path):
    first = answer(capsys, "plan --budget 1e21 --target 7B,2T --out plan.csv --plot plan.png")
    runs = pd.read_csv("plan.csv")
    assert runs.loss.isna().all() and runs.flops.sum() == pytest.approx(first["cost"])
    assert (tmp_path / "plan.png").stat().st_size > 10_000
    runs.assign(loss=1.69 + 406.4 / runs.params**0.34 + 410.7 / runs.tokens**0.28).to_csv("plan.csv", index=False)
    (forecast,) = answer(capsys, "fit plan.csv --at 7B,2T")["forecasts"]
    assert forecast["lower"] < 1.69 + 406.4 / 7e9**0.34 + 410.7 / 2e12**0.28 < forecast["upper"]
    assert answer(capsys, "plan --budget 1e21 --target 7B,2T --completed plan.csv")["error"] < first["error"]
    assert main(["plan", "--budget", "1e21", "--target", "1e23", "--completed", "plan.csv", "--out", "next.csv"]) == 0
    assert "budgetdoe fit plan.csv next.csv" in capsys.readouterr().err
    assert main(["plan", "--budget", "1e21", "--target", "1e23", "--out", "plan.csv"]) == 2
    assert pd.read_csv("plan.csv").loss.notna().all()


def test_costs_in_hours_a_curve_and_a_plan_of_ones_own(capsys, tmp_path):
    (tmp_path / "own.csv").write_text("params,tokens\n100M,2B\n200M,4B\n400M,8B\n800M,16B\n")
    options = "--cost C/1e18 --overhead 1 --sizes 100M,300M,1B --ratio-range 10,40 --score own.csv --curve"
    result = answer(capsys, f"plan --budget 300 --target 1e22 {options} --plot curve.svg")
    ours, *_, theirs = result["comparison"]
    assert theirs["design"] == "your plan" and theirs["cost"] == pytest.approx(4 + 1.2 * 85)
    assert ours["error"] < theirs["error"] and len(result["curve"]) == 7


def test_the_budget_for_an_error_is_found(capsys):
    result = answer(capsys, "plan --error 1.5% --target 1e23 --sizes 200M,600M,2B,6B --ratio-range 10,40")
    assert 0.012 < result["error"] <= 0.015 and result["cost"] <= result["budget"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--budget 1e9 --target 1e23", "too small for a useful plan"),
        ("--target 1e23", "give a --budget"),
        ("--budget 1e21", "give a --target"),
        ("--budget 1e21 --target 7B,2T --for size", "in FLOPs"),
    ],
)
def test_bad_requests_name_their_cause(capsys, line, message):
    assert main(["plan", *line.split()]) != 0
    assert message in capsys.readouterr().err


def test_plans_for_decisions_say_how_to_fit_them(capsys):
    assert main(["plan", "--budget", "1e20", "--target", "1e22", "--recipes", "A,B", "--out", "recipes.csv"]) == 0
    printed = capsys.readouterr()
    assert "It should detect a gap of" in printed.out and "fit recipes.csv --by recipe" in printed.err
    options = "--tune lr=1e-4:1e-2 --throughput 400T --shapes context=1024 --out tuned.csv --plot tuned.png"
    assert answer(capsys, f"plan --budget 100 --target 1B,20B {options}")["cost"] <= 100
    runs = pd.read_csv("tuned.csv")
    assert (runs.steps * runs.batch * 1024 == runs.tokens).all() and runs.lr.between(1e-4, 1e-2).all()
