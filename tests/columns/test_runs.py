import numpy as np
import pandas as pd
import pytest
from known_sweep import NAMES, assert_is_sweep, law, sweep, sweep_log
from pandas.testing import assert_frame_equal

from budgetdoe import InputError
from budgetdoe.columns import Reading, as_runs

SWEEP = sweep()
COUNTS = SWEEP.drop(columns="flops")
WIDTH = (SWEEP["params"] / 0.12) ** (1 / 3)


@pytest.mark.parametrize("table", [SWEEP, COUNTS], ids=["with flops", "without"])
@pytest.mark.parametrize("role", ["params", "tokens"])
@pytest.mark.parametrize("unit", [1e3, 1e6, 1e9])
def test_counts_in_another_unit_are_refused_until_it_is_stated(table, role, unit):
    scaled = table.assign(**{role: table[role] / unit})
    with pytest.raises(InputError, match=rf'as in --column {role}="{role}\*1e{np.log10(unit):.0f}"'):
        as_runs(scaled)
    runs, reading = as_runs(scaled, {role: f"{role}*{unit}"})
    assert_is_sweep(runs)
    assert f"{role} = {role} × 1e" in str(reading)


def test_one_row_in_another_unit_is_refused():
    with pytest.raises(InputError, match="a run would have 80 tokens"):
        as_runs(COUNTS.replace({"tokens": {8e10: 80}}))


def test_unusual_counts_are_believed_when_flops_confirm_them_or_the_user_does():
    tiny = SWEEP.assign(params=SWEEP["params"] / 1e3, flops=SWEEP["flops"] / 1e3)
    assert_is_sweep(as_runs(tiny)[0], tiny)
    runs, reading = as_runs(tiny.drop(columns="flops"), {"params": "params*1"})
    assert_frame_equal(as_runs(reading.attach(runs))[0], runs)


@pytest.mark.parametrize("name", ["d", "D"])
@pytest.mark.parametrize("width", [WIDTH, 16 * WIDTH], ids=["model", "feed-forward"])
def test_a_width_is_not_taken_for_tokens(name, width):
    runs, reading = as_runs(SWEEP.drop(columns="tokens").assign(**{name: width}))
    assert_is_sweep(runs)
    assert reading.ignored == (name,) and reading.derived == ("tokens",)
    with pytest.raises(InputError, match=f"tokens = {name}.*--column tokens=none"):
        as_runs(SWEEP[["params", "loss"]].assign(**{name: width}))


def test_letters_are_told_apart_by_their_values():
    table = COUNTS.set_axis(["N", "D", "L"], axis=1).assign(n=12, d=WIDTH, c=4)
    assert_is_sweep(as_runs(table)[0])


def test_hours_of_compute_are_not_flops():
    assert_is_sweep(as_runs(COUNTS.assign(compute=SWEEP["flops"] / 1e18))[0])
    with pytest.raises(InputError, match=r"flops would be 1e-18 times"):
        as_runs(SWEEP.assign(flops=SWEEP["flops"] / 1e18))


def test_a_level_of_a_trackers_name_is_no_unit():
    table = COUNTS.set_axis(["params.n_params", "params.tokens", "metrics.val_loss"], axis=1)
    runs, reading = as_runs(table.assign(**{"params.k": 2, "params.b": 8, "params.loss": "cross entropy"}))
    assert_is_sweep(runs)
    assert reading.roles["params"] == "params.n_params"


def test_every_roles_column_is_named_and_the_rest_are_listed():
    sizes = {"params_total": SWEEP["params"], "params_active": SWEEP["params"] / 4, "params_embedding": 1e6}
    reading = as_runs(COUNTS.drop(columns="params").assign(**sizes))[1]
    assert str(reading) == (
        "Read runs (a table) as 30 runs: params = params_total, tokens, flops = 6 × params × tokens, loss. "
        "Ignored: params_active, params_embedding."
    )
    assert Reading.of(reading.record()) == reading


