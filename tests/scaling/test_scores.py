"""What will it score? The runs are simulated."""

import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe import scaling

AT = {"params": 7e9, "tokens": 1.4e11}


def accuracy(loss, middle=2.6, steepness=8, ceiling=0.85):
    return 0.25 + (ceiling - 0.25) / (1 + (loss / middle) ** steepness)


def test_scores_are_forecast_and_covered(sweep, truth):
    rng, errors, covered = np.random.default_rng(0), [], []
    for seed in range(12):
        runs, shape = sweep(seed=seed), rng.uniform([2.3, 5, 0.75], [3.0, 11, 0.95])
        runs["quiz"] = accuracy(runs.loss, *shape) + rng.normal(0, 0.007, len(runs))
        found = scaling.fit(runs, metric="quiz", chance=0.25).predict(AT).iloc[0]
        actual = accuracy(truth(AT), *shape) + rng.normal(0, 0.007)
        errors.append(abs(found.quiz - actual))
        covered.append(found.lower < actual < found.upper)
    assert np.mean(errors) < 0.02 and sum(covered) >= 10


def test_the_uncertainty_of_the_loss_is_carried_along(sweep):
    fitted = scaling.fit(sweep().assign(quiz=lambda runs: accuracy(runs.loss)), metric="quiz", chance=0.25)
    found = fitted.predict({"params": 1e11, "tokens": 1e9}).iloc[0]  # an odd run, whose loss is among the known ones
    assert found.upper - found.lower == pytest.approx(accuracy(found.loss_lower) - accuracy(found.loss_upper), abs=0.02)


def test_without_a_loss_a_usual_law_stands_in(sweep, truth, reloaded):
    runs = sweep().assign(quiz=lambda runs: 100 * accuracy(runs.loss)).drop(columns="loss")
    fitted = scaling.fit(runs, metric="quiz", chance=25)
    found = fitted.predict(AT)
    assert found.lower[0] < 100 * accuracy(truth(AT)) < found.upper[0] < found.lower[0] + 20 and fitted.loss is None
    pd.testing.assert_frame_equal(reloaded(fitted).predict(AT), found)


def test_several_scores_and_losses_in_one_call(sweep, reloaded):
    runs = sweep().assign(code=lambda runs: runs.loss**0.9 / 2, quiz=lambda runs: accuracy(runs.loss))
    runs = runs.assign(cloze=accuracy(runs.loss, 3) - 0.25)
    runs.loc[3, ["loss", "quiz"]] = np.inf, np.nan
    fitted = scaling.fit(runs, metric=["quiz", "cloze"], chance={"quiz": 0.25, "cloze": 0}, losses=["code"])
    found = fitted.predict(AT)
    assert found.quiz_lower[0] == scaling.fit(runs, metric="quiz", chance=0.25).predict(AT).lower[0]
    assert found.code_upper[0] == scaling.fit(runs.assign(loss=runs.code)).predict(AT).upper[0]
    pd.testing.assert_frame_equal(reloaded(fitted).predict(AT), found)


def test_recipes_may_differ_in_what_a_loss_is_worth(sweep, truth):
    middles = {"A": 2.5, "B": 3.0}
    runs = pd.concat(
        sweep(seed=seed).assign(recipe=label, quiz=lambda runs, label=label: accuracy(runs.loss, middles[label]))
        for seed, label in enumerate(middles)
    )
    fitted = scaling.fit(runs, by="recipe", metric="quiz", chance=0.25)
    actual = [accuracy(truth(AT), middle) for middle in middles.values()]
    assert fitted.predict(AT).quiz.tolist() == pytest.approx(actual, abs=0.025)
    assert fitted.draws(AT)["quiz"].mean(axis=0) == pytest.approx(actual, abs=0.025)


def test_runs_that_are_still_at_chance_say_so(sweep):
    runs = sweep().assign(hard=np.random.default_rng(0).normal(0.25, 0.007, 30))
    fitted = scaling.fit(runs, metric="hard", chance=0.25)
    far = fitted.predict({"flops": 1e25}).iloc[0]
    assert "hard is still at chance" in fitted.notes[0] and far.lower < 0.27 and far.upper > 0.9
    assert not scaling.fit(runs.assign(hard=accuracy(runs.loss)), metric="hard", chance=0.25).scores["hard"].notes


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (40.0, {"chance": 0.25}, "must lie between 0 and 1, but row 0 has 40"),
        (-0.1, {"chance": 0.25}, "must lie between 0 and 1"),
        (np.nan, {"chance": 0.25}, "no finished run has a quiz"),
        (0.5, {"chance": 25}, "far below the chance"),
        (np.linspace(0.7, 0.4, 30), {"chance": 0.25}, "quiz falls as the runs grow"),
        (0.5, {}, "metric and chance go together"),
        (0.5, {"chance": 1}, "must be below 1"),
        (0.5, {"chance": [0.2, 0.3]}, "one for each of quiz"),
    ],
)
def test_bad_scores_are_named(sweep, scores, options, message):
    with pytest.raises(bd.InputError, match=message):
        scaling.fit(sweep().assign(quiz=scores), metric="quiz", **options)
