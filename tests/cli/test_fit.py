import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from budgetdoe.cli import main

SWEEP = str(Path(__file__).parents[2] / "models" / "scaling" / "simulated_sweep.csv")


def test_forecasts_hold_the_simulated_truth_and_survive_saving(capsys, tmp_path):
    saved, figure = str(tmp_path / "fit.json"), tmp_path / "fit.png"
    questions = ["--at", "7B,2T", "--optimal", "1e23", "--loss", "2.3", "--json"]
    assert main(["fit", SWEEP, *questions, "--save", saved, "--plot", str(figure)]) == 0
    result = json.loads(capsys.readouterr().out)
    (forecast,) = result["forecasts"]
    assert (forecast["params"], forecast["tokens"]) == (7e9, 2e12)
    assert forecast["lower"] < 1.8 + ((150 / 7e9**0.27) ** 2 + (340 / 2e12**0.27) ** 2) ** 0.5 < forecast["upper"]
    assert [(run["row"], run["status"]) for run in result["set_aside"]] == [(16, "diverged"), (23, "unfinished")]
    assert figure.stat().st_size > 10_000
    assert main(["fit", "--load", saved, *questions]) == 0
    assert json.loads(capsys.readouterr().out) == result


def test_named_columns_serve_the_file_of_forecasts_too(capsys, tmp_path):
    runs, wanted = tmp_path / "runs.csv", tmp_path / "wanted.csv"
    runs.write_text(Path(SWEEP).read_text().replace("params,tokens,flops,loss", "weights,text,flops,score"))
    wanted.write_text("weights,text\n7B,2T\n")
    columns = ["--column", "params=weights", "--column", "tokens=text", "--column", "loss=score"]
    assert main(["fit", str(runs), *columns, "--at", "7B,2T", "--at-file", str(wanted), "--json"]) == 0
    typed, read = json.loads(capsys.readouterr().out)["forecasts"]
    assert typed == read


