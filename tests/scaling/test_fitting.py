import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import budgetdoe as bd
from budgetdoe import scaling
from budgetdoe.scaling import averaging, bayes, misfit, tables

BAND = ["loss", "lower", "upper"]


def test_exact_law_is_recovered_with_its_best_size_and_compute(sweep, truth):
    for method in ("bayes", "huber"):
        fitted = scaling.fit(sweep(noise=0), "chinchilla", method=method, resamples=20)
        best = fitted.optimal(1e21).iloc[0]
        assert (best.params, best.tokens) == pytest.approx((1.824e9, 9.136e10), rel=1e-3)
        assert best.params_lower <= best.params * 1.0001 and best.params <= best.params_upper * 1.0001
        needed = fitted.compute_for([truth(best), 1.2])
        assert needed.flops.tolist() == pytest.approx([1e21, np.inf], rel=0.01)


def test_intervals_cover_on_simulated_sweeps(sweep, truth, large):
    forecasts = pd.concat(scaling.fit(sweep(seed=seed)).predict(large) for seed in range(20))
    assert truth(forecasts).between(forecasts.lower, forecasts.upper).mean() >= 0.85
    assert abs(np.log(forecasts.loss / truth(forecasts))).mean() < 0.007


@pytest.mark.parametrize(
    "law",
    [
        lambda N, D: ((6.4e13 / N) ** (0.076 / 0.103) + 1.8e13 / D) ** 0.103,  # Kaplan et al.
        lambda N, D: 12 / N**0.1 + 14 / D**0.1,
        lambda N, D: 0.8 + np.hypot(2e3 / N**0.45, 1e4 / D**0.47),
    ],
    ids=["coupled without a floor", "additive without a floor", "steep"],
)
def test_laws_unlike_the_usual_are_learnt(sweep, truth, large, law):
    sweeps = (sweep(seed=seed) for seed in range(4))
    runs = (each.assign(loss=each.loss / truth(each) * law(each.params, each.tokens)) for each in sweeps)
    forecasts = pd.concat(scaling.fit(each).predict(large) for each in runs)
    actual = law(forecasts.params, forecasts.tokens)
    assert abs(np.log(forecasts.loss / actual)).mean() < 0.015
    assert actual.between(forecasts.lower, forecasts.upper).mean() >= 0.75


def test_a_forecast_in_other_units_than_the_runs_is_refused(sweep):
    runs = sweep()
    in_millions = runs.drop(columns="flops").assign(params=runs.params / 1e6, tokens=runs.tokens / 1e9)
    for table, asked in ((in_millions, {"params": 7e9, "tokens": 2e12}), (runs, {"flops": 7e9})):
        with pytest.raises(bd.InputError, match="too far from the fitted runs"):
            scaling.fit(table).predict(asked)


def test_closed_forms_equal_a_dense_gaussian_process(sweep, large, monkeypatch):
    """The line is linear in its parameters, so with Gaussian noise and one size of each part nothing is approximate."""
    monkeypatch.setattr(bayes, "size_grid", lambda *_: (np.array([[0.02, 0.01]]), 1.0))
    monkeypatch.setattr(bayes, "log_size_density", lambda *_: 0.0)
    monkeypatch.setattr(bayes, "WIDTHS", {1.0: 1.0})
    monkeypatch.setattr(bayes, "FLOORLESS", 1e-300)
    monkeypatch.setattr(bayes, "TAILS", 1e7)
    monkeypatch.setattr(averaging, "TAILS", 1e7)
    runs, law = sweep(ratios=(20, 50)), scaling.LAWS["line"]
    fitted, count, observed = scaling.fit(runs, law), len(runs), np.log(runs.loss.to_numpy())
    columns = {"flops": np.r_[runs.flops, 6 * large.params * large.tokens]}
    sites = misfit.locate(columns, np.zeros(1))
    mean, root = law.prior({"flops": runs.flops.to_numpy()}, observed)
    centre, slopes = law.function(mean, columns)
    joint = slopes @ root @ (slopes @ root).T + 0.02**2 * misfit.covariance(sites.take(np.s_[:, None]), sites)
    joint += np.diag(0.01 * sites.noise) ** 2
    old, new = np.s_[:count], np.s_[count:]
    gain = np.linalg.solve(joint[old, old], joint[old, new]).T
    expected, sd = (
        centre[new] + gain @ (observed - centre[old]),
        np.diag(joint[new, new] - gain @ joint[old, new]) ** 0.5,
    )
    assert fitted.log_evidence == pytest.approx(
        multivariate_normal(centre[old], joint[old, old]).logpdf(observed), 1e-4
    )
    band = np.log(fitted.predict(large)[BAND].to_numpy())
    assert band == pytest.approx(expected[:, None] + sd[:, None] * [0, -1.644854, 1.644854], abs=1e-5)


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(scale=st.floats(-6, 6), seed=st.integers(0, 99))
def test_neither_the_unit_nor_the_order_of_losses_matters(sweep, large, scale, seed):
    runs = sweep(seed=seed)
    other = runs.assign(loss=runs.loss * 10**scale).sample(frac=1, random_state=seed)
    expected = scaling.fit(runs).predict(large)[BAND].to_numpy()
    assert scaling.fit(other).predict(large)[BAND].to_numpy() / 10**scale == pytest.approx(expected, rel=1e-4)


