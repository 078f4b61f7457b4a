"""What a cost budget and repeat caps add to a relaxed solve, and the memory for a million candidates."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time
import tracemalloc

import numpy as np

import budgetdoe as bd


def quadratic(factors, levels):
    names = [f"x{index}" for index in range(factors)]
    table = bd.grid(**dict.fromkeys(names, np.linspace(-1, 1, levels)))
    return bd.Problem(table, f"quadratic({', '.join(names)})").gradient()[0, :, 0]


def seconds(rows, criterion, constraints):
    def once():
        started = time.process_time()
        design = bd.solve(bd.Problem(rows, criterion=criterion, constraints=constraints), integer=False)
        assert design.status == "optimal"
        return time.process_time() - started

    return min(once() for _ in range(3))


random = np.random.default_rng(11)
CASES = {f"quadratic, {levels}^{factors}": quadratic(factors, levels) for factors, levels in [(3, 21), (5, 11), (7, 5)]}
for count, size in [(10_000, 10), (100_000, 20), (10_000, 50), (1_000_000, 10)]:
    CASES[f"random, {count:,} × {size}"] = random.standard_normal((count, size))

print("| Candidates | D | with limits | A | with limits |\n|---|---|---|---|---|")
for name, rows in CASES.items():
    plain = [bd.RunCount(200)]
    limited = [*plain, bd.Budget(random.uniform(1, 10, len(rows)), 800), bd.MaxRepeats(2)]
    times = [seconds(rows, criterion, constraints) for criterion in "DA" for constraints in (plain, limited)]
    print(f"| {name} | {' | '.join(f'{value:.3f}' for value in times)} |")

for label, constraints in (("plain", plain), ("with limits", limited)):
    tracemalloc.start()
    bd.solve(bd.Problem(rows, constraints=constraints), integer=False)
    peak = tracemalloc.get_traced_memory()[1] / rows.nbytes
    print(f"{label}: peak memory {1 + peak:.1f} times the matrix, itself included")
    tracemalloc.stop()
