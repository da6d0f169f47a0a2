"""From images to a lesion map, with all that is remembered of the block: its references and its evidence."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...models.segmenter import Segmenter
from .change import views
from .change.cells import Canvas, Cells, Floats
from .change.evidence import Evidence
from .change.reference import Aligned, Reference
from .change.scene import Scene, observe
from .findings import Findings, Survey, survey, with_lesions
from .lesion_model import cell_probability, pixel_probability
from .measure import Surface, find_surface
from .records import Problem, Setup
from .references import References

REGISTER_EVERY_S = 0.6
SURVEY_EVERY_S = 0.18  # and with each B-mode frame
HEATED_MM = 4.0  # to each side of the focus
FIRST_FRAMES_S = 1.0  # after a move, when the images may be too noisy to register


@dataclass(frozen=True)
class Frame:
    """The images of one moment."""

    images: Floats  # (wavelength, z, x) envelopes per mJ
    bmode: Floats | None  # the same array for as long as it is the newest
    time_s: float
    stage_mm: float
    heating: bool
    baseline: bool  # it is being taken for a reference


class Mapper:
    def __init__(self, setup: Setup, segmenter: Segmenter | None) -> None:
        self._setup = setup
        self.segmenter = segmenter
        self.references = References(setup)
        self._evidence = Evidence()
        self._brightest_db = Canvas()
        self._cells = Cells(setup.grid)
        self._bmode: Floats | None = None
        self._surface: Surface | None = None  # in that B-mode image
        self.moved()

    def moved(self) -> None:
        """The tissue may lie elsewhere in the next frame."""
        self._aligned: Aligned | None = None
        self._registered_s = -math.inf
        self._arrived_s = math.inf
        self._last_survey: Survey | None = None
        self._surveyed_s = -math.inf

    def add_reference(self, reference: Reference, block_is_burnt: bool = False) -> None:
        if self.references.add(reference, block_is_burnt):
            self._evidence.keep(self._cells)
        else:
            self._evidence = Evidence()
        self._brightest_db = Canvas()
        self.moved()

    def map(self, frame: Frame) -> Findings | Problem:
        """What the frame shows, or why there can be no map of it."""
        if problem := self._register(frame):
            return problem
        scene = observe(frame.images, self._cells, self._aligned, self._evidence.ablated(self._cells))
        if scene.change and scene.change.implausible:
            return Problem.IMPLAUSIBLE
        if frame.heating and not self._reference_shows_focus(scene):
            return Problem.UNREGISTERED
        seen = self._survey(scene, frame)
        if self.segmenter is None:
            return Findings(seen)
        probability = self._probability(self.segmenter, scene, frame)
        if probability is None:
            return Problem.MODEL
        return with_lesions(seen, probability, self._setup.grid, frame.stage_mm, self._setup.depth_scale)

    def _survey(self, scene: Scene, frame: Frame) -> Survey:
        """The views change far more slowly than shots come, so several maps share them."""
        earlier_surface = self._surface
        surface = self._surface_in(frame)
        due = frame.time_s - self._surveyed_s >= SURVEY_EVERY_S
        if self._last_survey is None or due or surface is not earlier_surface:
            self._last_survey = survey(
                scene, surface, frame.stage_mm, self._setup.thermometry, self._echo_db()
            )
            self._surveyed_s = frame.time_s
        return self._last_survey

    def _register(self, frame: Frame) -> Problem | None:
        reference = self.references.serving(frame.stage_mm)
        if reference is None:
            self._aligned = None
            if self._cells.offset_mm != (frame.stage_mm, 0.0):
                self._cells = Cells(self._setup.grid, (frame.stage_mm, 0.0))
            return None
        if self._aligned is None or frame.time_s - self._registered_s >= REGISTER_EVERY_S:
            self._aligned = reference.align(frame.images, frame.bmode, frame.stage_mm, self._aligned)
            self._registered_s = frame.time_s
        if self._aligned is None:
            self._arrived_s = min(self._arrived_s, frame.time_s)
            patient = frame.time_s - self._arrived_s < FIRST_FRAMES_S
            return Problem.REFILLING if patient else Problem.UNREGISTERED
        self._arrived_s = -math.inf
        self._cells = self._aligned.cells
        return None

    def _surface_in(self, frame: Frame) -> Surface:
        if frame.bmode is None:
            return find_surface(frame.images[0], self._setup.grid)
        if self._surface is None or frame.bmode is not self._bmode:
            self._bmode = frame.bmode
            self._surface = find_surface(frame.bmode, self._setup.grid)
            self._note_brightening(frame.bmode)
        return self._surface

    def _note_brightening(self, bmode: Floats) -> None:
        aligned = self._aligned
        if aligned is not None and aligned.echo_power is not None:
            power = aligned.cells.mean_product(bmode, bmode)
            now_db = views.echo_brightening_db(power, aligned.echo_power)
            brightest_db = self._brightest_db.under(aligned.cells)[:, aligned.columns]
            np.maximum(brightest_db, now_db[:, aligned.columns], out=brightest_db)

    def _echo_db(self) -> NDArray | None:
        if self._aligned is None or self._aligned.echo_power is None:
            return None
        return self._brightest_db.under(self._cells)

    def _probability(self, segmenter: Segmenter, scene: Scene, frame: Frame) -> Floats | None:
        if not segmenter.on_cells:
            return pixel_probability(segmenter, frame.images, scene)
        if scene.change is None and (frame.baseline or len(frame.images) == 1):
            # Lesions are counted from the first reference on, and this is before it.
            return np.zeros(self._setup.grid.shape, np.float32)
        probability = cell_probability(segmenter, scene)
        if probability is None:
            return None
        heated = self._heated_columns(frame)
        judged = self._judged_columns(scene, heated)
        return scene.cells.to_pixels(
            self._evidence.add(scene.cells, probability, frame.time_s, heated, judged)
        )

    def _reference_shows_focus(self, scene: Scene) -> bool:
        """If it does not, a lesion could grow there under a map that shows none."""
        focus_x_mm = self._setup.focus_x_mm
        if scene.change is None or focus_x_mm is None:
            return True
        return bool(scene.change.covered[abs(scene.cells.grid.x_mm - focus_x_mm).argmin()])

    def _heated_columns(self, frame: Frame) -> NDArray[np.bool_]:
        x_mm, focus_x_mm = self._cells.grid.x_mm, self._setup.focus_x_mm
        near = np.ones(len(x_mm), bool) if focus_x_mm is None else abs(x_mm - focus_x_mm) <= HEATED_MM
        return near & frame.heating

    def _judged_columns(self, scene: Scene, heated: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Those on the block that can be compared with the reference. The rest stay as they were."""
        x_mm = scene.cells.grid.x_mm
        judged = np.ones(len(x_mm), bool) if scene.change is None else scene.change.comparable
        if scene.change and self._setup.focus_x_mm is not None:
            # However dim the reference is there, the lesion that ends a sonication must be able to show.
            judged = judged | (heated & scene.change.covered)
        if self._surface is None:
            return judged
        return judged & (np.interp(x_mm, self._setup.grid.x_mm, self._surface.on_block) > 0.5)
