"""Shots to lesion maps: average, beamform, segment, measure. Live data and replay both come through here."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...models.catalogue import find_model
from ...models.segmenter import Segmenter, as_probability
from ...models.threads import THREADS
from .average import Averages
from .beamforming.beamformer import Beamformer
from .measure import find_lesions, find_surface_mm
from .quality import judge
from .records import ROUTINE, SAME_PLACE_MM, THRESHOLD, LesionMap, Problem, Setup, Shot, Summary


class Processor:
    """Call `add` for every shot, and `map` as often as there is time.

    Only the model uses `threads`: the other steps are so short that waking a helper costs what it saves.
    """

    def __init__(self, setup: Setup, threads: int = THREADS) -> None:
        self.setup = setup
        grid, probe, wavelengths_nm = setup.grid, setup.probe, setup.wavelengths_nm
        self.segmenter = None
        if setup.model:
            path = find_model(setup.model, wavelengths_nm)
            self.segmenter = Segmenter(path, wavelengths_nm, grid.shape, grid.pixel_mm, threads)
        self._averages = Averages(setup)
        unlagged = msgspec.structs.replace(setup.focusing, time_zero_us=0.0)  # the lag is the laser's
        self._echo = Beamformer(probe, setup.echo_sampling, grid, unlagged, echo=True, threads=1)
        self._counts = dict.fromkeys(("shots", "shots_lost", "maps_withheld", "maps_skipped"), 0)
        self._newest: Shot | None = None
        self._problem: Problem | None = None
        self._snr_db = 0.0
        self._unmapped = False
        self._empty()

    def warm_up(self) -> None:
        """Run every stage once, so that compiling and first-use costs do not fall on a live map."""
        setup = self.setup
        judge(np.zeros((setup.probe.elements // 2, setup.sampling.samples), np.int16))
        self._averages.warm_up()
        self._echo(np.zeros((setup.probe.elements, setup.echo_sampling.samples), np.int16))
        if self.segmenter:
            self.segmenter(np.zeros((len(setup.wavelengths_nm), *setup.grid.shape), np.float32))

    def add(self, shot: Shot) -> None:
        setup, previous = self.setup, self._newest
        self._counts["shots"] += 1
        self._counts["maps_skipped"] += self._unmapped
        if previous:
            self._counts["shots_lost"] += max(shot.number - previous.number - 1, 0)
            paused = shot.time_s - previous.time_s > setup.sweep_s + 1
            if paused or abs(shot.stage_mm - previous.stage_mm) > SAME_PLACE_MM:
                self._empty()
        self._snr_db, swamped = judge(shot.samples)
        problem = shot.problem or (Problem.HIFU if swamped else None)
        if not problem and shot.wavelength_nm not in setup.wavelengths_nm:
            problem = Problem.TUNING
        if not problem and not (self._snr_db >= setup.min_snr_db and shot.energy_mj > 0):
            problem = Problem.NO_SIGNAL
        if problem in (Problem.MOVING, Problem.NO_SIGNAL):
            self._empty()
        if problem is None:
            self._averages.add(shot)
            if shot.echo is not None:
                self._new_echo = shot.echo
        elif problem not in ROUTINE:
            self._counts["maps_withheld"] += 1
        self._newest, self._problem, self._unmapped = shot, problem, True

    def map(self) -> LesionMap:
        """The map as of the newest shot."""
        self._unmapped = False
        if self._problem or not self._averages.complete:
            return LesionMap(summary=self._summary(problem=self._problem or Problem.REFILLING))
        grid, images = self.setup.grid, self._averages.images()
        if self._new_echo is not None:
            self._bmode, self._new_echo = self._echo(self._new_echo), None
            self._surface_mm = find_surface_mm(self._bmode, grid)
        surface_mm = find_surface_mm(images[0], grid) if self._surface_mm is None else self._surface_mm
        summary = self._summary(oldest_s=self._averages.oldest_s)
        probability = None
        if self.segmenter:
            if (probability := as_probability(self.segmenter(images), grid.shape)) is None:
                self._counts["maps_withheld"] += 1
                return LesionMap(summary=self._summary(problem=Problem.MODEL))
            lesions = find_lesions(probability > THRESHOLD, surface_mm, grid, summary.stage_mm)
            summary = msgspec.structs.replace(summary, lesions=lesions)
        return LesionMap(
            summary=summary,
            images=images,
            probability=probability,
            bmode=self._bmode,
            surface_mm=surface_mm,
        )

    def _summary(self, problem: Problem | None = None, oldest_s: float | None = None) -> Summary:
        if (shot := self._newest) is None:
            raise ValueError("there can be no map before the first shot")
        return Summary(
            shot=shot.number,
            time_s=shot.time_s,
            received_s=shot.received_s,
            oldest_s=shot.time_s if oldest_s is None else oldest_s,
            stage_mm=shot.stage_mm,
            problem=problem,
            energy_mj=shot.energy_mj,
            snr_db=self._snr_db,
            **self._counts,  # pyright: ignore[reportArgumentType]
        )

    def _empty(self) -> None:
        self._averages.empty()
        self._new_echo: NDArray | None = None
        self._bmode: NDArray[np.float32] | None = None
        self._surface_mm: NDArray[np.float32] | None = None
