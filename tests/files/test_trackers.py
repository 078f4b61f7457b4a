"""Each tracker's files, laid out as its own source writes them. The losses are simulated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_sweep import assert_is_sweep, law, sweep, sweep_log

from budgetdoe import InputError, files, selection
from budgetdoe.columns import Reading

STEPS = np.arange(1, 5)
NOW = 1_700_000_000
# "fast" trains best and "good" validates best. "blown" ends in NaN.
LOSSES = {
    "blown": ([1.0, 0.5, 0.25, np.nan], [1.0, 0.5, 0.25, np.nan]),
    "fast": (1 + 1 / STEPS, 3 + 1 / STEPS),
    "good": (2 + 1 / STEPS, 2.5 + 1 / STEPS),
}
ACCURACY = 1 - 0.5 / STEPS


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def lines(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def trainer_state(train, validation, tokens=1e9, params=1e8, planned=4):
    history = []
    for step, loss, held_out in zip(STEPS.tolist(), train, validation, strict=False):
        both = {"epoch": step / 4, "step": step, "num_input_tokens_seen": int(tokens * step / 4)}
        logged = {"loss": 0.0, "grad_norm": np.nan} if np.isnan(loss) else {"loss": loss, "grad_norm": 1.0}
        history += [{**both, **logged, "learning_rate": 1e-3}, {**both, "eval_loss": held_out, "eval_runtime": 2.0}]
    totals = {"total_flos": 6 * params * both["num_input_tokens_seen"]}
    if step == planned:
        history.append({**both, **totals, "train_loss": 9 - np.nanmean(train), "train_runtime": 60.0})
    state = {"global_step": step, "max_steps": planned, "num_input_tokens_seen": both["num_input_tokens_seen"]}
    return json.dumps({**state, **totals, "log_history": history, "stateful_callbacks": {}}, indent=2, sort_keys=True)


def hugging_face(run, train, validation):
    write(f"logs/{run}/checkpoint-2/trainer_state.json", trainer_state(train[:2], validation))
    write(f"logs/{run}/checkpoint-10/trainer_state.json", trainer_state(train, validation))
    write(f"logs/{run}/all_results.json", '{\n  "eval_loss": 0.1\n}')


def keras(run, train, validation):
    rows = zip(STEPS, ACCURACY, train, ["NA", *ACCURACY[1:]], ["NA", *validation[1:]], strict=True)
    write(f"logs/{run}.csv", lines(["epoch", "accuracy", "loss", "val_accuracy", "val_loss"], *rows))


def lightning(run, train, validation):
    rows = [["epoch", "lr-Adam", "step", "test_acc", "train_loss_step", "val_loss"]]
    for step, loss, held_out in zip(STEPS, train, validation, strict=True):
        rows += [["", 0.1, step, "", "", ""], [0, "", step, "", loss, ""], [0, "", step, "", "", held_out]]
    write(f"logs/{run}/version_0/metrics.csv", lines(*rows, [1, "", 5, 0.9, "", ""]))
    write(f"logs/{run}/version_0/hparams.yaml", "lr: 0.1\nbetas: !!python/tuple\n- 0.9\n- 0.99\n")


def scalars(run, train, validation):
    tagged = {"train-tag-epoch_loss": train, "validation-tag-epoch_loss": validation, "train-tag-epoch_acc": ACCURACY}
    for name, values in tagged.items():
        yield f"logs/run-{run}_{name}", [[NOW + step, step, each] for step, each in enumerate(values, 1)]


def tensorboard_csv(*run):
    for name, rows in scalars(*run):
        write(f"{name}.csv", lines(["Wall time", "Step", "Value"], *rows))


def tensorboard_json(*run):
    for name, rows in scalars(*run):
        write(f"{name}.json", json.dumps(rows).replace("NaN", '"NaN"'))


def tensorboard_renamed(run, train, validation):
    for name, values in {"loss": train, "val_loss": validation, "accuracy": ACCURACY}.items():
        write(
            f"logs/{run}/{name}.csv",
            lines(["Wall time", "Step", "Value"], *zip(NOW + STEPS, STEPS, values, strict=True)),
        )


def mlflow_folder(run, train, validation, params=(), status=3, stage="active"):
    folder = f"logs/0/{run}{status}{stage}"
    write("logs/0/meta.yaml", "experiment_id: '0'\nname: Default\n")
    write(f"{folder}/meta.yaml", f"lifecycle_stage: {stage}\nrun_id: {folder[7:]}\nrun_name: {run}\nstatus: {status}\n")
    write(f"{folder}/artifacts/table.csv", "step,loss\n1,0.01\n")
    for key, values in {"train/loss": train, "val_loss": validation, "accuracy": ACCURACY}.items():
        write(
            f"{folder}/metrics/{key}",
            "".join(f"{1000 * NOW + step} {each} {step}\n" for step, each in enumerate(values, 1)),
        )
    for key, value in dict(params).items():
        write(f"{folder}/params/{key}", str(value))


def mlflow_chart(run, train, validation):
    rows = [["Run", "Run ID", "metric", "step", "timestamp", "value"]]
    for key, values in {"train_loss": train, "val_loss": validation, "accuracy": ACCURACY}.items():
        rows += [[run, f"id{run}", key, step, 1000 * NOW + step, each] for step, each in enumerate(values, 1)]
    write(f"logs/{run}.csv", lines(*rows))


def chart(run, train, validation):
    for metric, values in {"train/loss": train, "eval/loss": validation, "eval/accuracy": ACCURACY}.items():
        header = ["Step", *(f"{run} - {metric}{band}" for band in ("", "__MIN", "__MAX"))]
        rows = [header, *([step, *[str(each).replace("nan", "NaN")] * 3] for step, each in enumerate(values, 1))]
        write(f"logs/{run}{metric.replace('/', '')}.csv", lines(*([f'"{cell}"' for cell in row] for row in rows)))


def history(run, train, validation):
    rows = zip(STEPS.tolist(), train, validation, strict=True)
    records = [{"_step": 9 * step, "train/global_step": step, "train/loss": a, "eval/loss": b} for step, a, b in rows]
    write(f"logs/{run}/wandb-history.jsonl", "".join(json.dumps(record) + "\n" for record in records))


WRITERS = [
    *(hugging_face, keras, lightning, tensorboard_csv, tensorboard_json, tensorboard_renamed),
    *(mlflow_folder, mlflow_chart, chart, history),
]


@pytest.mark.parametrize("tracker", WRITERS)
def test_every_tracker_gives_the_same_ranking(tracker):
    for run, losses in LOSSES.items():
        tracker(run, *(list(map(float, each)) for each in losses))
    write("logs/notes.json", '{"purpose": "a test"}')
    table = selection.rank_runs(files.read_curves("logs")).table
    assert table["run"].tolist() == ["good", "fast", "blown"]
    assert table["status"].tolist() == ["ranked", "ranked", "diverged"]
    assert table[["last", "validation"]][:2].to_numpy().tolist() == [[2.25, 2.75], [1.25, 3.25]]


def test_files_may_be_listed_one_by_one_and_one_that_is_no_log_is_then_refused():
    for run, losses in LOSSES.items():
        keras(run, *losses)
    assert files.read_curves(["logs/fast.csv", "logs/good.csv"])["run"].unique().tolist() == ["fast", "good"]
    assert files.read_curves("logs/fast.csv")["run"].unique().tolist() == ["fast"]
    write("logs/ranks.csv", "run,rank\na,1\n")
    assert "Passed over logs/ranks.csv" in str(Reading.carried_by(files.read_curves("logs")))
    with pytest.raises(InputError, match=r"ranks\.csv has no step"):
        files.read_curves(["logs/fast.csv", "logs/ranks.csv"])


def test_a_damaged_log_in_a_folder_is_not_passed_over():
    keras("good", *LOSSES["good"])
    write("logs/bad.csv", "epoch,loss\n0,2\n1,1.2.3\n")
    with pytest.raises(InputError, match=r"'1\.2\.3'"):
        files.read_curves("logs")


def test_a_download_that_does_not_say_what_it_measures_must_fall():
    for name, values in {"adam": 1 / STEPS, "sgd": 2 / STEPS, "sgd (1)": ACCURACY}.items():
        write(f"{name}.csv", lines(["Wall time", "Step", "Value"], *zip(NOW + STEPS, STEPS, values, strict=True)))
    assert selection.rank_runs(files.read_curves(["adam.csv", "sgd.csv"])).table["run"].tolist() == ["adam", "sgd"]
    with pytest.raises(InputError, match=r"'sgd \(1\)' rises"):
        files.read_curves(".")


def test_mlflow_runs_of_one_name_are_two_runs():
    rows = [["Run", "Run ID", "metric", "step", "timestamp", "value"]]
    rows += [
        ["base", run, "loss", step, NOW + step, floor + 1 / step]
        for run, floor in (("a1", 2), ("b2", 1))
        for step in STEPS
    ]
    write("chart.csv", lines(*rows))
    assert selection.rank_runs(files.read_curves("chart.csv")).table["run"].tolist() == ["base (b2)", "base (a1)"]


def test_trainer_states_give_sizes_and_say_which_runs_are_still_going():
    for row, (params, tokens, _, loss) in sweep()[:6].iterrows():
        count = 4 if row else 2
        write(f"out/{row}/trainer_state.json", trainer_state([9.0] * count, [9.0, 8.0, 7.0, loss], tokens, params))
    runs = files.read_runs("out")
    assert_is_sweep(runs[1:], sweep()[1:6])
    assert np.isnan(runs["loss"][0]) and runs["state"][0] == "running"


def test_mlflow_folders_give_sizes_and_states_and_leave_out_deleted_runs():
    for row, (params, tokens, _, loss) in sweep()[:6].iterrows():
        mlflow_folder(f"r{row}", [9, 8], [9, loss], {"n_params": params, "tokens": tokens, "k": 2}, 3 if row else 4)
    mlflow_folder("r0", [9, 8], [9, 1], stage="deleted")
    runs = files.read_runs("logs")
    assert_is_sweep(runs[1:], sweep()[1:6])
    assert np.isnan(runs["loss"][0]) and runs["state"][0] == "failed"
    assert files.read_runs("logs", keep=["k"])["k"].tolist() == [2] * 6


def test_lightning_takes_sizes_from_its_settings():
    for row, (params, tokens, _, loss) in sweep()[:6].iterrows():
        lightning(row, [9, 8, 7, 6], [9, 8, 7, loss])
        write(f"logs/{row}/version_0/hparams.yaml", f"n_params: {params:.0f}\ntotal_tokens: {tokens:.0f}\n")
    assert_is_sweep(files.read_runs("logs"), sweep()[:6])


def test_the_project_export_of_weights_and_biases():
    runs = sweep()
    summaries = [
        {"eval/loss": run.loss, "tokens": run.tokens, "_step": 9, "_wandb": {"runtime": 5}} for run in runs.itertuples()
    ]
    summaries[0]["eval/loss"], summaries[1]["eval/loss"] = np.nan, "NaN"
    configs = [{"model": {"n_params": size, "act": None}, "betas": [0.9, -1], "tokens": 1} for size in runs["params"]]
    pd.DataFrame({"summary": summaries, "config": configs, "name": list(map(str, range(30)))}).to_csv("project.csv")
    found = files.read_runs("project.csv")
    assert_is_sweep(found[2:], runs[2:])
    assert np.isinf(found["loss"][:2]).all()


def test_nothing_in_a_project_export_is_run():
    pd.DataFrame({"summary": ["{'loss': open('made', 'w')}"], "config": "{'flops': 1}"}).to_csv("project.csv")
    with pytest.raises(InputError, match="not a number"):
        files.read_runs("project.csv")
    assert not Path("made").exists()


def test_a_loss_stands_at_the_tokens_where_it_was_logged():
    write(
        "chart.csv", "Step,a - eval/loss,a - tokens,a - params\n1,4.5,1e8,2e7\n2,4.25,2e8,2e7\n3,,3e8,2e7\n4,,4e8,2e7\n"
    )
    write(
        "long.csv", "run,_step,eval/loss,tokens,params\na,1,4.5,1e8,2e7\na,2,4.25,2e8,2e7\na,3,,3e8,2e7\na,4,,4e8,2e7\n"
    )
    for name in ("chart.csv", "long.csv"):
        assert files.read_runs(name)[["tokens", "loss"]].to_numpy().tolist() == [[2e8, 4.25]]


@pytest.mark.parametrize("written", ["NaN", ""])
def test_a_run_whose_last_loss_is_nan_has_diverged(written):
    log = sweep_log().assign(lr=0.1)
    log.loc[7, "loss"] = np.nan
    log.to_csv("long.csv", index=False, na_rep=written)
    write("chart.csv", "tokens,a - loss,a - params,b - loss,b - params\n1e8,4.5,2e7,4.4,5e7\n2e8,NaN,2e7,4,5e7\n")
    assert files.read_runs("long.csv")["loss"].tolist() == [np.inf, *map(pytest.approx, sweep()["loss"][1:])]
    assert files.read_runs("chart.csv")["loss"].tolist() == [np.inf, 4]


def test_nan_between_evaluations_is_only_a_blank():
    steps = np.arange(1, 12)
    log = pd.DataFrame({"run": "a", "step": steps, "loss": 1 / steps, "val_loss": np.where(steps % 3, np.nan, 2)})
    log.to_csv("log.csv", index=False, na_rep="NaN")
    assert selection.rank_runs(files.read_curves("log.csv")).table["status"].tolist() == ["ranked"]


def test_tables_and_logs_of_one_run_each_are_put_together():
    sweep()[:10].to_csv("first.csv", index=False)
    sweep()[10:20].set_axis(["N", "D", "C", "val_loss"], axis=1).to_excel("second.xlsx", index=False)
    for run, log in sweep_log()[160:].groupby("run"):
        write(f"logs/{run}.csv", log.drop(columns="run").to_csv(index=False))
    assert_is_sweep(files.read_runs(["first.csv", "second.xlsx", "logs"]))


def test_one_file_in_other_units_does_not_hide_among_the_rest():
    runs = sweep().drop(columns="flops")
    runs[:25].to_csv("first.csv", index=False)
    runs[25:].assign(tokens=runs["tokens"] / 1e9).to_csv("second.csv", index=False)
    with pytest.raises(InputError, match=r"a run would have 4 tokens"):
        files.read_runs(["first.csv", "second.csv"])


def test_a_long_log_keeps_its_run_names_and_its_late_nan():
    rows = [(run, step, 1 + 1 / step) for run in ("1.1", "1.10") for step in range(1, 601)]
    write("log.csv", lines(["run", "step", "loss", "lr"], *rows, ("1.10", 601, "NaN")))
    table = selection.rank_runs(files.read_curves("log.csv")).table
    assert table[["run", "status"]].to_numpy().tolist() == [["1.1", "ranked"], ["1.10", "diverged"]]


def test_a_keras_history_is_counted_in_epochs():
    history = {"accuracy": [0.5, 0.6], "loss": [2.0, 1.0], "val_loss": [3.0, 2.5]}
    write("a.json", json.dumps(history))
    pd.DataFrame(history).to_csv("b.csv")
    assert files.read_curves(["a.json", "b.csv"]).to_numpy().tolist() == [
        [run, *row] for run in "ab" for row in ([0, 2, 3], [1, 1, 2.5])
    ]


@pytest.mark.parametrize(("name", "first"), [("runs.csv", "epoch"), ("metrics.csv", "step")])
def test_a_table_of_runs_is_not_taken_for_one_runs_log(name, first):
    sweep().rename_axis(first).to_csv(name)
    assert_is_sweep(files.read_runs(name))


def test_a_metric_can_be_chosen_in_a_log_with_one_metric_a_row():
    log = sweep_log().rename(columns={"loss": "held out", "tokens": "text"}).assign(loss=9.0)
    log.melt(["run", "_step"], var_name="key").to_csv("log.csv", index=False)
    assert_is_sweep(files.read_runs("log.csv", {"loss": "held out", "tokens": "text"}))


def test_checkpoints_that_a_resumed_trainer_left_behind_are_passed_over():
    write("a/checkpoint-1/trainer_state.json", trainer_state([3.0], [3.0]))
    write("a/checkpoint-2/trainer_state.json", trainer_state([3.0, 2.0], [3.0, 2.0]))
    write("a/checkpoint-3/trainer_state.json", trainer_state([3.0, 9.0, 9.0], [3.0, 9.0, 9.0]))
    assert files.read_curves("a")["train_loss"].dropna().tolist() == [3, 2]


@pytest.mark.filterwarnings("error")
def test_an_export_with_hundreds_of_columns_is_read_quietly():
    settings = pd.DataFrame({f"setting_{each}": each + 0.5 for each in range(150)}, index=range(240))
    sweep_log().join(settings).to_csv("log.csv", index=False)
    sweep().join(settings).to_csv("runs.csv", index=False)
    for name in ("log.csv", "runs.csv"):
        assert_is_sweep(files.read_runs(name))


def test_a_run_that_stands_in_two_files_counts_once():
    write("runs/labels.json", '["a", "b"]')
    sweep()[:20].to_csv("runs/first.csv", index=False)
    sweep().to_excel("runs/later.xlsx", index=False)
    assert_is_sweep(files.read_runs("runs"))


def test_a_runs_training_and_validation_files_are_one_run():
    for run in ("fast", "good"):
        for part, losses in zip(("train", "val"), LOSSES[run], strict=True):
            write(f"logs/{run}/{part}.csv", lines(["step", "loss"], *zip(STEPS, losses, strict=True)))
    assert selection.rank_runs(files.read_curves("logs")).table["run"].tolist() == ["good", "fast"]


@pytest.mark.parametrize("validation", [{}, {"val_loss": [2.5]}], ids=["no validation", "at some epochs"])
def test_a_keras_history_is_read_without_a_validation_loss_for_each_epoch(validation):
    write("a.json", json.dumps({"loss": [3.0, 2.0, 1.0], **validation}))
    curves = files.read_curves("a.json")
    assert curves.to_numpy().tolist() == [["a", 0, 3], ["a", 1, 2], ["a", 2, 1]]
    assert Reading.carried_by(curves).ignored == tuple(validation)


@pytest.mark.parametrize("name", ["adam/events.out.tfevents.1.host", "offline-run-1/run-1.wandb"])
def test_a_folder_of_binary_logs_is_refused_with_the_way_to_export_them(name):
    write(f"logs/{name}", "")
    with pytest.raises(InputError, match="are not read: download or export their scalars"):
        files.read_curves("logs")


def test_a_lightning_run_that_stops_before_the_steps_in_its_settings_is_unfinished():
    sizes = np.geomspace(1e7, 1e9, 9).round()
    finals = law(sizes, 1e9)
    for place, (params, final) in enumerate(zip(sizes, finals, strict=True)):
        write(f"logs/version_{place}/hparams.yaml", f"n_params: {params}\ntokens: 1e9\nmax_steps: 40\n")
        steps = range(9, 20 if place == 4 else 40, 10)
        rows = "".join(f"{step // 10},{step},{final + (39 - step) / 100}\n" for step in steps)
        write(f"logs/version_{place}/metrics.csv", f"epoch,step,val_loss\n{rows}")
    runs = files.read_runs("logs")
    assert runs["loss"].tolist() == pytest.approx([*finals[:4], np.nan, *finals[5:]], nan_ok=True)
    assert str(Reading.carried_by(runs)).startswith("Read logs (Lightning) as 9 runs")
