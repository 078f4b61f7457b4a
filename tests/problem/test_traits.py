"""A response that a user writes has everything that the built-in ones have."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe.problem.responses import as_response

TABLE = bd.grid(day=[1, 2], x=[-1, 0, 1])
GUESS = (2.0, 0.8)


@dataclass(frozen=True)
class PlainPoisson:
    """With no trait stated."""

    def bind(self, candidates):
        linear = as_response("x").bind(candidates)

        def linearise(table):
            terms = linear(table)
            mean = np.exp(terms.gradient @ GUESS)
            return bd.Regressors(terms.names, terms.gradient * mean[..., None], np.sqrt(mean))

        return linearise


@dataclass(frozen=True)
class Poisson:
    formula: object = "x"
    known_noise: bool = True

    def wrap_predictor(self, wrap):
        return replace(self, formula=wrap(self.formula))

    def bind(self, candidates):
        linear = as_response(self.formula).bind(candidates)

        def linearise(table):
            terms = linear(table)
            mean = np.exp(terms.gradient[..., :2] @ GUESS)
            traits = {"known_noise": self.known_noise, "linear": False}
            return replace(terms, gradient=terms.gradient * mean[..., None], noise_sd=np.sqrt(mean), **traits)

        return linearise


def design_of(response):
    return bd.evaluate(bd.Problem(TABLE, response, criterion="D"), [1, 0, 1, 1, 0, 1])


def terms(response):
    return bd.diagnose(design_of(response), effects=0.8, criteria=()).terms


@pytest.mark.parametrize("own", [PlainPoisson(), Poisson()])
def test_a_users_poisson_has_the_power_of_the_built_in_one(own):
    pd.testing.assert_frame_equal(terms(own), terms(bd.GLM("x", "poisson", GUESS)))
    assert np.isinf(terms(own).df).all()


def test_noise_of_a_known_shape_and_an_unknown_scale_has_a_t_test():
    assert terms(Poisson(known_noise=False)).df.tolist() == [2, 2]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda response: bd.Blocks(response, "day", sd=0.3),
        lambda response: bd.Blocks(["x", response], "day"),
        lambda response: bd.Blocks(bd.Blocks(response, "day", sd=0.3), "x", sd=0.1),
    ],
)
def test_blocks_act_on_a_users_linear_predictor(wrap):
    own, built_in = wrap(Poisson()), wrap(bd.GLM("x", "poisson", GUESS))
    pd.testing.assert_frame_equal(terms(own), terms(built_in))
    assert bd.run_sheet(design_of(own)).equals(bd.run_sheet(design_of(built_in)))


def test_nested_blocks_both_act_on_the_predictor():
    outside = bd.Blocks(bd.Blocks(bd.GLM("x", "poisson", GUESS), "day", sd=0.3), "x", sd=0.1)
    inside = bd.GLM(bd.Blocks(bd.Blocks("x", "day", sd=0.3), "x", sd=0.1), "poisson", GUESS)
    assert design_of(outside).value == pytest.approx(design_of(inside).value)


@pytest.mark.parametrize("own", [PlainPoisson(), Poisson()])
def test_a_users_poisson_is_no_linear_model(own):
    with pytest.raises(bd.InputError, match="one linear predictor"):
        bd.Problem(TABLE, bd.GLM(own, "logistic", [0, 1]))
    with pytest.raises(bd.InputError, match="linear models"):
        bd.selection.compare(TABLE.assign(y=range(6)), "y", {"own": own, "line": "x"})
