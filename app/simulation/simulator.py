"""The simulator's process in the demo: emulators on a fresh block, which also tell the truth."""

import gc
import sys

import msgspec
import numpy as np
import zmq

from ...sim.emulators.bench import Bench
from ..imaging.grid import Grid
from ..pipeline import wire
from ..pipeline.child import announce, attach
from .messages import Injection, Ready
from .rig import rig_for, warm_world

WARM_LASER_S = 0.2  # the demo's laser has been running already; a cold one takes 8 s


def main() -> None:
    def inject(line: bytes) -> None:
        injection = msgspec.json.decode(line, type=Injection)
        if injection.fault:
            bench.inject(injection.role, injection.fault)
        else:
            bench.clear(injection.role)

    seed, ending = attach(int, inject)
    world, x_mm, z_mm = warm_world(seed), Grid().x_mm, Grid().z_mm
    with zmq.Context() as context, wire.open_socket(context, zmq.PUB, 2) as truth:
        bench = Bench(
            world,
            warm_up_s=WARM_LASER_S,
            seed=seed,
            on_tick=lambda: truth.send(np.packbits(world.lesion(x_mm, z_mm)).tobytes()),
        )
        bench.stage.start_homed()
        address = wire.listen(truth)
        with bench:
            faults = {role: list(map(str, bench.faults_for(role))) for role in bench.emulators}
            announce(Ready(rig_for(bench), address, faults))
            gc.freeze()
            ending.wait()


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    main()
