import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import budgetdoe as bd
from budgetdoe import scaling
from budgetdoe.scaling import inference, mixture, tables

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
    forecasts = pd.concat(scaling.fit(sweep(seed=seed)).predict(large) for seed in range(10))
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
    with pytest.raises(bd.InputError, match="Give every count in full"):
        scaling.fit(in_millions)
    with pytest.raises(bd.InputError, match="too far from the fitted runs"):
        scaling.fit(runs).predict({"flops": 7e9})


def test_closed_forms_equal_a_dense_gaussian_process(sweep, large, monkeypatch):
    """The line is linear in its parameters, so with Gaussian noise and one size of each part nothing is approximate."""
    for name, value in {"NOISE_STEPS": np.zeros(1), "RATIO_STEPS": np.zeros(1), "TAILS": 1e7}.items():
        monkeypatch.setattr(inference, name, value)
    monkeypatch.setattr(mixture, "NOISE_WIDENING", 1.0)
    runs, law = sweep(ratios=(20, 50)), scaling.LAWS["line"]
    law = replace(law, families=law.families[:1], misfit=replace(law.misfit, size=0.02, noise=0.01, small=0))
    fitted, observed = scaling.fit(runs, law), np.log(runs.loss.to_numpy())
    columns, misfit = {"flops": np.r_[runs.flops, 6 * large.params * large.tokens]}, fitted.law.misfit
    sites, old, new = misfit.sites(columns), np.s_[: len(runs)], np.s_[len(runs) :]
    mean, root = law.prior({"flops": runs.flops.to_numpy()}, observed)
    centre, slopes = law.function(mean, columns)
    noise = 0.01**2 * np.eye(len(centre))

    def given_the_runs(joint):
        gain = np.linalg.solve((joint + noise)[old, old], joint[old, new]).T
        return gain, joint[new, new] - gain @ joint[old, new]

    joint = slopes @ root @ (slopes @ root).T + 0.02**2 * misfit.covariance(sites.column, sites)
    gain, covariance = given_the_runs(joint)
    covariance += given_the_runs(misfit.drift**2 * misfit.drift_covariance(sites.column, sites))[1] + noise[new, new]
    expected = centre[new] + gain @ (observed - centre[old])
    evidence = multivariate_normal(centre[old], (joint + noise)[old, old]).logpdf(observed)
    assert fitted.log_evidence == pytest.approx(evidence, 1e-3)
    band = expected[:, None] + np.diag(covariance)[:, None] ** 0.5 * [0, -1.644854, 1.644854]
    assert np.log(fitted.predict(large)[BAND].to_numpy()) == pytest.approx(band, abs=1e-4)
    at = tables.take(columns, new)
    assert fitted.posterior.expected(at) == pytest.approx(expected, abs=1e-4)
    draws = fitted.posterior.draws(at, 20_000, 0, smooth=False)
    assert np.cov(draws.T) == pytest.approx(covariance, rel=0.05)
    assert draws.mean(axis=0) == pytest.approx(expected, abs=1e-3)


def test_uncertainty_grows_with_reach_however_many_small_runs_there_are(sweep):
    widths = []
    for count in (6, 60):
        forecast = scaling.fit(sweep(sizes=np.geomspace(3e7, 1e9, count))).predict({"flops": [1e21, 1e22, 1e24]})
        widths.append(np.log(forecast.upper / forecast.lower).to_numpy() / 2)
    assert (np.diff(widths) > 0.004).all() and (widths[1] > 0.6 * widths[0]).all() and widths[1][-1] > 0.03


def test_a_loss_that_keeps_falling_is_not_forecast_too_high(sweep, truth, large):
    def falling(runs):
        return (1.9 + np.hypot(120 / runs.params**0.28, 300 / runs.tokens**0.28)) / (runs.params * runs.tokens) ** 0.02

    runs = sweep()
    fitted = scaling.fit(runs.assign(loss=runs.loss / truth(runs) * falling(runs)))
    assert fitted.predict(large).loss.tolist() == pytest.approx(falling(large).tolist(), rel=0.02)


def test_runs_on_which_the_law_fails_widen_the_intervals(sweep, large):
    runs = sweep(sizes=np.geomspace(1e8, 3e9, 10))
    bent = runs.assign(loss=runs.loss * np.exp(0.04 * np.sin(1.2 * np.log(runs.flops))))
    calm, rough = (scaling.fit(each) for each in (runs, bent))
    narrow, wide = (each.predict(large).eval("log(upper / lower)") for each in (calm, rough))
    assert (wide > 3 * narrow).all() and "stray from the law" in rough.notes[0]


def test_replicates_that_agree_are_evidence(sweep, truth):
    runs = sweep()
    odd = runs.loc[[22] * 3].assign(loss=1.25 * runs.loss[22] * np.array([0.999, 1, 1.002]))
    fitted = scaling.fit(pd.concat([runs.drop(22), odd]))
    there, elsewhere = (fitted.predict(runs.loc[[row]]).iloc[0] for row in (22, 29))
    assert fitted.set_aside.empty and there.lower < odd.loss.mean() < there.upper < 1.02 * there.lower
    assert elsewhere.loss == pytest.approx(truth(elsewhere), rel=0.005)


