"""The choices that shape an image."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ....drivers.probe import Probe

SoundSpeed = Annotated[float, Meta(ge=1000, le=2500, description="Mean over the path to the lesion.")]
Megahertz = Annotated[float, Meta(gt=0, le=500)]


class Focusing(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    sound_speed_m_per_s: SoundSpeed = 1540.0
    f_number: Annotated[float, Meta(ge=0, le=10, description="0 is the full aperture, untapered.")] = 1.0
    apodisation: Annotated[Literal["none", "tukey", "hann"], Meta(description="none, tukey or hann.")] = (
        "tukey"
    )
    band_mhz: Annotated[
        tuple[Megahertz, Megahertz] | None,
        Meta(description="-6 dB edges of the band-pass; by default a little wider than the probe's."),
    ] = None
    time_zero_us: Annotated[
        float, Meta(ge=-50, le=50, description="How long the pulse lags its trigger.")
    ] = 0.0

    def band_for(self, probe: Probe) -> tuple[float, float]:
        """The pass band in MHz."""
        return self.band_mhz or pass_band(probe.band_mhz)


class BathFocusing(Focusing, frozen=True, kw_only=True):
    """On the rig, most of the way to a lesion is water, at 1482 m/s."""

    sound_speed_m_per_s: SoundSpeed = 1500.0


def pass_band(probe_band_mhz: tuple[float, float]) -> tuple[float, float]:
    """The default filter: a little wider than the probe."""
    return 0.75 * probe_band_mhz[0], 1.15 * probe_band_mhz[1]
