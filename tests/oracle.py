"""Random small problems whose answers are known by enumeration, scored without the package."""

import itertools
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

import budgetdoe as bd

CRITERIA = ["A", "D", "E", "G", "I", "c", "L", "Ds"]
MOST = 6  # runs in all


@dataclass
class Case:
    problem: bd.Problem
    designs: np.ndarray  # every feasible one
    size: object  # counts -> the criterion as a size to be made small, infinite if not estimable
    indicators: bool

    def best(self):
        return min(map(self.size, self.designs), default=None)


@cache
def all_designs(candidates):
    choices = itertools.combinations_with_replacement(range(candidates + 1), MOST)
    return np.array([np.bincount(choice, minlength=candidates + 1)[:-1] for choice in choices])


def scorer(rows, known, targets, letter):
    def size(counts):
        information = known + (rows.T * counts) @ rows
        inverse = np.linalg.pinv(information, rcond=1e-11, hermitian=True)
        if not np.allclose(targets @ inverse @ information, targets, atol=1e-6):
            return np.inf
        covariance = targets @ inverse @ targets.T
        if letter in {"D", "Ds"}:
            return np.linalg.det(covariance) ** (1 / len(covariance))
        if letter in {"E", "G"}:
            return np.linalg.eigvalsh(covariance)[-1] if letter == "E" else covariance.diagonal().max()
        return covariance.trace() / (len(covariance) if letter == "I" else 1)

    return size


def random_constraint(random, table, designs, kind):
    """A constraint, and which designs meet it."""
    count = len(table)
    mask, other = random.random((2, count)) < 0.45
    mask[random.integers(count)] = True
    levels = np.array([designs[:, table.level == level].sum(axis=1) for level in table.level.unique()]).T
    k = int(random.integers(1, 4))
    if kind == "budget":
        cost, unit = random.integers(0, 9, count), 10.0 ** random.choice([-12, -1, 0, 20])
        limit = int(random.integers(5, 30))
        return bd.Budget(cost * unit, limit * unit), designs @ cost <= limit
    if kind == "caps":
        return bd.MaxRepeats(k), designs.max(axis=1) <= k
    if kind == "quota":
        return bd.Quota(mask, at_least=k - 1, at_most=k + 1), abs(designs @ mask - k) <= 1
    if kind == "share":
        return bd.Quota(mask, at_most=0.5, share=True), 2 * designs @ mask <= designs.sum(axis=1)
    if kind == "required":
        return bd.Required(np.arange(count) == k), designs[:, k] >= 1
    if kind == "matrix":
        row, low, width = random.integers(-2, 3, count), random.integers(-3, 4), random.integers(0, 3)
        return bd.LinearConstraint(row, low, low + width), (designs @ row >= low) & (designs @ row <= low + width)
    if kind == "callable":
        return lambda runs: runs.total(where=mask) >= runs.total(where=other), designs @ mask >= designs @ other
    if kind == "levels":
        return bd.MaxLevels("level", k), (levels > 0).sum(axis=1) <= k
    if kind == "batch":
        return bd.MinBatch(2, by="level"), (levels != 1).all(axis=1)
    if kind == "either":
        return bd.OneOf(mask, other), (designs @ mask == 0) | (designs @ other == 0)
    if kind == "implies":
        return lambda runs: runs.any(mask) <= runs.any(other), (designs @ mask == 0) | (designs @ other > 0)
    assert kind == "setup"
    cost, limit = random.uniform(0.5, 3, count), random.uniform(8, 16)
    return bd.Budget(cost, limit, setup=k, per="level"), designs @ cost + k * (levels > 0).sum(axis=1) <= limit


LINEAR = ["budget", "budget", "caps", "quota", "share", "required", "matrix", "callable"]
INDICATORS = ["levels", "batch", "either", "implies", "setup"]


