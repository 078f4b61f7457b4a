"""Forecast error on published and simulated sweeps: python benchmarks/scaling_accuracy.py FOLDER [--leave-one-out]

FOLDER holds one CSV of runs for each of TABLES. A sweep's largest runs are hidden; a plan, made without seeing any
loss, buys from the runs 10 or 100 times cheaper; and the fit to what it bought forecasts the hidden ones.
`--leave-one-out` also chooses the priors, once without each study and once with all six.
"""

import argparse
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import qmc

from budgetdoe import scaling
from budgetdoe.scaling import backtesting, misfit
from budgetdoe.scaling.beliefs import Trend

TABLES = ["chinchilla", "gadre_c4", "gadre_redpajama", "gadre_refinedweb", "gemstones_cooldown"]
TABLES += ["muennighoff_le4epochs", "olmo_ladder", "porian_owt2_cosine", "porian_refinedweb_cosine"]
RANGES = {  # searched on a log scale, except the balance
    "slope": (0.04, 0.06),
    "exponent": (0.2, 0.34),
    "balance": (-1.5, 0.75),
    "coupling": (1.2, 4.0),
    "MISFIT": (0.0025, 0.012),
    "SMALL": (5.0, 40.0),
}
SETTINGS, AVERAGED = 64, 8
# Simulated laws: the ranges of the mean exponent, of the coupling k and of the slope in compute.
FAMILIES = {
    "additive": ((0.25, 0.38), (1, 1), (0.04, 0.058)),
    "steep": ((0.33, 0.46), (0.4, 0.7), (0.035, 0.06)),
    "low floor": ((0.1, 0.2), (0.15, 0.6), (0.04, 0.06)),
    "fast": ((0.18, 0.34), (0.3, 0.9), (0.04, 0.08)),
}


class Task(NamedTuple):
    study: str
    kind: str
    sweep: str
    pool: pd.DataFrame
    hidden: pd.DataFrame
    reach: float
    budget: float


def as_runs(table, params="params", loss="loss"):
    runs = pd.DataFrame({"params": table[params], "tokens": table["tokens"], "loss": table[loss]}, dtype=float).dropna()
    return runs.assign(flops=6 * runs.params * runs.tokens)


def published(folder):
    """Each table as it is, in parts, and with whatever else its authors measured."""
    for name in TABLES:
        table, study = pd.read_csv(folder / f"{name}.csv"), name.split("_")[0]
        runs = as_runs(table)
        yield study, "published", name, runs
        for cut in (3, 10, 30):
            yield study, "parts", f"{name}/{cut}", runs[runs.flops <= runs.flops.max() / cut]
        if not (large := (runs.params > 3e7) & (runs.tokens > 5e8)).all():
            yield study, "parts", f"{name}/large", runs[large]
        for column in table.filter(regex="loss_(openlm|pile)"):
            yield study, "other columns", f"{name}/{column}", as_runs(table, loss=column)
        if "params_no_embed" in table:
            yield study, "other columns", f"{name}/no_embed", as_runs(table, params="params_no_embed")
    yield "gemstones", "other columns", "checkpoints", as_runs(pd.read_csv(folder / "gemstones_checkpoints.csv"))


