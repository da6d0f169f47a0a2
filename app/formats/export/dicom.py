"""Images as DICOM Secondary Captures with a place in space, and each lesion mask as a Segmentation."""

import itertools
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
from highdicom.seg import Segmentation, SegmentDescription
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid
from pydicom.valuerep import format_number_as_ds

from ...imaging.placement import SLICE_MM
from ...imaging.records import THRESHOLD
from ...recording.reader import Recording
from ...recording.shading import BMODE_RANGE_DB, FLOOR_DB, PHOTOACOUSTIC_RANGE_DB, decibels, top_of
from .selection import ExportedMap, Selection, model_mark, moments, outputs, suffix_of

SUFFIXES = (".dcm",)
STEP_DB = 0.01


def export(recording: Recording, out: Path, selection: Selection, *, overwrite: bool = False) -> list[Path]:
    """Write the selected maps into a folder, or the last one as `out` and files beside it."""
    written: list[Path] = []
    study = _Study(recording)
    with outputs(out, SUFFIXES, written, overwrite=overwrite) as scratch:
        for moment in moments(recording, selection, only_last=bool(suffix_of(out, SUFFIXES))):
            files: dict[str, Dataset] = {name: study.image(moment, name) for name in moment.images}
            if (probability := moment.map.probability) is not None:
                files["segmentation"] = study.segmentation(moment, probability, next(iter(files.values())))
            for name, dataset in files.items():
                dataset.save_as(scratch(moment.name, name), enforce_file_format=True)
    return written


def _decimals(*values: float) -> list[str]:
    return [format_number_as_ds(round(float(value), 6)) for value in values]


class _Study:
    """Makes the data sets of one DICOM study.

    Each file is a series of its own, or viewers would stack images of one plane into a volume.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._mark = "SIMULATION " if recording.simulated else ""
        self._study_uid = generate_uid(None)
        self._frame_uid = generate_uid(None)
        self._numbers = itertools.count(1)

    def _series(self, moment: ExportedMap, name: str) -> dict[str, Any]:
        return {
            "series_instance_uid": generate_uid(None),
            "series_number": next(self._numbers),
            "sop_instance_uid": generate_uid(None),
            "instance_number": 1,
            "manufacturer": "LesionScope",
            "manufacturer_model_name": "LesionScope",
            "software_versions": version("lesionscope"),
            "series_description": f"{self._mark}{name} at {moment.name}",
        }

    def image(self, moment: ExportedMap, name: str) -> Dataset:
        envelope, grid, summary = moment.images[name], moment.period.setup.grid, moment.map.summary
        began, taken = (self._recording.date(each) for each in (self._recording.start_s, summary.time_s))
        image = highdicom.sc.SCImage(
            pixel_array=np.rint((decibels(envelope, 1.0) - FLOOR_DB) / STEP_DB).astype(np.uint16),
            photometric_interpretation="MONOCHROME2",
            bits_allocated=16,
            coordinate_system="PATIENT",
            patient_orientation=("L", "P"),
            patient_id=f"{began:%Y%m%d-%H%M%S}",
            patient_name="SIMULATION^Block" if self._mark else "Research^Specimen",
            study_instance_uid=self._study_uid,
            study_id=f"{began:%Y%m%d%H%M%S}",
            study_date=f"{began:%Y%m%d}",
            study_time=f"{began:%H%M%S}",
            **self._series(moment, name),
        )
        range_db = BMODE_RANGE_DB if name == "bmode" else PHOTOACOUSTIC_RANGE_DB
        image.update(
            {  # pyright: ignore[reportArgumentType]
                "Modality": "US" if name == "bmode" else "OT",
                "Laterality": None,
                "StudyDescription": f"{self._mark}HIFU research, not for clinical use",
                "TimezoneOffsetFromUTC": "+0000",
                "AcquisitionDateTime": f"{taken:%Y%m%d%H%M%S.%f}",
                "FrameOfReferenceUID": self._frame_uid,
                "PositionReferenceIndicator": None,
                "ImagePositionPatient": _decimals(grid.x_mm[0] + summary.stage_mm, grid.top_mm, 0),
                "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                "PixelSpacing": _decimals(grid.pixel_mm, grid.pixel_mm),
                "SliceThickness": SLICE_MM,
                "RescaleIntercept": FLOOR_DB,
                "RescaleSlope": STEP_DB,
                "RescaleType": "US",  # unspecified: the standard has no term for decibels
                "ImageComments": "Decibels above one count (per mJ, if photoacoustic)",
                "WindowCenter": _decimals(20 * np.log10(top_of(envelope)) - range_db / 2),
                "WindowWidth": range_db,
            }
        )
        return image

    def segmentation(self, moment: ExportedMap, probability: NDArray, source: Dataset) -> Dataset:
        algorithm = highdicom.AlgorithmIdentificationSequence(
            "LesionScope ablation model",
            codes.DCM.ArtificialIntelligence,
            moment.period.model_sha256 or "unknown",
        )
        segment = SegmentDescription(
            segment_number=1,
            segment_label=", ".join(filter(None, [f"{self._mark}Ablated tissue", model_mark(moment.period)])),
            segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
            segmented_property_type=codes.SCT.Lesion,
            algorithm_type="AUTOMATIC",
            algorithm_identification=algorithm,
        )
        return Segmentation(
            source_images=[source],
            pixel_array=probability > THRESHOLD,
            segmentation_type="BINARY",
            segment_descriptions=[segment],
            device_serial_number="none",
            omit_empty_frames=False,
            **self._series(moment, "lesion"),
        )
