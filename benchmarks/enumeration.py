"""Check every route against enumeration on many random problems: python benchmarks/enumeration.py CASES [FIRST]"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oracle import check_relaxed, check_whole, random_case

import budgetdoe as bd
from budgetdoe import builders

CHECKS = {
    "auto": partial(check_whole, solve=bd.solve),
    "pyomo": partial(check_whole, solve=lambda problem: builders.pyomo_model(problem).solve()),
    "relaxed": lambda case: case.indicators or check_relaxed(case),
}

if __name__ == "__main__":
    cases, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    failures = 0
    for seed in range(first, first + cases):
        for name, check in CHECKS.items():
            try:
                check(random_case(seed))
            except Exception as error:
                failures += 1
                print(f"seed {seed}, {name}: {error!r}", flush=True)
    print(f"{cases} cases, {failures} failures")
    sys.exit(failures > 0)
