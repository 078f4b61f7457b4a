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


@pytest.mark.parametrize(
    "cost", ["flops / 1e19 * (params / 1e9) ** 0.3", lambda runs: runs.params**1.3 * runs.tokens / 8.35e20]
)
def test_with_a_price_the_curve_holds_the_price_equal(sweep, cost):
    fitted = scaling.fit(sweep())
    optimal = fitted.optimal(1e3, cost=cost)
    panel = plots.scaling.fit(fitted, optimal=optimal).axes[1]
    (curve,) = (line for line in panel.lines if line.get_label() == "a cost of 1,000")
    sizes = np.asarray(curve.get_xdata())
    bought = {"params": sizes, "tokens": 1e22 / (6 * sizes * (sizes / 1e9) ** 0.3)}
    assert np.asarray(curve.get_ydata()) == pytest.approx(fitted.predict(bought).loss.to_numpy(), rel=1e-4)
    assert sizes[np.argmin(curve.get_ydata())] == pytest.approx(optimal.params[0], rel=0.02)


def test_a_figure_of_scores_shows_the_best_size_too(sweep):
    fitted = scaling.fit(sweep().eval("quiz = 0.25 + 0.6 / (1 + (loss / 2.6) ** 8)"), metric="quiz", chance=0.25)
    figure = plots.scaling.fit(fitted, optimal=fitted.loss.optimal(1e23))
    assert [panel.get_ylabel() for panel in figure.axes] == ["quiz", "loss", "loss"]
    assert figure.axes[-1].get_title() == "isoFLOP curves"
