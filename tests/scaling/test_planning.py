import itertools

import joblib
import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe import scaling
from budgetdoe.scaling import misfit, tables


@pytest.fixture(scope="module")
def usual():
    return scaling.plan(budget=1e21, target=1e23)


def test_default_plan_is_one_a_team_would_launch(usual):
    runs = usual.sheet
    assert isinstance(usual, bd.Design) and 8 <= len(runs) <= 16
    assert 0.9e21 <= runs.flops.sum() <= 1e21 and runs.flops.max() <= 0.5e21
    assert runs.params.between(2e7, 4e9).all() and 4 <= runs.params.nunique() <= 7
    assert (runs.tokens / runs.params).between(5, 160).all() and not runs.duplicated().any()
    assert (runs.tokens / runs.params)[runs.flops > 1.3e20].min() >= 10
    assert usual.comparison.error.idxmin() == "this plan" and (usual.comparison.cost <= usual.cost).all()
    assert usual.sweep.score(usual.runs) == usual.comparison.loc["this plan"].to_dict()


def test_promised_error_is_obtained_on_simulated_sweeps(usual):
    """Each sweep has its own law and misfit, drawn as the plan assumes, and is fitted by the default fit."""
    outlook, runs, rng = usual.sweep.outlook, usual.sheet, np.random.default_rng(0)
    columns = tables.read(pd.concat([runs, outlook.aim.points]), ["params", "tokens"])
    sites, (size, noise) = misfit.locate(columns, np.zeros(2)), outlook.sizes
    covariance = size**2 * misfit.covariance(sites.take(np.s_[:, None]), sites) + np.diag(noise * sites.noise) ** 2
    errors = []
    for stray in rng.multivariate_normal(np.zeros(len(covariance)), covariance, 80):
        log_loss = outlook.law.function(outlook.estimate + outlook.root @ rng.standard_normal(6), columns)[0] + stray
        forecast = scaling.fit(runs.assign(loss=np.exp(log_loss[: len(runs)])), "coupled").predict(outlook.aim.points)
        errors.append(np.log(forecast.loss) - log_loss[len(runs) :])
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(usual.error, rel=0.2)


@pytest.mark.parametrize("cooldown", [None, 0.2])
def test_plan_is_the_best_of_all_that_are_affordable(sweep, cooldown):
    candidates, budget = sweep(sizes=(1e8, 2e8, 4e8), ratios=(10, 20, 40)).drop(columns="loss"), 4.6e19

    def cost(runs):
        if cooldown is None:
            return runs.flops.sum()
        return 0.8 * runs.groupby("params").flops.max().sum() + 0.2 * runs.flops.sum()

    planned = scaling.plan(budget, (7e9, 1.4e11), candidates, cooldown=cooldown)
    subsets = [np.array(mask) for mask in itertools.product([False, True], repeat=9)]
    affordable = [mask for mask in subsets if mask.sum() >= 6 and cost(candidates[mask]) <= budget]
    full = [
        mask for mask in affordable if not any((other >= mask).all() and (other > mask).any() for other in affordable)
    ]
    assert planned.error <= 1.01 * min(planned.sweep.score(candidates[mask])["error"] for mask in full)
    assert planned.cost == pytest.approx(cost(planned.sheet)) == planned.usage["budget"].used
    assert planned.counts.shape == (9,) and planned.counts.max() == 1


def test_shared_trunks_buy_more_but_count_as_correlated(usual):
    planned = scaling.plan(1e21, 1e23, cooldown=0.1, max_sizes=3)
    runs = planned.sheet
    assert runs.flops.sum() > 1e21 >= planned.cost and runs.params.nunique() == runs.trunk.nunique() <= 3
    assert usual.sweep.score(runs)["error"] > usual.sweep.score(runs.drop(columns="trunk"))["error"]


def test_costs_limits_and_constraints_are_kept():
    def hours(runs):
        return runs.flops / 1.4e18

    planned = scaling.plan(
        500,
        (7e9, 2e12),
        constraints=[bd.Quota("params < 1e8", at_least=2)],
        sizes=[7e7, 1.6e8, 4.1e8, 1e9, 2.8e9],
        cost=hours,
        overhead=5,
        max_runs=9,
        max_run_cost=120,
        max_tokens=4e10,
        params_range=(5e7, 2e9),
        ratio_range=(10, 300),
    )
    runs = planned.sheet
    assert runs.cost.tolist() == pytest.approx((hours(runs) + 5).tolist()) and runs.cost.sum() <= 500
    assert len(runs) <= 9 and runs.cost.max() <= 120 and runs.tokens.max() <= 4e10 and (runs.params == 7e7).sum() >= 2
    assert set(runs.params) <= {7e7, 1.6e8, 4.1e8, 1e9} and (runs.tokens / runs.params).between(10, 300).all()
    assert scaling.plan(1e21, 1e23, constraints=[bd.RunCount(20)]).counts.sum() == 20