def test_own_formula_with_a_fixed_parameter(capsys):
    law = ["--law", "E + A/C^a", "--guess", "E=2,A=500,a=0.15", "--fix", "E=1.8"]
    assert main(["fit", SWEEP, *law, "--method", "huber", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["parameters"]["a"] == pytest.approx(0.135, abs=0.005)


@pytest.mark.parametrize(
    ("content", "message"),
    [("params,tokens,loss\n1e8,2e9,-3\n", "must not be negative"), ("a,b,loss\n1,2,3\n2,3,2\n", "Name it with x")],
)
def test_bad_files_name_their_cause(capsys, tmp_path, content, message):
    (tmp_path / "runs.csv").write_text(content)
    assert main(["fit", str(tmp_path / "runs.csv")]) == 2
    assert message in capsys.readouterr().err


def test_one_amount_serves_fit_plan_and_backtest(capsys, tmp_path):
    curve = tmp_path / "curve.csv"
    curve.write_text("examples,loss\n" + "".join(f"{2**i},{0.03 + 6 * 2 ** (-0.35 * i)}\n" for i in range(7, 18)))

    def answer(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        printed = capsys.readouterr()
        assert "11 runs" in printed.err and "Ignored" not in printed.err
        return json.loads(printed.out)

    for named in ([], ["--x", "examples"]):
        result = answer("fit", curve, *named, "--at", "1M", "--loss", 0.08, "--plot", tmp_path / "curve.png")
        assert result["forecasts"][0]["loss"] == pytest.approx(0.03 + 6 * 1e6**-0.35, rel=0.02)
        assert result["compute"][0]["examples"] == pytest.approx(120 ** (1 / 0.35), rel=0.1)
        assert answer("backtest", curve, *named, "--reach", 8)["by_reach"][0]["error"] < 0.03
        runs = answer("plan", *named, "--completed", curve, "--budget", "1M", "--target", "10M")["runs"]
        assert 9e5 < sum(run["examples"] for run in runs) <= 1e6


@pytest.fixture
def ask(capsys, tmp_path, monkeypatch):
    """A function that fits a table on the command line, draws it, and asks the saved fit the same for JSON."""
    monkeypatch.chdir(tmp_path)

    def answer(runs, fitting, questions):
        runs.to_csv("runs.csv", index=False)
        assert main(f"fit runs.csv {fitting} {questions} --save fit.json --plot fit.svg".split()) == 0
        text = capsys.readouterr().out
        assert main(f"fit --load fit.json {questions} --json".split()) == 0
        return json.loads(capsys.readouterr().out), text

    return answer


def test_recipes_are_contrasted(ask):
    runs = pd.read_csv(SWEEP).assign(run=lambda runs: "old-" + runs.index.astype(str), data="old")
    both = pd.concat([runs, runs.assign(loss=0.97 * runs.loss, data="new", run=runs.run + "n")])
    result, text = ask(both, "--by data", "--at 7B,2T --contrast new,old")
    (contrast,) = result["contrasts"]
    assert contrast["difference"] == pytest.approx(np.log(0.97), abs=0.002) and contrast["multiplier"] > 2
    assert text.index("new against old") < text.index("Set aside") < text.index("old-16")


def test_the_best_size_within_limits_and_its_draws(ask):
    result, text = ask(pd.read_csv(SWEEP), "", "--optimal 1e24 --max-params 30B --at 7B,2T --draws draws.csv")
    assert result["optimal"][0]["params"] == pytest.approx(3e10) and "to 30B is within 0.25% of the best loss" in text
    assert pd.read_csv("draws.csv").drawn_loss.median() == pytest.approx(result["forecasts"][0]["loss"], rel=0.005)


def test_a_learning_rate_is_recommended(ask):
    runs = pd.read_csv(SWEEP).query("loss < 7").merge(pd.DataFrame({"lr": [5e-4, 1e-3, 2e-3, 4e-3]}), how="cross")
    runs["loss"] *= np.exp(0.005 * np.log(runs.lr / (1.5e-3 * (runs.params / 2e8) ** -0.3)) ** 2)
    (best,) = ask(runs, "--tune lr", "--at 7B,140B")[0]["best"]
    assert best["lr_lower"] < best["lr"] == pytest.approx(1.5e-3 * 35**-0.3, rel=0.2)


def test_scores_and_further_losses(ask):
    runs = pd.read_csv(SWEEP).eval("code = 0.5 * loss").eval("quiz = 0.25 + 0.6 / (1 + (loss / 2.6) ** 8)")
    (forecast,) = ask(runs, "--metric quiz --chance 0.25 --losses code", "--at 2B,100B --optimal 1e22")[0]["forecasts"]
    assert forecast["code"] == pytest.approx(forecast["loss"] / 2, rel=1e-3)
    assert forecast["lower"] < 0.25 + 0.6 / (1 + (forecast["loss"] / 2.6) ** 8) < forecast["upper"]


@pytest.mark.parametrize("kept", [["loss"], []])
def test_the_draws_hold_the_scores(ask, kept):
    runs = pd.read_csv(SWEEP).query("loss < 7").eval("quiz = 0.25 + 0.6 / (1 + (loss / 2.6) ** 8)")
    questions = "--at 2B,100B --draws draws.csv"
    (forecast,) = ask(runs[["params", "tokens", "quiz", *kept]], "--metric quiz --chance 0.25", questions)[0][
        "forecasts"
    ]
    drawn = pd.read_csv("draws.csv")
    assert drawn.drawn_quiz.median() == pytest.approx(forecast["quiz"], abs=0.01)
    assert 0.85 < drawn.drawn_quiz.between(forecast["lower"], forecast["upper"]).mean() < 0.99
    if kept:
        assert drawn.drawn_quiz.mean() == pytest.approx(
            (0.25 + 0.6 / (1 + (drawn.drawn_loss / 2.6) ** 8)).mean(), abs=0.02
        )
        assert drawn.drawn_quiz.corr(drawn.drawn_loss) < -0.2
