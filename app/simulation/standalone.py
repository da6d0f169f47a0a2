"""The emulators on their own, for any program to connect to."""

import gc
import json
import secrets
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...drivers.registry import ROLES
from ...sim.emulators.bench import Bench
from ..common.settings import read_toml, to_tables
from ..common.writing import replacing
from ..control.plan import load_plan
from ..control.template import rig_text
from .messages import PLAN
from .rig import rig_for, warm_world

EVENTS_VERSION = 1


def serve(folder: Path, seed: int | None, faults: list[tuple[float, str, str]], **bench_options: Any) -> None:
    """`faults` are (seconds after the first pulse, role, fault). Edits to an earlier rig or plan are kept."""
    rig_path, plan_path = folder / "rig.toml", folder / "plan.toml"
    earlier = read_toml(rig_path) if rig_path.exists() else {"simulated": True}
    if earlier.get("simulated") is not True:
        raise FileExistsError(f"{rig_path} describes a real rig, and is left as it is")
    with suppress(OSError, ValueError):
        if load_plan(plan_path) == PLAN:
            plan_path.unlink()  # its return shows that the emulators are listening
    seed, lit = secrets.randbelow(10**6) if seed is None else seed, threading.Event()

    def write(event: dict[str, Any]) -> None:
        events.write(json.dumps(event) + "\n")
        if event["event"] == "light":
            lit.set()

    bench = Bench(warm_world(seed), on_event=write, seed=seed, **bench_options)
    for _, role, fault in faults:
        if fault not in bench.faults_for(role):
            raise ValueError(f"the {role} has no fault {fault!r}; it has {', '.join(bench.faults_for(role))}")
    folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.setswitchinterval(0.001)
    with (
        (folder / "events.jsonl").open("a", buffering=1, encoding="utf-8") as events,
        bench,
        suppress(KeyboardInterrupt),
    ):
        write({"event": "simulation_began", "t": time.time(), "version": EVENTS_VERSION, "seed": seed})
        tables = _merged(earlier, to_tables(rig_for(bench)))
        with replacing(rig_path) as scratch:
            scratch.write_text(rig_text(tables), "utf-8")
        gc.freeze()
        if not plan_path.exists():
            PLAN.save(plan_path)
        print(f"SIMULATION of block {seed} is listening; Ctrl-C ends it. In another terminal:")
        print(f"  lesionscope run {rig_path} --plan {plan_path}", flush=True)
        due, lit_s = sorted(faults), None
        while not bench.error:
            time.sleep(0.02)
            lit_s = lit_s or (time.monotonic() if lit.is_set() else None)
            while due and lit_s and time.monotonic() - lit_s >= due[0][0]:
                bench.inject(*due.pop(0)[1:])


def _merged(earlier: dict[str, Any], fresh: dict[str, Any]) -> dict[str, Any]:
    """An instrument that was deleted stays deleted, and one that is unchanged gets only its new address."""
    if "scanner" not in earlier:
        return fresh
    tables = {name: table for name, table in earlier.items() if name not in ROLES}
    for role in ROLES:
        if role in fresh and (role in earlier or role == "timer"):
            same = earlier.get(role, {}).get("driver") == fresh[role]["driver"]
            tables[role] = earlier[role] | {"address": fresh[role]["address"]} if same else fresh[role]
    return tables
