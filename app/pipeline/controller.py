"""The controller's process: requests in; shots, events and status out."""

import gc
import hmac
import math
import socket
import sys
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
import zmq

from ..common.system import run_promptly
from ..control.controller import Controller, clock
from ..control.lock import claim
from ..control.machine import Machine
from ..control.messages import Alive, Stop
from ..control.recording_state import FirstRecording
from ..control.rig import Rig
from ..imaging.records import Summary
from . import wire
from .child import announce, attach

TICK_S = 0.008  # the longest that the loop sleeps


class Settings(msgspec.Struct):
    rig: Rig
    secret: str
    services: list[str]
    log: str | None
    recording: FirstRecording | None = None


def _authentic(body: zmq.Frame, secret: str) -> wire.Request | None:
    """The request in a message, unless it is unreadable or lacks the run's secret."""
    try:
        request = wire.decode(body.buffer)
    except wire.UNREADABLE:
        return None
    if not isinstance(request, wire.Request):
        return None
    return request if hmac.compare_digest(request.secret.encode(), secret.encode()) else None


def _answer(machine: Machine, request: wire.Request) -> wire.Reply | None:
    """Pass a request to the machine. Only a command gets a reply."""
    if request.content is None:  # the operator's heartbeat
        monitor = machine.monitor
        monitor.operator_s = max(monitor.operator_s, min(request.seen_s, clock()))
        return None
    if isinstance(request.content, Summary | Alive):
        machine.report(request.content)
        return None
    try:
        machine.command(request.content, request.seen_s)
    except ValueError as error:
        return wire.Reply(request.serial, str(error), machine.status())
    return wire.Reply(request.serial, None, machine.status())


class _Wakeup:
    """Lets a worker's thread end the main loop's wait, which can only be for sockets."""

    def __init__(self) -> None:
        self._sender, self.receiver = socket.socketpair()
        self._sender.setblocking(False)

    def wake(self) -> None:
        with suppress(BlockingIOError):  # it is full, so the loop is about to wake anyway
            self._sender.send(b"!")

    def clear(self) -> None:
        self.receiver.recv(4096)


def _answer_requests(requests: zmq.Socket, machine: Machine, secret: str) -> None:
    for sender, *_, body in wire.drain(requests):
        request = _authentic(body, secret)
        reply = request and _answer(machine, request)
        if reply:
            requests.send_multipart([sender, wire.encode(reply)])


def _serve(controller: Controller, secret: str, wakeup: _Wakeup, ending: threading.Event) -> None:
    """The main loop. However it ends, everything is stopped."""
    machine = controller.machine
    timing = machine.rig.timing
    context = zmq.Context()
    requests = wire.open_socket(context, zmq.ROUTER)
    stream = wire.open_socket(context, zmq.PUB, wire.stream_backlog(timing.rate_hz, timing.bursts_per_gap))
    poller = zmq.Poller()
    poller.register(requests, zmq.POLLIN)
    poller.register(wakeup.receiver, zmq.POLLIN)
    status_due_s = 0.0
    try:
        announce(wire.Addresses(wire.listen(requests), wire.listen(stream)))
        gc.freeze()
        while not ending.is_set():
            wait_s = min(max(machine.due_s - clock(), 0), TICK_S)
            ready = dict(poller.poll(math.ceil(1000 * wait_s)))
            if wakeup.receiver.fileno() in ready:
                wakeup.clear()
            if requests in ready:
                _answer_requests(requests, machine, secret)
            news = controller.step()
            if clock() >= status_due_s:
                status_due_s = clock() + wire.STATUS_EVERY_S
                wire.publish(stream, machine.status())
            for message in news:
                wire.publish(stream, message)
    finally:
        machine.command(Stop("the program ended"), clock())
        for message in controller.step():
            wire.publish(stream, message)
        context.destroy(linger=200)


def main() -> None:
    run_promptly()
    settings, ending = attach(Settings)
    wakeup = _Wakeup()
    log = Path(settings.log) if settings.log else None
    with ExitStack() as stack:
        try:
            stack.enter_context(claim(settings.rig))
            controller = Controller(settings.rig, settings.services, log, wakeup.wake, settings.recording)
        except (OSError, ValueError) as error:
            announce(str(error))
            return
        with closing(controller):
            _serve(controller, settings.secret, wakeup, ending)


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    main()
