import numpy as np
import pytest

import budgetdoe as bd
from budgetdoe import scaling


def test_backtest_is_a_fit_to_the_cheap_runs_alone(sweep):
    runs, heard = sweep(), []
    runs.loc[29, "loss"] = 9.0  # a diverged run is no target
    result = scaling.backtest(runs, reaches=[10, 100], progress=lambda *counts: heard.append(counts))
    assert result.forecasts.actual.tolist() == runs.loss[[24, 27, 28]].tolist() * 2
    direct = scaling.fit(runs[runs.flops <= runs.flops[28] / 10]).predict(runs.loc[[24, 27, 28]])
    assert result.forecasts.loss[:3].tolist() == pytest.approx(direct.loss.tolist())
    near, far = result.by_reach.itertuples()
    assert near.error == pytest.approx(abs(np.log(direct.loss / runs.loss)).mean()) and near.half_width < far.half_width
    assert result.plans[["plan_error", "ladder_error"]].notna().all(axis=None) and heard[-1][0] == heard[-1][1]


def test_a_sweep_without_range_is_refused(sweep):
    with pytest.raises(bd.InputError, match="Add smaller runs"):
        scaling.backtest(sweep(sizes=[1e8], ratios=[10, 12, 14, 16, 18, 20]))
