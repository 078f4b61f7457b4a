"""Reading and writing simulated tables of 300,000 × 10, beside plain pandas.

python benchmarks/files.py
"""

import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from budgetdoe import files

ROWS = 300_000


def seconds(function, *arguments, **options):
    return min(timeit.repeat(lambda: function(*arguments, **options), timer=time.process_time, number=1, repeat=5))


def tables(random):
    """Each table's name, the table, and what reads it."""
    rows = np.arange(ROWS)
    numbers = pd.DataFrame(random.normal(size=(ROWS, 8))).add_prefix("x")
    labels = {"step": rows, "oven": random.choice(["gas", "wood"], ROWS)}
    yield "full digits", numbers.assign(**labels), files.read_table
    yield "four digits", numbers.round(4).assign(**labels), files.read_table
    yield "whole numbers", pd.DataFrame(random.integers(0, 1000, (ROWS, 10))).add_prefix("x"), files.read_table
    sparse = numbers.where(random.random(numbers.shape) > 0.3)
    yield (
        "blanks and quotes",
        sparse.assign(step=rows, oven=random.choice(["gas, hot", "wood"], ROWS)),
        files.read_table,
    )
    step = rows % 3000 + 1
    log = numbers.iloc[:, :4].assign(run=[f"run-{row // 3000}" for row in rows], step=step, tokens=1e6 * step)
    log = log.assign(params=1e7 * (1 + rows // 3000), loss=2 + 9 / step, val_loss=np.where(step % 100, np.nan, 3.5))
    yield "a log", log, files.read_table
    yield "a log, as curves", log, files.read_curves
    yield "a log, as runs", log, files.read_runs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table, read in tables(np.random.default_rng(0)):
            files.write_table(table, path, overwrite=True)
            ours, plain = seconds(read, path), seconds(pd.read_csv, path)
            print(f"read {name}: {ours:.3f} s, pandas {plain:.3f} s, ratio {ours / plain:.1f}")
        table = next(tables(np.random.default_rng(0)))[1]
        ours, plain = seconds(files.write_table, table, path, overwrite=True), seconds(table.to_csv, path, index=False)
        print(f"write: {ours:.2f} s, pandas {plain:.2f} s")
