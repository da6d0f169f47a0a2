"""Shots on their way out to the processor, and the maps that come back."""

from msgspec.structs import replace

from ..imaging.records import Summary
from .block import Block
from .health_monitor import HealthMonitor
from .imaging_period import ImagingPeriod
from .outbox import Outbox
from .references import References


class ShotStream:
    """Keeps a late map of an earlier block or period of imaging from passing for a present one."""

    def __init__(self, monitor: HealthMonitor, references: References, outbox: Outbox) -> None:
        self._monitor = monitor
        self._references = references
        self._outbox = outbox
        self._last_shot = -1  # the number of the newest that was sent out
        self._stale_shot = -1  # maps up to this one are of the past

    def release_shots(self, imaging: ImagingPeriod, block: Block, heating: bool) -> None:
        """Send out those whose tags are settled."""
        for shot in imaging.release_shots(self._references.gathering, heating):
            self._outbox.items.append(replace(shot, block=block.status.number))
            self._last_shot = shot.number

    def add_summary(self, summary: Summary, block: Block) -> None:
        if summary.shot > self._stale_shot:
            self._monitor.add_summary(summary)
            self._references.add_summary(summary, block.burnt)

    def forget_maps(self) -> None:
        """Those that have come, and those of every shot that has been sent out."""
        self._stale_shot = self._last_shot
        self._references.cancel()
        self._monitor.forget_maps()
