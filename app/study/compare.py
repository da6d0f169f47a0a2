"""The paper's whole experiment on one study: every method, at each number of wavelengths."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.catalogue import LIVE_RANGE_NM
from ...models.pixels import class_moments, normalised
from ...models.segmenter import Segmenter
from .evaluate import Figure, evaluate, predict
from .masks import ABLATED
from .recipe import METHODS, NETWORKS, PAPER_ORDER_NM, SETTINGS, ModelRecipe
from .reference import reference_of
from .samples import BalancedPixels, Sample, StoredBlocks, split
from .select import WavelengthSelection, select
from .store import Acquisition, Study
from .sweeps import SettingSweep, sweeps
from .train import load, make_card, train_network, train_pixels

COUNTS = (5, 4, 3, 2)
LIVE_COUNTS = (5, 2)  # only these get a live network, and figures at fewer averages


class ComparisonRow(NamedTuple):
    """One set of wavelengths. The dictionaries are by method."""

    wavelengths_nm: tuple[float, ...]
    by_averages: dict[int, dict[str, dict[str, Figure]]]
    time_ms: dict[str, float]
    masks: dict[str, NDArray[np.bool_]]  # of the comparison's `example`

    @property
    def figures(self) -> dict[str, dict[str, Figure]]:
        return self.by_averages[max(self.by_averages)]


class MethodComparison(NamedTuple):
    """All that a study's report shows."""

    study: Study
    preset: str
    command: str
    blocks: list[str]
    held: list[str]
    mean_spectra: NDArray  # not ablated, then ablated
    selection: WavelengthSelection
    sweeps: list[SettingSweep]
    example: Acquisition
    rows: list[ComparisonRow]
    reference_notes: list[str]  # on the acquisitions that the live network saw without a reference


def compare(
    study: Study,
    preset: str,
    seed: int,
    own_order: bool,
    folder: Path,
    command: str,
    say: Callable[[str], None],
) -> MethodComparison:
    """The models are left in `folder`, where an interrupted network also resumes from."""
    all_nm = study.wavelengths_nm
    source = StoredBlocks(study, all_nm)
    blocks, held = split(list(source.blocks), seed)
    example = _example(source, held)
    pixels = BalancedPixels.draw(source, blocks, all_nm, seed)
    selection = select(pixels, all_nm, seed)
    order_nm = PAPER_ORDER_NM if set(PAPER_ORDER_NM) <= set(all_nm) and not own_order else selection.order_nm
    folder.mkdir(exist_ok=True)

    swept = []
    rows = []
    checkpoints = []
    notes = []
    if len(np.unique(pixels.block)) > 1:
        for method in dict.fromkeys(setting.method for setting in SETTINGS.values()):
            say(f"Sweeping the settings: {METHODS[method]}")
            swept += sweeps(ModelRecipe(method, all_nm, preset, seed=seed), pixels)
    for wavelengths_nm in (all_nm, *(tuple(order_nm[:count]) for count in COUNTS if count < len(all_nm))):
        count = len(wavelengths_nm)
        spectra = pixels.spectra[:, [all_nm.index(nm) for nm in wavelengths_nm]]
        models = {}
        for method in _methods_for(wavelengths_nm):
            say(f"Training at {count} wavelengths: {METHODS[method]}")
            recipe = ModelRecipe(method, wavelengths_nm, preset, seed=seed)
            path = folder / f"{method}-{count}.onnx"
            card = make_card(recipe, source, path.stem, len(blocks), command)
            if method in NETWORKS:
                checkpoints.append(train_network(recipe, source, blocks, card, path, folder))
            else:
                train_pixels(recipe, spectra, pixels.ablated, card, path)
            models[method] = load(path, recipe, source)
        if "live" in models:
            notes += source.reference_notes(wavelengths_nm)
        say(f"Scoring at {count} wavelengths")
        fewer = study.design.all_averages[:-1] if count in LIVE_COUNTS else ()
        scores = {each: evaluate(models, source, held, wavelengths_nm, averages=each) for each in fewer}
        scores[study.design.averages] = evaluate(models, source, held, wavelengths_nm)
        times_ms = {method: model.time_ms() for method, model in models.items()}
        rows.append(ComparisonRow(wavelengths_nm, scores, times_ms, _masks(models, example, wavelengths_nm)))
    for checkpoint in checkpoints:
        checkpoint.unlink()
    means = class_moments(normalised(pixels.spectra), pixels.ablated)[0]
    notes = list(dict.fromkeys(notes))
    for note in notes:
        say(note)
    return MethodComparison(
        study, preset, command, blocks, held, means, selection, swept, example, rows, notes
    )


def _example(source: StoredBlocks, held: list[str]) -> Acquisition:
    """The acquisition to picture: the last with a lesion, of the first held-out block that has one."""
    for block in held:
        for acquisition in reversed(source.blocks[block]):
            if np.any(acquisition.labels() == ABLATED):
                return acquisition
    raise ValueError(f"no labels of ablated tissue in the held-out {', '.join(held)}: try another --seed")


def _methods_for(wavelengths_nm: tuple[float, ...]) -> list[str]:
    methods = list(METHODS)
    low_nm, high_nm = LIVE_RANGE_NM
    if len(wavelengths_nm) not in LIVE_COUNTS or not all(low_nm <= nm <= high_nm for nm in wavelengths_nm):
        methods.remove("live")
    if len(wavelengths_nm) < 3:
        methods.remove("correlation")
    return methods


def _masks(
    models: dict[str, Segmenter], example: Acquisition, wavelengths_nm: tuple[float, ...]
) -> dict[str, NDArray[np.bool_]]:
    """What each method calls ablated in one acquisition."""
    labels = example.labels()
    assert labels is not None
    reference = reference_of(example, wavelengths_nm)
    sample = Sample(example.images(wavelengths_nm), labels, None, bmode=example.bmode(), reference=reference)
    masks = {method: predict(model, sample, example.grid).mask for method, model in models.items()}
    return {method: mask for method, mask in masks.items() if mask is not None}
