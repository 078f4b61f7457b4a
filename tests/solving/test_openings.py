"""The choice of indicators, against trying every choice."""

import itertools

import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe.accelerators.openings import openings_of
from budgetdoe.solving.preparing import prepare


@pytest.mark.parametrize(("criterion", "seed"), [("A", 0), ("D", 1), ("I", 2)])
def test_the_first_suggestion_is_near_the_best_relaxed_choice_of_sites(criterion, seed):
    random = np.random.default_rng(seed)
    site = np.repeat(np.arange(9), random.integers(1, 5, 9))
    fees = random.uniform(5, 25, 9)
    table = pd.DataFrame({"site": site, "u": random.normal(size=9)[site], "v": random.normal(size=len(site))})
    table["cost"] = random.uniform(1, 3, len(site))

    def declared(*constraints):
        return bd.Problem(table, "u + v", criterion=criterion, constraints=constraints)

    compiled = prepare(
        declared(bd.Budget("cost", 400, setup=fees[site], per="site"), bd.MaxLevels("site", 3)), integer=True
    )
    losses = []
    for chosen in map(list, itertools.chain(*(itertools.combinations(range(9), size) for size in (2, 3)))):
        if (allowed := np.isin(site, chosen)).sum() >= 3:
            problem = declared(bd.Budget("cost", 400 - fees[chosen].sum()), bd.MaxRepeats(1000 * allowed))
            losses.append(compiled.criterion.rescore(bd.solve(problem, integer=False).counts))

    openings = openings_of(compiled, random)
    for _ in range(30):
        openings.step(1.0 * (site < 3))
    assert openings.suggestion(min(losses) - 1e-3) is None
    counts = openings.suggestion(np.inf)
    assert not compiled.problem.constraint_set.broken(counts, 1e-9)
    assert compiled.criterion.rescore(counts) == pytest.approx(min(losses), abs=0.02)


def test_overlapping_indicators_are_left_to_the_walks():
    limits = [bd.RunCount(9), bd.MaxLevels("a", 2), bd.MaxLevels("b", 2)]
    compiled = prepare(bd.Problem(bd.grid(a=range(4), b=range(4)), "a + b", constraints=limits), integer=True)
    assert openings_of(compiled, np.random.default_rng(0)) is None
