import numpy as np
import pytest
from numpy.testing import assert_allclose

from budgetdoe import InputError, selection


def test_the_three_sums():
    losses = [[4, 2, 1], [np.nan, 2, 1], [4, 2, -np.inf]]
    assert_allclose(selection.sum_over_losses(losses), [7, np.inf, np.inf])
    assert_allclose(selection.sum_over_losses(losses, last=2), [3, 3, np.inf])
    assert selection.sum_over_losses(losses[0], decay=0.5) == 3


def test_the_accumulator_sums_minibatches_by_epoch():
    speed = selection.TrainingSpeed()
    for epoch in ([3, 1], [1.5, 0.5], [np.float32(1)]):
        speed.end_epoch()
        for loss in epoch:
            speed.add(loss)
    assert (speed.total, speed.last(), speed.last(2), speed.discounted(0.5)) == (7, 1, 3, 3)
    speed.add(np.nan)
    assert speed.total == speed.last() == np.inf


def test_agreement_predicts_the_change_in_each_batch_after_a_step():
    random = np.random.default_rng(0)
    X, y, weights = random.normal(size=(3, 8, 4)), random.normal(size=(3, 8)), random.normal(size=4)
    gradients = np.einsum("bij,bi->bj", X, X @ weights - y)

    def losses(at):
        return ((X @ at - y) ** 2).sum(axis=1) / 2

    changes = [losses(weights - 1e-7 * gradient) - losses(weights) for gradient in gradients]
    assert_allclose(selection.gradient_agreement(gradients, learning_rate=1e-7).change, changes, rtol=1e-3)
    pair = selection.gradient_agreement([[2, 0], [3, 4]], learning_rate=0.1)
    assert_allclose([pair.transfer, pair.cosine], [0.6, 0.6])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: selection.sum_over_losses([[1, 2], [1]]), "unequal lengths"),
        (lambda: selection.sum_over_losses([1], decay=2), "at most 1"),
        (lambda: selection.TrainingSpeed().total, "no losses"),
        (lambda: selection.gradient_agreement([[1, 2]], learning_rate=1), "two minibatches"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
