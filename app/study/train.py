"""From labelled blocks to a scored model file. Needs the train extra."""

import math
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...models.card import ON_CELLS, Card
from ...models.catalogue import LIVE, listed
from ...models.pixels import normalised
from ...models.runtime import Network
from ...models.segmenter import Segmenter
from ...models.training import ablation, live, pixel_models
from ...models.training.batches import AUGMENTATIONS
from ...models.training.blending import blend
from ...models.training.examples import Example
from ..imaging.change.cells import CELL_MM
from . import card_scores, outlook
from .evaluate import evaluate
from .examples import prepare, with_rehearsal
from .recipe import NETWORKS, PAPER_EPOCHS, PRESETS, SETTINGS, ModelRecipe
from .samples import BalancedPixels, BlockSource, Simulated, StoredBlocks

USUAL_CELLS = (64, 128)  # (z, x): the size at which a `live` model is exported and timed
START_SHARE = 0.5  # of a fine-tuned `live` model's weights
SIMULATED_START_SHARE = 0.3  # after more simulated blocks; the mix draws half the false area of either
ANY_NM = (780.0, 775.0)  # at which to open a model that was trained on random wavelengths


def load(path: Path, recipe: ModelRecipe, source: BlockSource) -> Segmenter:
    """Open a model, which refuses wavelengths or a grid that it cannot take."""
    return Segmenter(path, recipe.wavelengths_nm or ANY_NM, source.grid.shape, source.grid.pixel_mm)


def _preprocessing(recipe: ModelRecipe) -> str:
    return ON_CELLS if recipe.method == "live" else "max_normalised"


def _origin(recipe: ModelRecipe, source: BlockSource) -> Card | None:
    """The card of the network that is to be fine-tuned, if there is one."""
    if recipe.start is None:
        return None
    card = Network(recipe.start).card
    if card.preprocessing == "pooled":
        raise ValueError(
            f"{recipe.start.name} is a live network of release 0.2.0, which still runs but cannot be "
            "fine-tuned: fine-tune the shipped one on the same study, with --start shipped"
        )
    if card.preprocessing != _preprocessing(recipe):
        raise ValueError(f"{recipe.start.name} is not a {recipe.method} network: name its kind with --method")
    return load(recipe.start, recipe, source).card


def _rehearses(recipe: ModelRecipe, source: BlockSource) -> bool:
    """Whether a study fine-tunes a model for any wavelengths, which only the wide simulator can teach."""
    origin = _origin(recipe, source)
    return origin is not None and not origin.wavelengths_nm and isinstance(source, StoredBlocks)


def make_card(recipe: ModelRecipe, source: BlockSource, name: str, blocks: int, command: str) -> Card:
    """The card, as yet without scores, of the model that this recipe will give."""
    on_cells = recipe.method == "live"
    kind = "simulated blocks" if source.simulated else "blocks"
    data = "the wide family" if on_cells and isinstance(source, Simulated) else source.name
    trained_on = f"{blocks} {kind} of {data}"
    if on_cells and recipe.wavelengths_nm:
        trained_on += f" at {listed(recipe.wavelengths_nm)} nm"
    simulated = source.simulated
    if origin := _origin(recipe, source):
        trained_on = f"{origin.trained_on}; then {trained_on}"
        command = f"{origin.command} && {command}"
        simulated |= origin.simulated
    return Card(
        name=name,
        task="ablation",
        preprocessing=_preprocessing(recipe),
        shape=USUAL_CELLS if on_cells else source.grid.shape,
        pixel_mm=CELL_MM if on_cells else source.grid.pixel_mm,
        wavelengths_nm=() if _rehearses(recipe, source) else recipe.wavelengths_nm,
        simulated=simulated,
        trained_on=trained_on,
        command=command,
    )


def fit_pixels(recipe: ModelRecipe, spectra: np.ndarray, ablated: np.ndarray) -> Any:
    """A classifier of normalised (pixel, wavelength) spectra."""
    preset = PRESETS[recipe.preset]
    settings: dict[str, Any] = {name: setting.chosen for name, setting in SETTINGS.items()}
    settings |= recipe.settings
    settings["epochs"] = preset.nn_epochs
    settings["pixels"] = preset.svm_pixels if recipe.method == "svm" else preset.other_pixels
    return pixel_models.fit(recipe.method, spectra, ablated, seed=recipe.seed, **settings)


