"""How many threads the libraries use, and which."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes a millisecond


@contextmanager
def one_thread() -> Iterator[None]:
    """The search multiplies small matrices. More threads gain nothing, and on a busy machine cost several times."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


def apart(run: Callable[[], object], cancel: Callable[[], object] = lambda: None) -> None:
    """Run HiGHS in a thread of its own, where it cannot swallow Ctrl-C or fix the thread count of the caller's."""
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(run).result()
        except KeyboardInterrupt:
            cancel()
            raise
