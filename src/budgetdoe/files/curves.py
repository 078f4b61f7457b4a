"""Learning curves from long or wide logs, under the names run, step, train_loss and val_loss."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.files.cells import cell_number
from budgetdoe.files.disk import FilePath
from budgetdoe.files.names import LOSS, as_loss, missing, only, spelling, words
from budgetdoe.files.tables import as_table, named_cells, numbers
from budgetdoe.inputs import Array, unknown
from budgetdoe.selection.curves import LOSSES

_TRAIN, _HELD_OUT = "train(ing)?", "(validation|valid|val|eval|dev)"

# For each column, patterns over a name's words, tried in turn until one matches.
ALIASES = {
    "run": ["run", "run (name|id)|name", "(trial|experiment|model|config|job|arch|architecture)( name| id)?", "id"],
    "step": ["step", "(train |trainer )?(global ?)?steps?", "iters?|iterations?", "(train )?epochs?", "tokens|batch"],
    "train_loss": [f"{_TRAIN} ?loss|loss {_TRAIN}", "loss", f"{_TRAIN} (.* )?{LOSS}( .*)?", f"(batch |lm )?{LOSS}"],
    "val_loss": [f"{_HELD_OUT} ?loss|loss {_HELD_OUT}", f"(.* )?{_HELD_OUT} (.* )?{LOSS}( .*)?", f"test ?{LOSS}"],
    "metric": ["metric( name)?|key|tag|split|phase"],
}
_PART = rf"({_TRAIN}|{_HELD_OUT}|test)"
_METRIC = re.compile(rf"(?<![a-z\d])({_PART}([\W_]?{LOSS})?|{LOSS}([\W_]{_PART})?)(?![a-z\d])", re.IGNORECASE)
_AXIS = "|".join([*ALIASES["step"], "(wall |relative |run)?time(stamp)?|lr|learning rate|column 1|unnamed 0|index"])


def read_curves(path: FilePath, columns: Mapping[str, str] | None = None) -> pd.DataFrame:
    """A long table of `run`, `step`, and `train_loss`, `val_loss` or both, for `selection.rank_runs`.

    A long log has a column that names the run. A wide log has a column for each run, or for each run and metric, or
    else for each step. `columns` gives the file's own column or metric for any name in `ALIASES`; the rest are found
    by their usual names. Perplexity becomes loss.
    """
    for name in (columns or {}).keys() - ALIASES.keys():
        raise unknown("name for a column", name, ALIASES)
    log = _Log(path, named_cells(path), columns or {})
    run, step = log.find("run", log.cells.columns), log.find("step", log.cells.columns)
    table = as_table(log.cells, path, labels=[run] if run else [])  # runs 1.1 and 1.10 differ, and 7B is a name
    if run and table[run].isna().any():
        raise log.blank(table, run)
    if step is None:
        return log.by_step(table, run)
    if table[step].isna().any():
        raise log.blank(table, step)
    table = table.drop(columns=step).set_axis(pd.Index(numbers(table, step, is_count=True), name="step"))
    return log.long(table, run) if run else log.by_run(table)


@dataclass(frozen=True)
class _Log:
    """One file's cells as written, and the names that the user gave for its columns."""

    path: FilePath
    cells: pd.DataFrame
    columns: Mapping[str, str]

    def long(self, table: pd.DataFrame, run: str) -> pd.DataFrame:
        """A row for each run and step, or for each run, step and metric."""
        self.check_spelling(table[run])
        metric = self.find("metric", table.columns)
        value = spelling(table.columns, "value") or spelling(table.columns, "loss")
        if metric and value and table[metric].nunique() > 1:
            names = table[metric].astype(str) + ("" if words(value) == "value" else " loss")
            found, values = self.losses(names.dropna().unique()), numbers(table, value)
            losses = {name: as_loss(np.where(names == old, values, np.nan), old) for name, old in found.items()}
            return _tidy(pd.DataFrame({"run": table[run], **losses})[names.isin(found.values())], spare=0)
        found = self.losses(table.columns)
        losses = {name: as_loss(numbers(table, old), old) for name, old in found.items()}
        others = table.drop(columns=[run, *found.values()])
        return _tidy(pd.DataFrame({"run": table[run], **losses}), spare=int(others.shape[1] > 0))

    def by_run(self, table: pd.DataFrame) -> pd.DataFrame:
        """A column for each run, or for each run and metric."""
        beside = rf"{_AXIS}|.*\b{LOSS} (min|max)"
        names = [old for old in table if not re.fullmatch(beside, words(old)) and _has_numbers(table[old])]
        series = _run_and_metric(names)
        if not series or not all(run for run, _ in series.values()):
            raise missing(table.columns, "run", self.path)
        found = self.losses(list(dict.fromkeys(metric for _, metric in series.values())))
        kinds = set(found.values())
        losses = {old: as_loss(numbers(table, old), metric) for old, (_, metric) in series.items() if metric in kinds}
        failed = self.ending_in_nan() if any(np.isnan(values[-1]) for values in losses.values()) else ()
        values = np.array(list(losses.values()))
        values[np.isnan(values) & np.isin(list(losses), failed)[:, None]] = np.inf
        places, rows = np.nonzero(~np.isnan(values))
        runs, metrics = np.array([series[old] for old in losses]).T
        logged = values[places, rows]
        long = {name: np.where((metrics == metric)[places], logged, np.nan) for name, metric in found.items()}
        return _tidy(pd.DataFrame({"run": pd.array(runs, "str")[places], **long}, table.index[rows]), spare=0)

    def by_step(self, table: pd.DataFrame, run: str | None) -> pd.DataFrame:
        """A row for each run, and columns such as 1, 2, 3 or epoch_1, epoch_2, epoch_3."""
        numbered = {old: re.fullmatch(rf"(epoch|step|iter|{LOSS})? ?(?P<step>\d+)", words(old)) for old in table}
        steps = {old: float(match["step"]) for old, match in numbered.items() if match}
        if run is None or len(steps) < 2:
            raise missing(table.columns, "step", self.path)
        losses = [as_loss(numbers(table, old), old) for old in steps]
        wide = pd.DataFrame(losses, pd.Index(steps.values(), name="step"), table[run])
        return _tidy(wide.melt(var_name="run", value_name="train_loss", ignore_index=False).dropna(), spare=0)

    def check_spelling(self, runs: pd.Series) -> None:
        """Two names that are nearly the same and share no step are probably one run."""
        first: dict[str, str] = {}
        for name in runs.unique():
            twin = first.setdefault(unicodedata.normalize("NFKC", str(name)).casefold().rstrip("."), name)
            if twin != name and runs.index[runs == name].intersection(runs.index[runs == twin]).empty:
                raise InputError(f"{self.path} has runs {twin!r} and {name!r}. Spell them alike, or tell them apart.")

    def ending_in_nan(self) -> list[str]:
        """The columns whose numbers give way to the word NaN. Blanks there only mean that the run is shorter."""
        found = []
        for name, cells in self.cells.select_dtypes(exclude="number").items():
            text = cells.dropna().astype(str).str.strip().str.lower()
            failed = text[text != ""].isin(["nan", "-nan"])
            if failed.any() and failed.is_monotonic_increasing:
                found.append(name)
        return found

    def find(self, name: str, known: Collection[str]) -> str | None:
        """Which of the `known` columns or metrics is `name`."""
        if name in self.columns:
            if (chosen := spelling(known, self.columns[name])) is None:
                raise unknown("column", self.columns[name], known)
            return chosen
        free = {old: words(old) for old in known if words(old) not in map(words, self.columns.values())}
        for pattern in ALIASES[name]:
            if found := only([old for old in free if re.fullmatch(pattern, free[old])], name, self.path):
                return found
        return None

    def losses(self, known: Collection[str]) -> dict[str, str]:
        if found := {name: old for name in LOSSES if (old := self.find(name, known))}:
            return found
        raise missing(known, "train_loss", self.path)

    def blank(self, table: pd.DataFrame, name: str) -> InputError:
        row = table[name].isna().argmax() + 1
        return InputError(f"{self.path}: row {row} under the header has no {name}. Fill it in, or remove the row.")


