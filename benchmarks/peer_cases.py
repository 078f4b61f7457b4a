"""The problems of benchmarks/peers.py, and the scoring of any design for them, in NumPy alone."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

LONGEST_LIST = 200_000  # larger grids go only to the searches that need no list of candidates


@dataclass(frozen=True)
class Case:
    """A term is the product of some columns of the points. A run costs prices[0] + point @ prices[1:]."""

    name: str
    criterion: str
    factors: int
    terms: list
    levels: list | None = None  # of each factor of a grid; without them, `size` points are drawn at random
    size: int = 0
    runs: int = 0
    budgets: tuple = ()  # (prices, limit) pairs

    @property
    def listed(self):
        return self.levels is None or len(self.levels) ** self.factors <= LONGEST_LIST

    @cached_property
    def points(self):
        if self.levels:
            return np.array(list(itertools.product(self.levels, repeat=self.factors)))
        random, width = np.random.default_rng([2718, self.size]), len(self.terms)
        costs = random.lognormal(sigma=0.7, size=(self.size, self.factors - width))
        return np.hstack([random.standard_normal((self.size, width)), costs])

    def rows(self, points):
        return np.column_stack([points[:, list(term)].prod(axis=1) for term in self.terms])

    def costs(self, points):
        """A column for each budget."""
        return np.column_stack([prices[0] + points @ prices[1:] for prices, _ in self.budgets])

    @property
    def limits(self):
        return np.array([limit for _, limit in self.budgets])

    def merit(self, points, counts):
        """det(M)^(1/p) or 1 / tr(M⁻¹), so that a ratio is an efficiency. A design that breaks a rule scores 0."""
        allowed = (counts >= 0).all() and (counts % 1 == 0).all()
        allowed &= self.levels is None or np.isin(points, self.levels).all()
        if self.budgets:
            allowed &= (counts @ self.costs(points) <= self.limits * (1 + 1e-12)).all()
        else:
            allowed &= counts.sum() == self.runs
        rows = self.rows(points)
        eigenvalues = np.linalg.eigvalsh(rows.T @ (rows * counts[:, None]))
        if not allowed or eigenvalues[0] <= 1e-12 * eigenvalues[-1]:
            return 0.0
        return np.exp(np.log(eigenvalues).mean()) if self.criterion == "D" else 1 / (1 / eigenvalues).sum()

    def relaxed_bound(self, weights):
        """The equivalence theorem's lower bound on the efficiency of weights on the listed points."""
        rows, weights = self.rows(self.points), weights.clip(0) / weights.clip(0).sum()
        covariance = np.linalg.inv(rows.T @ (rows * weights[:, None]))
        spread = rows @ covariance
        sensitivity = (spread * (rows if self.criterion == "D" else spread)).sum(axis=1)
        return float(weights @ sensitivity / sensitivity.max())


def grid(model, factors, levels, criterion, **limits):
    pairs = {
        "linear": [],
        "interactions": itertools.combinations(range(factors), 2),
        "quadratic": itertools.combinations_with_replacement(range(factors), 2),
    }[model]
    terms = [(), *((index,) for index in range(factors)), *pairs]
    return Case(f"{model} {levels}^{factors}", criterion, factors, terms, np.linspace(-1, 1, levels).tolist(), **limits)


def gaussian(size, width, criterion, runs=0, limits=()):
    """Normal regressors. Each limit is on a log-normal cost of its own."""
    factors = width + len(limits)
    budgets = tuple((np.eye(1 + factors)[1 + width + index].tolist(), limit) for index, limit in enumerate(limits))
    terms = [(index,) for index in range(width)]
    return Case(f"gaussian {size}×{width}", criterion, factors, terms, size=size, runs=runs, budgets=budgets)


CASES = {
    "relaxed": [
        grid("quadratic", 1, 5, "D"),
        grid("quadratic", 2, 3, "A"),
        gaussian(200, 4, "D"),
        grid("quadratic", 4, 13, "D"),
        grid("quadratic", 6, 5, "A"),
        grid("interactions", 10, 2, "D"),
        gaussian(30_000, 15, "A"),
        gaussian(500_000, 8, "D"),
        gaussian(400, 80, "D"),
    ],
    "whole": [
        grid("quadratic", 5, 3, "D", runs=23),
        grid("quadratic", 6, 3, "A", runs=32),
        grid("interactions", 8, 2, "D", runs=40),
        gaussian(800, 60, "D", runs=70),
        grid("linear", 19, 2, "D", runs=20),
        grid("linear", 40, 2, "A", runs=50),
        grid("quadratic", 12, 3, "D", runs=100),
    ],
    "budget": [
        grid("quadratic", 4, 3, "D", budgets=(([6.0, 2.0, 1.5, 1.0, 0.5], 110),)),
        gaussian(600, 12, "A", limits=(14, 18)),
        gaussian(2000, 25, "D", limits=(12,)),
    ],
    "proof": [
        grid("quadratic", 2, 3, "D", runs=7),
        gaussian(40, 4, "A", runs=7),
        grid("quadratic", 3, 3, "D", runs=12),
        grid("linear", 11, 2, "D", runs=12),
        gaussian(70, 7, "A", runs=11),
        gaussian(120, 9, "D", runs=13),
        grid("quadratic", 4, 3, "D", runs=18),
    ],
}
