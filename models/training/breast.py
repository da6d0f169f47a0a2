"""Train or fine-tune the breast network, and set its threshold by cross-validation over patients."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import special

from ..breast.network import FIRST_LESION, Maps, find_regions
from ..metrics import dice
from .breast_heads import Reader, with_pixels
from .breast_network import FOLDS, BreastNet, from_onnx, from_published_encoders
from .breast_parts import PIXEL_BATCH, Schedule, train_detector, train_patch_outliner, train_pixel_outliner
from .breast_views import Example, TrainingView, describe

MOST_VIEWS, MOST_VIEWS_EACH = 6000, 10  # about 5 GB
FALSE_ALARM_SHARE = 0.12  # aimed at in cross-validation, with a margin for other patients
MISSED_SHARE = 0.1  # of the lesions, aimed at where there are too few normal images
LEAST_NORMAL_IMAGES = 50


class Trial(NamedTuple):
    """How a reader did on an image of a patient whom it had not seen."""

    has_lesion: bool
    evidence: float  # for its most certain region
    dice: float  # of that region


def train(
    examples: Sequence[Example], start: Path | None, schedule: Schedule
) -> tuple[BreastNet, dict[str, float]]:
    """Train from the ONNX model `start`, or from the published encoders. Also gives cross-validated scores.

    `schedule` is the pixel outliner's, from which the others follow. Its checkpoint is a folder.
    """
    torch.manual_seed(schedule.seed)
    network = from_onnx(start) if start else from_published_encoders()
    train_pixel_outliner(network.pixel_outliner, examples, schedule.of_part("pixels"))
    views_each = min(schedule.steps * PIXEL_BATCH, MOST_VIEWS) // len(examples)
    views = describe(network.encoder, examples, min(max(views_each, 1), MOST_VIEWS_EACH), schedule.seed)
    trials = []
    for fold, (reader, left_out) in enumerate(zip(network.readers, _folds(examples), strict=True)):
        assert isinstance(reader, Reader)
        seen = [view for view in views if view.example.patient not in left_out]
        unseen = [view for view in views if view.example.patient in left_out and view.plain]
        own = schedule._replace(seed=schedule.seed + fold)
        train_patch_outliner(reader.outliner, seen, own.of_part(f"outliner{fold}", steps=1 / 3, rate=4))
        train_detector(reader.detector, seen, own.of_part(f"detector{fold}", steps=1 / 4, rate=2))
        trials += [_try(reader, view) for view in unseen]
    least_evidence = choose_least_evidence(trials, is_new=start is None)
    if least_evidence is None:
        return network.eval(), {}
    network.threshold.fill_(least_evidence - special.logit(FIRST_LESION))
    return network.eval(), _scores(trials, least_evidence)


def _folds(examples: Sequence[Example]) -> list[set[tuple[str, str]]]:
    """The patients that each reader leaves out: none, if that could leave one without a lesion."""
    with_lesion = sorted({example.patient for example in examples if example.mask.any()})
    if len(with_lesion) < FOLDS:
        return [set() for _ in range(FOLDS)]
    others = sorted({example.patient for example in examples} - set(with_lesion))
    return [set((with_lesion + others)[fold::FOLDS]) for fold in range(FOLDS)]


def _try(reader: Reader, view: TrainingView) -> Trial:
    with torch.no_grad():
        outline, evidence = reader(with_pixels(view.patches[None], view.image[None]).float())[0]
    regions = find_regions(Maps(outline.sigmoid().numpy(), evidence.numpy()))
    if not regions:
        return Trial(view.has_lesion, -np.inf, 0.0)
    return Trial(view.has_lesion, regions[0].certainty, dice(regions[0].mask, view.target.numpy() > 0.5))


def choose_least_evidence(trials: Sequence[Trial], *, is_new: bool) -> float | None:
    """The evidence above which a region is outlined; None to keep the threshold that the network has."""
    normal = [trial.evidence for trial in trials if not trial.has_lesion]
    lesions = [trial.evidence for trial in trials if trial.has_lesion]
    if len(normal) >= LEAST_NORMAL_IMAGES:
        least = np.quantile(normal, 1 - FALSE_ALARM_SHARE, method="higher")
    elif is_new and lesions:
        least = np.quantile(lesions, MISSED_SHARE, method="lower")
    else:
        return None
    return float(least) if np.isfinite(least) else None


def _scores(trials: Sequence[Trial], least_evidence: float) -> dict[str, float]:
    values = {
        "dice": [trial.dice * (trial.evidence > least_evidence) for trial in trials if trial.has_lesion],
        "false alarms": [trial.evidence > least_evidence for trial in trials if not trial.has_lesion],
    }
    return {name: round(float(np.mean(each)), 3) for name, each in values.items() if each}