def simulated(seed, count):
    """A quarter are a law plus noise. The rest also stray from it, in a way of their own: waves and a size effect."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        family, ranges = list(FAMILIES.items())[index % 4]
        exponent, k, slope = (rng.uniform(*each) for each in ranges)
        params = np.repeat(10 ** rng.uniform(7.2, 8.2) * 1.6 ** np.arange(9), 6)
        tokens = params * np.tile(5 * 2.0 ** np.arange(6), 9) * rng.uniform(1, 1.5)
        place = np.log([params / 1e9, tokens / 2e10])
        gap, balance = exponent * rng.normal([0, -0.3], [0.15, 0.8]) / 2
        terms = np.array([[balance], [-balance]]) - np.array([[exponent + gap], [exponent - gap]]) * place
        share = min(2 * slope / exponent, 0.99)
        loss = 2.5 * (1 - share + share * (np.exp(terms / k).sum(axis=0) / (2 * np.cosh(balance / k))) ** k)
        waves = np.cos(rng.normal(0, 0.4, (2, 8, 2)) @ place + rng.uniform(0, 2 * np.pi, (2, 8, 1))).sum(axis=1) / 2
        parts = [waves[0], (waves[1] + 0.5) * np.minimum((1e9 / tokens) ** 0.7, 3), np.repeat(rng.normal(size=9), 6)]
        exact = index % 16 >= 12
        stray = 0 if exact else rng.lognormal(np.log([0.006, 0.02, 0.002]), 0.7) @ parts
        loss *= np.exp(stray + rng.lognormal(np.log(0.002), 0.6) * rng.normal(size=len(loss)))
        runs = as_runs(pd.DataFrame({"params": params, "tokens": tokens, "loss": loss}))
        yield "simulated", "simulated, exact" if exact else f"simulated, {family}", str(index), runs


def tasks(sweeps):
    """Every task of a published table, and the first and last of any other sweep."""
    for study, kind, name, runs in sweeps:
        usual = runs[(runs.tokens / runs.params).between(*backtesting.USUAL_RATIOS)]
        top = usual.flops.max()
        found = [
            Task(study, kind, name, pool, usual[usual.flops >= top / 2], reach, times * top / reach)
            for reach in (10, 100)
            for times in backtesting.BUDGETS
            if backtesting.leaves_a_choice((pool := runs[runs.flops <= 1.001 * top / reach]).flops, times * top / reach)
        ]
        yield from found if kind == "published" else found[:1] + found[1:][-1:]


def law_with(setting):
    setting = dict(setting)
    misfit.MISFIT, misfit.SMALL = setting.pop("MISFIT"), setting.pop("SMALL")
    return replace(scaling.LAWS["coupled"], trend=Trend(**setting))


def by_sweep(rows, every):
    return (
        pd.DataFrame(rows)
        .groupby([pd.Index(map(attrgetter(name), every), name=name) for name in Task._fields[:3]])
        .mean()
    )


def replay(task, setting):
    law = scaling.LAWS["coupled"] if setting is None else law_with(setting)
    row = backtesting.replay(law, task.pool, task.hidden, task.reach, 0.9, task.budget, 0)
    return 100 * row.filter(regex="plan_|ladder_").iloc[0]


def show(title, every, settings):
    """Each sweep counts once in its study, and each study once in a mean; but each published table counts once."""
    scores = by_sweep(Parallel()(delayed(replay)(task, settings.get(task.study)) for task in every), every)
    tables, real = scores.xs("published", level="kind").droplevel("study"), scores.drop("simulated", errors="ignore")
    means = {"published": tables.mean(), "all real": real.groupby("study").mean().mean()}
    means |= {kind: real.xs(kind, level="kind").groupby("study").mean().mean() for kind in ("parts", "other columns")}
    if "simulated" in scores.index:
        means |= {"all simulated": scores.loc["simulated"].mean(), **scores.loc["simulated"].groupby("kind").mean().T}
    print(title, pd.concat([tables, pd.DataFrame(means).T]).round(2).to_string(), sep="\n", flush=True)


def interval_scores(setting, every, bought):
    """For each study: the error, plus a tenth of the 90% interval's width, plus twice any miss beyond its ends."""
    law, rows = law_with(setting), []
    for task, runs in zip(every, bought, strict=True):
        forecast = scaling.fit(runs, law).predict(task.hidden)
        centre, lower, upper = np.log(forecast[["loss", "lower", "upper"]].to_numpy().T / task.hidden.loss.to_numpy())
        rows.append(np.mean(abs(centre) + (upper - lower) / 10 + 2 * (lower.clip(0) - upper.clip(max=0))))
    return by_sweep(rows, every)[0].groupby("study").mean()


def choose(every):
    """For each study, and for none, the mean of the settings that score best without it."""
    logged = np.array([name != "balance" for name in RANGES])
    ends = np.array([np.log(pair) if log else pair for pair, log in zip(RANGES.values(), logged, strict=True)])
    points = qmc.scale(qmc.Sobol(len(RANGES), seed=0).random(SETTINGS), *ends.T)

    def setting(point):
        return dict(zip(RANGES, np.where(logged, np.exp(point), point).tolist(), strict=True))

    plans = (scaling.plan(task.budget, task.hidden, task.pool.drop(columns="loss")) for task in every)
    bought = [task.pool[plan.counts > 0] for task, plan in zip(every, plans, strict=True)]
    scores = np.log(pd.DataFrame(Parallel()(delayed(interval_scores)(setting(at), every, bought) for at in points)))
    ranks = {out: scores.drop(columns=out, errors="ignore").mean(axis=1) for out in ["none", *scores]}
    return {out: setting(points[rank.to_numpy().argsort()[:AVERAGED]].mean(axis=0)) for out, rank in ranks.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--leave-one-out", action="store_true")
    arguments = parser.parse_args()
    ladder, targets = (as_runs(pd.read_csv(arguments.folder / f"olmo_{name}.csv")) for name in ("ladder", "targets"))
    print(scaling.fit(ladder).predict(targets.assign(actual=targets.loss)).to_string())
    real = list(tasks(published(arguments.folder)))
    show("The shipped priors", [*real, *tasks(simulated(1, 64))], {})
    if arguments.leave_one_out:
        chosen = choose([*real, *tasks(simulated(0, 32))])
        print("Priors chosen without", pd.DataFrame(chosen).T.round(4).to_string(), sep="\n")
        show("Each study left out", real, chosen)