def _run_and_metric(names: list[str]) -> dict[str, tuple[str, ...]]:
    """Split names such as "a - train/loss", "a_val_loss" and "loss/a". A plain name is a run's training loss."""
    dashed = {name: tuple(name.rsplit(" - ", 1)) for name in names if " - " in name}
    if len(dashed) == len(names) or any(_METRIC.search(metric) for _, metric in dashed.values()):
        return dashed
    split: dict[str, tuple[str, ...]] = {}
    for name in names:
        if matches := list(_METRIC.finditer(name)):
            start, end = matches[-1].span()
            metric = words(name[start:end]) + ("" if re.search(LOSS, name[start:end].lower()) else " loss")
            split[name] = (name[:start] + name[end:]).strip(" _/.-:()"), metric
    runs = [run for run, _ in split.values()]
    # One name such as "focal_loss" proves nothing. A run with several columns does.
    if "" in runs or len(split) == len(names) or any(name.startswith(tuple(runs)) for name in names - split.keys()):
        return {name: (name, "loss") for name in names if name in runs} | split
    return {name: (name, "loss") for name in names}


def _has_numbers(values: pd.Series) -> bool:
    """False for a column of remarks. One that mixes numbers and words is a mistake, to be reported."""
    return values.dtype.kind in "iuf" or any(cell_number(str(cell)) is not None for cell in values.dropna().unique())


def _tidy(table: pd.DataFrame, spare: int) -> pd.DataFrame:
    """Drop what follows each run's last loss, unless it is a stretch of blanks long enough to mean NaN.

    That is longer than any earlier stretch, by more than the `spare` rows that a log of other metrics may end with.
    """
    table = table.reset_index().sort_values("step", kind="stable", ignore_index=True)
    losses = table.filter(LOSSES).to_numpy(copy=True)
    kept = np.ones(len(table), dtype=bool)
    for rows in table.groupby("run").indices.values():
        for values in losses.T:
            padding = rows[_padding(values[rows])]
            values[padding] = np.nan
            kept[padding] = ~np.isnan(losses[padding]).all(axis=1)
        rows = rows[kept[rows]]
        logged = np.flatnonzero(~np.isnan(losses[rows]).all(axis=1))
        if len(logged) and len(rows) - logged[-1] <= np.diff(logged, prepend=-1).max() + spare:
            kept[rows[logged[-1] + 1 :]] = False
    table[table.filter(LOSSES).columns] = losses
    return table[kept].filter(["run", "step", *LOSSES]).reset_index(drop=True)


def _padding(losses: Array) -> Array:
    """The places of closing zeros that the loss jumps to, as trackers write for steps not yet run."""
    real = np.flatnonzero(np.isfinite(losses) & (losses != 0))
    zeros = np.flatnonzero(losses == 0)
    sudden = len(real) and losses[real[-1]] > 0.1 * np.median(np.abs(losses[real]))
    return zeros[zeros > real[-1]] if sudden else zeros[:0]