def test_a_row_listed_twice_is_one_run(sweep, large):
    runs = sweep()
    pd.testing.assert_frame_equal(scaling.fit(pd.concat([runs] * 3)).predict(large), scaling.fit(runs).predict(large))


def test_real_runs_with_repeated_tokens(real_data):
    fitted = scaling.fit(pd.read_csv(real_data / "runs" / "muennighoff_all.csv"))
    replicates = fitted.runs.query("params == 2.81e9 and epochs == 44")
    forecast = fitted.predict(replicates.head(1)).iloc[0]
    assert set(replicates.status) == {"used"} and replicates.loss.between(forecast.lower, forecast.upper).all()
    best = fitted.predict({"flops": 1e22, "unique_tokens": 1e9}).iloc[0]
    assert 3e8 < best.params < 1.2e9 and best.loss == pytest.approx(3.0, abs=0.06)


@pytest.mark.parametrize("multiple", [lambda params: 15, lambda params: 7 + 3 * (1e8 / params) ** 0.3])
def test_the_users_own_flops_carry_through(sweep, multiple):
    runs = sweep().assign(flops=lambda runs: multiple(runs.params) * runs.params * runs.tokens)
    fitted = scaling.fit(runs)
    planned = scaling.plan(1e20, 1e21, completed=runs, params_range=(3e7, 1e9))
    asked = fitted.predict({"params": 4e8, "tokens": 1e10})
    for found in (fitted.optimal(1e20), fitted.predict({"flops": 1e20}), asked, planned.sheet):
        assert found.flops.tolist() == pytest.approx(
            (multiple(found.params) * found.params * found.tokens).tolist(), 0.01
        )


@pytest.mark.parametrize("method", ["bayes", "huber"])
def test_no_best_size_exists_if_size_does_not_matter(sweep, method):
    runs = sweep().assign(loss=lambda runs: (1.8 + 2144 / runs.tokens**0.367) * np.exp(0.003 * np.cos(runs.index**2)))
    with pytest.raises(bd.NotEstimable, match="no best size exists"):
        scaling.fit(runs, method=method, resamples=20).optimal(1e21)


def test_the_reading_of_the_table_is_kept(sweep):
    runs = sweep().drop(columns="flops").rename(columns={"tokens": "text"}).eval("text = text / 1e9")
    fitted = scaling.fit(runs, columns={"tokens": "text*1e9"})
    again = scaling.from_dict(json.loads(json.dumps(scaling.to_dict(fitted))))
    assert again.reading == fitted.reading and "text" in again.reading.roles["tokens"]
    assert again.parameters == pytest.approx(scaling.fit(sweep()).parameters, rel=1e-4)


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
    assert (message if rank == 4 else "do not vary separately") in scaling.fit(runs, "chinchilla").notes[0]


def test_one_token_ratio_leaves_the_balance_to_the_prior(sweep):
    params = np.array([2e7, 5e7, 1e8, 2e8, 5e8, 1e9])
    line, left = scaling.fit(
        {"params": params, "tokens": 20 * params, "loss": 3.4e7 / params + (2e7 / params) ** 0.3}
    ).notes
    assert "Every run has about 20 tokens a parameter, so the runs cannot say" in line and "balance of size" in left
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
    runs, rng = sweep(sizes=np.geomspace(5e8, 1e10, 6), noise=0.001), np.random.default_rng(0)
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
        scaling.from_dict(data | {"runs": {"loss": [1, 2]}})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda runs: runs.assign(loss=runs.loss - 3), "loss must not be negative, but row"),
        (lambda runs: runs.assign(loss=0), "no run has a positive loss"),
        (lambda runs: runs.assign(loss="low"), "holds 'low' in row 1"),
        (lambda runs: runs.drop(columns="loss"), "no loss column"),
        (lambda runs: runs[["loss"]].assign(a=runs.params, b=runs.tokens), "could be any of a, b. Name it with x"),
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
    bootstrap = scaling.fit(runs, method="huber", resamples=3).posterior
    for counts, draw in zip(
        np.random.default_rng(0).multinomial(30, [1 / 30] * 30, 3), bootstrap.resampled, strict=True
    ):
        alone = scaling.fit(runs.loc[runs.index.repeat(counts)], method="huber")
        assert draw == pytest.approx(alone.posterior.estimate, abs=1e-3)


def test_tempering_weighs_the_priors_by_a_power_of_their_evidence(sweep):
    law, runs = scaling.LAWS["tilted"], sweep(ratios=(10, 40))
    chances = np.array([family.chance for family in law.families])
    fits = [scaling.fit(runs, replace(law, tempering=power)) for power in (0.0, 0.5, 1.0)]
    parts = [fitted.posterior.components for fitted in fits]
    none, half, whole = (np.bincount(each.prior, each.weight, len(chances)) for each in parts)
    assert none == pytest.approx(chances / chances.sum(), abs=0.01)
    assert half == pytest.approx(np.sqrt(none * whole) / np.sqrt(none * whole).sum(), abs=0.06)
    assert fits[0].log_evidence == pytest.approx(fits[2].log_evidence, abs=0.2)
