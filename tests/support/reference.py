"""Plain, slow answers that the beamformer is checked and timed against."""

import numpy as np
import scipy.fft
import scipy.signal
import scipy.sparse


def _weights(ahead_mm, aside_mm, probe, focusing):
    if not focusing.f_number:
        return np.ones_like(aside_mm)
    edge = aside_mm / np.maximum(ahead_mm / focusing.f_number / 2, 2 * probe.pitch_mm)
    alpha = {"none": 0, "tukey": 0.5, "hann": 1}[focusing.apodisation]
    return np.interp(edge, np.linspace(-1, 1, 2001), scipy.signal.windows.tukey(2001, alpha), right=0)


def _delays_and_weights(probe, sampling, grid, focusing, element_x_mm, echo):
    x, z = np.meshgrid(grid.x_mm, grid.z_mm)
    speed = focusing.sound_speed_m_per_s / 1000
    time_us = np.sqrt((x - element_x_mm) ** 2 + z**2) / speed + probe.lens_delay_us + focusing.time_zero_us
    if echo:
        time_us = time_us + z / speed + probe.lens_delay_us
    weight = _weights(z, abs(x - element_x_mm), probe, focusing)
    return (time_us - sampling.first_sample_us) * sampling.rate_mhz, weight


def envelope(channels, probe, sampling, grid, focusing, echo=False, oversampling=1):
    """Float64 delay-and-sum of the analytic signal at each pixel's own position. It applies no band-pass."""
    analytic = scipy.signal.hilbert(np.asarray(channels, float))
    analytic = scipy.signal.resample(analytic, oversampling * sampling.samples, axis=1)
    times = np.arange(analytic.shape[1]) / oversampling
    total = np.zeros(grid.shape, complex)
    for trace, element_x_mm in zip(analytic, probe.element_x_mm, strict=True):
        sample, weight = _delays_and_weights(probe, sampling, grid, focusing, element_x_mm, echo)
        total += weight * np.interp(sample, times, trace, left=0, right=0)
    return abs(total)


def _heard_by(position_mm, normal, probe, sampling, grid, focusing):
    """When an element in any place hears each pixel, in us from the first sample, and with what weight."""
    rays_mm = (grid.x_mm - position_mm[0], -position_mm[1], grid.z_mm[:, None] - position_mm[2])
    squared_mm2 = sum(ray**2 for ray in rays_mm)
    ahead_mm = abs(sum(ray * part for ray, part in zip(rays_mm, normal, strict=True)))
    aside_mm = np.sqrt(np.maximum(squared_mm2 - ahead_mm**2, 0))
    start_us = sampling.first_sample_us - probe.lens_delay_us - focusing.time_zero_us
    time_us = np.sqrt(squared_mm2) / focusing.sound_speed_m_per_s * 1000 - start_us
    return time_us, _weights(ahead_mm, aside_mm, probe, focusing)


def anywhere(analytic, rate_mhz, positions_mm, normals, probe, sampling, grid, focusing, coherence=False):
    """As `envelope` with light, from the (element, time) analytic signals of elements in any place."""
    times_us = np.arange(analytic.shape[1]) / rate_mhz
    total, power, weights = np.zeros(grid.shape, complex), np.zeros(grid.shape), np.zeros(grid.shape)
    for trace, position_mm, normal in zip(analytic, positions_mm, normals, strict=True):
        time_us, weight = _heard_by(position_mm, normal, probe, sampling, grid, focusing)
        weight *= (time_us >= 0) & (time_us < times_us[-1])
        value = np.interp(time_us, times_us, trace)
        total += weight * value
        power += weight * abs(value) ** 2
        weights += weight
    return abs(total) ** 3 / np.maximum(power * weights, 1e-30) if coherence else abs(total)


def line_of(probe):
    """A linear array's (element, 3) positions in mm, and normals."""
    return np.outer(probe.element_x_mm, (1, 0, 0)), np.tile((0, 0, 1.0), (probe.elements, 1))


