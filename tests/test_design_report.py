"""The report on a design speaks to someone who does not code."""

import pytest

import budgetdoe as bd


def page(response="x", constraints=(), **options):
    problem = bd.Problem({"x": [-1, 0, 1]}, response, constraints=constraints, **options)
    return bd.reports.of_design(bd.evaluate(problem, [2, 2, 2]))


def test_limits_are_described_unless_the_user_named_them():
    limits = [bd.Quota("x > 0", at_most=3), bd.MaxRepeats(4), bd.MaxRepeats(5, name="oven space")]
    assert page(constraints=limits).answer[-1].rows["limit"].tolist() == [
        "quota where x > 0",
        "repeats of one setting",
        "oven space",
    ]


@pytest.mark.parametrize(
    ("response", "noise_sd", "words"),
    [
        ("x", 0.5, "a typical error of 0.5"),
        ("x", [1, 2, 3], "as they were declared"),
        (bd.GLM("x", "logistic", [0, 1]), 1, "as they were declared"),
    ],
)
def test_the_noise_is_stated_only_if_it_is_one_number(response, noise_sd, words):
    assert words in page(response, noise_sd=noise_sd).certainty[1]


def test_only_the_notation_that_appears_is_explained():
    note = page("x + x**2").certainty[-1].note
    assert "curve in x" in note and "a:b" not in note


def test_power_is_for_the_effect_that_matters():
    design = bd.evaluate(bd.Problem(bd.grid(x=[0, 10]), "x", noise_sd=4), [4, 4])
    (table,) = (each for each in bd.reports.of_design(design, effect=5).certainty if not isinstance(each, str))
    power = bd.diagnose(design, effects=5, coded=True).terms.power["x"]
    assert table.rows["power"]["x"] == f"{power:.0%}" and "an effect of 5," in table.note
