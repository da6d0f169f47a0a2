"""One program at a time on a rig. Merely opening an instrument stops it, which would ruin another's run."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from .rig import Rig

WAIT_S = 2.0  # for a run that is just ending


@contextmanager
def claim(rig: Rig) -> Iterator[None]:
    """The claim also ends with this process, however it dies."""
    address = rig.scanner["address"]
    path = Path(
        tempfile.gettempdir(), f"lesionscope-{hashlib.sha256(address.encode()).hexdigest()[:16]}.lock"
    )
    try:
        held = filelock.FileLock(path, mode=0o666).acquire(WAIT_S)
    except filelock.Timeout:
        raise OSError(
            f"another LesionScope on this computer is using the rig at {address}: close it first"
        ) from None
    with held:
        try:
            yield
        finally:  # filelock 4 neither takes a file that was just removed, nor removes a successor's
            with suppress(OSError):  # it is another user's or, on Windows, filelock's to remove
                path.unlink()
