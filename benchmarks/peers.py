"""Run the installed peers beside budgetdoe, one at a time on one thread, and print Markdown tables.

    python benchmarks/peers.py [relaxed] [whole] [budget] [proof] [--only TEXT] [--rscript PATH] [--pyoptex PYTHON]

The peers are R's OptimalDesign and AlgDesign, and pyoptex. Any that is not installed is skipped.
"""

import os

os.environ.update(
    dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
)
os.environ["RGL_USE_NULL"] = "TRUE"  # OptimalDesign loads a graphics package, which would look for a screen

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peer_cases import CASES

import budgetdoe as bd

DRIVERS = Path(__file__).with_name("drivers")
CERTIFIED = 1 - 1.01e-6  # 0.999999, less rounding


class Answer(NamedTuple):
    points: np.ndarray
    counts: np.ndarray
    seconds: float
    bound: float | None = None


def ours(case, seconds, integer=True):
    """The clock covers declaring the problem as well as solving it."""
    names = [f"x{index}" for index in range(case.factors)]
    if case.listed:
        declared = [case.rows(case.points)]
    else:
        products = ["*".join(names[index] for index in term) for term in case.terms if term]
        formula = " + ".join(f"I({product})" if "*" in product else product for product in products)
        declared = [bd.Region(dict.fromkeys(names, case.levels)), formula]
    limits = map(bd.Budget, case.costs(case.points).T, case.limits) if case.budgets else [bd.RunCount(case.runs or 1)]
    start = time.process_time()
    problem = bd.Problem(*declared, criterion=case.criterion, constraints=list(limits))
    design = bd.solve(problem, integer=integer, time_limit=seconds)
    spent = time.process_time() - start
    points = case.points if case.listed else design.problem.table[names].to_numpy(float)
    return Answer(points, design.counts, spent, float(design.efficiency_bound))


def output(*command):
    return subprocess.run([str(part) for part in command], check=True, capture_output=True, text=True).stdout


def in_r(rscript, method, case, seconds):
    if not case.listed:
        return None
    matrices = {"rows": case.rows(case.points)}
    if case.budgets:
        matrices |= {"costs": case.costs(case.points), "limits": case.limits[None]}
    with tempfile.TemporaryDirectory() as folder:
        for name, matrix in matrices.items():
            np.append(matrix.shape[1], matrix).astype(float).tofile(Path(folder, name))
        output(rscript, DRIVERS / "run_r.R", folder, method, case.criterion, seconds, case.runs)
        answer = np.fromfile(Path(folder, "answer"))
    return Answer(case.points, answer[1:], answer[0])


def in_pyoptex(python, case, seconds):
    if not case.levels:  # it searches over factors, and takes no list of regressors
        return None
    job = {key: getattr(case, key) for key in ("criterion", "factors", "terms", "levels", "runs", "budgets")}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job | {"seconds": seconds}))
        output(python, DRIVERS / "run_pyoptex.py", folder)
        answer = json.loads(Path(folder, "answer.json").read_text())
    return Answer(np.array(answer["points"]), np.ones(len(answer["points"])), answer["seconds"])


def installed_peers(rscript, python):
    """Each installed method, as a function of a case and a time limit that gives None if it cannot take the case."""
    packages = {"OptimalDesign": ["od_REX", "od_KL", "od_RC"], "AlgDesign": ["optFederov"], "pyoptex": ["pyoptex"]}
    methods = {}
    print(f"- budgetdoe {version('budgetdoe')}")
    for package, names in packages.items():
        if package == "pyoptex":
            probe = [python, "-c", "from importlib.metadata import version; print(version('pyoptex'), end='')"]
        else:
            probe = [rscript, "-e", f"cat(getNamespaceVersion('{package}'))"]
        try:
            print(f"- {package} {output(*probe)}")
        except (OSError, subprocess.CalledProcessError):
            print(f"- {package}: skipped, as {probe[0]} is missing or cannot load it")
            continue
        for name in names:
            methods[name] = partial(in_pyoptex, python) if package == "pyoptex" else partial(in_r, rscript, name)
    return methods


def attempt(method, case, seconds):
    """One peer's crash does not end the comparison: it scores as an empty design."""
    try:
        return method(case, seconds)
    except subprocess.CalledProcessError as error:
        print(f"a peer failed on {case.name}: {error.stderr.strip()[-400:]}", file=sys.stderr)
        return Answer(np.zeros((0, case.factors)), np.zeros(0), 0.0)


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title, *columns):
    print(f"\n{title}\n")
    line("Problem", "Parameters", "Criterion", *columns)
    print("|---|---:|---|" + "---:|" * len(columns))


