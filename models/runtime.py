"""Run an ONNX model that carries a card."""

from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from .card import METADATA_KEY, Card
from .threads import THREADS

onnxruntime.disable_telemetry_events()  # older Windows builds ignore ORT_DISABLE_TELEMETRY

CPU = "CPUExecutionProvider"


def find_provider(name: str) -> str:
    """An installed execution provider, by its name in any case, with or without "ExecutionProvider"."""
    installed = onnxruntime.get_available_providers()
    for each in installed:
        if name.lower() in (each.lower(), each.lower().removesuffix("executionprovider")):
            return each
    raise ValueError(f"ONNX Runtime has no provider {name} here, only {', '.join(installed)}")


class Network:
    """One input of shape (1, channel, z, x); one output, the lesion probability, of shape (1, z, x)."""

    def __init__(self, path: Path, threads: int | None = None, provider: str | None = None) -> None:
        self.provider = find_provider(provider or CPU)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or THREADS
        # Spinning idle threads would starve the beamformer.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        if self.provider != CPU:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        # Given bytes, not a path, the model cannot pull in other files as external data.
        content = path.read_bytes()
        try:
            self.session = onnxruntime.InferenceSession(content, options, [self.provider], enable_fallback=0)
        except Exception as error:  # the runtime's exceptions share no narrower base
            cause = (
                "is not a readable ONNX model" if self.provider == CPU else f"cannot run on {self.provider}"
            )
            raise ValueError(f"{path} {cause}: {error}") from error
        if self.provider not in self.session.get_providers():
            raise ValueError(f"{self.provider} did not start: are its driver and libraries installed?")
        text = self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if text is None:
            raise ValueError(f"{path} has no LesionScope model card, so what it expects is unknown")
        try:
            self.card = msgspec.json.decode(text, type=Card)
        except msgspec.DecodeError as error:
            raise ValueError(f"{path} has a model card that this release cannot read: {error}") from error
        self._input = self.session.get_inputs()[0].name

    @property
    def channels(self) -> int:
        return self.session.get_inputs()[0].shape[1]

    def __call__(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """(channel, z, x) features to a (z, x) probability."""
        try:
            return np.asarray(self.session.run(None, {self._input: features[None]})[0])[0]
        except Exception as error:
            raise ValueError(f"the model {self.card.name} does not run as its card says: {error}") from error
