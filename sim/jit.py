"""The Numba settings of the simulator, which shares no code with the imaging that it tests."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def kernel(function: Function) -> Function:
    compiled = numba.njit(function, nogil=True, fastmath=True, error_model="numpy")
    with suppress(RuntimeError):  # no writable folder
        compiled.enable_caching()
    return cast(Function, compiled)