def test_each_target_is_served_best_by_its_own_plan(usual):
    for target in (
        scaling.OptimalSize(1e23),
        scaling.Exponent("allocation"),
        scaling.region((3e9, 3e10), (1e11, 3e12)),
    ):
        planned = scaling.plan(1e21, target)
        assert planned.error < planned.sweep.score(usual.sheet)["error"]


def test_promised_error_of_the_best_size_is_that_of_the_fit(truth):
    planned = scaling.plan(1e21, scaling.OptimalSize(1e22))
    law, runs = planned.sweep.outlook.law, planned.sheet
    runs = runs.assign(loss=np.exp(law.function(law.prior()[0], tables.read(runs, law.columns))[0]))
    best = scaling.fit(runs.assign(loss=runs.loss * np.exp(0.006 * np.cos(runs.index**2)))).optimal(1e22).iloc[0]
    assert 0.5 < np.log(best.params_upper / best.params_lower) / 3.29 / planned.error < 2


def test_a_second_round_builds_on_the_first(sweep, usual):
    done = sweep(sizes=(5e7, 1e8, 2e8, 4e8))
    done.loc[[3, 7], "loss"] = np.nan, 11
    second = scaling.plan(1e21, 1e23, completed=done)
    assert len(second.problem.completed) == 18 and "2 unfinished" in second.notes[0]
    assert second.error < usual.error and second.cost <= 1e21
    assert scaling.plan(1e21, 1e23, completed=usual.sheet).error < usual.error


def test_unsolved_problem_is_an_ordinary_one(usual):
    problem = scaling.Sweep(1e21, 1e23).problem
    assert bd.evaluate(problem, usual.counts).value == pytest.approx(usual.value)
    assert usual.value**0.5 == pytest.approx(usual.error, rel=0.1)


def test_budget_for_an_error_agrees_with_the_curve(sweep):
    few = scaling.Sweep(1e19, 1e22, sweep(ratios=(10, 40)).drop(columns="loss"))
    with joblib.parallel_config(backend="threading", n_jobs=2):
        curve = scaling.budget_curve(few, [1e10, 1e19, 3e19, 2e20])
    assert np.isnan(curve.error[0]) and curve.error[1:].is_monotonic_decreasing
    found = scaling.plan_for_error(few, curve.error[2] * 0.95)
    assert found.error <= curve.error[2] * 0.95 and curve.cost[2] < found.cost <= 2e20
    with pytest.raises(bd.Infeasible, match="no budget reaches"):
        scaling.plan_for_error(few, 1e-4)


@pytest.mark.parametrize(("budget", "target"), [(3e16, 1e19), (1e26, 1e28), (1e25, 1e22)])
def test_extreme_budgets_give_sane_plans(budget, target):
    runs = scaling.plan(budget, target).sheet
    assert 4 <= len(runs) <= 16 and runs.flops.sum() <= budget and runs.flops.max() < target


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"budget": 1e12}, bd.Infeasible, "too small for a useful plan"),
        ({"candidates": {"params": [1e9] * 5, "tokens": [1e11] * 5}}, bd.Infeasible, "too small for a useful plan"),
        ({"budget": -1}, bd.InputError, "budget must be above 0"),
        ({"target": 7e9}, bd.InputError, "as a \\(params, tokens\\) pair"),
        ({"target": scaling.Exponent("gamma")}, bd.InputError, "unknown exponent"),
        ({"candidates": {"params": [1e8, 2e8]}}, bd.InputError, "tokens|flops"),
        ({"cost": "hours"}, bd.InputError, "hours"),
        ({"cooldown": 20}, bd.InputError, "Write 20% as 0.2"),
        ({"max_run": 5}, bd.InputError, "Did you mean 'max_runs'"),
    ],
)
def test_bad_requests_get_one_clear_error(arguments, error, message):
    with pytest.raises(error, match=message):
        scaling.plan(**{"budget": 1e21, "target": 1e23, **arguments})
