import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import budgetdoe as bd
from budgetdoe.accelerators.regions.coordinates import neighbours


def test_a_small_grid_of_levels_is_listed_in_full_despite_rounding():
    region = bd.Region(x=[0.1, 0.2, 0.3], y=[0.2, 0.1], where="x + y <= 0.3", derived={"c": lambda t: t.x * 10})
    assert region.is_listed
    assert region.listed().to_numpy().tolist() == [[0.1, 0.2, 1], [0.1, 0.1, 1], [0.2, 0.1, 2]]


def test_the_spread_is_uniform_on_a_bounded_mixture():
    points, weights = bd.Region(mixture=list("abcd"), a=(0.1, 0.5), c=(0, 0.2), where="b < d").spread()
    draws = np.random.default_rng(0).dirichlet(np.ones(4), 400_000)
    a, b, c, d = draws.T
    kept = draws[(a >= 0.1) & (a <= 0.5) & (c <= 0.2) & (b < d)]
    np.testing.assert_allclose(np.average(points**2, axis=0, weights=weights), (kept**2).mean(axis=0), rtol=0.02)


@settings(max_examples=8)
@given(st.floats(0, 0.3), st.floats(0.4, 1), st.floats(0.2, 1), st.floats(1e-3, 0.5))
def test_every_point_and_neighbour_is_in_the_region(low, high, limit, step):
    cut = f"b + t/1e9 <= {limit} or k == 'u'"
    region = bd.Region(mixture=list("abc"), a=(low, high), t=(0, 1e9), k=["u", "v"], where=cut)
    moved, _ = neighbours(region, region.start[::200], step, np.random.default_rng(0))
    table = region.table(np.vstack([region.start, moved]))
    assert table.a.between(low, high).all() and (table[["b", "c", "t"]] >= 0).all(axis=None)
    np.testing.assert_allclose(table.a + table.b + table.c, 1, atol=1e-12)
    assert ((table.b + table.t / 1e9 <= limit + 1e-12) | (table.k == "u")).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "1 to 100 factors"),
        ({"x": (-1, 0, 1)}, "square brackets"),
        ({"x": (1, 0)}, "lower end first"),
        ({"x": (0, np.inf)}, "finite"),
        ({"x": (0, 1), "where": "xx < 1"}, "Did you mean 'x'"),
        ({"x": (0, 1), "where": "x + 1"}, "not a condition"),
        ({"x": (0, 1), "where": "x > 2"}, "no room"),
        ({"x": (0, 1), "y": (0, 1), "where": "x + y == 1"}, "derived column or a mixture"),
        ({"x": (0, 1), "derived": {"x": "1"}}, "both a factor"),
        ({"mixture": ["a", "b"], "a": (0.6, 1), "b": (0.5, 1)}, "no room"),
        ({"mixture": ["a", "b"], "a": [0, 1]}, "simplex"),
    ],
)
def test_bad_regions(arguments, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Region(**arguments)


REGION = bd.Region(x=(0, 1), plot=[1, 2])
EACH = np.ones(len(REGION.listed()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": [bd.MaxRepeats(1)]}, "Use Quota"),
        ({"constraints": [bd.Required({"x": 0})]}, "`completed`"),
        ({"constraints": [bd.Budget(EACH, 5)]}, "derived columns"),
        ({"constraints": [bd.RunCount(4), bd.MaxLevels("x", 2)]}, "list of levels"),
        ({"noise_sd": EACH}, "derived column"),
    ],
)
def test_what_needs_a_fixed_list_is_refused(options, message):
    with pytest.raises(bd.InputError, match=message):
        bd.solve(bd.Problem(REGION, "x", **options))


def test_a_mixture_of_at_most_two_parts_has_the_lattice_design():
    region = bd.Region(mixture=list("abcd"), where="(a > 0) + (b > 0) + (c > 0) + (d > 0) <= 2")
    problem = bd.Problem(region, "0 + (a + b + c + d)**2", criterion="D", constraints=[bd.RunCount(10)])
    assert bd.solve(problem, effort=0.05).value == pytest.approx(12 * np.log(1 / 4))


def test_a_region_made_of_its_axes_has_room():
    region = bd.Region(a=(-1, 1), b=(-1, 1), where="a == 0 or b == 0")
    problem = bd.Problem(region, "a + b + a**2 + b**2", criterion="D", constraints=[bd.RunCount(5)])
    assert bd.solve(problem, effort=0.1).value == pytest.approx(np.log(16))
