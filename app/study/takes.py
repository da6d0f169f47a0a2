"""Numbered files that are never overwritten: STEM.take1.SUFFIX, STEM.take2.SUFFIX. The last one counts."""

import itertools
import re
from pathlib import Path

from ..common.durable import write_durably

_TAKE = re.compile(r"(?P<stem>[^.].*)\.take(?P<number>\d+)\.\w+")


def takes(folder: Path) -> dict[str, list[Path]]:
    """Each stem's takes, oldest first. An empty file is a number that was claimed just before a crash."""
    found = []
    for path in folder.glob("*.take*"):
        if (match := _TAKE.fullmatch(path.name)) and path.stat().st_size:
            found.append((int(match["number"]), match["stem"], path))
    stems: dict[str, list[Path]] = {}
    for _, stem, path in sorted(found):
        stems.setdefault(stem, []).append(path)
    return stems


def latest(folder: Path, stem: str) -> Path | None:
    return takes(folder).get(stem, [None])[-1]


def add_take(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    matches = (_TAKE.fullmatch(path.name) for path in folder.glob(f"{stem}.take*"))
    numbers = itertools.count(max((int(match["number"]) for match in matches if match), default=0) + 1)
    while True:
        path = folder / f"{stem}.take{next(numbers)}{suffix}"
        try:
            path.touch(exist_ok=False)  # claims the number against another writer
        except FileExistsError:
            continue
        write_durably(path, content)
        return path
