"""What Slicer is shown of a run."""

import time

import numpy as np

from ...imaging.placement import to_ras
from ...imaging.records import LesionMap
from ..client import Follower
from ..condition import judge
from . import igtl

STEPS_PER_DB = 2


class Scene:
    """Slicer keeps an image for ever, so one that is no longer live is replaced by a blank."""

    def __init__(self, run: Follower) -> None:
        self._run, self._had_model = run, False
        self._shown: tuple[LesionMap | None, str, float] | None = None

    def update(self, *, ended: bool = False) -> bytes | None:
        """All the messages of the scene, if it has changed."""
        run = self._run
        if not (setup := run.status.setup):
            return None  # whether it is simulated is not known yet
        condition, words = judge(run.status, run.map and run.map.summary, run.now_s())
        gone = ended or run.lost
        live = run.map if condition.live and not gone else None
        text = "Not live: the run has ended" if gone else condition.value
        if live and live.summary.lesions:
            text += f": {sum(each.area_mm2 for each in live.summary.lesions):.1f} mm2"
        elif not gone and run.map and run.map.summary.problem == words:
            text += f": {words}"
        if live and not setup.simulated and run.status.card and run.status.card.simulated:
            text += " (model trained on simulation)"
        stage_mm = live.summary.stage_mm if live else run.status.stage_mm
        if self._shown and self._shown[0] is live and self._shown[1:] == (text, stage_mm):
            return None
        self._shown, grid = (live, text, stage_mm), setup.grid
        bmode = lesion = np.zeros(grid.shape, np.uint8)
        if live and live.bmode is not None:
            bmode = np.clip(STEPS_PER_DB * 20 * np.log10(np.fmax(live.bmode, 1)) + 0.5, 0, 255).astype(
                np.uint8
            )
        if live and live.probability is not None:
            lesion, self._had_model = np.rint(100 * live.probability).astype(np.uint8), True
        stage, placed = np.eye(4), to_ras(grid, stage_mm)
        stage[0, 3] = -stage_mm
        mark = "SIMULATED_" * setup.simulated
        unix_s = time.time() - (run.now_s() - live.summary.time_s if live else 0)
        messages = [
            igtl.string(f"{mark}Status", unix_s, text),
            igtl.transform(f"{mark}Stage", unix_s, stage),
            igtl.image(f"{mark}Bmode", unix_s, bmode, placed),
        ]
        if self._had_model:  # without one, an empty map would read as no lesion
            messages.append(igtl.image(f"{mark}Lesion", unix_s, lesion, placed))
        return b"".join(messages)
