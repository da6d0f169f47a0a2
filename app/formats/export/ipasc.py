"""Channel data as IPASC HDF5."""

import math
import re
import uuid
from pathlib import Path

import h5py
import numpy as np
import scipy.fft
from numpy.typing import NDArray

from ...common.progress import progress
from ...common.writing import replacing_set
from ...imaging.records import Setup
from ...recording.reader import Recording
from ...recording.sweeps import Sweep, sweeps
from ..readers.ipasc import DATA, FIRST_STAGE, LIVE_AVERAGES, SHOT_ENERGIES, SIMULATED
from .selection import Selection

ILLUMINATOR = f"meta_data_device/illuminators/{0:010}"
GUARD_SAMPLES = 128  # keeps the record's end from wrapping round to its start


def export(recording: Recording, out: Path, selection: Selection, *, overwrite: bool = False) -> list[Path]:
    """A file for each stretch of imaging settings: OUT, then OUT-2 and so on."""
    written: list[Path] = []
    with replacing_set(out.parent, re.escape(out.name), overwrite=overwrite) as scratch_for:
        for period in recording.imaged_periods():
            if found := list(sweeps(recording, period, *selection.span_s(recording))):
                written.append(out.with_stem(f"{out.stem}-{len(written) + 1}") if written else out)
                with h5py.File(scratch_for(written[-1]), "w") as file:
                    _write_data(file, recording, period.setup, found)
                    _describe(file, recording, period.setup, found)
    if not written:
        raise ValueError(f"{recording.folder} holds no complete sweep of the wavelengths in that time")
    return written


def _write_data(file: h5py.File, recording: Recording, setup: Setup, found: list[Sweep]) -> None:
    """IPASC has no field for any delay, so the samples move until the first is at the light pulse."""
    sampling, elements = setup.sampling, setup.probe.elements
    delay_us = setup.probe.lens_delay_us + setup.focusing.time_zero_us - sampling.first_sample_us
    shift = delay_us * sampling.rate_mhz
    shape = (elements, math.floor(sampling.samples - shift + 1e-6), len(setup.wavelengths_nm), len(found))
    data = file.create_dataset(DATA, shape, np.float32, chunks=(*shape[:2], 1, 1))
    for measurement, sweep in enumerate(progress(found, "sweeps")):
        for wavelength, frame in enumerate(sweep.frames):
            per_mj = frame.samples(recording) / frame.energies_mj(setup.channels)[:, None]
            data[:, :, wavelength, measurement] = advanced(per_mj.astype(np.float32), shift)[:, : shape[1]]


def advanced(samples: NDArray[np.float32], shift: float) -> NDArray[np.float32]:
    """Sample n of the result is sample n + `shift` of a band-limited record that is zero outside its ends."""
    length = 256 * math.ceil((samples.shape[1] + abs(shift) + GUARD_SAMPLES) / 256)  # quick to transform
    ramp = np.exp(2j * np.pi * shift * np.fft.rfftfreq(length)).astype(np.complex64)
    return np.asarray(scipy.fft.irfft(np.asarray(scipy.fft.rfft(samples, length)) * ramp, length))


def _describe(file: h5py.File, recording: Recording, setup: Setup, found: list[Sweep]) -> None:
    """Write the metadata, in SI units."""
    probe = setup.probe
    device = str(uuid.uuid4())
    wavelengths_m = np.array(setup.wavelengths_nm) / 1e9
    poses = np.zeros((len(found), 6))
    poses[:, 0] = [(sweep.stage_mm - found[0].stage_mm) / 1000 for sweep in found]
    left, right, bottom, top = setup.grid.extent_mm
    energies_mj = [[[tags.energy_mj for tags in frame.shots] for frame in each.frames] for each in found]
    acquisition = {
        "uuid": str(uuid.uuid4()),
        "encoding": "UTF-8",
        "compression": "raw",
        "data_type": "float",
        "dimensionality": "time and space" if np.ptp(poses[:, 0]) else "time",
        "sizes": np.array(file[DATA].shape),  # pyright: ignore[reportAttributeAccessIssue]
        "ad_sampling_rate": setup.sampling.rate_mhz * 1e6,
        "acquisition_wavelengths": wavelengths_m,
        "speed_of_sound": float(setup.focusing.sound_speed_m_per_s),
        "pulse_energy": np.zeros(1),  # which says that it is divided out: the format has none by wavelength
        "measurement_timestamps": [recording.date(sweep.time_s).timestamp() for sweep in found],
        "measurement_spatial_poses": poses,
        "measurements_per_image": 1,
        "photoacoustic_imaging_device_reference": device,
        "scanning_method": "SIMULATION: " * recording.simulated + f"one-axis stage; {recording.software}",
    }
    fields = {f"meta_data/{name}": value for name, value in acquisition.items()} | {
        SIMULATED: int(recording.simulated),
        FIRST_STAGE: found[0].stage_mm,
        LIVE_AVERAGES: setup.averages,
        SHOT_ENERGIES: np.transpose(energies_mj),
        "meta_data_device/general/unique_identifier": device,
        "meta_data_device/general/field_of_view": np.array([left, right, 0, 0, max(top, 0), bottom]) / 1000,
        "meta_data_device/general/num_detectors": probe.elements,
        "meta_data_device/general/num_illuminators": 1,
        # The rig file does not say where the light enters, so it is given as the array's centre.
        f"{ILLUMINATOR}/illuminator_position": np.array([probe.centre_x_mm / 1000, 0, 0]),
        f"{ILLUMINATOR}/wavelength_range": np.array([min(wavelengths_m), max(wavelengths_m), 0]),
    }
    response = _frequency_response(probe.band_mhz)
    for index, x_mm in enumerate(probe.element_x_mm):
        detector = f"meta_data_device/detectors/{index:010}"
        fields[f"{detector}/detector_position"] = np.array([x_mm / 1000, 0, 0])
        fields[f"{detector}/detector_orientation"] = np.array([0, 0, 1.0])
        fields[f"{detector}/frequency_response"] = response
    for name, value in fields.items():
        file[name] = value


def _frequency_response(band_mhz: tuple[float, float]) -> NDArray[np.float64]:
    """A row of frequencies in Hz over a row of gains: a Gaussian that is 6 dB down at the band's ends."""
    low_hz, high_hz = 1e6 * np.array(band_mhz)
    half_widths = np.linspace(-2, 2, 17)
    hertz = (low_hz + high_hz) / 2 + half_widths * (high_hz - low_hz) / 2
    return np.array([hertz, 0.5 ** (half_widths**2)])[:, hertz >= 0]
