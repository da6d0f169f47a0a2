"""What a real-time process needs from the operating system: priority, fine timers, and a last word."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

LOWEST_REAL_TIME_PRIORITY = 1  # on Linux, still above every ordinary program
# From the Windows SDK
HIGH_PRIORITY_CLASS = 0x80
PROCESS_POWER_THROTTLING = 4  # a PROCESS_INFORMATION_CLASS
THROTTLING_VERSION = 1
THROTTLING_EXECUTION_SPEED = 0x1
THROTTLING_IGNORE_TIMER_RESOLUTION = 0x4
CLOSING_EVENTS = (2, 5, 6)  # CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT and CTRL_SHUTDOWN_EVENT
CLOSING_S = 4.5  # Windows waits 5 s for a handler of those
CURRENT_PROCESS = ctypes.c_void_p(-1)  # the pseudo-handle that GetCurrentProcess returns

_handlers: list[Any] = []  # ctypes frees a callback that Python no longer holds


def run_promptly() -> None:
    """Let this process wake within a millisecond, even on a busy computer.

    Call it before starting any thread: on Linux, only later threads inherit the priority.
    """
    if windows := _windows_libraries():
        windows.kernel32.SetPriorityClass(CURRENT_PROCESS, HIGH_PRIORITY_CLASS)
        # By default every wait ends on a tick of 15.6 ms, which is longer than a burst's window.
        windows.winmm.timeBeginPeriod(1)
        # Windows 11 takes that back from a process that shows no window, unless it opts out.
        controlled = THROTTLING_EXECUTION_SPEED | THROTTLING_IGNORE_TIMER_RESOLUTION
        state = (ctypes.c_uint32 * 3)(THROTTLING_VERSION, controlled, 0)
        windows.kernel32.SetProcessInformation(
            CURRENT_PROCESS, PROCESS_POWER_THROTTLING, state, ctypes.sizeof(state)
        )
    elif sys.platform == "linux":
        # Niceness would not do: a desktop's scheduler weighs it only within one terminal's session.
        with suppress(PermissionError):  # docs/how-to/check-a-new-rig.md tells how to allow this
            os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(LOWEST_REAL_TIME_PRIORITY))


def interrupt_when_terminal_closes() -> None:
    """In the command itself: treat a hang-up or a request to end as Ctrl-C, which stops a rig in order."""
    for name in ("SIGHUP", "SIGTERM", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, signal.default_int_handler)


def outlive_terminal(end: Callable[[], None]) -> None:
    """In a child process: never die with the terminal, but have time to stop the instruments.

    On POSIX it ignores the terminal's signals, and ends when its parent does. Windows ends every process
    of a closing console once its handler returns, so there the handler calls `end` and then waits.
    """
    for name in ("SIGINT", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        if number := getattr(signal, name, None):
            signal.signal(number, signal.SIG_IGN)

    def on_console_event(event: int) -> bool:
        if event not in CLOSING_EVENTS:
            return False
        end()
        threading.Event().wait(CLOSING_S)  # the process exits meanwhile, when it has finished
        return True

    if windows := _windows_libraries():
        prototype = getattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE)
        _handlers.append(prototype(ctypes.c_int, ctypes.c_uint32)(on_console_event))
        windows.kernel32.SetConsoleCtrlHandler(_handlers[-1], True)


def _windows_libraries() -> Any:
    return getattr(ctypes, "windll", None)
