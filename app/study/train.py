"""From labelled blocks to a scored model file. Needs the train extra."""

import math
import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...models.card import Card
from ...models.pixels import normalised
from ...models.segmenter import Segmenter
from ...models.training import ablation, pixel_models
from ...models.training.batches import AUGMENTATIONS
from ...models.training.export import with_card
from ..common.writing import replacing
from .evaluate import Figure, evaluate
from .examples import prepare
from .recipe import FINE_TUNING_STEPS, NETWORKS, PAPER_EPOCHS, PRESETS, SETTINGS, Budget, Recipe
from .samples import Pixels, Source


def load(path: Path, recipe: Recipe, source: Source) -> Segmenter:
    return Segmenter(path, recipe.wavelengths_nm, source.grid.shape, source.grid.pixel_mm)


def _preprocessing(recipe: Recipe) -> str:
    return "pooled" if recipe.method == "live" else "max_normalised"


def make_card(recipe: Recipe, source: Source, name: str, blocks: int, command: str) -> Card:
    origin = load(recipe.start, recipe, source).card if recipe.start else None
    trained_on = f"{blocks} {'simulated ' * source.simulated}blocks of {source.name}"
    return Card(
        name=name,
        task="ablation",
        preprocessing=_preprocessing(recipe),
        shape=source.grid.shape,
        pixel_mm=source.grid.pixel_mm,
        wavelengths_nm=recipe.wavelengths_nm,
        simulated=source.simulated or bool(origin and origin.simulated),
        trained_on=f"{origin.trained_on}; then {trained_on}" if origin else trained_on,
        command=f"{origin.command} && {command}" if origin else command,
    )


def fit_pixels(recipe: Recipe, spectra: np.ndarray, ablated: np.ndarray) -> Any:
    preset = PRESETS[recipe.preset]
    settings: dict[str, Any] = {name: setting.chosen for name, setting in SETTINGS.items()} | recipe.settings
    pixels = preset.svm_pixels if recipe.method == "svm" else preset.other_pixels
    settings |= {"epochs": preset.nn_epochs, "pixels": pixels}
    return pixel_models.fit(recipe.method, spectra, ablated, seed=recipe.seed, **settings)


def train_pixels(recipe: Recipe, spectra: np.ndarray, ablated: np.ndarray, card: Card, path: Path) -> None:
    spectra = normalised(spectra)
    pixel_models.export(fit_pixels(recipe, spectra, ablated), spectra, card, path)


def train_network(
    recipe: Recipe,
    source: Source,
    blocks: Sequence[str],
    card: Card,
    path: Path,
    work: Path,
    cache: Path | None = None,
) -> Path:
    """Returns the checkpoint, which is in `work`. Only the same recipe on the same pixels resumes it."""
    examples = prepare(recipe.method, source, blocks, recipe.wavelengths_nm, cache)
    budget: Budget = getattr(PRESETS[recipe.preset], recipe.method)
    steps = recipe.steps or (FINE_TUNING_STEPS if recipe.start else budget.steps)
    steps = steps or math.ceil(PAPER_EPOCHS * AUGMENTATIONS * len(examples) / budget.batch)
    key = zlib.crc32(repr((recipe.method, budget._replace(steps=steps), recipe.seed)).encode())
    for part in (recipe.start.read_bytes() if recipe.start else b"", *(a for e in examples for a in e)):
        key = zlib.crc32(bytes(part), key)
    checkpoint = work / f"{card.name}.{key:08x}.checkpoint"
    ablation.train(
        recipe.method,
        examples,
        card,
        path,
        steps=steps,
        batch=budget.batch,
        crop=budget.crop,
        seed=recipe.seed,
        start=recipe.start,
        checkpoint=checkpoint,
    )
    return checkpoint


def train_model(
    recipe: Recipe,
    source: Source,
    blocks: Sequence[str],
    held: Sequence[str],
    output: Path,
    *,
    command: str,
    cache: Path | None = None,
    say: Callable[[str], None] = print,
) -> Segmenter:
    """Train on `blocks`, score on `held`, and write the model with its scores on its card."""

    def score(path: Path, when: str) -> dict[str, Figure]:
        model = {recipe.method: load(path, recipe, source)}
        if figures := evaluate(model, source, held, recipe.wavelengths_nm)[recipe.method]:
            say(f"Held out{when}: " + ", ".join(f"{name} {each.mean:.3f}" for name, each in figures.items()))
        return figures

    if recipe.start and load(recipe.start, recipe, source).card.preprocessing != _preprocessing(recipe):
        raise ValueError(f"{recipe.start.name} is not a {recipe.method} network: name its kind with --method")
    card = make_card(recipe, source, output.stem, len(blocks), command)
    say(f"Training on {len(blocks)} blocks, with {len(held)} held out")
    if recipe.start:
        score(recipe.start, ", before")
    checkpoint = None
    with tempfile.TemporaryDirectory() as folder:
        unscored = Path(folder, "unscored.onnx")
        if recipe.method in NETWORKS:
            checkpoint = train_network(recipe, source, blocks, card, unscored, cache or output.parent, cache)
        else:
            pixels = Pixels.draw(source, blocks, recipe.wavelengths_nm, recipe.seed)
            train_pixels(recipe, pixels.spectra, pixels.ablated, card, unscored)
        scores = {f"held-out {name}": round(each.mean, 4) for name, each in score(unscored, "").items()}
        with replacing(output) as scratch:
            scratch.write_bytes(
                with_card(unscored.read_bytes(), msgspec.structs.replace(card, scores=scores))
            )
    if checkpoint and not cache:
        checkpoint.unlink()
    return load(output, recipe, source)
