"""What reports and `study collect` make of the controller's checks."""

import csv

import pytest
from msgspec.structs import replace
from support import operator
from support.recordings import made_up_run, record, status_at

from lesionscope.app.control.messages import Event
from lesionscope.app.study.collect import Collector
from lesionscope.app.study.schedule import next_steps
from lesionscope.app.study.store import Design, Study


@pytest.mark.parametrize(("energy_j", "flagged"), [(9.45, True), (14.7, False)])
def test_reports_give_delivered_against_planned_energy_from_an_older_log_too(
    cli, tmp_path, energy_j, flagged
):
    began = {"index": 0, "x_mm": 0, "power_w": 5, "drive_vpp": 0.3, "max_time_s": 10, "max_energy_j": 30}
    ended = {"index": 0, "elapsed_s": 5, "energy_j": energy_j, "reason": "the target depth was reached"}
    events = Event(500, "sonication_began", "Began", began), Event(505, "sonication_ended", "Ended", ended)
    record(tmp_path, [status_at(499.9), events[0], *made_up_run(range(12)), events[1]])
    for name in ("r.html", "r.csv"):
        assert cli("report", tmp_path, "-o", tmp_path / name)[0] == 0
    page = (tmp_path / "r.html").read_text("utf-8")
    assert f"{energy_j:.1f} of 15.0 J" in page and ("under 90%" in page) == flagged
    (row,) = csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines())
    assert (float(row["planned_energy_j"]), row["energy_short"]) == (15, str(flagged))


def test_a_studys_wavelengths_are_checked_before_any_instrument_is_opened(tmp_path):
    study = Study.create(tmp_path / "study", Design(wavelengths_nm=(700.0, 940.0), averages=9))
    rig = operator.rig(calibration=operator.CALIBRATION | {"pick_off": [(690, 0.08), (900, 0.08)]})
    collector = Collector(
        study, replace(rig, tuner={"driver": "galil"}), print, int, lambda *_: pytest.fail()
    )
    with pytest.raises(ValueError, match=r"940, which is outside calibration\.pick_off"):
        collector.carry_out(next_steps(study, "a"))
