"""The Numba settings of every kernel outside the simulator."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable)
# Everything in fast-math except its licence to ignore NaN and infinity.
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


class _Progress(event.Listener):
    """Tells a person at a terminal why the first run is slow. Loading from the cache raises no event."""

    def on_start(self, event: Any) -> None:
        function = event.data["dispatcher"].py_func
        if function.__module__.startswith("lesionscope.") and sys.stderr and sys.stderr.isatty():
            name = function.__module__.rpartition(".")[2]
            sys.stderr.write(f"First run only: compiling {name}.{function.__name__.strip('_')}...\n")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Progress())


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the result on disk."""
    compiled = numba.njit(function, nogil=True, fastmath=FAST_MATH, error_model="numpy")
    with suppress(RuntimeError):  # neither the package nor the home folder is writable
        compiled.enable_caching()
    return cast(Function, compiled)


def read_only(array: NDArray, dtype: DTypeLike | None = None) -> NDArray:
    """Data off a socket is read-only, and Numba would compile a second copy of a kernel for it."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
