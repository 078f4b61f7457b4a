"""Hugging Face's Trainer: trainer_state.json, and the output folders that hold it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.files.formats import read_records
from budgetdoe.files.trackers.source import Source, records_table

STATE = "trainer_state.json"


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
    totals = records_table([{name: state.get(name) or 0 for name in ("global_step", "max_steps", "total_flos")}], path)
    done, planned, flops = totals.iloc[0]
    is_finished = done >= planned or "train_runtime" in log
    log = log.drop(columns=["train_loss", "total_flos"], errors="ignore")
    if "loss" in log:  # the Trainer leaves steps whose loss is NaN out of its mean, and so logs 0 when all are
        blown = log["grad_norm"].isna() if "grad_norm" in log else np.isinf(log.get("eval_loss", 0.0)).any()
        log["loss"] = log["loss"].mask((log["loss"] == 0) & blown, np.inf)
    if flops and done and "step" in log:
        tokens = log.get("num_input_tokens_seen")
        log["total_flos"] = flops * log["step"] / done if tokens is None else flops * tokens / _seen(state, tokens)
    return Source(log.assign(run=run, state="finished" if is_finished else "running"), "Hugging Face Trainer")


def _seen(state: dict[str, Any], tokens: Any) -> float:
    """The tokens for which `total_flos` was counted."""
    return float(state.get("num_input_tokens_seen") or tokens.max())
