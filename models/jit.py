"""The Numba settings of every kernel outside the simulator."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)
# Everything in fast-math except its licence to ignore NaN and infinity.
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the result on disk."""
    compiled = numba.njit(function, nogil=True, fastmath=FAST_MATH, error_model="numpy")
    with suppress(RuntimeError):  # neither the package nor the home folder is writable
        compiled.enable_caching()
    return cast(Function, compiled)
