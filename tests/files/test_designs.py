import numpy as np
import pandas as pd
import pytest

from budgetdoe import InputError, evaluate
from budgetdoe.files import read_design, read_problem, write_table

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


@pytest.mark.parametrize("name", ["n_runs", "Number of runs", "numReplicates"])
def test_counts_are_found_under_their_usual_names(read, name):
    assert read(f"x,oven,{name}\n0,gas,50\n0.1,gas,50\n")[1].tolist() == [50, 50, 0, 0, 0]


@pytest.mark.parametrize(("name", "values"), [("n_wells", (50, 50)), ("anzahl", (50, 50)), ("weight", (0.5, 0.5))])
def test_a_column_that_may_be_a_count_is_asked_about(tmp_path, name, values):
    text = 'version = 2\ncandidates.grid.x = [0, 1]\nresponse = "x"\nconstraints = [{type = "RunCount", at_most = 4}]'
    (tmp_path / "problem.toml").write_text(text)
    (path := tmp_path / "design.csv").write_text(f"x,{name},yield\n0,{values[0]},88\n1,{values[1]},91\n")
    declared = read_problem(tmp_path / "problem.toml")
    with pytest.raises(InputError, match=f'--column count="{name}"'):
        read_design(path, declared)
    assert read_design(path, declared, {"count": name})[1].tolist() == list(values)
    assert read_design(path, declared, {"count": "none"})[1].tolist() == [1, 1]


def test_row_numbers_under_one_letter_are_not_taken_for_counts(read):
    with pytest.raises(InputError, match="column 'n' may say"):
        read("n,x,oven\n1,0,gas\n2,0.1,gas\n3,0,gas\n")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("where", ["", 'candidates.where = "a + b <= 0.6"'])
def test_a_design_kept_in_single_precision_stays_inside_its_region(tmp_path, suffix, where):
    ranges = "".join(f"candidates.region.{name} = {{from = 0.2, to = 0.4}}\n" for name in "ab")
    (tmp_path / "problem.toml").write_text(f'version = 2\nresponse = "a + b"\n{ranges}{where}')
    corners = pd.DataFrame({"a": [0.2, 0.2, 0.4], "b": [0.2, 0.4, 0.2]}, dtype=np.float32)
    write_table(corners if suffix == ".parquet" else corners.astype(float), tmp_path / f"design{suffix}")
    design = evaluate(*read_design(tmp_path / f"design{suffix}", read_problem(tmp_path / "problem.toml")))
    assert not design.violations
