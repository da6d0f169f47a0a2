"""The demo: the whole product, with emulators at the far end of its wires."""

import secrets
import time
from collections import Counter
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...models.catalogue import find_model
from ...models.metrics import dice
from ..control.rig import Imaging
from ..imaging.grid import Grid
from ..imaging.records import THRESHOLD, LesionMap
from ..pipeline.figures import percentile
from ..pipeline.headless import drive, say
from ..pipeline.session import Extras, launch
from ..simulation.link import Simulator
from ..simulation.messages import PLAN

MIN_SCORED_MM2 = 1.0


def run_demo(
    seed: int | None,
    wavelengths_nm: tuple[float, ...],
    model: str,
    seconds: float | None,
    *,
    headless: bool,
    record: Path | None = None,
    extras: Extras | None = None,
) -> dict[str, Any]:
    launched_at, seed = time.time(), secrets.randbelow(10**6) if seed is None else seed
    imaging = Imaging(wavelengths_nm=wavelengths_nm, model=str(find_model(model, wavelengths_nm).resolve()))
    say(f"SIMULATION: making block {seed} (the first run compiles code, which takes a while)...")
    with closing(Simulator(seed)) as simulator, launch(extras) as run:
        if not headless:
            from ..gui.application import create_application

            create_application()
            import_module("..gui.console.launch", __package__)  # while the simulator loads
        ready = simulator.wait()
        rig = msgspec.structs.replace(ready.rig, imaging=imaging)
        client, scores, pixel_mm2 = run.connect(rig, record=record), Counter[float](), Grid().pixel_mm ** 2

        def score(lesion_map: LesionMap) -> None:
            truth = simulator.truth()
            if lesion_map.probability is not None and np.count_nonzero(truth) * pixel_mm2 > MIN_SCORED_MM2:
                scores[round(dice(lesion_map.probability > THRESHOLD, truth), 3)] += 1

        if headless:
            figures = drive(client, PLAN, seconds, score, must_finish=False)
        else:
            from ..gui.console.launch import run_console

            demo = {"simulator": simulator, "faults": ready.faults, "autostart": True}
            figures = run_console(client, rig=rig, plan=PLAN, seconds=seconds, on_map=score, **demo)
        return {
            "simulated": True,
            "seed": seed,
            "provider": client.status.provider,
            **figures.report(),
            "first_map_s": figures.first_map_at and round(figures.first_map_at - launched_at, 2),
            "true_area_mm2": round(float(simulator.truth().sum()) * pixel_mm2, 2),
            "dice": percentile(scores, 50),
        }
