import functools
import re
import tomllib

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from support import operator
from support.instruments import FakeWorld

from lesionscope.app.common.settings import checked, to_tables
from lesionscope.app.control.calls import ScannerDescription
from lesionscope.app.control.field_of_view import FieldOfView
from lesionscope.app.control.plan import KeepOut, Plan, Sonication, check_plan, load_plan
from lesionscope.app.control.rig import Rig, load_rig
from lesionscope.app.control.template import rig_text
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.simulation.rig import rig_for
from lesionscope.drivers import registry
from lesionscope.drivers.probe import L7_4, Probe, Sampling
from lesionscope.sim.emulators.bench import Bench


@pytest.fixture(scope="module")
def rig():
    with Bench(FakeWorld(), timer=True) as bench:
        return rig_for(bench)


def test_a_written_rig_reads_back_as_windows_saves_it(rig, tmp_path):
    (path := tmp_path / "rig.toml").write_bytes(
        rig_text(to_tables(rig)).replace("\n", "\r\n").encode("utf-8-sig")
    )
    loaded = load_rig(path)
    assert (loaded.calibration, loaded.timing, loaded.roles) == (rig.calibration, rig.timing, rig.roles)
    assert loaded.tuner["calibration"] == list(rig.tuner["calibration"])


def test_every_number_in_a_rig_file_refuses_nan_infinity_and_a_misspelling(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "entry_points", functools.cache(registry.entry_points))  # a slow search
    text, path, tried = rig_text(to_tables(rig)), tmp_path / "rig.toml", 0
    for found in re.finditer(r"^(\w+) = \[*(-?\d[\d.e+-]*)", text, re.MULTILINE):
        key = found[1]
        wrong = [(found.span(2), value) for value in ("nan", "inf", "-1e30")] + [(found.span(1), key + "x")]
        for (start, end), replacement in wrong:
            path.write_text(text[:start] + replacement + text[end:])
            with pytest.raises(ValueError, match=key):
                load_rig(path)
            tried += 1
    assert tried > 150


def test_init_gives_no_address_and_never_overwrites(cli, tmp_path):
    path = tmp_path / "rig.toml"
    assert cli("init", path)[0] == 0
    tables = tomllib.loads(text := path.read_text())
    assert not any("address" in table for table in tables.values() if isinstance(table, dict))
    assert (tables["simulated"], tables["timing"]["qswitch_delay_us"]) == (False, 235)
    assert "model" not in tables["imaging"]
    status, _, error = cli("check", path)
    assert (status, error.count("\n")) == (1, 1)
    assert "laser.address" in error and "stage.max_mm" in error and "calibration.pick_off" in error
    assert cli("init", path)[0] == 1
    assert path.read_text() == text


def test_a_model_is_found_beside_its_rig_file(rig, tmp_path):
    (path := tmp_path / "rig.toml").write_text(rig_text(to_tables(rig) | {"imaging": {"model": "ours.onnx"}}))
    assert load_rig(path).imaging.model == str(tmp_path / "ours.onnx")


def test_drive_follows_the_square_law_between_measured_points():
    assert operator.rig().calibration.drive_vpp(3.6) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("plan", "tables", "cause"),
    [
        (operator.plan(x_mm=10.5), {}, "x_mm of 10.5 is out of reach"),
        (operator.plan(x_mm=1), {"without": ["stage"]}, "out of reach"),
        (operator.plan(61), {}, "max_sonication_s"),
        (operator.plan(float("nan")), {}, "max_time_s"),
        (operator.plan(), {"limits": {"max_drive_vpp": 0.3}}, "max_drive_vpp"),
        (operator.plan(), {"limits": {"max_plan_energy_j": 70}}, "72 J"),
        (Plan(sonication=(Sonication(power_w=11, max_time_s=1),)), {}, "beyond the calibrated 10 W"),
        (operator.plan(), {"calibration": operator.CALIBRATION | {"focus_mm": None}}, "focus_mm"),
        (operator.plan(), {"calibration": operator.CALIBRATION | {"drive_vpp_to_w": None}}, "drive_vpp_to_w"),
        (Plan(test_lesion=True, sonication=operator.plan(11).sonication), {}, "test_lesion"),
        (
            Plan(sonication=operator.plan(x_mm=2).sonication, keep_out=(KeepOut(x_mm=(1, 3), z_mm=(8, 10)),)),
            {},
            "keep_out",
        ),
    ],
)
def test_a_plan_past_a_limit_is_refused(plan, tables, cause):
    with pytest.raises(ValueError, match=cause):
        check_plan(plan, operator.rig(**tables))


