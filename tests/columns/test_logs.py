import numpy as np
import pandas as pd
import pytest

from budgetdoe import InputError, selection
from budgetdoe.columns import as_curves


def run(name, steps, losses, **others):
    return pd.DataFrame({"run": name, "step": list(steps), "loss": losses, **others})


def standings(log, **options):
    table = selection.rank_runs(log, **options).table
    return list(zip(table["run"], table["status"], strict=True))


def falling(floor, steps):
    return floor + 10 / np.array(steps)


FIRST, AGAIN = range(10, 101, 10), [70, 80]
RIVAL = run("rival", FIRST, falling(2, FIRST))


@pytest.mark.parametrize("blown", [9.0, np.inf, np.nan])
@pytest.mark.parametrize("again", [AGAIN, [60, *AGAIN]])
def test_a_resumed_run_is_ranked_without_its_abandoned_steps(blown, again):
    before = np.where(np.array(FIRST) > 60, blown, falling(1, FIRST))
    log = pd.concat([run("resumed", FIRST, before), RIVAL, run("resumed", again, falling(1, again))])
    for rows in (log, log[::-1]):
        curves, reading = as_curves(rows)
        assert curves.query("run == 'resumed'")["step"].unique().tolist() == list(range(10, 81, 10))
        assert standings(rows) == [("resumed", "ranked"), ("rival", "ranked")]
        assert "1 resumed run" in str(reading)


def test_an_abandoned_validation_loss_goes_before_it_is_logged_again():
    steps = [*FIRST, 70]
    log = run("a", steps, falling(1, steps), val_loss=[3 if step % 40 == 0 else np.nan for step in steps])
    assert as_curves(log)[0].dropna()["step"].tolist() == [40]


def test_the_clock_orders_a_log_that_was_sorted_by_step():
    steps = [*FIRST, 65, 75]
    log = run("a", steps, falling(1, steps), timestamp=1.7e9 + np.arange(len(steps))).sort_values("step")
    assert as_curves(log)[0]["step"].tolist() == [10, 20, 30, 40, 50, 60, 65, 75]


def test_rows_in_any_other_order_lose_nothing():
    log = run("a", range(1, 101), falling(1, range(1, 101)))
    as_text = log.sort_values("step", key=lambda steps: steps.astype(str))
    for rows in (as_text, pd.concat([log[50:], log[:50]]), log.sample(frac=1, random_state=0), pd.concat([log, log])):
        assert as_curves(rows)[0]["step"].nunique() == 100


def test_seeds_under_one_name_are_told_apart_or_refused():
    seeds = pd.concat([run("a", FIRST, falling(seed, FIRST), seed=seed) for seed in (1, 2)])
    assert standings(seeds) == [("a (1)", "ranked"), ("a (2)", "ranked")]
    for rows in (seeds, seeds[:-3], seeds.sort_values("step")):
        with pytest.raises(InputError, match="several losses at each step"):
            as_curves(rows.drop(columns="seed"))


@pytest.mark.parametrize(
    ("others", "status"),
    [({}, "diverged"), ({"lr": 0.1}, "diverged"), ({"test_accuracy": [np.nan] * 9 + [0.9]}, "ranked")],
)
def test_a_closing_row_without_a_loss_is_nan_unless_it_holds_something_new(others, status):
    log = pd.concat([run("a", FIRST, [*falling(1, FIRST[:-1]), np.nan], **others), RIVAL.assign(lr=0.1)])
    assert dict(standings(log))["a"] == status


def test_a_closing_mean_is_not_the_curve():
    def trainer(name, losses):
        return pd.concat(
            [run(name, FIRST, losses), pd.DataFrame({"run": [name], "step": 100, "train_loss": losses.mean()})]
        )

    log = pd.concat([trainer("slow start", 1 + 90 / np.array(FIRST)), trainer("flat", np.linspace(2.5, 2.4, 10))])
    assert standings(log) == [("slow start", "ranked"), ("flat", "ranked")]


@pytest.mark.parametrize("joint", ["/", "_", "\\"])
def test_the_training_and_validation_halves_of_a_run_are_one_run(joint):
    floors = {"adam/train": 1, "adam/validation": 3, "sgd/train": 2, "sgd/validation": 2.5}
    log = pd.concat(run(name.replace("/", joint), FIRST, falling(floor, FIRST)) for name, floor in floors.items())
    log = log.rename(columns={"loss": "value"}).assign(tag="epoch_loss")
    table = selection.rank_runs(pd.concat([log, log.assign(tag="epoch_accuracy", value=0.5)])).table
    assert table[["run", "validation", "last"]].to_numpy().tolist() == [["sgd", 2.6, 2.1], ["adam", 3.1, 1.1]]


def test_accuracies_under_the_name_of_a_loss_are_refused():
    with pytest.raises(InputError, match="as an accuracy does"):
        as_curves(pd.concat(run(name, FIRST, top - 5 / np.array(FIRST)) for name, top in (("a", 0.9), ("b", 0.8))))


def test_minus_one_after_a_crash_is_not_the_best_loss():
    log = pd.DataFrame({"run": "a", "step": [1, 2, 3, 4, 5], "loss": [3.0, 2.5, 2.2, -1, -1]})
    assert as_curves(log)[0]["train_loss"].tolist() == [3.0, 2.5, 2.2]
    assert len(as_curves(log.assign(loss=[0.5, -0.5, -0.9, -1, -1]))[0]) == 5
