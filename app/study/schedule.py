"""What may be collected next. Ablation cannot be undone, so each lesion is on record before it is made."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from ..control.plan import Plan
from ..formats.readers.source import errors_naming
from ..imaging.drawing import Point
from .store import Acquisition, Study, list_nm
from .takes import add_take, latest

LesionState = Literal["begun", "made"]


class LesionRecord(msgspec.Struct, kw_only=True):
    """The lesion that comes before an acquisition or, for a recording's frame, all that come before it."""

    version: Literal[1] = 1
    state: LesionState
    unix_time_s: float
    plan: Plan | None  # None where the operator made it
    foci_mm: tuple[Point, ...] = ()  # (x, z) in the tissue at which the HIFU fired, where that is known


@dataclass(frozen=True)
class Step:
    """One acquisition to take, or to finish."""

    acquisition: Acquisition
    wavelengths_nm: tuple[float, ...]
    sonicate: Plan | None = None  # beforehand


def record_lesion(
    acquisition: Acquisition, state: LesionState, plan: Plan | None = None, foci_mm: Sequence[Point] = ()
) -> None:
    record = LesionRecord(state=state, unix_time_s=time.time(), plan=plan, foci_mm=tuple(foci_mm))
    add_take(acquisition.folder, "lesion", ".json", msgspec.json.encode(record))


def _lesion_record(acquisition: Acquisition) -> LesionRecord | None:
    if not (path := latest(acquisition.folder, "lesion")):
        return None
    with errors_naming(path):
        return msgspec.json.decode(path.read_bytes(), type=LesionRecord)


def lesion_state(acquisition: Acquisition) -> LesionState | None:
    """The state of the lesion that comes before this acquisition, or None if it has not been begun."""
    if acquisition.name == "0" or acquisition.wavelengths_nm:
        return "made"
    record = _lesion_record(acquisition)
    return record.state if record else None


def fired_at_mm(study: Study, acquisition: Acquisition) -> list[Point]:
    """The (x, z) in this acquisition's images of each place where the HIFU is known to have fired by then."""
    so_far = [acquisition]
    if not acquisition.is_frame:
        so_far = study.steps(acquisition.block)[: int(acquisition.name) + 1]
    records = filter(None, map(_lesion_record, so_far))
    stage_mm = acquisition.stage_mm
    return [(x_mm - stage_mm, z_mm) for record in records for x_mm, z_mm in record.foci_mm]


def present_step(study: Study, block: str) -> int:
    """How many lesions the tissue has, or may have."""
    return max(index for index, each in enumerate(study.steps(block)) if lesion_state(each))


def remaining(study: Study, block: str) -> list[Acquisition]:
    """Those that can still be collected: an earlier state of the tissue is gone."""
    return [each for each in study.steps(block)[present_step(study, block) :] if each.missing_nm()]


def unfinished_blocks(study: Study) -> list[str]:
    begun = [each.block for each in study.acquisitions() if not each.is_frame]
    return [block for block in dict.fromkeys(begun) if remaining(study, block)]


def current_block(study: Study) -> str:
    """The one block that is under way, or else a new one."""
    unfinished = unfinished_blocks(study)
    if len(unfinished) > 1:
        raise ValueError(f"{' and '.join(unfinished)} are unfinished: say which is in the bath with --block")
    return unfinished[0] if unfinished else study.new_block_name()


def next_steps(
    study: Study, block: str, plan: Plan | None = None, lesion_made: bool = False, skip: bool = False
) -> list[Step]:
    """With a plan, the rest of the block. Without, one acquisition.

    `skip` gives up an unfinished acquisition, because the next lesion has been made.
    """
    if plan and plan.line:
        raise ValueError("a study images each lesion in turn, so its plan takes sonications and no lines")
    if plan and len(plan.sonication) != study.design.lesions:
        raise ValueError(
            f"the plan has {len(plan.sonication)} sonication(s), and needs one for each of the study's "
            f"{study.design.lesions} lesion(s)"
        )
    if not (left := remaining(study, block)):
        raise FileExistsError(f"{block} is complete and is never overwritten: name a new block, or retake")
    if skip:
        if not (left[0].wavelengths_nm and left[1:]):
            raise ValueError(f"{left[0]} cannot be skipped: it must be begun, and have a lesion after it")
        left, lesion_made = left[1:], True
    if lesion_made and left[0].wavelengths_nm:
        raise ValueError(
            f"{left[0]} is unfinished: to resume it, leave out --lesion-made; "
            "if a further lesion has been made since, add --skip"
        )
    first, state = left[0], lesion_state(left[0])
    if lesion_made and first.name == "0":
        raise ValueError(f"{block} has yet to be imaged before ablation: leave out --lesion-made")
    if state == "begun" and not lesion_made:
        raise ValueError(
            f"lesion {first.name} of {block} was interrupted, and is never sonicated twice: "
            "add --lesion-made to image it as it is"
        )
    if not (state or plan or lesion_made):
        raise ValueError(
            f"{block} is ready for lesion {first.name}: make it and add --lesion-made, "
            "or give --plan and --arm"
        )
    steps = [Step(first, first.missing_nm())] if state or lesion_made else []
    if plan:
        for each in left[len(steps) :]:
            one = msgspec.structs.replace(plan, sonication=(plan.sonication[int(each.name) - 1],))
            steps.append(Step(each, each.missing_nm(), one))
    return steps


def retake_step(study: Study, block: str, wavelengths_nm: tuple[float, ...]) -> Step:
    """Only the block's present state can be imaged again."""
    study.require_wavelengths(wavelengths_nm)
    if not study.acquisitions(block):
        raise ValueError(f"nothing to retake: the study has no block {block}")
    acquisition = study.acquisition(block, present_step(study, block))
    if not acquisition.wavelengths_nm:
        raise ValueError(
            f"nothing to retake at {list_nm(wavelengths_nm)}: acquisition {acquisition}, which is how the "
            "tissue is now, has no images yet"
        )
    return Step(acquisition, tuple(dict.fromkeys(wavelengths_nm)))
