"""Runs that did not finish are left out if their state says so. Other signs count only if the loss is clearly high."""

import numpy as np
import pandas as pd
import pytest
from known_sweep import assert_is_sweep, law, sweep

from budgetdoe import InputError
from budgetdoe.columns import as_runs

SWEEP = sweep()
IS_CUT = np.isin(np.arange(len(SWEEP)), [5, 16, 23, 29])
HALF_WAY = SWEEP.assign(loss=np.where(IS_CUT, law(SWEEP["params"], SWEEP["tokens"] / 2), SWEEP["loss"]))
FINISHED = SWEEP.assign(loss=SWEEP["loss"].mask(IS_CUT))
STEPS = SWEEP["tokens"] / 1e5


def marked(name, good, bad):
    return {name: [bad if is_cut else good for is_cut in IS_CUT]}


def annealed_log(is_cut, *, counts_tokens):
    """Each run logs 20 times, and the decay of its learning rate takes 6% off its loss."""
    log = SWEEP[["params", "tokens"]].assign(run=[f"r{each}" for each in SWEEP.index], max_steps=STEPS, is_cut=is_cut)
    log = log.merge(pd.DataFrame({"share": np.arange(1, 21) / 20}), how="cross").query("not is_cut or share <= 0.5")
    share = log.pop("share")
    return log.drop(columns="is_cut").assign(
        step=(log["max_steps"] * share).round(),
        lr=1e-3 * (1 - 0.9 * share),
        loss=law(log["params"], log["tokens"] * share) * (1 + 0.06 * (1 - share)),
        tokens=log["tokens"] * (share if counts_tokens else 1),
    )


