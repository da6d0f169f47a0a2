"""The imaging head that the simulator stands in for: an array, its scanner and a HIFU transducer."""

from dataclasses import dataclass

from ..drivers.probe import L7_4, Probe, Sampling


@dataclass(frozen=True)
class Bowl:
    """A focused HIFU transducer."""

    frequency_mhz: float
    aperture_mm: float
    focal_length_mm: float


@dataclass(frozen=True, kw_only=True)
class Head:
    probe: Probe
    sampling: Sampling  # of a photoacoustic shot
    echo_sampling: Sampling
    apertures: int  # shots that it takes to receive on every element
    laser_rate_hz: float
    bowl: Bowl
    focus_mm: tuple[float, float]  # (x, z) in the image: the HIFU transducer and the array move together
    standoff_mm: float = 0.0  # of water, between the array and the top of the tissue's grid
    scatterers_per_mm2: float = 40.0  # enough for several in each resolution cell
    noise_counts: float = 150.0

    @property
    def channels(self) -> int:
        return self.probe.elements // self.apertures

    @property
    def centre_mhz(self) -> float:
        return sum(self.probe.band_mhz) / 2


# Wu et al. (2023): an L7-4 on a Vantage 64 LE.
PAPER = Head(
    probe=L7_4,
    sampling=Sampling(62.5, 2048),
    echo_sampling=Sampling(62.5, 2560),
    apertures=2,
    laser_rate_hz=20.0,
    bowl=Bowl(frequency_mhz=5.0, aperture_mm=19.0, focal_length_mm=15.0),
    focus_mm=(0.0, 9.0),
)
# A Vantage 256 and a large, low-frequency bowl, whose focus lies beyond a long path through water.
L11_5V = Head(
    probe=Probe(elements=128, pitch_mm=0.3, band_mhz=(4.68, 10.52), lens_delay_us=0.39),
    sampling=Sampling(62.5, 2560),
    echo_sampling=Sampling(62.5, 4608),
    apertures=1,
    laser_rate_hz=10.0,
    bowl=Bowl(frequency_mhz=1.1, aperture_mm=64.0, focal_length_mm=51.0),
    focus_mm=(0.0, 35.0),
    standoff_mm=26.0,
    scatterers_per_mm2=60.0,
)
# A small, high-frequency field, as a catheter would have.
L22_14V = Head(
    probe=Probe(elements=128, pitch_mm=0.1, band_mhz=(14.0, 22.0), lens_delay_us=0.44),
    sampling=Sampling(62.5, 768),
    echo_sampling=Sampling(62.5, 1152),
    apertures=1,
    laser_rate_hz=20.0,
    bowl=Bowl(frequency_mhz=5.0, aperture_mm=19.0, focal_length_mm=15.0),
    focus_mm=(0.0, 5.0),
    scatterers_per_mm2=120.0,
)
HEADS = {"paper": PAPER, "l11-5v": L11_5V, "l22-14v": L22_14V}
