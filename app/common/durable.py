"""Write what a person has made by hand, so that not even a power cut loses it."""

import os
from pathlib import Path

from .writing import replacing


def write_durably(path: Path, content: bytes) -> None:
    """After a crash or a power cut, `path` holds the old content or the new."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
