"""Pictures of the window, which another thread compresses and saves."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from PyQt6.QtCore import QStandardPaths
from PyQt6.QtGui import QImage

from ...common.writing import replacing


class Snapshots:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "snapshots")
        self._saving: list[Future[Path]] = []

    def save(self, image: QImage) -> None:
        """In the user's pictures folder, named by the time."""
        folder = Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.PicturesLocation))
        name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{time.time_ns() // 10**6 % 1000:03}.png"
        self._saving.append(self._thread.submit(_write, image, folder / "LesionScope" / name))

    def finished(self) -> Iterator[Future[Path]]:
        """Each saving that has ended, once."""
        while self._saving and self._saving[0].done():
            yield self._saving.pop(0)

    def close(self) -> None:
        self._thread.shutdown()


def _write(image: QImage, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        if not image.save(str(scratch)):
            raise OSError(f"cannot write {path}")
    return path
