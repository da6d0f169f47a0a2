import time

import msgspec
import numpy as np

from lesionscope.drivers.registry import driver_class
from lesionscope.sim.head import PAPER


def make_driver(role, table, **changes):
    keys = {**table, **changes}
    cls = driver_class(role, keys.pop("driver"))
    return cls(msgspec.convert(keys, cls.Settings))


def wait_until(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return result


class FakeWorld:
    """Writes what it was asked for into each shot's first four samples: nm, uJ, aperture, HIFU."""

    def __init__(self, head=PAPER):
        self.head = head
        self.stage_mm = 0.0
        self.seconds = 0.0
        self.energy_j = 0.0
        self.shots = []

    def advance(self, seconds, energy_j):
        self.seconds += seconds
        self.energy_j += energy_j

    def shot(self, wavelength_nm, energy_mj, aperture, hifu=False):
        self.shots.append((wavelength_nm, energy_mj, aperture, hifu))
        samples = np.zeros((self.head.channels, self.head.sampling.samples), np.int16)
        samples[:, :4] = round(wavelength_nm), round(energy_mj * 1000), aperture, hifu
        return samples

    def echo(self):
        return np.ones((self.head.probe.elements, self.head.echo_sampling.samples), np.int16)
