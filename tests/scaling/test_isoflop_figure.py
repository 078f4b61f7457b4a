"""The isoFLOP panel shows why the chosen size is where it is."""

import numpy as np
import pytest

from budgetdoe import plots, scaling


def drawn(fitted, **limits):
    optimal = fitted.optimal(1e23, **limits)
    figure = plots.scaling.fit(fitted, optimal=optimal)
    return optimal.params[0], next(panel for panel in figure.axes if panel.get_title() == "isoFLOP curves").lines


@pytest.mark.parametrize(
    ("limits", "name", "size"),
    [
        ({"max_params": 5e9}, "at most 5B parameters", 5e9),
        ({"max_tokens": 1e11}, "at most 100B tokens", 1e23 / 6e11),
        ({"unique_tokens": 1e11}, "at most 100B tokens", 1e23 / 6e11),
    ],
)
def test_a_limit_is_drawn_where_it_binds(sweep, limits, name, size):
    chosen, lines = drawn(scaling.fit(sweep()), **limits)
    (line,) = (line for line in lines if line.get_label() == name)
    assert [line.get_xdata()[0], chosen] == pytest.approx([size, size], rel=0.01)


def test_with_serving_the_chosen_size_is_at_the_bottom_of_its_curve(sweep):
    chosen, lines = drawn(scaling.fit(sweep()), served_tokens=1e13)
    (curve,) = (line for line in lines if line.get_label() == "1e+23 FLOPs with serving")
    assert np.asarray(curve.get_xdata())[np.argmin(curve.get_ydata())] == pytest.approx(chosen, rel=0.15)
