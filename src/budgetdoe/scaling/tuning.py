"""A law with tuned columns, such as the learning rate and the batch: a bowl in their logs, centred on power laws.

Runs far up the bowl's sides are the least like it, and some diverge, so their noise is larger.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, positive
from budgetdoe.scaling.constants import TuningConstants
from budgetdoe.scaling.display import short
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.mixture import Mixture
from budgetdoe.scaling.priors import Belief
from budgetdoe.scaling.screening import first_fit
from budgetdoe.scaling.tables import Columns, take

# Published power laws for the best learning rate and batch disagree, but mostly on these sides of zero.
USUAL_POWERS = {r"\blr\b|learning": {"params": -0.35}, "batch": {"params": 0.1, "tokens": 0.45}}
POWER_SPREAD = 0.3
# In e-folds, of a best value about that of the best runs: if those lie inside the values tried, and if at an end.
INSIDE_SPREAD = 1.0
END_SPREAD = 2.0
LOGGED = ("best_", "steepness[")  # the beginnings of the names of parameters that are held as logs
LEAST_RANGE = 0.05  # e-folds over which a tuned column must vary
THIN = 0.1  # e-folds: runs with a smaller standard deviation across a line lie on it


class Unvaried(InputError):
    """The runs do not vary a tuned column."""


@dataclass(frozen=True, eq=False)
class Bowl:
    """½‖Rᵀu‖², where u is the log of the tuned columns over their best values, and R is lower triangular.

    After the law's own, the parameters are: for each tuned column and each recipe, the log of the best value at the
    `middle` of the law's columns and a power of each of those; the log of R's diagonal; and R's other entries over
    their row's. So recipes have best values of their own, and share the bowl's shape.
    """

    law: Law
    names: tuple[str, ...]
    middle: Array
    constants: TuningConstants

    def scales(self, columns: Columns) -> Array:
        """For each run, a 1 and the logs of its scale, in which the log of a best value is linear."""
        logs = np.log(np.column_stack([columns[name] for name in scale_columns(self.law)])) - self.middle
        return np.column_stack([np.ones(len(logs)), logs])

    @property
    def remark(self) -> str:
        """What the printed best values mean."""
        middle = zip(np.exp(self.middle), scale_columns(self.law), strict=True)
        where = " and ".join(f"{short(value)} {name}" for value, name in middle)
        return f"Each best_ parameter is for {where}, and moves with its powers. Ask for the best values at your scale."

    def _regressors(self, columns: Columns) -> Array:
        """The `scales` once for each recipe, and zero but for the run's own."""
        scales = self.scales(columns)
        is_own = self.law.recipe_codes(columns)[:, None] == np.arange(self.law.recipe_count)
        return (is_own[..., None] * scales[:, None]).reshape(len(scales), -1)

    def parts(self, parameters: Array) -> tuple[Array, Array]:
        """The powers, as (..., tuned, regressors), and R."""
        count, lead = len(self.names), parameters.shape[:-1]
        ends = len(self.law.parameters) + np.cumsum([0, count * self.law.recipe_count * (1 + len(self.middle)), count])
        _, powers, diagonal, others = np.split(parameters, ends, axis=-1)
        root = np.tile(np.eye(count), (*lead, 1, 1))
        root[..., *np.triu_indices(count, 1)[::-1]] = others
        return powers.reshape(*lead, count, -1), root * np.exp(np.minimum(diagonal, 30))[..., None]

    def centre(self, parameters: Array, columns: Columns) -> Array:
        """The logs of the best values, as (..., runs, tuned)."""
        return self._regressors(columns) @ self.parts(parameters)[0].swapaxes(-1, -2)

    def _climb(self, parameters: Array, columns: Columns) -> tuple[Array, Array, Array]:
        """u, Rᵀu, and the bowl's slope in u."""
        root = self.parts(parameters)[1]
        logs = np.log(np.column_stack([positive(columns[name], name) for name in self.names]))
        offsets = logs - self.centre(parameters, columns)
        whitened = offsets @ root
        return offsets, whitened, whitened @ root.swapaxes(-1, -2)

    def function(self, parameters: Array, columns: Columns) -> tuple[Array, Array]:
        value, slopes = self.law.function(parameters[..., : len(self.law.parameters)], columns)
        offsets, whitened, uphill = self._climb(parameters, columns)
        by_powers = (-uphill[..., None] * self._regressors(columns)[:, None]).reshape(*value.shape, -1)
        column, row = np.triu_indices(len(self.names), 1)
        diagonal = np.diagonal(self.parts(parameters)[1], axis1=-1, axis2=-2)[..., None, :]
        by_others = (offsets * diagonal)[..., row] * whitened[..., column]
        gradient = np.concatenate([slopes, by_powers, offsets * uphill, by_others], axis=-1)
        return value + (whitened**2).sum(axis=-1) / 2, gradient

    def noise(self, parameters: Array, columns: Columns) -> Array:
        height = (self._climb(parameters, columns)[1] ** 2).sum(axis=-1) / 2
        return 1 + (height / self.constants.rim) ** 2

    def untapped(self, posterior: Mixture, recipe: int, normals: Array) -> Array:
        """Draws of the log loss that further tuning would gain, from standard normal ones for each tuned column.

        The linearised posterior misses it: at the guessed best values the bowl is flat, however poor the guess.
        """
        every = np.eye(len(posterior.estimate))
        moments = posterior.combinations(self.parts(every)[0][..., recipe * (1 + len(self.middle))].T)
        sds = np.sqrt(moments.weights @ (moments.sds**2 + (moments.means - moments.weights @ moments.means) ** 2))
        return (((normals * sds) @ self.parts(posterior.estimate)[1]) ** 2).sum(axis=1) / 2

    def unvaried(self, columns: Columns) -> list[str]:
        """The tuned columns that only follow the scale in these runs, as a rule of thumb makes them."""
        scales = self.scales(columns)
        logs = np.log(np.column_stack([columns[name] for name in self.names]))
        spreads = (logs - scales @ np.linalg.lstsq(scales, logs)[0]).std(axis=0)
        return [name for name, spread in zip(self.names, spreads, strict=True) if spread < THIN]

    def wobble(self, parameters: Array, index: int, columns: Columns) -> Array:
        """The misfit, in misfits, that comes of one best value straying from its power law."""
        uphill = self._climb(parameters, columns)[2][:, index]
        return self.constants.wobble * uphill / self.law.misfit.size


