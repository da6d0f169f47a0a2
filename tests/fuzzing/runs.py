"""Targets that need a run: its plan, the messages that its controller obeys, and its recording."""

import functools
from contextlib import closing
from pathlib import Path

import numpy as np
import tomli_w
from control.test_lines import Tissue
from msgspec.structs import replace
from support import operator, recordings
from support.virtual_lab import VirtualLab

from lesionscope.app.common.settings import checked, read_toml, to_tables
from lesionscope.app.control import messages
from lesionscope.app.control.plan import KeepOut, Line, Plan, Sonication, load_plan
from lesionscope.app.control.rig import Imaging, Rig
from lesionscope.app.gui.console.ledger import Ledger
from lesionscope.app.imaging.grid import Grid
from lesionscope.app.imaging.records import Summary, Views
from lesionscope.app.pipeline import wire
from lesionscope.app.recording.curves import focus_region, recorded_curves
from lesionscope.app.recording.lines import line_results
from lesionscope.app.recording.player import Player
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.sonications import deliveries, growth
from lesionscope.drivers.roles import MoveStage

from .targets import command, target

PLAN = Plan(
    sonication=(Sonication(x_mm=0.0, power_w=4, max_time_s=0.5, target_width_mm=9, cooling_s=0),),
    line=(Line(x_mm=(-0.5, 0.5), depth_mm=4, power_w=4, max_time_s=1, max_energy_j=4, cooling_s=0),),
    keep_out=(KeepOut(x_mm=(6, 8), z_mm=(7, 12)),),
)
SETUP = replace(recordings.TINY, grid=Grid(12, 16, 1.0, top_mm=1.0))
LONGEST_PLAN_S = 20


def finish(lab):
    """Let the plan run. Whatever the lab was told, all that it reports must be fit to send."""
    for _ in range(LONGEST_PLAN_S):
        wire.decode(wire.encode(lab.machine.status()))
        if lab.machine.state is not messages.State.SONICATING:
            break
        lab.run(1)
    for event in lab.events:
        wire.encode(event)


def request_in(path):
    try:
        return wire.decode(path.read_bytes()).content
    except (*wire.UNREADABLE, AttributeError) as error:
        raise ValueError("the controller ignores it") from error


def write_request(path, content):
    path.write_bytes(wire.encode(wire.Request(secret="s", content=content)))


@target("line.toml")
def _(path):
    PLAN.save(path)
    return lambda: finish(Tissue().start(load_plan(path)))


@target("running-rig.toml")
def _(path):
    tables = {
        "timing": {"rate_hz": 20.0, "burst_ms": 20.0, "bursts_per_gap": 1, "transfer_ms": 8.0},
        "imaging": {"wavelengths_nm": [740, 760], "averages": 2, "model": "live"},
        "field_of_view": {"top_mm": 2.0, "bottom_mm": 20.0, "width_mm": 20.0, "pixel_mm": 0.1},
        "thermometry": {"start_c": 22.0, "gain_per_c": 0.04},
    }
    path.write_text(tomli_w.dumps(to_tables(operator.rig(**tables))))

    def read():
        lab = VirtualLab(checked(read_toml(path), Rig, "the rig")).image()
        lab.send(messages.Arm(PLAN))
        lab.send(messages.Start())
        finish(lab)

    return read


@target("commands")
def _(_):
    commands = (
        messages.Image(Imaging(wavelengths_nm=(740.0, 760.0), averages=2, model="live")),
        messages.Move(1.0),
        messages.Confirm(MoveStage(1.0)),
        messages.Arm(PLAN, repeat=(0,)),
        messages.NewBlock("liver", "Ana", "fresh", "block 2"),
        messages.StartRecording("block 3"),
        messages.Note("a bubble"),
        messages.Stop("enough"),
    )
    for number, each in enumerate(commands):
        write_request(Path(f"{number}.msgpack"), each)
    originals = {path: path.read_bytes() for path in Path().iterdir()}

    def read():
        changed = [path for path, content in originals.items() if path.read_bytes() != content]
        content = request_in(changed[0] if changed else Path("3.msgpack"))
        lab = Tissue()
        if isinstance(content, Summary | messages.Alive):
            lab.machine.report(content)
        elif content:
            lab.send(content)
        lab.run(2)
        finish(lab)
        assert not lab.bursts  # none of them is Start

    return read


