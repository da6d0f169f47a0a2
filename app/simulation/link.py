"""The demo's handle on its simulator."""

import math

import numpy as np
import zmq
from numpy.typing import NDArray

from ..imaging.grid import Grid
from ..pipeline import wire
from ..pipeline.child import Child
from .messages import Injection, Ready


class Simulator:
    """A fresh block and the emulators, in a process of their own."""

    def __init__(self, seed: int) -> None:
        self._child = Child(f"{__package__}.simulator")
        self._child.tell(seed)
        self._context = zmq.Context()
        self._truth = wire.open_socket(self._context, zmq.SUB)
        self._truth.conflate = True
        self._lesion = np.zeros(Grid().shape, bool)

    def wait(self) -> Ready:
        ready = self._child.answer(Ready)
        self._truth.connect(ready.truth_address)
        self._truth.subscribe(b"")
        return ready

    def truth(self) -> NDArray[np.bool_]:
        """The true lesion now, as (z, x) on the image's grid."""
        if self._truth.poll(0):
            bits = np.frombuffer(self._truth.recv(), np.uint8)
            self._lesion = np.unpackbits(bits, count=math.prod(Grid().shape)).reshape(Grid().shape).view(bool)
        return self._lesion

    def inject(self, role: str, fault: str | None) -> None:
        """Begin a fault or, given None, end that instrument's faults."""
        self._child.tell(Injection(role, fault))

    def close(self) -> None:
        self._context.destroy()
        self._child.close()
