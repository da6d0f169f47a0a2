"""Kill the recorder's process at random moments while it stores full-size shots and maps at 20 Hz.

From the tests folder: python -m benchmarks.hard_kills 100
"""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import zmq
from msgspec.structs import replace
from support.recordings import START_S, TINY, bare_rig, made_up_map, made_up_shot, status_at

from lesionscope.app.imaging.grid import Grid
from lesionscope.app.pipeline import recorder, wire
from lesionscope.app.pipeline.child import Child
from lesionscope.app.pipeline.service import Connection
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.writer import create_recording
from lesionscope.drivers.probe import L7_4
from lesionscope.sim.head import PAPER

FULL = replace(TINY, probe=L7_4, sampling=PAPER.sampling, echo_sampling=PAPER.echo_sampling, grid=Grid())


class StandIn:
    """The controller's and the processor's sockets, with a real recorder on the other end."""

    def __init__(self, folder, setup=FULL):
        self._context, self._setup = zmq.Context(), setup
        self._requests, self.stream, self._maps = (
            wire.open_socket(self._context, kind) for kind in (zmq.ROUTER, zmq.PUB, zmq.PUB)
        )
        addresses = wire.Addresses(wire.listen(self._requests), wire.listen(self.stream))
        self._maps_address, self.alive, self.sent = wire.listen(self._maps), None, 0
        create_recording(folder, bare_rig())
        self.child = Child(recorder.__name__)
        self.child.tell(recorder.Settings(Connection(addresses, "secret"), str(folder), bare_rig()))
        while not self.alive:
            assert self.child.alive
            self.tick()
            time.sleep(0.04)

    def tick(self):
        """A status whose time lies between the last shot and the next."""
        time_s = START_S + (self.sent - 0.5) / 20
        wire.publish(self.stream, status_at(time_s, self._setup, maps_address=self._maps_address))
        for request in wire.receive(self._requests):
            self.alive = request.content

    def shoot(self):
        shot = made_up_shot(self.sent, self._setup)
        wire.publish(self.stream, shot)
        wire.publish(self._maps, made_up_map(shot, self._setup))
        self.sent += 1
        self.tick()

    def close(self):
        self.child.close()
        self._context.destroy()


def kill_once(folder, after_s):
    """Checks all that is left, and returns how many seconds of shots and maps were lost."""
    with closing(StandIn(folder)) as run:
        began_s = time.perf_counter()
        while run.sent / 20 <= after_s:
            run.shoot()
            time.sleep(max(began_s + min(run.sent / 20, after_s) - time.perf_counter(), 0))
        psutil.Process(run.child.pid).kill()
    with Recording(folder) as recording:
        assert not recording.finished
        shots = 0
        for shots, (_, shot) in enumerate(recording.shots(), 1):
            sent = made_up_shot(shots - 1, FULL)
            assert shot.number == sent.number
            assert np.array_equal(shot.samples, sent.samples) and np.array_equal(shot.echo, sent.echo)
        maps = [recording.map(summary).summary.shot for summary in recording.summaries()]
    assert maps == list(range(len(maps)))
    assert START_S + shots / 20 > run.alive.seen_s, "it vouched for a shot that it had not written"
    with closing(sqlite3.connect(folder / "recording.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return (run.sent - min(shots, len(maps))) / 20


if __name__ == "__main__":
    lost_s = []
    for after_s in np.random.default_rng(0).uniform(0, 4, int(sys.argv[1])):
        with tempfile.TemporaryDirectory() as scratch:
            lost_s.append(kill_once(Path(scratch), after_s))
    print(
        f"{len(lost_s)} kills, all readable; median loss {np.median(lost_s):.2f} s, worst {max(lost_s):.2f} s"
    )
    sys.exit(max(lost_s) > 1)
