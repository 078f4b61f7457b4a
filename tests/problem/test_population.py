"""The warfarin model is that of Nyberg et al. (Br. J. Clin. Pharmacol., 2014), with the values of PopED's example."""

import itertools

import listing
import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd

ORAL = bd.Nonlinear("dose*ka/(v*ka - cl) * (exp(-cl/v*t) - exp(-ka*t))", {"cl": 0.15, "v": 8, "ka": 1})
WARFARIN = bd.Population(ORAL, {"cl": 0.07, "v": 0.02, "ka": 0.6}, additive=0.25, proportional=0.01, subjects=32)


def schedules(*times):
    return pd.DataFrame([{f"t_{number}": t for number, t in enumerate(each, 1)} for each in times]).assign(dose=70)


def test_the_initial_warfarin_design_has_its_published_value():
    problem = bd.Problem(schedules([0.5, 1, 2, 6, 24, 36, 72, 120]), WARFARIN, criterion="D")
    assert bd.evaluate(problem, [1]).value == pytest.approx(55.3964, abs=1e-4)


def line_information(times, intercepts=0.5, error=0.2):
    """Of a line with a random intercept, in closed form: the intercept and slope, then the two variances."""
    count, rows = len(times), np.column_stack([np.ones(len(times)), times])
    total = error + count * intercepts
    information = np.zeros((4, 4))
    information[:2, :2] = rows.T @ (np.eye(count) - intercepts / total) @ rows / error
    information[2:, 2:] = np.array([[count**2, count], [count, 1]]) / total**2 / 2
    information[3, 3] += (count - 1) / error**2 / 2
    return information


@pytest.mark.parametrize("criterion", ["D", "A"])
@pytest.mark.parametrize(
    "response",
    [
        bd.Population("t", {"Intercept": 0.5}, additive=0.2),
        bd.Population(bd.Nonlinear("a + b*t", {"a": 3, "b": 1}), {"a": 0.5}, additive=0.2, normal="a"),
    ],
)
def test_schedules_of_any_length_match_enumeration(response, criterion):
    times = [list(chosen) for count in (1, 2, 3) for chosen in itertools.combinations([0, 1, 3, 4], count)]
    each, samples = np.array(list(map(line_information, times))), np.array(list(map(len, times)))
    limits = [bd.RunCount(3), bd.Budget(samples, 6)]
    design = bd.solve(bd.Problem(schedules(*times), response, criterion=criterion, constraints=limits), gap=1e-9)
    expected = listing.best(
        lambda chosen: each[chosen].sum(axis=0),
        len(each),
        3,
        criterion,
        allowed=lambda chosen: samples[chosen].sum() <= 6,
    )
    assert design.value == pytest.approx(expected)


def test_draws_are_averaged():
    def value(ka):
        model = bd.Nonlinear(ORAL.mean, {"cl": 0.15, "v": 8, "ka": ka})
        response = bd.Population(model, {"v": 0.02, "ka": 0.6}, proportional=0.01)
        return bd.evaluate(bd.Problem(schedules([1, 2, 6, 72]), response, criterion="D"), [1]).value

    assert value([0.5, 2]) == pytest.approx((value(0.5) + value(2)) / 2)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: bd.Population(ORAL, {"cl": 0.1}), "no error"),
        (lambda: bd.Population(ORAL, {"cl": -1}, additive=1), "variance of 'cl'"),
        (lambda: bd.Population(ORAL, [0.1], additive=1), "by parameter"),
        (lambda: bd.Problem(schedules([1]), bd.Population(ORAL, {"CL": 1}, additive=1)), "Did you mean 'cl'"),
        (lambda: bd.Problem(schedules([0, 1]), bd.Population(ORAL, {"cl": 1}, proportional=1)), "mean is 0"),
        (lambda: bd.Problem(schedules([1]), bd.Population("t", {"t": 1}, proportional=1)), "guess of the mean"),
        (lambda: bd.Problem({"t": [1], "dose": 1}, WARFARIN), "t_1 and t_2"),
    ],
)
def test_bad_input_is_named(declare, message):
    with pytest.raises(bd.InputError, match=message):
        declare()
