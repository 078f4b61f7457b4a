"""Model selection: speed beside scikit-learn, the feature task, and early stopping on real curves.

python benchmarks/selection.py [DATA]    where DATA/curves holds the NAS-Bench-NLP and DeepOBS logs
"""

import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import BayesianRidge
from threadpoolctl import threadpool_limits

from budgetdoe import selection

KNOWN = {"prior_sd": 1.0, "noise_sd": 1.0}
CURVES = {  # the runs that count, and the outcome, lower being better
    "nasbench_nlp_wt2": ("status == 'OK'", "final_test_loss"),
    "deepobs_cifar10_3c3d": ("final_test_acc > 0.15", "1 - final_test_acc"),
    "deepobs_fmnist_2c2d": ("final_test_acc > 0.15", "final_test_loss"),
}


def seconds(function, *arguments, repeats=3, **options):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times)


def simulate(count, size):
    random = np.random.default_rng(0)
    X = random.normal(size=(count, size))
    return X, X @ random.normal(size=size) + random.normal(size=count)


def nested():
    X, y = simulate(20_000, 60)
    theirs = sum(seconds(BayesianRidge(fit_intercept=False).fit, X[:, :size], y) for size in range(1, 61))
    print(f"All nested models, 20,000 × 60. One BayesianRidge fit for each: {theirs:.2f} s")
    for name, options in {"noise known": KNOWN, "noise integrated out": {}}.items():
        ours = seconds(selection.nested_log_evidence, X, y, **options, repeats=10)
        print(f"  {name}: {1000 * ours:.1f} ms, {theirs / ours:.0f} times faster")


def sequential():
    X, y = simulate(1_000_000, 50)
    theirs = seconds(BayesianRidge(fit_intercept=False).fit, X, y, repeats=2)
    print(f"All sequential terms, 50 columns. One BayesianRidge fit to 1,000,000 rows: {theirs:.2f} s")
    for count in (10_000, 100_000, 1_000_000):

        def terms(count=count):
            return selection.prequential(X[:count], y[:count], **KNOWN).terms

        ours = seconds(terms)
        tracemalloc.start()
        terms()
        print(f"  {count:>9,} rows: {ours:.3f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB beyond the data")
        tracemalloc.stop()
    print(f"  {theirs / ours:.1f} times faster")


def feature_task():
    model, picks = {"prior_sd": 0.05**0.5, "noise_sd": 0.25}, []
    for seed in range(1000, 1050):
        random = np.random.default_rng(seed)
        y = random.normal(size=1000)
        X = random.normal(size=(1000, 30)) + np.outer(y, np.arange(30) < 15)
        rows, subsets = [], [X[:, :size] for size in range(5, 31, 5)]
        for subset in subsets:
            exact = selection.prequential(subset, y, **model)
            sampled = selection.estimate_evidence(exact.sample(50, seed=random.integers(2**32)), y, noise_sd=0.25)
            row = {
                "evidence": exact.log_evidence,
                "defaults": selection.log_evidence(subset, y),
                "L": exact.lower_bound,
            }
            rows.append(row | {name: estimate.value for name, estimate in sampled._asdict().items()})
        scores = pd.DataFrame(rows)
        for sampling in ("concurrent", "posterior", "prior"):
            models = [selection.predictions(subset, y, **model, sampling=sampling) for subset in subsets]
            scores[f"{sampling} weights"] = selection.combine(models, y).weights
        picks.append(scores.idxmax() == 2)
    print(f"Seeds out of 50 on which a score picks the 15 informative features\n{sum(picks).to_string()}")


def early_stopping(folder):
    for name, (runs, outcome) in CURVES.items():
        outcomes = pd.read_csv(folder / f"{name}_finals.csv", index_col="run").query(runs).eval(outcome)
        table = selection.backtest_ranking(pd.read_csv(folder / f"{name}_curves.csv"), outcomes)
        print(f"{name}: {len(outcomes)} runs, best {outcome} {outcomes.min():.3f}")
        print(table.to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    with threadpool_limits(1):
        nested()
        sequential()
        feature_task()
        if len(sys.argv) > 1:
            early_stopping(Path(sys.argv[1]) / "curves")
