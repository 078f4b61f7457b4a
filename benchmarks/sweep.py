"""CPU seconds and peak memory of the public functions and commands, at a usual size (k = 1) and at k = 10.

python benchmarks/sweep.py [PATTERN]    the cases that match a regular expression, as Markdown; needs Linux
python benchmarks/sweep.py --dask       the independent repeats, alone and on a local cluster; needs `distributed`
"""

import argparse
import multiprocessing
import os
import pickle
import re
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd

import budgetdoe as bd
from budgetdoe import builders, classical, files, plots, scaling, selection  # noqa: F401 (the cases use them)

# Under each heading, (call, what grows with k). A name in capitals is an input: see INPUTS.
CASES = {
    "Designs": [
        ("bd.grid(a=range(50 * k), b=range(40), c=range(50))", "100,000 rows"),
        ("bd.simplex(list('abcd'), round(60 * k ** (1 / 3)))", "40,000 rows"),
        ("bd.evaluate(kiln(KILNS), COUNTS)", "600 candidates"),
        ("bd.solve(kiln(KILNS), integer=False)", "600 candidates"),
        ("bd.solve(kiln(KILNS, 'E'), integer=False)", "600 candidates"),
        ("bd.solve(kiln(KILNS))", "600 candidates"),
        ("bd.solve(kiln(KILNS, 'I'))", "600 candidates"),
        ("bd.solve(kiln(KILNS, 'G'))", "600 candidates"),
        ("bd.solve(kiln(KILNS, 'D', bd.MaxLevels('site', 2), bd.MinBatch(2)))", "600 candidates"),
        ("bd.solve(kiln(KILNS[:600], 'A', budget=150 * k))", "35 runs"),
        ("bd.solve(SCREEN)", "7 parameters"),
        ("bd.solve(GROWTH)", "15 draws"),
        ("bd.solve(REGION)", "18 runs"),
        ("bd.cheapest(kiln(KILNS), standard_errors=0.6)", "600 candidates"),
        ("bd.precision_curve(kiln(KILNS), [90, 150, 250, 400])", "600 candidates"),
        ("bd.diagnose(DESIGN)", "600 candidates"),
        ("bd.relative_efficiency(DESIGN, DESIGN, 'I')", "600 candidates"),
        ("bd.run_sheet(REPEATED, by=['site'])", "3,000 runs"),
        ("builders.cvxpy_model(kiln(KILNS)).solve()", "600 candidates"),
        ("builders.pyomo_model(kiln(KILNS)).solve()", "600 candidates"),
        ("bd.Posterior(X, Y).update(X, Y).predict(X)", "30,000 × 35"),
    ],
    "Parts and experiments": [
        ("builders.cvxpy_part(kiln(KILNS), integer=True)", "600 candidates"),
        ("builders.pyomo_part(kiln(KILNS))", "600 candidates"),
        ("builders.solve_model(least_cost(KILNS))", "600 candidates"),
        ("bd.solve(bd.Problem(bd.Information(MATRICES), constraints=[bd.RunCount(20)]))", "300 × 8 × 8"),
        ("bd.solve(FIELD)", "100 sites"),
        ("bd.solve(kiln(KILNS, 'D', bd.MinDistance(['a', 'b', 'c'], 0.2)))", "600 candidates"),
        ("bd.estimate(kiln(KILNS[:600]), TABLE[: 2000 * k])", "2,000 runs"),
        ("bd.next_batch(kiln(KILNS), TABLE[:30])", "600 candidates"),
    ],
    "Classical results": [
        ("bd.tight_frame(7000 * k, 90)", "7,000 × 90"),
        ("classical.query_design(Y[: 700 * k], 9000 * k, axes=True)", "700 axes"),
        ("classical.best_under_sum(7300 * k, target=1e6)", "budget 7,300"),
        ("bd.two_level_design(7300 * k)", "budget 7,300"),
        ("builders.two_level_model(7300 * k, target=1e6).solve()", "budget 7,300"),
        ("builders.free_cost_model(90, 8, grid=np.geomspace(1, 90, 70 * k)).solve()", "70 costs"),
    ],
    "Scaling laws": [
        ("scaling.plan(4e20, 6e22, RUNS[['params', 'tokens']], cooldown=0.15)", "130 candidates"),
        ("scaling.plan(4e20, 6e22, completed=RUNS)", "130 runs"),
        ("scaling.plan_for_error(SWEEP, 0.02)", "130 candidates"),
        ("scaling.budget_curve(SWEEP)", "130 candidates"),
        ("SWEEP.score(RUNS)", "130 runs"),
        ("scaling.fit(RUNS)", "130 runs"),
        ("scaling.fit(RUNS, scaling.expression_law('E + A / C^a', {'E': 2, 'A': 90, 'a': 0.1}))", "130 runs"),
        ("scaling.fit(RUNS, method='huber').intervals()", "130 runs"),
        ("FIT.predict(RUNS)", "130 runs"),
        ("FIT.optimal(np.geomspace(1e21, 1e25, 10 * k))", "10 budgets"),
        ("FIT.compute_for(np.linspace(2, 2.4, 10 * k))", "10 losses"),
        ("scaling.from_dict(scaling.to_dict(FIT))", "130 runs"),
        ("scaling.compare_laws(RUNS)", "130 runs"),
        ("scaling.backtest(RUNS)", "130 runs"),
    ],
    "Scaling decisions": [
        ("scaling.fit(STUDY, by='recipe').contrast((7e9, 1.4e11), 'B', 'A')", "200 runs"),
        ("scaling.fit(TUNED, tune=['lr']).best((7e9, 1.4e11))", "200 runs"),
        ("scaling.fit(STUDY, metric='score', chance=0.25).predict((7e9, 1.4e11))", "200 runs"),
        ("scaling.fit(STUDY[['tokens', 'loss']], x='tokens')", "200 runs"),
        ("FIT.optimal(1e23, max_params=3e10, served_tokens=2e12)", "130 runs"),
        ("scaling.plan(4e20 * k, (7e9, 1.4e11), recipes=['A', 'B'])", "budget 4e20"),
        ("scaling.plan(4e19 * k, (7e9, 1.4e11), tune={'lr': (2e-4, 1e-2)})", "budget 4e19"),
    ],
    "Model selection": [
        ("selection.log_evidence(X, Y, given=500)", "30,000 × 35"),
        ("selection.nested_log_evidence(X, Y)", "30,000 × 35"),
        ("selection.nested_log_evidence(WIDE, Y[:300])", "300 × 45, in columns"),
        ("selection.maximise_evidence(X, Y)", "30,000 × 35"),
        ("selection.prequential(X, Y, noise_sd=1)", "30,000 × 35"),
        ("selection.predictions(X, Y, noise_sd=1, sampling='posterior')", "30,000 × 35"),
        ("selection.ensemble(X, Y, noise_sd=1)", "30,000 × 35"),
        ("selection.ensemble(X[: 300 * k], Y[: 300 * k], noise_sd=1, method='descent')", "300 × 35"),
        ("selection.combine([selection.Predictions(x, x**2) for x in X.T], Y)", "30,000 × 35"),
        ("selection.combine_online([X.T[:10], X.T[10:20], X.T[20:30]], Y)", "10 × 30,000"),
        ("selection.estimate_evidence(X.T, Y, noise_sd=1)", "35 × 30,000"),
        ("selection.kernel_log_evidence(KERNEL, Y[: 250 * k])", "250 points"),
        ("selection.kernel_features(KERNEL)", "250 points"),
        ("selection.compare(TABLE, 'y', ['a + b', 'a * site', 'quadratic(a, b, c)'], cost='cost')", "20,000 rows"),
        ("selection.discrimination_problem(KILNS, ['(a + b + c)**2', 'a + a**2 + b + b**2'])", "600 candidates"),
        ("selection.rank_runs(CURVES, at=90, keep=5)", "150 runs × 300 steps"),
        ("selection.backtest_ranking(CURVES)", "150 runs × 300 steps"),
        ("selection.sum_over_losses(X, decay=0.8)", "30,000 × 35"),
        ("list(map(selection.TrainingSpeed().add, Y))", "30,000 losses"),
        ("selection.gradient_agreement(X.T, learning_rate=0.1)", "35 × 30,000"),
    ],
    "Files and figures": [
        ("files.read_table(TABLE_CSV)", "20,000 × 6"),
        ("files.read_table(TABLE_PARQUET)", "20,000 × 6"),
        ("files.read_table(TABLE_JSONL)", "20,000 × 6"),
        ("files.read_table(TABLE_XLSX)", "2,000 × 6"),
        ("files.read_runs(TYPED_CSV)", "5,000 rows"),
        ("files.read_curves(CURVES_CSV)", "150 runs × 300 steps"),
        ("files.read_curves(WIDE_CSV)", "150 runs × 300 steps"),
        ("files.read_design(DESIGN_CSV, files.read_problem(KILN_TOML))", "600 candidates"),
        ("files.write_table(TABLE, f'out{k}.csv')", "20,000 × 6"),
        ("files.write_table(TABLE[: 2000 * k], f'out{k}.xlsx')", "2,000 × 6"),
        ("files.write_json({'rows': TABLE}, 'out.json', kind='rows')", "20,000 × 6"),
        ("files.read_json(TABLE_JSON, kind='rows')", "20,000 × 6"),
        ("bd.reports.save(bd.reports.of_design(DESIGN), 'design.html')", "600 candidates"),
        ("bd.reports.save(bd.reports.of_fit(FIT), 'fit.html')", "130 runs"),
        ("png(plots.designs.design(DESIGN))", "600 candidates"),
        ("png(plots.designs.sensitivity(DESIGN))", "600 candidates"),
        ("png(plots.designs.prediction_variance(DESIGN))", "600 candidates"),
        ("png(plots.designs.precision_curve(CURVE))", "4 budgets"),
        ("png(plots.scaling.plan(PLAN))", "130 candidates"),
        ("png(plots.scaling.fit(FIT))", "130 runs"),
        ("png(plots.scaling.backtest(BACKTEST))", "130 runs"),
        ("png(plots.selection.comparison(COMPARISON))", "2 models"),
        ("png(plots.selection.ranking(selection.rank_runs(CURVES), CURVES))", "150 runs × 300 steps"),
    ],
    "Commands": [
        ("budgetdoe plan --budget 4e20 --target 6e22 --completed RUNS_CSV", "130 runs"),
        ("budgetdoe fit RUNS_CSV --at 6e22 --optimal 6e22", "130 runs"),
        ("budgetdoe backtest RUNS_CSV", "130 runs"),
        ("budgetdoe compare RUNS_CSV", "130 runs"),
        ("budgetdoe compare TABLE_CSV --response y --features a,b --features a,b,c", "20,000 rows"),
        ("budgetdoe rank CURVES_CSV --at 90 --keep 5", "150 runs × 300 steps"),
        ("budgetdoe solve KILN_TOML", "600 candidates"),
        ("budgetdoe evaluate KILN_TOML DESIGN_CSV", "600 candidates"),
    ],
}
INPUTS = {  # all simulated
    "KILNS": "kilns(random, 600 * k)",
    "TABLE": "kilns(random, 20_000 * k).eval('y = a - b * c + @random.normal(size=20_000 * @k)')",
    "COUNTS": "(np.arange(600 * k) < 30).astype(int)",
    "DESIGN": "bd.evaluate(kiln(KILNS), COUNTS)",
    "REPEATED": "bd.evaluate(kiln(KILNS), np.full(600 * k, 5))",
    "CURVE": "bd.precision_curve(kiln(KILNS[:600]), np.linspace(90, 900, 4 * k), integer=False)",
    "SCREEN": "bd.Problem(random.choice([-1, 1], (900, 7 * k)), criterion='D', constraints=[bd.RunCount(11 * k)])",
    "GROWTH": """bd.Problem(bd.grid(t=np.linspace(0, 30, 90)), bd.Nonlinear('top * exp(-lag * exp(-rate * t))',
        {'top': 9, 'lag': 4, 'rate': random.uniform(0.1, 0.6, 15 * k)}),
        criterion='D', constraints=[bd.RunCount(14)])""",
    "REGION": """bd.Problem(bd.Region(a=(0, 2), b=(1, 3), c=(0, 1), where='a * b <= 4'), 'quadratic(a, b, c)',
        criterion='D', constraints=[bd.RunCount(18 * k)])""",
    "MATRICES": "(lambda rows: rows.mT @ rows)(random.normal(size=(300 * k, 3, 8)))",
    "FIELD": """bd.Problem(kilns(random, 100 * k), 'a + b', noise_covariance=bd.Kernel(['a', 'b'], 0.3),
        constraints=[bd.RunCount(12)])""",
    "X": "random.standard_t(8, (30_000 * k, 35))",
    "Y": "X[:, :9].sum(axis=1) + random.normal(size=len(X))",
    "WIDE": "random.normal(size=(300, 45 * k))",
    "KERNEL": "np.exp(-np.abs(np.subtract.outer(X[: 250 * k, 0], X[: 250 * k, 0])))",
    "COMPARISON": "selection.compare(TABLE[:200], 'y', [f'a + b**{power}' for power in range(1, 2 * k + 1)])",
    "RUNS": "training_runs(random, 130 * k)",
    "STUDY": """training_runs(random, 200 * k).assign(recipe=['A', 'B'] * 100 * k,
        score=lambda runs: 0.25 + 0.7 / (1 + np.exp(3 * (runs.loss - 2.8))))""",
    "TUNED": """training_runs(random, 200 * k).assign(lr=10 ** random.uniform(-3.7, -2, 200 * k),
        loss=lambda runs: runs.loss * (1 + 0.02 * np.log(runs.lr / 2e-3) ** 2))""",
    "SWEEP": "scaling.Sweep(4e20, 6e22, RUNS[['params', 'tokens']])",
    "PLAN": "scaling.Plan.of(SWEEP)",
    "FIT": "scaling.fit(RUNS)",
    "BACKTEST": "scaling.backtest(RUNS, reaches=[5, 50])",
    "CURVES": "learning_curves(random, 150 * k)",
    "RUNS_CSV": "saved(RUNS, f'runs{k}.csv')",
    "TYPED_CSV": """saved((training_runs(random, 5000 * k) / [1e6, 1e9, 1]).astype(str) + ['M', 'B', ''],
        f'typed{k}.csv')""",
    "TABLE_CSV": "saved(TABLE, f'table{k}.csv')",
    "TABLE_PARQUET": "saved(TABLE, f'table{k}.parquet')",
    "TABLE_JSONL": "saved(TABLE, f'table{k}.jsonl')",
    "TABLE_XLSX": "saved(TABLE[: 2000 * k], f'table{k}.xlsx')",
    "TABLE_JSON": "files.write_json({'rows': TABLE}, f'table{k}.json', kind='rows') or f'table{k}.json'",
    "CURVES_CSV": "saved(CURVES, f'curves{k}.csv')",
    "WIDE_CSV": "saved(CURVES.pivot(index='step', columns='run', values='train_loss').reset_index(), f'wide{k}.csv')",
    "DESIGN_CSV": "saved(KILNS[:30], f'design{k}.csv')",
    "KILN_TOML": "problem_file(saved(KILNS, f'kilns{k}.csv'))",
}
NAME = re.compile(rf"\b({'|'.join(INPUTS)})\b")
REPEATS = [
    "bd.precision_curve(kiln(KILNS), [90, 150, 250, 400]).table",
    "scaling.backtest(RUNS).forecasts",
    "scaling.budget_curve(SWEEP)",
]
PRELOADED = (
    "__main__ cvxpy pyomo.environ highspy formulaic joblib openpyxl pyarrow.csv pyarrow.parquet scipy.stats "
    "matplotlib.figure matplotlib.backends.backend_agg budgetdoe.solving.routes budgetdoe.scaling.backtesting"
)


