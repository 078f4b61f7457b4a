import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import budgetdoe as bd
from budgetdoe.classical import query_design


def test_every_small_frame_is_tight_with_unit_rows():
    for size, runs in itertools.combinations_with_replacement(range(1, 41), 2):
        frame = bd.tight_frame(runs, size)
        assert np.abs(np.linalg.norm(frame, axis=1) - 1).max() < 1e-14
        assert np.abs(frame.T @ frame - runs / size * np.eye(size)).max() < 1e-13


def test_the_error_is_d_squared_over_n_not_the_published_n_squared_over_d():
    error = bd.Posterior(bd.tight_frame(20, 5), noise_sd=3).expected_error().total
    assert error == pytest.approx(9 * 5**2 / 20)
    assert error != pytest.approx(9 * 20**2 / 5)


def test_an_estimates_error_is_its_distance_from_the_mean_plus_the_trace():
    frame, y, estimate = bd.tight_frame(8, 3), np.arange(8.0), np.array([1, 2, 3])
    mean = np.linalg.solve(frame.T @ frame, frame.T @ y)
    assert bd.Posterior(frame, y).expected_error(estimate) == pytest.approx((((estimate - mean) ** 2).sum(), 9 / 8))


@given(st.integers(1, 8), st.integers(0, 20), st.integers(0, 1000))
def test_no_random_unit_rows_do_better(size, spare, seed):
    rows = np.random.default_rng(seed).normal(size=(size + spare, size))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert bd.Posterior(rows).expected_error().total >= size**2 / (size + spare) - 1e-12


@pytest.mark.parametrize(
    ("runs", "size", "message"),
    [(2, 3, "at least 3 runs"), (4.5, 2, "whole number"), (4, 0, "at least 1"), (10**9, 10, "limit")],
)
def test_impossible_frames_are_refused(runs, size, message):
    with pytest.raises(bd.InputError, match=message):
        bd.tight_frame(runs, size)


def variance(query, rows, counts):
    return bd.Posterior(np.sqrt(counts)[:, None] * rows).predict([query]).sd[0] ** 2


def test_one_query():
    along, axes = query_design([3, 4], 10), query_design([3, 4], 10, axes=True, integer=False)
    assert (along.variance, variance([3, 4], along.rows, along.counts)) == pytest.approx((2.5, 2.5))
    assert (axes.variance, variance([3, 4], axes.rows, axes.counts)) == pytest.approx((4.9, 4.9))
    assert variance([3, 4], axes.rows, np.array([3.6, 6.4])) == pytest.approx(5.0)  # the published counts, as q²


@given(st.lists(st.integers(-30, 30), min_size=1, max_size=4).filter(any), st.integers(4, 12))
def test_whole_runs_on_the_axes_agree_with_enumeration(query, runs):
    design = query_design(query, runs, axes=True)
    used = np.array([q for q in query if q])
    counts = np.array([c for c in itertools.product(range(1, runs + 1), repeat=len(used)) if sum(c) == runs])
    assert design.counts.sum() == runs
    assert variance(query, design.rows, design.counts) == pytest.approx((used**2 / counts).sum(axis=1).min())


@pytest.mark.parametrize(("query", "runs", "message"), [([0, 0], 5, "zero"), ([1, 2, 3], 2, "3 axes")])
def test_impossible_queries_are_refused(query, runs, message):
    with pytest.raises(bd.InputError, match=message):
        query_design(query, runs, axes=True)
