"""Time everyday-sized problems with the default options. Each should take under 5 s.

python benchmarks/everyday.py [WORD]    runs the cases whose names hold WORD
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import budgetdoe as bd
from budgetdoe.plots import designs, save

LIMIT = 5.0

SURFACE = bd.grid(**dict.fromkeys("abc", np.linspace(-1, 1, 5)))
SURFACE["cost"] = 10 + 4 * SURFACE.a + 2 * SURFACE.b
DOSES = bd.grid(dose=np.geomspace(0.1, 100, 60))
DOSES["cost"] = 1 + DOSES.dose / 50


class ROptimal(bd.CustomCriterion):
    def size(self, covariance):
        return np.exp(np.log(covariance.diagonal()).mean())

    def gradient(self, covariance):
        return np.diag(self.size(covariance) / covariance.diagonal() / len(covariance))


def surface(criterion, *constraints):
    """125 candidates, 10 parameters and about 25 runs."""
    limits = [bd.Budget("cost", 220), *constraints]
    return bd.Problem(SURFACE, "quadratic(a, b, c)", criterion=criterion, constraints=limits)


def doses(criterion, draws):
    """60 candidates, 4 parameters and about 30 runs."""
    random = np.random.default_rng(0)
    guess = {"base": 0, "top": 1, "half": random.lognormal(1.5, 0.7, draws), "hill": random.uniform(1, 2, draws)}
    model = bd.Nonlinear("base + top / (1 + (half / dose) ** hill)", guess)
    return bd.Problem(DOSES, model, criterion=criterion, constraints=[bd.Budget("cost", 40)])


def diagnostics(folder):
    design = bd.solve(surface("D"), effort=0.1)
    for draw in (designs.design, designs.sensitivity, designs.prediction_variance):
        save(draw(design), folder / "figure.png")
    return str(bd.diagnose(design, criteria=list("DAIEG"))), bd.run_sheet(design)


def export(folder):
    built = bd.builders.pyomo_model(surface("A"))
    design = built.solve()
    built.write(folder / "design.mps")
    return design


def cases(folder):
    problems = {
        "average over 100 draws": doses("D", 100),
        "worst case over 20 draws": doses(bd.WorstCase("D"), 20),
        "weighted A and D": surface(bd.Weighted(["A", "D"])),
        "A, at least 95% D-efficient": surface("A", bd.MinEfficiency("D", 0.95)),
        "own criterion": surface(ROptimal()),
    }
    for kind, integer in {"whole": True, "relaxed": False}.items():
        for name, problem in problems.items():
            yield f"{name}, {kind}", lambda problem=problem, integer=integer: bd.solve(problem, integer=integer)
        for name, asked in {"a D value": {"value": 25}, "standard errors": {"standard_errors": 0.4}}.items():
            options = asked | {"integer": integer}
            yield f"cheapest for {name}, {kind}", lambda options=options: bd.cheapest(surface("D"), **options)
    yield "precision at 8 budgets", lambda: bd.precision_curve(surface("D"), np.geomspace(100, 800, 8))
    yield "diagnostics, figures and sheet", lambda: diagnostics(folder)
    yield "export after solving", lambda: export(folder)
    yield "solver by name, whole", lambda: bd.solve(surface("D"), solver="highs")
    yield "solver by name, relaxed", lambda: bd.solve(surface("D"), integer=False, solver="SCS")


def main(word=""):
    slowest = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases(Path(folder)):
            if word in name:
                start = time.process_time()
                result = case()
                slowest = max(slowest, seconds := time.process_time() - start)
                bound = (
                    result.cost_bound / result.cost
                    if hasattr(result, "cost")
                    else getattr(result, "efficiency_bound", None)
                )
                print(f"{name:42}{seconds:6.2f} s" + ("" if bound is None else f"   bound {bound:.4f}"), flush=True)
    return slowest > LIMIT


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
