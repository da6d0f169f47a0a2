"""Shots of a block with one lesion, computed beforehand so that they cost nothing, and checked on arrival."""

import zlib
from collections import Counter

import numpy as np

from lesionscope.sim.light import pulse_energy_mj
from lesionscope.sim.world import World

WAVELENGTHS_NM = {2: (740.0, 760.0), 5: (780.0, 775.0, 785.0, 790.0, 720.0)}
VARIANTS = 19  # of the noise; a prime, so that each wavelength and half meets them all
STAMP = 8  # the first samples of the first channel spell the shot's number, four bits each
_SHIFTS = 4 * np.arange(STAMP)


def checksum(samples):
    return zlib.crc32(memoryview(samples).cast("B")[2 * STAMP :])


class CannedWorld:
    """A world for the emulators' bench. It numbers its shots as the controller should."""

    def __init__(self, wavelengths_nm):
        world = World(11)
        self.head = world.head
        world.advance(8, 8 * 3.6)
        world.advance(2)
        self._shots = {
            (nm, half): [world.shot(nm, pulse_energy_mj(nm), half) for _ in range(VARIANTS)]
            for nm in wavelengths_nm
            for half in (0, 1)
        }
        self._echoes = [world.echo() for _ in range(3)]
        self._swamped = world.shot(wavelengths_nm[0], 10, 0, hifu=True)
        self._wavelengths_nm, self.stage_mm, self.fired, self.swamped = wavelengths_nm, 0.0, 0, 0

    def advance(self, seconds, energy_j):
        pass

    def shot(self, wavelength_nm, energy_mj, half, hifu=False):
        nearest_nm = min(self._wavelengths_nm, key=lambda nm: abs(nm - wavelength_nm))
        samples = self._swamped if hifu else self._shots[nearest_nm, half][self.fired % VARIANTS]
        samples[0, :STAMP] = self.fired >> _SHIFTS & 15
        self.fired += 1
        self.swamped += hifu
        return samples

    def echo(self):
        return self._echoes[self.fired % len(self._echoes)]

    def checksums(self):
        """As rows of checksum, wavelength and half, which are None where they cannot be seen."""
        return [
            *((checksum(each), *tags) for tags, shots in self._shots.items() for each in shots),
            *((checksum(each), None, None) for each in (*self._echoes, self._swamped)),
        ]


class Checker:
    """The far end: whether each shot is whole, is in its place, and has its own wavelength and half."""

    def __init__(self, checksums):
        self._tags = {crc: tuple(tags) for crc, *tags in checksums}
        self.counts = dict.fromkeys(("whole", "corrupt", "mis_tagged"), 0) | {"left_out": Counter()}

    def check(self, number, wavelength_nm, half, problem, samples, echo):
        stamp = int((np.frombuffer(samples, "<i2", STAMP).astype(np.int64) << _SHIFTS).sum())
        tags = self._tags.get(checksum(samples))
        whole = tags and stamp == number and (echo is None or checksum(echo) in self._tags)
        self.counts["whole" if whole else "corrupt"] += 1
        self.counts["left_out"].update([problem] if problem else [])
        self.counts["mis_tagged"] += not problem and tags not in ((wavelength_nm, half), (None, None))
