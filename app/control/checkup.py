"""Test each link of a rig, without emitting or moving, and say what to fix."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Literal, NamedTuple

from ...drivers.roles import Instrument, ScanningTuner
from ...models.catalogue import find_model
from ...models.segmenter import Segmenter
from ..imaging.grid import Grid
from .lock import claim
from .rig import Rig

ADVICE = {
    "laser": "Check its power, key and cable, and that its own panel or software does not hold the port.",
    "tuner": "Check its power, cable and baud rate, and that no other program holds the port.",
    "timer": "Check its power, and its network or serial settings.",
    "scanner": "Start lesionscope_scanner in MATLAB, and check its host and port.",
    "hifu": "Check its power and its VISA resource name.",
    "stage": "Check its power and emergency stop, and that its ASCII interface is enabled.",
    "meter": "Check its cable, and that an energy head is plugged in.",
}


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


def check_rig(rig: Rig) -> list[Finding]:
    drivers = rig.instruments()
    with claim(rig), ThreadPoolExecutor(len(drivers)) as pool:
        findings = list(pool.map(_check_link, drivers, drivers.values()))
    findings.append(_check_model(rig))
    calibration, notes = rig.calibration, []
    if rig.timer:
        notes.append((
            "timer",
            "A delay generator goes on triggering if this computer dies: light then stops only at the pump's "
            "watchdog (about 10 s) or a wired inhibit. The scanner's own timing stops within 1 s.",
        ))  # fmt: skip
    if rig.hifu and not calibration.drive_vpp_to_w:
        notes.append(("hifu", "Arming needs calibration.drive_vpp_to_w: measure it with a force balance."))
    if rig.hifu and not calibration.focus_mm:
        notes.append(("hifu", "Arming needs calibration.focus_mm: find it with `lesionscope calibrate`."))
    if rig.hifu and (why := rig.why_bursts_cannot_fit()):
        notes.append(("hifu", f"Arming is refused while {why}."))
    if not rig.meter:
        notes.append(("meter", "There is none, so shot-to-shot changes of energy are not corrected."))
    if rig.hifu and (why := rig.why_maps_cannot_stop(isinstance(drivers["tuner"], ScanningTuner))):
        notes.append(("imaging", f"Plans run on their caps, with no targets or keep-out zones: {why}."))
    return findings + [Finding("note", *note) for note in notes]


def _check_link(role: str, driver: Instrument) -> Finding:
    try:
        with closing(driver):
            identity = driver.open()
            driver.poll()
    except (OSError, ValueError) as error:
        return Finding("FAIL", role, f"{error}. {ADVICE[role]}")
    return Finding("ok", role, identity)


def _check_model(rig: Rig) -> Finding:
    name, wavelengths_nm, grid = rig.imaging.model, rig.imaging.wavelengths_nm, Grid()
    if not name:
        return Finding("note", "model", "There is none. Train one with `lesionscope study`.")
    try:
        card = Segmenter(find_model(name, wavelengths_nm), wavelengths_nm, grid.shape, grid.pixel_mm).card
    except (OSError, ValueError) as error:
        return Finding("FAIL", "model", f"{error}. Change imaging.model or imaging.wavelengths_nm.")
    if card.simulated and not rig.simulated:
        return Finding(
            "note", "model", f"{card.name} was trained on simulation, and knows nothing of real tissue."
        )
    return Finding("ok", "model", f"{card.name}, trained on {card.trained_on}")
