"""Random models around the oracle's problems, in either library, whose answers are known by enumeration."""

from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from oracle import MOST, random_case
from pyomo.gdp import Disjunction

import budgetdoe as bd
from budgetdoe import builders

SCIP_SECONDS = 2  # it can take very long to show that no design is estimable
CONSTRAINTS = ["budget", "bill", "either", "disjunction", "rent", "slots", "twins", "norm"]
OBJECTIVES = ["variance", "variance", "cost", "both", "profit"]


def either(host, first, second):
    """One of two totals is at most 1."""
    switch = host.variable(1, whole=True)
    host.require(first <= 1 + MOST * switch, second <= 1 + MOST * (1 - switch))


class CvxpyHost:
    def __init__(self):
        self.constraints, self.parts = [], []

    def part(self, problem):
        self.parts.append(builders.cvxpy_part(problem, cp.Variable(len(problem.table), integer=True)))
        self.constraints += self.parts[-1].constraints
        return list(self.parts[-1].counts), self.parts[-1].variance

    def variable(self, most, whole=False):
        return cp.Variable(integer=whole, bounds=[0, most])

    def require(self, *constraints):
        self.constraints += constraints

    def squares(self, values):
        return cp.sum_squares(cp.hstack(values))

    def disjunction(self, first, second):
        either(self, first, second)

    def aim(self, expression, sign):
        self.model = cp.Problem((cp.Minimize if sign > 0 else cp.Maximize)(expression), self.constraints)

    def counts(self):
        return [part.counts.value.round() for part in self.parts]

    def solve_on_scip(self):
        try:
            self.model.solve(cp.SCIP, scip_params={"limits/time": SCIP_SECONDS})
        except (cp.SolverError, bd.InputError):
            return "refused or unfinished"
        return self.model.status if self.model.status in {cp.OPTIMAL, cp.INFEASIBLE} else "refused or unfinished"


class PyomoHost:
    def __init__(self):
        self.model, self.parts = pyo.ConcreteModel(), []
        self.model.rows, self.model.own = pyo.ConstraintList(), pyo.VarList()

    def _add(self, component):
        self.model.add_component(f"added{len(self.model.component_map())}", component)
        return component

    def part(self, problem):
        self.parts.append(self._add(builders.pyomo_part(problem)))
        return list(self.parts[-1].counts.values()), self.parts[-1].variance

    def variable(self, most, whole=False):
        variable = self.model.own.add()
        variable.domain, variable.bounds = pyo.Integers if whole else pyo.Reals, (0, most)
        return variable

    def require(self, *constraints):
        for constraint in constraints:
            self.model.rows.add(constraint)

    def squares(self, values):
        return sum(value**2 for value in values)

    def disjunction(self, first, second):
        self._add(Disjunction(expr=[[first <= 1], [second <= 1]]))

    def aim(self, expression, sign):
        self.model.goal = pyo.Objective(expr=expression, sense=sign)

    def counts(self):
        return [np.round([count.value for count in part.counts.values()]) for part in self.parts]

    def solve_on_scip(self):
        if Disjunction in self.model.collect_ctypes():
            pyo.TransformationFactory("gdp.bigm").apply_to(self.model, bigM=MOST)
        solver = pyo.SolverFactory("scip_direct")
        try:
            results = solver.solve(
                self.model, load_solutions=False, timelimit=SCIP_SECONDS, options={"display/verblevel": 0}
            )
        except NotImplementedError:
            return "refused or unfinished"
        if (ending := str(results.solver.termination_condition)) == "optimal":
            self.model.solutions.load_from(results)
        return ending if ending in {"optimal", "infeasible"} else "refused or unfinished"


@dataclass
class Hosted:
    """`objectives` has an axis for each part, over its `designs`. Lower is better, and infinite is infeasible."""

    host: object
    designs: list
    objectives: np.ndarray
    sign: int

    def reached(self):
        places = [
            np.flatnonzero((each == counts).all(axis=1))
            for each, counts in zip(self.designs, self.host.counts(), strict=True)
        ]
        assert all(map(len, places)), "a design breaks its own constraints"
        return self.objectives[tuple(place[0] for place in places)]


def total(weights, counts):
    return sum(float(weight) * count for weight, count in zip(weights, counts, strict=True))


def random_rule(random, host, counts, designs, kind, unit):
    """Add a rule to the host. Returns which designs meet it, and what it adds to the cost: as an expression, and as
    the least for each design."""
    size = len(counts)
    cost, limit = random.integers(1, 9, size), int(random.integers(10, 30))
    first, second = random.permutation(size) < size // 2, random.permutation(size) < 2
    if kind == "budget":
        host.require(total(cost * unit, counts) <= (limit + 0.5) * unit)
        return designs @ cost <= limit, 0, 0
    if kind == "bill":
        host.require(host.variable((limit + 0.5) * unit) == total(cost * unit, counts))
        return designs @ cost <= limit, 0, 0
    if kind in {"either", "disjunction"}:
        (host.disjunction if kind == "disjunction" else partial(either, host))(
            total(first, counts), total(second, counts)
        )
        return (designs @ first <= 1) | (designs @ second <= 1), 0, 0
    if kind == "rent":  # machines that take two runs each
        machines = host.variable(2, whole=True)
        host.require(total(first, counts) <= 2 * machines)
        return designs @ first <= 4, 3 * machines, 3 * np.ceil(designs @ first / 2)
    if kind == "slots":  # two days; the first half of the candidates can only use the first
        days = [[host.variable(MOST, whole=True) for _ in range(2)] for _ in counts]
        host.require(*(count == sum(own) for count, own in zip(counts, days, strict=True)))
        host.require(sum(own[0] for own in days) <= 3, sum(own[1] for own in days) <= 2)
        host.require(total(first, [own[1] for own in days]) <= 0)
        return (designs @ first <= 3) & (designs.sum(axis=1) <= 5), 0, 0
    if kind == "twins":  # runs of one candidate come in pairs
        host.require(counts[0] == 2 * host.variable(MOST, whole=True))
        return designs[:, 0] % 2 == 0, 0, 0
    assert kind == "norm"
    host.require(host.squares(counts) <= 10.5)
    return (designs**2).sum(axis=1) <= 10, 0, 0


