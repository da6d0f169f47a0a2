"""Time one frame in LesionScope and in six other toolboxes, in one run and on the same data.

    python -m venv ../peers
    ../peers/bin/pip install . -r tests/benchmarks/peers.txt
    cd tests
    ../../peers/bin/python -m benchmarks.peers

Each function below does a peer's set-up, which is not timed, and returns what takes float32 (element, time)
samples to a (z, x) envelope. It returns None where the peer has no such mode. The run needs about 6 GB.
"""

import contextlib
import io
import sys

import jax
import numpy as np
import patato
import pymust
import pyuff_ustb as uff
import scipy.fft
import scipy.signal
import vbeam.apodization
import vbeam.beamformers
import vbeam.data_importers
import vbeam.fastmath
import vbeam.scan
import zea
from support import reference
from ultraspy.beamformers.das import DelayAndSum
from ultraspy.cpu.signal import rf2iq
from ultraspy.probes.factory import get_probe
from ultraspy.scan import GridScan
from ustb.enums import Window
from ustb.midprocess import DAS

from lesionscope.app.imaging.beamforming.beamformer import Beamformer
from lesionscope.app.imaging.beamforming.focusing import Focusing
from lesionscope.app.imaging.beamforming.general import Elements, GeneralBeamformer
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.simulation.stages import median_ms
from lesionscope.drivers.probe import Probe, Sampling

PROBE, SAMPLING, GRID = Probe(128, 0.298, (4.0, 7.0)), Sampling(62.5, 2048), Grid()
RATE_HZ, CENTRE_HZ, SPEED_M_PER_S = 62.5e6, 5.5e6, 1540.0
X_M, Z_M, ELEMENTS_M = GRID.x_mm / 1000, GRID.z_mm / 1000, PROBE.element_x_mm / 1000
POSITIONS_MM = np.c_[PROBE.element_x_mm, np.zeros((PROBE.elements, 2))]
LEAST_CORRELATION = 0.95


def depth_envelope(radio):
    """The quickest way for a peer. This grid is fine enough for it one way, but not for echoes."""
    return abs(scipy.signal.hilbert(radio, scipy.fft.next_fast_len(GRID.rows), axis=0)[: GRID.rows])


def with_pymust(f_number, echo):
    """The matrix as `dasmtx` returns it, built once."""
    param = pymust.utils.Param()
    param.fs, param.fc, param.c, param.fnumber = RATE_HZ, CENTRE_HZ, SPEED_M_PER_S, f_number
    param.pitch, param.Nelements, param.bandwidth = PROBE.pitch_mm / 1000, PROBE.elements, 90
    param.passive = not echo
    shape = np.array([SAMPLING.samples, PROBE.elements]) * (1j if echo else 1)
    matrix = pymust.dasmtx(shape, *np.meshgrid(X_M, Z_M), np.zeros((1, PROBE.elements)), param)

    def image(channels):
        signals = pymust.rf2iq(channels.T, param) if echo else channels.T
        summed = (matrix @ signals.ravel(order="F")).reshape(GRID.shape, order="F")
        return abs(summed) if echo else depth_envelope(summed)

    return image


def with_patato(f_number, echo):
    """Its reference back-projection, under JAX, with none of its preprocessing."""
    if f_number or echo:
        return None
    pixels, field_m = (GRID.columns, 1, GRID.rows), (np.ptp(X_M), 0, np.ptp(Z_M))
    algorithm, geometry = patato.ReferenceBackprojection(pixels, field_m), POSITIONS_MM / 1000
    geometry[:, 2] -= Z_M.mean()  # its grid is centred on the origin

    def image(channels):
        summed = algorithm.reconstruct(channels, RATE_HZ, geometry, pixels, field_m, SPEED_M_PER_S)
        return depth_envelope(np.asarray(summed)[:, 0])

    return image


