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
ABSURD = {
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
