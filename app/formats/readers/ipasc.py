"""IPASC HDF5, as the consortium's tools and their older versions write it."""

import math
import re
from pathlib import Path

import h5py
import numpy as np

from .describe import channel_layout
from .geometry import MAX_ELEMENTS, ChannelLayout, Doubles, place
from .labels import label
from .source import EnergyOrigin, Hints, Notes, Source, SourceFrame
from .stored import Reversed, Stored, small, split

DATA = "binary_time_series_data"
# Our own additions, in files that `lesionscope export` wrote.
SIMULATED = "meta_data/simulated"  # non-zero in a file of simulated data
SHOT_ENERGIES = "meta_data/shot_energies_mj"  # (aperture, wavelength, measurement)
FIRST_STAGE = "meta_data/first_stage_mm"  # the stage's position at the first pose, which poses count from
LIVE_AVERAGES = "meta_data/live_averages"  # the sweeps that each live map averaged
AXES = ("element", "time", "wavelength", "frame")
# Of pulse_energy. The standard's come first: it has none with wavelengths, which writers add all the same.
ENERGY_AXES = (
    (),
    ("measurement",),
    ("element", "measurement"),
    ("wavelength",),
    ("wavelength", "measurement"),
    ("measurement", "wavelength"),
    ("element", "wavelength", "measurement"),
)


def read_ipasc(path: Path, file: h5py.File, hints: Hints) -> Source:
    notes = Notes({"format": "IPASC HDF5"})
    dataset = file[DATA]
    if not isinstance(dataset, h5py.Dataset) or not 2 <= dataset.ndim <= 4:
        raise ValueError(f"{DATA} must have two to four axes")
    detectors = _detectors(file)
    found_nm = _numbers(
        file, "meta_data/acquisition_wavelengths", "meta_data/acquisition_optical_wavelengths"
    )
    data, axes = _axes(dataset, _numbers(file, "meta_data/sizes"), len(detectors), found_nm, notes)
    frames, shape = split(data, axes, ("element", "time"))
    if detectors and len(detectors) != shape[0]:
        raise ValueError(f"it describes {len(detectors)} detectors, but its data has {shape[0]}")
    count = frames[-1].wavelength + 1
    if found_nm is None or (hints.wavelengths_nm and found_nm.size != count):
        found_nm = np.full(count, np.nan)
    elif found_nm.size != count:
        raise ValueError(f"it names {found_nm.size} wavelengths, but its data has {count}")

    frames = _with_poses(file, frames, count, notes)
    if not hints.energies:
        frames = _with_energies(_numbers(file, "meta_data/pulse_energy"), frames, shape[0], count, notes)
    frames, wavelengths_nm = label(frames, tuple(_nanometres(found_nm)), hints, notes)

    if len(wavelengths_nm) > 1 and notes.energy_origin is None:
        frames = _with_profile(file, frames, wavelengths_nm, notes)

    layout = _layout(file, detectors, shape, hints, notes)
    mark = _numbers(file, SIMULATED)
    simulated = mark is not None and bool(mark.any())
    averages = _numbers(file, LIVE_AVERAGES)
    return Source(
        path,
        layout,
        frames,
        wavelengths_nm,
        notes,
        simulated=simulated,
        staged=SHOT_ENERGIES in file,
        live_averages=None if averages is None else max(int(averages.item()), 1),
    )


def _detectors(file: h5py.File) -> list[str]:
    """The path of each detector's group, in the order of the data's rows."""
    group = file.get("meta_data_device/detectors")
    names = list(group) if isinstance(group, h5py.Group) else []
    if len(names) > MAX_ELEMENTS:
        raise ValueError(f"it describes {len(names)} detectors, and the limit is {MAX_ELEMENTS}")
    # Only their order ties detectors to rows, and "element_10" sorts before "element_2" as text.
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [f"meta_data_device/detectors/{name}" for name in names]


