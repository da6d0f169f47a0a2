"""Writers of other people's formats, and channel data worked out with no code of the product's."""

import h5py
import numpy as np
import scipy.io

SPEED = 1.54  # mm/us
PITCH_MM = 0.3


def line(elements=32, pitch_mm=PITCH_MM):
    return np.outer((np.arange(elements) - (elements - 1) / 2) * pitch_mm, (1, 0, 0))


def bursts(positions_mm, point_mm, times_us, speed=SPEED, delay_us=0.0, mhz=5.0, sigma_us=0.15):
    """(element, time): a tone burst from a point (x1, x2, x3)."""
    lag = times_us - delay_us - np.linalg.norm(positions_mm - point_mm, axis=1)[:, None] / speed
    return 1000 * np.exp(-0.5 * (lag / sigma_us) ** 2) * np.cos(2 * np.pi * mhz * lag)


def record(point_mm=(2, 0, 7), positions_mm=None, samples=400, **options):
    """At 40 MS/s."""
    return bursts(
        line() if positions_mm is None else positions_mm, point_mm, np.arange(samples) / 40, **options
    )


def write_ipasc(path, data, positions_mm=None, *, name="{:010d}", view_mm=None, detector=None, **meta):
    """A field given as None is left out."""
    fields = {"ad_sampling_rate": 40e6, "speed_of_sound": 1540.0, "sizes": data.shape}
    fields["acquisition_wavelengths"] = [780e-9]
    with h5py.File(path, "w") as file:
        file["binary_time_series_data"] = data
        for key, value in (fields | meta).items():
            if value is not None:
                file[f"meta_data/{key}"] = value
        for number, position in enumerate(line(len(data)) if positions_mm is None else positions_mm):
            for key, value in {"detector_position": position / 1000, **(detector or {})}.items():
                file[f"meta_data_device/detectors/{name.format(number)}/{key}"] = value
        if view_mm is not None:
            file["meta_data_device/general/field_of_view"] = np.divide(view_mm, 1000)
    return path


def write_mat(path, variables, version="v7"):
    """A dict is a struct, a list of them a struct array, and a tuple a cell array."""
    if version != "v7.3":
        scipy.io.savemat(
            path, {k: _for_scipy(v) for k, v in variables.items()}, do_compression=version == "v7"
        )
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            _store(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def _for_scipy(value):
    if isinstance(value, dict):
        return {key: _for_scipy(item) for key, item in value.items()}
    if isinstance(value, list):
        return np.array([tuple(item.values()) for item in value], [(key, object) for key in value[0]])
    if isinstance(value, tuple):
        cells = np.empty(len(value), object)
        for number, item in enumerate(value):
            cells[number] = item
        return cells
    return value


def _store(group, name, value):
    if isinstance(value, list):
        value = value[0] if len(value) == 1 else {key: tuple(item[key] for item in value) for key in value[0]}
    if isinstance(value, dict):
        struct = group.create_group(name)
        for key, item in value.items():
            _store(struct, key, item)
        return struct
    if isinstance(value, tuple):
        pool = group.file.require_group("#refs#")
        references = [[_store(pool, str(len(pool)), item).ref] for item in value]
        return group.create_dataset(name, data=references, dtype=h5py.ref_dtype)
    text = isinstance(value, str)
    values = np.array([*map(ord, value)], np.uint16) if text else value
    dataset = group.create_dataset(name, data=np.atleast_2d(values).T)
    dataset.attrs["MATLAB_class"] = np.bytes_("char" if text else "double")
    return dataset


def brightest(path, wavelength=0):
    """The (x, z) of the brightest pixel in a result."""
    with np.load(path) as result:
        image = result["image"][wavelength]
        row, column = np.unravel_index(image.argmax(), image.shape)
        return result["x_mm"][column], result["z_mm"][row]


def loaded(path):
    with np.load(path) as result:
        return dict(result)
