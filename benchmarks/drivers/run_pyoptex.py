"""Runs pyoptex for benchmarks/peers.py, in pyoptex's own interpreter: python run_pyoptex.py FOLDER

Reads FOLDER/job.json, and writes the CPU seconds and the runs to FOLDER/answer.json.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from pyoptex._seed import set_seed
from pyoptex.utils.model import model2Y2X

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
names = [f"x{index}" for index in range(job["factors"])]
powers = pd.DataFrame([[term.count(index) for index in range(len(names))] for term in job["terms"]], columns=names)
metric = f"{job['criterion']}opt"


def coordinate_exchange():
    """One random start. With a single plot level, the split-plot search is the plain one with update formulas."""
    from pyoptex.doe.fixed_structure import Factor, splitk_plot
    from pyoptex.doe.fixed_structure.splitk_plot import metric as metrics

    plot = splitk_plot.Plot(level=0, size=job["runs"])
    factors = [Factor(name, plot, type="continuous", levels=job["levels"]) for name in names]
    functions = splitk_plot.default_fn(factors, getattr(metrics, metric)(), model2Y2X(powers, factors))
    parameters = splitk_plot.create_parameters(factors, functions)
    return lambda: splitk_plot.create_splitk_plot_design(parameters, n_tries=1)


def annealing(steps=500):
    """One run of CODEX."""
    from pyoptex.doe.cost_optimal import Factor, codex, cost
    from pyoptex.doe.cost_optimal import metric as metrics

    budgets = [(np.array(prices), limit) for prices, limit in job["budgets"]]

    @cost.cost_fn(denormalize=False, decoded=False)
    def spending(points):
        return [(prices[0] + points @ prices[1:], limit, np.arange(len(points))) for prices, limit in budgets]

    factors = [Factor(name, grouped=False, type="continuous", levels=job["levels"]) for name in names]
    functions = codex.default_fn(steps, factors, spending, getattr(metrics, metric)(), model2Y2X(powers, factors))
    parameters = codex.create_parameters(factors, functions)
    return lambda: codex.create_cost_optimal_codex_design(parameters, nreps=1, nsims=steps, validate=False)


set_seed(0)
search = annealing() if job["budgets"] else coordinate_exchange()
(annealing(steps=5) if job["budgets"] else search)()  # compiling is not timed
start = time.process_time()
found = [search()]
while time.process_time() - start < job["seconds"]:
    found.append(search())
points, _ = max(found, key=lambda result: result[1].metric)
answer = {"seconds": time.process_time() - start, "points": points.to_numpy().tolist(), "starts": len(found)}
(folder / "answer.json").write_text(json.dumps(answer))
