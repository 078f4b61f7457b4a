"""Independent tasks, on whichever back end `joblib.parallel_config` has chosen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")


def in_parallel(
    task: Callable[..., Result], cases: Sequence[tuple[Any, ...]], progress: Callable[[int, int], None] | None
) -> list[Result]:
    """`task(*case)` for each case, in order. `progress` hears how many are done, and of how many."""
    from joblib import Parallel, delayed, effective_n_jobs

    # Not every back end can hand results over as they come, so they are asked for a few at a time.
    step = len(cases) if progress is None else effective_n_jobs(None)
    results: list[Result] = []
    with Parallel() as parallel:
        for start in range(0, len(cases), max(step, 1)):
            results += parallel(delayed(task)(*case) for case in cases[start : start + step])
            if progress:
                progress(len(results), len(cases))
    return results