def random_host(seed, library, *, units=True):
    """With `units`, costs may be in FLOPs. A solver that is called directly needs them near one."""
    random, host = np.random.default_rng([seed, 1]), library()
    unit = 10.0 ** random.choice([0, 0, -9, 19]) if units else 1.0
    cases = [random_case(seed + 10**7 * number) for number in range(1 + (random.random() < 0.2))]
    cost, costs, variances, sizes = 0, [], [], []
    for case in cases:
        problem, designs = case.problem, case.designs
        limit, *others = problem.constraints
        moved = random.random() < 0.3  # the run count becomes the host's business
        counts, variance = host.part(replace(problem, constraints=others) if moved else problem)
        if moved:
            host.require(sum(counts) <= limit.at_most if limit.n is None else sum(counts) == limit.n)
        prices = random.integers(1, 9, len(counts))
        cost, least, allowed = cost + total(prices, counts), 1.0 * designs @ prices, np.ones(len(designs), dtype=bool)
        for kind in random.choice(CONSTRAINTS, random.integers(3), replace=False):
            fine, added, least_added = random_rule(random, host, counts, designs, kind, unit)
            cost, least, allowed = cost + added, least + least_added, allowed & fine
        sizes.append(np.where(allowed, [case.size(design) for design in designs], np.inf))
        costs.append(least)
        variances.append(variance)
    usual = [np.median(each[each < np.inf]) * 1.0137 if (each < np.inf).any() else 1.0 for each in sizes]
    variance = sum(each / scale for each, scale in zip(variances, usual, strict=True))
    size, spent = sum(np.ix_(*(each / scale for each, scale in zip(sizes, usual, strict=True)))), sum(np.ix_(*costs))
    if len(cases) > 1:
        host.require(unit * cost <= 45.5 * unit)
        size = np.where(spent <= 45, size, np.inf)

    kind, sign = random.choice(OBJECTIVES), 1
    if kind == "variance":
        goal, objectives = variance, size
    elif kind == "cost":
        host.require(variance <= len(cases))
        goal, objectives = unit * cost, np.where(size <= len(cases), unit * spent, np.inf)
    elif kind == "both":
        goal, objectives = unit * (cost + 20 * variance), unit * (spent + 20 * size)
    else:
        sign, goal, objectives = -1, 1000 - cost - 50 * variance, spent + 50 * size - 1000
    host.aim(goal, sign)
    return Hosted(host, [case.designs for case in cases], objectives, sign)


def _built(seed, library, **options):
    """None if a problem is refused at the door, which must be for a true reason."""
    try:
        return random_host(seed, library, **options)
    except (bd.Infeasible, bd.NotEstimable):
        bests = [random_case(seed + 10**7 * number).best() for number in range(2)]
        assert any(best is None or best == np.inf for best in bests), "a problem with an answer was refused"
        return None


def check_solve_model(seed, library):
    """The answer is feasible and the best, its bound is true, and a refusal is for a true reason."""
    if (hosted := _built(seed, library)) is None:
        return
    best = hosted.objectives.min(initial=np.inf)
    try:
        result = builders.solve_model(hosted.host.model, effort=10)
    except (bd.Infeasible, bd.NotEstimable):
        assert best == np.inf, "a model with an answer was refused"
        return
    reached, tolerance = hosted.reached(), 1e-7 * abs(best)
    assert reached < np.inf, "the answer is not feasible"
    assert reached <= hosted.sign * result.objective + tolerance, "the objective is not that of the answer"
    assert hosted.sign * result.bound <= best + tolerance, "the bound is false"
    assert result.status == "optimal"
    assert hosted.sign * result.objective <= best + 1.01e-4 * abs(best), "the answer is not the best"


def check_scip(seed, library):
    """SCIP takes the model as it stands and finds the best design, or refuses it."""
    if (hosted := _built(seed, library, units=False)) is None:
        return "refused or unfinished"
    best, ending = hosted.objectives.min(initial=np.inf), hosted.host.solve_on_scip()
    if ending == "optimal" and best == np.inf:  # within its tolerances, a singular design has a huge finite variance
        with pytest.raises(bd.NotEstimable):
            [part.design() for part in hosted.host.parts]
    elif ending == "optimal":
        assert hosted.reached() <= best + 3e-4 * abs(best) < np.inf, "the design is not the best"
    elif ending == "infeasible":
        assert best == np.inf, f"a model with an answer ended as {ending}"
    return ending
