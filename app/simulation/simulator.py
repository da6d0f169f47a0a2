"""The simulator's process in the demo: emulators on a fresh block, which also tell the truth."""

import gc
import queue
import sys
from typing import cast

import msgspec
import numpy as np
import zmq

from ...sim.world import World
from ..imaging.grid import Grid
from ..pipeline import wire
from ..pipeline.child import announce, attach
from .messages import FreshBlock, Injection, Ready, Request, Settings
from .presets import DEMONSTRATIONS
from .rig import bench_for, rig_for

WARM_LASER_S = 0.2  # the demo's laser has been running already; a cold one takes 8 s
REQUEST_POLL_S = 0.02


class _Simulation:
    """A running bench, which publishes the true lesion after each of the laser's periods."""

    def __init__(self, settings: Settings, truth: zmq.Socket) -> None:
        self._preset = settings.preset
        self._truth = truth
        self._truth_address = wire.listen(truth)
        self.bench = bench_for(
            settings.preset, settings.seed, warm_up_s=WARM_LASER_S, on_tick=self._after_period
        )
        self.bench.stage.start_homed()
        self._fresh_blocks = queue.SimpleQueue[tuple[FreshBlock, World]]()  # waiting to go into the bath
        self._grid: Grid | None = None

    def ready(self) -> Ready:
        """What the parent needs to know. The emulators have addresses only once the bench is entered."""
        bench = self.bench
        rig = rig_for(bench, self._preset)
        self._grid = rig.field_of_view.grid(bench.world.head.probe, rig.calibration.focus_mm)
        faults = {role: [str(fault) for fault in bench.faults_for(role)] for role in bench.emulators}
        return Ready(rig, DEMONSTRATIONS[self._preset].plan, self._grid, self._truth_address, faults)

    def obey(self, request: Request) -> None:
        match request:
            case Injection(role, None):
                self.bench.clear(role)
            case Injection(role, str(fault)):
                self.bench.inject(role, fault)
            case FreshBlock(seed):
                self._fresh_blocks.put((request, World(seed, head=self.bench.world.head)))

    def _after_period(self) -> None:
        """Runs on the bench's clock thread, which alone may touch its world."""
        if self._fresh_blocks.empty():
            self._publish_truth()
            return
        request, world = self._fresh_blocks.get()
        world.stage_mm = self.bench.world.stage_mm
        self.bench.world = world
        self._publish_truth()
        announce(request)

    def _publish_truth(self) -> None:
        if self._grid:
            lesion = cast(World, self.bench.world).lesion(self._grid.x_mm, self._grid.z_mm)
            self._truth.send(np.packbits(lesion).tobytes())


def main() -> None:
    lines = queue.SimpleQueue[bytes]()
    settings, ending = attach(Settings, lines.put)
    with zmq.Context() as context, wire.open_socket(context, zmq.PUB, 2) as truth:
        simulation = _Simulation(settings, truth)
        with simulation.bench:
            announce(simulation.ready())
            gc.freeze()
            while not ending.is_set() and not simulation.bench.error:
                try:
                    line = lines.get(timeout=REQUEST_POLL_S)
                except queue.Empty:
                    continue
                simulation.obey(msgspec.json.decode(line, type=Request))


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    main()
