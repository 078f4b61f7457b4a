import pkgutil
import signal

import numpy as np
import pytest
from numpy.polynomial import Legendre

import budgetdoe as bd
from budgetdoe.compiled.incumbent import Incumbent

LINE, SQUARE = bd.Region(x=(-1, 1)), bd.Region(x=(-1, 1), y=(-1, 1))


def relaxed(region, response, criterion="D", constraints=None, **options):
    problem = bd.Problem(region, response, criterion=criterion, constraints=constraints or bd.RunCount(1), **options)
    return bd.solve(problem, integer=False)


def whole(region, response, *constraints, criterion="D", effort=0.4, **options):
    return bd.solve(
        bd.Problem(region, response, criterion=criterion, constraints=constraints), effort=effort, **options
    )


def assert_equal_weights_on(design, points, tolerance=2e-6):
    runs = design.runs.sort_values("x")
    np.testing.assert_allclose(runs.x, points, atol=tolerance, rtol=tolerance)
    np.testing.assert_allclose(runs["count"] / design.counts.sum(), 1 / len(points), atol=tolerance)
    assert design.status == "optimal"


@pytest.mark.parametrize("degree", range(1, 9))
def test_polynomials_sit_on_the_roots_of_legendre_derivatives(degree):
    design = relaxed(LINE, f"poly(x, {degree})")
    assert_equal_weights_on(design, [-1, *Legendre.basis(degree).deriv().roots(), 1])
    assert "not of the whole region" in design.scope


@pytest.mark.parametrize(
    ("ends", "response", "points"),
    [
        ((0, 3), bd.Nonlinear("a*x/(b+x)", {"a": 1, "b": 2}), [0.857143, 3]),
        ((0, 3), bd.Nonlinear(lambda x, a, b: a * x / (b + x), {"a": 1, "b": 2}), [0.857143, 3]),
        ((0, 1e7), bd.Nonlinear("a*x/(b+x)", {"a": 1, "b": 2}), [2e7 / (1e7 + 4), 1e7]),
        ((-5, 5), bd.GLM("x", "logistic", [0.9, 0.8]), [-3.054256, 0.804256]),
        ((-900, 900), bd.GLM("x", "logistic", [0.9, 0.8]), [-3.054256, 0.804256]),
        ((-5, 5), bd.GLM("x", "probit", [0, 1]), [-1.138101, 1.138101]),
        ((-5, 5), bd.GLM("x", "poisson", [0.9, 0.8]), [2.5, 5]),
    ],
)
def test_published_locally_optimal_designs(ends, response, points):
    assert_equal_weights_on(relaxed(bd.Region(x=ends), response), points, tolerance=1e-5)


def test_two_correlated_responses_of_one_reaction():
    """Watching both a decaying reactant and its product needs one time, 1/k, where each slope is largest."""
    responses = [bd.Nonlinear(text, {"k": 0.7}) for text in ("exp(-k*x)", "1 - exp(-k*x)")]
    design = relaxed(bd.Region(x=(0, 20)), bd.MultiResponse(responses, [[1, 0.5], [0.5, 1]]))
    assert_equal_weights_on(design, [1 / 0.7])
    assert design.value == pytest.approx(np.log(4 / (0.7 * np.e) ** 2))


def test_draws_of_a_decay_rate_are_measured_at_the_reciprocal_of_their_mean():
    design = relaxed(bd.Region(x=(0, 20)), bd.Nonlinear("exp(-k*x)", {"k": [0.5, 0.7, 0.9]}))
    assert_equal_weights_on(design, [1 / 0.7])


def test_the_disc_has_a_sixth_at_its_centre_and_the_rest_on_its_edge():
    runs = relaxed(bd.Region(x=(-1, 1), y=(-1, 1), where="x^2 + y^2 <= 1"), "quadratic(x, y)").runs
    radius = np.hypot(runs.x, runs.y)
    assert radius.max() <= 1 + 1e-14
    assert [runs["count"][radius < 1e-3].sum(), runs["count"][radius > 1 - 1e-6].sum()] == pytest.approx(
        [1 / 6, 5 / 6], 1e-4
    )


def test_the_special_cubic_mixture_takes_the_simplex_centroid_design():
    runs = relaxed(bd.Region(mixture=list("abc")), "0 + (a + b + c)**3").runs
    shares = sorted(np.sort(runs[["a", "b", "c"]]).round(5).tolist())
    assert shares == [[0, 0, 1]] * 3 + [[0, 0.5, 0.5]] * 3 + [[0.33333] * 3]
    np.testing.assert_allclose(runs["count"], 1 / 7, rtol=1e-6)


def test_prediction_variance_is_averaged_over_the_whole_region():
    assert relaxed(LINE, "x + x**2", "I").value == pytest.approx(32 / 15, rel=1e-6)


def test_a_criterion_that_is_not_smooth():
    design = relaxed(bd.Region(x=(0, 3)), bd.Nonlinear("a*x/(b+x)", {"a": 1, "b": 2}), "G")
    assert design.value == pytest.approx(2, rel=1e-4)  # the number of parameters, by the equivalence theorem


def test_completed_runs_and_noise_that_grows():
    region = bd.Region(x=(0, 5), derived={"sd": "exp(x/1.234)"})
    assert_equal_weights_on(relaxed(region, "x", noise_sd="sd", completed={"x": [0] * 9, "sd": [1] * 9}), [1.234], 0.2)
    assert_equal_weights_on(relaxed(region, "x", noise_sd="sd"), [0, 1.234])


