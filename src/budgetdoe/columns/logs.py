"""The columns of a log, which has many rows for each run, under the names run, step, train_loss and val_loss."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from budgetdoe.columns.names import HELD_OUT, TRAINING, how_to_name, is_named, making_way, plain_label, spelling, words
from budgetdoe.columns.progress import LEARNING_RATE
from budgetdoe.columns.reading import Reading
from budgetdoe.columns.roles import CURVES, NAMES, SIZES, VALUE, Choice, Choices, Roles
from budgetdoe.columns.values import as_loss, numbers
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array

LOG_ROLES = ("run", "step", *CURVES, "metric")
MANY_ROWS = 50  # for one model size: more than a sweep of separate runs has
FEW_ROWS = 12  # for one name: no more than a ladder of separate runs may have
_IDENTITY = "run (id|uuid)|id|seed|version"  # what tells apart runs of one name
_PART = re.compile(rf"(?P<run>.*?)(^|(?P<folder>[/\\])|[_ .-])({TRAINING}|(?P<held_out>{HELD_OUT}))", re.IGNORECASE)


def is_log(roles: Roles) -> bool:
    """Whether the rows are moments in the lives of runs, and not runs. Checkpoints of a `trunk` are meant as runs."""
    table = roles.table
    if "trunk" in table or "trunk" in roles.given or roles.given.get("run", True) is None:
        return False
    names, steps, sizes = (roles.could_be(role) for role in ("run", "step", "params"))
    if not steps or not table[[*names[:1], *sizes[:1]]].duplicated().any():
        return False
    results = [*roles.could_be("loss"), *roles.could_be("train_loss"), *roles.could_be("val_loss")]
    if sizes and table[results].isna().all(axis=None):  # a plan, or its candidates
        return False
    if "run" not in roles.given and _is_filled_plan(table, names, steps[0]):
        return False
    is_step = "step" in roles.given or any(is_named(steps[0], pattern) for pattern in NAMES["step"].strong)
    if not names:
        if is_step and sizes and table.groupby(sizes[0])[steps[0]].nunique().median() >= MANY_ROWS:
            raise _log_or_not(roles.source, sizes[0], steps[0])
        return False
    runs = table.groupby(_labels(table, names[0]))
    if (runs[steps[0]].transform("nunique") > 1).mean() <= 0.5 or (sizes and runs[sizes[0]].nunique().median() > 1):
        return False
    is_run = "run" in roles.given or is_named(names[0], r".*\brun.*")
    is_named_so = is_step and any(is_named(names[0], pattern) for pattern in NAMES["run"].strong)
    if "run" in roles.given or (is_named_so and not (sizes and runs[steps[0]].apply(_is_ladder).mean() > 0.5)):
        return True
    if is_run or is_step:
        raise _log_or_not(roles.source, names[0], steps[0])
    return False


def _is_filled_plan(table: pd.DataFrame, names: list[str], step: str) -> bool:
    """Whether the table is laid out as `plan` writes one, whose candidates may bring any names and steps with them.

    It has flops and loss under just those names, and is sorted by size. So may a log of one run a size be, but that
    has many rows for each run, or evenly spaced ones.
    """
    sizes = table[[role for role in SIZES if role in table]]
    if not names or not {"flops", "loss"} <= set(table) or not pd.MultiIndex.from_frame(sizes).is_monotonic_increasing:
        return False
    return bool(table.groupby(names[0])[step].apply(_is_logged).mean() <= 0.5)


def _is_logged(steps: pd.Series) -> bool:
    """Whether these steps are too many, or too even, for the lengths of separate runs. The last may come early."""
    gaps = np.diff(np.unique(steps.dropna())) if steps.dtype.kind in "iuf" else np.zeros(0)
    return len(gaps) >= FEW_ROWS or (len(gaps) >= 3 and np.allclose(gaps[:-1], gaps.max(), rtol=0.01))


def _is_ladder(steps: pd.Series) -> bool:
    """Whether these are a few ever longer steps, as the lengths of separate runs are. Logs are written evenly."""
    if steps.dtype.kind not in "iuf" or not 3 <= steps.nunique() <= FEW_ROWS:
        return False
    gaps = np.diff(np.unique(steps.dropna()))
    return bool(gaps[-1] >= 2 * gaps[0])


def _log_or_not(source: str, run: str, step: str) -> InputError:
    return InputError(
        f"{source} has several rows for each {run!r}, at different values of {step!r}. If they are a log, take each "
        f'run\'s final loss with {how_to_name("run", run)}, or every checkpoint with --column trunk="{run}". '
        "If they are separate runs, say --column run=none."
    )


def name_log(
    table: pd.DataFrame, given: Choices, reading: Reading, keep: Collection[str] = ()
) -> tuple[pd.DataFrame, Reading]:
    """`table` with the columns run, step and those of `CURVES` that it has, and `reading` with their origins."""
    spread, metrics = _spread(table, given, reading.source, keep)
    roles = Roles(spread, {role: name for role, name in given.items() if role != "metric"}, reading.source, keep)
    if (run := roles.find("run")) is None:
        raise roles.missing("run")
    labels = _labels(spread, run.column)

    def is_curve(choice: Choice) -> bool:
        """One value for each run is a summary, such as the mean that Hugging Face's Trainer calls train_loss."""
        return bool(labels[spread[choice.column].notna()].duplicated().any())

    curves = {role: found for role in CURVES if (found := roles.find(role, is_curve))}
    if "val_loss" in curves and "train_loss" in curves and curves["train_loss"].column == curves["val_loss"].column:
        del curves["train_loss"]
    logged = spread[[each.column for each in curves.values()]].notna().any(axis=1)
    if (step := roles.find("step", lambda choice: spread[choice.column][logged].notna().all())) is None:
        raise roles.missing("step")
    for role, column in (("run", run.column), ("step", step.column)):
        if (blank := spread[column].isna() & logged).any():
            raise InputError(
                f"{reading.source}: row {blank.argmax() + 1} under the header has no {role}. "
                "Fill it in, or remove the row."
            )
    losses = {role: as_loss(numbers(spread, each.column) * each.unit, each.column) for role, each in curves.items()}
    used = [run.column, *(each.column for each in curves.values())]
    log = spread.drop(columns=[name for name in used if name not in roles.could_be("params")])
    log = log.rename(columns=making_way(CURVES))
    log = log.assign(run=labels, step=numbers(spread, step.column, is_count=True), **losses)
    log = log[log["run"].notna() & log["step"].notna()]
    _check_spelling(log, reading.source)
    origins = {"run": run.column, "step": step.column} | {role: str(each) for role, each in curves.items()}
    ignored = [str(name) for name in (*spread.columns, *metrics) if name not in (*used, step.column, *keep)]
    return log, replace(reading, roles=origins, ignored=(*reading.ignored, *dict.fromkeys(ignored)))


