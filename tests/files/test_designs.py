import numpy as np
import pytest

from budgetdoe import InputError
from budgetdoe.files import read_design, read_problem

PROBLEM = """
version = 1
response = "poly(x, 2) + oven"
criterion = "I"
constraints = [{type = "Budget", cost = "cost", limit = 100}]
[candidates]
columns.x = [0, 0.1, 0.3333333333333333, 0, 0]
columns.oven = ["gas", "gas", "gas", "wood", "wood"]
columns.label = ["a", "b", "c", "d", "e"]
derived.cost = "1 + x"
"""


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None):
        (tmp_path / "design.csv").write_text(text)
        return read_design(tmp_path / "design.csv", read.declared, columns)

    (tmp_path / "problem.toml").write_text(PROBLEM)
    read.declared = read_problem(tmp_path / "problem.toml")
    return read


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("x,oven,count\n0.1,gas,2\n0,gas,1\n7,gas,0\n", [1, 2, 0, 0, 0]),
        ("Oven;X;yield\ngas;0,1;88\ngas;0,1;\ngas;0,333333333333;91\n", [0, 2, 1, 0, 0]),
        ("x,oven,Replicates\n0.1,gas,0.25\n", [0, 0.25, 0, 0, 0]),
        ("x,oven,label\n0,wood,e\n0,wood,e\n", [0, 0, 0, 0, 2]),
        ("x,oven\n0,wood\n0,wood\n", [0, 0, 0, 1, 1]),
        ("x\n0.1\n", [0, 1, 0, 0, 0]),
        ("label,count\nb,3\n", [0, 3, 0, 0, 0]),
    ],
)
def test_rows_are_matched_to_candidates(read, text, counts):
    problem, found = read(text)
    assert problem is read.declared.problem
    assert found.tolist() == counts


def test_columns_can_be_named(read):
    assert read("dose,oven,w\n0.1,gas,3\n", {"x": "dose", "count": "w"})[1].tolist() == [0, 3, 0, 0, 0]


def test_runs_off_the_list_join_it_without_changing_the_question(read):
    problem, counts = read("x,oven\n5,gas\n0,gas\n5,gas\n")
    declared = read.declared.problem
    assert counts.tolist() == [1, 0, 0, 0, 0, 2]
    assert problem.table.cost.iloc[-1] == 6
    np.testing.assert_allclose(problem.criterion.targets(problem), declared.criterion.targets(declared), atol=1e-14)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x\n0\n", "fits 3 candidates that differ in 'oven'"),
        ("x\n0.1\n5\n", "row 2 .* not among the candidates, and has no 'oven'"),
        ("x,oven\n0,gaz\n", "Did you mean 'gas'"),
        ("x,oven\n,gas\n", "has no 'x'"),
        ("x,oven\nzero,gas\n", "'zero'"),
        ("x,oven,count\n0,gas,-1\n", "must not be negative"),
        ("x,oven,count\n0,gas,\n", "blank"),
        ("dose\n1\n", "--column"),
    ],
)
def test_a_list_that_cannot_be_matched_says_why(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "difference", ["noise_sd = [1, 1, 3]", 'constraints = [{type = "Budget", cost = [1, 3, 1], limit = 9}]']
)
def test_twins_that_the_file_cannot_tell_apart_are_refused(tmp_path, difference):
    (tmp_path / "problem.toml").write_text(f"version = 1\ncandidates = [[1, -1], [1, 1], [1, 1]]\n{difference}")
    (tmp_path / "design.csv").write_text("x0,x1,count\n1,-1,3\n1,1,6\n")
    with pytest.raises(InputError, match=r"row 2 .* tells them apart"):
        read_design(tmp_path / "design.csv", read_problem(tmp_path / "problem.toml"))
