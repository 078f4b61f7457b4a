import json
import math
from pathlib import Path

import pytest

from budgetdoe.cli import main
from budgetdoe.files import read_table

QUADRATIC = """
version = 1
candidates = "levels.csv"
response = "1 + x + x**2"
criterion = "D"
constraints = [{type = "RunCount", n = 9}]
"""

GEMSTONES = """
version = 1
candidates = '{}'
criterion = {{type = "I", points = {{params = 7e9, tokens = 1e12}}}}
constraints = [
    {{type = "Budget", cost = "flops", limit = 1e21}},
    {{type = "MaxRepeats", k = 1}},
    {{type = "RunCount", at_most = 20}},
]
[response]
type = "Nonlinear"
mean = "E + A / params**alpha + B / tokens**beta"
parameters = {{E = 1.69, A = 406.4, B = 410.7, alpha = 0.34, beta = 0.28}}
"""


@pytest.fixture
def solve(tmp_path, monkeypatch, capsys):
    def solve(text, *arguments):
        Path("problem.toml").write_text(text)
        return main(["solve", "problem.toml", *arguments]), *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    Path("levels.csv").write_text("x\n-1\n-0.5\n0\n0.5\n1\n")
    return solve


def test_the_known_optimum_as_text_json_and_a_file(solve):
    status, out, err = solve(QUADRATIC, "--json", "--out", "design.csv")
    result = json.loads(out, parse_constant=pytest.fail)
    assert (status, result["status"]) == (0, "optimal")
    assert err.splitlines()[1] == "Read levels.csv (a table) as 5 rows: x."
    assert [each["source"] for each in result["reading"]] == ["problem.toml", "levels.csv"]
    assert result["value"] == pytest.approx(math.log(108))
    assert result["runs"] == read_table("design.csv").to_dict("records") == [{"x": x, "count": 3} for x in (-1, 0, 1)]
    assert "efficiency bound" in solve(QUADRATIC)[1]


@pytest.mark.parametrize(
    ("table", "arguments", "counts"),
    [
        ("", ["--relaxed"], [4 / 3] * 3),
        ("[solve]\ninteger = false", [], [4 / 3] * 3),
        ("[solve]\ninteger = false", ["--integer", "--gap", "0.01%", "--seed", "3", "--time-limit", "20"], [1, 1, 2]),
    ],
)
def test_options_override_the_file(solve, table, arguments, counts):
    runs = json.loads(solve(QUADRATIC.replace("n = 9", "n = 4") + table, "--json", *arguments)[1])["runs"]
    assert sorted(run["count"] for run in runs) == pytest.approx(counts, rel=1e-2)


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        ("x**2", "z", 2, "unknown column 'z'"),
        ("x**2", "log(x + 1)", 2, "log(x + 1)"),
        ('{type = "RunCount", n = 9}', "", 2, "InputError"),
        ("n = 9", "n = 1.3B", 2, "not valid TOML"),
        ("n = 9", "n = nan", 2, "the run count is nan"),
        ("x**2", "I(2*x)", 1, "NotEstimable"),
        ("n = 9}", 'n = 9}, {type = "MaxRepeats", k = 1}', 1, "MaxRepeats"),
    ],
)
def test_bad_problems_get_one_message(solve, old, new, status, words):
    found, out, err = solve(QUADRATIC.replace(old, new))
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert words in err


def test_a_table_that_the_problem_reads_is_not_replaced_and_the_answer_is_not_lost(solve):
    status, out, err = solve(QUADRATIC, "--out", "levels.csv")
    assert (status, len(read_table("levels.csv"))) == (2, 5)
    assert "is an input" in err
    assert "9 runs" in out


def test_real_runs_as_candidates(solve, real_data):
    result = json.loads(solve(GEMSTONES.format(real_data / "runs" / "gemstones_cooldown.csv"), "--json")[1])
    assert sum(6 * run["params"] * run["tokens"] for run in result["runs"]) <= 1e21
    assert {run["count"] for run in result["runs"]} == {1}
    assert len(result["runs"]) <= 20
    assert 0.9 < result["efficiency_bound"] <= 1
