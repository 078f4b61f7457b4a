"""A small input that asks for a huge result is refused before anything of that size is allocated."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe import classical, files, selection

WIDE, Y = np.ones((3, 200_000)), np.arange(3.0)
MODEL = selection.Predictions(Y, Y)
UNEVEN = pd.DataFrame(  # one run logged at every step, and many at the last alone
    {"run": np.r_[np.zeros(200_000), 1:601], "step": np.r_[1:200_001, np.full(600, 200_000)], "train_loss": 1.0}
)
TIMES, DRAWS = bd.grid(t=range(10**5)), np.linspace(1, 2, 10**6)
LINE = bd.Problem(bd.grid(x=[0, 1]), "x", constraints=[bd.RunCount(5)])
ABSURD = {
    "levels of a grid": lambda: bd.grid(a=range(10**30)),
    "grid past the floats": lambda: bd.grid(**{f"x{factor}": [-1, 0, 1] for factor in range(1000)}),
    "levels of a region": lambda: bd.Region(a=range(10**12)),
    "range as numbers": lambda: bd.Posterior(range(10**12)),
    "one row repeated": lambda: bd.Posterior([[0.0] * 1000] * 10**6),
    "draws of an expression": lambda: bd.Problem(TIMES, bd.Nonlinear("exp(-r*t)", {"r": DRAWS})),
    "draws of a function": lambda: bd.Problem(TIMES, bd.Nonlinear(lambda t, r: np.exp(-r * t), {"r": DRAWS})),
    "draws of a GLM": lambda: bd.Problem(TIMES, bd.GLM("0 + t", "logistic", {"t": DRAWS})),
    "budgets of a curve": lambda: bd.precision_curve(LINE, range(100, 1101)),
    "sizes of a plan": lambda: bd.scaling.plan(budget=1e21, target=1e23, sizes=1e8 * DRAWS[:100_000]),
    "budgets of a plan": lambda: bd.scaling.budget_curve(bd.scaling.Sweep(1e21, 1e23), 1e21 * DRAWS[:1001]),
    "frame": lambda: bd.tight_frame(10**12, 10**6),
    "frame past the floats": lambda: bd.tight_frame(10**200, 10**200),
    "axes of a query": lambda: classical.query_design(WIDE[0], 10**6, axes=True),
    "runs of a query": lambda: classical.query_design([1, 2], 10**30, axes=True),
    "prior": lambda: bd.Prior(sd=1).root(10**9),
    "posterior": lambda: bd.Posterior(WIDE),
    "posterior draws": lambda: bd.Posterior(np.eye(3)).sample(10**12),
    "predictive draws": lambda: MODEL.sample(10**12),
    "members": lambda: selection.ensemble(np.eye(3), Y, noise_sd=1, members=10**12),
    "nested models": lambda: selection.nested_log_evidence(WIDE, Y),
    "combined models": lambda: selection.combine([MODEL] * 200_000, Y),
    "minibatches": lambda: selection.gradient_agreement(WIDE.T, learning_rate=1),
    "common steps": lambda: selection.rank_runs(UNEVEN),
}


@pytest.mark.parametrize("case", ABSURD)
def test_absurd_size_is_refused_before_allocating(case):
    tracemalloc.start()
    try:
        with pytest.raises(bd.InputError, match="limit"):
            ABSURD[case]()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(2**20, 1), (1, 2**14 + 1)])
def test_table_too_large_for_excel_is_not_written(shape, tmp_path):
    with pytest.raises(bd.InputError, match="Write CSV"):
        files.write_table(pd.DataFrame(np.zeros(shape)), tmp_path / "large.xlsx")
    assert not list(tmp_path.iterdir())