@pytest.mark.parametrize("multiple", [0.05, 1.4, 2.5, 30])
def test_the_users_own_flops_stand_and_fill_their_blanks(multiple):
    own = SWEEP.assign(flops=multiple * SWEEP["flops"])
    runs, reading = as_runs(own.assign(flops=own["flops"].where(own.index % 3 > 0)))
    assert_is_sweep(runs, own)
    assert not reading.derived


def test_a_size_is_not_derived_while_a_column_of_another_name_holds_it():
    own = SWEEP.assign(flops=2.5 * SWEEP["flops"])
    with pytest.raises(InputError, match='--column tokens="text"'):
        as_runs(own.rename(columns={"tokens": "text"}))
    with pytest.raises(InputError, match="in step with weights × text"):
        as_runs(SWEEP.rename(columns={"tokens": "text", "params": "weights"}))
    assert_is_sweep(as_runs(SWEEP.assign(updates=SWEEP["tokens"] / 2**19).drop(columns="tokens"))[0])


@pytest.mark.parametrize("top", [1, 100])
@pytest.mark.parametrize("rows", [slice(None), [0, 7, 14, 21]], ids=["all", "four"])
def test_an_accuracy_is_refused_as_a_loss(top, rows):
    table = SWEEP.assign(loss=top * (1.2 - SWEEP["loss"] / 5)).iloc[rows]
    with pytest.raises(InputError, match=r"rises with scale.*--metric"):
        as_runs(table)
    assert "rises with scale" in as_runs(table, any_units=True)[1].warnings[0]


def test_a_perplexity_is_known_by_its_height_and_steepness_or_else_refused():
    assert as_runs(SWEEP.assign(loss=np.exp(SWEEP["loss"])))[1].is_perplexity
    low = SWEEP.assign(loss=np.exp(0.6 * SWEEP["loss"]))
    with pytest.raises(InputError, match="--law perplexity"):
        as_runs(low)
    assert_is_sweep(as_runs(low, keep=["loss"])[0], low)
    assert_is_sweep(as_runs(SWEEP.assign(ppl=np.exp(SWEEP["loss"])).drop(columns="loss"))[0])


@pytest.mark.parametrize("unit", [0.2, 1 / np.log(2), 10, 1000])
def test_a_loss_in_any_unit_is_taken_as_it_is(unit):
    runs, reading = as_runs(SWEEP.assign(loss=unit * SWEEP["loss"]))
    assert not reading.warnings and runs["loss"].tolist() == (unit * SWEEP["loss"]).tolist()


@pytest.mark.parametrize(
    ("name", "done", "others"),
    [
        ("State", "finished", ["crashed", "running", "killed", "failed"]),
        ("status", "COMPLETED", ["OUT_OF_MEMORY", "RUNNING", "CANCELLED by 12", "TIMEOUT"]),
        ("finished", True, [False] * 4),
        ("is_crashed", 0, [1] * 4),
    ],
)
def test_runs_that_did_not_finish_lose_their_half_way_losses(name, done, others):
    table = SWEEP.assign(**{name: [*others, *[done] * 26]})
    runs, reading = as_runs(table)
    assert runs["loss"].isna().tolist() == [True] * 4 + [False] * 26
    assert "4 unfinished runs" in str(reading)
    runs, reading = as_runs(table, {"state": "none"})
    assert_is_sweep(as_runs(reading.attach(runs))[0])


def test_a_status_that_cannot_be_read_is_refused_and_another_kind_of_state_is_ignored():
    with pytest.raises(InputError, match="'hmm' in column 'status'"):
        as_runs(SWEEP.assign(status=["hmm", *["ok"] * 29]))
    with pytest.raises(InputError, match="no run with a loss has finished"):
        as_runs(SWEEP.assign(State="running"))
    assert as_runs(SWEEP.assign(state="Texas"))[1].ignored == ("state",)


