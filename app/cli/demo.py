"""The demo: the whole product, with emulators at the far end of its wires."""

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
from ..control.presets import DEFAULT_PRESET
from ..control.rig import Imaging
from ..imaging.grid import Grid
from ..imaging.records import THRESHOLD, LesionMap
from ..pipeline.figures import percentile
from ..pipeline.headless import drive, say
from ..pipeline.session import Extras, launch
from ..simulation.link import Simulator

MIN_SCORED_MM2 = 1.0


class _Scorer:
    """Compares each map with the simulator's true lesion, once that is large enough to judge by."""

    def __init__(self, simulator: Simulator, grid: Grid) -> None:
        self._simulator = simulator
        self._pixel_mm2 = grid.pixel_mm**2
        self._dice_tally = Counter[float]()

    def add(self, lesion_map: LesionMap) -> None:
        if lesion_map.probability is not None and self.true_area_mm2() > MIN_SCORED_MM2:
            score = dice(lesion_map.probability > THRESHOLD, self._simulator.truth())
            self._dice_tally[round(score, 3)] += 1

    def true_area_mm2(self) -> float:
        return float(np.count_nonzero(self._simulator.truth())) * self._pixel_mm2

    def median_dice(self) -> float | None:
        return percentile(self._dice_tally, 50)


def run_demo(
    seed: int | None,
    wavelengths_nm: tuple[float, ...],
    model: str,
    seconds: float | None,
    *,
    headless: bool,
    preset: str = DEFAULT_PRESET,
    record: Path | None = None,
    extras: Extras | None = None,
) -> dict[str, Any]:
    """Carry out the preset's plan on a simulated block. Returns the figures of docs/reference/commands.md."""
    launched_at = time.time()
    model_path = find_model(model, wavelengths_nm).resolve()
    imaging = Imaging(wavelengths_nm=wavelengths_nm, model=str(model_path))
    with closing(Simulator(seed, preset)) as simulator, launch(extras) as processes:
        say(
            f"SIMULATION: making block {simulator.seed} (the first run compiles code, which takes a while)..."
        )
        if not headless:
            _load_console()  # while the simulator loads
        ready = simulator.wait()
        rig = msgspec.structs.replace(ready.rig, imaging=imaging)
        client = processes.connect(rig, record=record)
        scorer = _Scorer(simulator, ready.grid)
        if headless:
            # Here --seconds asks for a glimpse of a plan that the user did not choose.
            figures = drive(client, ready.plan, seconds, scorer.add, must_finish=not seconds)
        else:
            from ..gui.console.launch import run_console

            figures = run_console(
                client,
                rig=rig,
                plan=ready.plan,
                seconds=seconds,
                on_map=scorer.add,
                simulator=simulator,
                faults=ready.faults,
                autostart=True,
            )
        return {
            "simulated": True,
            "seed": simulator.seed,
            "provider": client.status.provider,
            **figures.report(),
            "first_map_s": figures.first_map_at and round(figures.first_map_at - launched_at, 2),
            "true_area_mm2": round(scorer.true_area_mm2(), 2),
            "dice": scorer.median_dice(),
        }


def _load_console() -> None:
    from ..gui.application import create_application

    create_application()
    import_module("..gui.console.launch", __package__)
