"""What passes between the processes, and how the processor catches up."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from msgspec.structs import replace
from support.instruments import wait_until
from support.network import FakeController
from support.recordings import TINY, made_up_shot, status_at

from lesionscope.app.imaging.records import LesionMap, Summary, Views
from lesionscope.app.pipeline import processor, wire
from lesionscope.app.pipeline.client import Client
from lesionscope.app.recording import packing
from lesionscope.app.recording.rows import MapTranscriber

SUMMARY = Summary(shot=1, time_s=0, received_s=0, oldest_s=0, stage_mm=0)


def sent_frames(message, topic):
    """The message as a subscriber to this topic gets it."""
    with (
        zmq.Context() as context,
        wire.open_socket(context, zmq.XPUB) as publisher,
        wire.subscribe(context, wire.listen(publisher)) as subscriber,
    ):
        subscriber.subscribe(topic)
        publisher.recv()
        wire.publish(publisher, message)
        return subscriber.recv_multipart(copy=False)


@pytest.mark.parametrize("topic", ["LesionMap", wire.STORED_MAP])
def test_a_maps_pixels_travel_beside_its_body_and_arrive_whole(topic):
    images = np.random.default_rng(0).random((2, 90, 70), np.float32)
    made = LesionMap(summary=SUMMARY, images=images, probability=images[1].T, surface_mm=images[0, 0])
    frames = sent_frames(made, topic)
    heard = wire.unpack(frames)
    assert len(frames[-1]) < 1000
    np.testing.assert_array_equal(heard.probability, made.probability)
    np.testing.assert_array_equal(heard.surface_mm, made.surface_mm)
    np.testing.assert_array_equal(heard.images, images if topic == "LesionMap" else None)
    assert heard.probability.flags.aligned and not heard.probability.flags.writeable
    with pytest.raises(wire.UNREADABLE, match="missing"):
        wire.decode(frames[-1].buffer)


@pytest.mark.parametrize(
    ("times_s", "mapped"), [((0, 0.01), [0, 1]), ((0, 0.05), [1]), ((0, 0.005, 0.01), [2])]
)
def test_maps_are_skipped_only_when_the_processor_is_well_behind(monkeypatch, times_s, mapped):
    added, reported = [], []
    stand_in = SimpleNamespace(add=added.append, map=lambda: SimpleNamespace(summary=added[-1].number))
    monkeypatch.setattr(processor, "_prepare", lambda *_: (stand_in, SimpleNamespace(setup=TINY)))
    shots = [replace(made_up_shot(n), time_s=time_s, problem=None) for n, time_s in enumerate(times_s)]
    feed = SimpleNamespace(
        receive=lambda _: [status_at(0, TINY), *shots], report=reported.append, publish=lambda _: None
    )
    processor.serve(feed, None, ended=lambda: bool(added))
    assert (len(added), reported) == (len(shots), mapped)


@pytest.mark.parametrize("wants_images", [True, False])
def test_a_client_may_do_without_the_images(wants_images):
    pixels = np.ones((2, 3, 4), np.float32)

    def step():
        controller.step()
        wire.publish(controller.maps, LesionMap(summary=SUMMARY, images=pixels, probability=pixels[0]))
        client.poll()
        return client.map

    with closing(FakeController()) as controller, closing(Client(controller.addresses)) as client:
        client.wants_images = wants_images
        heard = wait_until(step)
    assert heard.probability.shape == (3, 4) and (heard.images is not None) == wants_images


def test_each_map_is_stored_with_its_own_views_though_several_share_them():
    transcriber, rises_c, stored_c = MapTranscriber(), [1.0, 1.0, np.nan, np.nan, 2.0], []
    for rise_c in rises_c:
        views = Views(grid=TINY.grid, blind=np.zeros((1, 1), bool), temperature_rise_c=np.float32([[rise_c]]))
        (row,) = (
            row for row in transcriber.rows(LesionMap(summary=SUMMARY, views=views)) if row.table == "views"
        )
        stored_c.append(packing.unpack_view(row.values[3], 0.1, (1, 1)).item())
    np.testing.assert_allclose(stored_c, rises_c)
