"""The controls that lay a block's photograph over its images."""

from msgspec.structs import replace

from ...study.photograph import Alignment, load_photograph, save_alignment
from ...study.store import Acquisition, Study
from .canvas import Canvas
from .widgets import Message, check_box, slider, stepper


class PhotoControls:
    def __init__(self, study: Study, beside: Canvas, over: list[Canvas], message: Message) -> None:
        self._study, self._beside, self._over, self._message = study, beside, over, message
        self._alignment: Alignment | None = None
        self._block, self._stage_mm = "", 0.0
        self.width, self.angle = stepper(1, 1000, 40, 0.2, " mm"), stepper(-180, 180, 0, 0.5, "°")
        self.mirrored, self.overlay = check_box("Mirrored"), slider(0)
        self.overlay.valueChanged.connect(self._place)
        for signal in (self.width.valueChanged, self.angle.valueChanged, self.mirrored.toggled):
            signal.connect(self._adjust)

    def clear(self) -> None:
        self._alignment = None
        for canvas in (self._beside, *self._over):
            canvas.show_photo(None)

    def load(self, acquisition: Acquisition) -> None:
        self.clear()  # so that setting the controls saves nothing
        self._block, self._stage_mm = acquisition.block, acquisition.stage_mm
        photo, alignment = load_photograph(self._study, self._block) or (None, None)
        self._beside.notice.setText("No photograph of this block yet" * (photo is None))
        for canvas in (self._beside, *self._over):
            canvas.show_photo(photo)
        for control in (self.width, self.angle, self.mirrored, self.overlay):
            control.setEnabled(bool(alignment))
        if alignment:
            self.width.setValue(alignment.width_mm)
            self.angle.setValue(alignment.angle_deg)
            self.mirrored.setChecked(alignment.mirrored)
        self._alignment = alignment
        self._place()

    def shift(self, x_mm: float, z_mm: float) -> None:
        if now := self._alignment:
            self._alignment = replace(now, x_mm=now.x_mm + x_mm, z_mm=now.z_mm + z_mm)
            self._place()

    def save(self) -> None:
        if self._alignment:
            with self._message.reporting():
                save_alignment(self._study, self._block, self._alignment)

    def _adjust(self) -> None:
        if now := self._alignment:
            self._alignment = replace(
                now,
                width_mm=self.width.value(),
                angle_deg=self.angle.value(),
                mirrored=self.mirrored.isChecked(),
            )
            self._place()
            self.save()

    def _place(self) -> None:
        if self._alignment:
            for canvas in (self._beside, *self._over):
                canvas.place_photo(self._alignment, self._stage_mm)
            for canvas in self._over:
                canvas.photo.setOpacity(self.overlay.value() / 100)