def random_criterion(random, letter, rows, names):
    """The criterion, and its targets."""
    size = len(names)
    if letter == "c":
        targets = rows[:1] + rows[1:2] / 2 if random.random() < 0.5 else random.normal(size=(1, size))
        return bd.COptimal(targets[0]), targets
    if letter == "L":
        targets = random.normal(size=(2, size))
        return bd.LOptimal(targets), targets
    if letter == "Ds":
        return bd.DOptimal(names[1:]), np.eye(size)[1:]
    return letter, rows if letter in "GI" else np.eye(size)


def random_limits(random, table, runs, kinds):
    """Constraints, the designs that meet them, and whether any has indicators."""
    designs, exact = all_designs(len(table)), random.random() < 0.5
    constraints = [bd.RunCount(runs) if exact else bd.RunCount(at_most=runs)]
    designs = designs[designs.sum(axis=1) == runs if exact else designs.sum(axis=1) <= runs]
    chosen = random.choice(kinds, random.integers(0, 4))
    for kind in chosen:
        constraint, met = random_constraint(random, table, designs, kind)
        constraints.append(constraint)
        designs = designs[met]
    return constraints, designs, bool({*chosen} & {*INDICATORS})


def random_case(seed, kinds=LINEAR + INDICATORS):
    random = np.random.default_rng(seed)
    count, size = int(random.integers(4, 8)), int(random.integers(2, 5))
    rows = random.normal(size=(count, size)) if random.random() < 0.6 else 1.0 * random.integers(-1, 3, (count, size))
    rows[0, 0] = 1
    names = [f"x{index}" for index in range(size)]
    noise = random.uniform(0.5, 2, count) if random.random() < 0.3 else np.ones(count)
    table = pd.DataFrame(rows, columns=names).assign(level=random.integers(0, 4, count), noise=noise)

    known, prior, completed = np.zeros((size, size)), None, None
    if random.random() < 0.2:
        prior, known = bd.Prior(sd=2.0), np.eye(size) / 4
    if random.random() < 0.2:
        past = random.normal(size=(2, size))
        completed, known = pd.DataFrame(past, columns=names).assign(noise=1.0), known + past.T @ past

    letter = CRITERIA[random.integers(len(CRITERIA))]
    criterion, targets = random_criterion(random, letter, rows, names)
    constraints, designs, indicators = random_limits(random, table, int(random.integers(3, MOST + 1)), kinds)
    problem = bd.Problem(
        table,
        lambda runs: runs[names],
        criterion=criterion,
        constraints=constraints,
        prior=prior,
        completed=completed,
        noise_sd="noise",
    )
    return Case(problem, designs, scorer(rows / noise[:, None], known, targets, letter), indicators)


def few_runs_case(seed, kinds=LINEAR + INDICATORS):
    """A prior, often more parameters than runs, and at times completed runs and random blocks."""
    random = np.random.default_rng([seed, 1])
    count, size = int(random.integers(5, 10)), int(random.integers(2, 10))
    rows = np.eye(count, size) if random.random() < 0.2 else random.normal(size=(count, size))
    names = [f"x{index}" for index in range(size)]
    table = pd.DataFrame(rows, columns=names).assign(level=random.integers(0, 4, count))

    sd = np.exp(random.normal(1, 1.5 * random.random(), size))
    if random.random() < 0.5:
        root = random.normal(size=(size, size + 2)) * sd[:, None]
        prior, known = bd.Prior(covariance=root @ root.T), np.linalg.inv(root @ root.T)
    else:
        sd[: random.choice([0, 0, 1, 2])] = np.inf
        prior, known = bd.Prior(sd=sd), np.diag(sd**-2.0)
    letter = random.choice([*CRITERIA, "A", "D", "D", "D"])
    criterion, targets = random_criterion(random, letter, rows, names)

    def response(runs):
        return runs[names]

    if blocked := random.random() < 0.4:
        block_sd = random.choice([0.3, 1, 4])
        response = bd.Blocks(response, "level", sd=block_sd)
        rows = np.hstack([rows, pd.get_dummies(table.level).to_numpy(float)])
        blocks = rows.shape[1] - size
        known, targets = block_diag(known, np.eye(blocks) / block_sd**2), np.pad(targets, ((0, 0), (0, blocks)))
    completed = None
    if random.random() < 0.3:
        repeated = random.choice(count, 1 if blocked else 2)
        completed, known = table.iloc[repeated], known + rows[repeated].T @ rows[repeated]

    constraints, designs, indicators = random_limits(random, table, int(random.integers(1, MOST + 1)), kinds)
    if random.random() < 0.5:
        constraints, designs = [*constraints, bd.MaxRepeats(1)], designs[designs.max(axis=1, initial=0) <= 1]
    problem = bd.Problem(
        table, response, criterion=criterion, constraints=constraints, prior=prior, completed=completed
    )
    return Case(problem, designs, scorer(rows, known, targets, letter), indicators)