def with_ultraspy(f_number, echo):
    """Its Numba kernel on I/Q data. It always adds a transmit delay, so it cannot do photoacoustics."""
    if not echo:
        return None
    probe, every = get_probe("L7-4"), np.arange(PROBE.elements)[None]
    probe.set_central_freq(CENTRE_HZ)
    beamformer, scan = DelayAndSum(is_iq=True, on_gpu=False), GridScan(X_M, Z_M, on_gpu=False)
    acquisition = dict.fromkeys(("t0", "signal_duration", "prf")) | {
        "sampling_freq": RATE_HZ,
        "sound_speed": SPEED_M_PER_S,
        "delays": np.zeros((1, PROBE.elements)),
        "sequence_elements": {"emitted": every, "received": every},
    }
    beamformer.automatic_setup(acquisition, probe)
    beamformer.update_setup("f_number", float(f_number))
    beamformer.update_option("emitted_aperture", False)

    def image(channels):
        summed = beamformer.beamform(rf2iq(channels[None], CENTRE_HZ, RATE_HZ, 0.0), scan)
        return beamformer.compute_envelope(summed, scan).T

    return image


def uff_channel_data(echo):
    """An empty record of this array, in the format that USTB and vbeam take."""
    origin = uff.Point(distance=0.0, azimuth=0.0, elevation=0.0)
    wave = uff.Wave(
        wavefront=uff.Wavefront.plane if echo else uff.Wavefront.photoacoustic,
        source=uff.Point(distance=np.inf, azimuth=0.0, elevation=0.0),
        origin=origin,
        sound_speed=SPEED_M_PER_S,
        delay=0.0,
    )
    geometry = np.zeros((7, PROBE.elements))  # x, y, z, two angles, width and height
    geometry[0], geometry[5:] = ELEMENTS_M, PROBE.pitch_mm / 1000
    return uff.ChannelData(
        sampling_frequency=RATE_HZ,
        initial_time=0.0,
        sound_speed=SPEED_M_PER_S,
        modulation_frequency=0.0,
        sequence=[wave],
        probe=uff.Probe(geometry=geometry, origin=origin),
        data=np.zeros((SAMPLING.samples, PROBE.elements, 1, 1), np.float32),
    )


def with_ustb(f_number, echo):
    """`go` works out its delay and weight tables on every call. We count that as set-up."""
    das = DAS()
    das.scan = uff.LinearScan(x_axis=X_M, z_axis=Z_M)
    das.channel_data = uff_channel_data(echo)
    das.transmit_apodization.window = Window.none
    das.receive_apodization.window = Window.boxcar if f_number else Window.none
    das.receive_apodization.f_number = np.array([f_number or 1.0] * 2)
    with contextlib.redirect_stdout(io.StringIO()), np.errstate(invalid="ignore"):
        das.go()
    weights = [each.data.astype(np.float32) for each in (das.transmit_apodization, das.receive_apodization)]
    times_s = np.arange(SAMPLING.samples) / RATE_HZ
    tables = (times_s, *weights, das.transmit_delay, das.receive_delay)
    sizes = (X_M.size * Z_M.size, PROBE.elements, 1, 1)

    def image(channels):
        analytic = scipy.signal.hilbert(channels.T[:, :, None, None], axis=0)
        return abs(das._beamform(analytic, *tables, 0.0, das.dimension, *sizes)).reshape(len(X_M), -1).T

    return image


def with_vbeam(f_number, echo):
    """Its delay-and-sum, compiled by JAX, on the analytic signal. For light, the wave takes no time."""
    vbeam.fastmath.backend_manager.active_backend = "jax"
    scan = vbeam.scan.linear_scan(jax.numpy.array(X_M), jax.numpy.array(Z_M))
    with np.errstate(invalid="ignore"):  # a plane wave's source is infinitely far
        setup = vbeam.data_importers.import_pyuff(uff_channel_data(echo=True), scan, frames=0)
    setup.apodization = vbeam.apodization.NoApodization()
    if f_number:
        window = vbeam.apodization.Rectangular()
        setup.apodization = vbeam.apodization.PlaneWaveReceiveApodization(window, float(f_number))
    if not echo:
        setup.transmitted_wavefront = jax.tree_util.Partial(lambda *_: 0.0)
    plain = {"compensate_for_apodization_overlap": False, "log_compress": False, "scan_convert": False}
    beamformer, inputs = jax.jit(vbeam.beamformers.get_das_beamformer(setup, **plain)), setup.data

    def image(channels):
        return abs(np.asarray(beamformer(**inputs | {"signal": scipy.signal.hilbert(channels)[None]}))).T

    return image


