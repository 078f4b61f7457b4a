"""Is B better than A at scale? The runs are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import budgetdoe as bd
from budgetdoe import scaling

AT = {"params": 7e9, "tokens": 1.4e11}


def rivals(sweep, truth, other, seed=0):
    old, new = sweep(seed=seed), sweep(seed=seed + 100)
    return pd.concat([old.assign(recipe="A"), new.assign(loss=new.loss / truth(new) * other(new), recipe="B")])


def scaled(run, times):
    return {name: run[name] * times**0.5 for name in ("params", "tokens")}


def test_a_recipe_that_is_worth_twice_the_compute(sweep, truth, reloaded):
    fitted = scaling.fit(rivals(sweep, truth, lambda runs: truth(scaled(runs, 2))), by="recipe")
    found, actual = fitted.contrast(AT, "B", "A").iloc[0], np.log(truth(scaled(AT, 2)) / truth(AT))
    assert found.lower < actual < found.upper and found.difference == pytest.approx(actual, abs=0.004)
    assert found.multiplier_lower < 2 < found.multiplier_upper and found.multiplier == pytest.approx(2, rel=0.15)
    assert found.chance > 0.99 and np.isnan(found.crossover)
    reverse = fitted.contrast(AT, "A", "B").iloc[0]
    assert (reverse.difference, reverse.lower, reverse.chance) == pytest.approx(
        (-found.difference, -found.upper, 0), abs=0.01
    )
    forecasts = fitted.predict(AT)
    assert np.log(forecasts.loss).diff()[1] == pytest.approx(found.difference) and forecasts.recipe.tolist() == [
        "A",
        "B",
    ]
    pd.testing.assert_frame_equal(reloaded(fitted).contrast(AT, "B", "A"), fitted.contrast(AT, "B", "A"))
    needed = fitted.compute_for(2.3).flops
    assert needed[0] / needed[1] == pytest.approx(2, rel=0.15)


def test_a_crossover_beyond_the_runs_is_foreseen(sweep, truth):
    def steeper(runs):
        return 2.33 * (truth(runs) / 2.33) ** 1.1

    found = scaling.fit(rivals(sweep, truth, steeper), by="recipe").contrast(AT, "B", "A").iloc[0]
    actual = 6 * 7e9 * 1.4e11 * brentq(lambda times: truth(scaled(AT, times)) - 2.33, 1e-3, 1e3)
    assert found.crossover_lower < actual < found.crossover_upper and 0.3 < found.crossover / actual < 3
    assert found.crossover_chance > 0.8


def test_the_shared_misfit_cancels_in_the_gap(sweep, truth):
    runs = rivals(sweep, truth, lambda runs: 0.99 * truth(runs))
    runs["loss"] *= np.exp(0.02 * np.sin(np.log(runs.flops)))
    fitted = scaling.fit(runs, by="recipe")
    gap, alone = fitted.contrast(AT, "B", "A").iloc[0], fitted.predict(AT).iloc[0]
    assert gap.difference == pytest.approx(np.log(0.99), abs=0.003)
    assert gap.upper - gap.lower < 0.5 * np.log(alone.upper / alone.lower)


def test_a_recipe_with_one_run_gets_a_wide_answer(sweep, truth):
    runs = rivals(sweep, truth, lambda runs: 0.97 * truth(runs))
    many, one = (scaling.fit(part, by="recipe").contrast(AT, "B", "A").iloc[0] for part in (runs, runs[:31]))
    assert one.lower < np.log(0.97) < one.upper and one.upper - one.lower > 2 * (many.upper - many.lower)


def test_the_plan_keeps_its_promise_and_the_intervals_cover(promise):
    planned = scaling.plan(1e21, AT, recipes=["A", "B"])
    assert planned.comparison.error.idxmin() == "this plan" and 0.95e21 < planned.cost <= 1e21
    assert planned.sheet.groupby("recipe").flops.sum().min() > 0.4e21
    errors, covered = [], []
    for runs, (old, new) in promise(planned, planned.sweep.aim.points, 12):
        found = scaling.fit(runs, "tilted", by="recipe").contrast(AT, "B", "A").iloc[0]
        errors.append(found.difference - (new - old))
        covered.append(found.lower < new - old < found.upper)
    noise = 2**0.5 * planned.sweep.anticipations[0].noise
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(np.hypot(planned.error, noise), rel=0.4)
    assert sum(covered) >= 10


def test_the_budget_that_detects_a_gap(sweep):
    asked = scaling.Sweep(1e20, (1e9, 4e10), sweep(ratios=(10, 40)).drop(columns="loss"), recipes=["A", "B"])
    large, small = (scaling.plan_for_gap(asked, gap) for gap in (0.03, 0.015))
    assert large.detectable_gap <= 0.03 and small.detectable_gap <= 0.015 and large.cost < small.cost


def test_a_new_recipe_is_planned_beside_a_finished_one(sweep):
    planned = scaling.plan(2e20, AT, completed=sweep().assign(recipe="A"), recipes=["A", "B"], params_range=(3e7, 1e9))
    assert planned.sheet.groupby("recipe").flops.sum()["B"] > 0.7 * planned.cost


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda runs: scaling.fit(runs[:30], by="recipe"), "by needs 2 to 30"),
        (lambda runs: scaling.fit(runs, by="recipy"), "Did you mean 'recipe'"),
        (lambda runs: scaling.fit(runs.replace("B", None), by="recipe"), "blank recipe"),
        (lambda runs: scaling.fit(runs, by="recipe", method="huber"), "knows one recipe"),
        (lambda runs: scaling.fit(runs, by="recipe").contrast(AT, "C", "A"), "unknown recipe 'C'"),
        (lambda runs: scaling.fit(runs, by="recipe").contrast(AT, "A", "A"), "needs two recipes"),
        (lambda runs: scaling.fit(runs).contrast(AT, "B", "A"), "Fit with by"),
        (lambda runs: scaling.plan(1e21, AT, by="recipe"), "list the recipes"),
        (lambda runs: scaling.plan(1e21, AT, completed=runs, by="data"), "which data each had"),
    ],
)
def test_bad_requests_are_named(sweep, truth, ask, message):
    with pytest.raises(bd.InputError, match=message):
        ask(rivals(sweep, truth, truth))


@pytest.mark.parametrize("target", [(1e9, 2e10), 1.2e20])
def test_a_plan_says_when_training_the_targets_costs_less(sweep, target):
    candidates = sweep(ratios=(10, 40)).drop(columns="loss")
    cheap, dear = (scaling.plan(budget, target, candidates, recipes=["A", "B"]) for budget in (2e20, 6e20))
    assert "would cost 2.4e+20" in str(dear).replace("e20", "e+20") and "would cost" not in str(cheap)


def test_the_figure_marks_the_gap_at_the_run_asked_about(sweep, truth):
    fitted = scaling.fit(rivals(sweep, truth, lambda runs: truth(runs.assign(tokens=3 * runs.tokens))), by="recipe")
    overtrained = {"params": 1e9, "tokens": 3e11}
    (marked,) = bd.plots.scaling.fit(fitted, fitted.predict(overtrained)).axes[1].containers
    assert list(marked.lines[0].get_ydata()) == pytest.approx(
        [100 * fitted.contrast(overtrained, "B", "A").difference[0]]
    )


def test_no_crossover_lies_below_the_smallest_run(sweep, truth):
    for seed in range(4):
        runs = rivals(sweep, truth, lambda runs: truth(runs) * (runs.flops / 2e16) ** -0.002, seed)
        found = scaling.fit(runs, by="recipe").contrast(AT, "B", "A").iloc[0]
        assert not found.crossover_lower < runs.flops.min()