def tuned_law(
    law: Law, names: tuple[str, ...], columns: Columns, log_loss: Array | None, constants: TuningConstants
) -> Law:
    """`law` plus a bowl in these columns of the runs. Without losses, the middle of the runs is the first guess."""
    logs = pd.DataFrame({name: np.log(positive(columns[name], name)) for name in names})
    for name in names:
        if np.ptp(logs[name]) < LEAST_RANGE:
            raise Unvaried(f"{name} never varies, so the runs cannot say what is best. Vary it, or do not tune it.")
    codes = law.recipe_codes(columns)
    if log_loss is None:
        rows = logs.index.to_numpy()
        spreads = np.maximum(0.6 * logs.groupby(codes).std(ddof=0), 0.3)
    else:
        rows = winners(law, columns, log_loss)
        cells = logs.groupby(_cells(law, columns))
        is_inside = ((cells.transform("min") < logs) & (logs < cells.transform("max"))).loc[rows]
        was_inside = is_inside.groupby(codes[rows]).any()
        spreads = was_inside * INSIDE_SPREAD + ~was_inside * END_SPREAD
    bowl = Bowl(law, names, _log_scales(law, columns)[rows].mean(axis=0), constants)
    for code, label in enumerate(law.recipes.labels if law.recipes and log_loss is not None else ()):
        for name in bowl.unvaried(take(columns, codes == code)):
            raise Unvaried(
                f"{name} is never varied at one scale for {label}, so nothing shows how good {label} can be. "
                "Add such runs. If it is tuned already, keep each recipe's best runs, and leave out tune."
            )
    beliefs = _beliefs(law, logs.loc[rows].groupby(codes[rows]).mean(), spreads, constants)
    logged = law.logged | {name for belief in beliefs for name in belief.weights if name.startswith(LOGGED)}
    tuned = replace(law.extended(f"bowl[{', '.join(names)}]", bowl.function, beliefs), bowl=bowl, logged=logged)
    return with_wobble(tuned, tuned.prior()[0] if log_loss is None else first_fit(tuned, columns, log_loss))


def winners(law: Law, columns: Columns, log_loss: Array) -> Array:
    """The row of each recipe's best run at each scale."""
    return pd.Series(log_loss).groupby(_cells(law, columns)).idxmin().to_numpy()


def _cells(law: Law, columns: Columns) -> list[Array]:
    """The keys that group runs of one recipe and one scale."""
    return [law.recipe_codes(columns), *_log_scales(law, columns).round(2).T]


def _log_scales(law: Law, columns: Columns) -> Array:
    return np.log(np.column_stack([positive(columns[name], name) for name in scale_columns(law)]))


def with_wobble(law: Law, estimate: Array) -> Law:
    """A tuned law whose best values may stray from their power laws, for a bowl near `estimate`."""
    bowl = law.bowl
    assert isinstance(bowl, Bowl)
    wobbles = [partial(bowl.wobble, estimate, index) for index in range(len(bowl.names))]
    return replace(law, misfit=replace(law.misfit, further=(*bowl.law.misfit.further, *wobbles), drifting=len(wobbles)))


def scale_columns(law: Law) -> list[str]:
    return ["params", "tokens"] if law.has_sizes else list(law.columns[:1])


def usual_power(name: str, scale: str) -> float:
    words = re.sub(r"[\W_]", " ", name.lower())
    return next((powers for pattern, powers in USUAL_POWERS.items() if re.search(pattern, words)), {}).get(scale, 0.0)


def _beliefs(law: Law, centres: pd.DataFrame, spreads: pd.DataFrame, constants: TuningConstants) -> list[Belief]:
    """`centres` and `spreads` have a row for each recipe and a column for each tuned one."""
    names = [str(name) for name in centres]
    suffixes = [f"[{label}]" for label in law.recipes.labels] if law.recipes else [""]
    beliefs = []
    for name in names:
        for suffix, centre, spread in zip(suffixes, centres[name], spreads[name], strict=True):
            beliefs.append(Belief(f"the best {name}{suffix}", {f"best_{name}{suffix}": 1}, centre, spread))
            for scale in scale_columns(law):
                about = f"how the best {name}{suffix} moves with {scale}"
                power = {f"power[{name}, {scale}]{suffix}": 1}
                beliefs.append(Belief(about, power, usual_power(name, scale), POWER_SPREAD))
    steepness = math.log(constants.curvature) / 2
    beliefs += [Belief(f"how much {name} matters", {f"steepness[{name}]": 1}, steepness, 0.4) for name in names]
    pairs = combinations(names, 2)
    return beliefs + [Belief(f"how {a} and {b} interact", {f"twist[{a}, {b}]": 1}, 0.0, 0.5) for a, b in pairs]
