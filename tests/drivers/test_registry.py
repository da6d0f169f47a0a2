"""Finding drivers, and checking their keys."""

import math
import re
import tomllib
from pathlib import Path

import msgspec
import pytest
from support.instruments import make_driver

from lesionscope.app.control.rig import load_rig
from lesionscope.drivers import roles
from lesionscope.drivers.registry import ROLES, driver_class
from lesionscope.sim.emulators.base import Emulator

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/reference/instruments.md").read_text("utf-8")
DRIVERS = {
    "quantel": ("laser", {}),
    "galil": ("tuner", {"calibration": [0, 10], "home_offset_counts": 5000}),
    "ekspla": ("tuner", {}),
    "dg645": ("timer", {}),
    "keysight33500": ("hifu", {}),
    "tektronix_afg": ("hifu", {}),
    "ensemble": ("stage", {"min_mm": 0, "max_mm": 10}),
    "gentec": ("meter", {}),
}


def build(name, **changes):
    role, keys = DRIVERS[name]
    return make_driver(role, {"driver": name, "address": "unused", **keys}, **changes)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'gallil'.*ekspla, fixed, galil"):
        driver_class("tuner", "gallil")
    with pytest.raises(ValueError, match=r"'lazer'.*laser"):
        driver_class("lazer", "quantel")


@pytest.mark.parametrize("name", DRIVERS)
def test_every_key_is_described_and_bounded(name):
    role, keys = DRIVERS[name]
    for field in msgspec.structs.fields(driver_class(role, name).Settings):
        assert f"`{field.name}`" in MANUAL
        if field.name not in roles.LinkSettings.__struct_fields__:
            assert field.type.__metadata__[0].description
        assert field.required == (field.name in ("address", *keys))
        for value in (math.nan, math.inf, -math.inf, [0, math.nan]):
            with pytest.raises(msgspec.ValidationError, match=field.name):
                build(name, **{field.name: value})
    with pytest.raises(msgspec.ValidationError, match="adress"):
        build(name, adress="COM3")


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("galil", {"calibration": [0, -1600, 1]}, "steadily"),
        ("galil", {"calibration": [5, 0]}, "steadily"),
        ("galil", {"min_nm": 960}, "below"),
        ("ekspla", {"min_nm": 960}, "below"),
        ("ensemble", {"min_mm": 10}, "below"),
    ],
)
def test_keys_that_disagree_are_refused(name, keys, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        build(name, **keys)


def test_a_rig_file_written_by_commit_7e832c9_loads():
    rig = load_rig(Path(__file__).with_name("first_rig.toml"))
    assert set(rig.instruments()) == set(ROLES)


def test_the_manuals_third_party_driver_works(tmp_path, monkeypatch):
    example = (ROOT / "docs/how-to/add-an-instrument.md").read_text("utf-8")
    source, metadata = (
        re.search(rf"```{kind}\n(.*?)```", example, re.DOTALL)[1] for kind in ("python", "toml")
    )
    (tmp_path / "acme_timer.py").write_text(source)
    [(group, entries)] = tomllib.loads(metadata)["project"]["entry-points"].items()
    info = tmp_path / "acme_timer-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme-timer\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nacme = {entries['acme']}\nbroken = acme_timer:Gone\n")
    monkeypatch.syspath_prepend(tmp_path)

    class Acme(Emulator):
        driver, delay = "acme", "0"

        def answer(self, command):
            verb, _, argument = command.partition(" ")
            self.delay = argument if verb == "DELAY" else self.delay
            return {"ECHO": argument, "ID?": "Acme T1"}.get(verb, self.delay) + "\n"

    with Acme() as emulator:
        timer = make_driver("timer", emulator.settings(), timeout_s=5)
        assert isinstance(timer, roles.Timer)
        assert timer.open() == "Acme T1"
        timer.start(235)
        timer.poll()
        assert emulator.delay == "235"
        timer.close()
        assert emulator.delay == "0"
    with pytest.raises(ValueError, match="does not load"):
        driver_class("timer", "broken")