def _layout(
    file: h5py.File, detectors: list[str], shape: tuple[int, int], hints: Hints, notes: Notes
) -> ChannelLayout:
    array = None
    if (positions := _vectors(file, detectors, "detector_position")) is not None:
        view = _numbers(file, "meta_data_device/general/field_of_view")
        view_mm = view.reshape(3, 2) * 1000 if view is not None and view.size == 6 else None
        array = place(positions * 1000, _vectors(file, detectors, "detector_orientation"), view_mm)
    rate = _numbers(file, "meta_data/ad_sampling_rate")
    speed = _numbers(file, "meta_data/speed_of_sound")
    if speed is not None and speed.size > 1 and not hints.sound_speed_m_per_s:
        notes.assume("one sound speed, the mean of the file's map (--sound-speed)")
    for name in ("time_gain_compensation", "element_dependent_gain"):
        if (gain := _numbers(file, f"meta_data/{name}")) is not None and gain.min() != gain.max():
            notes.assume(f"{name} is already applied to the data")
    found = {
        "rate_mhz": None if rate is None else rate.mean() / 1e6,
        "sound_speed_m_per_s": None if speed is None else speed.mean(),
        "first_sample_us": 0.0,
        "lens_delay_us": 0.0,
    }
    if hints.first_sample_us is None and hints.lens_delay_us is None:
        notes.assume(
            "sound starts at sample 0, with no lens: IPASC cannot say (--time-zero, --lens-delay-us)"
        )
    band = _band(_numbers(file, f"{detectors[0]}/frequency_response")) if detectors else None
    kept = _kept(_numbers(file, "meta_data/frequency_domain_filter"))
    return channel_layout(shape, found, hints, notes, array=array, band_mhz=band, kept_mhz=kept, echo=False)


def _numbers(file: h5py.File, *names: str) -> Doubles | None:
    """The first of these fields that is present. PACFISH writes an absent one as the text "None"."""
    for name in names:
        if isinstance(dataset := file.get(name), h5py.Dataset) and (values := small(dataset)).size:
            if values.dtype.kind in "iufb":
                return values.astype(np.float64)
            if values.ravel()[0] != b"None":
                raise ValueError(f"{name} must hold numbers")
    return None


def _vectors(file: h5py.File, detectors: list[str], field: str) -> Doubles | None:
    """A (detector, 3) field, if every detector has it."""
    vectors = [_numbers(file, f"{detector}/{field}") for detector in detectors]
    whole = [vector.ravel() for vector in vectors if vector is not None and vector.size == 3]
    if whole and len(whole) < len(detectors) and field == "detector_position":
        raise ValueError(f"only {len(whole)} of its {len(detectors)} detectors have a position")
    return np.array(whole) if whole and len(whole) == len(detectors) else None


def _axes(
    dataset: h5py.Dataset, sizes: Doubles | None, detectors: int, wavelengths: Doubles | None, notes: Notes
) -> tuple[Stored, tuple[str, ...]]:
    """The data with its detectors first, and the names of its axes. Files leave out those of length 1."""
    data: Stored = dataset
    if dataset.shape[0] != detectors == dataset.shape[-1]:
        data = Reversed(dataset)
        notes.assume("the data's axes are in reverse order, as MATLAB writes them")
    if sizes is not None and [n for n in sizes.ravel() if n != 1] != [n for n in data.shape if n != 1]:
        declared = " x ".join(f"{n:g}" for n in sizes.ravel()[:8])
        raise ValueError(
            f"its data is {' x '.join(map(str, data.shape))}, but its sizes field says {declared}"
        )
    if sizes is not None and sizes.size == 4:
        single = sizes.ravel()[2] == 1
    else:
        single = wavelengths is not None and wavelengths.size == 1
    return data, ("element", "time", "frame") if dataset.ndim == 3 and single else AXES[: dataset.ndim]