def branching_case(seed):
    """Few runs of many similar candidates, where the relaxation is far from any design. Odd seeds count rank."""
    random = np.random.default_rng([seed, 2])
    size, runs = (9, 4) if seed % 2 else (4, 5)
    rows, cost = random.uniform(size=(12, size)), random.uniform(1, 2, 12)
    letter = ["D", "A", "Ds", "I", "A"][seed % 5]
    criterion, targets = random_criterion(random, letter, rows, [f"x{index}" for index in range(size)])
    designs = all_designs(12)
    designs = designs[(designs.sum(axis=1) == runs) & (designs @ cost <= 1.5 * runs)]
    limits = [bd.RunCount(runs), bd.Budget(cost, 1.5 * runs)]
    problem = bd.Problem(rows, criterion=criterion, constraints=limits, prior=bd.Prior(sd=3.0) if seed % 2 else None)
    return Case(problem, designs, scorer(rows, np.eye(size) / 9 * (seed % 2), targets, letter), indicators=False)


def check_whole(case, solve):
    """The answer is feasible and the best, its bound is true, and a refusal is for a true reason."""
    best = case.best()
    try:
        design = solve(case.problem)
    except bd.Infeasible:
        assert best is None, "a feasible problem was called infeasible"
        return
    except bd.NotEstimable:
        assert best is None or best == np.inf, "an estimable design exists"
        return
    assert (case.designs == design.counts).all(axis=1).any(), "the design is not feasible"
    efficiency = best / case.size(design.counts)
    assert design.efficiency_bound <= efficiency + 1e-9, "the bound is false"
    assert design.status == "optimal", f"not proved: {design.efficiency_bound}"
    assert efficiency >= 1 - 1e-4


def solve_without_walks(problem):
    """The walks usually have the answer first, which would hide a prover that wrongly prunes."""
    from budgetdoe.accelerators.tabu import Walk

    def only_the_start(walk, start, barred_at_first, duals):
        if walk.incumbent.counts is None:
            walk.incumbent.offer_sparse(walk.universe, start)
        yield 0.01

    with patch.object(Walk, "run", only_the_start):
        return bd.solve(problem, effort=10)


def check_evaluate(case):
    """The bound that `evaluate` gives the worst design is true. Unlike a search, it has no good design to stop at."""
    sizes = np.array([case.size(design) for design in case.designs])
    if np.isfinite(sizes).any():
        worst = np.where(np.isfinite(sizes), sizes, 0).argmax()
        bound = bd.evaluate(case.problem, case.designs[worst]).efficiency_bound
        assert bound <= sizes.min() / sizes[worst] * (1 + 1e-7), "the bound is false"


def check_relaxed(case):
    """Both routes reach one value, which no design in whole runs beats."""
    best = case.best()
    if best is None or best == np.inf:
        return
    designs = [bd.solve(case.problem, integer=False, method=method) for method in ("auto", "cvxpy")]
    sizes = [case.size(design.counts) for design in designs]
    for design, size in zip(designs, sizes, strict=True):
        assert design.status == "optimal", design.efficiency_bound
        assert size * design.efficiency_bound <= min(best, *sizes) * (1 + 1e-7), "the bound is false"
