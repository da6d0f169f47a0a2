"""The overlay in real time, as MP4 or GIF."""

import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from ...common.progress import progress
from ...common.writing import replacing_set
from ...imaging.records import MAX_MAP_AGE_S
from ...recording.reader import Recording
from ...recording.render import Renderer
from .frames import SIZE, Painter
from .selection import Selection

FRAMES_PER_S = {".mp4": 20, ".gif": 5}
MAX_GIF_FRAMES = 600  # Pillow holds them all in memory


def export(recording: Recording, out: Path, selection: Selection, *, overwrite: bool = False) -> list[Path]:
    """Write the selected span as a video: in real time, or with `every_s` as a time-lapse."""
    kind = out.suffix.lower()
    if not (rate := FRAMES_PER_S.get(kind)):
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
    painter = Painter(recording, renderer.map(last))

    def frames() -> Iterator[Image.Image]:
        for time_s in progress(times_s, "frames"):
            summary = recording.summary_at(time_s)
            fresh = summary and time_s - summary.time_s < MAX_MAP_AGE_S
            yield painter.frame(
                recording.status_at(time_s), renderer.map(summary) if summary and fresh else None
            )

    comment = "SIMULATION: " * recording.simulated + "LesionScope. Research software, not for clinical use."
    with replacing_set(out.parent, re.escape(out.name), overwrite=overwrite) as scratch_for:
        scratch = scratch_for(out)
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
        encoder = stream.codec_context
        encoder.width, encoder.height = SIZE
        encoder.pix_fmt = "yuv420p"
        encoder.thread_type = "FRAME"  # so that it encodes while the next frame is made
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
