"""Shots to lesion maps: average, beamform, segment, measure. Live data and replay both come through here."""

from collections import Counter

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...models.catalogue import find_model
from ...models.segmenter import Segmenter
from ...models.threads import THREADS
from .average import Averages
from .beamforming.beamformer import Beamformer
from .change.reference import Reference
from .mapper import Frame, Mapper
from .quality import judge, shot_problem
from .records import ROUTINE, LesionMap, Problem, Setup, Shot, Summary
from .references import Gathering

HEATING_SPAN_S = 0.65  # of shots in a map while a lesion grows; the map trails the tissue by half of it


def load_model(setup: Setup, threads: int = THREADS) -> Segmenter | None:
    if not setup.model:
        return None
    path = find_model(setup.model, setup.wavelengths_nm)
    return Segmenter(path, setup.wavelengths_nm, setup.grid.shape, setup.grid.pixel_mm, threads)


class Processor:
    """Call `add` for every shot, and `map` as often as there is time.

    Only the model uses `threads`: the other steps are so short that waking a helper costs what it saves.
    A `segmenter` stands in for the setup's own model, whose file may be on another computer.
    """

    def __init__(self, setup: Setup, threads: int = THREADS, segmenter: Segmenter | None = None) -> None:
        self.setup = setup
        self.segmenter = segmenter or load_model(setup, threads)
        self._averages = Averages(setup)
        unlagged = msgspec.structs.replace(setup.focusing, time_zero_us=0.0)  # the lag is the laser's
        self._echo = Beamformer(setup.probe, setup.echo_sampling, setup.grid, unlagged, echo=True, threads=1)
        self._mapper = Mapper(setup, self.segmenter)
        self._reference_number = 0
        self._block: int | None = None  # the one that the mapper knows
        self.has_seen_heating = False  # of that block
        self._counts = Counter[str]()
        self._newest: Shot | None = None
        self._problem: Problem | None = None
        self._snr_db = 0.0
        self._unmapped = False
        self.restart()

    def restart(self) -> None:
        """Drop the shots that are being averaged. The block's references and evidence stay."""
        self._averages.empty()
        self._mapper.moved()
        self._gathering: Gathering | None = None
        self._new_echo: NDArray | None = None
        self._bmode: NDArray[np.float32] | None = None

    def take_over(self, earlier: "Processor") -> None:
        """Go on with the references and evidence of an earlier processor that had the same setup."""
        self._mapper = earlier._mapper
        self._mapper.segmenter = self.segmenter
        self._reference_number = earlier._reference_number
        self._block = earlier._block
        self.has_seen_heating = earlier.has_seen_heating
        self.restart()

    def warm_up(self) -> None:
        """Run every stage once, so that compiling and first-use costs do not fall on a live map."""
        setup = self.setup
        judge(np.zeros((setup.channels, setup.sampling.samples), np.int16))
        self._averages.warm_up()
        self._echo(np.zeros((setup.probe.elements, setup.echo_sampling.samples), np.int16))
        speckle = np.random.default_rng(0).random(setup.grid.shape, np.float32)
        images = np.stack([speckle] * len(setup.wavelengths_nm))
        rehearsal = Mapper(setup, self.segmenter)
        rehearsal.add_reference(Reference(images, setup.grid, speckle))
        rehearsal.map(Frame(images, speckle, time_s=0.0, stage_mm=0.0, heating=False, baseline=False))

    def add(self, shot: Shot) -> None:
        setup, previous = self.setup, self._newest
        self._counts["shots"] += 1
        self._counts["maps_skipped"] += self._unmapped
        if previous:
            self._counts["shots_lost"] += max(shot.number - previous.number - 1, 0)
            if setup.separates(previous, shot):
                self.restart()
        if self._block not in (None, shot.block):
            self._mapper = Mapper(setup, self.segmenter)
            self.has_seen_heating = False
            self.restart()
        self._block = shot.block
        self.has_seen_heating |= shot.heating
        self._snr_db, problem = shot_problem(shot, setup)
        if problem in (Problem.MOVING, Problem.NO_SIGNAL):
            self.restart()
        if problem is None:
            self._use(shot)
        elif problem not in ROUTINE:
            self._counts["maps_withheld"] += 1
        self._newest = shot
        self._problem = problem
        self._unmapped = True

    def images(self) -> NDArray[np.float32] | Problem:
        """The (wavelength, z, x) envelopes per mJ as of the newest shot, or why there are none."""
        if self._problem or not self._averages.complete:
            return self._problem or Problem.REFILLING
        return self._averages.images()

    def map(self) -> LesionMap:
        """The map as of the newest shot."""
        self._unmapped = False
        shot = self._newest
        if shot is None:
            raise ValueError("there can be no map before the first shot")
        images = self.images()
        if isinstance(images, Problem):
            return LesionMap(summary=self._summary(shot, images))
        if self._new_echo is not None:
            self._bmode = self._echo(self._new_echo)
            self._new_echo = None
        frame = Frame(images, self._bmode, shot.time_s, shot.stage_mm, shot.heating, bool(shot.reference))
        found = self._mapper.map(frame)
        if isinstance(found, Problem):
            self._counts["maps_withheld"] += found not in ROUTINE
            return LesionMap(summary=self._summary(shot, found))
        summary = msgspec.structs.replace(
            self._summary(shot),
            oldest_s=self._averages.oldest_s,
            lesions=found.lesions,
            sight=found.survey.sight,
        )
        return LesionMap(
            summary=summary,
            images=images,
            probability=found.probability,
            bmode=self._bmode,
            surface_mm=found.survey.surface_mm,
            views=found.survey.views,
        )

    def _use(self, shot: Shot) -> None:
        self._averages.add(shot, self._frames_to_average(shot))
        if shot.echo is not None:
            self._new_echo = shot.echo
        if shot.reference <= self._reference_number:
            self._gathering = None
            return
        if self._gathering is None or self._gathering.number != shot.reference:
            self._gathering = Gathering(self.setup, shot.reference)
        self._gathering.add(shot)
        if self._gathering.complete:
            self._finish_reference(self._gathering, shot.stage_mm)

    def _frames_to_average(self, shot: Shot) -> int:
        """Fewer while a lesion grows, unless the model is of a kind that gathers no evidence of its own."""
        setup = self.setup
        if shot.heating and setup.live and (self.segmenter is None or self.segmenter.on_cells):
            return min(max(round(HEATING_SPAN_S / setup.sweep_s), 2), setup.averages)
        return setup.averages

    def _finish_reference(self, gathering: Gathering, stage_mm: float) -> None:
        images = self._averages.images_of(gathering.sums, gathering.energies_mj)
        echo = gathering.echo()
        bmode = None if echo is None else self._echo(echo)
        self._mapper.add_reference(Reference(images, self.setup.grid, bmode, stage_mm), self.has_seen_heating)
        self._reference_number = gathering.number
        self._gathering = None

    def _summary(self, shot: Shot, problem: Problem | None = None) -> Summary:
        return Summary(
            shot=shot.number,
            time_s=shot.time_s,
            received_s=shot.received_s,
            oldest_s=shot.time_s,
            stage_mm=shot.stage_mm,
            problem=problem,
            energy_mj=shot.energy_mj,
            snr_db=self._snr_db,
            reference=self._reference_number,
            references_at_mm=self._mapper.references.positions_mm,
            shots=self._counts["shots"],
            shots_lost=self._counts["shots_lost"],
            maps_withheld=self._counts["maps_withheld"],
            maps_skipped=self._counts["maps_skipped"],
        )


class Handover:
    """A reference of burnt tissue cannot be taken again, so it is kept while other settings are in use.

    When the settings under which the block was last heated return, so do its references and its lesions.
    """

    def __init__(self) -> None:
        self._newest: Processor | None = None
        self._heated: Processor | None = None

    def to(self, processor: Processor) -> None:
        """Call it with each new processor of a run, before that one's first shot."""
        if self._newest and self._newest.has_seen_heating:
            self._heated = self._newest
        elif self._newest and self._heated and self._newest.setup == self._heated.setup:
            self._heated = None  # it took over, and has since been given a new block
        if self._heated and self._heated.setup == processor.setup:
            processor.take_over(self._heated)
        self._newest = processor
