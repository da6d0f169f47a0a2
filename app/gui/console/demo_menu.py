"""The menus that only the demo has: a line to try, and faults to simulate."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PyQt6.QtWidgets import QMenu

from ...control.plan import Line, Plan, Sonication
from ...imaging.grid import Grid
from ..widgets import sentence
from .menus import add_actions
from .panels import role_name
from .window import Window

LINE_SHARE = 0.25  # of the image's width
BEYOND_FOCUS_MM = 2.0
LEAST_DEPTH_MM = 3.0


class Simulator(Protocol):
    def truth(self) -> NDArray[np.bool_]: ...
    def inject(self, role: str, fault: str | None) -> None: ...
    def new_block(self) -> None: ...


def line_to_try(like: Sonication, grid: Grid, focus_depth_mm: float) -> Plan:
    """A line through the middle of the block, at the power of the demo's own plan."""
    half_mm = round(LINE_SHARE * grid.columns * grid.pixel_mm) / 2
    depth_mm = max(round(2 * (focus_depth_mm + BEYOND_FOCUS_MM)) / 2, LEAST_DEPTH_MM)
    return Plan(line=(Line(x_mm=(-half_mm, half_mm), depth_mm=depth_mm, power_w=like.power_w),))


def add_demo_menu(
    window: Window, simulator: Simulator, faults: Mapping[str, Sequence[str]], plan_line: Callable[[], None]
) -> QMenu:
    def inject(role: str, fault: str) -> None:
        simulator.inject(role, fault)
        window.log.add("injected", f"Simulated fault: {role_name(role)}, {fault.replace('_', ' ')}")

    def clear() -> None:
        for role in faults:
            simulator.inject(role, None)
        window.log.add("injected", "Simulated faults cleared")

    menu = window.menus.add("&Demo", {"Plan a line on a fresh block": plan_line, "Clear all faults": clear})
    menu.addSeparator()
    for role, names in faults.items():
        submenu = QMenu(f"{role_name(role)} fault", window)
        add_actions(
            submenu, {sentence(each.replace("_", " ")): partial(inject, role, each) for each in names}
        )
        menu.addMenu(submenu)
    return menu
