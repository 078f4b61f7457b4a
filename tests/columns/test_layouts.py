"""However a table is laid out, it gives the clean answer or a refusal that names the cause. Never a third thing."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from known_sweep import assert_is_sweep, sweep

from budgetdoe import InputError, files

SWEEP = sweep()
SPELLINGS = {
    "params": ["params", "N", "n_params", "Model Size", "params.n_params", "config.num_parameters", "size", "weights"],
    "tokens": ["tokens", "D", "tokens_seen", "throughput/total_tokens", "Training Tokens", "dataset_size", "text"],
    "flops": ["flops", "C", "compute", "total_flos", "Training FLOPs", "work", None],
    "loss": ["loss", "L", "eval/loss", "metrics.val_loss", "Final Loss", "val_bpb", "val_ppl", "score"],
}
UNITS = {1: "", 1e3: " (K)", 1e6: " (M)", 1e9: "_B"}
EXTRAS = {
    "d": (SWEEP["params"] / 0.12) ** (1 / 3) // 1,
    "n": 12,
    "l": 24,
    "c": 0.5,
    "params.k": 2,
    "params_m": 3,
    "tokens_per_second": 4e5,
    "batch_tokens": 2**19,
    "steps": SWEEP["tokens"] // 2**19,
    "_step": SWEEP["tokens"] // 2**19,
    "loss_scale": 1024,
    "val_acc": 1 - SWEEP["loss"] / 5,
    "gpu_hours": SWEEP["flops"] / 1e18,
    "Name": [f"run-{each}" for each in range(30)],
    "State": "finished",
    "seed": 7,
}


@st.composite
def tables_of_runs(draw):
    columns = {name: EXTRAS[name] for name in draw(st.lists(st.sampled_from(list(EXTRAS)), max_size=5))}
    hidden = {}
    for role, spellings in SPELLINGS.items():
        name = draw(st.sampled_from(spellings))
        unit = 1 if role == "loss" else draw(st.sampled_from([1, 1, 1, 1, 1, *UNITS]))
        if name is not None:
            header = name + UNITS[unit] * draw(st.booleans())
            hidden |= {role: unit} if header == name and unit > 1 else {}
            columns[header] = np.exp(SWEEP[role]) if name == "val_ppl" else SWEEP[role] / unit
    # Thousands of parameters, with flops shrunk to match, are just what a study of tiny models has.
    assume(hidden.get("params") != 1e3 or "flops" not in hidden)
    assume("params_m" not in columns or not any(name.startswith("weights") for name in columns))  # it says 3M
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


def assert_names_the_cause(error, table):
    assert re.search(r"--column \w+=", str(error))
    assert any(name in str(error) for name in table.columns)


@settings(max_examples=250)
@given(tables_of_runs())
def test_runs_in_any_layout_are_the_clean_ones_or_are_refused(tmp_path_factory, table):
    table.to_csv(path := tmp_path_factory.getbasetemp() / "layout.csv", index=False)
    try:
        runs = files.read_runs(path)
    except InputError as error:
        assert_names_the_cause(error, table)
    else:
        assert_is_sweep(runs)


@pytest.mark.parametrize(
    ("role", "name"), [(role, name) for role, names in SPELLINGS.items() for name in names[:-1] if name != "work"]
)
def test_each_usual_spelling_is_read_among_all_the_other_columns(tmp_path, role, name):
    table = SWEEP.assign(**{name: np.exp(SWEEP[role]) if name == "val_ppl" else SWEEP[role]})
    extras = {key: value for key, value in EXTRAS.items() if key != "l"}
    table.drop(columns=[role] * (name != role)).assign(**extras).to_csv(tmp_path / "runs.csv", index=False)
    assert_is_sweep(files.read_runs(tmp_path / "runs.csv"))


STEPS = np.arange(1, 7)
CURVES = pd.concat(
    pd.DataFrame({"run": run, "step": STEPS, "train_loss": floor + 1 / STEPS, "val_loss": floor + 0.25 + 1 / STEPS})
    for run, floor in {"adam": 1.0, "adam_big": 2.0, "sgd": 3.0}.items()
).reset_index(drop=True)
BESIDE = {"val_acc": 1 - 1 / (1 + CURVES["step"]), "lr": 0.1, "grad_norm": 3 / CURVES["step"], "loss_scale": 1024}


@st.composite
def logs(draw):
    step = draw(st.sampled_from(["step", "_step", "global_step", "Epoch", "iteration", "tick"]))
    pairs = [("train_loss", "val_loss"), ("loss", "eval_loss"), ("train/loss", "eval/loss"), ("Loss/train", "Loss/val")]
    names = dict(zip(("train_loss", "val_loss"), draw(st.sampled_from(pairs)), strict=True))
    extras = {name: BESIDE[name] for name in draw(st.lists(st.sampled_from(list(BESIDE))))}
    table = CURVES.assign(**extras).rename(columns={"step": step, **names})
    form = draw(st.sampled_from(["long", "melted", "{run} - {metric}", "{run}_{metric}", "{metric}/{run}"]))
    if form == "melted":
        table = table.melt(["run", step], var_name=draw(st.sampled_from(["metric", "tag", "key"])))
    elif form != "long":
        wide = table.pivot(index=step, columns="run")
        wide.columns = [form.format(run=run, metric=metric) for metric, run in wide.columns]
        return wide[draw(st.permutations(list(wide.columns)))].reset_index()
    table = table.rename(columns={"run": draw(st.sampled_from(["run", "Name", "run_id", "model", "variant"]))})
    return table[draw(st.permutations(list(table.columns)))].sample(frac=1, random_state=draw(st.integers(0, 9)))


@settings(max_examples=100)
@given(logs())
def test_curves_in_any_layout_are_the_clean_ones_or_are_refused(tmp_path_factory, table):
    table.to_csv(path := tmp_path_factory.getbasetemp() / "layout.csv", index=False)
    try:
        curves = files.read_curves(path)
    except InputError as error:
        assert re.search(r"--column (run|step)=", str(error)) and {"tick", "variant"} & set(table.columns)
    else:
        merged = curves.groupby(["run", "step"], as_index=False).last()
        pd.testing.assert_frame_equal(merged, CURVES, check_dtype=False)
