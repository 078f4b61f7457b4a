"""The short cuts of a large relaxation give what the long way gives."""

import numpy as np
import pytest

import budgetdoe as bd
from budgetdoe.accelerators import tuning
from budgetdoe.accelerators.newton import relax
from budgetdoe.accelerators.steps import newton_step
from budgetdoe.accelerators.working_sets import Screen
from budgetdoe.compiled.polytope import top
from budgetdoe.criteria.rows import squared_norms
from budgetdoe.solving.preparing import prepare


def random_problem(seed, size, width):
    random = np.random.default_rng(seed)
    rows = random.standard_t(6, (size, width)) * random.uniform(0.3, 3, width)
    limits = [
        [bd.RunCount(30)],
        [bd.Budget(random.uniform(1, 3, size), 50), bd.MaxRepeats(2)],
        [bd.RunCount(at_most=30), bd.Budget(random.uniform(0.5, 3, size), 40)],
    ]
    problem = bd.Problem(rows, criterion="ADI"[seed // 3 % 3], constraints=limits[seed % 3])
    return prepare(problem, integer=False)


@pytest.mark.parametrize("seed", range(9))
def test_screening_gives_the_bound_of_scoring_every_candidate(seed):
    compiled = random_problem(seed, 20_000, 5)
    criterion = compiled.criterion
    polytope = compiled.polytope
    screen = Screen(criterion.padded(1.0).tangent(np.zeros(20_000)))
    for gap in (1e-1, 1e-3, 1e-7):
        relaxation = relax(criterion, polytope, gap)
        scored = screen.scored(criterion, polytope, relaxation.counts, relaxation.shadow_prices)
        whole = criterion.tangent(relaxation.counts)
        assert len(scored.candidates) < 10_000
        assert (screen.caps >= whole.scores * (1 - 1e-12)).all()
        ceiling = polytope.price(whole.scores, relaxation.shadow_prices).ceiling
        assert scored.bound == pytest.approx(whole.bound(ceiling), abs=1e-12)


def test_screening_is_refused_if_the_price_was_set_too_high():
    compiled = random_problem(0, 20_000, 5)
    relaxation = relax(compiled.criterion, compiled.polytope, 1e-6)
    screen = Screen(compiled.criterion.tangent(relaxation.counts))
    assert screen.scored(compiled.criterion, compiled.polytope, relaxation.counts, 2 * relaxation.duals) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_newton_step_is_the_same_whoever_factorises(seed, monkeypatch):
    compiled = random_problem(seed, 150, 15)
    counts = np.full(150, 0.1)
    steps = []
    for variables in (0, 1000):
        monkeypatch.setattr(tuning, "WHITENED_QP", variables)
        steps.append(newton_step(compiled.criterion.tangent(counts), compiled.polytope, counts, np.arange(150), 1e-3))
    assert np.concatenate(steps[0]) == pytest.approx(np.concatenate(steps[1]), abs=1e-8)


@pytest.mark.parametrize("count", [1, 30, 1500, 40_000])
def test_top_finds_the_largest_values_in_any_order(count):
    random = np.random.default_rng(count)
    places = np.arange(60_000.0)
    for values in (random.normal(size=60_000), places, places * (places % 37 == 0), places % 3, 0 * places):
        found = top(values, count, in_order=True)
        assert len(set(found)) == count
        assert (values[found] == np.sort(values)[::-1][:count]).all()


def test_a_triangular_factor_scores_rows_in_any_units_as_the_plain_product_does():
    random = np.random.default_rng(0)
    units = np.geomspace(1e-20, 1e20, 20)
    rows = random.normal(size=(4000, 20)) * units
    factor = random.normal(size=(20, 20)) / units[:, None]
    assert squared_norms(rows, factor) == pytest.approx(((rows @ factor) ** 2).sum(axis=1), rel=1e-12)
