import json

import numpy as np
import pandas as pd
import pytest

from budgetdoe.cli import main


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flops, random = np.geomspace(1e16, 1e22, 16), np.random.default_rng(0)
    loss = 1.7 + 1000 / flops**0.15 + 0.01 * random.normal(size=16)
    pd.DataFrame({"FLOPs": flops, "Loss": loss, "room temperature": random.normal(size=16)}).to_csv(
        "runs.csv", index=False
    )


def compare(capsys, *options):
    assert main(["compare", "runs.csv", "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_sweep_compares_laws(capsys):
    result = compare(capsys, "--cheap", "25%")
    assert (result["best"], result["cheap"], len(result["sensitivity"])) == ("power", 4, 8)


def test_formulas_and_feature_sets(capsys):
    options = ["--model", "loss ~ I(flops**-0.15)", "--model", "log(flops)", "--features", "flops, room temperature"]
    models = compare(capsys, *options, "--cost", "flops")["models"]
    assert [row["model"] for row in models] == ["loss ~ I(flops**-0.15)", "log(flops)", "flops + room temperature"]
    assert models[0]["conditional_probability"] > 0.99


def test_text_table_and_figure(capsys, tmp_path):
    assert main(["compare", "runs.csv", "--out", "models.csv", "--plot", "models.svg"]) == 0
    assert "By evidence given the cheap runs, 'power' leads 'line'" in capsys.readouterr().out
    assert pd.read_csv("models.csv")["model"].tolist() == ["power", "line"]
    assert "width of the prior" in (tmp_path / "models.svg").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "flops", "--model", "1"], "--response"),
        (["--model", "loss ~ flops", "--model", "log(loss) ~ flops"], "same response"),
        (["--model", "loss ~ flops", "--model", "loss ~ print(1)"], "print"),
        (["--model", "loss ~ flops", "--law", "line"], "each kind"),
        (["--model", "loss ~ flops", "--model", "1", "--cheap", "0.3"], "--cost"),
        (["--response", "loss"], "--model"),
        (["--law", "line"], "two or more"),
    ],
)
def test_bad_options_are_named(capsys, options, cause):
    assert main(["compare", "runs.csv", *options]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("model", [["--model", "params"], ["--features", "params"]])
def test_a_typo_does_not_turn_a_column_into_categories(capsys, model):
    pd.DataFrame({"params": ["10M", "20M", "4OM", "80M"], "loss": [4, 3, 2.5, 2.2]}).to_csv("runs.csv", index=False)
    assert main(["compare", "runs.csv", "--response", "loss", "--model", "1", *model]) == 2
    assert "'4OM' in row 3" in capsys.readouterr().err
    assert compare(capsys, "--model", "loss ~ 1", "--model", "loss ~ C(params)")["runs"] == 4


def test_the_cost_is_found_whatever_its_letter_case(tmp_path, capsys):
    rows = "".join(f"{x},{2 * x + x % 3},{x + 1}\n" for x in range(12))
    (tmp_path / "a.csv").write_text(f"x,y,HOURS\n{rows}")
    assert main(["compare", str(tmp_path / "a.csv"), "--model", "y ~ x", "--model", "y ~ 1", "--cost", "hours"]) == 0
    assert "x, y, hours" in capsys.readouterr().err