def with_zea(f_number, echo):
    """Its pipeline, compiled by JAX. It always adds a transmit delay, so it cannot do photoacoustics."""
    if not echo:
        return None
    parameters = zea.Parameters(
        probe_geometry=(POSITIONS_MM / 1000).astype(np.float32),
        n_tx=1,
        n_ax=SAMPLING.samples,
        n_el=PROBE.elements,
        n_ch=1,
        sampling_frequency=RATE_HZ,
        center_frequency=CENTRE_HZ,
        demodulation_frequency=CENTRE_HZ,
        sound_speed=SPEED_M_PER_S,
        f_number=float(f_number),
        t0_delays=np.zeros((1, PROBE.elements), np.float32),
        tx_apodizations=np.ones((1, PROBE.elements), np.float32),
        **dict.fromkeys(
            ("initial_times", "polar_angles", "focus_distances", "t_peak"), np.zeros(1, np.float32)
        ),
        xlims=(X_M[0], X_M[-1]),
        zlims=(Z_M[0], Z_M[-1]),
        grid_size_x=GRID.columns,
        grid_size_z=GRID.rows,
        selected_transmits="all",
    )
    steps = [zea.ops.Demodulate(), zea.ops.Beamform(), zea.ops.EnvelopeDetect()]
    pipeline = zea.Pipeline(steps, with_batch_dim=False, jit_options="pipeline")
    inputs = pipeline.prepare_parameters(parameters)

    def image(channels):
        return np.asarray(pipeline(data=channels.T[None, :, :, None], **inputs)[pipeline.output_key])

    return image


def with_sparse_baseline(f_number, echo):
    return None if echo else reference.sparse_baseline(PROBE, SAMPLING, GRID, untapered(f_number))


def untapered(f_number):
    """PyMUST has no taper, so nobody gets one."""
    return Focusing(f_number=f_number, apodisation="none")


def compare(f_number, echo):
    """Returns whether every peer's image agrees with ours."""
    points = np.random.default_rng(0).uniform((-18, 1), (18, 22), (300, 2))
    frame = (500 * reference.point_sources(points, PROBE, SAMPLING, echo=echo)).astype(np.int16)
    ours = Beamformer(PROBE, SAMPLING, GRID, untapered(f_number), echo=echo)
    general = GeneralBeamformer(Elements(POSITIONS_MM), PROBE, SAMPLING, GRID, untapered(f_number), echo=echo)
    image, ours_ms, general_ms = ours(frame), median_ms(ours, frame), median_ms(general, frame)
    print(f"\n{'Plane-wave' if echo else 'Photoacoustic'}, {'f/1' if f_number else 'full aperture'}")
    print(f"{'':16}{'ms':>8}{'/ ours':>8}{'/ general':>11}{'correlation':>13}{'RMS difference':>16}")

    def row(name, time_ms, other):
        correlation = np.corrcoef(image.ravel(), other.ravel())[0, 1]
        ratios = f"{time_ms / ours_ms:8.1f}{time_ms / general_ms:11.1f}"
        print(
            f"{name:16}{time_ms:8.2f}{ratios}{correlation:13.4f}{reference.relative_rms(other, image):16.1%}"
        )
        return correlation >= LEAST_CORRELATION

    agreed = [row("ours", ours_ms, image), row("ours, general", general_ms, general(frame))]
    samples = frame.astype(np.float32)
    for make in (
        with_sparse_baseline,
        with_pymust,
        with_patato,
        with_ultraspy,
        with_ustb,
        with_vbeam,
        with_zea,
    ):
        if peer := make(f_number, echo):
            agreed.append(row(make.__name__.removeprefix("with_"), median_ms(peer, samples), peer(samples)))
    return all(agreed)


def main():
    agreed = [compare(f_number, echo) for echo in (False, True) for f_number in (0, 1)]
    if not all(agreed):
        sys.exit("an image disagrees with ours, so its time means nothing")


if __name__ == "__main__":
    main()
