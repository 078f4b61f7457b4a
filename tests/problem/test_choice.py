import itertools

import listing
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import budgetdoe as bd


def logit_information(rows, coefficients):
    chances = np.exp(rows @ coefficients) / np.exp(rows @ coefficients).sum()
    return rows.T @ (np.diag(chances) - np.outer(chances, chances)) @ rows


@given(st.integers(0, 10**6), st.integers(2, 5), st.booleans())
def test_the_information_is_that_of_a_multinomial_logit(seed, size, opt_out):
    random = np.random.default_rng(seed)
    sets, draws = random.normal(size=(3, size, 2)), random.normal(size=(2, 2 + opt_out))
    table = pd.DataFrame(sets.reshape(3, -1), columns=[f"{name}_{n + 1}" for n in range(size) for name in "ab"])
    rows = bd.Problem(table, bd.Choice("a + b", draws, opt_out)).rows
    if opt_out:
        sets = np.pad(np.pad(sets, ((0, 0), (0, 0), (1, 0)), constant_values=1), ((0, 0), (0, 1), (0, 0)))
    expected = [[logit_information(each, draw) for each in sets] for draw in draws]
    np.testing.assert_allclose(rows.swapaxes(2, 3) @ rows, expected, atol=1e-12)


def test_a_blank_alternative_is_not_offered_and_a_sure_choice_tells_nothing():
    table = pd.DataFrame({"x_1": [0, 0], "x_2": [1, 5000], "x_3": [np.nan, 1]})
    np.testing.assert_allclose(
        (bd.Problem(table, bd.Choice("x", [np.log(3)])).rows ** 2).sum(axis=(0, 2, 3)), [3 / 16, 0]
    )


@pytest.mark.parametrize(("size", "criterion"), [(2, "D"), (3, "D"), (3, "A")])
def test_small_experiments_match_enumeration(size, criterion):
    coefficients = np.array([-0.7, 0.9])
    profiles = np.array(list(itertools.product([1, 2, 4], [0, 1])))
    each = np.array(
        [logit_information(np.array(rows), coefficients) for rows in itertools.combinations(profiles, size)]
    )
    sets = bd.Sets(size, price=[1, 2, 4], brand=["a", "b"])
    problem = bd.Problem(
        sets, bd.Choice("price + brand", coefficients), criterion=criterion, constraints=[bd.RunCount(3)]
    )
    assert problem.candidate_count == len(each)
    expected = listing.best(lambda chosen: each[chosen].sum(axis=0), len(each), 3, criterion)
    assert bd.solve(problem, gap=1e-9).value == pytest.approx(expected)


def test_a_search_without_a_list_reaches_the_known_optimum():
    """With no preferences, pairs that differ in all of k two-level attributes, orthogonally, give n × I."""
    sets = bd.Sets(2, {name: [-1, 1] for name in "abcdefg"})
    assert not sets.is_listed
    problem = bd.Problem(sets, bd.Choice(" + ".join("abcdefg")), criterion="D", constraints=[bd.RunCount(8)])
    assert bd.solve(problem).value == pytest.approx(7 * np.log(8))


def test_conditions_hold_for_every_member_and_members_differ():
    sets = bd.Sets(3, price=[1, 2, 3], brand=["a", "b"], where="not (brand == 'a' and price == 1)").listed()
    assert len(sets) == 10
    members = np.array([sets[f"brand_{n}"] + sets[f"price_{n}"].astype(str) for n in (1, 2, 3)]).T
    assert all(len(set(row)) == 3 and "a1" not in row for row in members)


def test_a_whole_attribute_has_a_test_and_the_sheet_asks_for_the_choice():
    problem = bd.Problem(bd.Sets(2, brand=list("abc")), bd.Choice("brand"))
    design = bd.evaluate(bd.Problem(problem.table, problem.response), [4, 4, 4])
    assert bd.diagnose(design, criteria=()).factors.loc["brand", ["contrasts", "df"]].tolist() == [2, np.inf]
    assert bd.run_sheet(design).columns[-1] == "choice"


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: bd.Problem({"price": [1, 2]}, bd.Choice("price")), "price_1 and price_2"),
        (lambda: bd.Problem(bd.Sets(1, x=[0, 1]), bd.Choice("x")), "two or more alternatives"),
        (lambda: bd.Problem(bd.Sets(2, x=[0, 1]), bd.Choice("x", [1, 2])), "one for each of: x"),
        (lambda: bd.Problem(bd.Sets(2, x=[0, 1]), bd.Choice("z")), "unknown column 'z'"),
        (lambda: bd.Sets(3, x=[0, 1]), "there are 2"),
        (lambda: bd.Sets(2.5, x=[0, 1]), "whole number"),
        (lambda: bd.Sets(2, x=[0, 1], shared={"x": [1]}), "both shared"),
        (lambda: bd.Sets(10**9, x=(0, 1)), "1 to 100"),
    ],
)
def test_bad_input_is_named(declare, message):
    with pytest.raises(bd.InputError, match=message):
        declare()
