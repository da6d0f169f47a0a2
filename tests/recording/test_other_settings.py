"""A burnt block that is imaged under other settings for a while, as when a study is collected."""

import pytest
from msgspec.structs import replace
from support.recordings import record, status_at

from lesionscope.app.formats.readers import open_file
from lesionscope.app.formats.reports.results import results
from lesionscope.app.imaging.processor import Handover, Processor
from lesionscope.app.recording.changes import Changes
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.render import Renderer
from lesionscope.app.recording.reprocess import reprocess


def run(watched, last_block=0, **other_settings):
    """Its shots to the end of the heating, then a few with no model, then the rest as at first."""
    other = replace(watched.setup, model=None, averages=1, **other_settings)
    handover = Handover()
    with Recording(watched.folder) as recording:
        yield from recording.events()
    for setup, numbers, block in (
        (watched.setup, range(132), 0),
        (other, range(132, 172), 0),
        (watched.setup, range(172, 210), last_block),
    ):
        handover.to(processor := Processor(setup, 1))
        for number in numbers:
            shot = replace(watched.shots[number], block=block)
            processor.add(shot)
            yield from (status_at(shot.time_s - 0.01, setup), shot)
            if number % 3 == 2:
                yield processor.map()


def test_its_reference_and_its_lesion_come_back_live_and_in_replay(watched, tmp_path):
    folder = record(tmp_path / "block", run(watched))
    (undisturbed,) = watched.maps[209].summary.lesions
    with Recording(folder) as recording:
        last = recording.summary(209)
        again = Renderer(recording, Changes("live"), 1).map(last).summary
    for summary in (last, again):
        (lesion,) = summary.lesions
        assert summary.reference == 1 and lesion.depth_mm == pytest.approx(undisturbed.depth_mm, abs=0.3)
    assert reprocess(folder, Changes(), 1)["max_probability_difference"] == 0
    with open_file(folder) as source:
        assert source.reference


def test_it_is_measured_again_by_a_model_that_does_not_know_the_studys_wavelengths(watched, tmp_path):
    folder = record(tmp_path / "block", run(watched, wavelengths_nm=(740.0, 760.0, 1064.0)))
    (as_run,), (again,) = results(folder), results(folder, model="live")
    assert again.depth_mm == as_run.depth_mm > 2


def test_a_new_block_gets_nothing_of_it(watched):
    *_, last = run(watched, last_block=1)
    assert not last.summary.references_at_mm
