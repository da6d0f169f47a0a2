"""The processor's process: it feeds shots to a `Processor` and publishes the maps."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import msgspec
import zmq

from ...models.catalogue import find_model
from ...models.segmenter import Segmenter
from ...models.threads import THREADS
from ..control.messages import Alive, Status
from ..imaging.processor import Handover, Processor
from ..imaging.records import LesionMap, Setup, Shot, Summary
from . import wire
from .child import attach
from .service import Connection, ProcessorSettings, Service

QUEUED_S = 0.2  # of maps, for each subscriber
SLIGHT_DELAY_S = 0.015


class Feed(Protocol):
    """The way to a controller, on this computer or another."""

    @property
    def maps_address(self) -> str | None: ...
    def receive(self, timeout_s: float) -> list[Any]: ...
    def report(self, content: Summary | Alive) -> None: ...
    def publish(self, lesion_map: LesionMap) -> None: ...
    def model(self, setup: Setup) -> Path: ...


class LocalFeed(Service):
    def __init__(self, context: zmq.Context, connection: Connection, rate_hz: float) -> None:
        super().__init__(context, connection, Shot)
        self._maps = wire.open_socket(context, zmq.PUB, max(wire.QUEUED_MAPS, round(QUEUED_S * rate_hz)))
        self.maps_address: str | None = None

    def receive(self, timeout_s: float) -> list[Any]:
        """After another processor's death it takes that one's address, to which subscribers reconnect."""
        messages = super().receive(timeout_s)
        for message in messages:
            if isinstance(message, Status) and not self.maps_address:
                self.maps_address = wire.listen(self._maps, message.maps_address)
        return messages

    def publish(self, lesion_map: LesionMap) -> None:
        wire.publish(self._maps, lesion_map)

    def model(self, setup: Setup) -> Path:
        return find_model(setup.model or "", setup.wavelengths_nm)


def _prepare(feed: Feed, setup: Setup, provider: str | None) -> tuple[Processor | None, Alive]:
    """A warm processor, and what to tell the controller of it."""
    alive, grid = Alive(name="processor", seen_s=0, setup=setup, maps_address=feed.maps_address), setup.grid
    try:
        segmenter = None
        if setup.model:  # the file that it names may be on another computer
            segmenter = Segmenter(
                feed.model(setup), setup.wavelengths_nm, grid.shape, grid.pixel_mm, THREADS, provider
            )
        processor = Processor(setup, segmenter=segmenter)
        processor.warm_up()
    except (OSError, ValueError) as error:
        return None, msgspec.structs.replace(alive, problem=str(error))
    if model := processor.segmenter:
        alive = msgspec.structs.replace(
            alive, card=model.card, provider=model.provider, warning=model.pace_warning(setup.rate_hz)
        )
    return processor, alive


def _send_map(feed: Feed, processor: Processor) -> None:
    lesion_map = processor.map()
    feed.report(lesion_map.summary)
    feed.publish(lesion_map)


def _can_map_each(shots: list[Shot]) -> bool:
    """Whether so little is waiting that no map need be skipped, as after one that was slow to make."""
    return len(shots) <= 2 and shots[-1].time_s - shots[0].time_s < SLIGHT_DELAY_S


def serve(feed: Feed, provider: str | None, ended: Callable[[], bool]) -> None:
    """Every shot is averaged. When several are waiting, a map is made only of the newest."""
    processor = alive = None
    handover = Handover()
    while not ended():
        status = None
        alive_before = alive
        messages = feed.receive(0.1)
        shots = [message for message in messages if isinstance(message, Shot)]
        for message in messages:
            if isinstance(message, Status):
                status = message
                if status.setup and status.setup != (alive and alive.setup):
                    processor, alive = _prepare(feed, status.setup, provider)
                    if processor:
                        handover.to(processor)
                    gc.freeze()
            elif processor and isinstance(message, Shot):
                processor.add(message)
                # A withheld map costs nothing, so none is skipped.
                if message.problem or message is shots[-1] or _can_map_each(shots):
                    _send_map(feed, processor)
        # A status from before compiling would look like a backlog.
        if status and alive and alive is alive_before:
            feed.report(msgspec.structs.replace(alive, seen_s=status.time_s))


if __name__ == "__main__":
    settings, ending = attach(ProcessorSettings)
    context = zmq.Context()
    try:
        serve(LocalFeed(context, settings.connection, settings.rate_hz), settings.provider, ending.is_set)
    finally:
        context.destroy()