def test_perplexities_get_their_own_law(sweep, truth, large):
    runs = sweep()
    fitted = scaling.fit(runs.assign(loss=np.exp(runs.loss)))
    assert fitted.law.name == "perplexity"
    assert np.log(fitted.predict(large).loss).tolist() == pytest.approx(truth(large).tolist(), rel=0.015)


def test_diverged_and_unfinished_runs_are_listed_and_change_nothing(sweep, large):
    runs, bad = sweep(), [3, 8, 12, 20, 24, 29]
    messy = runs.astype({"loss": object})
    messy.loc[bad, "loss"] = [0, None, " ", np.inf, 10.8, 1.3 * runs.loss[29]]
    messy.loc[8, "tokens"] = messy.loc[8, "flops"] = np.nan
    before = messy.copy()
    fitted = scaling.fit(messy)
    assert fitted.set_aside.status.to_dict() == dict(zip(bad, ["unfinished"] * 3 + ["diverged"] * 3, strict=True))
    assert "diverged" in str(fitted) and len(fitted.runs) == len(runs)
    clean = scaling.fit(runs.drop(bad)).predict(large)[BAND].to_numpy()
    assert fitted.predict(large)[BAND].to_numpy() == pytest.approx(clean, rel=1e-3)
    pd.testing.assert_frame_equal(messy, before)


def test_a_mild_outlier_among_the_largest_runs_is_discounted(sweep, truth, large):
    runs = sweep()
    runs.loc[29, "loss"] *= 1.07
    fitted = scaling.fit(runs)
    assert fitted.set_aside.status.to_dict() == {29: "outlier"}
    assert fitted.predict(large).loss.tolist() == pytest.approx(truth(large).tolist(), rel=0.02)


@pytest.mark.parametrize(("tokens", "rank"), [([2e10], 3), ([2e10, 8e10], 4)])
def test_too_few_token_counts_are_called_out(truth, tokens, rank):
    runs = pd.DataFrame([(size, count) for size in np.geomspace(1e8, 3e9, 6) for count in tokens])
    runs = runs.set_axis(["params", "tokens"], axis=1).assign(loss=truth)
    message = f"determine {rank} of 5 parameters, and cannot determine E, B, beta"
    with pytest.raises(bd.NotEstimable, match=message):
        scaling.fit(runs, "chinchilla", method="huber")
    assert message in scaling.fit(runs, "chinchilla").notes[0]


def test_one_token_ratio_leaves_the_balance_to_the_prior(sweep):
    assert "balance of size and data" in scaling.fit(sweep(ratios=[20])).notes[-1]
    assert scaling.fit(sweep(noise=0)).notes == ()


def test_compute_and_loss_are_enough():
    flops = np.geomspace(1e17, 1e21, 12)
    fitted = scaling.fit({"flops": flops, "loss": 1.7 + 900 / flops**0.15})
    assert fitted.predict({"flops": 1e23}).loss[0] == pytest.approx(1.7 + 900 / 1e23**0.15, rel=0.003)
    assert fitted.compute_for(2.0).flops[0] == pytest.approx(3000 ** (1 / 0.15), rel=0.05)
    with pytest.raises(bd.InputError, match="cannot split compute"):
        fitted.optimal(1e23)


def test_repeated_tokens_choose_the_data_constrained_law(sweep):
    law, runs = scaling.LAWS["data_constrained"], sweep().assign(unique_tokens=np.resize([3e8, 1e9, 1e11], 30))
    runs["loss"] = np.exp(law.function(law.prior()[0] + law.row({"R_D": -1}), tables.read(runs, law.columns))[0])
    assert scaling.fit(runs).parameters["R_D"] == pytest.approx(15 / np.e, rel=0.02)


