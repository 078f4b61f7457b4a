"""Information, choices, populations, correlated errors and screening reach problem files and the models."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import budgetdoe as bd
from budgetdoe.cli import main

LINE = 'candidates.grid.t = [0, 1, 2, 4]\nresponse = "t"\n'
TIMES = bd.grid(t=[0, 1, 2, 4])
CUBE = "candidates.grid = {a = [-1, 1], b = [-1, 1]}\n"
SQUARE = bd.grid(a=[-1, 1], b=[-1, 1])
MATRICES = [[[1, 0], [0, 0]], [[1, 0.9], [0.9, 1]], [[0.2, 0], [0, 2]]]
COVARIANCE = (np.eye(4) + 0.5).tolist()
DECAY = bd.Nonlinear("a*exp(-k*t)", {"a": 2, "k": 0.5})
CASES = {
    f'candidates = {{type = "Information", matrices = {MATRICES}}}': lambda: bd.Problem(bd.Information(MATRICES)),
    f'candidates.grid.c = [1, 2, 3]\nresponse = {{type = "Information", matrices = {MATRICES}, names = ["u","v"]}}': (
        lambda: bd.Problem({"c": [1, 2, 3]}, bd.Information(MATRICES, ["u", "v"]))
    ),
    'candidates = {sets = 2, region.x = [0, 1, 3]}\nresponse = {type = "Choice", formula = "x", coefficients = [1]}': (
        lambda: bd.Problem(bd.Sets(2, x=[0, 1, 3]), bd.Choice("x", [1]))
    ),
    """candidates = {sets = 2, region.t = [0, 1, 3], shared.dose = [1]}
    [response]
    type = "Population"
    response = {type = "Nonlinear", mean = "a*exp(-k*t)", parameters = {a = 2, k = 0.5}}
    variances = {a = 0.1}
    additive = 0.2""": lambda: bd.Problem(
        bd.Sets(2, t=[0, 1, 3], shared={"dose": [1]}), bd.Population(DECAY, {"a": 0.1}, additive=0.2)
    ),
    LINE + 'noise_covariance = {type = "Kernel", over = "t", length = 2, shape = "matern32"}': lambda: bd.Problem(
        TIMES, "t", noise_covariance=bd.Kernel("t", 2, "matern32")
    ),
    LINE + f"noise_covariance = {COVARIANCE}": lambda: bd.Problem(TIMES, "t", noise_covariance=COVARIANCE),
    LINE + 'constraints = [{type = "MinDistance", over = "t", distance = 1.5}]': lambda: bd.Problem(
        TIMES, "t", constraints=[bd.MinDistance("t", 1.5)]
    ),
    CUBE + 'response = {type = "Potential", response = "a + b", terms = "a*b", sd = 2}': lambda: bd.Problem(
        SQUARE, bd.Potential("a + b", "a*b", 2)
    ),
    CUBE + 'response = "a"\nconstraints = [{type = "Unaliased", terms = "a", by = "a + b"}]': lambda: bd.Problem(
        SQUARE, "a", constraints=[bd.Unaliased("a", "a + b")]
    ),
    CUBE + 'response = "a + b"\ncriterion = {type = "DA", matrix = [{a = 1}, {a = 1, b = 1}]}': lambda: bd.Problem(
        SQUARE, "a + b", criterion=bd.DAOptimal([[0, 1, 0], [0, 1, 1]])
    ),
}


@pytest.mark.parametrize("text", CASES, ids=range(len(CASES)))
def test_a_file_and_a_part_give_what_python_does(text, tmp_path):
    (tmp_path / "p.toml").write_text(f"version = 2\n{text}")
    problem = bd.files.read_problem(tmp_path / "p.toml").problem
    declared = CASES[text]()
    assert problem.parameters == declared.parameters
    best = bd.solve(replace(declared, constraints=[*declared.constraints, bd.RunCount(at_most=4)]), gap=1e-9)
    counts = cp.Variable(problem.candidate_count, integer=True)
    part = bd.builders.cvxpy_part(problem, counts)
    result = bd.builders.solve_model(cp.Problem(cp.Minimize(part.variance), [*part.constraints, cp.sum(counts) <= 4]))
    assert result.designs[0].value == pytest.approx(best.value, abs=1e-3)


@pytest.mark.parametrize(
    "candidates",
    [
        'candidates = {sets = 2, region.x = [0, 1, 3], region.kind = ["a", "b"]}\n'
        'response = {type = "Choice", formula = "x + kind"}',
        'candidates = {mixture = ["a", "b", "c"], total = 100}\nresponse = "0 + a + b + c"',
    ],
)
def test_a_sheet_reads_back_as_the_same_design(candidates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.toml").write_text(f'version = 2\nconstraints = [{{type = "RunCount", n = 3}}]\n{candidates}')
    assert main(["solve", "p.toml", "--sheet", "sheet.csv"]) == 0
    declared = bd.files.read_problem("p.toml")
    design = bd.evaluate(*bd.files.read_design("sheet.csv", declared))
    assert (design.violations, design.value) == ((), pytest.approx(bd.solve(declared.problem).value))
