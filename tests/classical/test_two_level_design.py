import decimal
import itertools
import math

import pytest

import budgetdoe as bd
from budgetdoe.classical import LineDesign, two_level_limit


@pytest.mark.parametrize(
    ("budget", "big_runs", "precision"),
    [
        (10.5, 1, 0.147962),
        (12, 1, 1.086254),
        (24, 2, 6.918523),
        (48, 3, 14.359831),
        (480, 4, 54.719505),
        (1200, 4, 77.942349),
        (4800, 4, 120.603492),
    ],
)
@pytest.mark.parametrize("smallest", [1, 1e17])
def test_ten_runs(budget, big_runs, precision, smallest):
    design = bd.two_level_design(budget * smallest, 10, smallest=smallest)
    assert (design.runs, design.big_runs, round(design.precision, 6)) == (10, big_runs, precision)
    assert 1 / LineDesign(design.costs).slope_variance == pytest.approx(design.precision)
    assert design.costs.sum() == pytest.approx(budget * smallest)


def test_half_the_runs_are_big_only_from_a_quarter_of_a_million():
    assert [bd.two_level_design(budget, 10).big_runs for budget in (250_342, 250_344, 1e22)] == [4, 5, 5]


@pytest.mark.parametrize(
    ("budget", "pair"), [(10, (3, 1)), (24, (8, 2)), (100, (28, 6)), (1000, (279, 61)), (4800, (1336, 291))]
)
def test_free_run_count(budget, pair):
    design = bd.two_level_design(budget)
    assert (design.runs, design.big_runs, design.efficiency_bound) == (*pair, pytest.approx(1, abs=1e-14))


def test_the_lambert_law():
    limit, design = two_level_limit(), bd.two_level_design(1e9)
    assert limit.runs_per_budget == pytest.approx(0.2784645428, abs=1e-10)
    assert limit[1:] == pytest.approx((0.21781, 12.896, 0.31017), rel=2e-5)
    found = design.runs / 1e9, design.big_runs / design.runs, design.big_cost, design.precision / 1e9
    assert found == pytest.approx(limit, rel=1e-6)


@pytest.mark.parametrize("budget", [10**5, 3_333_333, 10**9])
def test_no_neighbour_is_better_in_long_arithmetic(budget):
    def precision(n, k):
        return decimal.Decimal(k * (n - k)) / n * (decimal.Decimal(budget - n + k) / k).ln() ** 2

    design = bd.two_level_design(budget)
    best = max(precision(design.runs + i, design.big_runs + j) for i, j in itertools.product(range(-9, 10), repeat=2))
    assert best / precision(design.runs, design.big_runs) - 1 < 1e-14


@pytest.mark.parametrize("target", [1e19, 1e23, 1e30])
def test_a_big_run_costs_the_same_for_every_distant_target(target):
    design = bd.two_level_design(1e24, smallest=1e17, target=target)
    assert design.big_cost / 1e17 == pytest.approx(two_level_limit().big_cost, rel=1e-4)
    elfving = (math.log(target / 1e17) / (2 * two_level_limit().runs_per_budget) - 1) ** 2
    assert 1e7 / design.precision == pytest.approx(elfving)


def test_a_near_target_is_measured_where_it_stands():
    design = bd.two_level_design(1000, target=5)
    assert (design.runs, design.big_runs, design.big_cost, design.precision) == pytest.approx((200, 200, 5, 200))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"budget": 2}, bd.Infeasible, "2 runs of the smallest size cost 2"),
        ({"budget": 10, "runs": 10}, bd.Infeasible, "Raise the budget"),
        ({"budget": 1e17, "smallest": 1e17}, bd.Infeasible, "2e\\+17"),
        ({"budget": 100, "runs": 10.5}, bd.InputError, "whole number"),
        ({"budget": 100, "runs": 1}, bd.InputError, "at least 2"),
        ({"budget": math.nan}, bd.InputError, "budget is nan"),
        ({"budget": 1e21}, bd.InputError, "Give `smallest`"),
        ({"budget": 1e21, "smallest": 1e17, "target": 53}, bd.InputError, "target"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        bd.two_level_design(**arguments)


def test_the_bound_says_that_it_covers_only_pairs():
    pair, lifted = bd.two_level_design(99, 10, target=10), bd.classical.best_under_sum(99, 10, target=10)
    assert 1 / lifted.variance_at(10) > pair.precision / pair.efficiency_bound
    assert "the rest at the smallest cost" in repr(pair)
