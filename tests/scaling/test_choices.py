"""The best size within limits, and the best value of any other column, against searches of the simulated truth."""

import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe import scaling

SIZES = np.geomspace(1e8, 1e12, 4001)


@pytest.mark.parametrize(
    ("budget", "limits", "tokens"),
    [
        (1e23, {}, 1e23 / 6 / SIZES),
        (1e23, {"max_params": 5e9}, np.where(SIZES <= 5e9, 1e23 / 6 / SIZES, 1)),
        (1e23, {"unique_tokens": 3e11}, np.minimum(1e23 / 6 / SIZES, 3e11)),
        (1e23, {"served_tokens": 3e12}, np.maximum(1e23 / 6 / SIZES - 1e12, 1)),
        (1e5, {"cost": "flops / 1e18 + params / 1e6"}, np.maximum((1e5 - SIZES / 1e6) * 1e18 / 6 / SIZES, 1)),
        (1e5, {"cost": lambda runs: runs.flops / 1e18, "served_tokens": 3e12}, np.maximum(1e23 / 6 / SIZES - 1e12, 1)),
    ],
)
def test_the_best_size_and_its_regret_are_those_of_a_search(sweep, truth, budget, limits, tokens):
    found = scaling.fit(sweep(noise=0)).optimal(budget, **limits).iloc[0]
    losses = truth({"params": SIZES, "tokens": tokens})
    near = SIZES[losses <= 1.0025 * losses.min()]
    assert (found.params, found.tokens) == pytest.approx((SIZES[losses.argmin()], tokens[losses.argmin()]), rel=0.02)
    assert (found.params_from, found.params_to) == pytest.approx((near[0], near[-1]), rel=0.06)
    assert 0 < found.params_lower <= found.params * 1.0001 <= found.params_upper * 1.001 < np.inf
    assert found.loss == pytest.approx(losses.min(), rel=1e-3)


def test_intervals_for_the_best_size_cover_as_planned(promise):
    planned = scaling.plan(1e21, scaling.OptimalSize(1e23))
    sizes = np.geomspace(2e9, 4e11, 60)
    errors, covered = [], []
    # The promise is for isoFLOP curves about as sharp as usual, so the laws are drawn near the prior's middle.
    for runs, surface in promise(planned, pd.DataFrame({"params": sizes, "tokens": 1e23 / 6 / sizes}), 32, 0.3):
        smooth = np.polynomial.Polynomial.fit(np.log(sizes), surface, 3)(np.log(sizes))
        found, best = scaling.fit(runs, "tilted").optimal(1e23).iloc[0], sizes[smooth.argmin()]
        errors.append(np.log(found.params / best))
        covered.append(found.params_lower < best < found.params_upper)
    assert sum(covered) >= 26 and np.median(np.abs(errors)) / 0.674 == pytest.approx(planned.error, rel=0.35)


def test_the_number_of_experts_is_chosen_with_the_size(sweep):
    def loss(runs):
        return 1.7 + 400 / (runs["params"] * runs["experts"] ** 0.3) ** 0.34 + 410 / runs["tokens"] ** 0.28

    guess = {"E": 2, "A": 300, "B": 300, "a": 0.3, "b": 0.3, "g": 0.2}
    law = scaling.expression_law("E + A / (N * experts^g)^a + B / D^b", guess)
    runs = sweep(ratios=(5, 20, 80)).merge(pd.DataFrame({"experts": [1, 8, 64]}), how="cross").assign(loss=loss)
    fitted = scaling.fit(runs, law)
    found = fitted.optimal(1e21, cost="flops * (1 + experts / 50)").iloc[0]
    grid = pd.DataFrame({"params": SIZES[::10]}).merge(pd.DataFrame({"experts": np.geomspace(1, 64, 200)}), how="cross")
    grid["tokens"] = 1e21 / (6 * grid.params * (1 + grid.experts / 50))
    best = grid.loc[loss(grid).idxmin()]
    assert (found.params, found.experts) == pytest.approx((best.params, best.experts), rel=0.05)
    assert found.experts_lower < best.experts < found.experts_upper
    assert fitted.optimal(1e21, given={"experts": 8}).experts[0] == 8
    assert fitted.best({"params": 1e9, "tokens": 2e10}, ranges={"experts": (1, 16)}).experts[0] == pytest.approx(16)


def test_the_shares_of_a_mixture_sum_to_one():
    shares = np.random.default_rng(0).dirichlet(np.ones(3), 40)
    runs = pd.DataFrame(shares, columns=["web", "code", "books"]).assign(loss=2 + 0.01 * (1 / shares) @ [9, 4, 1])
    law = scaling.expression_law("E + a / web + b / code + c / books", {"E": 2, "a": 0.05, "b": 0.05, "c": 0.05})
    fitted = scaling.fit(runs, law)
    found, held = fitted.best().iloc[0], fitted.best({"web": 0.7}).iloc[0]
    assert (held.code, held.books) == pytest.approx((0.2, 0.1), abs=0.005)
    assert found.web_from < found.web - 0.03 and found.web + 0.03 < found.web_to
    assert found[["web", "code", "books"]].tolist() == pytest.approx([3 / 6, 2 / 6, 1 / 6], abs=0.005)
    assert found.code_lower < 1 / 3 < found.code_upper


@pytest.mark.parametrize("name", ["chinchilla", "gadre_redpajama", "olmo_ladder", "farseer"])
def test_the_best_size_on_real_sweeps_stays_in_the_bowl(real_data, name):
    runs = pd.read_csv(real_data / "runs" / f"{name}.csv")[["params", "tokens", "loss"]]
    found = scaling.fit(runs).optimal(600 * (runs.params * runs.tokens).max()).iloc[0]
    assert found.params / 8 < found.params_lower and found.params_upper < 8 * found.params


def test_draws_agree_with_the_forecast(sweep, large):
    fitted = scaling.fit(sweep())
    draws, forecast = fitted.draws(large, 8000, noise=True), fitted.predict(large)
    assert (
        pytest.approx(forecast[["lower", "upper"]].to_numpy(), rel=0.004) == np.quantile(draws, [0.05, 0.95], axis=0).T
    )
    assert np.corrcoef(draws.T)[0, 1] > 0.8 and (fitted.draws(large, 5) == fitted.draws(large, 5)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_params": 7}, "max_params must be at least 1000"),
        ({"given": {"experts": 8}}, "unknown column to hold"),
        ({"ranges": {"lr": (1, 2)}}, "unknown free column"),
        ({"cost": "hours"}, "hours"),
    ],
)
def test_bad_limits_are_named(sweep, options, message):
    with pytest.raises(bd.InputError, match=message):
        scaling.fit(sweep()).optimal(1e23, **options)


def test_a_fixed_cost_is_paid_once_and_a_stepped_one_is_not_overspent(sweep):
    fitted = scaling.fit(sweep())
    served = fitted.optimal(1e4, cost="flops / 1e18 + 3000", served_tokens=1000)
    assert served.flops[0] == pytest.approx(7e21, rel=1e-3)
    assert 0.99e22 < fitted.optimal(10.5, cost="ceil(flops / 1e21)").flops[0] <= 1e22
