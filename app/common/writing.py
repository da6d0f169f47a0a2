"""Write files whole or not at all, and never over a user's file unless they ask."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

SCRATCH_PREFIX = r"\.\d+\."  # a scratch file is hidden, and named for its process and its output


def check_output(path: Path, *, overwrite: bool) -> None:
    """Raise unless a command may write this file. Call it before the long work, not after it."""
    _check_folder(path)
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder, so name a file")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} exists: choose another name, or pass --overwrite")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that becomes `path` if the block succeeds."""
    _check_folder(path)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_set(folder: Path, names: str, *, overwrite: bool) -> Iterator[Callable[[Path], Path]]:
    """Write files that belong together, so that all appear or none. Yields a function that gives a
    scratch path for each output.

    `names` is a regular expression for every name that the set may have in `folder`. Such files from an
    earlier run are refused without `overwrite`. With it they go, even those that are not written again.
    """
    earlier = _matching(folder, names)
    for path in earlier:
        check_output(path, overwrite=overwrite)
    remove_leftovers(folder, names)
    written: set[Path] = set()
    with ExitStack() as stack:

        def scratch_for(path: Path) -> Path:
            check_output(path, overwrite=overwrite)
            written.add(path)
            return stack.enter_context(replacing(path))

        yield scratch_for
    for path in set(earlier) - written:
        path.unlink()


def remove_leftovers(folder: Path, names: str) -> None:
    """Delete the scratch files that a killed command left for outputs whose names match `names`."""
    for path in _matching(folder, f"{SCRATCH_PREFIX}(?:{names})"):
        path.unlink(missing_ok=True)


def _matching(folder: Path, names: str) -> list[Path]:
    return sorted(path for path in folder.glob("*") if re.fullmatch(names, path.name))


def _check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {path.parent} does not exist")
