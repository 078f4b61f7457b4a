"""Reading and writing a simulated table of 300,000 × 10, beside plain pandas.

python benchmarks/files.py
"""

import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from budgetdoe import files


def seconds(function):
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=3))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300_000, 8))).add_prefix("x")
    table = table.assign(step=table.index, oven=random.choice(["gas", "wood"], len(table)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        tasks = {
            "DataFrame.to_csv": lambda: table.to_csv(path, index=False),
            "write_table": lambda: (path.unlink(), files.write_table(table, path)),
            "read_csv": lambda: pd.read_csv(path),
            "read_table": lambda: files.read_table(path),
        }
        for name, task in tasks.items():
            print(f"{name}: {seconds(task):.2f} s")
