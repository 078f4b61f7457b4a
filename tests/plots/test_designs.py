import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import budgetdoe as bd
from budgetdoe.plots import designs, save
from budgetdoe.plots.factors import factors

FIGURES = [designs.design, designs.sensitivity, designs.prediction_variance]


def test_one_factor_is_a_line_on_its_own_scale():
    table = bd.grid(dose=np.geomspace(0.1, 100, 7)).assign(cost=lambda table: 1 + table.dose)
    design = bd.evaluate(bd.Problem(table, "1 + log(dose)", criterion="D"), [2, 0, 0, 0, 0, 0, 2])
    shape = (1 + np.linspace(-1, 1, 7) ** 2) / 2
    for draw, expected in ((designs.sensitivity, shape), (designs.prediction_variance, shape / 2)):
        (panel,) = draw(design).axes
        np.testing.assert_allclose(panel.lines[0].get_xydata(), np.column_stack([table.dose, expected]), rtol=1e-6)
        assert panel.get_xscale() == "log"


def test_other_factors_are_summed_or_maximised_over():
    design = bd.evaluate(bd.Problem(bd.grid(a=[-1, 1], b=[-1, 1], c=[-1, 0, 1]), "a + b + c"), np.ones(12))
    assert [text.get_text() for text in designs.design(design, "a", "b").axes[0].texts] == ["3"] * 4
    panel, bar = designs.prediction_variance(design, "b", "a").axes
    np.testing.assert_allclose(panel.collections[0].get_array(), 3 / 12 + 1 / 8)
    assert (panel.get_xlabel(), bar.get_ylabel()) == ("b", "largest prediction variance")


def test_scattered_candidates_are_drawn_one_by_one():
    design = bd.evaluate(bd.Problem(np.random.default_rng(0).normal(size=(30, 2))), np.ones(30))
    assert len(designs.sensitivity(design).axes[0].collections[0].get_offsets()) == 30


@pytest.mark.parametrize("draw", FIGURES)
def test_labels_stay_text(draw, tmp_path):
    table = bd.grid(**{r"$\oven$": [r"$\a$", "_b"], "x": [0, 1, 2]})
    problem = bd.Problem(table, lambda runs: np.vander(runs.x, 2))
    save(draw(bd.evaluate(problem, np.ones(6))), tmp_path / "figure.svg")
    assert r"$\oven$" in (tmp_path / "figure.svg").read_text().replace(r"\$", "$")


def test_the_curve_leaves_out_budgets_that_are_too_small():
    curve = bd.precision_curve(bd.Problem({"x": [-1, 1]}, "1 + x", criterion="A"), [1, 2, 4])
    np.testing.assert_allclose(designs.precision_curve(curve).axes[0].lines[0].get_xydata(), [[2, 1], [4, 0.5]])


def test_refusals_name_the_cause():
    design = bd.evaluate(bd.Problem({"x": [-1, 1]}, "1 + x", criterion="E"), [1, 1])
    with pytest.raises(bd.InputError, match="no derivative"):
        designs.sensitivity(design)
    with pytest.raises(bd.InputError, match="unknown column 'y'"):
        designs.design(design, "y")
    with pytest.raises(bd.InputError, match="one or two"):
        designs.prediction_variance(design, "x", "x", "x")
    with pytest.raises(bd.InputError, match="leaves out none"):
        designs.aliases(design)


def every_run(table, response):
    return bd.evaluate(bd.Problem(table, response), np.ones(len(table)))


def test_a_cost_or_a_constant_is_no_factor():
    table = bd.grid(day=[1, 2], dose=[1, 2, 4], oven=["gas", "wood"]).eval("cost = 3 * dose").assign(site="north")
    assert factors(every_run(table, bd.Blocks("dose + oven", by="day"))) == ["day", "dose", "oven"]
    assert factors(every_run(table.query("day == 1"), bd.Nonlinear("exp(-b * dose)", {"b": 1}))) == ["dose", "oven"]


