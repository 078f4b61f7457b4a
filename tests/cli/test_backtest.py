import json
from pathlib import Path

from budgetdoe.cli import main

SWEEP = str(Path(__file__).parents[2] / "models" / "scaling" / "simulated_sweep.csv")


def test_backtest_reports_each_reach(capsys, tmp_path):
    assert main(["backtest", SWEEP, "--reach", "10,100", "--json", "--plot", str(tmp_path / "errors.png")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [row["reach"] for row in result["by_reach"]] == [10, 100]
    assert all(row["error"] < 0.02 and row["coverage"] == 1 for row in result["by_reach"])
    assert len(result["plans"]) >= 2 and (tmp_path / "errors.png").exists()