def sparse_baseline(probe, sampling, grid, focusing, elements=None):
    """A float32 CSR delay-and-sum matrix, as PyMUST builds, followed by an FFT envelope along depth.

    `elements` holds positions and normals, if they are not the probe's line.
    """
    blocks = []
    for position_mm, normal in zip(*elements or line_of(probe), strict=True):
        time_us, weight = _heard_by(position_mm, normal, probe, sampling, grid, focusing)
        sample, weight = time_us.ravel() * sampling.rate_mhz, weight.ravel()
        pixel = np.flatnonzero((weight > 0) & (sample >= 0) & (sample < sampling.samples - 1)).astype(
            np.int32
        )
        early = sample[pixel].astype(np.int32)
        late = sample[pixel] - early
        values = np.r_[weight[pixel] * (1 - late), weight[pixel] * late].astype(np.float32)
        shape = (sample.size, sampling.samples)
        blocks.append(scipy.sparse.csr_array((values, (np.r_[pixel, pixel], np.r_[early, early + 1])), shape))
    matrix = scipy.sparse.hstack(blocks, format="csr")
    length = scipy.fft.next_fast_len(grid.rows)

    def image(channels):
        radio = (matrix @ channels.astype(np.float32).ravel()).reshape(grid.shape)
        return abs(scipy.signal.hilbert(radio, length, axis=0)[: grid.rows])

    return image


def point_sources(
    points_mm,
    probe,
    sampling,
    speed_m_per_s=1540.0,
    echo=False,
    centre_mhz=5.5,
    sigma_us=0.25,
    positions_mm=None,
):
    """Gaussian tone bursts at each point's time of flight."""
    time_us = sampling.first_sample_us + np.arange(sampling.samples) / sampling.rate_mhz
    channels = np.zeros((probe.elements, sampling.samples))
    positions_mm = line_of(probe)[0] if positions_mm is None else positions_mm
    for x, z in points_mm:
        path_mm = np.linalg.norm(positions_mm - (x, 0, z), axis=1)[:, None] + echo * z
        lag = time_us - path_mm / speed_m_per_s * 1000 - (1 + echo) * probe.lens_delay_us
        channels += np.exp(-0.5 * (lag / sigma_us) ** 2) * np.cos(2 * np.pi * centre_mhz * lag)
    return channels


def _outward_mm(x, z, probe, angle):
    """How far a plane wave has gone when it reaches a point, since its first element fired."""
    return x * np.sin(angle) + z * np.cos(angle) - (probe.element_x_mm * np.sin(angle)).min()


def steered_echoes(points_mm, probe, sampling, angles, centre_mhz=5.5, sigma_us=0.25):
    """(wave, element, time) echoes at 1540 m/s."""
    time_us = sampling.first_sample_us + np.arange(sampling.samples) / sampling.rate_mhz
    channels = np.zeros((len(angles), probe.elements, sampling.samples))
    for record, angle in zip(channels, angles, strict=True):
        for x, z in points_mm:
            path_mm = _outward_mm(x, z, probe, angle) + np.hypot(probe.element_x_mm - x, z)[:, None]
            lag = time_us - path_mm / 1.54 - 2 * probe.lens_delay_us
            record += np.exp(-0.5 * (lag / sigma_us) ** 2) * np.cos(2 * np.pi * centre_mhz * lag)
    return channels


def compounded(channels, probe, sampling, grid, focusing, angles, oversampling=6):
    """As `envelope`, for the mean of steered plane waves' complex images."""
    analytic = scipy.signal.resample(scipy.signal.hilbert(channels), oversampling * sampling.samples, axis=2)
    times = np.arange(analytic.shape[2]) / oversampling
    x, z = np.meshgrid(grid.x_mm, grid.z_mm)
    total = np.zeros(grid.shape, complex)
    for record, angle in zip(analytic, angles, strict=True):
        steering = (_outward_mm(x, z, probe, angle) - z) / 1.54 * sampling.rate_mhz
        for trace, element_x_mm in zip(record, probe.element_x_mm, strict=True):
            sample, weight = _delays_and_weights(probe, sampling, grid, focusing, element_x_mm, echo=True)
            total += weight * np.interp(sample + steering, times, trace, left=0, right=0)
    return abs(total) / len(angles)


def relative_rms(image, reference):
    return np.sqrt(np.mean((image - reference) ** 2) / np.mean(reference**2))


def peak_near(image, x_mm, z_mm, point_mm, within_mm=2.0):
    """The position and height of the brightest pixel near a point."""
    near = np.hypot(x_mm - point_mm[0], z_mm[:, None] - point_mm[1]) < within_mm
    row, column = np.unravel_index(np.argmax(image * near), image.shape)
    return (x_mm[column], z_mm[row]), image[row, column]