@pytest.mark.parametrize("unit", [1, 1e18])
def test_a_budget_moves_the_points(unit):
    """A slope in log cost: the big run costs 1/W² and the precision is 4W² a unit, where W = W₀(1/e)."""
    region, slope = bd.Region(x=(0, 10), derived={"cost": f"{unit}*exp(x)"}), bd.COptimal({"x": 1})
    budget, lambert = bd.Budget("cost", 100 * unit), 0.2784645428
    design = relaxed(region, "x", slope, budget)
    assert 1 / design.value == pytest.approx(400 * lambert**2)
    assert design.runs.cost.max() / unit == pytest.approx(lambert**-2, rel=1e-4)
    runs = whole(region, "x", budget, criterion=slope).runs
    assert runs["count"].tolist() == [22, 6]
    assert 100 * (1 - 1e-6) < runs.cost @ runs["count"] / unit <= 100


def test_box_and_draper_six_run_quadratic():
    design = whole(SQUARE, "quadratic(x, y)", bd.RunCount(6))
    assert sorted(set(design.runs[["x", "y"]].abs().round(4).to_numpy().flat)) == [0.1315, 0.3944, 1]
    assert design.status == "feasible"  # nothing has been proved about the square


def test_a_users_constraint_holds_off_the_grid():
    design = whole(LINE, "x", bd.RunCount(3), lambda runs: runs.total("x") >= 1.2345)
    assert design.runs.to_numpy() == pytest.approx(np.array([[-0.7655, 1], [1, 2]]))


def test_blocks_on_a_range():
    """Three fixed blocks of two for the quadratic, against the best of the form (-1, 1), (-1, a) and (-a, 1)."""
    blocks, terms = bd.Blocks("x + x**2", "day"), bd.DOptimal(["x", "x**2"])
    design = whole(bd.Region(x=(-1, 1), day=range(3)), blocks, blocks.size(2), criterion=terms)
    pairs = [np.array([[2, 0], [a + 1, a * a - 1], [1 + a, 1 - a * a]]) for a in np.linspace(0, 0.5, 5001)]
    assert design.value == pytest.approx(max(np.linalg.slogdet(pair.T @ pair / 2)[1] for pair in pairs))


def test_a_grid_too_large_to_list():
    names = [f"x{index}" for index in range(19)]
    region = bd.Region({name: [-1, 1] for name in names})
    design = whole(region, " + ".join(names), bd.RunCount(20), bd.MaxRepeats(1), effort=1)
    assert np.exp(design.value / 20) / 20 > 0.93  # of a Hadamard matrix
    assert design.efficiency_bound <= np.exp(design.value / 20) / 20 + 1e-3


def test_a_small_grid_is_the_whole_region():
    design = whole(bd.Region(x=[-1, -0.5, 0, 0.5, 1]), "x", bd.RunCount(4), bd.MaxRepeats(1))
    assert (design.counts.tolist(), design.scope) == ([1, 1, 0, 1, 1], "all designs in the region")


def test_a_seed_fixes_the_design_and_more_effort_is_never_worse():
    region = bd.Region(x=(-1, 1), y=(-1, 1), z=[-1, 0, 1])
    short, again, long = (whole(region, "quadratic(x, y, z)", bd.RunCount(11), effort=e) for e in (0.05, 0.05, 0.3))
    assert short.runs.equals(again.runs)
    assert long.value >= short.value


@pytest.mark.parametrize("integer", [True, False])
@pytest.mark.parametrize(
    "place", ["budgetdoe.solving.options.Reporter.report", "budgetdoe.solving.region_search.polish"]
)
def test_one_ctrl_c_ends_the_whole_search_with_a_design(integer, place, monkeypatch):
    """Whether a solve on a list answers it, or it arrives between two such solves."""
    original, solves, calls = pkgutil.resolve_name(place), [], []

    def interrupted(*arguments, **options):
        calls.append(1)
        if len(calls) == 1:
            solves.clear()
            signal.raise_signal(signal.SIGINT)
        return original(*arguments, **options)

    def counted(incumbent, *arguments, finish=Incumbent.design):
        solves.append(1)
        return finish(incumbent, *arguments)

    monkeypatch.setattr(place, interrupted)
    monkeypatch.setattr(Incumbent, "design", counted)
    region = bd.Region(a=(-1, 1), b=(-1, 1))
    problem = bd.Problem(region, "quadratic(a, b)", criterion="D", constraints=[bd.RunCount(7)])
    design = bd.solve(problem, integer=integer, effort=100)
    assert design.counts.sum() == pytest.approx(7)
    assert calls
    assert len(solves) <= 3
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_many_runs_are_not_split_among_near_twins():
    np.testing.assert_allclose(whole(LINE, "x + x**2", bd.RunCount(10**7)).runs.x, [-1, 0, 1], atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_narrow_range_far_from_zero():
    runs = whole(bd.Region(x=(1e9, 1e9 + 1)), "x", bd.RunCount(4)).runs
    assert dict(zip(runs.x, runs["count"], strict=True)) == {1e9: 2, 1e9 + 1: 2}


def test_a_spline_over_a_range_must_name_its_knots():
    with pytest.raises(bd.InputError, match="knots"):
        bd.Problem(bd.Region(x=(0, 1)), "bs(x, df=4)")
    assert_equal_weights_on(relaxed(bd.Region(x=(0, 1)), "bs(x, knots=[0.5], degree=1)"), [0, 0.5, 1], 1e-4)


def test_another_criterion_still_averages_over_the_region():
    """Over [0, 1] the mean variance of a line through n runs at 0 and m at 1 is (1/n + 1/m)/3."""
    design = whole(bd.Region(x=(0, 1)), "x", bd.RunCount(4))
    assert bd.diagnose(design).efficiencies["I"] == pytest.approx(1, abs=1e-4)
    lopsided = design.counts * np.where(design.problem.table.x < 0.5, 1.5, 0.5)
    assert bd.relative_efficiency(design, lopsided, "I") == pytest.approx(4 / 3, rel=1e-3)
