"""Run a command for a window. It is interrupted, as by Ctrl-C, when the window says so or dies."""

import _thread
import math
import signal
import sys
import threading
import time

from ..common.jobs import INTERRUPTED, STOP, Job
from ..pipeline.child import attach
from .main import main

SILENCE_S = 1.0


def supervise() -> int:
    heard_s, stopped = time.perf_counter(), threading.Event()

    def hear(line: bytes) -> None:
        nonlocal heard_s
        heard_s = time.perf_counter()
        if line == STOP:
            stopped.set()

    def watch() -> None:
        while not (stopped.wait(0.05) or ending.is_set()):
            if time.perf_counter() - heard_s > (SILENCE_S if job.watched else math.inf):
                print("The window is not responding", file=sys.stderr, flush=True)
                break
        _thread.interrupt_main()

    job, ending = attach(Job, hear)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=watch, daemon=True).start()
        return main(job.arguments)
    except KeyboardInterrupt:  # before the command had begun
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(supervise())