@pytest.mark.parametrize(
    "columns",
    [
        marked("exit_code", 0, 137),
        marked("returncode", np.nan, -9),
        marked("exit_status", 0, 1),
        marked("ExitCode", "0:0", "0:9"),
        marked("exit_code", 0, 1) | {"State": "finished"},
        marked("progress", 100, 50),
        {"max_steps": STEPS, "global_step": STEPS / (1 + IS_CUT)},
        {"steps": STEPS, "steps_done": STEPS / (1 + IS_CUT)},
        {"tokens_seen": SWEEP["tokens"] / (1 + IS_CUT)},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_an_exit_code_or_a_planned_length_leaves_runs_out_only_if_their_losses_are_high(columns):
    table = HALF_WAY.assign(**columns)
    runs, reading = as_runs(table)
    assert_is_sweep(runs, FINISHED)
    assert "4 unfinished runs" in str(reading) and next(iter(columns)) in reading.roles["state"]
    assert as_runs(reading.attach(runs))[1] == reading
    runs, reading = as_runs(table, {"state": "none"})
    assert_is_sweep(as_runs(reading.attach(runs))[0], HALF_WAY)
    runs, reading = as_runs(SWEEP.assign(**columns))
    assert_is_sweep(runs)
    assert "Kept 4 runs despite" in str(reading)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "columns",
    [
        marked("eval_exit_code", 0, 1),
        {"upload_return_code": 200},
        {"tags": np.where(SWEEP["params"] > 3e8, "oom-fix,baseline", "baseline")},
        {"max_tokens": 2e9},
        {"max_steps": 2e4, "steps": np.minimum(STEPS, 2e4)},
        {"total_iters": STEPS, "global_step": STEPS / np.where(SWEEP["params"] > 3e8, 4, 1)},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_noisy_runs_on_the_trend_are_never_left_out(columns, seed):
    table = SWEEP.assign(tokens=np.minimum(SWEEP["tokens"], columns.get("max_tokens", np.inf)), **columns)
    noise = np.random.default_rng(seed).normal(0, 0.003, len(table))
    table = table.drop(columns="flops").assign(loss=law(table["params"], table["tokens"]) * np.exp(noise))
    assert as_runs(table)[0]["loss"].equals(table["loss"])


def test_each_marked_run_is_judged_by_its_own_loss_whatever_else_is_marked():
    codes = SWEEP.index.isin([0, 5, 10, 16]).astype(int)  # runs 0 and 10 failed only after their training
    runs, reading = as_runs(HALF_WAY.assign(exit_code=codes, progress=np.where(IS_CUT & (codes == 0), 50, 100)))
    assert_is_sweep(runs, FINISHED)
    assert "Kept 2 runs despite exit_code, which the losses do not bear out." in str(reading)


def test_a_sign_on_many_good_runs_does_not_count_against_the_few_that_are_high():
    table = SWEEP.assign(loss=SWEEP["loss"] * np.where(SWEEP.index == 5, 1.05, 1), eval_exit_code=SWEEP.index % 4 == 1)
    assert_is_sweep(as_runs(table.astype(float))[0], table)


def test_exit_codes_count_by_themselves_if_named_as_the_state_or_if_there_is_no_loss():
    codes = marked("exit_code", 0, 137)
    assert_is_sweep(as_runs(SWEEP.assign(**codes), {"state": "exit_code"})[0], FINISHED)
    assert (as_runs(FINISHED.assign(**codes))[0]["state"] == "failed").tolist() == IS_CUT.tolist()


def test_a_column_that_gave_the_states_is_not_called_ignored_whatever_its_name():
    runs, reading = as_runs(HALF_WAY.assign(**marked("train and eval exit code", 0, 1), train="web"))
    assert reading.ignored == as_runs(reading.attach(runs))[1].ignored == ("train",)


@pytest.mark.parametrize(
    "columns",
    [
        marked("notes", None, "Crashed half way"),
        marked("Comment", "fine", "job was killed by Slurm"),
        marked("error", "", "CUDA out of memory"),
        marked("tags", "baseline", "oom-fix,baseline"),
        marked("notes", None, "crash-free"),
        marked("notes", None, "failed to upload checkpoint"),
        marked("notes", None, "timeout raised to 48h"),
        marked("notes", None, "preempted, requeued"),
        marked("notes", None, "I think that this one got killed"),
        marked("notes", None, "crashed, then resumed"),
        marked("notes", None, "Crashed; finished on Monday"),
        marked("notes", None, "still running"),
        marked("error", None, "RuntimeError: bad kernel"),
        marked("label", "gpt", "gpt_crashed"),
        marked("status", 3, 4),
        marked("rc", 0, 1),
        marked("preempted", False, True),
        {"_step": STEPS / 10 / (1 + IS_CUT)},
        {"max_epochs": 4, "epoch": 4 / (1 + IS_CUT)},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_runs_that_may_have_been_cut_short_are_asked_about_only_if_their_losses_are_high(columns):
    with pytest.raises(InputError, match=r"cut short \(row 6, row 17, row 24, row 30\).*--column state=\"none\""):
        as_runs(HALF_WAY.assign(**columns))
    assert_is_sweep(as_runs(HALF_WAY.assign(**columns), {"state": "none"})[0], HALF_WAY)
    assert_is_sweep(as_runs(SWEEP.assign(**columns))[0])


@pytest.mark.parametrize("counts_tokens", [False, True])
def test_a_log_is_held_to_its_planned_steps_or_else_to_the_other_runs(counts_tokens):
    log = annealed_log(IS_CUT, counts_tokens=counts_tokens)
    runs, _ = as_runs(log)
    assert_is_sweep(runs[~IS_CUT], SWEEP[~IS_CUT])
    assert runs["loss"].isna().tolist() == IS_CUT.tolist()
    with pytest.raises(InputError, match=r"cut short \(r5, r16, r23, r29\)"):
        as_runs(log.drop(columns=["max_steps"] if counts_tokens else ["max_steps", "lr"]))
    runs, reading = as_runs(annealed_log(False, counts_tokens=counts_tokens))
    assert_is_sweep(runs)
    assert reading.ignored == ("max_steps", "lr")


def test_a_run_that_ends_between_two_logged_losses_has_finished():
    log = annealed_log(False, counts_tokens=True)
    is_sparse = log["run"] == "r0"  # it logs at 30%, 60% and 90% of its 1,000 steps, or at 40% and 80%
    for every in (300, 400):
        runs, _ = as_runs(log[~is_sparse | (log["step"] % every == 0)].drop(columns="lr"))
        assert runs["loss"].notna().all()


@pytest.mark.parametrize(
    "columns",
    [
        {"exit_code": 0, "notes": "rerun after a crash"},
        {"max_steps": -1, "step": STEPS},
        {"max_steps": 1e9, "step": STEPS},
        {"max_steps": STEPS, "_step": STEPS / 10},
        {"max_tokens": 4096},
        {"batch_size": 256 * (1 + IS_CUT), "step": STEPS / (1 + IS_CUT)},
        {"State": "finished", "max_steps": STEPS, "step": STEPS / (1 + IS_CUT)},
        {"trunk": SWEEP["params"], "max_steps": STEPS, "step": STEPS / (1 + IS_CUT)},
        {"gbs": 256 * (1 + 7 * IS_CUT), "steps": STEPS / (1 + 7 * IS_CUT)},
        marked("code", "A", "B"),
        marked("code", 0, 1),
        marked("d_state", 16, 8),
        marked("rotary", "full", "partial"),
        marked("error", 0.1, 0.3),
    ],
    ids=lambda columns: " ".join(columns),
)
def test_high_losses_are_not_blamed_on_other_columns(columns):
    assert_is_sweep(as_runs(HALF_WAY.assign(**columns))[0], HALF_WAY)
