import itertools

import joblib
import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe import scaling
from budgetdoe.scaling import tables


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


def test_promised_error_is_obtained_on_simulated_sweeps(usual, promise):
    """Each sweep has its own law and misfit, drawn as the plan assumes, and is fitted by the default fit."""
    targets = usual.sweep.aim.points
    errors = [
        np.log(scaling.fit(runs, "tilted").predict(targets).loss) - actual
        for runs, actual in promise(usual, targets, 30)
    ]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(usual.error, rel=0.25)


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


def test_the_planned_interval_of_the_best_size_is_finite_and_covers(truth):
    planned, rng = scaling.plan(1e21, scaling.OptimalSize(1e23)), np.random.default_rng(0)
    sweeps = (
        planned.sheet.assign(loss=truth(planned.sheet) * rng.lognormal(0, 0.003, len(planned.sheet))) for _ in range(8)
    )
    found = pd.concat(scaling.fit(runs).optimal(1e23) for runs in sweeps)
    sizes = np.geomspace(1e9, 1e12, 1000)
    best = sizes[truth({"params": sizes, "tokens": 1e23 / 6 / sizes}).argmin()]
    assert ((found.params_lower < best) & (best < found.params_upper)).all()
    assert (np.log(found.params_upper / found.params_lower) / 3.29 / planned.error).between(0.6, 1.5).all()


def test_a_second_round_builds_on_the_first(sweep, usual):
    done = sweep(sizes=(5e7, 1e8, 2e8, 4e8))
    done.loc[[3, 7], "loss"] = np.nan, 11
    second = scaling.plan(1e21, 1e23, completed=done)
    assert len(second.problem.completed) == 19 and "18 finished runs and 1 still running; 1 that" in second.notes[0]
    assert second.error < usual.error and second.cost <= 1e21
    assert scaling.plan(1e21, 1e23, completed=usual.sheet).error < usual.error


def test_runs_that_are_finished_or_running_are_not_bought_again(usual, truth):
    first = usual.sheet.assign(loss=truth, state="finished")
    dearest, next_dearest = first.flops.nlargest(2).index
    first.loc[[dearest, next_dearest], ["loss", "state"]] = [[np.nan, "running"], [np.nan, "crashed"]]
    as_built = first.assign(params=0.98 * first.params, flops=0.98 * first.flops)
    for repeats in (1, 2):
        second = scaling.plan(1e24, 1e23, first[list(tables.SETTINGS)], as_built, max_repeats=repeats, max_runs=99)
        assert second.counts.tolist() == (repeats - (first.state != "crashed")).tolist()


def test_the_layouts_on_given_candidates_spend_the_budget(sweep):
    for budget in (6e19, 1e20, 4e20, 9e20):
        comparison = scaling.plan(budget, 1e23, sweep().drop(columns="loss")).comparison
        assert comparison.cost.between(0.88 * budget, budget).all()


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
        ({"target": scaling.Exponent("delta")}, bd.InputError, "unknown exponent"),
        ({"candidates": {"a": [1, 2], "b": [2, 3]}}, bd.InputError, "Name it with x"),
        ({"cost": "hours"}, bd.InputError, "hours"),
        ({"cooldown": 20}, bd.InputError, "Write 20% as 0.2"),
        ({"max_run": 5}, bd.InputError, "Did you mean 'max_runs'"),
    ],
)
def test_bad_requests_get_one_clear_error(arguments, error, message):
    with pytest.raises(error, match=message):
        scaling.plan(**{"budget": 1e21, "target": 1e23, **arguments})


def test_a_throughput_makes_costs_gpu_hours():
    planned = scaling.plan(2000, (7e9, 2e12), throughput=4e14)
    assert planned.sheet.cost.tolist() == pytest.approx((planned.sheet.flops / 4e14 / 3600).tolist())
    assert 1800 < planned.sheet.cost.sum() <= 2000 and "GPU-hours" in str(planned)
    with pytest.raises(bd.InputError, match="Write 400 TFLOP/s as 4e14"):
        scaling.plan(2000, 1e23, throughput=400)


@pytest.mark.parametrize(
    ("shapes", "cooldown"),
    [(True, None), (scaling.Transformer(32000, 4096, 128, 8 / 3, gated=True, tied=False), 0.2)],
)
def test_shapes_can_be_launched_as_they_are_planned(shapes, cooldown, truth):
    planned = scaling.plan(1e21, 1e23, shapes=shapes, cooldown=cooldown)
    model = scaling.Transformer() if shapes is True else shapes
    for run in planned.sheet.itertuples():
        layer = [(run.width, run.width)] * 4 + [(run.width, run.mlp_width)] * (2 + model.gated) + [(run.width,)] * 2
        matrices = layer * run.depth + [(model.vocabulary, run.width)] * (2 - model.tied) + [(run.width,)]
        assert sum(map(np.prod, matrices)) == run.params and run.heads * model.head_size == run.width
        assert run.steps * run.batch * model.context == run.tokens and 30 < run.width / run.depth < 200
        assert run.flops == pytest.approx(6 * run.params * run.tokens)
    assert 0.9e21 < planned.cost <= 1e21
    assert cooldown is None or planned.sheet.groupby("trunk").batch.nunique().max() == 1
    assert len(scaling.fit(planned.sheet.assign(loss=truth)).table) == len(planned.sheet)
