"""Start-up stays quick because the libraries load only where they are used."""

import subprocess
import sys

import pytest

from budgetdoe.cli import COMMANDS

SOLVERS = {"clarabel", "cvxpy", "daqp", "highspy", "pyomo", "pyscipopt"}
HEAVY = SOLVERS | {"formulaic", "joblib", "matplotlib", "numpy", "openpyxl", "pandas", "pyarrow", "scipy"}


def loaded(code):
    """The packages that a new interpreter has imported after running `code`."""
    report = f"{code}\nimport sys; print(*sys.modules, file=sys.stderr)"
    modules = subprocess.run([sys.executable, "-c", report], capture_output=True, text=True, check=True).stderr
    return {name.partition(".")[0] for name in modules.split()}


def test_importing_the_package_loads_nothing_heavy():
    packages = loaded("import budgetdoe")
    assert "budgetdoe" in packages
    assert not packages & HEAVY


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_loads_nothing_heavy(command):
    arguments = [*command.split(), "--help"]
    assert not loaded(f"from budgetdoe.cli import main; assert main({arguments}) == 0") & HEAVY


def test_a_public_name_loads_its_libraries_on_first_use():
    assert "numpy" in loaded("import budgetdoe; budgetdoe.Problem")
