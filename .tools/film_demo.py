"""Remake docs/images/demo.gif by filming the real demo: python .tools/film_demo.py

It needs Xvfb, and two idle cores for a minute and a half.
"""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageGrab

from lesionscope.app.control.messages import State
from lesionscope.app.gui.console.banner import LOOKS

IMAGES = Path(__file__).parents[1] / "docs" / "images"
DEMO = [Path(sys.executable).with_name("lesionscope"), "demo", "--seed", "5", "--seconds", "120"]
XVFB = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp", "-noreset"]
STEP_S, SPEED, SIZE, COLOURS = 1.0, 4, (960, 540), 48
BANNER_AT = 16, 40
FRAMES_AFTER_PLAN = 4
NOISE_LEVELS = 64  # a pixel that changes by less is left as it was, or speckle would fill the file


def shows(frame: Image.Image, state: State) -> bool:
    return frame.getpixel(BANNER_AT) == ImageColor.getrgb(LOOKS[state].background)


def film_plan(demo: subprocess.Popen, display: str) -> list[Image.Image]:
    """From the first sonication until a little after the plan's end."""
    frames = []
    while demo.poll() is None:
        frame = ImageGrab.grab(xdisplay=display)
        if shows(frame, State.FAULT):
            break
        if frames or shows(frame, State.SONICATING):
            frames.append(frame)
        if sum(shows(each, State.IMAGING) for each in frames) == FRAMES_AFTER_PLAN:
            return frames
        time.sleep(STEP_S - time.monotonic() % STEP_S)
    sys.exit("the demo did not finish its plan: is the computer busy?")


def film() -> list[Image.Image]:
    with (
        subprocess.Popen(XVFB, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server,
        tempfile.TemporaryDirectory() as settings,
    ):
        try:
            display = f":{server.stdout.readline().strip()}"
            environment = {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb", "XDG_CONFIG_HOME": settings}
            with subprocess.Popen(DEMO, env=os.environ | environment) as demo:
                try:
                    return film_plan(demo, display)
                finally:
                    demo.send_signal(signal.SIGINT)
        finally:
            server.terminate()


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
