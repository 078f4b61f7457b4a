"""The integer model as a file, and solvers by name."""

import itertools
import re
from dataclasses import replace

import highspy
import numpy as np
import pytest

import budgetdoe as bd

X, COST = np.linspace(-1, 1, 5), np.array([1, 2, 2, 3, 4])
ROWS = np.vander(X, 3, increasing=True)
DESIGNS = np.array(list(itertools.product(range(4), repeat=5)))
DESIGNS = DESIGNS[(DESIGNS @ COST <= 19) & (DESIGNS[:, 0] <= DESIGNS[:, 4]) & ((DESIGNS > 0).sum(axis=1) >= 3)]
EIGENVALUES = np.linalg.eigvalsh(np.einsum("di,ij,ik->djk", DESIGNS, ROWS, ROWS))
SIZES = {"A": (1 / EIGENVALUES).sum(axis=1), "D": EIGENVALUES.prod(axis=1) ** (-1 / 3)}


def problem(letter, *constraints, unit=1):
    def balanced(runs):
        return (runs.total(where={"x": -1}) <= runs.total(where={"x": 1})).named("left <= right, 100%")

    constraints = [bd.Budget(COST * unit, 19 * unit), bd.MaxRepeats(3), balanced, *constraints]
    return bd.Problem({"x": X}, "1 + x + x**2", criterion=letter, constraints=constraints)


def solve_file(path):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    assert highs.readModel(str(path)) == highspy.HighsStatus.kOk
    highs.run()
    assert highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    values = zip(highs.getLp().col_names_, highs.getSolution().col_value, strict=True)
    counts = {int("".join(filter(str.isdigit, name))): value for name, value in values if "counts" in name}
    return np.round([counts[index] for index in range(len(X))])


def size(letter, counts):
    (place,) = np.flatnonzero((counts == DESIGNS).all(axis=1))
    return SIZES[letter][place]


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
@pytest.mark.parametrize(("letter", "unit"), [("A", 1), ("D", 1e20)])
def test_the_relaxation_of_a_small_model_has_the_same_optimum(letter, unit, suffix, tmp_path):
    built = bd.builders.pyomo_model(problem(letter, unit=unit))
    built.write(tmp_path / f"design{suffix}", relaxation=True)
    assert size(letter, solve_file(tmp_path / f"design{suffix}")) == pytest.approx(SIZES[letter].min(), rel=1e-4)


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
def test_the_relaxation_has_every_constraint(suffix, tmp_path):
    import pyomo.core as pyo

    built = bd.builders.pyomo_model(problem("A", bd.MaxLevels("x", 3), unit=1e20))
    built.model.own = pyo.Constraint(expr=built.counts[1] >= 2)
    built.write(tmp_path / f"design{suffix}", relaxation=True)
    counts = solve_file(tmp_path / f"design{suffix}")
    assert counts @ COST <= 19
    assert counts[0] <= counts[4]
    assert np.count_nonzero(counts) <= 3
    assert 2 <= counts[1] <= counts.max() <= 3


def test_a_bad_destination_is_named(tmp_path):
    built = bd.builders.pyomo_model(problem("A"))
    with pytest.raises(bd.InputError, match=r"\.lp, \.mps or \.nl"):
        built.write(tmp_path / "design.txt")
    with pytest.raises(bd.InputError, match="cannot write"):
        built.write(tmp_path / "missing" / "design.lp")


@pytest.mark.parametrize(("solver", "package"), [("highs", "highspy"), ("scip_direct", "pyscipopt")])
def test_a_pyomo_solver_by_name(solver, package):
    pytest.importorskip(package)
    design = bd.solve(problem("D", unit=1e20), solver=solver)
    assert size("D", design.counts) == pytest.approx(SIZES["D"].min(), rel=1e-4)
    assert design.status == "optimal"


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS", "scs"])
def test_a_cvxpy_solver_by_name_is_checked(solver):
    least = bd.solve(problem("A"), integer=False).value
    design = bd.solve(problem("A", unit=1e20), integer=False, solver=solver)
    assert design.counts @ COST <= 19 * (1 + 1e-9)
    assert 0.999 < design.efficiency_bound <= least / design.value + 1e-9


