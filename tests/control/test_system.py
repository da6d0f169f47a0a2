"""What the controller needs of the computer. Windows is played by a mock, and has not been tried."""

import ctypes
import os
import signal
import sys
import tempfile
from unittest.mock import Mock

import pytest
from support import operator

from lesionscope.app.common import system
from lesionscope.app.control import lock


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(ctypes, "windll", Mock(), raising=False)
    monkeypatch.setattr(signal, "signal", Mock())
    return ctypes.windll


def test_windows_is_asked_for_priority_and_millisecond_timers(windows):
    system.run_promptly()
    windows.winmm.timeBeginPeriod.assert_called_once_with(1)
    assert windows.kernel32.SetPriorityClass.call_args.args[1] == 0x80
    _, kind, state, size = windows.kernel32.SetProcessInformation.call_args.args
    assert (kind, list(state), size) == (4, [1, 5, 0], 12)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this scheduler")
def test_linux_is_asked_for_real_time_priority_and_may_refuse(monkeypatch):
    monkeypatch.setattr(os, "sched_setscheduler", asked := Mock(side_effect=PermissionError))
    system.run_promptly()
    asked.assert_called_once_with(0, os.SCHED_RR, os.sched_param(1))


@pytest.mark.parametrize(("event", "ends"), [(0, False), (2, True), (5, True), (6, True)])
def test_a_closing_console_or_a_log_off_ends_a_child_in_order(windows, monkeypatch, event, ends):
    monkeypatch.setattr(system, "CLOSING_S", 0)
    system.outlive_terminal(end := Mock())
    handler = windows.kernel32.SetConsoleCtrlHandler.call_args.args[0]
    assert (handler(event), end.called) == (ends, ends)


@pytest.mark.parametrize(
    ("held", "role", "address"),
    [
        ("socket://127.0.0.1:9", "scanner", "socket://localhost:9"),
        ("socket://127.0.0.1:9", "hifu", "TCPIP0::LOCALHOST::9::SOCKET"),
        ("COM97", "laser", r"\\.\com97"),
    ],
)
def test_a_claimed_instrument_is_refused_by_any_name_and_from_any_temporary_folder(
    tmp_path, monkeypatch, held, role, address
):
    monkeypatch.setattr(lock, "WAIT_S", 0)
    monkeypatch.setattr(lock, "FOLDER", tmp_path)
    with lock.claim(operator.rig(scanner={"address": held})):
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        with (
            pytest.raises(OSError, match="is using the rig"),
            lock.claim(operator.rig(**{role: {"address": address}})),
        ):
            pass
