"""The top of the window: the rig's state, large, and where the operator is on the way through a procedure."""

from typing import NamedTuple

from PyQt6.QtWidgets import QFrame, QSizePolicy

from ...common.plain import plainly
from ...control.messages import MIN_DOSE_SHARE, Progress, State, Status
from ...control.plan import Plan
from ...pipeline.condition import CONNECTING, connected
from .. import theme
from ..widgets import column, label, row, sentence, set_tip, tint
from .history import hifu_on
from .ledger import Ledger
from .panels import cure

STEPS = ("Connect", "Check", "Home", "Image", "Plan", "Arm", "Sonicate", "Review")
UNKNOWN = "output state unknown: use the hardware stop"


class Look(NamedTuple):
    headline: str
    background: str
    text: str


LOOKS = {
    State.SAFE: Look("SAFE", theme.RAISED, theme.TEXT),
    State.IMAGING: Look("IMAGING", "#12507a", "#ffffff"),
    State.ARMED: Look("ARMED", theme.YELLOW, theme.INK),
    State.SONICATING: Look("SONICATING", theme.ORANGE, theme.INK),
    State.FAULT: Look("FAULT", "#8c1d12", "#ffffff"),
}
# A running plan's pauses have the colour of ARMED, as HIFU comes on again with no new command.
COOLING = Look("COOLING", theme.YELLOW, theme.INK)
WAITING = Look("WAITING", theme.YELLOW, theme.INK)
UNKNOWN_LOOK = Look("UNKNOWN", theme.RED, "#ffffff")
REPLAY_LOOK = Look("REPLAY", "#3d3157", "#ffffff")


def look_of(status: Status, ledger: Ledger) -> Look:
    if status.state is not State.SONICATING or hifu_on(status):
        return LOOKS[status.state]
    has_delivered = status.progress and status.progress.energy_j
    return COOLING if has_delivered and not ledger.is_heating else WAITING


def describe(status: Status, ledger: Ledger) -> str:
    """What the rig is doing, in a line or two."""
    if status.laser_off_switch:
        doing = _doing(status, ledger).replace("\n", " · ")
        return f"{doing}\nStop cannot put out the light: use {status.laser_off_switch}"
    return _doing(status, ledger)


def _doing(status: Status, ledger: Ledger) -> str:
    if status.state is State.FAULT:
        advice = cure(status)
        return f"everything was stopped, as {advice}" if advice else plainly(status.fault or "")
    if status.operator_tasks:
        return f"{status.operator_tasks[0]}, then press Confirm"
    if status.state is State.SAFE and status.unconfirmed:
        return "stopping"
    if status.state is State.SAFE and not connected(status):
        return cure(status) or CONNECTING
    if status.plan and status.progress:
        return _running(status, status.plan, status.progress, ledger)
    if status.activity:
        return status.activity
    if status.state is State.SAFE:
        return "HIFU is off" if status.laser_off_switch else "laser and HIFU are off"
    return "laser on · HIFU begins at Start" if status.state is State.ARMED else "laser on · HIFU off"


def _running(status: Status, plan: Plan, progress: Progress, ledger: Ledger) -> str:
    sonication = plan.sonication[progress.index]
    has_begun = progress.elapsed_s and ledger.burns
    number = progress.number or (
        ledger.burns[-1].number if has_begun else None
    )  # a replay's statuses lack it
    parts = [f"Sonication {number}" if number else "Next target"]
    parts.append(f"HIFU on at {sonication.power_w:g} W" if hifu_on(status) else status.activity or "starting")
    if progress.elapsed_s:
        parts.append(f"{progress.elapsed_s:.1f} of {sonication.max_time_s:g} s")
    if sonication.of_line is not None:
        parts.append(f"{progress.index / len(plan.sonication):.0%} of the way")
    elif to_come := len(plan.sonication) - progress.index - 1:
        parts.append(f"{to_come} more to come")
    words = " · ".join(parts)
    return f"{words}\n{_delivered(progress)}" if progress.elapsed_s else words


def _delivered(progress: Progress) -> str:
    if not progress.planned_j:  # a replay's statuses may lack it
        return f"Delivered {progress.energy_j:.1f} J"
    # A burst is counted as it begins, a moment before its share of the time has passed.
    planned_j = max(progress.planned_j, progress.energy_j)
    flag = f": UNDER {MIN_DOSE_SHARE:.0%}" if progress.is_short else ""
    return f"Delivered {progress.energy_j:.1f} of the {planned_j:.1f} J planned so far{flag}"


class Banner(QFrame):
    """A window puts its buttons in `controls`, beside the state, and what it likes in `path`, under it."""

    def __init__(self, badge: str) -> None:
        super().__init__()
        self.recorded = False
        self.state = label("", "state")
        self.detail = label("", "detail", wrap=True, squeeze=True)
        self.detail.setFixedHeight(3 * self.fontMetrics().height())
        self.mark = label(badge, "mark")
        self.mark.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        inside = row(self.state, self.detail, self.mark, grow=self.detail, spacing=18)
        inside.setContentsMargins(16, 5, 12, 5)
        self._plate = QFrame()
        self._plate.setObjectName("plate")
        self._plate.setLayout(inside)
        self.mark.setVisible(bool(badge))
        self.controls = row(self._plate, grow=self._plate)
        self.path = row(spacing=7)
        self.setLayout(column(self.controls, self.path))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def refresh(self, status: Status, ledger: Ledger, unknown: str | None) -> None:
        """`unknown` says why the output's state is not known, if it is not."""
        look = look_of(status, ledger)
        detail = describe(status, ledger)
        if unknown:
            look = UNKNOWN_LOOK
            detail = f"{UNKNOWN}\n{sentence(unknown)}"
        elif self.recorded:  # never in the colours of a live rig
            state = "" if status.progress else f"{status.state} · "
            detail = f"as recorded: {state}{detail}"
            look = REPLAY_LOOK
        style = (
            f"#plate {{ background: {look.background}; border-radius: 6px; }} "
            f"QLabel {{ color: {look.text}; }} #mark {{ color: {theme.INK}; }}"
        )
        if self._plate.styleSheet() != style:
            self._plate.setStyleSheet(style)
        self.state.setText(look.headline)
        self.detail.setText(sentence(detail))
        set_tip(self.detail, status.fault or detail)


class Steps:
    """The steps of a procedure, and a line on what to do next or why something cannot be done."""

    def __init__(self, banner: Banner) -> None:
        self.step = ""
        self.hint = label(squeeze=True)
        self._labels = {name: label(name) for name in STEPS}
        banner.path.setContentsMargins(4, 0, 0, 0)
        banner.path.setSpacing(3)
        for name, each in self._labels.items():
            banner.path.addWidget(each)
            banner.path.addWidget(label("   " if name == STEPS[-1] else "›", "muted"))
        banner.path.addWidget(self.hint, 1)

    def refresh(self, step: str, hint: str, *, warning: bool) -> None:
        if step != self.step:
            self.step = step
            present = f"color: {theme.INK}; background: {theme.ACCENT}"
            for name, each in self._labels.items():
                look = present if name == step else f"color: {theme.MUTED}"
                each.setStyleSheet(f"{look}; border-radius: 4px; padding: 2px 3px")
        hint = plainly(hint)
        self.hint.setText(sentence(hint))
        set_tip(self.hint, hint)
        tint(self.hint, theme.ORANGE if warning else theme.TEXT)
