import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from budgetdoe import InputError, selection


def curves(train, validation=None):
    rows = [(run, step, loss) for run, losses in train.items() for step, loss in enumerate(losses, 1)]
    table = pd.DataFrame(rows, columns=["run", "step", "train_loss"])
    return table.assign(val_loss=np.concatenate(list(validation.values()))) if validation else table


def falling(floor, length=10):
    return floor + 1 / np.arange(1, length + 1)


def by_run(ranking, name):
    return dict(zip(ranking.table["run"], ranking.table[name], strict=True))


def test_scores_are_the_plain_sums():
    row = selection.rank_runs(curves({"a": [4, 2, 1]}, {"a": [5, 4, 3]}), decay=0.5).table.iloc[0]
    assert row[["sum", "last", "discounted", "validation"]].tolist() == [7, 1, 3, 3]


@pytest.mark.parametrize("score", ["sum", "last", "discounted"])
def test_short_sparse_gappy_and_late_logs_gain_nothing(score):
    table = curves({"good": falling(1, 20), "short": falling(2, 8), "sparse": falling(3, 20), "late": falling(4, 20)})
    table = table.query("(run != 'sparse' or step % 4 == 0) and (run != 'late' or step > 5)").copy()
    table.loc[(table["run"] == "good") & (table["step"] == 7), "train_loss"] = np.nan
    ranking = selection.rank_runs(table.sample(frac=1, random_state=0), score=score)
    assert ranking.step == 8
    assert ranking.table["run"].tolist() == ["good", "short", "sparse", "late"]


def test_diverged_runs_stop_and_a_run_that_has_barely_begun_holds_nobody_back():
    train = {"nan": [0.1, 0.1, np.nan], "inf": [0.1, np.inf], "new": [0.1], "a": falling(1, 30), "b": falling(2, 30)}
    ranking = selection.rank_runs(curves(train), keep=1, horizon=50)
    assert (ranking.step, ranking.spent) == (30, 20)
    assert by_run(ranking, "action") == {"a": "continue", "b": "stop", "new": "undecided", "nan": "stop", "inf": "stop"}


@given(st.lists(st.integers(5, 20), min_size=2, max_size=8), st.integers(0, 80))
def test_the_budget_goes_to_the_best_runs_and_is_never_overspent(lengths, budget):
    table = curves({run: falling(run, length) for run, length in enumerate([*lengths, 5])})
    ranking = selection.rank_runs(table, budget=budget, horizon=20)
    waiting = ranking.table.query("steps < 20")
    affordable = (20 - waiting["steps"]).cumsum() <= budget
    assert waiting["run"].is_monotonic_increasing
    assert (waiting["action"] == np.where(affordable, "continue", "stop")).all()
    assert ranking.spent == (20 - waiting["steps"])[affordable].sum() <= budget
    assert (ranking.table.query("steps == 20")["action"] == "finished").all()


@pytest.mark.parametrize("score", [None, "sum", "last", "discounted"])
def test_a_score_that_is_asked_for_is_kept_with_a_note_if_validation_contradicts_it(score):
    table = curves({run: falling(run) for run in range(6)}, {run: falling(9 - run) for run in range(6)})
    ranking = selection.rank_runs(table, score=score, budget=20, horizon=20)
    assert ranking.score == (score or "validation")
    assert ranking.table.query("action == 'continue'")["run"].tolist() == ([0, 1] if score else [5, 4])
    assert any("contradicts" in note for note in ranking.notes) == bool(score)


def test_validation_is_read_at_one_step_and_ignored_when_stale():
    table = curves({"a": falling(1), "b": falling(1.01)}).assign(val_loss=lambda rows: rows["train_loss"])
    assert (
        selection.rank_runs(table.assign(val_loss=np.where(table["step"] == 1, -table["val_loss"], np.nan))).score
        == "last"
    )
    table.loc[(table["run"] == "a") & (table["step"] > 6), "val_loss"] = np.nan
    assert_allclose(selection.rank_runs(table).table["validation"], [1 + 1 / 6, 1.01 + 1 / 6])


