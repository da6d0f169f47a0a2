"""The paper's whole experiment on one study: every method, at each number of wavelengths."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.pixels import class_moments, normalised
from ..imaging.records import THRESHOLD
from .evaluate import Figure, evaluate
from .recipe import METHODS, NETWORKS, PAPER_ORDER_NM, SETTINGS, Recipe
from .samples import Pixels, Stored, split
from .select import Selection, select
from .store import Acquisition, Study
from .sweeps import Sweep, sweeps
from .train import load, make_card, train_network, train_pixels

COUNTS = (5, 4, 3, 2)
LIVE_COUNTS = (5, 2)  # only these get a live network, and figures at fewer averages


class Row(NamedTuple):
    """One set of wavelengths. The dictionaries are by method."""

    wavelengths_nm: tuple[float, ...]
    by_averages: dict[int, dict[str, dict[str, Figure]]]
    time_ms: dict[str, float]
    masks: dict[str, NDArray[np.bool_]]  # of the comparison's `example`

    @property
    def figures(self) -> dict[str, dict[str, Figure]]:
        return self.by_averages[max(self.by_averages)]


class Comparison(NamedTuple):
    study: Study
    preset: str
    command: str
    blocks: list[str]
    held: list[str]
    mean_spectra: NDArray  # not ablated, then ablated
    selection: Selection
    sweeps: list[Sweep]
    example: Acquisition
    rows: list[Row]


def compare(
    study: Study,
    preset: str,
    seed: int,
    own_order: bool,
    folder: Path,
    command: str,
    say: Callable[[str], None],
) -> Comparison:
    """The models are left in `folder`, where an interrupted network also resumes from."""
    all_nm = study.wavelengths_nm
    source = Stored(study, all_nm)
    blocks, held = split(list(source.blocks), seed)
    shown = [each for block in held for each in source.blocks[block] if (np.asarray(each.labels()) > 0).any()]
    if not shown:
        raise ValueError(f"no labels of ablated tissue in the held-out {', '.join(held)}: try another --seed")
    example = [each for each in shown if each.block == shown[0].block][-1]
    pixels = Pixels.draw(source, blocks, all_nm, seed)
    selection = select(pixels, all_nm, seed)
    order_nm = PAPER_ORDER_NM if set(PAPER_ORDER_NM) <= set(all_nm) and not own_order else selection.order_nm
    folder.mkdir(exist_ok=True)

    swept, rows, checkpoints = [], [], []
    if len(np.unique(pixels.block)) > 1:
        for method in dict.fromkeys(setting.method for setting in SETTINGS.values()):
            say(f"Sweeping the settings: {METHODS[method]}")
            swept += sweeps(Recipe(method, all_nm, preset, seed=seed), pixels)
    for wavelengths_nm in (all_nm, *(tuple(order_nm[:count]) for count in COUNTS if count < len(all_nm))):
        count, models = len(wavelengths_nm), {}
        spectra = pixels.spectra[:, [all_nm.index(nm) for nm in wavelengths_nm]]
        for method, title in METHODS.items():
            if (method == "live" and count not in LIVE_COUNTS) or (method == "correlation" and count < 3):
                continue
            say(f"Training at {count} wavelengths: {title}")
            recipe, path = (
                Recipe(method, wavelengths_nm, preset, seed=seed),
                folder / f"{method}-{count}.onnx",
            )
            card = make_card(recipe, source, path.stem, len(blocks), command)
            if method in NETWORKS:
                checkpoints.append(train_network(recipe, source, blocks, card, path, folder))
            else:
                train_pixels(recipe, spectra, pixels.ablated, card, path)
            models[method] = load(path, recipe, source)
        say(f"Scoring at {count} wavelengths")
        fewer = study.design.all_averages[:-1] if count in LIVE_COUNTS else ()
        scores = {each: evaluate(models, source, held, wavelengths_nm, averages=each) for each in fewer}
        scores[study.design.averages] = evaluate(models, source, held, wavelengths_nm)
        images = example.images(wavelengths_nm)
        masks = {method: model(images) > THRESHOLD for method, model in models.items()}
        rows.append(
            Row(wavelengths_nm, scores, {name: each.time_ms() for name, each in models.items()}, masks)
        )
    for checkpoint in checkpoints:
        checkpoint.unlink()
    means = class_moments(normalised(pixels.spectra), pixels.ablated)[0]
    return Comparison(study, preset, command, blocks, held, means, selection, swept, example, rows)
