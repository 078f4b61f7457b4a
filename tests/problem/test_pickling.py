import pickle

import numpy as np
import pytest

import budgetdoe as bd

TABLE = bd.grid(day=["mon", "tue"], x=[0, 0.25, 0.5, 0.75, 1])
DAYS = bd.Blocks("x", "day")


@pytest.mark.parametrize(
    ("response", "limit"),
    [
        ("day + x + x**2", bd.RunCount(8)),
        ("bs(x, df=3)", bd.RunCount(8)),
        (bd.Nonlinear("a*exp(b*x)", {"a": 1, "b": -2}), bd.RunCount(8)),
        (["x", bd.GLM("x", "logistic", [0, 3])], bd.RunCount(8)),
        (DAYS, DAYS.size(4)),
    ],
)
def test_a_design_survives_pickling_with_its_coding(response, limit):
    design = bd.evaluate(bd.Problem(TABLE, response, constraints=[limit]), [1, 1, 1, 0, 1] * 2)
    copy, points = pickle.loads(pickle.dumps(design)), {"day": ["tue"], "x": [0.3]}
    assert bd.evaluate(copy.problem, copy.counts).value == design.value
    assert np.array_equal(copy.problem.gradient(points), design.problem.gradient(points))
