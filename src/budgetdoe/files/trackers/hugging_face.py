"""Hugging Face's Trainer: trainer_state.json, and the output folders that hold it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.files.formats import read_records
from budgetdoe.files.trackers.source import Source, records_table

STATE = "trainer_state.json"
TOKENS = "num_input_tokens_seen"
TOTALS = ("global_step", "max_steps", TOKENS, "total_flos")


def latest_state(folder: Path) -> Path | None:
    """The newest state in an output folder.

    Each checkpoint repeats the history of those before it. One that does not was left by an attempt that was abandoned.
    """
    if (folder / STATE).is_file():
        return folder / STATE
    numbered = {path.parent.name.removeprefix("checkpoint-"): path for path in folder.glob(f"checkpoint-*/{STATE}")}
    latest = None
    history: list[Any] = []
    for step in sorted(filter(str.isdecimal, numbered), key=int):
        state = read_records(numbered[step]).get(1)
        longer = list(state.get("log_history") or []) if isinstance(state, dict) else []
        if longer[: len(history)] != history:
            break
        latest = numbered[step]
        history = longer
    return latest


def read_state(records: list[Any], path: Path, run: str) -> Source | None:
    """`log_history` has an entry for each log and each evaluation, and at the end one with the mean `train_loss`."""
    if len(records) != 1 or not isinstance(state := records[0], dict) or "log_history" not in state:
        return None
    if not isinstance(state["log_history"], list) or not state["log_history"]:
        raise InputError(f"{path} has logged nothing yet. Give a later checkpoint's state, or leave this one out.")
    log = records_table(state["log_history"], path)
    totals = records_table([{name: state.get(name) or 0 for name in TOTALS}], path).iloc[0]
    is_finished = totals["global_step"] >= totals["max_steps"] or "train_loss" in log
    log = log.drop(columns=["train_loss", "total_flos"], errors="ignore")
    if "loss" in log:  # the Trainer leaves steps whose loss is NaN out of its mean, and so logs 0 when all are
        blown = log["grad_norm"].isna() if "grad_norm" in log else np.isinf(log.get("eval_loss", 0.0)).any()
        log["loss"] = log["loss"].mask((log["loss"] == 0) & blown, np.inf)
    if totals["global_step"] and "step" in log:
        progress = log["step"] / totals["global_step"]
        if totals[TOKENS] and TOKENS in log:  # batches need not be of one size
            progress = log[TOKENS] / totals[TOKENS]
        log = log.assign(**{name: totals[name] * progress for name in (TOKENS, "total_flos") if totals[name]})
    return Source(log.assign(run=run, state="finished" if is_finished else "running"), "Hugging Face Trainer")
