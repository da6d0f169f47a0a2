"""The figures in docs/results.md: `python -m benchmarks.scanner`.

The host is a process of its own, and light is timed at the emulated laser.
"""

import multiprocessing
import time

import psutil
from support.instruments import FakeWorld, make_driver, wait_until

from lesionscope.sim.emulators.bench import Bench

TRIALS = 10


def host(table, shots, then_stop, pipe):
    scanner = make_driver("scanner", table)
    scanner.open()
    scanner.start(235)
    cpu_s = time.process_time()
    counts = [scanner.read(5).count for _ in range(shots)]
    report = time.time(), (time.process_time() - cpu_s) / shots, counts[-1] + 1 - shots
    if then_stop:
        scanner.stop()
    pipe.send(report)
    while True:
        scanner.read(0.02)


def trial(rate_hz, shots, ending):
    """Seconds from the ending to the last light, CPU seconds a capture, and captures lost."""
    events = []
    with Bench(FakeWorld(), warm_up_s=0.05, rate_hz=rate_hz, on_event=events.append) as bench:
        laser = make_driver("laser", bench.settings()["laser"])
        laser.open()
        laser.start_lamp()
        wait_until(laser.is_warm)
        laser.allow_pulses()
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        child = context.Process(target=host, args=(bench.scanner.settings(), shots, ending == "stop", theirs))
        child.start()
        try:
            while not ours.poll(0.1):
                laser.poll()
                assert child.is_alive()
            ended_at, cpu_s, lost = ours.recv()
            if ending != "stop":
                ended_at = time.time()
                getattr(psutil.Process(child.pid), ending)()
            for _ in range(12):
                time.sleep(0.1)
                laser.poll()
            assert not bench.scanner.running
        finally:
            child.kill()
            child.join()
            laser.close()
    last_light = max(event["t"] for event in events if event["event"] == "light")
    return max(last_light - ended_at, 0), cpu_s, lost


if __name__ == "__main__":
    for ending in ("stop", "kill", "suspend"):
        worst_s = max(trial(20, 3 + n, ending)[0] for n in range(TRIALS))
        print(f"{ending}: last light {1000 * worst_s:.0f} ms later, at worst of {TRIALS}")
    _, cpu_s, lost = trial(100, 1000, "stop")
    print(f"100 Hz: {lost} of 1000 captures lost, {1000 * cpu_s:.2f} ms of the host's CPU time a capture")
