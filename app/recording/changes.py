"""What may differ from the run when its shots are processed again."""

import hashlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...models.card import Card
from ...models.catalogue import find_model
from ..common.settings import checked
from ..imaging.beamforming.focusing import Focusing
from ..imaging.records import Setup
from .reader import RecordedPeriod, Recording


class Changes(msgspec.Struct, frozen=True):
    """None keeps what was recorded."""

    model: str | None = None
    sound_speed_m_per_s: float | None = None

    def within(self, recording: Recording, period: RecordedPeriod) -> "Changes":
        """Those that apply to one period. A study's acquisition between sonications gets no model.

        Its wavelengths need not suit one, and it has no reference from which to measure a lesion.
        """
        if period.setup.model or not self.model:
            return self
        sonicated = recording.sonicated_setups()
        return replace(self, model=None) if sonicated and period.setup not in sonicated else self

    def applied_to(self, period: RecordedPeriod) -> Setup:
        """The period's setup with these changes. Raises if its own model is to be used, and was altered."""
        setup = period.setup
        if self.model:
            setup = replace(setup, model=str(find_model(self.model, setup.wavelengths_nm)))
        elif (
            setup.model and hashlib.sha256(Path(setup.model).read_bytes()).hexdigest() != period.model_sha256
        ):
            raise ValueError(f"{setup.model} is no longer the model that the run used")
        if self.sound_speed_m_per_s is not None:
            table = msgspec.structs.asdict(setup.focusing) | {"sound_speed_m_per_s": self.sound_speed_m_per_s}
            setup = replace(setup, focusing=checked(table, Focusing, "cannot reprocess"))
        return setup

    def checked(self, period: RecordedPeriod) -> tuple[Setup, Card | None]:
        """The setup and its model's card. Raises if the model does not suit the data."""
        from ..imaging.processor import load_model  # which loads the model's runtime

        setup = self.applied_to(period)
        segmenter = load_model(setup, threads=1)
        return setup, segmenter.card if segmenter else None
