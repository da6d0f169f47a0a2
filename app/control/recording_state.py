"""Whether the run is being recorded, and where. The recorder follows the events that are logged here."""

from msgspec import Struct

from .messages import BlockStatus, EventKind, Log


class FirstRecording(Struct, frozen=True):
    """The recording with which a run is started."""

    folder: str
    only_when_armed: bool = False  # it begins at the first arming


class RecordingState:
    """Does no I/O."""

    def __init__(self, log: Log, first: FirstRecording | None) -> None:
        self._log = log
        self.folder = first.folder if first else None
        self._waits = bool(first and first.only_when_armed)
        self._was_stopped = False

    @property
    def is_on(self) -> bool:
        return bool(self.folder) and not self._waits

    def armed(self) -> None:
        self._waits = False
        if self._was_stopped and not self.folder:
            self._log(EventKind.WARNING, "Warning: the recording was stopped, so this plan is not recorded")

    def begin(self, folder: str, block: BlockStatus) -> None:
        """Finish any recording that is under way, and begin another."""
        self.end()
        self.folder = folder
        label = {"sample": block.sample, "operator": block.operator, "notes": block.notes}
        self._log(EventKind.RECORDING_BEGAN, f"Recording in {folder}", folder=folder, label=label)

    def end(self) -> None:
        if self.folder:
            text = f"The recording in {self.folder} is finished" if self.is_on else ""
            self._was_stopped = True
            self._log(EventKind.RECORDING_ENDED, text, folder=self.folder)
        self.folder = None
        self._waits = False
