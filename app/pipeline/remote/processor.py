"""The processor's loop, fed by a gateway on another computer."""

import gc
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...control.messages import Alive
from ...imaging.records import LesionMap, Setup, Summary
from ..headless import say
from ..processor import serve
from .keys import Keys
from .link import NO_ANSWER, Link
from .messages import Model


class RemoteFeed:
    maps_address = None  # the gateway gives its own

    def __init__(self, address: tuple[str, int], keys: Keys, folder: Path) -> None:
        self._address, self._keys, self._folder, self._said = address, keys, folder, ""

    def serve_once(self, provider: str | None) -> None:
        """Until the link breaks. The next begins with empty averages."""
        with closing(Link(self._address, self._keys)) as self._link:
            self._maps = self._link.connect(b"maps", 2)  # of its own, so that no summary waits behind pixels
            self._model: Model | None = None
            serve(self, provider, lambda: self._link.broken)
        gc.unfreeze()

    def receive(self, timeout_s: float) -> list[Any]:
        messages, link = self._link.receive(timeout_s), self._link
        self._model = next((each for each in reversed(messages) if isinstance(each, Model)), self._model)
        if link.broken or link.objection:
            why = link.objection or ("the run has ended, or the link is lost" if link.admitted else NO_ANSWER)
            self._say("Waiting for {}:{}: ".format(*self._address) + why)
        return messages

    def report(self, content: Summary | Alive) -> None:
        self._link.send(content)
        if isinstance(content, Alive) and self._link.admitted:
            model = f"{content.card.name} on {content.provider}" if content.card else "no model"
            self._say(f"Failed: {content.problem}" if content.problem else f"Processing, with {model}")

    def publish(self, lesion_map: LesionMap) -> None:
        self._link.send(lesion_map, self._maps)

    def model(self, setup: Setup) -> Path:
        if not self._model or self._model.setup != setup:
            raise ValueError("the model did not arrive")
        if self._model.problem:
            raise ValueError(self._model.problem)
        (path := self._folder / "model.onnx").write_bytes(self._model.content)
        return path

    def _say(self, text: str) -> None:
        if text != self._said:
            self._said = text
            say(text)


def serve_runs(address: tuple[str, int], keys: Keys, provider: str | None) -> None:
    """One run after another, until interrupted."""
    with TemporaryDirectory(prefix="lesionscope-") as folder:
        feed = RemoteFeed(address, keys, Path(folder))
        while True:
            feed.serve_once(provider)
