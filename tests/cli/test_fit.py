import json
from pathlib import Path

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
    [("params,tokens,loss\n1e8,2e9,-3\n", "must not be negative"), ("params,loss\n1e8,3\n", "no tokens column")],
)
def test_bad_files_name_their_cause(capsys, tmp_path, content, message):
    (tmp_path / "runs.csv").write_text(content)
    assert main(["fit", str(tmp_path / "runs.csv")]) == 2
    assert message in capsys.readouterr().err