def kilns(random, count):
    table = pd.DataFrame(random.uniform(-1, 1, (count, 3)).round(3), columns=list("abc"))
    return table.assign(site=random.choice(["north", "south", "east"], count), cost=4 + 2 * table.a + table.b**2)


def kiln(table, criterion="D", *constraints, budget=150):
    limits = [bd.Budget("cost", budget), *constraints]
    return bd.Problem(table, "quadratic(a, b, c)", criterion=criterion, constraints=limits)


def least_cost(table):
    import cvxpy as cp

    part = builders.cvxpy_part(bd.Problem(table, "quadratic(a, b, c)", criterion="A"), integer=True)
    return cp.Problem(cp.Minimize(table.cost.to_numpy() @ part.counts), [*part.constraints, part.variance <= 3])


def problem_file(candidates):
    path = Path(candidates).with_suffix(".toml")
    path.write_text(
        f'version = 1\nresponse = "quadratic(a, b, c)"\ncriterion = "D"\ncandidates.file = "{candidates}"\n'
        'constraints = [{type = "Budget", cost = "cost", limit = 150}]'
    )
    return str(path)


def training_runs(random, count):
    params = (10 ** random.uniform(7.2, 9.5, count)).round()
    tokens = (params * 10 ** random.uniform(0.6, 2.2, count)).round()
    loss = (1.55 + 230 / params**0.29 + 820 / tokens**0.32) * random.lognormal(0, 0.006, count)
    return pd.DataFrame({"params": params, "tokens": tokens, "loss": loss})


