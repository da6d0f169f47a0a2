"""How soon output ends, measured at the emulators: python -m benchmarks.stopping [TRIALS]"""

import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from support import processes
from support.instruments import wait_until

WAYS = {
    "Stop (Ctrl-C)": lambda run, family: run.send_signal(signal.SIGINT),
    "controller killed": lambda run, family: family["controller"].kill(),
    "every process killed": lambda run, family: [each.kill() for each in (*family.values(), run)],
    "controller frozen": lambda run, family: family["controller"].suspend(),
    "processor killed": lambda run, family: family["processor"].kill(),
    "processor frozen": lambda run, family: family["processor"].suspend(),
    "operator killed": lambda run, family: run.kill(),
    "operator frozen": lambda run, family: run.suspend(),
}


def trial(sim, end):
    began_t = time.time()
    with processes.started(*sim.armed) as run:
        wait_until(lambda: time.sleep(0.1) or len(sim.events("hifu_burst", began_t)) > 3, timeout_s=120)
        family = {name: processes.child(run, name) for name in ("controller", "processor")}
        time.sleep(random.uniform(0, 0.2))
        ended_t = time.time()
        end(run, family)
        time.sleep(1.3)
    last = sim.events("hifu_burst")[-1]
    silent_t = min(
        [last["t"] + last["duration_s"], *(event["t"] for event in sim.events("hifu_abort", last["t"]))]
    )
    return [max(1000 * (t - ended_t), 0) for t in (silent_t, sim.events("light")[-1]["t"])]


if __name__ == "__main__":
    for name, end in WAYS.items():
        with tempfile.TemporaryDirectory() as folder, processes.sim(Path(folder)) as sim:
            hifu_ms, light_ms = map(
                max, zip(*(trial(sim, end) for _ in range(int([*sys.argv, 5][1]))), strict=True)
            )
        print(
            f"{name:22} worst: HIFU silent after {hifu_ms:4.0f} ms, last light after {light_ms:4.0f} ms",
            flush=True,
        )
