"""What a long run depends on. benchmarks/day.py and benchmarks/pipeline.py make the long runs."""

import dataclasses
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from benchmarks import day as benchmark_day
from benchmarks import fault_sweep
from benchmarks import pipeline as benchmark_pipeline
from support import operator
from support.canned import WAVELENGTHS_NM, Checker, checksum
from support.virtual_lab import VirtualLab

from lesionscope.app.control import lock
from lesionscope.app.control.lock import claim
from lesionscope.app.control.messages import Event, Image, State
from lesionscope.app.control.rig import Imaging
from lesionscope.app.imaging.records import Summary
from lesionscope.app.pipeline import recorder, wire
from lesionscope.app.pipeline.figures import Figures
from lesionscope.app.pipeline.service import Connection

FIVE = {"wavelengths_nm": WAVELENGTHS_NM[5]}  # their schedule of ten divides no power of two


def test_a_short_day_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark_day, "SONICATION_S", 0.5)
    day = benchmark_day.endure(10, tmp_path, threading.Event())
    assert day["shots_fired"] == day["shots_stored"] == day["checked"]["whole"] > 200
    assert (day["checked"]["mis_tagged"], day["sonications"], day["faults"], day["gaps"]) == (0, 1, 0, [])
    assert day["references"] == 1 and day["verdicts"]["no lesion"] and day["verdicts"]["lesion"]


def test_the_checker_notices_a_changed_sample_number_or_tag():
    samples = np.zeros((2, 64), "<i2")
    checker = Checker([(checksum(samples), 740, 0)])
    checker.check(0, 740, 0, None, samples, None)
    checker.check(0, 760, 0, None, samples, None)
    checker.check(1, 740, 0, None, samples, None)
    samples[1, 9] = 1
    checker.check(0, 740, 0, "hifu", samples, None)
    assert [checker.counts[name] for name in ("whole", "corrupt", "mis_tagged")] == [2, 2, 1]


def test_a_disk_that_is_too_slow_is_given_time_to_finish(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "")
    monkeypatch.setenv("DISK_MB_PER_S", "")
    options = ["--rate", "20", "--seconds", "2", "--slow-disk", "4", "--folder", str(tmp_path)]
    figures = benchmark_pipeline.measure(benchmark_pipeline.parse(options))
    recording = figures["recording"]
    assert recording["finished"] and recording["whole"] >= figures["shots"] > 0
    assert (recording["missing"], recording["corrupt"], recording["mis_tagged"]) == (0, 0, 0)


@pytest.mark.filterwarnings("ignore:Unclosed socket")  # the recorder leaves them to the end of its process
def test_a_backlog_at_100_hz_outlives_the_controller(tmp_path, monkeypatch):
    """The disk stalls until the controller has gone, with 6 s of messages waiting."""
    stalled, gone, ending, taken = threading.Event(), threading.Event(), threading.Event(), []
    disk = SimpleNamespace(add=taken.append, flush=lambda: stalled.set() or (gone.wait() and None), close=int)
    monkeypatch.setattr(recorder, "Recorder", lambda *_: disk)
    rig = operator.rig(timing={"rate_hz": 100, "transfer_ms": 1, "meter_ms": 2})
    controllers, recorders = zmq.Context(), zmq.Context()
    stream = wire.open_socket(controllers, zmq.XPUB, wire.stream_backlog(100))
    addresses = wire.Addresses("inproc://nobody", wire.listen(stream))
    settings = recorder.Settings(Connection(addresses, ""), str(tmp_path), rig)
    thread = threading.Thread(target=recorder.serve, args=(settings, recorders, ending), daemon=True)
    thread.start()
    while stream.recv() != b"\x01Status":  # its last subscription
        pass
    stalled.wait()
    for _ in range(6 * 325):
        wire.publish(stream, Event(0, "note", "x" * 30_000))
    controllers.destroy(linger=20_000)
    ending.set()
    gone.set()
    thread.join()
    recorders.destroy()
    assert len(taken) == 6 * 325


def test_real_drivers_count_past_15_and_16_bits_and_the_bridge_past_its_wraps():
    with fault_sweep.lab(timer=False) as lab:
        scanner, tuner = lab.bench.scanner, lab.bench.tuner
        driver = lab.controller._workers["scanner"]._driver
        lab.send(Image(Imaging(**FIVE)))
        assert lab.run(30, lambda: sum(not shot.problem for shot in lab.shots) > 2)
        driver._serial = 2**32 - 3
        for limit, roles in ((2**15, "both"), (2**16, "both"), (2**31, "scanner")):
            with scanner.lock, tuner.lock:
                jump = (limit - 3 - scanner._count) // 10 * 10
                scanner._count += jump
                tuner.controller.variables["pulses"] += jump * (roles == "both")
            assert lab.run(30, lambda at=limit: lab.shots[-1].number > at and not lab.shots[-1].problem)
        assert lab.machine.state is State.IMAGING and driver._serial < 2**31
        assert not any(operator.mis_tagged(shot, 0.03) for shot in lab.shots)


@pytest.mark.parametrize("past", [lambda count: count % 2**32, lambda count: min(count, 2**32 - 1)])
def test_a_scanners_count_that_wraps_or_sticks_is_a_fault(past):
    lab = VirtualLab(operator.rig(imaging=FIVE)).sonicate()
    lab._count += (2**32 - 20 - lab._count) // 2 * 2
    lab.sense = lambda truth: dataclasses.replace(VirtualLab.sense(lab, truth), count=past(lab._count))
    lab.run(2)
    assert "scanner's count" in lab.machine.status().fault
    numbers = [shot.number for shot in lab.shots]
    assert numbers == sorted(set(numbers)) and numbers[-1] == 2**32 - 1


def test_a_tuners_count_that_wraps_is_a_fault():
    lab = VirtualLab(operator.rig(imaging=FIVE)).sonicate()
    lab._pulses += (2**31 - 20 - lab._pulses) // 10 * 10
    obey = lab._obey
    lab._obey = lambda call: (
        (lab._pulses + 2**31) % 2**32 - 2**31 if call.method == "pulse_count" else obey(call)
    )
    lab.run(2)
    assert "tuner's count" in lab.machine.status().fault
    assert not any(operator.mis_tagged(shot, 1e-6) for shot in lab.shots)


def test_a_runs_figures_do_not_grow_with_it():
    figures, latencies_s = Figures(), np.random.default_rng(0).gamma(9, 0.001, 20_000)
    for shot, latency_s in enumerate(latencies_s.tolist()):
        figures.add(
            Summary(shot=shot, time_s=shot, received_s=shot, oldest_s=0, stage_mm=0), shot + latency_s
        )
    assert len(figures.latencies_ms) < 400
    assert figures.report()["latency_ms_p99"] == pytest.approx(1000 * np.percentile(latencies_s, 99), abs=0.1)


def test_a_claim_on_a_rig_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "FOLDER", tmp_path)
    with claim(operator.rig(scanner={"address": "socket://127.0.0.1:1"})):
        assert any(tmp_path.iterdir())
    assert not any(tmp_path.iterdir())
