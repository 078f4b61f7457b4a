"""Runs that did not finish are left out if the table says so, and asked about if it only suggests so."""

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
        marked("notes", None, "Crashed half way"),
        marked("Comment", "fine", "job was killed by Slurm"),
        marked("notes", "", "OOM, never finished"),
        marked("error", "", "CUDA out of memory"),
        marked("exit_code", 0, 1) | {"State": "finished"},
        marked("progress", 100, 50),
        {"max_steps": STEPS, "global_step": STEPS / (1 + IS_CUT)},
        {"steps": STEPS, "steps_done": STEPS / (1 + IS_CUT)},
        {"tokens_seen": SWEEP["tokens"] / (1 + IS_CUT)},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_runs_that_the_table_says_were_cut_short_are_left_out(columns):
    table = HALF_WAY.assign(**columns)
    runs, reading = as_runs(table)
    assert_is_sweep(runs, FINISHED)
    assert "4 unfinished runs" in str(reading) and next(iter(columns)) in reading.roles["state"]
    assert as_runs(reading.attach(runs))[1] == reading
    runs, reading = as_runs(table, {"state": "none"})
    assert_is_sweep(as_runs(reading.attach(runs))[0], HALF_WAY)


@pytest.mark.parametrize(
    "columns",
    [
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
        marked("d_state", 16, 8),
        marked("rotary", "full", "partial"),
        marked("error", 0.1, 0.3),
    ],
    ids=lambda columns: " ".join(columns),
)
def test_high_losses_are_not_blamed_on_other_columns(columns):
    assert_is_sweep(as_runs(HALF_WAY.assign(**columns))[0], HALF_WAY)
