"""One program at a time on a rig. Merely opening an instrument stops it, which would ruin another's run."""

import hashlib
import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from .rig import Rig

WAIT_S = 2.0  # for a run that is just ending
# The same for every user and program, which the temporary folder is not.
FOLDER = Path(os.environ.get("PROGRAMDATA", r"C:\ProgramData") if sys.platform == "win32" else "/tmp")
_SOCKET = re.compile(r"\w+://(?P<host>[^/]+):(?P<port>\d+)")
_VISA_NETWORK = re.compile(r"TCPIP\d*::(?P<host>[^:]+)(?:::(?P<port>\d+)::SOCKET)?", re.IGNORECASE)


@contextmanager
def claim(rig: Rig) -> Iterator[None]:
    """Claim each of the rig's instruments. The claim also ends with this process, however it dies."""
    addresses = [address for role in rig.roles if (address := getattr(rig, role).get("address"))]
    by_device = {_device(address): address for address in addresses}
    with ExitStack() as stack:
        for device in sorted(by_device):  # in one order, or two programs could each get half
            stack.enter_context(_claim_device(device, by_device[device]))
        yield


def _device(address: str) -> str:
    """One name for all the ways of writing an address."""
    if network := _SOCKET.match(address) or _VISA_NETWORK.match(address):
        host = network["host"].lower()
        with suppress(OSError, UnicodeError):  # its driver will say that the host is unknown
            host = socket.gethostbyname(host)
        return f"{host}:{int(network['port'] or 0)}"
    if address.startswith("/"):  # perhaps a link, such as those in /dev/serial/by-id
        return os.path.realpath(address)
    return address.removeprefix("\\\\.\\").upper()


@contextmanager
def _claim_device(device: str, address: str) -> Iterator[None]:
    path = FOLDER / f"lesionscope-{hashlib.sha256(device.encode()).hexdigest()[:16]}.lock"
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