@given(
    st.lists(
        st.builds(
            Sonication,
            power_w=st.floats(0.1, 99),
            max_time_s=st.floats(0.1, 99),
            x_mm=st.none() | st.floats(-9, 9),
        ),
        min_size=1,
    )
)
def test_plans_round_trip(tmp_path_factory, steps):
    plan, path = Plan(sonication=tuple(steps)), tmp_path_factory.getbasetemp() / "plan.toml"
    plan.save(path)
    assert load_plan(path) == plan


@given(st.data())
def test_damaged_files_give_a_value_error_or_load(rig, tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    for load, good in (load_rig, rig), (load_plan, operator.plan(x_mm=1)):
        text = tomli_w.dumps(to_tables(good)).encode()
        at = data.draw(st.integers(0, len(text)))
        path.write_bytes(
            text[:at] + data.draw(st.binary(max_size=4)) + text[at + data.draw(st.integers(0, 30)) :]
        )
        try:
            assert isinstance(load(path), type(good))
        except ValueError as error:
            assert str(error)


def test_a_real_address_cannot_pass_for_simulation(rig):
    with pytest.raises(ValueError, match=r"hifu\.address"):
        checked(to_tables(rig) | {"hifu": {"address": "COM7"}}, Rig, "rig.toml").check()


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="version"):
        checked(to_tables(operator.rig()) | {"version": 2}, Rig, "rig.toml")


def test_the_papers_rig_gets_the_papers_grid():
    assert FieldOfView().grid(L7_4) == FieldOfView().grid(L7_4, (0, 9)) == Grid()


@pytest.mark.parametrize(
    ("probe", "focus_z_mm"), [(L7_4, 35), (Probe(128, 0.3, (5, 11)), 35), (Probe(128, 0.1, (14, 22)), 5)]
)
def test_the_default_field_follows_the_probe_and_holds_the_focus(probe, focus_z_mm):
    operator.rig(calibration=operator.CALIBRATION | {"focus_mm": (0, focus_z_mm)}).check()
    grid = FieldOfView().grid(probe, (0, focus_z_mm))
    left_mm, right_mm, bottom_mm, _ = grid.extent_mm
    wavelength_mm = 1.54 / (sum(probe.band_mhz) / 2)
    assert right_mm - left_mm == pytest.approx(probe.elements * probe.pitch_mm, rel=0.05)
    assert grid.pixel_mm == pytest.approx(wavelength_mm / 4, rel=0.1)
    assert bottom_mm > focus_z_mm + 20 * wavelength_mm


def test_the_rig_file_sets_the_field_of_view():
    field = {"width_mm": 20, "top_mm": 5, "bottom_mm": 15, "pixel_mm": 0.1}
    assert operator.rig(field_of_view=field).field_of_view.grid(L7_4) == Grid(100, 200, 0.1, top_mm=5)
    with pytest.raises(ValueError, match="focus_mm is outside the image"):
        operator.rig(field_of_view=field | {"top_mm": 10}).check()
    with pytest.raises(ValueError, match="pixels"):
        FieldOfView(pixel_mm=0.005).grid(L7_4)


def scanner(samples, echo_samples):
    return ScannerDescription(L7_4, Sampling(62.5, samples), Sampling(62.5, echo_samples), 2)


def test_a_scanner_must_listen_to_the_bottom_of_the_field():
    deep = operator.rig(field_of_view={"bottom_mm": 60.0, "pixel_mm": 0.1})
    # The last row is 59.9 mm down: 39.93 us at 1500 m/s and 0.576 us in the lens, at 62.5 samples each.
    with pytest.raises(
        ValueError, match=r"has 2048 samples and needs 2532, .* has 2560 samples and needs 5064"
    ):
        deep.setup(scanner(2048, 2560))
    assert deep.setup(scanner(2560, 5120)).grid.rows == 600


def test_the_rig_file_sets_the_tissues_sound_speed():
    fat = operator.rig(calibration=operator.CALIBRATION | {"tissue_sound_speed_m_per_s": 1440})
    assert fat.setup(scanner(2048, 2560)).depth_scale == pytest.approx(1440 / 1500)
    assert operator.rig().setup(scanner(2048, 2560)).depth_scale == pytest.approx(1588 / 1500)