def learning_curves(random, count):
    table = bd.grid(run=[f"trial {run}" for run in range(count)], step=range(1, 301))
    loss = np.repeat(random.uniform(1, 2, count), 300) + 3 / table.step**0.4
    train, validation = loss.to_numpy() + random.normal(0, 0.03, (2, len(table)))
    return table.assign(train_loss=train, val_loss=np.where(table.step % 10, np.nan, validation))


def saved(table, name):
    files.write_table(table, name)
    return name


def png(figure):
    plots.save(figure, "figure.png")


def names_for(code, k):
    """What `code` needs. Each input is made once and kept on disk, so that no case is charged for making it."""
    names = globals() | {"k": k, "random": np.random.default_rng([k, *code.encode()])}
    for name in set(NAME.findall(code)):
        if not (path := Path(f"{name}{k}.pickle")).exists():
            path.write_bytes(pickle.dumps(eval(INPUTS[name], names_for(INPUTS[name], k)), protocol=5))
        with path.open("rb") as stream:
            names[name] = pickle.load(stream)
    return names


def prepare(code, k):
    """The inputs that are file names."""
    return {name: value for name, value in names_for(code, k).items() if name in INPUTS and isinstance(value, str)}


def call(code, k):
    names = names_for(code, k)
    before, start = resource.getrusage(resource.RUSAGE_SELF), time.process_time()
    eval(code, names)
    return time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before.ru_maxrss) / 1000


