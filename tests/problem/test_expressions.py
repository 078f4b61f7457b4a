import contextlib
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from budgetdoe.errors import InputError
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.syntax import FUNCTIONS

TABLE = pd.DataFrame({"x": [0, 1, 2], "kind": ["a", "b^c", None], "total/tokens": [1e9, 2e9, 3e9], "on": [True] * 3})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2*x^2", [1, 3, 9]),
        ("-x**2", [0, -1, -4]),
        ("2^-x", [1, 0.5, 0.25]),
        ("2^3^2", [512] * 3),
        ("np.cos(pi*x)", [1, -1, 1]),
        ("`total/tokens` / 1_000e6", [1, 2, 3]),
        ("9**9**9**9", [math.inf] * 3),
        ("(x > 0) + (x > 1) + on", [1, 2, 3]),
        ("where(x > 0, x*log(x), 0)", [0, 0, 2 * math.log(2)]),
        ("0 < x <= 1", [False, True, False]),
        ("x > 0 & kind != 'b^c' | x == 0", [True, False, True]),
        ("kind in ['a', \"b^c\"] and not x == 0", [False, True, False]),
        ("x not in (0, 2)\n and on == True", [False, True, False]),
    ],
)
def test_values(text, expected):
    result = Expression(text).evaluate(TABLE)
    assert result.dtype == (bool if isinstance(expected[0], bool) else float)
    assert result.tolist() == pytest.approx(expected)


def test_margins_measure_each_part_of_a_condition():
    margins = Expression("0 < x <= 1 and (x > 1.5 or kind == 'a')").margins(TABLE)
    np.testing.assert_allclose(margins, [[0, 1, 1], [1, 0, -0.5], [2, -1, 0.5]], atol=1e-14)
    assert margins[0, 0] < 0 <= margins[1, 1]  # on the edge, only the strict inequality is broken


def test_names_keep_their_order_and_may_be_keywords():
    expression = pickle.loads(pickle.dumps(Expression("µ*exp(-lambda*`a b`) + pi*µ")))
    assert expression.names == ("µ", "lambda", "a b")
    assert expression.evaluate({"µ": 2, "lambda": 0, "a b": 1}) == pytest.approx(2 + 2 * math.pi)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "unknown function"),
        ("x.real", "no meaning"),
        ("x[0]", "only arithmetic"),
        ("2x", "products"),
        ("", "brackets"),
        ("x = 1", "=="),
        ("log(x, 2)", "takes 1"),
        ("knd == 'a'", "Did you mean 'kind'"),
        ("kind > 1", "'kind' is text"),
        ("x == '1'", "is text"),
        ("x" + "+x" * 300, "deep"),
        ("(" * 4000 + "x" + ")" * 4000, "brackets"),
        ("-" * 9000 + "x", "brackets|deep"),
        ("x" * 20_000, "10000 characters"),
        ("0<(" * 40 + "x" + ")<1" * 40, "nests"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        Expression(text).evaluate(TABLE)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_slope_matches_a_difference(name):
    expression = Expression(f"{name}({', '.join(['a*b % 1', 'a/b', 'a^b - a'][: FUNCTIONS[name].arity])})")
    point, step = {"a": 0.4, "b": 0.7}, 1e-6
    ends = [[expression.evaluate(point | {key: point[key] + h}) for h in (step, -step)] for key in point]
    expected = [(high - low) / (2 * step) for high, low in ends]
    assert expression.gradient(point, ["a", "b"])[0] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("text", ["e*x^h/(k^h + x^h)", "e/(1 + (k/x)^h)", "e*(1 - 1/(1 + (x/k)^h))"])
@pytest.mark.parametrize(("e", "k"), [(1, 2), (1e12, 1e-9), (1e-9, 1e12)])
def test_hill_curve_at_dose_zero_and_at_any_scale(text, e, k):
    gradient = Expression(text).gradient({"x": np.array([0, 4 * k]), "e": e, "k": k, "h": 0.5}, ["e", "k", "h"])
    assert not gradient[0].any()
    np.testing.assert_allclose(gradient[1], [2 / 3, -e / k / 9, e * 2 / 9 * math.log(4)], rtol=1e-13)


def test_gradient_is_undefined_with_the_value():
    gradient = Expression("a + log(x - b)").gradient({"x": [0, 2], "a": 1, "b": 1}, ["a", "b"])
    np.testing.assert_array_equal(gradient, [[np.nan, np.nan], [1, -1]])


PIECES = [*"x()()[],+-*^/%<10`.~ ", "**", "//", "==", "and", "not", "in", "1e999", "'a'", "kind", "pi", "log", "min"]


@settings(max_examples=500)
@given(st.text(max_size=12) | st.lists(st.sampled_from(PIECES), max_size=8).map(" ".join))
def test_any_text_gives_a_result_or_an_input_error(text):
    with contextlib.suppress(InputError):
        assert Expression(text).evaluate(TABLE).shape == (3,)
        assert Expression(text).gradient(TABLE, ["x"]).shape == (3, 1)