@pytest.mark.parametrize("shift", [0, 0.1], ids=["same settings", "others"])
def test_groups_that_differ_are_named(shift):
    parts = []
    for place, group in enumerate(["web", "code", "books"]):
        params, tokens = (SWEEP[name] * (1 + shift * place) for name in ("params", "tokens"))
        loss = law(params, tokens) * (1 + 0.03 * place)
        parts.append(pd.DataFrame({"params": params, "tokens": tokens, "loss": loss, "group": group}))
    table = pd.concat(parts).assign(
        node=["a", "b"] * 45, label=lambda rows: np.where(rows.params > 1e8, "big", "small")
    )
    (warning,) = as_runs(table)[1].warnings
    assert "pooled over 'group'" in warning and "6.0%" in warning and '--by "group"' in warning
    assert not as_runs(table, keep=["group"])[1].warnings


def test_a_log_gives_each_runs_final_loss():
    for log in (sweep_log(), sweep_log()[::-1], sweep_log().sample(frac=1, random_state=0)):
        runs, reading = as_runs(log)
        assert_is_sweep(runs.sort_values("run", key=lambda names: names.str[4:].astype(int)))
        assert (reading.layout, reading.found) == ("a log", "30 runs")


def test_a_logs_counts_are_those_of_its_last_loss_wherever_they_were_logged():
    log = sweep_log(steps=9)
    sparse = log.assign(
        params=log["params"].where(log["_step"] == 1), tokens=log["tokens"].where(log["_step"] % 4 == 0)
    )
    assert_is_sweep(as_runs(sparse)[0])


def test_rows_that_may_be_a_log_or_separate_runs_are_refused_until_the_user_says():
    table = SWEEP.assign(model=SWEEP["params"].astype(str), step=SWEEP["tokens"] / 1e6)
    with pytest.raises(InputError, match=r'--column run="model".*--column run=none'):
        as_runs(table)
    assert len(as_runs(table, {"run": "model"})[0]) == 6
    assert_is_sweep(as_runs(table, {"run": "none"})[0])
    assert as_runs(table, {"trunk": "model"})[0]["trunk"].nunique() == 6
    with pytest.raises(InputError, match="several rows for each 'params'"):
        as_runs(sweep_log(steps=60).drop(columns="run"))


@pytest.mark.parametrize(
    "extra",
    [
        {"name": SWEEP["params"].astype(str), "steps": SWEEP["tokens"] / 1e6},
        {"run": [1, 2, 3, 4, 5] * 6, "step": SWEEP["tokens"] / 1e6},
        {"Name": SWEEP.index.astype(str), "_step": 1000},
    ],
    ids=["a model's name", "a replicate's number", "a summary's step"],
)
def test_separate_runs_are_not_taken_for_a_log(extra):
    assert_is_sweep(as_runs(SWEEP.assign(**extra))[0])


def test_one_amount_in_any_unit_is_left_alone():
    table = pd.DataFrame({"n": [10, 100, 1000], "loss": [0.5, 0.3, 0.2]})
    assert_frame_equal(as_runs(table, required=["loss"])[0], table)
    assert as_runs(table.rename(columns={"n": "flops"}))[0]["flops"].tolist() == [10, 100, 1000]


def test_the_input_is_unchanged_and_a_second_pass_changes_nothing():
    table = (
        COUNTS.set_axis(["n_params", "D", "eval/loss"], axis=1).assign(State="finished", lr=0.1).set_axis(range(5, 35))
    )
    copy = table.copy()
    runs, reading = as_runs(table)
    assert_frame_equal(table, copy)
    again, second = as_runs(reading.attach(runs))
    assert_frame_equal(again, runs)
    assert second == reading and runs.index.equals(table.index)


def test_published_sweeps_and_any_four_of_their_runs_are_believed(real_data):
    for path in sorted((real_data / "runs").glob("*.csv")):
        if set(NAMES) <= set(table := pd.read_csv(path)):
            for rows in (table, *(table.sample(min(4, len(table)), random_state=seed) for seed in range(20))):
                runs, reading = as_runs(rows)
                assert_is_sweep(runs, rows)
                assert not reading.is_perplexity


