"""Images and masks as NIfTI-1."""

from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Image

from ..imaging.records import THRESHOLD
from ..storage.recording import Recording
from .selection import SLICE_MM, Selection, moments, outputs, suffix_of

SUFFIXES = (".nii.gz", ".nii")


def export(recording: Recording, out: Path, selection: Selection) -> list[Path]:
    """One axial slice each: x runs to the left and depth to the back, so it looks as in the console."""
    written: list[Path] = []
    with outputs(out, SUFFIXES, written) as scratch:
        for moment in moments(recording, selection, only_last=bool(suffix_of(out, SUFFIXES))):
            grid, arrays = moment.spell.setup.grid, dict(moment.images)
            if (probability := moment.map.probability) is not None:
                arrays |= {"probability": probability, "mask": (probability > THRESHOLD).astype(np.uint8)}
            to_ras = np.diag([-grid.pixel_mm, -grid.pixel_mm, SLICE_MM, 1])
            to_ras[:2, 3] = -(grid.x_mm[0] + moment.map.summary.stage_mm), -grid.top_mm
            for name, array in arrays.items():
                image = Nifti1Image(array.T[:, :, None], to_ras)
                image.set_qform(to_ras, "scanner")
                image.set_sform(to_ras, "scanner")
                image.header.set_xyzt_units("mm", "sec")
                image.header["descrip"] = (
                    "SIMULATION " * recording.simulated + f"LesionScope {name} at {moment.name}"
                )
                image.to_filename(scratch(moment.name, name))
    return written