@target("summary.msgpack")
def _(path):
    lab = RecordedTissue()
    lab.make(PLAN)
    write_request(path, lab.summaries[-1])

    def read():
        """From the start of the plan on, every map says what this one does, at its own time."""
        said = request_in(path)
        if not isinstance(said, Summary):
            raise ValueError("the controller takes it for a heartbeat")
        lab = Tissue().start(PLAN)
        report = lab.machine.report
        times = ("shot", "time_s", "received_s", "oldest_s")

        def report_instead(message):
            if isinstance(message, Summary):
                message = replace(said, **{name: getattr(message, name) for name in times})
            report(message)

        lab.machine.report = report_instead
        report(said)
        finish(lab)
        assert len(lab.bursts) <= 20 * 2.5 + 3  # a map may only take output away

    return read


class RecordedTissue(Tissue):
    """It keeps what a recorder would be sent, with tiny made-up images."""

    def __init__(self):
        self.summaries = []
        self.messages = []
        super().__init__()

    def take_event(self, event):
        super().take_event(event)
        self.messages += [replace(self.machine.status(), setup=SETUP), event]

    def take_shot(self, shot):
        super().take_shot(shot)
        summary = operator.summary_of(shot, self.lesions)
        self.summaries.append(replace(summary, shots=shot.number + 1, reference=1, references_at_mm=(0.0,)))
        made_up = recordings.made_up_shot(shot.number, SETUP)
        shot = replace(shot, samples=made_up.samples, echo=made_up.echo)
        view = np.ones((3, 4), np.float32)
        views = Views(grid=Grid(3, 4, 4.0, top_mm=1.0), blind=view < 0, temperature_rise_c=view)
        lesion_map = replace(recordings.made_up_map(shot, SETUP), summary=self.summaries[-1], views=views)
        self.messages += [replace(self.machine.status(), setup=SETUP), shot, lesion_map]


@functools.cache
def _line_messages():
    lab = RecordedTissue()
    lab.make(PLAN)
    lab.send(messages.Note("a bubble"))
    lab.run(4)
    return lab.messages


def record_line():
    return recordings.record(Path("run"), _line_messages())


@target("line-recording")
def _(_):
    folder = record_line()

    def read():
        with Recording(folder) as recording:
            for each in deliveries(recording):
                growth(recording, each)
            recorded_curves(recording, focus_region(0, 9))
            list(map(str, line_results(recording)))
            recording.measured_again = True
            list(map(str, line_results(recording)))
        command(f"report {folder} -o ../out.csv --overwrite")()

    return read


@target("line-player")
def _(_):
    folder = record_line()

    def read():
        with closing(Player(folder)) as player:
            ledger = Ledger()
            for event in player.events:
                ledger.follow(event)
            for position_s in (player.duration_s / 2, player.duration_s):
                player.speed = 0
                player.seek(position_s)
                while not player.settled:
                    player.poll(0.1)

    return read


@target("line-report", "line-video", "line-ipasc", "line-nifti", slow=True)
def _(name):
    folder = record_line()
    options = {
        "line-report": f"report {folder} -o ../out.pdf",
        "line-video": f"export {folder} --format video --every 2 --end 20 -o ../out.gif",
        "line-ipasc": f"export {folder} --format ipasc -o ../out.hdf5",
        "line-nifti": f"export {folder} --format nifti -o ../out",
    }
    return command(f"{options[str(name)]} --overwrite")