def test_any_kind_of_column_may_stand_beside_the_roles():
    table = SWEEP.astype({"params": "Int64", "tokens": object, "loss": "Float64"})
    table[0] = pd.Categorical(["a", "b"] * 15)
    table[("a", 1)] = pd.Timestamp("2024-05-01")
    assert_is_sweep(as_runs(table.assign(betas=[[0.9, 0.99]] * 30).set_axis([0] * 30))[0])


@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_sweep_is_not_taken_for_a_table_of_one_amount(unit):
    table = SWEEP[["params", "loss"]].assign(seed=range(1, 31), width=WIDTH)
    assert list(as_runs(table, required=["loss"])[1].roles) == ["params", "loss"]
    with pytest.raises(InputError, match=r'--column tokens="text".*--x params'):
        as_runs(table.assign(text=SWEEP["tokens"] / unit), required=["loss"])


def test_a_loss_that_is_kept_as_it_is_is_still_found_in_a_log():
    assert_is_sweep(as_runs(sweep_log(), keep=["loss"])[0])


@pytest.mark.parametrize(("run", "step"), [("name", "global_step"), ("name", "epoch"), ("run", "step")])
def test_separate_runs_that_share_a_name_are_not_cut_to_the_longest(run, step):
    table = SWEEP.assign(**{run: SWEEP["params"].map("gpt-{:g}".format), step: SWEEP["tokens"] / 1e6})
    with pytest.raises(InputError, match="separate runs, say --column run=none"):
        as_runs(table)
    assert_is_sweep(as_runs(table, {"run": "none"})[0])
    assert len(as_runs(table.assign(loss=np.nan), required=())[0]) == len(SWEEP)  # a plan
    assert len(as_runs(table.drop(columns="loss"), required=())[0]) == len(SWEEP)  # its candidates


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("attributes.status", "FINISHED", "KILLED"),
        ("slurm_state", "COMPLETED", "TIMEOUT"),
        ("training_status", "done", "died"),
        ("sys/failed", False, True),
        ("success", True, False),
        ("Result", "finished", "failed"),
    ],
)
def test_states_are_found_under_other_tools_names(name, good, bad):
    is_bad = np.arange(len(SWEEP)) % 7 == 3
    runs, _ = as_runs(SWEEP.assign(**{name: np.where(is_bad, bad, good)}))
    assert runs["loss"].isna().tolist() == is_bad.tolist()


def test_a_planned_run_has_finished_once_its_loss_is_typed_in():
    table = SWEEP.assign(status="planned", loss=SWEEP["loss"].where(SWEEP.index > 0))
    runs, _ = as_runs(table)
    assert runs["loss"].equals(table["loss"])
    assert runs["state"].tolist() == ["running"] + ["finished"] * (len(SWEEP) - 1)


def test_few_tokens_a_parameter_are_believed_where_the_flops_and_losses_agree():
    table = SWEEP.assign(tokens=SWEEP["tokens"] / 500, flops=SWEEP["flops"] / 500)
    for loss in (np.nan, law(table["params"], table["tokens"])):  # a plan, and the same filled in
        assert as_runs(table.assign(loss=loss))[0]["tokens"].equals(table["tokens"])
    with pytest.raises(InputError, match="tokens for each parameter"):
        as_runs(table)


def test_the_size_of_a_data_set_is_not_taken_for_the_length_of_its_runs():
    table = COUNTS.drop(columns="tokens").assign(dataset_size=3e9, steps=SWEEP["tokens"] / 1e6)
    with pytest.raises(InputError, match="same 'dataset_size' differ in 'steps'"):
        as_runs(table)
    assert_is_sweep(as_runs(table.assign(dataset_size=SWEEP["tokens"]))[0])


@pytest.mark.parametrize("table", [SWEEP, COUNTS], ids=["with flops", "without"])
@pytest.mark.parametrize("unit", [1, 0.4], ids=["nats", "bits a byte"])
def test_both_counts_in_thousands_are_refused_until_the_units_are_stated(table, unit):
    scaled = table.assign(params=table["params"] / 1e3, tokens=table["tokens"] / 1e3, loss=unit * table["loss"])
    with pytest.raises(InputError, match=r'--column params="params\*1e3" --column tokens="tokens\*1e3"'):
        as_runs(scaled)
    runs, _ = as_runs(scaled, {"params": "params*1e3", "tokens": "tokens*1e3"})
    assert_is_sweep(runs, SWEEP.assign(loss=unit * SWEEP["loss"]))


