"""The imaging settings, the reference and the stage's jog."""

from pathlib import Path

from PyQt6.QtWidgets import QLineEdit

from ....models.catalogue import WEIGHTS, find_model, listed
from ...common.settings import checked, to_tables
from ...control.messages import Move, State, Status, TakeReference
from ...control.rig import Imaging, Rig
from ..widgets import (
    Panel,
    allow,
    button,
    decimal,
    explain,
    fields,
    label,
    model_field,
    number,
    parse_wavelengths,
    row,
    sentence,
)
from .commands import Commands

NOT_HOMED = "the stage is not homed: Go homes it first, which may take it to an end of its travel"
JOGS_MM = (-1.0, -0.1, 0.1, 1.0)


def _short_name(model: str) -> str:
    """A shipped model goes by its kind, which then follows the wavelengths."""
    return Path(model).stem.partition("-")[0] if Path(model).parent == WEIGHTS.resolve() else model


def _describe_reference(status: Status) -> str:
    reference = status.reference
    if reference and reference.gathering:
        return "Being taken: keep the tissue still."
    if not reference or not reference.held_at_mm:
        return "None yet. Maps compare the tissue with it."
    places = ", ".join(decimal(mm) for mm in reference.held_at_mm)
    words = f"Taken with the stage at {places} mm{'' if reference.reaches_here else ', too far from here'}."
    return f"{words} A new one would take the lesions so far for unburnt tissue." if status.burnt else words


class RigPanel(Panel):
    def __init__(self, rig: Rig, commands: Commands) -> None:
        super().__init__()
        self._commands = commands
        self._client = commands.client
        self.wavelengths = QLineEdit(listed(rig.imaging.wavelengths_nm, ", "))
        self.averages = number(0, 1000, "", 0, lowest_means="automatic")
        self.averages.setValue(rig.imaging.averages or 0)
        self.model = QLineEdit(_short_name(rig.imaging.model or ""))
        self.model.setPlaceholderText("none: images only")
        self.apply = button("Image with these settings", self._apply)
        self.problem = label("", "warning", wrap=True)
        self.in_use = label("", "muted", wrap=True)
        self.position = label()
        self.stage_note = label("", "muted", wrap=True)
        self.jogs = {
            mm: button(f"{mm:+g}", lambda mm=mm: self._move(self._client.status.stage_mm + mm))
            for mm in JOGS_MM
        }
        self.destination = number(*rig.travel_mm, "mm")
        self.go = button("Go", lambda: self._move(self.destination.value()))
        self.reference = label("", "muted", wrap=True)
        self.take_reference = button("Take a new reference", lambda: commands.send(TakeReference()))
        self.fill(
            fields({"Wavelengths (nm)": self.wavelengths, "Averages": self.averages}, 2),
            model_field(self.model),
            self.apply,
            self.in_use,
            self.problem,
            row(label("Reference", "title"), None, self.take_reference),
            self.reference,
            row(label("Stage", "title"), None, self.position),
            row(*self.jogs.values(), spacing=4),
            row(label("Move to", "muted"), self.destination, self.go, grow=self.destination),
            self.stage_note,
            None,
            style="page",
        )

    def refresh(self, status: Status) -> None:
        self.position.setText(f"{decimal(status.stage_mm, 2)} mm")
        allow(self.apply, self._commands.refusal("Image"))
        allow(self.take_reference, self._commands.refusal("TakeReference"))
        self.reference.setText(_describe_reference(status))
        refusal = self._commands.refusal("Move")
        unhomed = NOT_HOMED if status.unhomed else None
        allow(self.go, refusal)
        for each in self.jogs.values():
            allow(each, refusal or unhomed)
        self.stage_note.setText(sentence(refusal or unhomed or "moving the stage disarms the plan"))
        if setup := status.setup:
            self.in_use.setText(
                f"In use: {len(setup.wavelengths_nm)} wavelengths, "
                f"{setup.averages} averages, {setup.averages * setup.sweep_s:.1f} s of shots in a map"
            )

    def use_model(self, path: Path, wavelengths: str) -> None:
        """Take up a model and its wavelengths. This never turns the laser on."""
        self.model.setText(str(path))
        self.wavelengths.setText(wavelengths)
        if self._client.status.state is State.IMAGING and not self._commands.occupied:
            self._apply()
        elif imaging := self._read():
            self._commands.imaging = imaging

    def _move(self, stage_mm: float) -> None:
        self._commands.send(Move(round(stage_mm, 3)))

    def _apply(self) -> None:
        if imaging := self._read():
            self._commands.image(imaging)

    def _read(self) -> Imaging | None:
        """The settings in the fields or, if they will not do, None and the reason under them."""
        try:
            imaging = self._parse()
            self._check_model(imaging)
        except (ValueError, OSError) as error:
            self.problem.setText(sentence(explain(error)))
            return None
        self.problem.clear()
        return imaging

    def _parse(self) -> Imaging:
        changes = {
            "wavelengths_nm": parse_wavelengths(self.wavelengths.text()),
            "averages": round(self.averages.value()) or None,
            "model": self.model.text().strip() or None,
        }
        return checked(to_tables(self._commands.imaging) | changes, Imaging, "imaging")

    def _check_model(self, imaging: Imaging) -> None:
        """That it exists and, if it is the one in use, that it takes these wavelengths."""
        if not imaging.model:
            return
        path = find_model(imaging.model, imaging.wavelengths_nm)
        setup = self._client.status.setup
        card = self._client.status.card
        is_in_use = setup and str(path) == setup.model
        if is_in_use and card and card.wavelengths_nm not in ((), imaging.wavelengths_nm):
            raise ValueError(f"this model is for {listed(card.wavelengths_nm)} nm: choose another, or none")