def test_a_training_score_stands_where_validation_agrees():
    losses = {run: falling(run) for run in range(6)}
    assert selection.rank_runs(curves(losses, losses), score="sum").score == "sum"


def test_backtest_by_hand_with_a_late_bloomer_and_a_run_that_diverges():
    train = {run: [run] * 10 for run in range(1, 5)} | {5: [5] * 9 + [0.25], 6: [0] * 6 + [np.nan]}
    row = selection.backtest_ranking(curves(train), fractions=[0.2], share=1 / 3).iloc[0]
    assert row[["step", "kept", "regret"]].tolist() == [2, 2, 0.75]
    assert_allclose([row["spearman"], row["saved"]], [0, 32 / 56], atol=1e-12)
    ranking = selection.rank_runs(curves(train), at=2, budget=16)
    assert "only 0.00" in str(ranking) and "replays" in str(ranking) and ranking.spent == 16


def test_the_last_of_a_restarted_step_counts_but_merged_seeds_are_refused():
    table = curves({"a": [9, 9, 9, 9], "b": [5, 5, 5, 5]})
    assert selection.rank_runs(pd.concat([table, table[3:4].assign(train_loss=1)])).table["run"][0] == "a"
    with pytest.raises(InputError, match="several losses at each step"):
        selection.rank_runs(table.assign(run="a"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": 5}, "--horizon"),
        ({"budget": -1, "horizon": 20}, "budget"),
        ({"at": 11}, "no run has reached"),
        ({"at": 0.5}, "later step"),
        ({"score": "validation"}, "no run has logged"),
        ({"score": "summ"}, "Did you mean"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        selection.rank_runs(curves({"a": falling(1), "b": falling(2)}), **options)


@pytest.mark.parametrize(
    ("name", "runs", "outcome", "expected"),
    [
        ("nasbench_nlp_wt2", "status == 'OK'", "final_test_loss", [86, 90, 91, 91, 94, 96, 93, 96, 99]),
        ("deepobs_cifar10_3c3d", "final_test_acc > 0.15", "-final_test_acc", [60, 66, 66, 70, 80, 80, 78, 89, 88]),
        (
            "deepobs_fmnist_2c2d",
            "final_test_acc > 0.15",
            "final_test_loss",
            [-56, -53, -18, -53, -47, 62, -48, -36, 90],
        ),
    ],
)
def test_rank_correlations_on_real_curves(real_data, name, runs, outcome, expected):
    finals = pd.read_csv(real_data / "curves" / f"{name}_finals.csv", index_col="run").query(runs)
    table = selection.backtest_ranking(pd.read_csv(real_data / "curves" / f"{name}_curves.csv"), finals.eval(outcome))
    assert_allclose(100 * table.query("score != 'discounted'")["spearman"], expected, atol=0.5)


def test_real_overfitting_is_caught(real_data):
    table = pd.read_csv(real_data / "curves" / "deepobs_fmnist_2c2d_curves.csv")
    assert "contradicts" in str(selection.rank_runs(table, score="sum", at=50, budget=500))
    assert ["Train further" in str(selection.rank_runs(table, at=step)) for step in (10, 50)] == [True, False]


@pytest.mark.parametrize("score", ["sum", "discounted"])
@pytest.mark.parametrize("blanks", [[0], [10], [20], [20, 21, 22], [0, 10], [14]])
def test_a_blank_loss_lowers_no_sum_and_leaves_the_other_runs_alone(score, blanks):
    table = curves({"a": falling(0.1), "b": falling(0.2), "c": falling(0.3)})
    clean = by_run(selection.rank_runs(table), score)
    table.loc[blanks, "train_loss"] = np.nan
    for run, value in by_run(selection.rank_runs(table), score).items():
        most = 0.21 if run in set(table["run"][blanks]) else 1e-12
        assert -1e-12 <= value - clean[run] <= most
