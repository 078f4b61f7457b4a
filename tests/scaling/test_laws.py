import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

import budgetdoe as bd
from budgetdoe import scaling
from budgetdoe.problem.expressions import Expression
from budgetdoe.scaling import laws, tables
from budgetdoe.scaling.constants import CurveConstants, SweepConstants
from budgetdoe.scaling.curves import curve_law
from budgetdoe.scaling.options import Options

N, D, U = np.array([1e7, 4e8, 9e9]), np.array([3e9, 2e9, 4e11]), np.array([1e9, 2e9, 1e10])
COLUMNS = {"params": N, "tokens": D, "flops": 6 * N * D, "unique_tokens": U}
OWN = scaling.expression_law("E + A / N^alpha + shift * log(D)", {"E": 2, "A": 400, "alpha": 0.3, "shift": -0.01})
CURVE = curve_law("tokens", D, None, CurveConstants())


@pytest.mark.parametrize("options", [{"by": "recipe"}, {"tune": list("abc")}])
def test_the_gradient_of_a_law_with_recipes_or_tuned_columns(options):
    table = pd.DataFrame({**COLUMNS, "a": [1, 2, 5], "b": [3, 1, 2], "c": [9, 4, 1], "recipe": ["x", "y", "x"]})
    law = Options.of("tilted", **options).law_for(table)
    mean, root = law.prior()
    held, columns = mean + root @ np.random.default_rng(0).normal(0, 0.3, root.shape[1]), law.read(table)
    differences = approx_fprime(held, lambda at: law.function(at, columns)[0])
    assert law.function(np.stack([mean, held]), columns)[1][1] == pytest.approx(differences, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("law", [*scaling.LAWS.values(), OWN, CURVE], ids=lambda law: law.name)
def test_law_is_its_printed_formula_and_has_its_gradient(law):
    mean, root = law.prior()
    held = mean + root @ np.linspace(-0.002, 0.003, root.shape[1])
    values = dict(zip(law.parameters, law.natural(held), strict=True)) | {"N": N, "D": D, "C": 6 * N * D, "tokens": D}
    if law.name == "data_constrained":
        values["O"] = 1 + (N / U * (D / U - 1) / (1 + (D / U - 1) / 150) / 250) ** 2
        for name, total, fresh in (("N", N, np.minimum(N, U / 20)), ("D", D, U)):
            decay = values[f"R_{name}"]
            values[name] = fresh + fresh * decay * (1 - np.exp(-(total / fresh - 1) / decay))
    log_loss, gradient = law.function(held, COLUMNS)
    assert np.exp(log_loss) == pytest.approx(Expression(law.formula.replace("'", "")).evaluate(values))
    assert gradient == pytest.approx(approx_fprime(held, lambda at: law.function(at, COLUMNS)[0]), rel=1e-4, abs=1e-6)
    assert law.function(np.stack([mean, held]), COLUMNS)[1][1] == pytest.approx(gradient)


@pytest.mark.parametrize("method", ["bayes", "huber"])
def test_fixed_and_tied_parameters_hold(sweep, method):
    fitted = scaling.fit(sweep(noise=0), "chinchilla", method=method, fixed={"E": 1.69, "A": 406.4}, resamples=20)
    assert fitted.parameters == pytest.approx({"E": 1.69, "A": 406.4, "B": 410.7, "alpha": 0.34, "beta": 0.28}, 1e-3)
    assert fitted.intervals().loc["E"].to_numpy() == pytest.approx(1.69)
    tied = scaling.fit(sweep(), "tied", method=method, fixed={"alpha": 0.3}).parameters
    assert tied["beta"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("law", "fixed", "message"),
    [
        ("tied", {"alpha": 0.3, "beta": 0.4}, "cannot have"),
        ("line", {"A": 1, "alpha": 0.1}, "every parameter"),
        ("power", {"E": 0}, "above 0"),
        ("power", {"alpah": 1}, "Did you mean 'alpha'"),
        ("chinchila", {}, "Did you mean 'chinchilla'"),
    ],
)
def test_impossible_laws_are_refused(sweep, law, fixed, message):
    with pytest.raises(bd.InputError, match=message):
        scaling.fit(sweep(), law, fixed=fixed)


@pytest.mark.parametrize("method", ["bayes", "huber"])
def test_own_law_over_any_columns_is_recovered(method):
    width, dropout = np.repeat([64, 128, 256, 512, 1024, 2048], 3), np.tile([0, 0.1, 0.3], 6)
    runs = {"width": width, "dropout": dropout, "loss": 0.2 + 5 / width**0.5 + 0.4 * dropout}
    law = scaling.expression_law("E + A / width^alpha + c * dropout", {"E": 0.1, "A": 2, "alpha": 0.3, "c": 0})
    fitted = scaling.fit(runs, law, method=method, resamples=20)
    assert fitted.parameters == pytest.approx({"E": 0.2, "A": 5, "alpha": 0.5, "c": 0.4}, rel=0.01)
    assert fitted.predict({"width": 1e4, "dropout": 0}).loss[0] == pytest.approx(0.25, rel=0.01)
    with pytest.raises(bd.InputError, match="Change the guess"):
        scaling.fit(runs, scaling.expression_law("c - width", {"c": 0}), method=method)


@pytest.mark.parametrize("name", ["line", "power", "tied", "chinchilla", "coupled", "tilted"])
@pytest.mark.parametrize(("slope", "tilt", "exponent"), [(0.047, 0.02, 0.3), (0.03, 0.0, 0.4)])
def test_the_prior_mean_falls_at_the_stated_slope(name, slope, tilt, exponent):
    law = laws.built_in(name, SweepConstants(slope, tilt, exponent, balance=1))
    before, after = law.function(law.prior()[0], tables.USUAL_COMPUTE.split(1.2e20 * np.exp([-0.01, 0.01])))[0]
    assert (before - after) / 0.02 == pytest.approx(slope, rel=1e-3)
