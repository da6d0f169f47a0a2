"""The real-time tests are told from the others by what they use."""

import pytest
from support import instruments


@pytest.fixture
def waited():
    return instruments.wait_until(lambda: True)


def is_marked(request):
    return bool(request.node.get_closest_marker("realtime"))


def test_one_that_waits_through_a_fixture_and_a_helper_is_marked(request, waited):
    assert is_marked(request)


def test_one_that_uses_another_helper_of_that_module_is_not(request):
    instruments.FakeWorld()
    assert not is_marked(request)
