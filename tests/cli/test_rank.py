import json

import numpy as np
import pandas as pd
import pytest

from budgetdoe.cli import main

# "fast" has the lowest training loss and the highest validation loss; "short" has not got as far as the others.
TRAIN = {"fast": [2, 1, 0.5, 0.25], "steady": [3, 2, 1.5, 1.25], "short": [3.5, 2.5, 2]}
VALIDATION = {"fast": [2.5, 2.75, 3, 3.5], "steady": [3.25, 2.25, 1.75, 1.5], "short": [3.75, 2.75, 2.25]}
LONG = pd.concat(
    pd.DataFrame({"run": run, "step": range(1, len(losses) + 1), "train_loss": losses, "val_loss": VALIDATION[run]})
    for run, losses in TRAIN.items()
).reset_index(drop=True)


def wide(train, validation=None):
    table = LONG.pivot(index="step", columns="run")
    names = {"train_loss": train, "val_loss": validation}
    return pd.DataFrame({names[kind].format(run): table[kind, run] for kind, run in table if names[kind]}).reset_index()


def history():
    table = wide("{} - train/loss", "{} - eval/loss").rename(columns={"step": "Step"})
    twins = {name + end: table[name] for name in table.columns[1:] for end in ("__MIN", "__MAX")}
    return table.assign(**twins, **{"fast - lr": 0.1})


@pytest.fixture
def rank(tmp_path, capsys):
    def run(log, *options):
        path = tmp_path / "log.csv"
        path.write_text(log if isinstance(log, str) else log.to_csv(index=False))
        status = main(["rank", str(path), "--json", *options])
        out, error = capsys.readouterr()
        return error if status else {key: value for key, value in json.loads(out).items() if key != "reading"}

    return run


def test_a_budget_goes_to_the_run_that_validates_best(rank):
    result = rank(LONG, "--horizon", "1k", "--budget", "1.5k")
    assert (result["score"], result["step"], result["spent"]) == ("validation", 3, 996)
    assert [(row["run"], row["action"]) for row in result["runs"]] == [
        ("steady", "continue"),
        ("short", "stop"),
        ("fast", "stop"),
    ]


@pytest.mark.parametrize(
    "log",
    [
        history(),
        history().assign(remarks="checked").rename(columns=lambda name: name.replace("__", " ")),
        wide("{}_train_loss", "{}_val_loss").assign(fast_acc=0.5),
        wide("train/{}", "val/{}"),
        wide("{}", "{} val_loss"),
        wide("{}_loss", "{}_val_loss").fillna(0),
        LONG.set_axis(["Name", "global_step", "loss", "Validation Loss"], axis=1).assign(epoch=1)[::-1],
        LONG.melt(["run", "step"], var_name="metric"),
        LONG.rename(columns={"train_loss": "train", "val_loss": "val"}).melt(["run", "step"], None, "split", "loss"),
        pd.concat([LONG.drop(columns="val_loss"), LONG.drop(columns="train_loss")]),
        pd.concat([LONG, pd.DataFrame({"run": ["fast"], "step": 5, "test_accuracy": 0.9})]),
        "Sweep of Monday\n\n" + LONG.to_csv(index=False, sep=";", decimal=","),
    ],
    ids=range(12),
)
def test_other_layouts_give_the_same_ranking(rank, log):
    assert rank(log) == rank(LONG) and rank(log)["score"] == "validation"


def test_logs_of_training_loss_alone(rank):
    expected = rank(LONG.drop(columns="val_loss"))
    assert expected["runs"][0]["run"] == "fast" and "overfitting" in expected["notes"][0]
    assert rank(wide("{}").assign(epoch=1, wall_time=7)) == expected
    assert rank(LONG.pivot(index="run", columns="step", values="train_loss").add_prefix("epoch_").to_csv()) == expected


def test_perplexity_becomes_loss(rank):
    result = rank(LONG.assign(val_ppl=np.exp(LONG["val_loss"])).drop(columns="val_loss"))
    assert result["runs"][0]["validation"] == pytest.approx(1.75)


@pytest.mark.parametrize(
    "log",
    [
        "step,a,focal_loss,c\n1,1,3,4\n2,NaN,2,3\n3,NaN,1,\n",
        "run,step,loss\na,1,1\na,2,\nfocal_loss,1,3\nfocal_loss,2,2\nfocal_loss,3,1\nc,1,4\nc,2,3\n",
    ],
)
def test_nan_is_divergence_but_an_early_end_is_not(rank, log):
    statuses = [(row["run"], row["status"]) for row in rank(log)["runs"]]
    assert statuses == [("focal_loss", "ranked"), ("c", "ranked"), ("a", "diverged")]


def test_an_ambiguous_column_is_asked_for(rank):
    log = LONG.rename(columns={"val_loss": "eval/c4/loss"}).assign(**{"eval/pile/loss": 1.0})
    assert "--column val_loss=" in rank(log)
    assert rank(log, "--column", "val_loss=eval/c4/loss") == rank(LONG)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (LONG.drop(columns="step"), "no step"),
        (LONG.assign(run=["Fast", *LONG["run"][1:]]), "'Fast' and 'fast'"),
        (LONG.rename(columns={"run": "variant"}), "--column run="),
        (LONG[["run", "step"]].assign(accuracy=0.5), "no train_loss"),
        (LONG.assign(train_loss=["oops", *LONG["train_loss"][1:]]), "'oops'"),
        (LONG.assign(step=[None, *LONG["step"][1:]]), "row 1 under the header has no step"),
    ],
    ids=range(6),
)
def test_a_log_that_cannot_be_read_is_explained(rank, log, cause):
    assert cause in rank(log)


def test_text_table_and_figure(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LONG.replace("steady", "=$a_$").to_csv("log.csv", index=False)
    assert main(["rank", "log.csv", "--keep", "1", "--out", "ranks.csv", "--plot", "curves.svg"]) == 0
    assert "ranked by validation loss at step 3" in capsys.readouterr().out
    assert pd.read_csv("ranks.csv").iloc[0][["run", "action"]].tolist() == ["'=$a_$", "continue"]
    assert "best runs" in (tmp_path / "curves.svg").read_text()


def test_run_names_that_look_like_numbers_stay_names(rank):
    names = {"steady": "7B", "short": "1.10", "fast": "1.1"}
    assert [row["run"] for row in rank(LONG.replace(names))["runs"]] == list(names.values())


def test_an_impossible_perplexity_is_refused_as_in_a_table_of_runs(rank):
    assert "perplexity is at least 1" in rank(LONG.rename(columns={"train_loss": "train_ppl"}))


def test_only_losses_are_curves(rank):
    log = wide("{}_train_loss", "{}_val_loss").assign(fast_val_acc=0.1, steady_val_acc=0.9, fast_val_hits=0.2)
    assert rank(log) == rank(LONG)


def test_the_line_on_how_the_log_was_read_names_each_role_and_the_rest(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LONG.set_axis(["Name", "_step", "loss", "eval/loss"], axis=1).assign(lr=0.1).to_csv("log.csv", index=False)
    assert main(["rank", "log.csv", "--json"]) == 0
    out, err = capsys.readouterr()
    assert err == (
        "Read log.csv (a long log) as 3 runs: run = Name, step = _step, train_loss = loss, val_loss = eval/loss. "
        "Ignored: lr.\n"
    )
    assert json.loads(out)["reading"][0]["roles"]["val_loss"] == "eval/loss"