def test_branches_of_one_trunk_share_its_luck(sweep):
    runs, rng = sweep(noise=0.001), np.random.default_rng(0)
    runs["trunk"] = np.resize(list("abcd"), len(runs))
    runs["loss"] *= np.exp(runs.trunk.map(dict(zip("abcd", 0.01 * rng.standard_normal(4), strict=True))))
    fitted = scaling.fit(runs)
    assert fitted.log_evidence > scaling.fit(runs.drop(columns="trunk")).log_evidence + 5
    known, new = (fitted.predict(runs.iloc[[-1]].assign(trunk=trunk)).iloc[0] for trunk in ("a", "z"))
    assert known.upper / known.lower < new.upper / new.lower


def test_evidence_finds_the_law_and_feels_the_prior(sweep):
    evidence = {law: scaling.fit(sweep(), law).log_evidence for law in ("line", "power", "chinchilla")}
    assert max(evidence, key=evidence.get) == "chinchilla"
    assert scaling.fit(sweep(), "chinchilla", prior_scale=100).log_evidence < evidence["chinchilla"] - 5


@pytest.mark.parametrize("method", ["bayes", "huber"])
@pytest.mark.parametrize("law", [None, scaling.expression_law("E + A/C^a", {"E": 2, "A": 900, "a": 0.15}).fix(E=1.7)])
def test_saved_fit_forecasts_the_same(sweep, large, method, law):
    runs = sweep().assign(trunk=lambda table: table.params.astype(str))
    runs.loc[4, "loss"] = np.nan
    fitted = scaling.fit(runs, law, method=method, resamples=30)
    data = json.loads(json.dumps(scaling.to_dict(fitted)))
    pd.testing.assert_frame_equal(scaling.from_dict(data).predict(large), fitted.predict(large), rtol=1e-12)
    assert str(scaling.from_dict(data)) == str(fitted)
    with pytest.raises(bd.InputError, match="model version 99"):
        scaling.from_dict(data | {"model_version": 99})
    with pytest.raises(bd.InputError, match="damaged"):
        scaling.from_dict(data | {"state": data["state"] | {"mode": [1, 2, 3, 4, 5, 6, 7], "branches": [{}]}})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda runs: runs.assign(loss=runs.loss - 3), "loss must not be negative, but row"),
        (lambda runs: runs.assign(loss=0), "no run has a positive loss"),
        (lambda runs: runs.assign(loss="low"), "loss must hold numbers, but row 0 has 'low'"),
        (lambda runs: runs.rename(columns={"loss": "Loss"}), "unknown column 'loss'. Did you mean 'Loss'"),
        (lambda runs: runs[["params", "loss"]], "unknown column 'tokens'"),
        (lambda runs: runs.assign(params=0), "params must be positive"),
        (lambda runs: runs.head(0), "0 rows"),
        (lambda runs: "runs.csv", "must be a table"),
    ],
)
def test_bad_tables_get_one_clear_error(sweep, spoil, message):
    with pytest.raises(bd.InputError, match=message):
        scaling.fit(spoil(sweep()))


def test_published_huber_fits_are_reproduced(real_data):
    published = {
        "chinchilla": (0.00101827403, [1.8172, 477.84, 2143.86, 0.34731, 0.36718]),
        "gemstones_cooldown": (0.0019640865, [*np.exp([0.72979, 5.41972, 12.51390]), 0.30027, 0.58024]),
    }
    for name, (objective, parameters) in published.items():
        fitted = scaling.fit(pd.read_csv(real_data / "runs" / f"{name}.csv"), "chinchilla", method="huber")
        assert objective * (1 - 1e-6) < fitted.objective <= objective
        assert list(fitted.parameters.values()) == pytest.approx(parameters, rel=2e-3)


def test_each_resample_is_fitted_to_its_optimum(sweep):
    runs = sweep(noise=0.004)
    bootstrap = scaling.fit(runs, method="huber", resamples=3).belief
    for counts, draw in zip(np.random.default_rng(0).multinomial(30, [1 / 30] * 30, 3), bootstrap.draws, strict=True):
        alone = scaling.fit(runs.loc[runs.index.repeat(counts)], method="huber")
        assert draw == pytest.approx(alone.belief.estimate, abs=1e-3)
