"""What constraints are called, and what `usage` says of them."""

import math

import pytest

import budgetdoe as bd


def usage(table, counts, *constraints):
    return bd.evaluate(bd.Problem(table, "1", constraints=constraints), counts).usage


def test_a_lambda_goes_by_its_own_text():
    most = 9
    pair = [lambda runs: runs.total(where="é > 0") <= 3, lambda r: (r.total() + 1) <= most]
    broken = lambda runs: (  # noqa: E731
        runs.total("é")  # on two lines
        >= 1
    )
    names = list(usage({"é": [0, 1]}, [1, 2], *pair, broken))
    assert names[:2] == ['runs.total(where="é > 0") <= 3', "(r.total() + 1) <= most"]
    assert names[2].startswith('runs.total("é")') and names[2].endswith(">= 1")


def test_a_lambda_without_source_still_has_a_name():
    assert list(usage({"x": [0, 1]}, [1, 2], eval("lambda runs: runs.total() <= 3"))) == ["constraint"]


@pytest.mark.parametrize(
    ("spacing", "counts", "used", "limit"),
    [
        (bd.MinDistance("t", 2), [1, 0, 1, 0], 3, 2),
        (bd.MinDistance("t", 2), [1, 1, 1, 0], 1, 2),
        (bd.MinDistance("t", 2), [2, 0, 0, 0], 0, 2),
        (bd.MinDistance("t", 2), [1, 0, 0, 0], math.inf, 2),
        (bd.MinDistance("t", 2, within="arm"), [1, 1, 0, 1], 9, 2),
        (bd.MinDistance(["t", "arm"], [1, 0.25]), [1, 0, 1, 0], 3, 1),
    ],
)
def test_a_least_distance_is_one_limit_on_the_nearest_runs(spacing, counts, used, limit):
    table = {"t": [0, 1, 3, 10], "arm": [0, 1, 0, 1]}
    design = bd.evaluate(bd.Problem(table, "1", constraints=[spacing]), counts)
    assert design.usage == {"MinDistance": (pytest.approx(used), limit, ">=", None)}
    assert design.violations == (("MinDistance",) if used < limit else ())


def test_two_least_distances_keep_apart_from_each_other_and_from_a_namesake():
    limits = bd.MinDistance("t", 2), bd.MinDistance("t", 3), bd.RunCount(2, name="MinDistance")
    assert sorted(use.limit for use in usage({"t": range(9)}, [1, *[0] * 7, 1], *limits).values()) == [2, 2, 3]
