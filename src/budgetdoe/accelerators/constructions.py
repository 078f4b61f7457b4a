"""Two-level designs from the classical constructions, which no local search finds once the runs barely suffice.

A Hadamard matrix of order n has entries ±1 and orthogonal columns, so it is the best design in n runs for up to n − 1
main effects under every criterion. Paley's two constructions, doubled as Sylvester did, give every order that is a
multiple of 4 up to 88, and most beyond.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from budgetdoe.criteria.single import SingleCriterion
from budgetdoe.inputs import Array

MOST_RUNS = 400  # past this there are so many for each factor that rounding a relaxed design is as good
DOUBLING = np.array([[1, 1], [1, -1]])


def two_level_designs(runs: int, factors: int) -> Iterator[Array]:
    """Designs of ±1, runs by factors, cut from or built on the nearest square matrices with orthogonal columns."""
    if not factors < runs <= MOST_RUNS:
        return
    squares = [hadamard(order) for order in sorted({runs // 4 * 4, -(-runs // 4) * 4})]
    if runs % 4 == 2 and (nearly := conference(runs)) is not None:
        squares.append(nearly + np.eye(runs, dtype=int))
    for square in squares:
        if square is not None and len(square) > factors:
            design = (square * square[:, :1])[:runs, 1 : factors + 1]
            # Two further runs should be as near orthogonal as they can: all factors high, and half of them high.
            further = np.array([np.ones(factors), np.where(np.arange(factors) < (factors - 1) // 2, 1, -1)])
            yield np.vstack([design, np.resize(further, (runs - len(design), factors))])


class Cube:
    """The candidates at the corners of a model of main effects at two levels. `places` has -1 for a missing corner."""

    def __init__(self, rows: Array, low: Array, high: Array) -> None:
        self.size = len(rows)
        varies = low < high
        self.bits = 2 ** np.arange(np.count_nonzero(varies))
        is_high = rows == high
        corners = np.flatnonzero((is_high | (rows == low)).all(axis=1))
        self.places = np.full(2 * self.bits[-1], -1)
        self.places[(is_high[:, varies] @ self.bits)[corners]] = corners

    def counts(self, signs: Array) -> Array | None:
        """A design of ±1, runs by factors, as counts of the candidates. None if it needs a missing corner."""
        chosen = self.places[(signs > 0) @ self.bits]
        return np.bincount(chosen, minlength=self.size).astype(float) if chosen.min() >= 0 else None

    def coding(self, criterion: SingleCriterion) -> Array:
        """The whitened regressors at the centre, then half of what raising each factor adds to them."""
        lowest, *raised = criterion.white(self.places[np.append(0, self.bits)])[:, 0]
        halves = (raised - lowest) / 2
        return np.vstack([lowest + halves.sum(axis=0), halves])


def cube_of(rows: Array, relaxed: Array) -> Cube | None:
    """The cube among the candidates `rows`, if a `relaxed` design has two levels in each column."""
    if 2 ** (rows.shape[1] - 1) > len(rows) or not relaxed.any():
        return None
    used = rows[relaxed > 0]
    low = used.min(axis=0)
    high = used.max(axis=0)
    return Cube(rows, low, high) if (low < high).any() and ((used == low) | (used == high)).all() else None


def hadamard(order: int) -> Array | None:
    """A matrix of ±1 with orthogonal columns, or None if these constructions have none of this order."""
    if order == 2:
        return DOUBLING
    if order < 4 or order % 4:
        return None
    if (skew := conference(order)) is not None:
        return skew + np.eye(order, dtype=int)
    if (half := hadamard(order // 2)) is not None:
        return np.kron(DOUBLING, half)
    if order % 8 == 4 and (symmetric := conference(order // 2)) is not None:
        return np.kron(symmetric, DOUBLING) + np.kron(np.eye(order // 2, dtype=int), [[1, -1], [-1, -1]])
    return None


def conference(order: int) -> Array | None:
    """Paley's matrix with a zero diagonal, ±1 elsewhere and orthogonal columns, if order − 1 is an odd prime power."""
    size = order - 1
    prime = next((divisor for divisor in range(2, order) if size % divisor == 0), 2)
    degree = round(np.log(size) / np.log(prime))
    if prime == 2 or prime**degree != size:
        return None
    digits = prime ** np.arange(degree)
    elements = np.arange(size)[:, None] // digits % prime  # of the finite field, as polynomials
    characters = np.zeros(size, dtype=int)
    characters[_powers(prime, degree) @ digits] = (-1) ** np.arange(size - 1)  # 1 for the squares
    matrix = np.ones((order, order), dtype=int)
    matrix[1:, 1:] = characters[(elements[:, None] - elements) % prime @ digits]
    matrix[1:, 0] = 1 if order % 4 == 2 else -1
    matrix[0, 0] = 0
    return matrix


def _powers(prime: int, degree: int) -> Array:
    """All the powers of x in the field of prime^degree elements, under the first rule for x^degree that gives all."""
    count = prime**degree - 1
    for rule in itertools.product(range(1, prime), *[range(prime)] * (degree - 1)):
        powers = [np.eye(degree, dtype=int)[0]]
        for _ in range(count - 1):
            powers.append((np.append(0, powers[-1][:-1]) + powers[-1][-1] * np.array(rule)) % prime)
        if len(np.unique(powers, axis=0)) == count:
            return np.array(powers)
    raise AssertionError("every finite field has a primitive element")
