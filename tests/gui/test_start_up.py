"""The command on a real X server, where a missing library is not hidden as it is off screen."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import ImageColor, ImageGrab
from support.instruments import wait_until
from support.processes import COMMAND, run

from lesionscope.app.gui import application, theme

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="xcb is Linux's")


@pytest.fixture
def display():
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


@pytest.mark.timeout(300)
def test_the_demo_under_xcb(display, tmp_path):
    def whole_window_is_on_screen():
        pixels = np.array(ImageGrab.grab(xdisplay=display))
        stop = (pixels[:100, 1100:] == ImageColor.getrgb(theme.RED)).all(axis=2)
        healthy = (pixels[740:, :500] == ImageColor.getrgb(theme.GREEN)).all(axis=2)
        return stop.sum() > 4000 and healthy.any()

    environment = os.environ | {
        "DISPLAY": display,
        "QT_QPA_PLATFORM": "xcb",
        "XDG_CONFIG_HOME": str(tmp_path),
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [COMMAND, "demo", "--seed", "1", "--seconds", "2", "--json"], env=environment, **pipes
    ) as demo:
        try:
            wait_until(lambda: demo.poll() is not None or whole_window_is_on_screen(), 200)
            assert demo.poll() is None, demo.stderr.read()
            out, err = demo.communicate(timeout=200)
        finally:
            demo.kill()
    assert demo.returncode == 0 and "Traceback" not in err, err
    assert json.loads(out)["simulated"]


def test_a_missing_display_is_named():
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    result = run("demo", env={name: value for name, value in os.environ.items() if name not in unset})
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert "no display" in result.stderr and "--headless" in result.stderr


def test_a_missing_library_is_named_with_its_package(monkeypatch, cli):
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    monkeypatch.setitem(application.LIBRARIES, "libxcb-absent.so.4", "libxcb-absent4")
    status, _, err = cli("demo")
    assert status == 1 and "libxcb-absent.so.4" in err and "apt-get install libxcb-absent4" in err
