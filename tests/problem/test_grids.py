import itertools

import numpy as np
import pytest

from budgetdoe import InputError, grid, simplex


def test_grid_lists_every_combination_and_keeps_types():
    table = grid(x=np.linspace(-1, 1, 3), oven=["b", "a", "b"], n=range(2), site="north")
    assert list(table.itertuples(index=False)) == list(itertools.product([-1, 0, 1], "ba", [0, 1], ["north"]))
    assert (table.x.dtype, table.n.dtype) == (float, int)


@pytest.mark.parametrize(("parts", "steps"), [(2, 1), (3, 4), (5, 3)])
def test_simplex_matches_enumeration(parts, steps):
    expected = [row for row in itertools.product(range(steps, -1, -1), repeat=parts) if sum(row) == steps]
    np.testing.assert_allclose(simplex(list("abcde"[:parts]), steps), np.array(expected) / steps)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: grid(**{f"x{i}": [-1, 0, 1] for i in range(15)}), "Region"),
        (lambda: grid(x=range(10**12)), "limit"),
        (lambda: simplex([f"x{i}" for i in range(17)], 100), "limit"),
        (lambda: grid(), "at least one factor"),
        (lambda: grid(x=[]), "'x'"),
        (lambda: grid(x=[1, np.nan]), "missing"),
        (lambda: grid(x=[[1, 2]]), "list"),
        (lambda: simplex(["a", "a", "b"], 2), "different names"),
        (lambda: simplex(["a", "b"], 0.1), "steps"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        make()