@pytest.mark.parametrize("unit", [1, 0.2], ids=["usual text", "easy text"])
def test_tiny_models_are_known_by_how_steeply_their_losses_fall(unit):
    tiny = COUNTS / 1e3
    runs, _ = as_runs(tiny.assign(loss=unit * law(tiny["params"], tiny["tokens"])))
    assert runs["params"].equals(tiny["params"])


FLAT_LAWS = {
    "characters": lambda params, tokens: 1.1 + 30 / params**0.35 + 60 / tokens**0.3,
    "proteins": lambda params, tokens: 2.2 + 5 / params**0.2 + 8 / tokens**0.2,
    "images": lambda params, tokens: 2.0 + (80 / params) ** 0.24 + (1e3 / tokens) ** 0.3,
    "bits a byte": lambda params, tokens: ((8.8e13 / params) ** 0.8 + 5.4e13 / tokens) ** 0.095 / 3,
}


@pytest.mark.parametrize("flat_law", FLAT_LAWS.values(), ids=FLAT_LAWS)
def test_models_of_a_million_parameters_and_more_are_not_taken_for_thousands(flat_law):
    small = COUNTS / 20
    runs, _ = as_runs(small.assign(loss=flat_law(small["params"], small["tokens"])))
    assert runs["params"].equals(small["params"])


def test_tiny_models_that_look_like_thousands_are_offered_both_remedies():
    tiny = (COUNTS / 1e3).assign(loss=SWEEP["loss"])
    with pytest.raises(InputError, match=r'either these are tiny models or.*"params\*1" .*"params\*1e3"'):
        as_runs(tiny)
    assert as_runs(tiny, {"params": "params*1"})[0]["params"].equals(tiny["params"])


@pytest.mark.parametrize("ratios", [[5, 10, 20, 40, 80], [20, 40], [20, 40, 60]])
def test_a_filled_plan_is_no_log_whatever_names_and_steps_its_candidates_had(ratios):
    plan = pd.merge(pd.DataFrame({"params": [2e7, 1e8, 5e8]}), pd.DataFrame({"ratio": ratios}), how="cross")
    tokens = plan["params"] * plan.pop("ratio")
    plan = plan.assign(run=plan["params"].map("gpt-{:g}".format), step=tokens / 1e6, tokens=tokens)
    plan = plan.assign(flops=6 * plan["params"] * tokens, loss=law(plan["params"], tokens))
    assert_is_sweep(as_runs(plan)[0], plan)
    assert len(as_runs(plan, {"run": "run"})[0]) == 3


def test_a_log_with_the_columns_and_the_order_of_a_plan_is_known_by_its_even_steps():
    log = sweep_log().query("run in ['run-0', 'run-1', 'run-2']")
    assert_is_sweep(as_runs(log.assign(flops=6 * log["params"] * log["tokens"]))[0], SWEEP[:3])


def test_a_remark_on_one_run_is_no_group():
    table = SWEEP[["params", "tokens", "loss"]].iloc[[0, 2, 7, 9, 12, 14, 19, 21, 27]]
    assert not as_runs(table.assign(remarks=["checked", *[None] * 8]))[1].warnings


def test_a_swept_learning_rate_that_is_ignored_is_named():
    sizes = np.repeat([1e8, 2e8, 4e8, 8e8], 3)
    runs = pd.DataFrame({"params": sizes, "tokens": 20 * sizes, "loss": 2 + 400 / sizes**0.33})
    (warning,) = as_runs(runs.assign(lr=[1e-3, 2e-3, 4e-3] * 4))[1].warnings
    assert '--tune "lr"' in warning
    assert not as_runs(runs.assign(lr=[1e-3, 2e-3, 4e-3] * 4), keep=["lr"])[1].warnings
    assert not as_runs(runs.assign(lr=0.3 / sizes**0.3))[1].warnings
