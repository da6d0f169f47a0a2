"""The emulators on their own, for any program to connect to."""

import gc
import json
import re
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ...drivers.registry import ROLES
from ...drivers.roles import MoveStage, SetWavelength, require_range
from ...sim.emulators.bench import Bench
from ..common.settings import read_toml, to_tables
from ..common.writing import replacing
from ..control.plan import load_plan
from ..control.presets import DEFAULT_PRESET
from ..control.template import rig_text
from .presets import DEMONSTRATIONS
from .rig import CALIBRATED_NM, bench_for, rig_for
from .seeds import seed_or_fresh

EVENTS_VERSION = 1
POLL_S = 0.02
HAND_HINT = "Be the operator's hand here: type a stage position as `5 mm`, or a wavelength as `760 nm`."


class TimedFault(NamedTuple):
    """A fault to inject into one instrument."""

    after_s: float  # from the first pulse of light
    role: str
    fault: str


class _EventLog:
    """Writes the bench's events to `file` as lines of JSON, and notes when the first pulse was."""

    file: TextIO
    first_light_s: float | None = None

    def write(self, event: dict[str, Any]) -> None:
        self.file.write(json.dumps(event) + "\n")
        if event["event"] == "light" and self.first_light_s is None:
            self.first_light_s = time.monotonic()


def serve(
    folder: Path,
    seed: int | None,
    faults: Sequence[TimedFault],
    preset: str = DEFAULT_PRESET,
    **bench_options: Any,
) -> None:
    """Run until interrupted, with a rig file and a plan in `folder`. Edits to earlier ones are kept."""
    rig_path = folder / "rig.toml"
    plan_path = folder / "plan.toml"
    events_path = folder / "events.jsonl"
    earlier_tables = _earlier_tables(rig_path)
    if earlier_tables:
        _require_same_preset(events_path, preset)
    _remove_unedited_plan(plan_path)
    seed = seed_or_fresh(seed)
    log = _EventLog()
    bench = bench_for(preset, seed, on_event=log.write, **bench_options)
    for timed in faults:
        bench.require_fault(timed.role, timed.fault)

    folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.setswitchinterval(0.001)
    with events_path.open("a", buffering=1, encoding="utf-8") as log.file:
        began = {"event": "simulation_began", "t": time.time(), "version": EVENTS_VERSION}
        log.write(began | {"seed": seed, "preset": preset})
        with bench, suppress(KeyboardInterrupt):
            tables = _merged(earlier_tables, to_tables(rig_for(bench, preset)))
            with replacing(rig_path) as scratch:
                scratch.write_text(rig_text(tables), "utf-8")
            gc.freeze()
            if not plan_path.exists():
                DEMONSTRATIONS[preset].plan.save(plan_path)
            print(f"SIMULATION of block {seed} is listening; Ctrl-C ends it. In another terminal:")
            print(f"  lesionscope run {rig_path} --plan {plan_path}", flush=True)
            if "manual" in (bench.tuner.driver, bench.stage.driver):
                print(HAND_HINT, flush=True)
                threading.Thread(target=_obey_typing, args=(bench,), daemon=True).start()
            _inject_when_due(bench, faults, log)


def _earlier_tables(rig_path: Path) -> dict[str, Any]:
    """Those of a rig file that is already there, which must be a simulated one."""
    if not rig_path.exists():
        return {}
    tables = read_toml(rig_path)
    if tables.get("simulated") is not True:
        raise FileExistsError(f"{rig_path} describes a real rig, and is left as it is")
    return tables


def _require_same_preset(events_path: Path, preset: str) -> None:
    """The rig file that is kept would be wrong for any other preset than the folder's first."""
    try:
        with events_path.open(encoding="utf-8") as events:
            first_event = json.loads(events.readline())
    except (FileNotFoundError, ValueError):
        return
    earlier = first_event.get("preset", DEFAULT_PRESET)
    if earlier != preset:
        raise FileExistsError(
            f"{events_path.parent} holds a rig of --preset {earlier}: give that, or use another folder"
        )


def _remove_unedited_plan(plan_path: Path) -> None:
    """Its return then shows that the emulators are listening."""
    with suppress(OSError, ValueError):
        if load_plan(plan_path) in (each.plan for each in DEMONSTRATIONS.values()):
            plan_path.unlink()


def _merged(earlier: dict[str, Any], fresh: dict[str, Any]) -> dict[str, Any]:
    """An instrument that was deleted stays deleted, and one that is unchanged gets only its new address."""
    if "scanner" not in earlier:
        return fresh
    tables = {name: table for name, table in earlier.items() if name not in ROLES}
    for role in ROLES:
        was_deleted = role not in earlier and role != "timer"  # the timer comes and goes with --timer
        if role not in fresh or was_deleted:
            continue
        if earlier.get(role, {}).get("driver") != fresh[role]["driver"]:
            tables[role] = fresh[role]
        elif "address" in fresh[role]:
            tables[role] = earlier[role] | {"address": fresh[role]["address"]}
        else:
            tables[role] = earlier[role]
    return tables


def _inject_when_due(bench: Bench, faults: Sequence[TimedFault], log: _EventLog) -> None:
    """Returns only if the bench's clock fails."""
    waiting = sorted(faults)
    while not bench.error:
        time.sleep(POLL_S)
        lit_s = log.first_light_s
        while waiting and lit_s is not None and time.monotonic() - lit_s >= waiting[0].after_s:
            due = waiting.pop(0)
            bench.inject(due.role, due.fault)


def _obey_typing(bench: Bench) -> None:
    """Set the manual stage or tuner to each value that is typed."""
    # A file of its own, since the interpreter cannot exit while `sys.stdin` is being read.
    with open(sys.stdin.fileno(), encoding="utf-8", errors="replace", closefd=False) as typed:
        for line in typed:
            try:
                bench.operate(_task_from(line))
            except ValueError as error:
                print(error, flush=True)


def _task_from(line: str) -> MoveStage | SetWavelength:
    found = re.fullmatch(r"\s*([-+]?\d{1,4}(?:\.\d+)?)\s*(mm|nm)\s*", line)
    if not found:
        raise ValueError(HAND_HINT)
    value = float(found[1])
    if found[2] == "mm":
        return MoveStage(value)
    require_range("the wavelength in nm", value, CALIBRATED_NM[0], CALIBRATED_NM[-1])
    return SetWavelength(value)
