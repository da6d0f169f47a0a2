"""The overlay in real time, as MP4 or GIF."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import matplotlib
import numpy as np
import scipy.ndimage
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from ..control.messages import State, Status
from ..imaging.grid import Grid
from ..imaging.records import MAX_MAP_AGE_S, THRESHOLD, LesionMap
from ..replay.render import Renderer
from ..replay.shading import BMODE_RANGE_DB, OUTLINE, PHOTOACOUSTIC_RANGE_DB, decibels, top_of
from ..reports.page import FONTS
from ..storage.atomic import replacing
from ..storage.recording import Recording
from .selection import Selection, model_mark, progress

FRAMES_PER_S = {".mp4": 20, ".gif": 5}
MAX_GIF_FRAMES = 600  # Pillow holds them all in memory
PANEL, MARGIN, BAR = (512, 340), 8, 36
SIZE = (2 * PANEL[0] + 3 * MARGIN, PANEL[1] + 2 * BAR)
BACKGROUND, TEXT, AMBER = "#14171c", "#e6e9ee", "#f0c24b"
SCALE_BAR_MM = 5


def export(recording: Recording, out: Path, selection: Selection) -> list[Path]:
    """With `every_s` it is a time-lapse."""
    if not (rate := FRAMES_PER_S.get(kind := out.suffix.lower())):
        raise ValueError(f"{out} must end in .mp4 or .gif")
    from_s, to_s = selection.span_s(recording)
    times_s = np.arange(from_s, to_s, selection.every_s or 1 / rate).tolist()
    if kind == ".gif" and len(times_s) > MAX_GIF_FRAMES:
        raise ValueError(
            f"a GIF holds up to {MAX_GIF_FRAMES} frames, not {len(times_s)}: "
            "use --every, --start and --end, or .mp4"
        )
    if not times_s or not (last := recording.summary_at(to_s, valid=True)):
        raise ValueError(f"{recording.folder} holds no image in that time")
    renderer = Renderer(recording)
    painter = _Painter(recording, renderer.map(last))

    def frames() -> Iterator[Image.Image]:
        for time_s in progress(times_s, "frames"):
            summary = recording.summary_at(time_s)
            fresh = summary and time_s - summary.time_s < MAX_MAP_AGE_S
            yield painter.frame(
                recording.status_at(time_s), renderer.map(summary) if summary and fresh else None
            )

    comment = "SIMULATION: " * recording.simulated + "LesionScope. Research software, not for clinical use."
    with replacing(out) as scratch:
        if kind == ".gif":
            rest = frames()
            next(rest).save(
                scratch, save_all=True, append_images=rest, duration=1000 // rate, loop=0, comment=comment
            )
        else:
            _write_mp4(scratch, frames(), rate, comment)
    return [out]


def _write_mp4(path: Path, frames: Iterator[Image.Image], rate: int, comment: str) -> None:
    import av

    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        container.metadata["comment"] = comment
        stream = container.add_stream("h264", Fraction(rate), {"preset": "veryfast"})
        (stream.width, stream.height), stream.pix_fmt = SIZE, "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


class _Painter:
    """Brightness is fixed by one map, so a change in it is a change in the tissue."""

    def __init__(self, recording: Recording, reference: LesionMap) -> None:
        self._recording, self._font = recording, ImageFont.truetype(FONTS / "DejaVuSans.ttf", 15)
        self._tops = [1.0 if each is None else top_of(each) for each in self._envelopes(reference)]

    @staticmethod
    def _envelopes(lesion_map: LesionMap) -> tuple[NDArray | None, NDArray | None]:
        return lesion_map.bmode, None if lesion_map.images is None else lesion_map.images[0]

    def frame(self, status: Status, lesion_map: LesionMap | None) -> Image.Image:
        frame = Image.new("RGB", SIZE, BACKGROUND)
        pen, font, setup = ImageDraw.Draw(frame), self._font, status.setup
        colour = AMBER if status.state in (State.SONICATING, State.FAULT) else TEXT
        pen.text((MARGIN, BAR / 2), status.state.upper(), colour, font, "lm")
        pen.text(
            (SIZE[0] - MARGIN, BAR / 2), f"{status.time_s - self._recording.start_s:.1f} s", TEXT, font, "rm"
        )
        if self._recording.simulated:
            pen.rounded_rectangle((SIZE[0] / 2 - 64, 6, SIZE[0] / 2 + 64, BAR - 6), 4, AMBER)
            pen.text((SIZE[0] / 2, BAR / 2), "SIMULATION", BACKGROUND, font, "mm")
        if not lesion_map or lesion_map.summary.problem or not setup:
            why = f"No map: {lesion_map.summary.problem}" if lesion_map else "No map"
            pen.text((SIZE[0] / 2, SIZE[1] / 2), why, TEXT, font, "mm")
            return frame
        summary, spell = lesion_map.summary, self._recording.spell_of(lesion_map.summary.shot)
        if not self._recording.simulated:
            pen.text((SIZE[0] / 2, BAR / 2), model_mark(spell).upper(), AMBER, font, "mm")
        looks = (
            ("B-mode", "gray", BMODE_RANGE_DB),
            (f"{setup.wavelengths_nm[0]:g} nm", "inferno", PHOTOACOUSTIC_RANGE_DB),
        )
        for index, (envelope, (title, colours, range_db)) in enumerate(
            zip(self._envelopes(lesion_map), looks, strict=True)
        ):
            if envelope is not None:
                levels = (
                    (255 + 255 / range_db * decibels(envelope, self._tops[index]))
                    .clip(0, 255)
                    .astype(np.uint8)
                )
                panel = self._panel(
                    matplotlib.colormaps[colours](levels, bytes=True)[..., :3],
                    lesion_map,
                    spell.setup.grid,
                    title,
                )
                frame.paste(panel, (MARGIN + index * (PANEL[0] + MARGIN), BAR))
        sizes = [f"{each.depth_mm:.1f} × {each.width_mm:.1f}" for each in (summary.lesions or ())[:8]]
        if sizes:
            pen.text(
                (MARGIN, SIZE[1] - BAR / 2), f"Depth × width (mm):  {',  '.join(sizes)}", OUTLINE, font, "lm"
            )
        pen.text((SIZE[0] - MARGIN, SIZE[1] - BAR / 2), f"Stage {summary.stage_mm:.1f} mm", TEXT, font, "rm")
        return frame

    def _panel(
        self, colours: NDArray[np.uint8], lesion_map: LesionMap, grid: Grid, title: str
    ) -> Image.Image:
        if lesion_map.probability is not None:
            mask = lesion_map.probability > THRESHOLD
            rim = np.logical_xor(mask, scipy.ndimage.binary_erosion(mask, iterations=2))
            colours[rim] = ImageColor.getrgb(OUTLINE)
        scale = min(PANEL[0] / grid.columns, PANEL[1] / grid.rows)
        panel = Image.fromarray(colours).resize((round(scale * grid.columns), round(scale * grid.rows)))
        pen, right, foot = ImageDraw.Draw(panel), panel.width - 12, panel.height - 12
        left, edge = right - SCALE_BAR_MM / grid.pixel_mm * scale, {"stroke_width": 2, "stroke_fill": "black"}
        pen.text((8, 6), title, TEXT, self._font, **edge)
        pen.rectangle((left, foot - 4, right, foot), TEXT, "black")
        pen.text(((left + right) / 2, foot - 9), f"{SCALE_BAR_MM} mm", TEXT, self._font, "ms", **edge)
        return panel
