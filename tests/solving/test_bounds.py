"""The bounds for whole runs: true against enumeration, exact where theory says so, and tight where they should be."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from oracle import check_evaluate, check_whole, few_runs_case, solve_without_walks

import budgetdoe as bd
from budgetdoe.accelerators import tuning
from budgetdoe.accelerators.newton import relax
from budgetdoe.solving.preparing import prepare

SEEDS = st.integers(0, 10**6)


def field(sites, seed=0):
    """The covariance of a rough random field at sites on the unit square."""
    points = np.random.default_rng(seed).random((sites, 2))
    return np.exp(-3 * np.linalg.norm(points[:, None] - points, axis=2))


def sensors(covariance, criterion, *limits, **options):
    limits = [*limits, bd.MaxRepeats(1)]
    return bd.Problem(np.eye(len(covariance)), criterion=criterion, constraints=limits, prior=covariance, **options)


@settings(max_examples=15)
@given(SEEDS)
@example(2642)  # the optimum of the relaxation that counts rank is on a corner
def test_few_runs_match_enumeration(seed):
    case = few_runs_case(seed)
    check_whole(case, solve_without_walks)
    check_evaluate(case)


@pytest.mark.parametrize(
    ("criterion", "by_omission"), [("D", False), ("D", True), (bd.DOptimal(range(6)), False), ("A", False)]
)
@pytest.mark.parametrize("candidates", [7, 12])
def test_counting_rank_is_exact_for_whole_runs_and_has_the_right_derivatives(criterion, by_omission, candidates):
    random = np.random.default_rng(candidates)
    rows = random.normal(size=(candidates, 9)) * np.linspace(0.3, 3, 9)
    limits = [bd.RunCount(3), bd.MaxRepeats(1)]
    compiled = prepare(bd.Problem(rows, criterion=criterion, prior=bd.Prior(sd=3), constraints=limits), integer=True)
    bounding = compiled.criterion.rank_aware(compiled.polytope.least, compiled.polytope.most, by_omission=by_omission)
    whole = 1.0 * (np.arange(candidates) < 3)
    assert bounding.tangent(whole).loss == pytest.approx(compiled.criterion.rescore(whole), abs=1e-9)

    counts = random.uniform(0.1, 0.4, candidates)
    tangent = bounding.tangent(counts)
    assert tangent.loss > compiled.criterion.rescore(counts) + 0.1
    pairs = [(bounding.tangent(counts + step), bounding.tangent(counts - step)) for step in 1e-6 * np.eye(candidates)]
    assert [(down.loss - up.loss) / 2e-6 for up, down in pairs] == pytest.approx(tangent.scores, abs=1e-6)
    bends = np.array([(down.scores - up.scores) / 2e-6 for up, down in pairs])
    bends += np.outer(tangent.scores, tangent.scores) * (criterion == "A")  # there the size is what is convex
    assert bends == pytest.approx(tangent.hessian(np.arange(candidates)), abs=1e-5)


@pytest.mark.parametrize("chosen", [4, 9, 14])
def test_the_sites_of_greatest_entropy_are_proved(chosen):
    covariance = field(17)
    design = bd.solve(sensors(covariance, "D", bd.RunCount(chosen), noise_sd=0.05))
    sites = np.array(list(itertools.combinations(range(17), chosen)))
    entropies = np.linalg.slogdet(covariance[sites[:, :, None], sites[:, None]] + 0.05**2 * np.eye(chosen))[1]
    assert design.status == "optimal"
    assert np.flatnonzero(design.counts).tolist() == sites[entropies.argmax()].tolist()


@pytest.mark.parametrize(("criterion", "least"), [("A", 0.75), ("D", 0.98)])
@pytest.mark.parametrize("limit", [bd.RunCount(6), bd.Budget(np.linspace(1, 3, 40), 9)])
@pytest.mark.parametrize("completed", [None, np.eye(40)[:3]])
def test_few_sensors_get_a_bound_worth_having(criterion, least, limit, completed):
    problem = sensors(field(40), criterion, limit, noise_sd=0.1, completed=completed)
    design = bd.solve(problem, gap=1 - least)
    relaxed = bd.solve(problem, integer=False)
    plain = relaxed.value / design.value if criterion == "A" else np.exp((design.value - relaxed.value) / 40)
    assert plain < 0.5 < bd.evaluate(problem, design.counts).efficiency_bound
    assert design.efficiency_bound >= least


def test_the_best_split_plot_design_is_proved():
    """Two plots of two runs at each setting would be ideal. A plain relaxation spreads them over all six on offer."""
    plots = bd.SplitPlots("oven*flour", by="bake", hard="oven", sd=2)
    table = bd.grid(oven=[-1, 1], bake=[1, 2, 3], flour=[-1, 1])
    limits = [bd.RunCount(8), bd.MaxLevels(plots.columns, 4)]
    problem = bd.Problem(table, plots, criterion="D", constraints=limits)
    design = bd.evaluate(problem, 1 * (table["bake"] < 3))
    assert design.value == pytest.approx(2 * np.log(8) + 2 * np.log(4 / (4 + 1 / 2)))
    assert design.efficiency_bound > 0.9999


def test_a_block_must_have_a_whole_run_to_count():
    """One run in each of four blocks is best, however many more are on offer."""
    blocks = bd.Blocks("x", by="day", sd=1)
    table = bd.grid(day=range(12), x=[-1, 1])
    problem = bd.Problem(table, blocks, criterion=bd.COptimal({"Intercept": 1}), constraints=[bd.RunCount(4)])
    design = bd.evaluate(problem, np.bincount([0, 3, 4, 7], minlength=24))
    assert design.value == pytest.approx(2 / 4)
    assert design.efficiency_bound > 0.999


@pytest.mark.parametrize("criterion", ["A", "D", "E", "G"])
@pytest.mark.parametrize("prior", [None, bd.Prior(sd=2)])
def test_solve_never_bounds_worse_than_evaluate(criterion, prior):
    rows = np.random.default_rng(1).normal(size=(150, 12))
    problem = bd.Problem(rows, criterion=criterion, prior=prior, constraints=[bd.RunCount(8 if prior else 16)])
    design = bd.solve(problem, effort=0.05)
    assert design.efficiency_bound >= bd.evaluate(problem, design.counts).efficiency_bound - 1e-4


@pytest.mark.parametrize("criterion", ["A", "D"])
def test_correlated_noise_counts_rank_too(criterion):
    rows, noise = np.random.default_rng(0).normal(size=(12, 8)), 0.1 * field(12)
    limits = [bd.RunCount(3)]
    problem = bd.Problem(rows, criterion=criterion, prior=bd.Prior(sd=1), noise_covariance=noise, constraints=limits)

    def size(sites):
        covariance = np.linalg.inv(
            np.eye(8) + rows[sites].T @ np.linalg.solve(noise[np.ix_(sites, sites)], rows[sites])
        )
        return covariance.trace() if criterion == "A" else np.linalg.det(covariance) ** (1 / 8)

    best = min(map(list, itertools.combinations(range(12), 3)), key=size)
    design = bd.solve(problem)
    assert (design.status, np.flatnonzero(design.counts).tolist()) == ("optimal", best)
    compiled = prepare(problem, integer=True)
    plain = np.exp(relax(compiled.criterion, compiled.polytope, 1e-6).bound) / size(best)
    assert 2 * plain < bd.evaluate(problem, design.counts).efficiency_bound < 1


@pytest.mark.parametrize("limit", [bd.RunCount(10), bd.Budget(np.linspace(1, 2, 2000), 10)])
@pytest.mark.parametrize("criterion", ["A", "D"])
def test_a_slow_plain_relaxation_leaves_work_for_counting_rank(criterion, limit):
    """Ten runs leave 70 of the 80 prior variances as they were, so no design is much better than another."""
    rows = np.random.default_rng(0).normal(size=(2000, 80))
    problem = bd.Problem(rows, criterion=criterion, prior=bd.Prior(sd=1), constraints=[limit])
    assert bd.solve(problem, effort=0.1).efficiency_bound > 0.9


def test_relaxations_that_the_search_had_no_turn_for_are_begun_after_it():
    rows = np.random.default_rng(0).normal(size=(1000, 40))
    problem = bd.Problem(rows, criterion="A", prior=bd.Prior(sd=1), constraints=[bd.RunCount(10)])
    design = bd.solve(problem, effort=0.1)
    assert design.efficiency_bound > 0.9 * bd.evaluate(problem, design.counts).efficiency_bound > 0.8


def test_a_relaxation_that_made_way_is_finished_if_it_may_be_the_tightest(monkeypatch):
    monkeypatch.setattr(tuning, "PLAIN_TURN", 0.0)
    check_whole(few_runs_case(81), solve_without_walks)
