"""Watch a run on another computer."""

import math
import time

from ...control.messages import Event, Status
from ...imaging.records import LesionMap
from ..client import Follower
from ..figures import Figures
from ..headless import say
from .keys import Keys
from .link import NO_ANSWER, Link
from .messages import NextMap

PATIENCE_S = 10.0


class Viewer(Follower):
    """It finds its run again after a break, but never takes another run for it."""

    def __init__(self, address: tuple[str, int], keys: Keys) -> None:
        super().__init__()
        self._address, self._keys = address, keys
        self.link = Link(address, keys)

    def wait(self, patience_s: float = PATIENCE_S) -> None:
        """Until the run has said what it images, and so whether it is simulated."""
        give_up_s = time.perf_counter() + patience_s
        while not self.status.setup:
            self.poll(0.05)
            if self.link.objection or (self.lost and time.perf_counter() > give_up_s):
                raise OSError(
                    "cannot view {}:{}: ".format(*self._address) + (self.link.objection or NO_ANSWER)
                )

    def poll(self, timeout_s: float = 0.0) -> list[Event | LesionMap]:
        if self.link.broken:
            self.link.close()
            self.link = Link(self._address, self._keys, self.link.run)
        news = []
        for message in self.link.receive(timeout_s):
            if isinstance(message, Status):
                self._take(message)
                continue
            if isinstance(message, LesionMap):
                self._take_map(message)
                self.link.send(NextMap())
            news.append(message)
        return news

    def close(self) -> None:
        self.link.close()


def watch(viewer: Viewer, seconds: float | None) -> Figures:
    """With no window: print the run's events, for `seconds` of shots or until it has long been silent."""
    figures, heard_s = Figures(), time.perf_counter()
    while figures.elapsed_s < (seconds or math.inf):
        for news in viewer.poll(0.02):
            if isinstance(news, LesionMap):
                figures.add(news.summary, viewer.now_s())
            elif news.text:
                say(news.text)
        if not viewer.lost:
            heard_s = time.perf_counter()
        elif time.perf_counter() - heard_s > PATIENCE_S:
            say("The run has ended, or the link is lost")
            break
    return figures
