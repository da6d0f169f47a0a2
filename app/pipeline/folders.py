"""Name the folders of recordings."""

import itertools
import re
import time
from pathlib import Path

from ..recording.writer import check_destination

MOST_SAMPLE_CHARACTERS = 40


class RecordingFolders:
    """Gives each of a run's later recordings a folder of its own."""

    def __init__(self) -> None:
        self._used: list[Path] = []  # the recorder may not have made the newest yet

    def note(self, folder: str) -> None:
        """The controller has taken this one."""
        if (path := Path(folder).resolve()) not in self._used:
            self._used.append(path)

    def choose(self, asked: str | None, sample: str) -> str:
        """The folder that was asked for, or one beside the last. It raises an OSError if that is unfit."""
        folder = Path(asked).resolve() if asked else self._fresh(sample)
        check_destination(folder)
        if folder in self._used:
            raise FileExistsError(f"{folder} has been used by this run already: name another")
        return str(folder)

    def _fresh(self, sample: str) -> Path:
        parent = self._used[-1].parent if self._used else Path.cwd()
        words = re.findall(r"\w+", sample[:MOST_SAMPLE_CHARACTERS])
        name = "-".join(["lesionscope", time.strftime("%Y%m%d-%H%M%S"), *words])
        folders = (parent / (f"{name}-{count}" if count > 1 else name) for count in itertools.count(1))
        return next(each for each in folders if each not in self._used and not each.exists())