def _labels(table: pd.DataFrame, run: str) -> pd.Series:
    """Each row's run. A name that several ids or seeds share is followed by its own."""
    labels = table[run]
    for other in table.columns:
        if other != run and is_named(other, _IDENTITY) and not table[other].is_unique:
            shared = table[other].groupby(labels).transform("nunique") > 1
            if shared.any():
                labels = labels.astype(str).mask(shared, labels.astype(str) + " (" + table[other].astype(str) + ")")
    return labels


def _spread(table: pd.DataFrame, given: Choices, source: str, keep: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """A table with one metric a row, as one with a column for each metric that has a role; and all the metrics."""
    value = spelling(table.columns, VALUE) or spelling(table.columns, "loss")
    metric = value and Roles(table, {role: given[role] for role in given.keys() & {"metric"}}, source).find("metric")
    if not value or not metric or (words(value) != VALUE and table[metric.column].nunique() < 2):
        return table, []
    codes, found = pd.factorize(table[metric.column])
    metrics = [str(name) if words(value) == VALUE else f"{name} loss" for name in found]
    named = Roles(pd.DataFrame(columns=metrics), {}, source)
    wanted = {name for role in (*CURVES, *SIZES, "step") for name in named.could_be(role)}
    wanted |= {name for name in metrics if is_named(name, LEARNING_RATE)}
    wanted |= {spelling(metrics, str(name).partition("*")[0]) or "" for name in (*given.values(), *keep)}
    places = [place for place, name in enumerate(metrics) if name in wanted and name not in table.columns.drop(value)]
    values = numbers(table, value)
    columns: dict[str, Array] = {metrics[place]: np.where(codes == place, values, np.nan) for place in places}
    spread = pd.concat([table.drop(columns=[metric.column, value]), pd.DataFrame(columns, table.index)], axis=1)
    return spread[np.isin(codes, places)], metrics


def join_parts(log: pd.DataFrame, reading: Reading) -> tuple[pd.DataFrame, Reading]:
    """Runs such as adam/train and adam/validation, which is how Keras writes to TensorBoard, as one run each."""
    parts = {name: match for name in log["run"].unique() if (match := _PART.fullmatch(str(name)))}
    trained = {match["run"] for match in parts.values() if not match["held_out"]}
    held_out = {name for name, match in parts.items() if match["held_out"] and match["run"] in trained}
    if not held_out or "val_loss" in log:
        return log, reading
    paired = {parts[name]["run"] for name in held_out}
    names = {name: match["run"] or "run" for name, match in parts.items() if match["folder"] or match["run"] in paired}
    is_held_out = log["run"].isin(held_out)
    losses = {"train_loss": log["train_loss"].mask(is_held_out), "val_loss": log["train_loss"].where(is_held_out)}
    roles = {**reading.roles, "val_loss": f"{reading.roles['train_loss']} of the runs named for validation"}
    return log.assign(run=log["run"].map(lambda name: names.get(name, name)), **losses), replace(reading, roles=roles)


def _check_spelling(log: pd.DataFrame, source: str) -> None:
    """Two names that are nearly the same and share no step are probably one run."""
    first: dict[str, str] = {}
    for name in log["run"].unique():
        twin = first.setdefault(plain_label(name).casefold(), name)
        if twin != name and not log["step"][log["run"] == name].isin(log["step"][log["run"] == twin]).any():
            raise InputError(f"{source} has runs {twin!r} and {name!r}. Spell them alike, or tell them apart.")
