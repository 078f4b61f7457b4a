"""Which learning rate and batch? The runs are simulated: a bowl with a cliff, unlike the fit's in its details."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import budgetdoe as bd
from budgetdoe import scaling

TUNED = ["lr", "batch"]
AT = {"params": 3e9, "tokens": 1e11}


class Landscape:
    def __init__(self, truth, seed):
        self.truth, self.rng = truth, np.random.default_rng(seed)
        self.powers = self.rng.normal([[-0.35, 0], [0.1, 0.45]], 0.25)
        self.middle = self.rng.normal(np.log([2e-3, 200]), 0.6)

    def best(self, runs):
        scales = np.log(np.column_stack([runs["params"], runs["tokens"]]) / [2e8, 6e9])
        return np.exp(self.middle + scales @ self.powers.T)

    def regret(self, runs):
        rate, batch = np.log(runs[TUNED].to_numpy() / self.best(runs)).T
        return 0.005 * (rate**2 + batch**2 - 0.8 * rate * batch)

    def trained(self, runs):
        loss = self.truth(runs) * np.exp(self.regret(runs) + self.rng.normal(0, 0.002, len(runs)))
        return runs.assign(loss=loss.where(runs.lr < 6 * self.best(runs)[:, 0], self.rng.uniform(6, 8, len(runs))))


@pytest.fixture
def grid(sweep):
    runs = sweep(sizes=(5e7, 1e8, 2e8, 4e8, 8e8), ratios=(10, 30, 90)).drop(columns="loss")
    runs = runs.merge(pd.DataFrame({"lr": np.geomspace(2.5e-4, 1.6e-2, 7)}), how="cross")
    return runs.merge(pd.DataFrame({"batch": 32 * 2 ** np.arange(6)}), how="cross")


def test_the_best_values_are_found_beside_diverged_runs(truth, grid, reloaded):
    landscape = Landscape(truth, 0)
    runs = landscape.trained(grid)
    fitted = scaling.fit(runs, tune=TUNED)
    found = fitted.best(AT)
    assert found[TUNED].to_numpy() == pytest.approx(landscape.best(found), rel=0.2)
    assert (runs.loss >= 6).sum() > 30 and (fitted.table.status == "diverged").equals(runs.loss >= 6)
    assert landscape.regret(found.assign(lr=found.lr_to, batch=found.batch))[0] > 0.002
    assert fitted.predict(AT).lr[0] == found.lr[0] and fitted.best(AT | {"batch": 64}).lr[0] < found.lr[0]
    pd.testing.assert_frame_equal(reloaded(fitted).best(AT), found)


def test_a_twentieth_of_the_grid_keeps_its_promise_and_the_intervals_cover(truth, grid):
    planned = scaling.plan(0.05 * grid.flops.sum(), AT, grid, tune=TUNED)
    assert planned.cost <= 0.05 * grid.flops.sum() and planned.comparison.error.idxmin() == "this plan"
    regrets, covered = [], []
    for seed in range(10):
        landscape = Landscape(truth, seed)
        found = scaling.fit(landscape.trained(planned.sheet), tune=TUNED).best(AT)
        regrets.append(landscape.regret(found)[0])
        lower, upper = (found[[f"{name}_{end}" for name in TUNED]].to_numpy() for end in ("lower", "upper"))
        covered.append((lower < landscape.best(found)) & (landscape.best(found) < upper))
    assert np.mean(regrets) < planned.error < 0.004 and np.mean(covered) >= 0.85


def test_no_value_is_recommended_at_which_runs_diverge(truth, sweep):
    runs = sweep(ratios=(10, 40)).merge(pd.DataFrame({"lr": 2.5e-4 * 2 ** np.arange(6)}), how="cross")
    improving = runs.loss * np.exp(0.002 * np.log(runs.lr / 0.02) ** 2)
    runs["loss"] = improving.where(runs.lr < 1.2e-3 * (runs.params / 1e9) ** -0.3, 9.0)
    fitted = scaling.fit(runs, tune="lr")
    found = fitted.best([(1e9, 2e10), (1e10, 2e11)])
    edge = 1.2e-3 * (found.params / 1e9) ** -0.3  # the true best, since the loss improves all the way to it
    assert (found.lr / edge).between(0.4, 1).all() and (found.lr_to < edge).all()
    assert (found.lr_lower < found.lr).all() and (found.lr_upper / edge).between(1, 3).all()
    inside, beyond = found.lr_upper / found.lr_lower
    assert 2 < inside < beyond  # the grid's step is 2
    assert fitted.predict((1e9, 2e10)).lr[0] == found.lr[0]


def test_a_second_round_looks_near_what_the_first_found(truth, grid):
    landscape = Landscape(truth, 1)
    first = landscape.trained(grid[grid.params <= 1e8])
    second = scaling.plan(1e20, AT, completed=first, tune=TUNED)
    assert np.median(landscape.regret(second.sheet)) < 0.03 and second.cost <= 1e20


def rivals(truth, runs):
    """Two recipes whose best values differ, and of which B is 2% better once each is at its own."""
    landscapes = {"A": Landscape(truth, 0), "B": Landscape(lambda runs: 0.98 * truth(runs), 1)}
    return landscapes, pd.concat(landscapes[label].trained(part) for label, part in runs.groupby("recipe"))


def test_recipes_are_compared_each_at_its_own_best_values(truth, grid, reloaded):
    landscapes, runs = rivals(truth, grid[::2].merge(pd.DataFrame({"recipe": ["A", "B"]}), how="cross"))
    fitted = scaling.fit(runs, by="recipe", tune=TUNED)
    for label, best in fitted.best(AT).groupby("recipe"):
        assert landscapes[label].regret(best)[0] < 0.0005
    found = fitted.contrast(AT, "B", "A").iloc[0]
    assert found.difference == pytest.approx(np.log(0.98), abs=0.003)
    multiplier = brentq(lambda times: truth(pd.Series(AT) * times**0.5) - 0.98 * truth(AT), 1, 9)
    assert found.multiplier == pytest.approx(multiplier, rel=0.15)
    at_first = fitted.best(AT | {"recipe": "A"})[[*AT, *TUNED]]
    mistuned = np.log(0.98) + landscapes["B"].regret(at_first)[0]
    assert fitted.contrast(at_first, "B", "A").difference[0] == pytest.approx(mistuned, abs=0.005) and mistuned > 0
    assert reloaded(fitted).contrast(AT, "B", "A").iloc[0].equals(found)


def test_a_plan_compares_recipes_that_are_yet_to_be_tuned(truth):
    planned = scaling.plan(3e20, AT, recipes=["A", "B"], tune={"lr": (2.5e-4, 1.6e-2), "batch": (32, 1024)})
    assert planned.comparison.error.idxmin() == "this plan" and planned.sheet.groupby("recipe").lr.nunique().min() > 2
    found = scaling.fit(rivals(truth, planned.sheet)[1], by="recipe", tune=TUNED).contrast(AT, "B", "A").iloc[0]
    assert found.lower < np.log(0.98) < found.upper < found.lower + 4 * planned.error


def test_each_recipe_has_its_own_edge(sweep):
    runs = sweep(ratios=(10, 40)).merge(pd.DataFrame({"lr": 2.5e-4 * 2 ** np.arange(6)}), how="cross")
    runs["loss"] *= np.exp(0.002 * np.log(runs.lr / 0.005) ** 2)
    fragile = runs.assign(recipe="fragile", loss=runs.loss.where(runs.lr < 1.5e-3, np.inf))
    fitted = scaling.fit(pd.concat([fragile, runs.assign(recipe="sturdy")]), by="recipe", tune="lr")
    assert fitted.best((1e9, 2e10)).lr.tolist() == pytest.approx([1e-3, 5e-3], rel=0.15)


def test_a_recipe_that_was_not_tuned_is_named(truth, grid):
    runs = grid[(grid.batch == 256) & (grid.lr < 5e-3)].assign(recipe="B")
    runs = pd.concat([runs, runs[runs.lr == runs.lr.median()].assign(recipe="A")])
    runs = rivals(truth, runs)[1]
    with pytest.raises(bd.InputError, match="lr is never varied at one scale for A"):
        scaling.fit(runs, by="recipe", tune="lr")
    sheet = scaling.plan(1e20, AT, completed=runs, by="recipe", tune="lr").sheet
    assert sheet[sheet.recipe == "A"].lr.nunique() > 2


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda runs: scaling.fit(runs.assign(lr=1e-3), tune=TUNED), "lr never varies"),
        (lambda runs: scaling.fit(runs.assign(lr=runs.lr - 1e-3), tune=TUNED), "lr must be positive"),
        (lambda runs: scaling.fit(runs, tune="rate"), "unknown column 'rate'"),
        (lambda runs: scaling.fit(runs, tune="lr", by="lr"), "each only once"),
        (lambda runs: scaling.fit(runs, tune="params"), "does not use already"),
        (lambda runs: scaling.fit(runs[:60]).best(AT), "none can be chosen"),
        (lambda runs: scaling.plan(1e21, AT, tune=TUNED), "which values of lr may be tried"),
    ],
)
def test_bad_requests_are_named(truth, grid, ask, message):
    with pytest.raises(bd.InputError, match=message):
        ask(grid.assign(loss=truth))


def test_a_column_that_moves_only_with_scale_is_called_out(truth, sweep):
    fitted = scaling.fit(sweep().eval("lr = 0.3 / params ** 0.3"), tune="lr")
    found = fitted.best(AT).iloc[0]
    assert (
        any("lr is never varied at one scale" in note for note in fitted.notes) and found.lr_upper > 4 * found.lr_lower
    )


@pytest.mark.parametrize("tried", [[1e-3, 2e-3], [5e-4, 1e-3, 2e-3]])
def test_the_gap_allows_for_a_recipe_that_is_badly_tuned(sweep, tried):
    covered = []
    for seed in range(4):
        old = sweep(ratios=(10, 40), seed=seed).merge(pd.DataFrame({"lr": 2.5e-4 * 2 ** np.arange(6)}), how="cross")
        new = sweep(ratios=(10, 40), seed=seed + 9).merge(pd.DataFrame({"lr": tried}), how="cross")
        runs = pd.concat([old.assign(recipe="A", best=1.5e-3), new.assign(recipe="B", best=6e-3, loss=0.98 * new.loss)])
        runs["loss"] *= np.exp(0.008 * np.log(runs.lr / runs.pop("best")) ** 2)
        found = scaling.fit(runs, by="recipe", tune="lr").contrast(AT, "B", "A").iloc[0]
        covered.append(found.lower < np.log(0.98) < found.upper and found.chance > 0.5)
    assert all(covered)


def test_a_plan_buys_nothing_past_where_runs_diverged(sweep):
    runs = sweep(sizes=(2e7, 5e7, 1e8, 3e8), ratios=(10, 40)).merge(
        pd.DataFrame({"lr": 1e-3 * 2 ** np.arange(6)}), how="cross"
    )
    runs["loss"] = (runs.loss * np.exp(0.008 * np.log(runs.lr / 3e-3) ** 2)).where(runs.lr < 5e-3, np.inf)
    assert 2e-3 < scaling.plan(1e20, AT, completed=runs, tune={"lr": (5e-4, 3e-2)}).sheet.lr.max() < 8e-3


def test_a_recipe_whose_runs_all_diverged_is_left_out(truth, grid):
    runs = rivals(truth, grid[::5].merge(pd.DataFrame({"recipe": ["A", "B"]}), how="cross"))[1]
    fitted = scaling.fit(pd.concat([runs, runs[:5].assign(recipe="C", loss=np.inf)]), by="recipe", tune=TUNED)
    assert fitted.best(AT).recipe.tolist() == ["A", "B"]
