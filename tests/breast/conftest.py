"""Most of these tests show the shipped network the same few pictures, so it is loaded and asked once."""

import functools

import pytest

from lesionscope.models.breast import network
from lesionscope.models.runtime import Network


class RememberingNetwork(Network):
    def __init__(self, path):
        super().__init__(path)
        self._answers = {}

    def __call__(self, features):
        key = features.tobytes()
        if key not in self._answers:
            self._answers[key] = super().__call__(features)
        return self._answers[key].copy()


@pytest.fixture(scope="session")
def shipped_network():
    return functools.cache(lambda: RememberingNetwork(network.SHIPPED))


@pytest.fixture(scope="module", autouse=True)
def one_shipped_network(shipped_network):
    def load(path):
        return shipped_network() if path == network.SHIPPED else Network(path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "Network", load)
        yield
