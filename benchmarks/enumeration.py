"""Check every route against enumeration on many random problems.

    python benchmarks/enumeration.py CASES [--first SEED] [--kinds plain few] [--checks auto proof ...]

The kind "few" has priors, fewer runs than parameters, completed runs and random blocks.
"""

import argparse
import itertools
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oracle import check_evaluate, check_relaxed, check_whole, few_runs_case, random_case, solve_without_walks

import budgetdoe as bd
from budgetdoe import builders

KINDS = {"plain": random_case, "few": few_runs_case}
CHECKS = {
    "auto": partial(check_whole, solve=bd.solve),
    "proof": partial(check_whole, solve=solve_without_walks),
    "evaluate": check_evaluate,
    "pyomo": partial(check_whole, solve=lambda problem: builders.pyomo_model(problem).solve()),
    "relaxed": lambda case: case.indicators or check_relaxed(case),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, help="of each kind")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    given = parser.parse_args()
    failures = 0
    for seed, kind in itertools.product(range(given.first, given.first + given.cases), given.kinds):
        case = KINDS[kind](seed)
        for name in given.checks:
            try:
                CHECKS[name](case)
            except Exception as error:
                failures += 1
                print(f"{kind} {seed}, {name}: {error!r}", flush=True)
    print(f"{given.cases * len(given.kinds)} cases, {failures} failures")
    sys.exit(failures > 0)
