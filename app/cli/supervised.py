"""Run a command for a window. It is interrupted, as by Ctrl-C, when the window says so or dies."""

import _thread
import io
import signal
import sys
import threading
import time
from typing import NoReturn

import msgspec
from tqdm import tqdm

from ..common.jobs import INTERRUPTED, STOP, Failed, Job, JobProgress, Report, Said
from ..pipeline.child import attach
from .main import Parser, build_parser

SILENCE_S = 1.0
_PIPE = sys.stdout


def _send(report: Report) -> None:
    _PIPE.buffer.write(msgspec.json.encode(report) + b"\n")
    _PIPE.buffer.flush()


class _Lines(io.TextIOBase):
    """Stands in for a terminal, so that progress is shown, and sends each printed line to the window."""

    def __init__(self) -> None:
        self._unfinished = ""

    def isatty(self) -> bool:
        return True

    def write(self, text: str, /) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            if line.strip():
                _send(Said(_sendable(line.strip("\r"))))
        return len(text)


def _sendable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _send_progress(bar: tqdm, msg: str | None = None, pos: int | None = None) -> bool:
    """Takes the place of `tqdm.display`, which is given a `msg` only to wipe a bar."""
    if msg is None:
        rate = bar.format_dict["rate"]
        remaining_s = float((bar.total - bar.n) / rate) if bar.total and rate else None
        total = float(bar.total) if bar.total else None
        _send(JobProgress(bar.desc or "Working", float(bar.n), total, remaining_s))
    return False


def _refuse(_parser: Parser, message: str) -> NoReturn:
    raise ValueError(message)


def _run(arguments: list[str]) -> int:
    sys.stdout = sys.stderr = _Lines()
    tqdm.display = _send_progress  # pyright: ignore[reportAttributeAccessIssue]
    Parser.error = _refuse  # pyright: ignore[reportAttributeAccessIssue]
    try:
        args = build_parser().parse_args(arguments)
        return args.run(args) or 0
    except (ValueError, OSError, ImportError) as error:
        _send(Failed(_sendable(" ".join(str(error).split()))))
        return 1


def supervise() -> int:
    """Read a job from standard input and run it. Returns the exit status."""
    heard_s = time.perf_counter()
    stopped = threading.Event()

    def hear(line: bytes) -> None:
        nonlocal heard_s
        heard_s = time.perf_counter()
        if line == STOP:
            stopped.set()

    def watch() -> None:
        silent = False
        while not (silent or stopped.wait(0.05) or ending.is_set()):
            silent = job.watched and time.perf_counter() - heard_s > SILENCE_S
        _thread.interrupt_main()  # first, as a window that hangs may not be reading
        if silent:
            _send(Said("The window is not responding"))

    job, ending = attach(Job, hear)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=watch, daemon=True).start()
        return _run(job.arguments)
    except KeyboardInterrupt:
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(supervise())
