"""What a sweep should find out. Each target is a few linear combinations of parameters and of log losses."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, number, unknown
from budgetdoe.scaling import tables
from budgetdoe.scaling.display import short
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.tables import Compute

RATIOS = np.array([10.0, 20.0, 40.0, 80.0])  # a compute level stands for these, as its best size is not yet known
TUNED_STEP = 0.3  # e-folds either side of a best value, over which the slope of the loss is taken
SEARCHED_RATIOS = np.geomspace(1e-3, 1e6, 84)


class Aim(NamedTuple):
    """Row i is parameters[i]·θ + Σⱼ weights[i, j]·(log loss at points[j]); `weights` of None means each point alone."""

    meaning: str
    points: pd.DataFrame | None
    weights: Array | None = None
    parameters: Array | None = None
    relative: bool = True  # whether its error is a share of the quantity
    is_regret: bool = False  # whether its mean square is the share of loss given up


@dataclass(frozen=True)
class OptimalSize:
    """A target for `plan`: the model size that gives the lowest loss.

    Args:
        flops: The compute for which the best size is wanted.

    Examples:
        >>> bd.scaling.plan(1e21, bd.scaling.OptimalSize(1e23)).summary()["target"]
        'best size at 1e+23 FLOPs'
    """

    flops: float

    def aim(self, law: Law, estimate: Array, compute: Compute) -> Aim:
        if not law.splits_compute:
            raise InputError(f"{law.formula} has no best size. Choose a law in params and tokens alone.")
        flops = number(self.flops, "the target's flops", above=0)
        searched = pd.DataFrame(compute.split(np.array(flops), SEARCHED_RATIOS))
        best = SEARCHED_RATIOS[law.function(estimate, law.read(searched))[0].argmin()]
        # The lowest point of a parabola through three points a step apart moves by (first − last) / (2·curvature).
        points = pd.DataFrame(compute.split(np.array(flops), best * np.exp([-1.0, 0.0, 1.0])))
        curvature = law.function(estimate, law.read(points))[0] @ [1, -2, 1]
        weights = np.array([[1, 0, -1]]) / (4 * curvature)  # log size moves half as far as log ratio
        return Aim(f"best size at {flops:.3g} FLOPs", points, weights)


@dataclass(frozen=True)
class Exponent:
    """A target for `plan`: one parameter of the law.

    Args:
        name: That of the parameter; or "allocation", the a = beta / (alpha + beta) in best size ∝ compute^a.

    Examples:
        >>> bd.scaling.plan(1e21, bd.scaling.Exponent("alpha")).summary()["target"]
        'exponent alpha'
    """

    name: str = "allocation"

    def aim(self, law: Law, estimate: Array, compute: Compute) -> Aim:
        held = dict(zip(law.parameters, estimate, strict=True))
        known = [*held, *(["allocation"] if law.guess is None and "beta" in held else [])]
        if self.name not in known:
            raise unknown("exponent", self.name, known)
        if self.name in held:
            row = law.row({self.name: 1})
        else:
            row = law.row({"alpha": -held["beta"], "beta": held["alpha"]}) / (held["alpha"] + held["beta"]) ** 2
        if np.allclose(row @ law.prior()[1], 0):
            raise InputError(f"the law already fixes {self.name}. Choose another target, or free it.")
        return Aim(f"exponent {self.name}", None, parameters=row[None], relative=self.name in law.logged)


def region(params: tuple[float, float], tokens: tuple[float, float]) -> pd.DataFrame:
    """A target that covers these ranges evenly on a log scale.

    Args:
        params: The least and greatest size.
        tokens: The least and greatest number of tokens.

    Returns:
        A table of runs, to give to `plan` as its target.

    Examples:
        >>> target = bd.scaling.region(params=(7e9, 7e10), tokens=(1e12, 1e13))
        >>> bd.scaling.plan(1e21, target).summary()["target"]
        'loss over 16 target runs'
    """
    sides = (np.geomspace(*tables.limits(side, name), 4) for name, side in (("params", params), ("tokens", tokens)))
    size, data = np.meshgrid(*sides)
    return pd.DataFrame({"params": size.ravel(), "tokens": data.ravel()})


def as_aim(target: Any, law: Law, estimate: Array, compute: Compute) -> Aim:
    if isinstance(target, OptimalSize | Exponent):
        return target.aim(law, estimate, compute)
    points = tables.as_points(target, law.amount or "flops", compute, "the target")
    if "flops" in points and "params" not in points and law.amount == "flops":
        flops = tables.read(points, ["flops"])["flops"]
        meaning = f"loss at {', '.join(f'{level:.3g}' for level in flops[:4])}{', ...' * (len(flops) > 4)} FLOPs"
        runs = compute.split(flops[:, None], RATIOS if law.splits_compute else RATIOS[1:2])
        return Aim(meaning, pd.DataFrame({name: values.ravel() for name, values in runs.items()}))
    if len(points) == 1 and "params" in points and "tokens" in points:
        size, data = (short(values[0]) for values in tables.read(points, ["params", "tokens"]).values())
        return Aim(f"loss of {size} parameters on {data} tokens", points)
    if len(points) == 1 and len(law.columns) == 1:
        return Aim(f"loss at {short(law.read(points)[law.columns[0]][0])} {law.columns[0]}", points)
    return Aim(f"loss over {len(points)} target runs" if len(points) > 1 else "loss of the target run", points)


def decided(target: Any, law: Law, estimate: Array, compute: Compute) -> Aim:
    """The aim of a law that may have recipes or tuned columns.

    At target runs it is the gaps between the recipes, each at its best settings. Without recipes, it is the best
    values of the tuned columns.
    """
    base = law.base or law
    aim = as_aim(target, base, estimate[: len(base.parameters)], compute)
    if aim.points is None:
        assert aim.parameters is not None
        return aim._replace(parameters=np.pad(aim.parameters, ((0, 0), (0, len(estimate) - len(base.parameters)))))
    labels = law.recipes.labels if law.recipes else (None,)
    variants = [_at_best(law, estimate, aim.points, label) for label in labels]
    points = variants[0]
    if aim.weights is not None or law is base:
        return aim._replace(points=points)
    if law.recipes is not None:
        rows = np.array([first - second for first, second in combinations(np.eye(len(variants)), 2)])
        meaning, rows = f"gap between the recipes in the {aim.meaning}", rows / np.sqrt(len(rows))
    else:
        # With slopes g at the guessed best and a Hessian RRᵀ, the loss given up is ½‖R⁻¹g‖².
        assert law.bowl is not None
        steps = np.exp([TUNED_STEP, -TUNED_STEP])
        variants = [points.assign(**{name: points[name] * step}) for name in law.tuned for step in steps]
        rows = np.kron(np.linalg.inv(law.bowl.parts(estimate)[1]), [1, -1]) / (2 * TUNED_STEP * np.sqrt(2))
        meaning = f"best {' and '.join(law.tuned)} for the {aim.meaning}"
    weights = np.kron(rows, np.eye(len(points))) / np.sqrt(len(points))
    return Aim(meaning, pd.concat(variants, ignore_index=True), weights, is_regret=law.recipes is None)


def _at_best(law: Law, estimate: Array, points: pd.DataFrame, label: str | None) -> pd.DataFrame:
    """These runs with one recipe, and with any tuned columns at the values that are thought best for it."""
    points = points.reset_index(drop=True)
    if law.recipes is not None:
        points[law.recipes.column] = label
    if law.bowl is not None:
        points[list(law.tuned)] = np.exp(law.bowl.centre(estimate, replace(law, bowl=None).read(points)))
    return points
