"""What crosses the network besides the run's own messages. No command is among those that it can carry."""

import msgspec

from ...control.messages import Alive, Event, Message, Status
from ...imaging.records import LesionMap, Setup, Shot, Summary
from .. import wire
from .keys import Keys

SILENCE_S = 3.0  # then either end gives the connection up; output has stopped long before
TOKEN_BYTES = 16  # the start of a routing id, which the connections of one peer share


class GatewaySettings(msgspec.Struct, frozen=True):
    address: tuple[str, int]
    keys: Keys
    remote_processor: bool


class Hello(Message, frozen=True):
    """Repeated for as long as the peer wants the stream."""

    release: str
    run: str | None  # the only one that will do


class Welcome(Message, frozen=True):
    run: str
    refusal: str | None = None


class NextMap(Message, frozen=True):
    """A viewer has only one map on its way, so a slow one falls no further behind."""


class Model(Message, frozen=True):
    """The file that a setup names. It goes ahead of the first status with that setup."""

    setup: Setup
    content: bytes = b""
    problem: str | None = None


decode_from = {
    "viewer": wire.decoder(Hello | NextMap),
    "processor": wire.decoder(Hello | Summary | Alive | LesionMap),
    "gateway": wire.decoder(Welcome | Model | Status | Event | Shot | LesionMap),
}
