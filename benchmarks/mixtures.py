"""Planned against random data mixtures at equal cost, on RegMix's 1M-parameter runs (Liu et al., arXiv:2407.01492).

    python benchmarks/mixtures.py DATA_FOLDER

Each design picks runs from the 512 training mixtures without seeing a loss. All 13 validation losses are then fitted
by least squares and predicted at the 256 test mixtures. The error is the mean of the 13 root mean squared errors.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import budgetdoe as bd

runs = pd.read_csv(Path(sys.argv[1]) / "runs" / "regmix.csv").query("size == '1m'")
train, test = runs.query("split == 'train'"), runs.query("split == 'test'")
sources, losses = runs.filter(like="train_the_pile").columns, runs.filter(like="val_loss").columns
MODELS = {
    "linear": "0 + " + " + ".join(sources),
    "log(share + 0.01)": " + ".join(f"log({source} + 0.01)" for source in sources),
}


def error(problem, chosen):
    fitted = np.linalg.lstsq(problem.gradient()[0, chosen, 0], train[losses].to_numpy()[chosen])[0]
    return np.sqrt(((problem.gradient(test)[0, :, 0] @ fitted - test[losses].to_numpy()) ** 2).mean(axis=0)).mean()


print(f"{'model':18} runs planned  random (median)  random draws beaten  all 512")
for name, model in MODELS.items():
    for size in (24, 32, 64, 128):
        problem = bd.Problem(train, model, criterion="I", constraints=[bd.RunCount(size), bd.MaxRepeats(1)])
        planned, random = error(problem, bd.solve(problem).counts > 0), np.random.default_rng(0)
        draws = np.array([error(problem, random.choice(len(train), size, replace=False)) for _ in range(200)])
        beaten, everything = (draws > planned).mean(), error(problem, slice(None))
        print(f"{name:18} {size:4} {planned:7.3f} {np.median(draws):16.3f} {beaten:20.0%} {everything:8.3f}")
