"""Any error against any one amount. The curves are simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import budgetdoe as bd
from budgetdoe import scaling

BAND = ["loss", "lower", "upper"]


def floored(n):
    return 0.03 + 6 * n**-0.35


def curve(shape=floored, low=1e3, high=1e5, points=8, noise=0.02, seed=0):
    n = np.geomspace(low, high, points)
    return pd.DataFrame({"n": n, "loss": shape(n) * np.random.default_rng(seed).lognormal(0, noise, points)})


def test_a_floor_and_a_forecast_are_covered():
    fits = [scaling.fit(curve(seed=seed), x="n") for seed in range(20)]
    floors = pd.DataFrame([fitted.intervals().loc["E"] for fitted in fits])
    forecasts = pd.concat(fitted.predict({"n": 1e7}) for fitted in fits)
    assert ((floors.lower < 0.03) & (floors.upper > 0.03)).sum() >= 17
    assert floored(forecasts.n).between(forecasts.lower, forecasts.upper).sum() >= 17


@pytest.mark.parametrize(
    "shape",
    [
        lambda n: 0.1 + 0.8 / (1 + (n / 3e3) ** 1.5) ** 0.4,
        lambda n: 0.2 + 30 * n**-0.8,
        lambda n: n**-0.05 / (1 + (n / 5e3) ** 4) ** 0.1,
        lambda n: n**-0.05 * (1 + (5e3 / n) ** 4) ** 0.1,
        lambda n: 3 * n**-0.5,
    ],
    ids=["plateau", "floor", "break downward", "break upward", "no floor"],
)
def test_plateaus_floors_and_breaks(shape):
    fitted = scaling.fit(curve(shape, low=1e2, points=25, noise=0.005), x="n")
    forecast = fitted.predict({"n": 4e5}).iloc[0]
    assert forecast.lower < shape(4e5) < forecast.upper and forecast.loss == pytest.approx(shape(4e5), rel=0.1)
    assert "diverged" not in set(fitted.table.status)


@settings(max_examples=5)
@given(amount=st.integers(-9, 15), error=st.floats(-5, 5))
def test_neither_unit_matters(amount, error):
    runs = curve()
    expected = scaling.fit(runs, x="n").predict({"n": 1e6})[BAND].to_numpy()
    other = scaling.fit(runs * [10.0**amount, 10**error], x="n").predict({"n": 1e6 * 10.0**amount})
    assert other[BAND].to_numpy() / 10**error == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("name", ["examples", "tokens", "params", "flops"])
def test_a_table_with_one_amount_just_works(name):
    runs, expected = curve().rename(columns={"n": name}), scaling.fit(curve(), x="n").predict({"n": 1e6})
    fitted = scaling.fit(runs)
    again = scaling.from_dict(json.loads(json.dumps(scaling.to_dict(fitted))))
    for each in (fitted, again):
        assert each.predict({name: 1e6})[BAND].to_numpy() == pytest.approx(expected[BAND].to_numpy())


def test_a_run_that_blew_up_is_set_aside():
    runs = curve(noise=0.005, points=12)
    runs.loc[[5, 11], "loss"] = 0.99
    assert scaling.fit(runs, x="n").set_aside.status.to_dict() == {5: "diverged", 11: "diverged"}


def test_plans_and_backtests_take_one_amount():
    runs = curve(points=24, high=1e6, noise=0.005)
    for planned in (scaling.plan(1e6, 1e7, x="n"), scaling.plan(1e6, {"n": 1e7}), scaling.plan(1e6, 1e7, runs[["n"]])):
        assert 0.9e6 < planned.sheet.n.sum() == pytest.approx(planned.cost) and planned.cost <= 1e6
        assert planned.error <= 1.01 * planned.comparison.error["ladder"]
    assert scaling.plan(50, 1e7, runs[["n"]].eval("hours = 1 + n / 1e4"), cost="hours").sheet.hours.sum() <= 50
    result = scaling.backtest(runs, reaches=[10])
    assert result.by_reach.coverage[0] == 1 and result.by_reach.error[0] < 0.05 and len(result.plans)


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        (curve(), {"x": "m"}, "unknown column 'm'"),
        (curve().eval("n = n - 1000"), {"x": "n"}, "n must be positive"),
        (curve(), {"x": "n", "law": "power"}, "either x or a law"),
    ],
)
def test_bad_amounts_are_named(runs, options, message):
    with pytest.raises(bd.InputError, match=message):
        scaling.fit(runs, **options)
