"""Remake docs/images/demo.gif by filming the real demo: python .tools/film_demo.py

It needs Xvfb, and two idle cores for a minute.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageGrab

IMAGES = Path(__file__).parents[1] / "docs" / "images"
DEMO = [Path(sys.executable).with_name("lesionscope"), "demo", "--seed", "5", "--seconds", "49"]
XVFB = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp", "-noreset"]
STEP_S, SPEED, SIZE, COLOURS = 1.0, 4, (960, 540), 48
NOISE_LEVELS = 64  # a pixel that changes by less is left as it was, or speckle would fill the file


def film() -> list[Image.Image]:
    frames = []
    with (
        subprocess.Popen(XVFB, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server,
        tempfile.TemporaryDirectory() as settings,
    ):
        try:
            display = f":{server.stdout.readline().strip()}"
            environment = {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb", "XDG_CONFIG_HOME": settings}
            with subprocess.Popen(DEMO, env=os.environ | environment) as demo:
                while demo.poll() is None:
                    frames.append(ImageGrab.grab(xdisplay=display))
                    time.sleep(STEP_S - time.monotonic() % STEP_S)
        finally:
            server.terminate()
    if demo.returncode:
        sys.exit("the demo failed")
    # From the first orange banner, which says SONICATING, until the window closes.
    banners = [frame.getpixel((16, 40)) for frame in frames]
    return [frame for frame in frames[banners.index((230, 159, 0)) :] if frame.getbbox()]


def save(frames: list[Image.Image]) -> None:
    small = [np.array(frame.resize(SIZE, Image.Resampling.LANCZOS), np.int16) for frame in frames]
    for before, frame in itertools.pairwise(small):
        change = abs(frame - before)
        grey = np.ptp(frame, axis=2) + np.ptp(before, axis=2) == 0
        photoacoustic = (frame[..., 2] > 2 * frame[..., 0]) & (before[..., 2] > 2 * before[..., 0])
        still = (grey | photoacoustic) & (change.max(axis=2) < NOISE_LEVELS)
        frame[still] = before[still]
    sample = Image.fromarray(np.vstack([small[0], small[len(small) // 2], small[-1]]).astype(np.uint8))
    palette = sample.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3)
    first, *rest = (
        Image.fromarray(frame.astype(np.uint8)).quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in small
    )
    durations_ms = [1000 * STEP_S / SPEED] * len(rest) + [2500]
    first.save(IMAGES / "demo.gif", save_all=True, append_images=rest, duration=durations_ms, loop=0)


if __name__ == "__main__":
    save(film())