def _with_poses(
    file: h5py.File, frames: list[SourceFrame], wavelengths: int, notes: Notes
) -> list[SourceFrame]:
    """Give each frame its measurement's pose: three positions in mm, then any angles."""
    measurements = len(frames) // wavelengths
    poses = _numbers(file, "meta_data/measurement_spatial_poses", "meta_data/measurement_spatial_pose")
    if poses is None:
        kind = file.get("meta_data/dimensionality")
        if measurements > 1 and isinstance(kind, h5py.Dataset) and "space" in str(small(kind)):
            notes.assume("each measurement is at a pose of its own: the file is a scan, but gives no poses")
            return [frame._replace(scene=n // wavelengths) for n, frame in enumerate(frames)]
        return frames
    if (poses == poses.flat[0]).all() and len(np.atleast_2d(poses)) != measurements:
        return frames
    poses = np.atleast_2d(poses)
    poses = poses if len(poses) == measurements or poses.shape == (1, 6) else poses.T
    if poses.ndim != 2 or len(poses) not in (1, measurements) or not np.isfinite(poses).all():
        raise ValueError(
            f"measurement_spatial_poses must have a finite row for each of {measurements} measurements"
        )
    poses = np.c_[poses[:, :3] * 1000, poses[:, 3:]]
    if (first_stage_mm := _numbers(file, FIRST_STAGE)) is not None:
        poses[:, 0] += first_stage_mm.item()
    poses = poses.round(3) + 0.0  # which turns -0 into 0
    return [
        f._replace(pose=tuple(poses[n // wavelengths % len(poses)].tolist())) for n, f in enumerate(frames)
    ]


def _with_energies(
    joules: Doubles | None, frames: list[SourceFrame], elements: int, wavelengths: int, notes: Notes
) -> list[SourceFrame]:
    """Give each frame its energy from `pulse_energy`, whose axes must be told from its shape."""
    if joules is None:
        return frames
    if not joules.any():
        notes.found_energies(EnergyOrigin.DIVIDED_OUT)
        return frames
    if not ((joules > 0) & (joules < np.inf)).all():
        raise ValueError("pulse_energy holds a value that is not positive: give the energies with --energies")
    sizes = {"element": elements, "wavelength": wavelengths, "measurement": len(frames) // wavelengths}
    for axes in ENERGY_AXES:
        if joules.squeeze().shape == tuple(sizes[axis] for axis in axes if sizes[axis] > 1):
            break
    else:
        raise ValueError(f"pulse_energy has shape {joules.shape}, which does not fit {sizes}")
    notes.found_energies(EnergyOrigin.FILE, f"by {' and '.join(axes)}" if axes else "one for all")
    if axes and wavelengths == sizes["measurement"] > 1:
        notes.assume(f"pulse_energy runs by {' then '.join(axes)}; its shape alone cannot tell (--energies)")
    joules = joules.T if axes == ("measurement", "wavelength") else joules
    table = 1000 * joules.reshape([size if axis in axes else 1 for axis, size in sizes.items()])
    table = np.broadcast_to(table, (len(table), wavelengths, sizes["measurement"]))
    return [f._replace(energy_mj=table[:, f.wavelength, n // wavelengths]) for n, f in enumerate(frames)]


def _with_profile(
    file: h5py.File, frames: list[SourceFrame], wavelengths_nm: tuple[float, ...], notes: Notes
) -> list[SourceFrame]:
    """Without a record of the pulses, the laser's typical energy at each wavelength is the next best."""
    group = file.get("meta_data_device/illuminators")
    first = next(iter(group), None) if isinstance(group, h5py.Group) else None
    profile = _numbers(file, f"meta_data_device/illuminators/{first}/beam_energy_profile")
    if profile is None or profile.ndim != 2 or len(profile) != 2:
        return frames
    nm, joules = profile[:, profile[0].argsort()]
    energies_mj = 1000 * np.interp(wavelengths_nm, _nanometres(nm), joules, np.nan, np.nan)
    if not (energies_mj > 0).all():
        return frames
    notes.found_energies(EnergyOrigin.LASER_PROFILE)
    notes.assume(
        "the pulses followed the illuminator's beam_energy_profile, not yet divided out (--energies)"
    )
    return [frame._replace(energy_mj=energies_mj[frame.wavelength]) for frame in frames]


def _nanometres(wavelengths: Doubles) -> Doubles:
    """The standard says metres; older files hold nanometres."""
    return np.where(abs(wavelengths) < 1e-3, wavelengths * 1e9, wavelengths).ravel().round(3)


def _band(response: Doubles | None) -> tuple[float, float] | None:
    """The -6 dB points, from a centre and a width in Hz or from a table of frequencies and responses."""
    if response is None or 2 not in response.shape or response.ndim > 2 or not np.isfinite(response).all():
        return None
    if response.size == 2:
        centre, width = response.ravel() / 1e6
        return (
            (max(centre - width / 2, centre / 20), centre + width / 2) if min(centre, width) > 0.01 else None
        )
    in_rows = len(response) == 2 and response[1].max() < response[0].max() / 100
    hertz, gain = response if in_rows else response.T[:2]
    mhz = np.linspace(max(hertz.min(), hertz.max() / 1000), hertz.max(), 1001) / 1e6
    mhz = np.union1d(mhz, hertz[hertz > 0] / 1e6)
    gains = np.interp(mhz, np.sort(hertz) / 1e6, gain[hertz.argsort()])
    passed = mhz[gains >= gain.max() / 2]
    return (passed[0], passed[-1]) if passed.size > 1 and 0.01 < passed[0] < passed[-1] else None


def _kept(corners_hz: Doubles | None) -> tuple[float, float]:
    """The band in MHz that the scanner's filter let through. An absent corner is stored as -1."""
    if corners_hz is None or corners_hz.size != 2:
        return 0.0, math.inf
    low, high = corners_hz.ravel() / 1e6
    return (low if low > 0 else 0.0), (high if high > 0 else math.inf)
