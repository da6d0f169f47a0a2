"""Child processes that cannot outlive their parent.

A child reads its settings as one line of JSON from its standard input, and ends when that pipe closes,
which happens however the parent dies.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..common.system import outlive_terminal

GRACE_S = 2.0
# Idle BLAS threads would spin. Unless told to keep freed memory, glibc faults each map's pages in afresh.
ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
Kind = TypeVar("Kind")


class Child:
    """A process that runs one module. Once it is closed, it has `grace_s` in which to end."""

    def __init__(self, module: str, grace_s: float = GRACE_S) -> None:
        self.name = module.rpartition(".")[2]
        self._module = module
        self._grace_s = grace_s
        self._settings: Any = None
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", self._module],  # -P keeps the working folder's own modules out
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ENVIRONMENT,
        )
        assert self._process.stdin and self._process.stdout
        self._input = self._process.stdin
        self._output = self._process.stdout
        self.pid = self._process.pid

    def restart(self) -> None:
        self.close()
        self._start()
        self.tell(self._settings)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def tell(self, message: Any) -> None:
        """Send the child a line of JSON. The first is its settings, which a restart sends again."""
        if self._settings is None:
            self._settings = message
        self._input.write(msgspec.json.encode(message) + b"\n")
        self._input.flush()

    def answer(self, kind: type[Kind]) -> Kind:
        """What the child passed to `announce`."""
        if not (line := self._output.readline()):
            raise ChildProcessError(f"the {self.name} ended before it was ready")
        if isinstance(answer := msgspec.json.decode(line), str):
            raise ChildProcessError(answer)
        return msgspec.convert(answer, kind)

    def close(self) -> None:
        with suppress(OSError):
            self._input.close()
        try:
            self._process.wait(self._grace_s)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._output.close()


def announce(answer: Any) -> None:
    """Tell the parent that this child is ready or, with a string, why it cannot be."""
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), msgspec.json.encode(answer) + b"\n")


def attach(
    kind: type[Kind], on_line: Callable[[bytes], None] | None = None, grace_s: float = GRACE_S
) -> tuple[Kind, threading.Event]:
    """In a child: its settings, and an event that is set when it must end."""
    ending = threading.Event()
    outlive_terminal(ending.set)  # Ctrl-C and a hang-up are the parent's, which stops things in order
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    pipe = os.fdopen(os.dup(sys.stdin.fileno()), "rb")  # the interpreter cannot exit while its own is read
    with Path(os.devnull).open("rb") as nothing:  # on Windows, importing SciPy hangs while stdin is read
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    if not (first := pipe.readline()):
        sys.exit()

    def follow_parent() -> None:
        try:
            for line in pipe:
                if on_line:
                    on_line(line)
        finally:
            ending.set()
            time.sleep(grace_s)
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    return msgspec.json.decode(first, type=kind), ending
