"""Test each link of a rig, without emitting or moving, and say what to fix."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Literal, NamedTuple

from ...drivers.roles import FreeRunningLaser, HandOperated, Instrument, ScanningTuner
from ...models.catalogue import find_model
from ...models.segmenter import Segmenter
from ..imaging.records import Setup
from .calls import ScannerDescription
from .lock import claim
from .rig import Rig, tuner_scans
from .worker import open_instrument

ADVICE = {
    "laser": "Check its power, key and cable, and that its own panel or software does not hold the port.",
    "tuner": "Check its power, cable and baud rate, and that no other program holds the port.",
    "timer": "Check its power, and its network or serial settings.",
    "scanner": "Start lesionscope_scanner in MATLAB, and check its host and port.",
    "hifu": "Check its power and its VISA resource name.",
    "stage": "Check its power and emergency stop, and that its ASCII interface is enabled.",
    "meter": "Check its cable, and that an energy head is plugged in.",
}
TIMER_NOTE = (
    "A delay generator goes on triggering if this computer dies: light then stops only at the pump's "
    "watchdog (about 10 s) or a wired inhibit. The scanner's own timing stops within 1 s."
)


class Finding(NamedTuple):
    """One line of `lesionscope check`."""

    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


def check_rig(rig: Rig) -> list[Finding]:
    """Open each instrument and the model, and note what the rig file still lacks."""
    drivers = rig.instruments()
    with claim(rig), ThreadPoolExecutor(len(drivers)) as pool:
        links = dict(zip(drivers, pool.map(_check_link, drivers, drivers.values()), strict=True))
    findings = [finding for finding, _ in links.values()]
    _, scanner = links["scanner"]
    if scanner:  # the image, and so the model, depend on its probe
        findings += _check_imaging(rig, scanner, tuner_scans(drivers))
    notes = [*_notes_on_light(rig, drivers), *_notes(rig)]
    return findings + [Finding("note", subject, text) for subject, text in notes]


def _check_link(role: str, driver: Instrument) -> tuple[Finding, ScannerDescription | None]:
    try:
        with closing(driver):
            opened = open_instrument(role, driver)
            driver.poll()
    except (OSError, ValueError) as error:
        return Finding("FAIL", role, f"{error}. {ADVICE[role]}"), None
    return Finding("ok", role, opened.identity), opened.scanner


def _check_imaging(rig: Rig, scanner: ScannerDescription, scans: bool) -> Iterator[Finding]:
    try:
        setup = rig.setup(scanner)
    except ValueError as error:
        yield Finding("FAIL", "image", str(error))
        return
    yield _check_model(setup)
    if rig.hifu and (why := rig.why_maps_cannot_stop(scans, scanner.apertures)):
        yield Finding("note", "imaging", f"Plans with a target size or a keep-out zone are refused: {why}.")


def _check_model(setup: Setup) -> Finding:
    if not setup.model:
        return Finding("note", "model", "There is none. Train one with `lesionscope study`.")
    try:
        path = find_model(setup.model, setup.wavelengths_nm)
        card = Segmenter(path, setup.wavelengths_nm, setup.grid.shape, setup.grid.pixel_mm).card
    except (OSError, ValueError) as error:
        return Finding("FAIL", "model", f"{error}. Change imaging.model or imaging.wavelengths_nm.")
    if card.simulated and not setup.simulated:
        return Finding(
            "note", "model", f"{card.name} was trained on simulation, and knows nothing of real tissue."
        )
    return Finding("ok", "model", f"{card.name}, trained on {card.trained_on}")


def _notes_on_light(rig: Rig, drivers: dict[str, Instrument]) -> Iterator[tuple[str, str]]:
    """Each note's subject and text."""
    laser = drivers["laser"]
    tuner = drivers["tuner"]
    if isinstance(laser, FreeRunningLaser):
        yield "laser", f"Stop cannot put out its light: use {laser.off_switch}."
    if len(rig.imaging.wavelengths_nm) == 1:
        return
    if isinstance(tuner, HandOperated):
        yield "tuner", "You will be asked to set it every second or so. List one wavelength to image live."
    elif isinstance(tuner, ScanningTuner) and not tuner_scans(drivers):
        yield "tuner", "Beside a free-running laser it cannot scan, so it dwells on each wavelength in turn."


def _notes(rig: Rig) -> Iterator[tuple[str, str]]:
    """Each note's subject and text."""
    if rig.timer:
        yield "timer", TIMER_NOTE
    if rig.hifu and not rig.calibration.drive_vpp_to_w:
        yield "hifu", "Arming needs calibration.drive_vpp_to_w: measure it with a force balance."
    if rig.hifu and not rig.calibration.focus_mm:
        yield "hifu", "Arming needs calibration.focus_mm: find it with `lesionscope calibrate`."
    if rig.hifu and (why := rig.why_bursts_cannot_fit()):
        yield "hifu", f"Arming is refused while {why}."
    if not rig.meter:
        yield "meter", "There is none, so shot-to-shot changes of energy are not corrected."
