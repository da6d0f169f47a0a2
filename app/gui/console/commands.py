"""The operator's commands, and what is known of their fate. No Qt here."""

import math
from collections.abc import Callable

from ...common.plain import plainly
from ...control.messages import Arm, Command, Confirm, Disarm, Image, Move, Start, State, Stop
from ...control.rig import Imaging
from ...pipeline.client import Client, RefusedError, RigFaultError
from .draft import Draft

REPLY_S = 0.025  # the window waits no longer; a later refusal still comes, as an event
MOMENT_S = 0.5
UNHOMED = "home the stage first, with the Home button, and then place the targets"
OFF = (State.SAFE, State.FAULT)


class Commands:
    """With `guided`, which is for the demo alone, Start also images and arms."""

    def __init__(
        self, client: Client, draft: Draft, complain: Callable[[str], None], *, guided: bool
    ) -> None:
        self.client = client
        self.guided = guided
        self.imaging: Imaging = draft.rig.imaging  # the settings with which Image begins
        self.occupied: str | None = None  # why the rig is not the operator's just now, but for Stop
        self._draft = draft
        self._complain = complain
        self._steps: list[type] = []  # that a guided Start has still to take
        self._stop_sent_s: float | None = None  # until the controller has shown that it heard
        self._confirmed_s = client.now_s()

    @property
    def starting(self) -> bool:
        return bool(self._steps)

    def send(self, command: Command) -> bool:
        """Returns False if it was refused."""
        try:
            self.client.send(command, REPLY_S)
        except RefusedError as error:
            self.refused(str(error))
            return False
        except RigFaultError:
            pass  # the status will show what became of it, or `unknown` will say that nothing is known
        else:
            if isinstance(command, Stop):
                self._stop_sent_s = None
        return True

    def refused(self, reason: str) -> None:
        self._steps = []
        self._complain(reason)

    def stop(self) -> None:
        self._steps = []
        self._stop_sent_s = self._stop_sent_s or self.client.now_s()
        self.send(Stop())

    def disarm(self) -> None:
        self._steps = []
        self.send(Disarm())

    def image(self, imaging: Imaging | None = None) -> None:
        """Begin imaging, with other settings if they are given."""
        if self.send(Image(imaging or self.imaging)) and imaging:
            self.imaging = imaging

    def home(self) -> None:
        """Home the stage, and leave it as near to its zero as its travel allows."""
        low_mm, high_mm = self._draft.rig.travel_mm
        self.send(Move(min(max(0.0, low_mm), high_mm)))

    def confirm(self) -> None:
        """The operator has done what the banner asks."""
        if tasks := self.client.status.operator_tasks:
            self.send(Confirm(tasks[0]))

    def arm(self) -> None:
        if problem := self._draft.problem():
            self.refused(problem)
        else:
            self.send(self._draft.to_arm())

    def start(self) -> None:
        status = self.client.status
        if self.guided and status.state is not State.ARMED:
            self._steps = [] if status.state is State.IMAGING else [Image]
            if self._draft.remaining:
                self._steps += [Arm, Start]
        elif status.plan and self._draft.edited_since_arming:
            self.disarm()
            self.refused("the plan was edited while it was being armed: arm it again")
        else:
            self.send(Start())

    def step(self) -> None:
        """Call after each poll."""
        client = self.client
        status = client.status
        if status.state in OFF and status.time_s > (self._stop_sent_s or math.inf):
            self._stop_sent_s = None
        clock_was_unknown = self._confirmed_s == -math.inf  # as it is until the first status
        if not status.unconfirmed or clock_was_unknown:
            self._confirmed_s = client.now_s()
        if status.state is State.FAULT or (client.lost and status.health):
            self._steps = []
        if self._steps and client.ready_for(self._steps[0]):
            actions = {Image: self.image, Arm: self.arm, Start: self.start}
            actions[self._steps.pop(0)]()

    def refusal(self, name: str) -> str | None:
        """Why the button or command of this name cannot be used now."""
        reason = self._refusal(name)
        return reason and plainly(reason)

    def _refusal(self, name: str) -> str | None:
        status = self.client.status
        if self.client.lost or not status.health:
            return "the controller is not answering" if status.health else "the controller is starting"
        if self.occupied and name not in ("Confirm", "Reset"):
            return self.occupied
        if name == "Home":
            return status.refusals.get("Move") or ("it is homing already" if status.homing else None)
        if name == "Start" and self.starting:
            return "it is starting already"
        if name == "Start" and self.guided and status.state in (State.SAFE, State.IMAGING):
            return status.refusals.get("Image") if status.state is State.SAFE else self._draft.problem()
        if name == "Arm" and status.unhomed and status.state is State.IMAGING:
            return UNHOMED
        return status.refusals.get(name) or (self._draft.problem() if name == "Arm" else None)

    def unknown(self) -> str | None:
        """Why the state of the output is not known, if it is not."""
        now_s = self.client.now_s()
        unconfirmed = self.client.status.unconfirmed
        if self.client.lost or (self._stop_sent_s and now_s - self._stop_sent_s > MOMENT_S):
            return "the controller is not answering"
        if unconfirmed and now_s - self._confirmed_s > MOMENT_S:
            return f"no confirmation from: {', '.join(unconfirmed)}"
        return None
