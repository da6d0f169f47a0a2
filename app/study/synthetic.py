"""A whole labelled study from the simulator, in virtual time."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace
from tqdm import tqdm

from .schedule import record_lesion
from .simulate import FAMILIES, GRID, Settled, require_tunable, settled_frames, with_unlabelled_band
from .status import disk_bytes, require_disk
from .store import Acquisition, Design, Study

STUDY_SEEDS = 2**96  # above every seed of the shipped models' training blocks


def simulate_study(path: Path, design: Design, seed: int = 0, family: str = "usual") -> Study:
    """The same call again resumes it, and with more blocks extends it."""
    require_tunable(design.wavelengths_nm)
    design = replace(design, grid=GRID)
    made_by = {"seed": seed, "family": family}
    study = _resumed(path, design, made_by) or Study.create(path, design)
    blocks = [f"block-{number + 1:02}" for number in range(design.blocks)]
    left = [block for block in blocks if study.steps(block)[-1].labels() is None]
    steps = design.lesions + 1
    require_disk(study, len(left) * steps * disk_bytes(design, len(design.wavelengths_nm)))
    with tqdm(desc="Simulating", total=len(left) * steps, unit="acquisition", mininterval=1) as bar:
        for block in left:
            block_seed = STUDY_SEEDS + (seed << 16) + blocks.index(block)
            frames = settled_frames(block_seed, design.wavelengths_nm, design.all_averages, FAMILIES[family])
            for acquisition, frame in zip(study.steps(block), frames, strict=False):
                if acquisition.labels() is None:
                    _store(acquisition, frame, made_by)
                bar.update()
    return study


def _store(acquisition: Acquisition, frame: Settled, made_by: Mapping[str, object]) -> None:
    if frame.focus_mm:
        record_lesion(acquisition, "made", foci_mm=[frame.focus_mm])
    for nm in acquisition.missing_nm():
        index = acquisition.design.wavelengths_nm.index(nm)
        images = {count: cube[index] for count, cube in frame.images.items()}
        acquisition.add_images(nm, images, **made_by)
    acquisition.add_bmode(frame.bmode, **made_by)
    acquisition.add_truth(frame.truth)
    acquisition.add_labels(with_unlabelled_band(frame.truth))  # last: it marks the end


def _resumed(path: Path, design: Design, made_by: dict[str, object]) -> Study | None:
    if not (path / "study.json").exists():
        return None
    study = Study(path)
    notes = [each.notes(nm) for each in study.acquisitions() for nm in each.wavelengths_nm[:1]]
    if replace(study.design, blocks=design.blocks) != design or any(each != made_by for each in notes):
        raise FileExistsError(f"{path} holds another study, and a study is never overwritten")
    return study