@pytest.mark.parametrize(("integer", "installed"), [(True, "highs"), (False, "CLARABEL")])
def test_an_unknown_solver_lists_the_installed(integer, installed):
    with pytest.raises(bd.InputError, match=f"(?i){installed}"):
        bd.solve(problem("A"), integer=integer, solver="nonesuch")


def test_a_solver_that_cannot_take_the_model_is_refused():
    with pytest.raises(bd.BudgetDoeError, match="HIGHS"):
        bd.solve(problem("A"), integer=False, solver="HIGHS")


def solve_on_scip(path):
    scip = pytest.importorskip("pyscipopt").Model()
    scip.hideOutput()
    scip.readProblem(str(path))
    scip.optimize()
    values = {variable.name: scip.getVal(variable) for variable in scip.getVars()}
    return np.round([values[f"x(counts_{index})"] for index in range(len(X))]), scip.getObjVal()


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
@pytest.mark.parametrize("letter", "AD")
def test_the_file_is_the_exact_problem(letter, suffix, tmp_path):
    bd.builders.pyomo_model(problem(letter, unit=1e20)).write(tmp_path / f"design{suffix}")
    counts, objective = solve_on_scip(tmp_path / f"design{suffix}")
    assert (size(letter, counts), objective) == pytest.approx([SIZES[letter].min()] * 2, rel=3e-4)


@pytest.mark.parametrize("relaxation", [False, True])
@pytest.mark.parametrize("suffix", [".mps", ".lp"])
def test_fixed_counts_and_names_that_nearly_agree_survive(relaxation, suffix, tmp_path):
    budgets = [bd.Budget(np.ones(5), 7, name="gpu-h"), bd.Budget(np.eye(5)[2], 1, name="gpu h")]
    built = bd.builders.pyomo_model(problem("A", *budgets))
    built.counts[0].fix(2)
    built.write(path := tmp_path / f"design{suffix}", relaxation=relaxation)
    allowed = (DESIGNS[:, 0] == 2) & (DESIGNS[:, 2] <= 1) & (DESIGNS.sum(axis=1) <= 7)
    assert size("A", solve_on_scip(path)[0]) == pytest.approx(SIZES["A"][allowed].min(), rel=3e-4)
    assert "OBJSENSE" not in path.read_text()  # which GLPK rejects


def test_what_a_file_cannot_hold_is_refused(tmp_path):
    with pytest.raises(bd.InputError, match="relaxation=True"):
        bd.builders.pyomo_model(problem("E")).write(tmp_path / "design.lp")
    with pytest.raises(bd.InputError, match=r"\.nl"):
        bd.builders.write_model(bd.builders.two_level_model(50).model, tmp_path / "design.lp")
    assert not list(tmp_path.iterdir())
    bd.builders.write_model(bd.builders.two_level_model(50).model, tmp_path / "design.nl")
    assert (tmp_path / "design.nl").read_text().startswith("g")


@pytest.mark.parametrize("relaxation", [False, True])
@pytest.mark.parametrize("noise", [1e-5, 1e5])
def test_the_variances_unit_does_not_change_the_files_design(noise, relaxation, tmp_path):
    bd.builders.pyomo_model(replace(problem("D"), noise_sd=noise)).write(tmp_path / "design.mps", relaxation=relaxation)
    counts, objective = solve_on_scip(tmp_path / "design.mps")
    way, power = re.search(r"objective_(over|times)_2_to_the_(\d+)", (tmp_path / "design.mps").read_text()).groups()
    objective *= 2.0 ** (int(power) if way == "over" else -int(power)) / noise**2
    assert (size("D", counts), objective) == pytest.approx([SIZES["D"].min()] * 2, rel=3e-4)


@pytest.mark.parametrize(("name", "theirs"), [("m.lp", "m.lp"), ("m.nl", "m.nl"), ("m.nl", "m.col")])
def test_only_our_own_untouched_file_is_replaced(name, theirs, tmp_path):
    built = bd.builders.pyomo_model(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(4)]))
    built.write(tmp_path / name)
    built.write(tmp_path / name)
    ours = (tmp_path / theirs).read_bytes()
    (tmp_path / theirs).write_text("edited by hand")
    with pytest.raises(bd.InputError, match="overwrite=True"):
        built.write(tmp_path / name)
    assert (tmp_path / theirs).read_text() == "edited by hand"
    built.write(tmp_path / name, overwrite=True)
    assert (tmp_path / theirs).read_bytes() == ours
