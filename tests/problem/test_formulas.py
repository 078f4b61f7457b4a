import contextlib

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from budgetdoe import InputError, NotEstimable, grid
from budgetdoe.problem.responses import Formula

TABLE = grid(x=np.linspace(1, 3, 7), z=[1, 2, 4], oven=["b", "a", "c"], day=["mon", "tue"])


def frame(text, table=TABLE, candidates=TABLE):
    regressors = Formula(text).bind(candidates)(table)
    return pd.DataFrame(regressors.gradient[0, :, 0], columns=regressors.names)


@pytest.mark.parametrize(
    "text",
    [
        "1",
        "x*z + np.log(x)",
        "(x + z + oven)**2",
        "0 + oven + day",
        "oven:day",
        "oven/x - 1",
        "C(z)*day",
        "C(oven, contr.sum) + C(z, contr.helmert)",
        "C(oven, contr.treatment('c'))",
        "poly(x, 3) + center(z) + scale(x):day",
        "bs(x, df=5) + cr(z, df=3)",
        "oven*C(z)*day",
        "poly(x, 2):oven",
        "bs(x, df=5, include_intercept=True)",
        "0 + bs(x, df=5, include_intercept=True) + oven",
        "oven*bs(x, df=4, include_intercept=True)",
    ],
)
def test_matches_formulaic_with_the_coding_of_the_candidates(text):
    later = TABLE.iloc[[40, 3]]
    expected = formulaic.model_matrix(text, TABLE).model_spec.get_model_matrix(later)
    result = frame(text, later)
    assert list(result) == list(expected)
    np.testing.assert_allclose(result, expected, atol=1e-12)


def test_the_last_factor_can_vary_fastest():
    found = Formula("oven*C(z)", version_1=True).bind(TABLE)(TABLE)
    assert found.names[-4:-2] == ("oven[T.b]:C(z)[T.2]", "oven[T.b]:C(z)[T.4]")
    np.testing.assert_array_equal(found.gradient[0, :, 0], frame("oven*C(z)")[list(found.names)])


@pytest.mark.parametrize("square", ["x**2", "x^2", "I(x**2)", "I(x ^ 2)", "I(x*x)"])
def test_a_square_is_a_square_and_keeps_its_spelling(square):
    result = frame(f"log(y) ~ x + {square}")
    assert list(result) == ["Intercept", "x", square]
    np.testing.assert_allclose(result[square], TABLE.x**2)


def test_quadratic_is_the_full_quadratic():
    assert set(frame("quadratic(x, z)")) == {"Intercept", "x", "z", "x:z", "I(x**2)", "I(z**2)"}


def test_awkward_columns():
    table = pd.DataFrame({"a b": [4 * 10**9, 1], "lambda": [2, 3], "I": [1, 0]}, index=[7, 7])
    result = frame("y ~ -1 + I(`a b`**3) + lambda + I:`a b`", table, table)
    assert result.to_numpy().tolist() == [[6.4e28, 2, 4e9], [1, 3, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + ovn", "Did you mean 'oven'"),
        ("log(x - 1)", r"'log\(x - 1\)' is -inf at row 0 \(x = 1"),
        ("x + 1/x", r"I\(1/x\)"),
        ("x*x", "square"),
        ("(x)**2", "inside I"),
        ("x + 2*z", "inside I"),
        ("oven**2", "categorical"),
        ("x + (1|day)", "Blocks"),
        ("y ~ .", "Name the factors"),
        ("x +", "cannot read"),
        ("0", "0 parameters"),
        ("poly(x, 1000000000)", "limit"),
        ("*".join(f"I(x+{i})" for i in range(40)), "products"),
        ("I(open('made', 'w'))", "unknown function"),
        ("{open('made', 'w')}", "unknown function"),
        ("poly(x, open('made', 'w'))", "plain numbers"),
        ("C(oven, open('made', 'w'))", "unknown coding"),
        ("np.save('made', x)", "unknown function"),
    ],
)
def test_refusals(text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        frame(text)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, np.nan]}, "'x' is nan at row 1"),
        ({"oven": ["a", None]}, "'oven' is missing at row 1"),
        ({"oven": ["a", "d"]}, "level of 'oven' at row 1"),
        ({"x": ["1", "two"]}, "holds text"),
    ],
)
def test_no_row_is_dropped(change, message):
    with pytest.raises(InputError, match=message):
        frame("x + oven", TABLE[:2].assign(**change))


def test_a_typo_does_not_turn_numbers_into_categories():
    table = pd.DataFrame({"x": ["1", "2", "3", "4o"]})
    with pytest.raises(InputError, match="'4o'"):
        frame("x", table, table)


def test_orthogonal_polynomials_need_enough_levels():
    with pytest.raises(NotEstimable, match="needs 4 levels, but has 3"):
        frame("poly(z, 3)")


PIECES = [*"xz()()+-*:/^~,012`{}[]|.' ", "**", "oven", "I(", "C(", "poly(x,", "bs(x,", "quadratic(", " in ", "%in%"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_text_gives_regressors_or_an_input_error(text):
    with contextlib.suppress(InputError, NotEstimable):
        assert len(frame(text)) == len(TABLE)


@pytest.mark.parametrize("start", ["", "0 + "])
def test_a_spline_in_a_file_of_version_1_keeps_every_column(start):
    table = pd.DataFrame({"x": np.linspace(0, 1, 11)})
    spline = "bs(x, df=5, include_intercept=True)"
    terms = Formula(start + spline, version_1=True).terms(table)
    assert list(terms.names[-5:]) == [f"{spline}[{k}]" for k in range(1, 6)]
    assert terms.matrix(table)[:, -5:].sum(axis=1) == pytest.approx(1)  # a whole B-spline basis adds up to one


@pytest.mark.parametrize("factor", ["oven", "C(z)"])
def test_a_quadratic_squares_only_its_numeric_factors(factor):
    short, long = (Formula(text).terms(TABLE) for text in (f"quadratic(x, {factor})", f"x * {factor} + I(x**2)"))
    assert sorted(short.names) == sorted(long.names)
