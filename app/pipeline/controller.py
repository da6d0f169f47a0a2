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

from ..control.controller import Controller, clock
from ..control.lock import claim
from ..control.machine import Machine
from ..control.messages import Alive, Stop
from ..control.rig import Rig
from ..imaging.records import Summary
from . import wire
from .child import announce, attach

TICK_S = 0.008


class Settings(msgspec.Struct):
    rig: Rig
    secret: str
    services: list[str]
    log: str | None


def _authentic(body: zmq.Frame, secret: str) -> wire.Request | None:
    with suppress(*wire.UNREADABLE):
        request = wire.decode(body.buffer)
        if isinstance(request, wire.Request) and hmac.compare_digest(
            request.secret.encode(), secret.encode()
        ):
            return request
    return None


def _answer(machine: Machine, request: wire.Request) -> wire.Reply | None:
    if request.content is None:
        machine.watch.operator_s = max(machine.watch.operator_s, min(request.seen_s, clock()))
        return None
    if isinstance(request.content, Summary | Alive):
        machine.report(request.content)
        return None
    try:
        machine.command(request.content, request.seen_s)
    except ValueError as error:
        return wire.Reply(request.serial, str(error), machine.status())
    return wire.Reply(request.serial, None, machine.status())


def _serve(controller: Controller, secret: str, ear: socket.socket, ending: threading.Event) -> None:
    machine, context, status_due_s = controller.machine, zmq.Context(), 0.0
    requests = wire.open_socket(context, zmq.ROUTER)
    queued = wire.stream_backlog(machine.rig.timing.rate_hz)
    stream, poller = wire.open_socket(context, zmq.PUB, queued), zmq.Poller()
    poller.register(requests, zmq.POLLIN)
    poller.register(ear, zmq.POLLIN)
    try:
        announce(wire.Addresses(wire.listen(requests), wire.listen(stream)))
        gc.freeze()
        while not ending.is_set():
            ready = dict(poller.poll(math.ceil(1000 * min(max(machine.due_s - clock(), 0), TICK_S))))
            if ear.fileno() in ready:
                ear.recv(4096)
            for sender, *_, body in wire.drain(requests) if requests in ready else ():
                if (request := _authentic(body, secret)) and (reply := _answer(machine, request)):
                    requests.send_multipart([sender, wire.encode(reply)])
            published = controller.step()
            if clock() >= status_due_s:
                status_due_s = clock() + wire.STATUS_EVERY_S
                wire.publish(stream, machine.status())
            for message in published:
                wire.publish(stream, message)
    finally:
        machine.command(Stop(), clock())
        for message in controller.step():
            wire.publish(stream, message)
        context.destroy(linger=200)


def main() -> None:
    settings, ending = attach(Settings)
    bell, ear = socket.socketpair()
    bell.setblocking(False)

    def wake() -> None:
        with suppress(BlockingIOError):
            bell.send(b"!")

    with ExitStack() as stack:
        try:
            stack.enter_context(claim(settings.rig))
            log = Path(settings.log) if settings.log else None
            controller = stack.enter_context(closing(Controller(settings.rig, settings.services, log, wake)))
        except (OSError, ValueError) as error:
            announce(str(error))
        else:
            _serve(controller, settings.secret, ear, ending)


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    main()
