import numpy as np
import pytest

import budgetdoe as bd
from budgetdoe.plots import designs, save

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
    assert [text.get_text() for text in designs.design(design).axes[0].texts] == ["3"] * 4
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
    curve = bd.precision_curve(bd.Problem({"x": [-1, 1]}, "1 + x"), [1, 2, 4])
    np.testing.assert_allclose(designs.precision_curve(curve).axes[0].lines[0].get_xydata(), [[2, 1], [4, 0.5]])


def test_refusals_name_the_cause():
    design = bd.evaluate(bd.Problem({"x": [-1, 1]}, "1 + x", criterion="E"), [1, 1])
    with pytest.raises(bd.InputError, match="no derivative"):
        designs.sensitivity(design)
    with pytest.raises(bd.InputError, match="unknown column 'y'"):
        designs.design(design, "y")
    with pytest.raises(bd.InputError, match="one or two"):
        designs.design(design, "x", "x", "x")