def command(words):
    process = subprocess.Popen([sys.executable, "-m", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def measure(pool, code, k):
    paths = pool.apply(prepare, (code, k))
    if code.startswith("budgetdoe "):
        return command([paths.get(word, word) for word in code.split()])
    return pool.apply(call, (code, k))


def sweep(pattern):
    multiprocessing.set_forkserver_preload(PRELOADED.split())
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool:  # a new process for each task
        for heading, cases in CASES.items():
            if cases := [case for case in cases if re.search(pattern, f"{heading} {case[0]}")]:
                print(
                    f"\n## {heading}\n\n| Case | Usual size | Seconds | × 10 | MB | × 10 |\n|---|---|--:|--:|--:|--:|"
                )
            for code, size in cases:
                (usual, memory), (large, more) = (measure(pool, code, k) for k in (1, 10))
                print(f"| `{code}` | {size} | {usual:.2f} | {large:.2f} | {memory:.0f} | {more:.0f} |", flush=True)


def on_dask():
    from distributed import Client, LocalCluster, get_task_stream
    from joblib import parallel_config

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        for code in REPEATS:
            alone = eval(code, names_for(code, 1))
            with parallel_config(backend="dask", n_jobs=2), get_task_stream() as tasks:
                together = eval(code, names_for(code, 1))
            pd.testing.assert_frame_equal(alone, together, check_exact=True)
            print(f"{code}: identical, from {len(tasks.data)} tasks on the cluster")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--dask", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        on_dask() if arguments.dask else sweep(arguments.pattern)
