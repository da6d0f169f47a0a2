"""The demo's handle on its simulator."""

import numpy as np
import zmq
from numpy.typing import NDArray

from ..control.presets import DEFAULT_PRESET, preset_tables
from ..pipeline import wire
from ..pipeline.child import Child
from .messages import FreshBlock, Injection, Ready, Settings
from .seeds import seed_or_fresh


class Simulator:
    """A block and a preset's emulators, in a process of their own. Call `wait` before anything but `close`.

    `seed` says which block; by default it is a fresh one.
    """

    def __init__(self, seed: int | None = None, preset: str = DEFAULT_PRESET) -> None:
        preset_tables(preset)  # an unknown name is refused here, and not in the child
        self.seed = seed_or_fresh(seed)
        self._child = Child(f"{__package__}.simulator")
        self._child.tell(Settings(self.seed, preset))
        self._context = zmq.Context()
        self._truth = wire.open_socket(self._context, zmq.SUB)
        self._truth.conflate = True
        self._lesion = np.zeros((0, 0), bool)

    def wait(self) -> Ready:
        """Return when the emulators are listening."""
        ready = self._child.answer(Ready)
        self._lesion = np.zeros(ready.grid.shape, bool)
        self._truth.connect(ready.truth_address)
        self._truth.subscribe(b"")
        return ready

    def truth(self) -> NDArray[np.bool_]:
        """The true lesion now, as (z, x) on the image's grid."""
        if self._truth.poll(0):
            packed = np.frombuffer(self._truth.recv(), np.uint8)
            bits = np.unpackbits(packed, count=self._lesion.size)
            self._lesion = bits.reshape(self._lesion.shape).view(bool)
        return self._lesion

    def inject(self, role: str, fault: str | None) -> None:
        """Begin a fault or, given None, end that instrument's faults."""
        self._child.tell(Injection(role, fault))

    def new_block(self, seed: int | None = None) -> None:
        """Put an unburnt block in the bath. Every shot after this returns is of the new one."""
        self._child.tell(FreshBlock(seed_or_fresh(seed)))
        self.seed = self._child.answer(FreshBlock).seed

    def close(self) -> None:
        self._context.destroy()
        self._child.close()
