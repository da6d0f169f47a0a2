"""A child process: the emulators at any rate, on canned shots. Any line asks for its counts."""

import gc
import sys
from collections import Counter

import msgspec

from lesionscope.app.control.rig import Imaging, Limits, Timing
from lesionscope.app.pipeline.child import announce, attach
from lesionscope.app.simulation.rig import rig_for
from lesionscope.sim.emulators import bench as emulators
from lesionscope.sim.emulators import galil

from .canned import WAVELENGTHS_NM, CannedWorld

GEAR = 8


class QuickTuner(galil.GalilEmulator):
    """The Phocus Mobile's needs 10 ms for 20 nm. A faster laser's crystal must turn less far."""

    gear = GEAR


def main():
    events = Counter()

    def tell_counts(_):
        announce({**events} | {"fired": world.fired, "swamped": world.swamped})

    (rate_hz, count, places_mm), ending = attach(tuple[float, int, list[float]], tell_counts)
    world = CannedWorld(WAVELENGTHS_NM[count], places_mm)
    emulators.GalilEmulator = QuickTuner
    bench = emulators.Bench(
        world, warm_up_s=0.2, rate_hz=rate_hz, on_event=lambda event: events.update([event["event"]])
    )
    bench.stage.start_homed()
    with bench:
        rig = msgspec.structs.replace(
            rig_for(bench),
            imaging=Imaging(wavelengths_nm=WAVELENGTHS_NM[count], model="live"),
            timing=Timing(rate_hz=rate_hz, meter_ms=0, transfer_ms=2.5, burst_ms=30 if rate_hz <= 20 else 2),
            limits=Limits(max_plan_energy_j=1e5, max_laser_on_s=86400),
        )
        announce((rig, world.checksums()))
        gc.freeze()
        ending.wait()


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    main()
