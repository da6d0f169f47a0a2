"""The held-out scores that a model's card carries. Writing them needs the train extra."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from ...models.metrics import dice
from ...models.runtime import Network
from ...models.segmenter import Segmenter
from ...models.training.export import with_card
from ..common.writing import replacing
from ..imaging.change.cells import CELL_MM
from ..imaging.lesion_model import cell_probability
from ..imaging.records import THRESHOLD
from . import scenes
from .evaluate import WITHOUT_REFERENCE, Figure, Tally
from .samples import by_block

Scores = dict[str, float]  # by the name that the card gives each
SMALLEST_LESION_MM2 = 1.0  # the Dice of a speck is a matter of chance


def named(results: Mapping[str, Mapping[str, Figure]], method: str) -> Scores:
    """What `evaluate` found for one method, under the card's names."""
    alone = results.get(method + WITHOUT_REFERENCE, {})
    scores = {f"held-out {name}": figure.mean for name, figure in results[method].items()}
    scores |= {f"held-out {name}, no reference": figure.mean for name, figure in alone.items()}
    return {name: round(mean, 4) for name, mean in scores.items()}


def on_wide_family(model: Path, blocks: Sequence[str], wavelengths_nm: tuple[float, ...] = ()) -> Scores:
    """A `live` model's Dice and false area, by cell, on blocks of the kind that the shipped one learns."""

    def of_block(block: str) -> list[tuple[str, dict[str, float]]]:
        found = []
        for labelled in scenes.scenes(int(block), wavelengths_nm or None):
            if labelled.scene.change is not None:
                found.append(("live", _measure(model, labelled)))
            elif len(labelled.wavelengths_nm) > 1:
                found.append(("live" + WITHOUT_REFERENCE, _measure(model, labelled)))
        return found

    tallies = {"live": Tally(), "live" + WITHOUT_REFERENCE: Tally()}
    for block, found in zip(blocks, by_block(of_block, blocks, "Scoring"), strict=True):
        for name, figures in found:
            tallies[name].add(block, figures)
    return named({name: tally.figures() for name, tally in tallies.items()}, "live")


def _measure(model: Path, labelled: scenes.Labelled) -> dict[str, float]:
    grid = labelled.scene.cells.image_grid
    segmenter = Segmenter(model, labelled.wavelengths_nm, grid.shape, grid.pixel_mm, threads=1)
    probability = cell_probability(segmenter, labelled.scene)
    if probability is None:
        raise ValueError(f"the model {segmenter.card.name} did not return a probability for each cell")
    found = probability > THRESHOLD
    truth = labelled.ablated >= 0.5
    if not labelled.ablated.any():
        return {"false_area_mm2": np.count_nonzero(found) * CELL_MM**2}
    if np.count_nonzero(truth) * CELL_MM**2 < SMALLEST_LESION_MM2:
        return {}
    return {"dice": dice(found, truth)}


def write_scored(model: Path, scores: Scores, output: Path) -> None:
    """Copy a model to `output`, which may be itself, with these scores on its card."""
    card = msgspec.structs.replace(Network(model).card, scores=scores)
    with replacing(output) as scratch:
        scratch.write_bytes(with_card(model.read_bytes(), card))