def train_pixels(
    recipe: ModelRecipe, spectra: np.ndarray, ablated: np.ndarray, card: Card, path: Path
) -> None:
    """Fit a classifier to raw (pixel, wavelength) spectra, and write it to `path`."""
    spectra = normalised(spectra)
    pixel_models.export(fit_pixels(recipe, spectra, ablated), spectra, card, path)


def train_network(
    recipe: ModelRecipe,
    source: BlockSource,
    blocks: Sequence[str],
    card: Card,
    path: Path,
    work: Path,
    cache: Path | None = None,
) -> Path:
    """Write a network to `path`, and return its checkpoint, which is in `work`."""
    examples = prepare(recipe.method, source, blocks, recipe.wavelengths_nm, cache)
    rehearses = _rehearses(recipe, source)
    if rehearses:
        examples = with_rehearsal(examples)
    budget = recipe.budget
    checkpoint = work / f"{card.name}.{_fingerprint(recipe, examples):08x}.checkpoint"
    train = live.train if recipe.method == "live" else ablation.train
    train(
        examples,
        card,
        path,
        steps=budget.steps or math.ceil(PAPER_EPOCHS * AUGMENTATIONS * len(examples) / budget.batch),
        batch=budget.batch,
        crop=budget.crop or card.shape,
        seed=recipe.seed,
        start=recipe.start,
        checkpoint=checkpoint,
    )
    if rehearses and recipe.start:
        blend(path, recipe.start, START_SHARE)
    elif recipe.start and recipe.method == "live" and isinstance(source, Simulated):
        blend(path, recipe.start, SIMULATED_START_SHARE)
    return checkpoint


def _fingerprint(recipe: ModelRecipe, examples: Sequence[Example]) -> int:
    """Names a checkpoint, so that only the same recipe on the same data resumes it."""
    checksum = zlib.crc32(repr((recipe.method, recipe.budget, recipe.seed)).encode())
    if recipe.start:
        checksum = zlib.crc32(recipe.start.read_bytes(), checksum)
    for features, targets in examples:
        checksum = zlib.crc32(features.tobytes(), checksum)
        checksum = zlib.crc32(targets.tobytes(), checksum)
    return checksum


def _held_out_scores(
    model: Path, recipe: ModelRecipe, source: BlockSource, held: Sequence[str]
) -> card_scores.Scores:
    if recipe.method == "live" and isinstance(source, Simulated):
        return card_scores.on_wide_family(model, held, recipe.wavelengths_nm)
    models = {recipe.method: load(model, recipe, source)}
    results = evaluate(models, source, held, recipe.wavelengths_nm, also_without_reference=True)
    return card_scores.named(results, recipe.method)


def train_model(
    recipe: ModelRecipe,
    source: BlockSource,
    blocks: Sequence[str],
    held: Sequence[str],
    output: Path,
    *,
    command: str,
    cache: Path | None = None,
) -> Segmenter:
    """Train on `blocks`, score on `held`, and write the model with its scores on its card."""
    if recipe.method == "live":
        load(LIVE, recipe, source)  # to refuse, before training, wavelengths that it could never run at
    card = make_card(recipe, source, output.stem, len(blocks), command)
    print(f"Training on {len(blocks)} blocks, with {len(held)} held out")
    print(outlook.time_needed(recipe, source, blocks, _rehearses(recipe, source)))
    if recipe.method == "live" and isinstance(source, StoredBlocks):
        for note in source.reference_notes(recipe.wavelengths_nm):
            print(note)
    before = _held_out_scores(recipe.start, recipe, source, held) if recipe.start else {}

    checkpoint = None
    with tempfile.TemporaryDirectory() as folder:
        unscored = Path(folder, "unscored.onnx")
        if recipe.method in NETWORKS:
            checkpoint = train_network(recipe, source, blocks, card, unscored, cache or output.parent, cache)
        else:
            pixels = BalancedPixels.draw(source, blocks, recipe.wavelengths_nm, recipe.seed)
            train_pixels(recipe, pixels.spectra, pixels.ablated, card, unscored)
        scores = _held_out_scores(unscored, recipe, source, held)
        card_scores.write_scored(unscored, scores, output)
    if checkpoint and not cache:
        checkpoint.unlink()
    for line in outlook.verdict(scores, before, len(held), source.simulated):
        print(line)
    return load(output, recipe, source)
