"""The top of the window: the rig's state, large, and where the operator is on the path."""

from PyQt6.QtWidgets import QFrame, QSizePolicy

from ...control.messages import MIN_DOSE_SHARE, Progress, State, Status
from ...pipeline.condition import CONNECTING, connected
from .. import theme
from ..widgets import column, label, row, sentence, set_tip, tint
from .history import current_sonication, hifu_on

STEPS = ("Connect", "Check", "Home", "Image", "Plan", "Arm", "Sonicate", "Review")
UNKNOWN = "output state unknown: use the hardware stop"
LOOKS = {  # background and text
    State.SAFE: (theme.RAISED, theme.TEXT),
    State.IMAGING: ("#12507a", "#ffffff"),
    State.ARMED: (theme.YELLOW, theme.INK),
    State.SONICATING: (theme.ORANGE, theme.INK),
    State.FAULT: ("#8c1d12", "#ffffff"),
}
REPLAY_LOOK = "#3d3157", "#ffffff"


def _spent(progress: Progress, max_time_s: float) -> str:
    time = f" · {progress.elapsed_s:.1f} of {max_time_s:g} s"
    if not progress.planned_j:  # a replay's statuses lack it
        return f"{time} · {progress.energy_j:.1f} J"
    # A burst is counted as it begins, a moment before its share of the time has passed.
    planned_j = max(progress.planned_j, progress.energy_j)
    flag = f": UNDER {MIN_DOSE_SHARE:.0%}" if progress.is_short else ""
    return f"{time}\nDelivered {progress.energy_j:.1f} of the {planned_j:.1f} J planned so far{flag}"


def describe(status: Status) -> str:
    """What the rig is doing, in a line or two."""
    if status.laser_off_switch:
        return f"{_doing(status)}\nStop cannot put out the light: use {status.laser_off_switch}"
    return _doing(status)


def _doing(status: Status) -> str:
    if status.state is State.FAULT:
        return status.fault or ""
    if status.operator_tasks:
        return f"{status.operator_tasks[0]}, then press Confirm"
    if status.state is State.SAFE and (status.unconfirmed or not connected(status)):
        return "stopping" if status.unconfirmed else CONNECTING
    if (sonication := current_sonication(status)) and status.plan and status.progress:
        progress = status.progress
        doing = f"HIFU on at {sonication.power_w:g} W" if hifu_on(status) else status.activity or "starting"
        spent = _spent(progress, sonication.max_time_s) if progress.elapsed_s else ""
        return f"Target {progress.index + 1} of {len(status.plan.sonication)} · {doing}{spent}"
    return status.activity or {
        State.SAFE: "HIFU is off" if status.laser_off_switch else "laser and HIFU are off",
        State.ARMED: "laser on · HIFU begins at Start",
    }.get(status.state, "laser on · HIFU off")


class Banner(QFrame):
    def __init__(self, marks: str) -> None:
        super().__init__()
        self.state, self.detail = label("", "state"), label("", "detail", squeeze=True)
        self.detail.setWordWrap(True)
        self.detail.setFixedHeight(3 * self.fontMetrics().height())
        self.mark, self.recorded = label(marks, "mark"), False
        self.mark.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self._plate = QFrame()
        self._plate.setObjectName("plate")
        self._plate.setLayout(inside := row(self.state, self.detail, self.mark, grow=self.detail, spacing=18))
        inside.setContentsMargins(16, 5, 12, 5)
        self.mark.setVisible(bool(marks))
        self.controls, self.path = row(self._plate, grow=self._plate), row(spacing=7)
        self.setLayout(column(self.controls, self.path))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def refresh(self, status: Status, unknown: str | None) -> None:
        """`unknown` says why the output's state is not known, if it is not."""
        background, text = (theme.RED, "#ffffff") if unknown else LOOKS[status.state]
        state, detail = status.state.upper(), describe(status)
        if self.recorded:  # never in the colours of a live rig
            (background, text), state = REPLAY_LOOK, "REPLAY"
            detail = f"as recorded: {status.state} · {detail}"
        style = f"#plate {{ background: {background}; border-radius: 6px; }} QLabel {{ color: {text}; }}"
        if self._plate.styleSheet() != (style := f"{style} #mark {{ color: {theme.INK}; }}"):
            self._plate.setStyleSheet(style)
        self.state.setText("UNKNOWN" if unknown else state)
        self.detail.setText(sentence(f"{UNKNOWN}\n{sentence(unknown)}" if unknown else detail))
        set_tip(self.detail, self.detail.text())


class Path:
    """The steps of a procedure, and a line on what to do next or why something cannot be done."""

    def __init__(self, banner: Banner) -> None:
        self.steps, self.step = {name: label(name) for name in STEPS}, ""
        self.hint = label(squeeze=True)
        banner.path.setContentsMargins(4, 0, 0, 0)
        for name, each in self.steps.items():
            banner.path.addWidget(each)
            banner.path.addWidget(label("   " if name == STEPS[-1] else "›", "muted"))
        banner.path.addWidget(self.hint, 1)

    def refresh(self, step: str, hint: str, *, warning: bool) -> None:
        if step != self.step:
            self.step = step
            for name, each in self.steps.items():
                look = (
                    f"color: {theme.INK}; background: {theme.ACCENT}"
                    if name == step
                    else f"color: {theme.MUTED}"
                )
                each.setStyleSheet(f"{look}; border-radius: 4px; padding: 2px 5px")
        self.hint.setText(sentence(hint))
        set_tip(self.hint, hint)
        tint(self.hint, theme.ORANGE if warning else theme.TEXT)
