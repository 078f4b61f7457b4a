"""Install the project into .venv, then run the linters, build the site and run the tests. Needs only Python."""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
TOOLS = ROOT / ".venv" / ("Scripts" if sys.platform == "win32" else "bin")
STEPS = [
    "python -m pip install --quiet --disable-pip-version-check --editable .[dev]",
    "ruff check",
    "ruff format --check",
    "lint-imports",
    "mypy",
    "python docs/build_site.py",
    "pytest --quiet --numprocesses auto --dist worksteal",
]

if __name__ == "__main__":
    if not TOOLS.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    for step in STEPS:
        print(f"$ {step}", flush=True)
        program, *arguments = step.split()
        if status := subprocess.call([TOOLS / program, *arguments], cwd=ROOT):
            sys.exit(status)
