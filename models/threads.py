"""How arithmetic is shared among the processor's cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

THREADS = min(os.cpu_count() or 1, 4)
WORTH_SHARING = 2.5e6  # multiply-adds; fewer are done by the time that a helper is of use
# Plain threads sleep when idle and may be used from any thread; Numba's own pools promise neither.
_HELPERS = ThreadPoolExecutor(max(THREADS - 1, 1))


def threads_for(multiply_adds: float, threads: int) -> int:
    return threads if multiply_adds > WORTH_SHARING else 1


def in_parallel(threads: int, function: Callable[..., None], *arguments: object) -> None:
    """Call a kernel on several threads. Its last argument is a counter, from which each claims its work.

    On a busy computer the caller thus does it all, and does not wait for a helper that has yet to start.
    """
    claimed = np.zeros(1, np.int64)
    helpers = [_HELPERS.submit(function, *arguments, claimed) for _ in range(1, threads)]
    function(*arguments, claimed)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
