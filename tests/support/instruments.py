import time

import msgspec
import numpy as np

from lesionscope.drivers.registry import driver_class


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
    """Writes what it was asked for into each shot's first four samples: nm, uJ, half, HIFU."""

    def __init__(self):
        self.stage_mm = 0.0
        self.seconds = 0.0
        self.energy_j = 0.0
        self.shots = []

    def advance(self, seconds, energy_j):
        self.seconds += seconds
        self.energy_j += energy_j

    def shot(self, wavelength_nm, energy_mj, half, hifu=False):
        self.shots.append((wavelength_nm, energy_mj, half, hifu))
        samples = np.zeros((64, 2048), np.int16)
        samples[:, :4] = round(wavelength_nm), round(energy_mj * 1000), half, hifu
        return samples

    def echo(self):
        return np.ones((128, 2560), np.int16)
