import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import budgetdoe as bd


def solved(region, response, *constraints):
    return bd.solve(bd.Problem(region, response, criterion="D", constraints=constraints), effort=0.05)


@pytest.mark.parametrize(
    ("response", "columns"),
    [("x", ["y"]), ("log(size) ~ x", ["size"]), (["u ~ x", "x"], ["u", "y2"]), ("x ~ x", ["measured_x"])],
)
def test_the_sheet_ends_with_blank_results(response, columns):
    sheet = bd.run_sheet(bd.evaluate(bd.Problem({"x": [0, 1]}, response), [1, 1]))
    assert list(sheet) == ["run", "x", *columns]
    assert sheet[columns].isna().all(axis=None)


def test_settings_are_as_typed_and_derived_columns_follow():
    design = solved(bd.Region(x=(-1, 1), oven=[0.125], derived={"cost": "2 + x"}), "x + x**2 + x**3", bd.RunCount(4))
    sheet = bd.run_sheet(design, round_to=0.1).sort_values("x")
    assert sheet[["x", "oven", "cost"]].to_numpy().T.tolist() == [[-1, -0.4, 0.4, 1], [0.125] * 4, [1, 1.6, 2.4, 3]]


@pytest.mark.parametrize(("total", "step"), [(1, 0.01), (100, 1), (100, 5)])
def test_a_mixture_in_a_region_still_adds_up(total, step):
    design = solved(bd.Region(mixture=list("abc"), total=total, a=(0.05 * total, total)), "0 + a*b*c", bd.RunCount(7))
    shares = bd.run_sheet(design, round_to=step)[list("abc")].to_numpy()
    np.testing.assert_allclose(shares.sum(axis=1), total, rtol=1e-12)
    np.testing.assert_allclose(shares / step, (shares / step).round(), atol=1e-9)
    assert shares[:, 0].min() >= 0.05 * total


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(2, 12), st.sampled_from([1, 100]))
def test_a_listed_mixture_still_adds_up(seed, parts, total):
    random = np.random.default_rng(seed)
    names = [f"part{number}" for number in range(parts)]
    table = dict(zip(names, total * random.dirichlet(np.ones(parts), 20).T, strict=True)) | {"heat": random.random(20)}
    design = bd.evaluate(bd.Problem(table, "1"), np.ones(20))
    exact, rounded = bd.run_sheet(design), bd.run_sheet(design, round_to=total / 100)
    np.testing.assert_allclose(rounded[names].sum(axis=1), total, rtol=1e-12)
    assert (rounded[names] - exact[names]).abs().max(axis=None) < total / 100
    assert (rounded.heat - exact.heat).abs().max() <= total / 200


def test_a_table_keeps_its_costs_its_noise_and_its_mixture():
    table = bd.simplex(list("abc"), 3).assign(cost=lambda mix: 1 + mix.a / 7, sd=0.01, strength=lambda mix: 2 * mix.b)
    problem = bd.Problem(table, "0 + a + b + c", noise_sd="sd", constraints=[bd.Budget("cost", 20)])
    design = bd.evaluate(problem, np.ones(10))
    sheet = bd.run_sheet(design, round_to=0.1)
    np.testing.assert_allclose(sheet[list("abc")].sum(axis=1), 1)
    assert sheet[["cost", "sd"]].equals(bd.run_sheet(design)[["cost", "sd"]])
    with pytest.raises(bd.InputError, match="one step"):
        bd.run_sheet(design, round_to={"a": 0.1})
    with pytest.raises(bd.InputError, match="so coarsely"):
        bd.run_sheet(bd.evaluate(bd.Problem({"x": [0.1, 0.2]}, "x"), [1, 1]), round_to=1)


def test_rounding_stays_inside_the_cuts_and_the_budget():
    region = bd.Region(x=(0, 1), z=(0, 1), where="x + z <= 1.38", derived={"cost": "1 + x + z"})
    for limit in (10.9, 11.46):
        sheet = bd.run_sheet(solved(region, "quadratic(x, z)", bd.Budget("cost", limit)), round_to=0.1)
        assert (sheet.x + sheet.z).max() <= 1.38
        assert sheet.cost.sum() <= limit
        assert len(sheet.drop_duplicates(["x", "z"])) >= 6


@pytest.fixture(scope="module")
def design():
    return solved(bd.Region(mixture=["a", "b"], x=(1, 2)), "a + x + x**2", bd.RunCount(4))


@pytest.mark.parametrize(
    ("round_to", "message"),
    [
        (0, "above 0"),
        ({"w": 1}, "unknown column 'w'"),
        ({"a": 0.1}, "one step that divides 1"),
        (0.3, "one step that divides 1"),
        ({"x": 10}, "no rounding of x"),
        ({"x": 1}, "rounded so coarsely"),
    ],
)
def test_bad_steps_are_named(design, round_to, message):
    with pytest.raises(bd.InputError, match=message):
        bd.run_sheet(design, round_to=round_to)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"noise_sd": np.linspace(1, 2, 91)}, "could not be analysed"),
        ({"noise_covariance": bd.Kernel("t", 0.01)}, "could not be analysed"),
    ],
)
def test_a_rounding_that_would_fail_later_is_refused_before_the_runs(options, words):
    problem = bd.Problem(
        bd.grid(t=np.linspace(1 / 30, 28 / 30, 91)), "t", **{"constraints": [bd.RunCount(6)]} | options
    )
    with pytest.raises(bd.InputError, match=words):
        bd.run_sheet(bd.solve(problem, effort=0.05), round_to=0.2)


def test_a_rounding_that_breaks_a_constraint_is_refused():
    problem = bd.Problem(
        bd.grid(t=np.linspace(0, 1, 101)), "t", constraints=[bd.RunCount(4), bd.MinDistance("t", 0.13)]
    )
    with pytest.raises(bd.InputError, match="breaks MinDistance"):
        bd.run_sheet(bd.solve(problem, effort=0.05), round_to=0.1)


@pytest.mark.parametrize(
    "schedules", [bd.Sets(2, t=(0.1, 9)), {"t_1": [0.13, 0.27], "t_2": [2.21, 1.93], "t_3": [np.nan, np.nan]}]
)
def test_the_factor_of_a_set_names_every_member(schedules):
    subjects = bd.Population(bd.Nonlinear("a * exp(-k * t)", {"a": 10, "k": 0.45}), {"k": 0.1}, additive=0.25)
    design = bd.solve(bd.Problem(schedules, subjects, constraints=[bd.RunCount(4)]), effort=0.05)
    sheet = bd.run_sheet(design, round_to={"t": 0.1})
    assert sheet.equals(bd.run_sheet(design, round_to=0.1))
    assert (sheet[["t_1", "t_2"]] == sheet[["t_1", "t_2"]].round(1)).all(axis=None)
    assert not (bd.run_sheet(design, round_to={"t_2": 1, "t": 0.1})["t_2"] % 1).any()