def test_further_factors_get_a_panel_for_each_level():
    axes = designs.design(every_run(bd.grid(oven=["gas", "wood"], a=[0, 1], b=[0, 1, 2]), "oven + a + b")).axes
    assert [panel.get_title() for panel in axes] == ["oven = gas", "oven = wood"]
    assert [(panel.get_xlabel(), panel.get_ylabel(), len(panel.texts)) for panel in axes] == [("a", "b", 6)] * 2


@pytest.mark.parametrize("count", [3, 5, 6, 9])
def test_no_factor_is_left_out(count):
    names = list("abcdefghi"[:count])
    table = pd.DataFrame(np.random.default_rng(0).random((12, count)), columns=names)
    figure = designs.design(every_run(table, " + ".join(names)))
    assert set(names) <= {text.get_text() for text in figure.findobj(Text)}


def test_a_mixture_is_a_triangle():
    table = pd.DataFrame([[100, 0, 0], [0, 100, 0], [0, 0, 100], [25, 25, 50]], columns=list("abc"))
    (panel,) = designs.design(every_run(table, "0 + a + b + c")).axes
    expected = [[0, 0], [0.5, 3**0.5 / 4], [0.5, 3**0.5 / 2], [1, 0]]
    np.testing.assert_allclose(sorted(panel.collections[0].get_offsets().tolist()), expected)


def test_a_region_is_drawn_without_the_points_of_its_search():
    region = bd.Region(x=(0, 1), y=(0, 1), where="x + y <= 1")
    design = bd.solve(bd.Problem(region, "x + y", criterion="D", constraints=[bd.RunCount(3)]), effort=0.1)
    shade = designs.design(design).axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(shade, shade.round(2), atol=1e-12)
    assert shade.sum(axis=1).max() == pytest.approx(1)
    # One run at each corner predicts with variance x² + y² + (1 - x - y)², whose mean over the triangle is 1/2.
    cells = designs.prediction_variance(design).axes[0].collections[0].get_array()
    assert (cells[0, 0], cells[10, 20]) == pytest.approx((1, 0.375), abs=1e-4)
    shares, variances = designs.fraction_of_space(design).axes[0].lines[0].get_data()
    assert np.diff(shares) @ variances[1:] == pytest.approx(0.5, abs=0.002)


def test_the_fraction_of_space_compares_designs():
    problem = bd.Problem({"x": [-1, 0, 1]}, "1 + x")
    named = {"ends": bd.evaluate(problem, [1, 0, 1]), "even": bd.evaluate(problem, [1, 1, 1])}
    ends, even = designs.fraction_of_space(named).axes[0].lines
    np.testing.assert_allclose(ends.get_xydata(), [[0, 0.5], [1 / 3, 0.5], [2 / 3, 1], [1, 1]])
    np.testing.assert_allclose(even.get_ydata(), [1 / 3, 1 / 3, 5 / 6, 5 / 6])


def test_the_alias_map_of_a_half_fraction():
    table = bd.grid(a=[-1, 1], b=[-1, 1], c=[-1, 1])
    design = bd.evaluate(bd.Problem(table, "a + b + c"), (table.a * table.b == table.c).astype(int))
    panel = designs.aliases(design).axes[0]
    assert [tick.get_text() for tick in panel.get_xticklabels()] == ["a:b", "a:c", "b:c"]
    np.testing.assert_allclose(panel.images[0].get_array(), [[0, 0, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0]])


def test_an_alias_map_with_too_many_terms_to_name_keeps_the_strongest():
    names = list("abcdefghijkl")
    runs = pd.DataFrame(np.random.default_rng(0).choice([-1, 1], (30, 12)), columns=names)
    design = bd.evaluate(bd.Problem(runs, " + ".join(names)), np.ones(30))
    strength = bd.diagnose(design, criteria=()).aliases.abs().max()
    shown = [tick.get_text() for tick in designs.aliases(design).axes[0].get_xticklabels()]
    assert len(shown) == 60 and strength[shown].min() >= strength.drop(shown).max()
