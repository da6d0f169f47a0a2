"""Images and masks as NIfTI-1."""

from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Image

from ...imaging.placement import to_ras
from ...imaging.records import THRESHOLD
from ...recording.reader import Recording
from .selection import Selection, model_mark, moments, outputs, suffix_of

SUFFIXES = (".nii.gz", ".nii")


def export(recording: Recording, out: Path, selection: Selection, *, overwrite: bool = False) -> list[Path]:
    """Write each image as one axial slice: x runs to the left and depth to the back, as in the console."""
    written: list[Path] = []
    with outputs(out, SUFFIXES, written, overwrite=overwrite) as scratch:
        for moment in moments(recording, selection, only_last=bool(suffix_of(out, SUFFIXES))):
            grid, arrays = moment.period.setup.grid, dict(moment.images)
            if (probability := moment.map.probability) is not None:
                arrays |= {"probability": probability, "mask": (probability > THRESHOLD).astype(np.uint8)}
            affine, caveat = to_ras(grid, moment.map.summary.stage_mm), model_mark(moment.period)
            for name, array in arrays.items():
                image = Nifti1Image(array.T[:, :, None], affine)
                image.set_qform(affine, "scanner")
                image.set_sform(affine, "scanner")
                image.header.set_xyzt_units("mm", "sec")
                text = "SIMULATION " * recording.simulated + f"LesionScope {name} at {moment.name}"
                image.header["descrip"] = (
                    f"{text}; {caveat}" if caveat and name not in moment.images else text
                )
                image.to_filename(scratch(moment.name, name))
    return written
