"""Ask the operator, on the terminal, to set a tuner or stage by hand."""

import os
import sys
import threading

from ...drivers.roles import OperatorTask


class TerminalPrompt:
    """It never blocks, since the controller must go on hearing from its operator."""

    def __init__(self) -> None:
        self._asked: OperatorTask | None = None
        self._entered = threading.Event()
        self._reader: threading.Thread | None = None

    def is_done(self, task: OperatorTask) -> bool:
        """Ask for a task, once, and return whether Enter has been pressed since."""
        if task != self._asked:
            self._ask(task)
        if not self._entered.is_set():
            return False
        self._asked = None
        return True

    def _ask(self, task: OperatorTask) -> None:
        if not (sys.stdin and sys.stdin.isatty()):  # a pipe's newlines are nobody's word
            raise OSError(f'"{task}" needs an operator to confirm it: use the window, or a terminal')
        self._asked = task
        self._entered.clear()
        if not (self._reader and self._reader.is_alive()):
            self._reader = threading.Thread(target=self._read_line, daemon=True)
            self._reader.start()
        print(f"{task}, then press Enter.", file=sys.stderr, flush=True)

    def _read_line(self) -> None:
        if os.read(sys.stdin.fileno(), 4096):  # `input` would hold a lock that the interpreter needs to exit
            self._entered.set()