def row(case, *cells):
    line(case.name, len(case.terms), case.criterion, *cells)


def relaxed(cases, peers, seconds):
    heading("CPU seconds to a certified efficiency of 0.999999:", "budgetdoe", *peers, *["Ratio"] * len(peers))
    for case in cases:
        answers = [ours(case, seconds, integer=False), *(attempt(peer, case, seconds) for peer in peers.values())]
        late = [not answer.counts.any() or case.relaxed_bound(answer.counts) < CERTIFIED for answer in answers]
        cells = [f"{'> ' * is_late}{answer.seconds:.3f}" for answer, is_late in zip(answers, late, strict=True)]
        if peers:
            ratio = answers[1].seconds / answers[0].seconds
            cells.append("–" if all(late) else f"{'< ' * late[0]}{'> ' * late[1]}{ratio:.1f}")
        row(case, *cells)


def quality(cases, peers, seconds):
    title = (
        f"Efficiency against the best design found, after {seconds / 10:g} s of ours and {seconds:g} s of each peer:"
    )
    heading(title, "Budgets" if cases[0].budgets else "Runs", "budgetdoe", *peers)
    spent = {}
    for case in cases:
        answers = {"budgetdoe": ours(case, seconds / 10)}
        answers |= {name: attempt(peer, case, seconds) for name, peer in peers.items()}
        merits = {name: case.merit(answer.points, answer.counts) for name, answer in answers.items() if answer}
        cells = dict.fromkeys(answers, "–")
        for name, merit in merits.items():
            spent.setdefault(name, []).append(answers[name].seconds)
            share = merit and merit / max(merits.values())
            cells[name] = "**1**" if share > 1 - 1e-9 else f"{min(share, 0.9999):.4f}" if share else "failed"
        row(case, len(case.budgets) or case.runs, *cells.values())
    print("\nCPU seconds used:", ", ".join(f"{name} {min(s):.1f}–{max(s):.1f}" for name, s in spent.items()) + ".")


def proof(cases, peers, seconds):
    title = f"CPU seconds to prove a design within 0.01% of the best, stopped at {seconds:g} s:"
    columns = [f"{name}, {column}" for name in peers for column in ("one call", "efficiency")]
    heading(title, "Runs", "budgetdoe", "Proved bound", *columns)
    for case in cases:
        answer = ours(case, seconds)
        merit = case.merit(answer.points, answer.counts)
        assert merit, f"{case.name}: our design breaks a rule"
        cells = [f"{'> ' * (answer.bound < 1 - 1e-4)}{answer.seconds:.3f}", f"{np.floor(answer.bound * 1e4) / 1e4:.4f}"]
        for peer in peers.values():
            theirs = attempt(peer, case, 0)
            share = case.merit(theirs.points, theirs.counts) / merit
            assert share * answer.bound <= 1 + 1e-9, f"{case.name}: a peer's design disproves our bound"
            cells += [f"{theirs.seconds:.3f}", f"{share:.4f}" if share else "failed"]
        row(case, case.runs, *cells)


SECTIONS = {
    "relaxed": (relaxed, ["od_REX"]),
    "whole": (quality, ["od_KL", "optFederov", "pyoptex"]),
    "budget": (quality, ["od_RC", "pyoptex"]),
    "proof": (proof, ["optFederov"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help="default: all")
    parser.add_argument("--only", default="", metavar="TEXT", help="problems whose name contains this")
    parser.add_argument("--seconds", type=float, default=10, help="the time limit; we get a tenth for whole and budget")
    parser.add_argument("--rscript", default="Rscript", metavar="PATH", help="the Rscript that has the R packages")
    parser.add_argument("--pyoptex", default=sys.executable, metavar="PYTHON", help="the interpreter that has pyoptex")
    arguments = parser.parse_args()
    if not set(arguments.sections) <= set(SECTIONS):
        parser.error(f"the sections are {', '.join(SECTIONS)}")
    methods = installed_peers(arguments.rscript, arguments.pyoptex)
    for case in (CASES["relaxed"][0], CASES["proof"][0], CASES["whole"][4]):  # imports are not timed, for anyone
        ours(case, 1, integer=bool(case.runs))
    for section in arguments.sections:
        report, names = SECTIONS[section]
        if cases := [case for case in CASES[section] if arguments.only in case.name]:
            report(cases, {name: methods[name] for name in names if name in methods}, arguments.seconds)


if __name__ == "__main__":
    main()
