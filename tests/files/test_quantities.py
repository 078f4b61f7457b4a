import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from budgetdoe import InputError
from budgetdoe.files import quantity

SPELLINGS = {
    "12M": 12e6, "802.8K": 802800, "1.3B": 1.3e9, "2T": 2e12, "1.1E+07": 1.1e7, "1,300,000": 1.3e6, "7b": 7e9,
    " 1.5 billion ": 1.5e9, "1_000": 1000, "1\u202f300.5": 1300.5, "−.5": -0.5, "5%": 0.05, "１２": 12, "4.1M": 4100000,
}  # fmt: skip


@pytest.mark.parametrize(("text", "value"), SPELLINGS.items())
def test_spellings_are_exact(text, value):
    assert quantity(text) == value


@pytest.mark.parametrize(
    "text", ["", "B", "1,3B", "0,300", "1,30,000", "1.2.3", "nan", "1e999", "10²", "7X", True, None]
)
def test_anything_else_is_refused_by_name(text):
    with pytest.raises(InputError, match="the budget is"):
        quantity(text, "the budget")


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_reads_back(value):
    assert quantity(repr(value)) == quantity(value) == value


@settings(max_examples=300)
@given(st.text("0123456789.,eE+-kMBT% _'−²٣") | st.text())
def test_any_text_gives_a_finite_number_or_our_error(text):
    with contextlib.suppress(InputError):
        assert math.isfinite(quantity(text))
