"""Four ways to choose n unit rows in d dimensions, scored by formula and by simulated regression.

The least expected squared error is σ²d²/n. A tight frame reaches it for every n ≥ d, the alternating construction
reaches it by iteration, and Hadamard columns when n is a power of two.
"""

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

import budgetdoe as bd
from budgetdoe import plots
from budgetdoe.plots.base import panels

SIZE = 6
random = np.random.default_rng(0)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def random_rows(runs, size):
    return unit(random.normal(size=(runs, size)))


def alternating(runs, size):
    """Make the columns orthonormal, rescale the rows, and repeat."""
    rows = random_rows(runs, size)
    for _ in range(200):
        rows = unit(np.linalg.qr(rows).Q)
    return rows


def hadamard_columns(runs, size):
    return unit(hadamard(runs)[:, :size])


def simulated_error(rows, repeats=4000):
    truth = random.normal(size=(rows.shape[1], repeats))
    estimates = np.linalg.lstsq(rows, rows @ truth + random.normal(size=(len(rows), repeats)))[0]
    return ((estimates - truth) ** 2).sum(axis=0).mean()


BUILDERS = {
    "tight frame": bd.tight_frame,
    "alternating": alternating,
    "Hadamard": hadamard_columns,
    "random": random_rows,
}
results = []
for runs in (8, 16, 32, 64, 128):
    for name, build in BUILDERS.items():
        rows = build(runs, SIZE)
        results.append((runs, name, SIZE**2 / runs, bd.Posterior(rows).expected_error().total, simulated_error(rows)))
table = pd.DataFrame(results, columns=["runs", "rows", "bound", "formula", "simulated"])
print(table.round(4).to_string(index=False))

figure, (panel,) = panels()
panel.loglog(table.runs, table.bound, color="0.5", label="σ²d²/n")
for name, marker in zip(BUILDERS, "o+xs", strict=True):
    own = table[table.rows == name]
    panel.plot(own.runs, own.simulated, marker, fillstyle="none", markersize=8, label=name)
panel.set(xlabel="runs", ylabel="simulated squared error", title=f"Unit rows in {SIZE} dimensions")
panel.set_xscale("log", base=2)
panel.legend(frameon=False)
plots.save(figure, "unit_norm_rows.png")
