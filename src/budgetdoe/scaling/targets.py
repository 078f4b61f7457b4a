"""What a sweep should find out. Each target is a few linear combinations of parameters and of log losses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, number, positive, unknown
from budgetdoe.scaling import tables
from budgetdoe.scaling.display import short
from budgetdoe.scaling.forecast import LOG_RATIOS, along_isoflop
from budgetdoe.scaling.laws import Law

RATIOS = np.array([10.0, 20.0, 40.0, 80.0])  # a compute level stands for these, as its best size is not yet known
LARGEST_MODEL = 1e14  # of two numbers, the first is read as a model's size if it is below this, else as compute


class Aim(NamedTuple):
    """Row i is parameters[i]·θ + Σⱼ weights[i, j]·(log loss at points[j]); `weights` of None means each point alone."""

    meaning: str
    points: pd.DataFrame | None
    weights: Array | None = None
    parameters: Array | None = None
    relative: bool = True  # whether its error is a share of the quantity


@dataclass(frozen=True)
class OptimalSize:
    """The model size that gives the lowest loss for this much compute."""

    flops: float

    def aim(self, law: Law, estimate: Array) -> Aim:
        if not law.splits_compute:
            raise InputError(f"{law.formula} has no best size. Choose a law in params and tokens alone.")
        flops = number(self.flops, "the target's flops", above=0)
        best = LOG_RATIOS[law.function(estimate, along_isoflop(law, flops, LOG_RATIOS)[0])[0].argmin()]
        # The lowest point of a parabola through three points a step apart moves by (first − last) / (2·curvature).
        points = along_isoflop(law, flops, best + np.array([-1.0, 0.0, 1.0]))[0]
        curvature = law.function(estimate, points)[0] @ [1, -2, 1]
        weights = np.array([[1, 0, -1]]) / (4 * curvature)  # log size moves half as far as log ratio
        return Aim(f"best size at {flops:.3g} FLOPs", tables.as_table(pd.DataFrame(points), "target"), weights)


@dataclass(frozen=True)
class Exponent:
    """A parameter of the law by name; or "allocation", the a = beta / (alpha + beta) in best size ∝ compute^a."""

    name: str = "allocation"

    def aim(self, law: Law, estimate: Array) -> Aim:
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
    """A target that covers these ranges evenly on a log scale."""
    sides = (np.geomspace(*tables.limits(side, name), 4) for name, side in (("params", params), ("tokens", tokens)))
    size, data = np.meshgrid(*sides)
    return pd.DataFrame({"params": size.ravel(), "tokens": data.ravel()})


def as_aim(target: Any, law: Law, estimate: Array) -> Aim:
    if isinstance(target, OptimalSize | Exponent):
        return target.aim(law, estimate)
    first = target[0] if isinstance(target, list) and target else target
    if not hasattr(first, "keys"):
        values = np.atleast_1d(finite(target, "the target"))
        positive(values.ravel(), "the target")
        if values.shape == (2,) and values[0] < LARGEST_MODEL:
            values = values[None]
        if values.ndim != 1 and values.shape[1:] != (2,):
            raise InputError("the target must be compute in FLOPs, (params, tokens) pairs or a table of runs.")
        target = pd.DataFrame(values, columns=["flops"] if values.ndim == 1 else ["params", "tokens"])
    points = tables.as_table(target, "the target")
    if "flops" in points and "params" not in points:
        flops = tables.read(points, ["flops"])["flops"]
        meaning = f"loss at {', '.join(f'{level:.3g}' for level in flops[:4])}{', ...' * (len(flops) > 4)} FLOPs"
        runs = tables.split(flops[:, None], RATIOS if law.splits_compute else RATIOS[1:2])
        return Aim(meaning, pd.DataFrame({name: values.ravel() for name, values in runs.items()}))
    if len(points) == 1 and "params" in points and "tokens" in points:
        size, data = (short(values[0]) for values in tables.read(points, ["params", "tokens"]).values())
        return Aim(f"loss of {size} parameters on {data} tokens", points)
    return Aim(f"loss over {len(points)} target runs" if len(points) > 1 else "loss of the target run", points)
