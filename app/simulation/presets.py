"""What the simulator adds to each preset of a rig file: a plan to show, and the limits that it needs."""

from dataclasses import dataclass

from ..control.plan import Plan, Sonication
from ..control.rig import Limits


@dataclass(frozen=True)
class Demonstration:
    """Three lesions in a row, at a power that suits the preset's HIFU transducer."""

    spacing_mm: float  # a whole number of pitches, so that the first reference serves all three
    power_w: float
    time_s: float  # of each
    limits: Limits

    @property
    def plan(self) -> Plan:
        sonications = tuple(
            Sonication(x_mm=x_mm, power_w=self.power_w, max_time_s=self.time_s)
            for x_mm in (-self.spacing_mm, 0.0, self.spacing_mm)
        )
        return Plan(sonication=sonications)


DEMONSTRATIONS = {
    # Wu et al. give the spacing, but no power or duration. It is 5 mm, to the nearest pitch.
    "paper": Demonstration(spacing_mm=5.066, power_w=6.0, time_s=12.0, limits=Limits(max_drive_vpp=0.6)),
    # Tissue absorbs a fifth as much at 1.1 MHz as at 5, and the focus is wider.
    "l11-5v": Demonstration(
        spacing_mm=6.0, power_w=22.0, time_s=10.0, limits=Limits(max_drive_vpp=1.2, max_unseen_energy_j=150.0)
    ),
    "l22-14v": Demonstration(spacing_mm=3.0, power_w=5.0, time_s=8.0, limits=Limits(max_drive_vpp=0.6)),
}
