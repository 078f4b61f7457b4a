"""Install the last commit in fresh environments outside the checkout, and use it there. Needs `pip install uv`.

    python benchmarks/packaging_check.py [wheel] [git] [oldest] [newest] [--oldest PYTHON] [--newest PYTHON]

`wheel` and `git` install the package in those two ways, then plan and fit. `oldest` runs the tests on the lowest
declared version of each dependency, and `newest` on the highest. The status is 1 if any check fails.
"""

import argparse
import json
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
CHECKS = ["wheel", "git", "oldest", "newest"]
TEST_TOOLS = ["pytest", "hypothesis", "scikit-learn", "statsmodels"]


def output(*command, folder=None):
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def environment(folder, python, *requirements):
    """A new environment's interpreter."""
    output(*UV, "venv", "--python", python, folder)
    output(*UV, "pip", "install", "--python", folder, *requirements)
    return folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"


def build(clone, folder):
    """The wheel, built from the sdist. Between them they hold every tracked file that users need, and no other."""
    output(*UV, "build", "--out-dir", folder, clone)
    [wheel], [sdist] = folder.glob("*.whl"), folder.glob("*.tar.gz")
    tracked = set(output("git", "ls-files", folder=clone).splitlines())
    with zipfile.ZipFile(wheel) as archive:
        packed = {f"src/{name}" for name in archive.namelist() if ".dist-info/" not in name}
    odd = packed ^ {name for name in tracked if name.startswith("src/")}
    assert not odd, f"the wheel and src/ differ in {sorted(odd)}"
    assert {"src/budgetdoe/py.typed", "src/budgetdoe/__init__.pyi"} <= packed, "the wheel lacks its types"
    with tarfile.open(sdist) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()} - {"PKG-INFO"}
    odd = {name for name in packed ^ tracked if not name.startswith(".")}
    assert not odd, f"the sdist and the repository differ in {sorted(odd)}"
    print(f"built a wheel of {wheel.stat().st_size // 1000} kB and an sdist of {sdist.stat().st_size // 1000} kB")
    return wheel


def plan_and_fit(python, clone):
    """Both commands work with no optional package, and print nothing but their result."""
    command, folder = python.with_name("budgetdoe"), python.parents[1]
    plan = ["plan", "--budget", "1e21", "--target", "1e23", "--out", "plan.csv", "--plot", "plan.png", "--json"]
    json.loads(output(command, *plan, folder=folder))
    assert (folder / "plan.csv").stat().st_size and (folder / "plan.png").stat().st_size, "the plan is empty"
    fit = ["fit", clone / "models" / "scaling" / "simulated_sweep.csv", "--at", "7B,2T", "--json"]
    [forecast] = json.loads(output(command, *fit, folder=folder))["forecasts"]
    assert 1 < forecast["lower"] < forecast["loss"] < forecast["upper"] < 3, f"a wrong forecast: {forecast}"


def run_tests(python, clone, wheel):
    """Add the wheel and the test tools, leaving every installed version as it is."""
    pins = python.with_name("pins.txt")
    pins.write_text(output(sys.executable, "-m", "uv", "pip", "freeze", "--python", python))
    print(output(python, "--version").strip(), *pins.read_text().split(), flush=True)
    output(*UV, "pip", "install", "--python", python, "--constraints", pins, wheel, *TEST_TOOLS)
    plan_and_fit(python, clone)
    subprocess.run(
        [python, "-m", "pytest", "--quiet", "--tb=short", "--continue-on-collection-errors"], cwd=clone, check=True
    )


def check(name, clone, wheel, arguments):
    folder = clone.with_name(name)
    if name in {"wheel", "git"}:
        source = wheel if name == "wheel" else f"git+{clone.as_uri()}"
        plan_and_fit(environment(folder, sys.executable, source), clone)
    else:
        python, order = (arguments.oldest, "lowest-direct") if name == "oldest" else (arguments.newest, "highest")
        declared = ["--requirements", clone / "pyproject.toml", "--extra", "scip", "--only-binary", ":all:"]
        run_tests(environment(folder, python, "--resolution", order, *declared), clone, wheel)


def main():
    classifiers = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["classifiers"]
    pythons = [line.rpartition(" ")[2] for line in classifiers if ":: Python :: 3." in line]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", default=CHECKS, help="default: all")
    parser.add_argument("--oldest", default=pythons[0], help="a Python version or path (default: %(default)s)")
    parser.add_argument("--newest", default=pythons[-1], help="likewise (default: %(default)s)")
    arguments = parser.parse_args()
    if not set(arguments.checks) <= set(CHECKS):
        parser.error(f"the checks are {', '.join(CHECKS)}")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        output("git", "clone", "--quiet", ROOT, clone)
        wheel = build(clone, Path(scratch, "dist"))
        for name in arguments.checks:
            try:
                check(name, clone, wheel, arguments)
                print(f"{name}: passed", flush=True)
            except (AssertionError, subprocess.CalledProcessError, json.JSONDecodeError) as error:
                print(f"{name}: FAILED: {error}", flush=True)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
