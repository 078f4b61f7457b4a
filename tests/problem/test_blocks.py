import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import budgetdoe as bd

LEVELS = [-1, 0, 1]


def least_squares_information(rows, labels, sd, noise=1.0):
    """Xᵀ V⁻¹ X, with the blocks in the covariance of the errors instead of among the parameters."""
    same = np.equal.outer(labels, labels)
    return rows.T @ np.linalg.solve(sd**2 * same + np.eye(len(rows)) * noise, rows)


def test_the_cube_in_two_blocks_confounds_the_three_factor_interaction():
    blocks = bd.Blocks("(a + b + c)**2", "day")
    table = bd.grid(a=[-1, 1], b=[-1, 1], c=[-1, 1], day=["mon", "tue"])
    design = bd.solve(bd.Problem(table, blocks, criterion="D", constraints=[blocks.size(4)]), effort=0.2)
    runs = design.runs
    assert sorted((runs.a * runs.b * runs.c).groupby(runs.day).sum()) == [-4, 4]
    np.testing.assert_allclose(design.covariance, np.eye(7) / 8, atol=1e-12)


def test_seven_treatments_in_blocks_of_three_are_balanced():
    blocks = bd.Blocks("C(treatment)", "block")
    table, criterion = bd.grid(treatment=range(7), block=range(7)), bd.DOptimal("C(treatment)")
    design = bd.solve(bd.Problem(table, blocks, criterion=criterion, constraints=[blocks.size(3)]))
    incidence = design.counts.reshape(7, 7)
    np.testing.assert_array_equal(incidence @ incidence.T, 2 * np.eye(7) + 1)  # the Fano plane


def test_random_blocks_match_enumeration():
    blocks, xs = bd.Blocks("x + x**2", "day", sd=1.5), np.linspace(-1, 1, 5)
    problem = bd.Problem(bd.grid(x=xs, day=range(3)), blocks, criterion="D", constraints=[blocks.size(2)])
    best = max(
        np.linalg.det(least_squares_information(np.vander(np.ravel(pairs), 3), np.repeat(range(3), 2), 1.5))
        for pairs in itertools.combinations_with_replacement(itertools.combinations_with_replacement(xs, 2), 3)
    )
    assert bd.solve(problem, effort=0.2).value == pytest.approx(np.log(best))


def test_split_plots_with_a_cost_for_each_match_enumeration():
    plots = bd.SplitPlots("oven*x", "plot", hard="oven", sd=2)
    table = bd.grid(oven=[-1, 1], plot=[1, 2], x=[-1, 1])
    limits = [plots.budget(17, per_plot=3), plots.size(at_most=3)]
    rows = np.column_stack([np.ones(8), table.oven, table.x, table.oven * table.x])
    best = 0
    for counts in itertools.product([c for c in itertools.product(range(4), repeat=2) if sum(c) <= 3], repeat=4):
        made = np.repeat(range(8), np.ravel(counts))
        if len(made) + 3 * len(set(made // 2)) <= 17:
            best = max(best, np.linalg.det(least_squares_information(rows[made], made // 2, 2)))
    design = bd.solve(bd.Problem(table, plots, criterion="D", constraints=limits), effort=0.2)
    assert design.value == pytest.approx(np.log(best))
    assert design.usage["budget"].used == design.counts.sum() + 3 * design.runs.groupby(["oven", "plot"]).ngroups


def test_a_plot_of_exact_size_may_go_unused():
    plots = bd.SplitPlots("oven + x", "plot", hard="oven", sd=1)
    table = bd.grid(oven=LEVELS, plot=[1, 2], x=LEVELS)
    design = bd.solve(bd.Problem(table, plots, constraints=[plots.size(2), bd.RunCount(8)]), effort=0.2)
    assert design.runs.groupby(["oven", "plot"])["count"].sum().tolist() == [2] * 4


def test_in_a_glm_the_effects_act_on_the_linear_predictor():
    table = bd.grid(x=[0, 1, 3], day=[1, 2])
    problem = bd.Problem(table, bd.Blocks(bd.GLM("x", "logistic", [-1, 1]), "day", sd=0.5))
    rows, chance = np.column_stack([np.ones(6), table.x]), expit(table.x.to_numpy() - 1)
    expected = least_squares_information(rows, table.day.to_numpy(), 0.5, 1 / chance / (1 - chance))
    np.testing.assert_allclose(np.linalg.inv(bd.evaluate(problem, np.ones(6)).covariance), expected)


def test_each_of_several_responses_has_its_own_effects():
    table = bd.grid(x=[0, 1, 3], day=[1, 2]).iloc[1:]
    one, both = (bd.evaluate(bd.Problem(table, bd.Blocks(r, "day")), np.ones(5)) for r in ("x", ["u ~ x", "v ~ x"]))
    assert both.problem.parameters == ("u.Intercept", "u.x", "v.Intercept", "v.x")
    np.testing.assert_allclose(both.covariance, np.kron(np.eye(2), one.covariance), atol=1e-12)


def test_completed_runs_in_earlier_blocks_and_points_in_none():
    table, done = bd.grid(x=LEVELS, day=[2]), pd.DataFrame({"x": [-1, 1, 1], "day": [1.0, 1.0, 2.0]})
    with pytest.raises(bd.InputError, match="earlier="):
        bd.Problem(table, bd.Blocks("x", "day", sd=1), completed=done)
    blocks = bd.Blocks("x", "day", sd=1, earlier=done)
    design = bd.evaluate(bd.Problem(table, blocks, criterion=bd.IOptimal({"x": [2]}), completed=done), [1, 0, 0])
    information = least_squares_information(np.vander([-1, 1, 1, -1], 2), np.array([1, 1, 2, 2]), 1)
    assert design.value == pytest.approx([2, 1] @ np.linalg.solve(information, [2, 1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bd.Blocks("x", "dya"), "Did you mean 'day'"),
        (lambda: bd.Blocks("x", "day", sd=0), "above 0"),
        (lambda: bd.Blocks("x", "day").size(), "exact size"),
        (lambda: bd.SplitPlots("x", "day", hard="x", sd=None), "use Blocks"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Problem(bd.grid(x=LEVELS, day=[1, 2]), make())
