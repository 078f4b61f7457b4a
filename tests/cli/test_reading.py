"""Tables and logs as people have them, all the way through `fit` and `plan`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_sweep import law, sweep, sweep_log

from budgetdoe import InputError, scaling
from budgetdoe.cli import main

SWEEP = sweep()
TRUTH = law(7e9, 2e12)
STOPPED = SWEEP.index.isin([5, 17, 23, 29])
HALF_WAY = SWEEP.assign(
    loss=law(SWEEP["params"], SWEEP["tokens"] / np.where(STOPPED, 2, 1)), State=np.where(STOPPED, "crashed", "finished")
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(table, line):
        table.to_csv("runs.csv", index=False)
        status = main([*line.split(), "--json"])
        out, error = capsys.readouterr()
        return error if status else json.loads(out) | {"said": error}

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture(scope="module")
def clean():
    return scaling.fit(SWEEP).predict({"params": 7e9, "tokens": 2e12}).iloc[0]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (SWEEP.assign(tokens=SWEEP["tokens"] / 1e9), "--column tokens=tokens*1e9"),
        (SWEEP.drop(columns="tokens").assign(d=1024), ""),
        (SWEEP.rename(columns={"params": "params.n_params", "loss": "val_bpb"}).assign(**{"params.k": 2}), ""),
        (sweep_log(), ""),
    ],
    ids=["billions", "width", "mlflow", "log"],
)
def test_other_layouts_give_the_clean_forecast(run, clean, table, options):
    (forecast,) = run(table, f"fit runs.csv --at 7B,2T {options}")["forecasts"]
    assert forecast["loss"] == pytest.approx(clean["loss"], rel=1e-5)
    assert forecast["lower"] < TRUTH < forecast["upper"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (SWEEP.assign(tokens=SWEEP["tokens"] / 1e9), r"tokens\*1e9"),
        (SWEEP.assign(loss=1.2 - SWEEP["loss"] / 5), "--metric"),
        (SWEEP.assign(loss=np.exp(0.6 * SWEEP["loss"])), "--law perplexity"),
    ],
    ids=["billions", "accuracy", "perplexity"],
)
def test_every_door_refuses_the_same_tables(run, table, cause):
    for line in ("fit", "backtest", "compare", "plan --budget 1e21 --target 1e23 --completed"):
        assert cause.replace("\\", "") in run(table, f"{line} runs.csv")
    for door in (
        scaling.fit,
        scaling.backtest,
        scaling.compare_laws,
        lambda runs: scaling.plan(1e21, 1e23, completed=runs),
    ):
        with pytest.raises(InputError, match=cause):
            door(table)


@pytest.mark.parametrize(("power", "options"), [(1, ""), (0.6, "--law perplexity")])
def test_perplexities_are_forecast_as_perplexities(run, power, options):
    result = run(SWEEP.assign(loss=np.exp(power * SWEEP["loss"])), f"fit runs.csv --at 7B,2T {options}")
    (forecast,) = result["forecasts"]
    assert forecast["lower"] < np.exp(power * TRUTH) < forecast["upper"] and "perplexity" in json.dumps(result)


def test_crashed_runs_are_listed_as_unfinished(run):
    result = run(HALF_WAY, "fit runs.csv")
    assert [(each["row"], each["status"]) for each in result["set_aside"]] == [
        (row, "unfinished") for row in np.flatnonzero(STOPPED)
    ]


def test_the_reading_is_printed_and_saved(run):
    table = SWEEP.rename(columns={"params": "params_total"}).assign(params_active=1e6, params_embedding=1e5)
    result = run(table, "fit runs.csv --save fit.json")
    assert "params = params_total" in result["said"] and "Ignored: params_active, params_embedding" in result["said"]
    assert json.loads(Path("fit.json").read_text())["reading"]["roles"]["params"] == "params_total"
    loaded = run(table, "fit --load fit.json")
    assert loaded["reading"] == result["reading"]
    assert loaded["said"] == ""  # no table was read


def test_the_users_own_flops_price_the_best_run_and_the_plan(run):
    own = SWEEP.assign(flops=15 * SWEEP["params"] * SWEEP["tokens"])
    (best,) = run(own, "fit runs.csv --optimal 1e21")["optimal"]
    assert 15 * best["params"] * best["tokens"] == pytest.approx(1e21, rel=1e-3)
    run(own, "plan --budget 1e21 --target 1e23 --completed runs.csv --out plan.csv")
    plan = pd.read_csv("plan.csv", dtype=float)
    assert 0.5e21 < (15 * plan["params"] * plan["tokens"]).sum() <= 1.001e21


def test_pooled_corpora_are_named_until_they_are_fitted_apart(run):
    table = pd.concat(SWEEP.assign(loss=SWEEP["loss"] * (1 + each / 20), group=f"corpus {each}") for each in range(3))
    assert '--by "group"' in run(table, "fit runs.csv")["said"]
    assert 'by="group"' in str(scaling.fit(table))
    assert "pooled" not in run(table, "fit runs.csv --by group")["said"]


def test_a_folder_of_logs_serves_as_the_completed_runs(run):
    Path("logs").mkdir()
    for name, log in sweep_log().groupby("run"):
        log.drop(columns="run").to_csv(f"logs/{name}.csv", index=False)
    line = "plan --budget 1e21 --target 1e23 --completed"
    assert run(SWEEP, f"{line} logs")["error"] == pytest.approx(run(SWEEP, f"{line} runs.csv")["error"], rel=0.02)


def test_a_plan_and_a_saved_fit_are_written_again_until_they_are_edited(run):
    for line in ("plan --target 1e23 --out made.csv --budget", "fit runs.csv --at 7B,2T --save made.json --level"):
        name = next(word for word in line.split() if word.startswith("made"))
        first, second = ("1e20", "2e20") if "plan" in line else ("0.8", "0.9")
        assert run(SWEEP, f"{line} {first}").keys() == run(SWEEP[1:], f"{line} {second}").keys()
        Path(name).write_text(Path(name).read_text() + "\n")
        assert "has changed since" in run(SWEEP, f"{line} {first}")
        assert isinstance(run(SWEEP, f"{line} {first} --overwrite"), dict)


def test_recipes_that_are_equal_as_numbers_are_fitted_apart(tmp_path, capsys):
    runs = pd.concat([SWEEP.assign(version="1.1"), SWEEP.assign(version="1.10", loss=0.95 * SWEEP["loss"])])
    runs.to_csv(tmp_path / "runs.csv", index=False)
    (tmp_path / "at.csv").write_text("params,tokens,version\n1e9,2e10,1.10\n")
    main(["fit", str(tmp_path / "runs.csv"), "--by", "version", "--at-file", str(tmp_path / "at.csv"), "--json"])
    (forecast,) = json.loads(capsys.readouterr().out)["forecasts"]
    assert forecast["version"] == "1.10"
    assert forecast["loss"] == pytest.approx(0.95 * law(1e9, 2e10), rel=0.01)
