"""Forecast error on published sweeps: python benchmarks/scaling_accuracy.py FOLDER [--leave-one-out]

FOLDER holds one CSV of runs for each of TABLES. A table's largest runs are hidden; a plan, made without seeing any
loss, buys from the runs 10 or 100 times cheaper; and the fit to what it bought forecasts the hidden ones.
"""

import argparse
import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from budgetdoe import scaling
from budgetdoe.scaling import misfit

TABLES = [
    "chinchilla",
    "gadre_c4",
    "gadre_redpajama",
    "gadre_refinedweb",
    "gemstones_cooldown",
    "muennighoff_le4epochs",
    "olmo_ladder",
    "porian_owt2_cosine",
    "porian_refinedweb_cosine",
]
# The settings that matter most: the prior's centre (mean exponent, floor), a factor on its width, the immature misfit.
SETTINGS = list(itertools.product([(0.22, -0.9), (0.26, -1.3), (0.32, -1.6)], [1, 2.5], [5, 20]))


def replay(tables, law=None):
    """The mean scores of each table, in percent."""
    rows = {
        name: scaling.backtest(runs, law, reaches=[10, 100]).plans.filter(regex="plan_|ladder_").mean()
        for name, runs in tables.items()
    }
    return 100 * pd.DataFrame(rows).T


def show(scores):
    print(scores.round(2).to_string(), "\nmean", scores.mean().round(2).to_string(), sep="\n")
    print(
        f"the ladder with a Huber fit errs {scores.ladder_huber_error.mean() / scores.plan_error.mean():.2f}x as much\n"
    )


def leave_one_study_out(tables):
    """Score each study with the setting that did best on the other five."""
    usual, scores = scaling.LAWS["coupled"], {}
    for setting in SETTINGS:
        (exponent, floor), width, misfit.IMMATURE = setting
        means = {"the mean exponent": exponent, "the floor E": floor}
        beliefs = tuple(
            each._replace(mean=means.get(each.about, each.mean), sd=width * each.sd) for each in usual.beliefs
        )
        scores[setting] = replay(tables, replace(usual, beliefs=beliefs))
        print(setting, f"{scores[setting].plan_error.mean():.2f}", flush=True)
    studies = np.array([name.split("_")[0] for name in tables])
    parts = []
    for study in np.unique(studies):
        errors = {
            setting: each.plan_error.groupby(studies).mean().drop(study).mean() for setting, each in scores.items()
        }
        best = min(errors, key=errors.get)
        print(f"without {study}: {best}")
        parts.append(scores[best][studies == study])
    return pd.concat(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--leave-one-out", action="store_true")
    arguments = parser.parse_args()
    tables = {
        name: pd.read_csv(arguments.folder / f"{name}.csv")[["params", "tokens", "flops", "loss"]] for name in TABLES
    }
    show(leave_one_study_out(tables) if arguments.leave_one_out else replay(tables))
    targets = pd.read_csv(arguments.folder / "olmo_targets.csv")
    print(scaling.fit(tables["olmo_ladder"]).predict(targets.assign(actual=targets.loss)).to_string())
