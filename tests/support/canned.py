"""Shots of a block, fresh and burnt, made beforehand so that they cost nothing, and checked on arrival."""

import zlib
from collections import Counter

import numpy as np

from lesionscope.sim.light import pulse_energy_mj
from lesionscope.sim.world import World

WAVELENGTHS_NM = {2: (740.0, 760.0), 5: (780.0, 775.0, 785.0, 790.0, 720.0)}
PLACES_MM = (0.0, 10.0, -5.0)  # the second is so far from the first as to need its own reference
VARIANTS = 19  # of the noise; a prime, so that each wavelength and half meets them all
STAMP = 8  # the first samples of the first channel spell the shot's number, four bits each
_SHIFTS = 4 * np.arange(STAMP)


def checksum(samples):
    return zlib.crc32(memoryview(samples).cast("B")[2 * STAMP :])


class Viewpoint:
    """The shots and echoes of the block as it is, from where the stage is."""

    def __init__(self, world, wavelengths_nm):
        self.shots = {
            (nm, half): [world.shot(nm, pulse_energy_mj(nm), half) for _ in range(VARIANTS)]
            for nm in wavelengths_nm
            for half in (0, 1)
        }
        self.echoes = [world.echo() for _ in range(3)]


class CannedWorld:
    """A world for the emulators' bench. It numbers its shots as the controller should.

    The block is seen from the nearest of `places_mm`. At the first burst, a lesion appears at x = 0.
    """

    def __init__(self, wavelengths_nm, places_mm=(0.0,)):
        world = World(11)
        self.head = world.head
        self._wavelengths_nm = wavelengths_nm
        self._places_mm = set(places_mm)
        self._viewpoints = {}
        for burnt in (False, True):
            if burnt:
                world.stage_mm = 0.0
                world.advance(8, 8 * 3.6)
                world.advance(2)
            for world.stage_mm in sorted(self._places_mm):
                self._viewpoints[burnt, world.stage_mm] = Viewpoint(world, wavelengths_nm)
        self._swamped = world.shot(wavelengths_nm[0], 10, 0, hifu=True)
        self.stage_mm, self.burnt, self.fired, self.swamped = 0.0, False, 0, 0

    def advance(self, seconds, energy_j):
        self.burnt = self.burnt or bool(energy_j)

    def shot(self, wavelength_nm, energy_mj, half, hifu=False):
        nearest_nm = min(self._wavelengths_nm, key=lambda nm: abs(nm - wavelength_nm))
        samples = self._swamped if hifu else self._viewpoint.shots[nearest_nm, half][self.fired % VARIANTS]
        samples[0, :STAMP] = self.fired >> _SHIFTS & 15
        self.fired += 1
        self.swamped += hifu
        return samples

    def echo(self):
        echoes = self._viewpoint.echoes
        return echoes[self.fired % len(echoes)]

    def checksums(self):
        """As rows of checksum, wavelength and half, which are None where they cannot be seen."""
        rows = [(checksum(self._swamped), None, None)]
        for viewpoint in self._viewpoints.values():
            rows += [(checksum(each), *tags) for tags, shots in viewpoint.shots.items() for each in shots]
            rows += [(checksum(each), None, None) for each in viewpoint.echoes]
        return rows

    @property
    def _viewpoint(self):
        return self._viewpoints[self.burnt, min(self._places_mm, key=lambda mm: abs(mm - self.stage_mm))]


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
